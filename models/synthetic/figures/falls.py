"""Ways of ending up on the floor, by accident or on purpose, and of getting up again."""

import math

from models.synthetic.figures.routine import Routine
from models.synthetic.figures.skeleton import INDEX, Array, pose

WAYS = ("forward", "backward", "sideways", "knees", "slump", "sitting")


def fall(routine: Routine, way: str = "forward", seconds: float = 0.9) -> Routine:
    """From standing, walking or a chair."""
    pick, side = routine.between, routine.either()
    seated = routine.poses[-1, INDEX["hip_l"]] > 60
    reach = pick(0.5, 1.0)
    arms = {"arm_l": pick(0, 100), "arm_r": pick(0, 100), "wing": pick(5, 50)}
    give = pick(45, 95) if seated else pick(10, 75)
    legs = {"hip_l": give * pick(0.6, 1.2), "hip_r": give * pick(0.6, 1.2), "knee": give}
    ahead = aside = 0.0
    if way == "forward":
        middle = pose(pitch=pick(25, 50), roll=pick(-12, 12), bend=pick(0, 35), **arms, **legs)
        end, ahead = lying(routine, 1), reach
    elif way == "knees":
        middle = pose(pitch=pick(15, 50), bend=pick(5, 30), hip=pick(30, 70), knee=95, **arms)
        end, ahead = lying(routine, 1), reach
    elif way == "sideways":
        middle = pose(roll=side * pick(20, 45), bend=pick(0, 35), **arms, **legs)
        end, aside = lying_on_side(routine, side), -side * reach
    elif way == "slump":
        middle = pose(roll=side * 12, bend=pick(20, 55), hip=pick(50, 90), knee=pick(90, 130))
        end, aside = lying_on_side(routine, side), -side * reach * 0.5
    else:
        middle = pose(pitch=-pick(10, 35), roll=pick(-12, 12), bend=pick(0, 40), **arms, **legs)
        end = lying(routine, -1) if way == "backward" else on_the_floor(routine)
        ahead = 0.5 * reach if seated and way == "sitting" else -reach * 0.8
    first, turn = pick(0.5, 0.68), pick(-20, 20)
    routine.move(
        "topple", seconds * first, middle, ahead=ahead * 0.45, aside=aside * 0.45, ease="in"
    )
    ahead, aside = ahead * 0.55, aside * 0.55
    landing = end.copy()
    landing[INDEX["bend"]] += pick(0, 30) * (-0.6 if end[INDEX["pitch"]] > 45 else 1)
    landing[[INDEX["hip_l"], INDEX["hip_r"]]] += pick(0, 45) * (end[INDEX["pitch"]] < -45)
    routine.move(
        "fall", seconds * (1 - first), landing, ahead=ahead, aside=aside, turn=turn, ease="none"
    )
    return routine.move("fall", pick(0.25, 0.6), end, ahead=ahead * 0.15, ease="out")


def lying(routine: Routine, face_down: int, lift: float = 0.0) -> Array:
    pick = routine.between
    spin = pick(-70, 70) if routine.rng.random() < 0.5 else 0.0
    curl = abs(math.sin(math.radians(spin)))
    limbs = {}
    for side in "lr":
        hip = pick(0, 10 + 70 * curl) if face_down > 0 else pick(0, 45 + 30 * curl)
        limbs[f"hip_{side}"] = hip
        limbs[f"knee_{side}"] = hip * pick(1, 2) + pick(0, 20)
        limbs[f"wing_{side}"] = pick(5, 150 if face_down > 0 else 90) * (1 - curl)
        limbs[f"arm_{side}"] = pick(0, 90) * curl
        limbs[f"elbow_{side}"] = pick(0, 30 + 70 * curl)
        limbs[f"straddle_{side}"] = pick(0, 18)
    return pose(lift=lift, pitch=face_down * pick(82, 92), spin=spin, bend=20 * curl, **limbs)


def lying_on_side(routine: Routine, side: int, lift: float = 0.0) -> Array:
    pick = routine.between
    curl = pick(10, 80)
    return pose(
        lift=lift,
        roll=side * pick(78, 92),
        spin=pick(-35, 35),
        bend=pick(0, 35),
        hip_l=curl * pick(0.6, 1.2),
        hip_r=curl * pick(0.6, 1.2),
        knee=curl * pick(0.8, 1.5),
        arm_l=pick(20, 140),
        arm_r=pick(20, 140),
        elbow=pick(10, 100),
    )


def on_the_floor(routine: Routine) -> Array:
    """Sitting, propped on the arms."""
    back, raised = routine.between(15, 55), routine.between(0, 40)
    return pose(pitch=-back, bend=15, hip=90 - back + raised, knee=2 * raised, arm=-35, wing=20)


def lie_down(routine: Routine, seconds: float = 4.0) -> Routine:
    """On purpose, in stages."""
    pick, side = routine.between, routine.either()
    crouch = pose(pitch=pick(10, 45), bend=30, hip=pick(95, 125), knee=pick(100, 135), arm=55)
    routine.move("crouch", seconds * pick(0.25, 0.35), crouch).rest(pick(0.03, 0.4), 3, "crouch")
    if routine.rng.random() < 0.5:
        middle, ahead = pose(pitch=78, hip=85, knee=95, arm=80), 0.3
        end = lying(routine, 1) if side > 0 else lying_on_side(routine, routine.either())
    else:
        middle, ahead = on_the_floor(routine), -0.25
        end = lying(routine, -1) if side > 0 else lying_on_side(routine, routine.either())
    routine.move("lie_down", seconds * pick(0.22, 0.3), middle, ahead=ahead)
    routine.rest(pick(0.03, 0.6), 4, "lie_down")
    return routine.move("lie_down", seconds * pick(0.3, 0.45), end, ahead=ahead * 0.6)


def get_up(routine: Routine, seconds: float = 2.5) -> Routine:
    face_up = routine.poses[-1, INDEX["pitch"]] < -10
    first = on_the_floor(routine) if face_up else pose(pitch=78, hip=85, knee=95, arm=80)
    routine.move("get_up", seconds * 0.35, first)
    routine.move("get_up", seconds * 0.3, pose(pitch=30, bend=25, hip=110, knee=115, arm=50))
    return routine.move("get_up", seconds * 0.35, pose(), loose=2)
