"""People who pass, meet or fight, or are by when someone falls."""

from collections.abc import Sequence

import numpy as np

from models.synthetic.figures import falls
from models.synthetic.figures.routine import Routine
from models.synthetic.figures.skeleton import Array, pose
from models.synthetic.scenarios import floor
from models.synthetic.scenarios.scenario import Scenario, any_stance, begin_as, move_to, place_of


def travel(rng: np.random.Generator) -> Scenario:
    routines, gait = [], rng.choice(("walk", "run", "cycle"), p=(0.45, 0.47, 0.08))
    for number in range(rng.choice((1, 2, 3, 5), p=(0.6, 0.2, 0.1, 0.1))):
        speed = rng.uniform(0.6, 1.7) if gait == "walk" else 1.6 + 3.9 * rng.random() ** 2
        heading, (x, z) = rng.uniform(0, 2 * np.pi), rng.normal(0, 0.9 * (number > 0), 2)
        back = speed * 1.5
        routine = Routine(
            rng, x - back * np.sin(heading), z - back * np.cos(heading), np.degrees(heading)
        )
        getattr(routine, gait)(3.0 + (gait == "walk"), speed)
        routines.append(routine)
    return Scenario(routines, np.zeros(3))


def company(rng: np.random.Generator) -> Scenario:
    """A tight group that strolls or mills about, whose limbs are as tangled as a fight's."""
    heading, pace, is_orderly = rng.uniform(0, 360), rng.uniform(0.3, 1.3), rng.random() < 0.5
    routines = []
    for _ in range(rng.integers(2, 7)):
        own = heading + rng.normal(0, 8) + (0 if is_orderly else 180 * rng.integers(2))
        back = 1.5 * pace * np.array([np.sin(np.radians(own)), np.cos(np.radians(own))])
        x, z = rng.normal(0, 0.5, 2) - back
        routines.append(Routine(rng, x, z, own).walk(3.0, pace * rng.uniform(0.9, 1.1)))
    return Scenario(routines, np.zeros(3))


def _pair(rng: np.random.Generator, gap_m: float) -> list[Routine]:
    heading = rng.uniform(0, 2 * np.pi)
    x, z = gap_m / 2 * np.sin(heading), gap_m / 2 * np.cos(heading)
    facing = np.degrees(heading) + rng.normal(0, 12, 2)
    return [Routine(rng, -x, -z, facing[0]), Routine(rng, x, z, facing[1] + 180)]


def meet(rng: np.random.Generator) -> Scenario:
    activity, body, gap_m = [
        ("hug", pose(arm=75, wing=15, elbow=55, bend=10), 0.32),
        ("shake", pose(arm_r=40, elbow_r=35, wing_r=-12, bend=8), 0.9),
        ("work", pose(arm_r=20, elbow=80), 1.0),
    ][rng.choice(3, p=(0.45, 0.3, 0.25))]
    pair = _pair(rng, gap_m + 1.8)
    for routine in pair:
        routine.walk(0.9, 0.8).move(activity, routine.between(0.4, 0.8), body, ahead=0.18)
        routine.rest(1.4, 7, activity).move(activity, 0.7, pose(), ahead=-0.25)
    return Scenario([*pair, *_onlookers(rng, 0.15)], np.zeros(3))


def _onlookers(rng: np.random.Generator, chance: float) -> list[Routine]:
    crowd = []
    for _ in range(rng.integers(1, 4) * (rng.random() < chance)):
        bearing, distance_m = rng.uniform((0, 0.9), (2 * np.pi, 2))
        x, z = -distance_m * np.sin(bearing), -distance_m * np.cos(bearing)
        routine = Routine(rng, x, z, np.degrees(bearing) + rng.normal(0, 40))
        routine.rest(routine.between(0.1, 1.5), 8).walk(routine.between(0.4, 1.2), 0.6)
        crowd.append(routine.move("work", 0.6, any_stance(routine, 0.2)).rest(1.5, 8))
    return crowd


def fall_in_company(rng: np.random.Generator) -> Scenario:
    """Up to three others stand beside the one who falls, or walk past."""
    scenario = floor.fall(rng)
    seconds = scenario.routines[0].duration_s
    for _ in range(rng.integers(1, 4)):
        bearing, heading = rng.uniform(0, 2 * np.pi, 2)
        speed = rng.uniform(0.4, 1.1) * (rng.random() < 0.65)
        beside = rng.uniform(0.7, 1.8) * np.array([np.sin(bearing), np.cos(bearing)])
        behind = (
            speed * seconds * rng.uniform(0.3, 0.8) * np.array([np.sin(heading), np.cos(heading)])
        )
        x, z = scenario.focus[:2] + beside - behind
        other = Routine(rng, x, z, np.degrees(heading))
        scenario.routines.append(other.walk(seconds, speed) if speed else other.rest(seconds, 8))
    return scenario


