"""What rendered people do: falls, and everything that could be taken for a fall or a fight."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from appliance.figures import falls
from appliance.figures.routine import Routine
from appliance.figures.skeleton import INDEX, Array, pose


@dataclass
class Plot:
    routines: list[Routine]
    focus: Array
    """The x, z and heading of the place where it happens."""
    furniture: list[tuple[str, Array]] = field(default_factory=list)


def _start(rng: np.random.Generator) -> Routine:
    return Routine(rng, 0, 0, rng.uniform(0, 360))


def _place(routine: Routine) -> Array:
    return np.array(routine.poses[-1, :3])


def _approach(routine: Routine) -> Routine:
    pick = routine.between
    if routine.rng.random() < 0.3:
        return routine.rest(pick(0.3, 1.0), pick(2, 12))
    return routine.walk(pick(0.6, 1.8), pick(0.4, 1.4), pick(-50, 50))


def _seated(routine: Routine) -> Array:
    pick = routine.between
    back = pick(-5, 30)
    return pose(
        pitch=-back, bend=pick(0, 35), hip=88 - back, knee=pick(60, 100), arm=20, elbow=pick(30, 90)
    )


def _begin_as(routine: Routine, body: Array) -> None:
    routine.poses[0, 3:] = body[3:]


def _sit(routine: Routine) -> None:
    pick, pace = routine.between, routine.between(0.35, 0.9)
    routine.move(
        "sit",
        pace,
        pose(pitch=pick(15, 40), bend=15, hip=75, knee=55, arm=25),
        ahead=-0.2,
        turn=pick(-60, 60),
    )
    routine.move("sit", pace, _seated(routine), ahead=-0.2)


def _rise(routine: Routine) -> Routine:
    pace = routine.between(0.4, 0.8)
    routine.move("rise", pace, pose(pitch=35, bend=15, hip=100, knee=75, arm=30), ahead=0.15)
    return routine.move("rise", pace, pose(), ahead=0.25)


def _rolled_over(routine: Routine) -> Array:
    body = routine.poses[-1].copy()
    body[INDEX["spin"]] += routine.either() * routine.between(30, 90)
    for side in "lr":
        body[[INDEX[f"hip_{side}"], INDEX[f"knee_{side}"]]] = routine.between(10, 85)
    return body


def fall(rng: np.random.Generator) -> Plot:
    routine, furniture = _start(rng), []
    pick, opening = routine.between, rng.random()
    if opening < 0.3:
        _begin_as(routine, _seated(routine))
        routine.rest(pick(0.3, 1.2), pick(2, 14))
        furniture.append(("chair", _place(routine)))
    elif opening < 0.35:
        routine.run(pick(0.6, 1.0), pick(2, 3.5))
    else:
        _approach(routine)
    before = _place(routine)
    way = str(rng.choice(falls.WAYS, p=(0.24, 0.17, 0.25, 0.17, 0.1, 0.07)))
    falls.fall(routine, way, pick(0.65, 1.35))
    # A camera may see only where they land.
    focus = before + rng.choice((0.5, 1.6), p=(0.7, 0.3)) * (_place(routine) - before)
    if rng.random() < 0.3 and way != "sitting":
        routine.move("fall", pick(0.5, 1.0), _rolled_over(routine), loose=15)
    routine.rest(pick(1.2, 1.8), pick(0, 1) ** 2 * 14)
    if rng.random() < 0.15:
        falls.get_up(routine, pick(1.5, 3)).walk(0.8, 0.7)
    return Plot([routine], focus, furniture)


def sit(rng: np.random.Generator) -> Plot:
    routine = _approach(_start(rng))
    _sit(routine)
    seat = _place(routine)
    routine.rest(routine.between(0.6, 1.6), routine.between(2, 14), "work")
    if rng.random() < 0.5:
        _rise(routine).walk(0.6, 0.8)
    return Plot([routine], seat, [("chair" if rng.random() < 0.7 else "sofa", seat)])


def stay_seated(rng: np.random.Generator) -> Plot:
    routine = _start(rng)
    pick, seat = routine.between, _place(routine)
    _begin_as(routine, _seated(routine))
    while routine.duration_s < 3:
        body = _seated(routine)
        if rng.random() < 0.4:
            body = pose(
                pitch=pick(10, 40), roll=pick(-20, 20), bend=pick(15, 50), hip=110, knee=90, arm=70
            )
        routine.move(
            "work", pick(0.4, 1.2), body, turn=pick(-30, 30), aside=pick(-0.15, 0.15), loose=12
        )
        routine.rest(pick(0.2, 0.8), pick(3, 14), "work")
    return Plot([routine], seat, [("chair", seat), ("desk", seat)][: rng.integers(1, 3)])


def stoop(rng: np.random.Generator) -> Plot:
    routine = _approach(_start(rng))
    pick, focus = routine.between, _place(routine)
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
    seconds = pick(0.6, 1.4) + 0.6 * (body[4] > 60 and activity == "crouch")
    routine.move(activity, seconds, body, ahead=pick(-0.15, 0.2), turn=pick(-30, 30))
    routine.rest(pick(0.2, 1.6), pick(2, 12), activity)
    routine.move("rise", pick(0.7, 1.3), pose()).walk(0.5, 0.8)
    return Plot([routine], focus)


def lie_on_floor(rng: np.random.Generator) -> Plot:
    routine = _approach(_start(rng))
    falls.lie_down(routine, routine.between(2.8, 5.0)).rest(0.8, routine.between(0, 8))
    return Plot([routine], _place(routine))


def lie_on_bed(rng: np.random.Generator) -> Plot:
    routine = _approach(_start(rng))
    pick, side = routine.between, routine.either()
    _sit(routine)
    routine.rest(pick(0.03, 0.6), 4, "sit")
    if rng.random() < 0.5:
        body, aside, turn = falls.lying_on_side(routine, side, 0.42), -0.2 * side, 0.0
    else:
        body, aside, turn = falls.lying(routine, -1, 0.42), 0.0, side * pick(50, 90)
    routine.move("lie_down", pick(1.0, 2.4), body, ahead=-0.25, aside=aside, turn=turn)
    bed = _place(routine) + np.array([0, 0, 90 * bool(aside)])
    routine.rest(pick(0.6, 1.2), pick(0, 12))
    if rng.random() < 0.3:
        routine.move("lie_down", pick(0.7, 1.4), falls.lying(routine, -1, 0.42), loose=20)
    return Plot([routine], bed, [("bed", bed)])


def get_up(rng: np.random.Generator) -> Plot:
    routine = _start(rng)
    pick, side, focus = routine.between, routine.either(), _place(routine)
    on_side = rng.random() < 0.4
    _begin_as(routine, (falls.lying_on_side if on_side else falls.lying)(routine, side))
    routine.rest(pick(0.4, 1.4), pick(4, 22))
    if rng.random() < 0.25:
        routine.move("crawl", 1.0, pose(pitch=80, hip=80, knee=88, arm=80)).crawl(2)
    else:
        falls.get_up(routine, pick(1.6, 3.2)).walk(0.8, 0.8)
    return Plot([routine], focus)


def gesture(rng: np.random.Generator) -> Plot:
    routine = _approach(_start(rng))
    pick, focus = routine.between, _place(routine)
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
    return Plot([routine], focus)


def travel(rng: np.random.Generator) -> Plot:
    routines, gait = [], rng.choice(("walk", "run", "cycle"), p=(0.45, 0.47, 0.08))
    for number in range(rng.choice((1, 2, 3, 5), p=(0.6, 0.2, 0.1, 0.1))):
        speed = rng.uniform(0.6, 1.7) if gait == "walk" else 1.7 + 3.8 * rng.random() ** 2
        heading, (x, z) = rng.uniform(0, 2 * np.pi), rng.normal(0, 0.9 * (number > 0), 2)
        back = speed * 1.5
        routine = Routine(
            rng, x - back * np.sin(heading), z - back * np.cos(heading), np.degrees(heading)
        )
        getattr(routine, gait)(3.0 + (gait == "walk"), speed)
        routines.append(routine)
    return Plot(routines, np.zeros(3))


def company(rng: np.random.Generator) -> Plot:
    """A tight group that strolls or mills about, whose limbs are as tangled as a fight's."""
    heading, pace, is_orderly = rng.uniform(0, 360), rng.uniform(0.3, 1.3), rng.random() < 0.5
    routines = []
    for _ in range(rng.integers(2, 7)):
        own = heading + rng.normal(0, 8) + (0 if is_orderly else 180 * rng.integers(2))
        back = 1.5 * pace * np.array([np.sin(np.radians(own)), np.cos(np.radians(own))])
        x, z = rng.normal(0, 0.5, 2) - back
        routines.append(Routine(rng, x, z, own).walk(3.0, pace * rng.uniform(0.9, 1.1)))
    return Plot(routines, np.zeros(3))


