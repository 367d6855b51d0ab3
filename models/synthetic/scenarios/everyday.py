"""What one person does that could be taken for a fall or a fight."""

import numpy as np

from models.synthetic.figures.skeleton import pose
from models.synthetic.scenarios.scenario import (
    Scenario,
    any_arms,
    any_stance,
    approach,
    begin_as,
    move_to,
    place_of,
    rise,
    seated,
    sit_down,
    someone,
)


def sit(rng: np.random.Generator) -> Scenario:
    routine = approach(someone(rng))
    sit_down(routine)
    seat = place_of(routine)
    routine.rest(routine.between(0.6, 1.6), routine.between(2, 14), "work")
    if rng.random() < 0.5:
        rise(routine).walk(0.6, 0.8)
    return Scenario([routine], seat, [("chair" if rng.random() < 0.7 else "sofa", seat)])


def flop(rng: np.random.Generator) -> Scenario:
    """Drops onto a seat, which may roll and swivel, and leans back or slumps over the desk."""
    routine = approach(someone(rng))
    pick, pace, roll_m = routine.between, routine.between(0.25, 0.5), rng.choice((0.1, 0.5))
    lowering = pose(pitch=pick(5, 45), bend=pick(5, 30), hip=70, knee=55, **any_arms(routine))
    routine.move("sit", pace, lowering, ahead=-0.2, turn=pick(-90, 90), ease="in")
    routine.move("sit", pace, seated(routine), ahead=-0.25, turn=pick(-30, 30), ease="none")
    back = pick(10, 45) if rng.random() < 0.6 else pick(-30, -10)
    settled = pose(
        pitch=-back, bend=pick(0, 40), hip=88 - back, knee=pick(25, 100), **any_arms(routine)
    )
    ahead, aside, turn = roll_m * rng.uniform(-1, 1, 3) * (1, 0.6, 180)
    routine.move("sit", pick(0.4, 1.0), settled, ahead=ahead, aside=aside, turn=turn, loose=12)
    seat = place_of(routine)
    routine.rest(pick(1.4, 2.0), pick(0, 10), "work")
    seats = [[("chair", seat), ("desk", seat)], [("chair", seat)], [("sofa", seat)]]
    return Scenario([routine], seat, seats[rng.integers(3)])


def stay_seated(rng: np.random.Generator) -> Scenario:
    routine = someone(rng)
    pick, seat = routine.between, place_of(routine)
    begin_as(routine, seated(routine))
    swivel = rng.choice((1, 3.5))
    while routine.duration_s < 3.5:
        body = seated(routine)
        if rng.random() < 0.4:
            body = pose(
                pitch=pick(10, 40), roll=pick(-20, 20), bend=pick(15, 50), hip=110, knee=90, arm=70
            )
        elif rng.random() < 0.5:
            body = pose(bend=pick(0, 30), hip=88, knee=pick(30, 100), **any_arms(routine))
        turn, aside = swivel * pick(-30, 30), swivel * pick(-0.15, 0.15)
        routine.move("work", pick(0.3, 1.2), body, turn=turn, aside=aside, loose=12)
        routine.rest(pick(0.2, 0.8), pick(3, 14), "work")
    return Scenario([routine], seat, [("chair", seat), ("desk", seat)][: rng.integers(1, 3)])


def stoop(rng: np.random.Generator) -> Scenario:
    routine = approach(someone(rng))
    pick, focus = routine.between, place_of(routine)
    lean, squat = pick(45, 85), pick(90, 140)
    activity, body = [
        (
            "bend",
            pose(pitch=lean, bend=pick(15, 45), hip=lean + 18, knee=pick(5, 45), arm=lean + 15),
        ),
        ("crouch", pose(pitch=pick(10, 45), bend=pick(5, 40), hip=squat * 0.9, knee=squat, arm=55)),
        (
            "crouch",
            pose(pitch=pick(0, 40), bend=pick(5, 50), hip_l=110, hip_r=25, knee=105, arm=50),
        ),
        ("crouch", pose(pitch=pick(65, 100), hip=pick(90, 125), knee=pick(95, 125), arm=90)),
    ][rng.choice(4, p=(0.4, 0.3, 0.15, 0.15))]
    seconds = pick(0.45, 1.4) + 0.6 * (body[4] > 60 and activity == "crouch")
    routine.move(activity, seconds, body, ahead=pick(-0.15, 0.2), turn=pick(-30, 30))
    routine.rest(pick(0.2, 1.6), pick(2, 12), activity)
    routine.move("rise", pick(0.7, 1.3), pose()).walk(0.5, 0.8)
    return Scenario([routine], focus)


def gesture(rng: np.random.Generator) -> Scenario:
    routine = approach(someone(rng))
    pick, focus = routine.between, place_of(routine)
    both = rng.random() < 0.5
    activity, pace, first, second = [
        (
            "wave",
            0.4,
            pose(wing_r=165, wing_l=165 * both, elbow=30),
            pose(wing_r=90, wing_l=90 * both),
        ),
        ("clap", 0.3, pose(arm=65, wing=-18, elbow=35), pose(arm=60, wing=pick(15, 60), elbow=35)),
        ("reach", 0.9, pose(arm_r=pick(80, 170), arm_l=140 * both, bend=-5), pose(bend=30, arm=50)),
        ("point", 0.8, pose(arm_r=90, elbow_r=3), pose(arm_r=pick(0, 90), twist=pick(-30, 30))),
        (
            "jump",
            0.3,
            pose(pitch=25, hip=60, knee=70, arm=-20),
            pose(lift=pick(0.1, 0.4), arm=pick(0, 150)),
        ),
        (
            "work",
            0.5,
            pose(bend=20, arm=40, elbow=70, twist=25),
            pose(bend=25, arm=30, elbow=40, twist=-20),
        ),
        ("stumble", 0.4, pose(pitch=pick(15, 35), bend=20, hip_l=70, knee=45, wing=50), pose()),
    ][rng.integers(7)]
    pace *= pick(0.75, 1.4)
    while routine.duration_s < 3.5:
        ahead = 0.4 * (activity == "stumble")
        routine.move(activity, pace, first, ahead=ahead).move(activity, pace, second, ahead=ahead)
        if activity == "stumble":
            routine.walk(2.0, 0.8)
    return Scenario([routine], focus)


def improvise(rng: np.random.Generator) -> Scenario:
    """Anything at all on one's feet, from dressing to shadow-boxing. Alone, it is no fight."""
    routine, vigour = someone(rng), rng.random()
    begin_as(routine, any_stance(routine, 0.2))
    while routine.duration_s < 3.2:
        place = place_of(routine) + rng.normal(0, (0.2, 0.2, 45)) * vigour
        seconds = routine.between(0.25, 1.1 - 0.6 * vigour)
        move_to(routine, "improvise", seconds, any_stance(routine, vigour), place)
        if rng.random() < 0.3:
            routine.rest(routine.between(0.2, 0.8), 4, "improvise")
    return Scenario([routine], place_of(routine) / 2)