def _facing(centre: Array, gap_m: float) -> list[Array]:
    """Places for two, either side of an x and a z, along its heading."""
    heading = np.radians(centre[2])
    apart = np.array([np.sin(heading), np.cos(heading), 0]) * gap_m / 2
    return [centre - apart, centre + apart + np.array([0, 0, 180])]


def _midpoint(pair: Sequence[Routine]) -> Array:
    return np.append((place_of(pair[0]) + place_of(pair[1]))[:2] / 2, place_of(pair[0])[2])


def mingle(rng: np.random.Generator) -> Scenario:
    """Two talk with their hands, hand things over or edge past each other."""
    pair = _pair(rng, rng.uniform(0.5, 1.5))
    while pair[0].duration_s < 3:
        centre = _midpoint(pair) + rng.normal(0, (0.12, 0.12, 20))
        seconds, places = rng.uniform(0.7, 1.3), _facing(centre, rng.uniform(0.45, 1.4))
        for routine, place in zip(pair, places, strict=True):
            body = any_stance(routine, 0.25) if rng.random() < 0.6 else pose()
            move_to(routine, "improvise", seconds, body, place)
    return Scenario([*pair, *_onlookers(rng, 0.4)], _midpoint(pair) / 2)


def _blow(routine: Routine, is_clinch: bool) -> tuple[str, Array, float]:
    """What it is, its pose, and how far away it leaves the other."""
    pick, hand = routine.between, "lr"[routine.rng.integers(2)]
    stride = {f"hip_{hand}": pick(20, 55), "knee": pick(10, 35), "straddle": pick(4, 16)}
    fist = {"elbow": 100, f"arm_{hand}": pick(75, 150), f"elbow_{hand}": pick(0, 50)}
    foot = {f"hip_{hand}": pick(50, 95), f"knee_{hand}": pick(0, 60)}
    lean, tilt = pick(10, 55), pick(-22, 22)
    blows = [
        ("punch", pose(bend=pick(5, 35), twist=pick(-45, 45), **stride, **fist), pick(0.6, 1.0)),
        ("kick", pose(pitch=-15, wing=40, **foot), pick(0.8, 1.2)),
        ("push", pose(pitch=18, arm=90, **stride), pick(0.8, 1.3)),
        ("grapple", pose(pitch=lean, roll=tilt, arm=95, elbow=55, **stride), 0.3 + lean / 90),
    ]
    shares = (0.15, 0.05, 0.05, 0.75) if is_clinch else (0.5, 0.15, 0.2, 0.15)
    return blows[routine.rng.choice(4, p=shares)]


def _brawl(pair: Sequence[Routine]) -> None:
    rng = pair[0].rng
    is_clinch, drift = rng.random() < 0.4, rng.normal(0, (0.3, 0.3, 40))
    while pair[0].duration_s < 3:
        turn = int(rng.integers(2))
        activity, blow, gap_m = _blow(pair[turn], is_clinch)
        victim = pair[1 - turn]
        reply = _blow(victim, True)[1] if activity == "grapple" else any_stance(victim, 1)
        steps = [(blow, reply, gap_m)]
        if activity != "grapple":
            steps.append((any_stance(pair[turn], 0.6), any_stance(victim, 0.8), gap_m + 0.1))
        for body, answer, apart_m in steps:
            seconds = rng.uniform(0.18, 0.4) + 0.15 * (activity == "grapple")
            centre = _midpoint(pair) + drift * seconds + rng.normal(0, (0.12, 0.12, 18))
            places = _facing(centre, apart_m)
            move_to(pair[turn], activity, seconds, body, places[turn], 14)
            move_to(victim, "recoil", seconds, answer, places[1 - turn], 14)


def _beating(attacker: Routine, victim: Routine) -> None:
    begin_as(victim, falls.lying(victim, -1))
    rng, over = attacker.rng, place_of(attacker)
    while attacker.duration_s < 3:
        for arm in (rng.uniform(-30, 20), rng.uniform(70, 110)):
            seconds, lean = rng.uniform(0.2, 0.4), rng.uniform(25, 60)
            body = pose(pitch=lean, bend=30, hip=lean + 20, knee=40, arm=70, arm_r=arm, elbow=30)
            body = body if rng.random() < 0.7 else pose(bend=15, hip_r=arm * 0.6, wing=30)
            move_to(attacker, "punch", seconds, body, over + rng.normal(0, (0.12, 0.12, 20)), 14)
            victim.move("recoil", seconds, falls.lying(victim, -1), loose=25)


def fight(rng: np.random.Generator) -> Scenario:
    pair = _pair(rng, rng.uniform(0.6, 1.0))
    if rng.random() < 0.12:
        _beating(*pair)
    else:
        _brawl(pair)
    focus, others = _midpoint(pair) / 2, _onlookers(rng, 0.45)
    if not others and rng.random() < 0.25:
        centre = rng.normal(0, (0.9, 0.9, 180))
        _brawl(others := [Routine(rng, *place) for place in _facing(centre, 0.8)])
    return Scenario([*pair, *others], focus)
