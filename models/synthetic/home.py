"""Scenes at home, for tests: people and pets who sleep, and gestures on the spot."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from appliance.frame import Image
from models.synthetic import backdrops
from models.synthetic.figures import falls
from models.synthetic.figures.body import Body, person
from models.synthetic.figures.painting import paint
from models.synthetic.figures.routine import RATE_HZ, Routine
from models.synthetic.figures.skeleton import INDEX, pose
from models.synthetic.figures.view import View
from models.synthetic.objects import Block, block, draw, furniture, pet
from models.synthetic.scenarios.scenario import seated

SIZE_PX = 320, 240
SEAT_M = 0.42
STIR_EVERY_S = 12.0
SLIDE_S, SLIDE_M = 3.0, 1.2
# Two poses each, and the seconds from one to the other.
GESTURES = {
    "waving": (pose(wing_r=165, elbow_r=35), pose(wing_r=115, elbow_r=10), 0.35),
    "jumping_jacks": (pose(wing=160, straddle=20, lift=0.04), pose(knee=15, hip=8), 0.45),
    "squats": (pose(pitch=25, hip=105, knee=105, arm=100), pose(), 0.8),
}


def sleeper(
    rng: np.random.Generator,
    grounds: Sequence[Image],
    piece: str,
    asleep_s: float,
    rate_hz: int,
    on_floor_s: float = 0.0,
) -> tuple[Iterator[Image], float]:
    """Someone walks in, lies down on a "bed" or a "sofa", and sleeps, turning now and then.

    With `on_floor_s` they then slide off it, and lie beside it for so long. Also returns the time
    from which they first lie.
    """
    side, facing = rng.choice((-1, 1)), 180 + rng.uniform(-35, 35)
    routine = Routine(rng, heading=facing + 90 * side).walk(4.0, 1.0)
    routine.move("stand", 0.8, pose(), turn=-90 * side)
    beside = routine.poses[-1, :2].copy()
    routine.move("sit", routine.between(0.6, 1.2), seated(routine), ahead=-0.55).rest(1.0, 4)
    # On the back they first turn to lie along it.
    way, on_back = routine.either(), rng.random() < 0.5
    lying = falls.lying(routine, -1, SEAT_M)
    lying = lying if on_back else falls.lying_on_side(routine, way, SEAT_M)
    routine.move("lie_down", routine.between(1.2, 2.5), lying, ahead=-0.2, turn=90 * way * on_back)
    lies_from_s, place = routine.duration_s, routine.poses[-1, :2].copy()
    while routine.duration_s < lies_from_s + asleep_s:
        turned = lying.copy()
        turned[INDEX["spin"]] += routine.between(-30, 30)
        routine.move("roll", 1.5, turned, loose=12).rest(STIR_EVERY_S, 0)
    seconds = lies_from_s + asleep_s
    if on_floor_s:
        first, lying[INDEX["lift"]] = len(routine.poses), 0
        routine.move("roll", SLIDE_S, lying).rest(on_floor_s, 0)
        share = np.minimum(np.arange(len(routine.poses) - first) / RATE_HZ / SLIDE_S, 1)
        way_off = (beside - place) / np.linalg.norm(beside - place)
        routine.poses[first:, :2] += np.outer(share, SLIDE_M * way_off)
        seconds = routine.duration_s
    routine.poses[:, :2] -= place
    view, room = _room(rng, grounds)
    if piece == "bed":
        draw(room, view, furniture(rng, "bed"), np.array([0, 0, facing + 90 * way]))
    else:
        draw(room, view, _sofa(rng), np.array([0, 0, facing]))
    return _film(room, view, person(routine), seconds, rate_hz), lies_from_s


def sleeping_pet(
    rng: np.random.Generator, grounds: Sequence[Image], asleep_s: float, rate_hz: int
) -> tuple[Iterator[Image], float]:
    """It walks in, lies down on the floor, and shifts now and then. Returns as `sleeper` does."""
    animal, lies_from_s = pet(rng, 8.0, lies_down=True), 4.5
    times_s = np.arange(0, lies_from_s + asleep_s, 1 / RATE_HZ)
    # Its last 3 s, in which it turns where it lies, play to and fro as the shifts.
    shift = np.minimum((times_s - lies_from_s) % STIR_EVERY_S / 2, 1)
    own_s = np.where(times_s < lies_from_s, times_s, lies_from_s + 3 * np.sin(np.pi * shift))
    animal = replace(animal, ends=animal.ends[np.round(own_s * RATE_HZ).astype(int)])
    view, room = _room(rng, grounds)
    return _film(room, view, animal, lies_from_s + asleep_s, rate_hz), lies_from_s


def gesture(
    rng: np.random.Generator, grounds: Sequence[Image], name: str, seconds: float, rate_hz: int
) -> Iterator[Image]:
    """Someone who roughly faces the camera does one of `GESTURES`, from the first frame on."""
    first, second, pace_s = GESTURES[name]
    routine = Routine(rng, rng.uniform(-0.8, 0.8), 0, 180 + rng.uniform(-40, 40))
    pace_s *= routine.between(0.8, 1.25)
    while routine.duration_s < seconds:
        routine.move(name, pace_s, first).move(name, pace_s, second)
    view, room = _room(rng, grounds)
    return _film(room, replace(view, spot=(0, 1, 0)), person(routine), seconds, rate_hz)


def _room(rng: np.random.Generator, grounds: Sequence[Image]) -> tuple[View, Image]:
    """A camera high on a wall."""
    view = View(*SIZE_PX, 4.5, rng.uniform(15, 40), rng.uniform(3.0, 4.0), (0, 0.7, 0))
    return view, backdrops.compose(rng, grounds, SIZE_PX)


def _sofa(rng: np.random.Generator) -> list[Block]:
    """Long enough to lie on. Its parts are in the order in which they hide each other."""
    grey = rng.uniform(40, 200)
    return [
        block(rng, (2.3, 0.9, 0.2), (0, 0, -0.5), grey * 0.85),
        block(rng, (2.0, SEAT_M, 0.8), (0, 0, 0), grey),
        *(block(rng, (0.15, 0.62, 0.8), (x, 0, 0), grey * 0.9) for x in (-1.075, 1.075)),
    ]


def _film(room: Image, view: View, body: Body, seconds: float, rate_hz: int) -> Iterator[Image]:
    shown, picture = None, room
    for time_s in np.arange(0, seconds, 1 / rate_hz).tolist():
        if shown is None or not np.array_equal(shown, body.at(time_s)):
            shown, picture = body.at(time_s), room.copy()
            paint(picture, view, [body], time_s)
        yield picture