def _pair(rng: np.random.Generator, gap_m: float) -> list[Routine]:
    heading = rng.uniform(0, 2 * np.pi)
    x, z = gap_m / 2 * np.sin(heading), gap_m / 2 * np.cos(heading)
    facing = np.degrees(heading) + rng.normal(0, 12, 2)
    return [Routine(rng, -x, -z, facing[0]), Routine(rng, x, z, facing[1] + 180)]


def meet(rng: np.random.Generator) -> Plot:
    activity, body, gap_m = [
        ("hug", pose(arm=75, wing=15, elbow=55, bend=10), 0.32),
        ("shake", pose(arm_r=40, elbow_r=35, wing_r=-12, bend=8), 0.9),
        ("work", pose(arm_r=20, elbow=80), 1.0),
    ][rng.choice(3, p=(0.45, 0.3, 0.25))]
    pair = _pair(rng, gap_m + 1.8)
    for routine in pair:
        routine.walk(0.9, 0.8).move(activity, routine.between(0.4, 0.8), body, ahead=0.18)
        routine.rest(1.4, 7, activity).move(activity, 0.7, pose(), ahead=-0.25)
    return Plot(pair, np.zeros(3))


def fight(rng: np.random.Generator) -> Plot:
    pair = _pair(rng, rng.uniform(0.6, 1.0))
    while pair[0].duration_s < 3:
        attacker, victim = pair[:: pair[0].either()]
        pick, hand = attacker.between, "lr"[rng.integers(2)]
        pace, drive, drift = pick(0.18, 0.36), pick(0.1, 0.5), pick(-0.3, 0.3)
        guard = pose(bend=pick(5, 30), arm=pick(10, 60), elbow=pick(40, 120), hip_l=25, knee=20)
        activity, blow = [
            (
                "punch",
                pose(
                    bend=20,
                    twist=pick(-40, 40),
                    hip_l=35,
                    knee=20,
                    **{f"arm_{hand}": pick(80, 130)},
                ),
            ),
            ("kick", pose(pitch=-15, wing=40, **{f"hip_{hand}": pick(50, 90)})),
            ("push", pose(pitch=18, arm=90, hip_l=45, knee_l=30)),
            (
                "grapple",
                pose(pitch=pick(10, 45), roll=pick(-20, 20), arm=90, elbow=50, hip_l=55, knee=30),
            ),
        ][rng.choice(4, p=(0.4, 0.15, 0.15, 0.3))]
        hurt = pose(
            pitch=pick(-20, 25),
            roll=pick(-18, 18),
            bend=pick(0, 50),
            arm=70,
            elbow=90,
            hip_r=40,
            knee=30,
        )
        for body, reply, share in ((blow, hurt, 1.0), (guard, guard, 0.3)):
            attacker.move(activity, pace, body, ahead=drive * share, aside=drift, loose=14)
            victim.move("recoil", pace, reply, ahead=-drive * share, aside=-drift, loose=14)
    return Plot(pair, (_place(pair[0]) + _place(pair[1])) / 4)


PLOTS: dict[Callable[[np.random.Generator], Plot], float] = {
    fall: 30,
    sit: 6,
    stay_seated: 7,
    stoop: 10,
    lie_on_floor: 7,
    lie_on_bed: 5,
    get_up: 4,
    gesture: 6,
    travel: 13,
    company: 4,
    meet: 4,
    fight: 6,
}
"""With how often each is rendered."""
