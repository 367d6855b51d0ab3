"""Falls, and the harmless ways of being on the floor or in bed."""

import numpy as np

from models.synthetic.figures import falls
from models.synthetic.figures.routine import Routine
from models.synthetic.figures.skeleton import INDEX, Array, pose
from models.synthetic.scenarios.scenario import (
    Scenario,
    any_arms,
    approach,
    begin_as,
    place_of,
    seated,
    sit_down,
    someone,
)

_BED_M = 0.42


def _rolled_over(routine: Routine) -> Array:
    body = routine.poses[-1].copy()
    body[INDEX["spin"]] += routine.either() * routine.between(30, 130)
    curl = routine.between(10, 95)
    for side in "lr":
        body[[INDEX[f"hip_{side}"], INDEX[f"knee_{side}"]]] = curl * routine.between(0.7, 1.2)
    return body


def _tumble(routine: Routine) -> None:
    """The hands, knees or seat break the fall, and then give way."""
    pick, way, pace = routine.between, routine.either(), routine.between(0.3, 0.55)
    if way > 0:
        hip = pick(30, 100)
        first = pose(pitch=pick(25, 55), bend=pick(10, 45), hip=hip, knee=pick(20, 90), arm=80)
        caught = pose(pitch=pick(65, 85), hip=hip, knee=hip + pick(0, 25), arm=pick(70, 130))
    else:
        first = pose(pitch=pick(-10, 25), bend=pick(10, 40), hip=80, knee=pick(70, 115), arm=30)
        caught = falls.on_the_floor(routine)
    end = falls.lying(routine, way)
    if routine.rng.random() < 0.6:
        curl, spin = pick(20, 95), routine.either() * pick(50, 120)
        legs = {"hip": curl, "knee": curl * pick(0.9, 1.3)}
        end = pose(pitch=way * 87, spin=spin, bend=pick(5, 35), **legs, **any_arms(routine))
    routine.move("topple", pace * pick(1, 1.5), first, ahead=way * pick(0.1, 0.4), ease="in")
    routine.move("topple", pace * 0.7, caught, ahead=way * pick(0.15, 0.4), ease="none")
    aside, turn = pick(-0.3, 0.3), pick(-25, 25)
    routine.move("fall", pace * pick(1, 1.8), end, ahead=way * 0.15, aside=aside, turn=turn)


def fall(rng: np.random.Generator) -> Scenario:
    routine, furniture = someone(rng), []
    pick, opening = routine.between, rng.random()
    if opening < 0.33:
        begin_as(routine, seated(routine))
        routine.rest(pick(0.2, 1.2), pick(2, 14))
        furniture.append(("chair", place_of(routine)))
    elif opening < 0.38:
        routine.run(pick(0.6, 1.0), pick(2, 3.5))
    else:
        approach(routine)
    before = place_of(routine)
    way = str(rng.choice(falls.WAYS, p=(0.26, 0.18, 0.25, 0.17, 0.1, 0.04)))
    if rng.random() < 0.35:
        _tumble(routine)
    else:
        falls.fall(routine, way, pick(0.6, 1.35))
    # A camera may see only where they land.
    focus = before + rng.choice((0.5, 1.8), p=(0.65, 0.35)) * (place_of(routine) - before)
    if rng.random() < 0.35 and way != "sitting":
        routine.move("roll", pick(0.4, 1.0), _rolled_over(routine), aside=pick(-0.3, 0.3), loose=15)
    routine.rest(pick(1.0, 1.6), pick(0, 1) ** 2 * 14)
    if rng.random() < 0.1:
        falls.get_up(routine, pick(1.5, 3)).walk(0.8, 0.7)
    return Scenario([routine], focus, furniture)


def lie_on_floor(rng: np.random.Generator) -> Scenario:
    routine = approach(someone(rng))
    falls.lie_down(routine, routine.between(2.8, 5.0)).rest(0.8, routine.between(0, 8))
    return Scenario([routine], place_of(routine))


def lie_on_bed(rng: np.random.Generator) -> Scenario:
    routine = approach(someone(rng))
    pick, side = routine.between, routine.either()
    sit_down(routine)
    routine.rest(pick(0.03, 0.6), 4, "sit")
    if rng.random() < 0.5:
        body, aside, turn = falls.lying_on_side(routine, side, _BED_M), -0.2 * side, 0.0
    else:
        body, aside, turn = falls.lying(routine, -1, _BED_M), 0.0, side * pick(50, 90)
    routine.move("lie_down", pick(1.0, 2.4), body, ahead=-0.25, aside=aside, turn=turn)
    bed = place_of(routine) + np.array([0, 0, 90 * bool(aside)])
    routine.rest(pick(0.6, 1.2), pick(0, 12))
    if rng.random() < 0.3:
        routine.move("lie_down", pick(0.7, 1.4), falls.lying(routine, -1, _BED_M), loose=20)
    return Scenario([routine], bed, [("bed", bed)])


def get_up(rng: np.random.Generator) -> Scenario:
    routine = someone(rng)
    pick, side, focus = routine.between, routine.either(), place_of(routine)
    on_side = rng.random() < 0.4
    begin_as(routine, (falls.lying_on_side if on_side else falls.lying)(routine, side))
    routine.rest(pick(0.4, 1.4), pick(4, 22))
    if rng.random() < 0.5:
        routine.move("roll", pick(0.5, 1.4), _rolled_over(routine), aside=pick(-0.3, 0.3), loose=20)
        routine.rest(pick(0.5, 1.2), pick(0, 12))
    if rng.random() < 0.25:
        routine.move("crawl", 1.0, pose(pitch=80, hip=80, knee=88, arm=80)).crawl(2)
    else:
        falls.get_up(routine, pick(1.6, 3.2)).walk(0.8, 0.8)
    return Scenario([routine], focus)
