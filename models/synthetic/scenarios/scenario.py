"""What rendered people do in one scene, and the steps that several scenarios share."""

import math
from dataclasses import dataclass, field

import numpy as np

from models.synthetic.figures.routine import Routine
from models.synthetic.figures.skeleton import Array, pose


@dataclass
class Scenario:
    routines: list[Routine]
    focus: Array
    """The x, z and heading of the place where it happens."""
    furniture: list[tuple[str, Array]] = field(default_factory=list)


def someone(rng: np.random.Generator) -> Routine:
    return Routine(rng, 0, 0, rng.uniform(0, 360))


def place_of(routine: Routine) -> Array:
    return np.array(routine.poses[-1, :3])


def approach(routine: Routine) -> Routine:
    pick = routine.between
    if routine.rng.random() < 0.3:
        return routine.rest(pick(0.3, 1.0), pick(2, 12))
    return routine.walk(pick(0.6, 1.8), pick(0.4, 1.4), pick(-50, 50))


def seated(routine: Routine) -> Array:
    pick = routine.between
    back = pick(-5, 30) if routine.rng.random() < 0.8 else pick(30, 50)
    return pose(
        pitch=-back, bend=pick(0, 35), hip=88 - back, knee=pick(60, 100), arm=20, elbow=pick(30, 90)
    )


def begin_as(routine: Routine, body: Array) -> None:
    routine.poses[0, 3:] = body[3:]


def sit_down(routine: Routine) -> None:
    pick, pace = routine.between, routine.between(0.2, 0.9)
    routine.move(
        "sit",
        pace,
        pose(pitch=pick(15, 40), bend=15, hip=75, knee=55, arm=25),
        ahead=-0.2,
        turn=pick(-60, 60),
    )
    routine.move("sit", pace, seated(routine), ahead=-0.2)


def rise(routine: Routine) -> Routine:
    pace = routine.between(0.4, 0.8)
    routine.move("rise", pace, pose(pitch=35, bend=15, hip=100, knee=75, arm=30), ahead=0.15)
    return routine.move("rise", pace, pose(), ahead=0.25)


def any_arms(routine: Routine) -> dict[str, float]:
    """Angles for each arm: hanging, held out, or as the other is."""
    pick, angles = routine.between, dict[str, float]()
    for side in "lr":
        if side == "l" or routine.rng.random() < 0.7:
            own = pick(-15, 25), pick(4, 15), pick(5, 110)
            if routine.rng.random() < 0.65:
                own = pick(-20, 110) + 70 * pick(0, 1) ** 4, 130 * pick(0, 1) ** 3, pick(0, 130)
        angles |= {f"{n}_{side}": a for n, a in zip(("arm", "wing", "elbow"), own, strict=True)}
    return angles


def any_stance(routine: Routine, vigour: float) -> Array:
    """On one's feet. With a `vigour` of 1 it may be a lunge or a kick."""
    pick, side = routine.between, "lr"[routine.rng.integers(2)]
    lean, step = vigour * pick(-12, 35), vigour * pick(0, 35)
    legs = {"hip": lean - step / 2, f"hip_{side}": lean + step, "knee": pick(0, 1) * step}
    if routine.rng.random() < 0.25 * vigour:
        legs |= {f"hip_{side}": pick(45, 95), f"knee_{side}": pick(0, 90)}
    return pose(
        pitch=lean,
        roll=vigour * pick(-10, 10),
        bend=pick(0, 10 + 35 * vigour),
        twist=pick(-35, 35),
        straddle=pick(2, 4 + 16 * vigour),
        **legs,
        **any_arms(routine),
    )


def move_to(
    routine: Routine, activity: str, seconds: float, body: Array, place: Array, loose: float = 6.0
) -> Routine:
    """`place` is an x, a z and a heading."""
    x, z, turn = place - place_of(routine)
    heading = math.radians(routine.poses[-1, 2])
    sine, cosine = math.sin(heading), math.cos(heading)
    ahead, aside = x * sine + z * cosine, x * cosine - z * sine
    ease = str(routine.rng.choice(("both", "none", "out")))
    return routine.move(
        activity, seconds, body, ahead=ahead, aside=aside, turn=turn, ease=ease, loose=loose
    )
