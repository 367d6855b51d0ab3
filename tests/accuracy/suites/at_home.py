"""False alarms: everyday clips that are then held, lie-downs that end in time, and sleepers.

What the clips end on is model-labelled, from stills. URFD's end on someone who stands, sits,
crouches, kneels, or lies on a bed or a sofa; those that end on the floor are left out. In Le2i's
lie-downs nobody lies for more than about 20 s.
"""

import itertools
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from appliance.frame import Image
from models import splits
from models.synthetic import home
from tests.accuracy import rooms
from tests.accuracy.actions import URFD_ENDS_ON_THE_FLOOR
from tests.accuracy.analysis import analyze_each
from tests.accuracy.copies import RATE_HZ, Cut, rendered, under_noise
from tests.accuracy.figure import Figure, faults

HELD_S = 45.0
SLEEPERS = ("bed", "sofa", "pet")
SCENES_A_SLEEPER = 8


def measure(quick: bool, split: splits.Split = "test") -> list[Figure]:
    clips = [clip for name in ("urfd", "le2i", "mpfdd") for clip in splits.actions(name, split)]
    everyday = [c for c in clips if c.label == "adl" and c.path.stem not in URFD_ENDS_ON_THE_FLOOR]
    lie_downs = [clip for clip in clips if clip.label == "lie_down"]
    groups = {
        "everyday clips held for 45 s": {
            clip.path.stem: Cut(clip.path, held_s=HELD_S).file()
            for clip in everyday[:: 20 if quick else 1]
        },
        "lie-downs": {
            clip.path.stem: Cut(clip.path).file() for clip in lie_downs[: 1 if quick else None]
        },
        "rendered sleepers": _sleepers(split, 1 if quick else SCENES_A_SLEEPER),
    }
    results = analyze_each({name: path for own in groups.values() for name, path in own.items()})
    alarms = {name: one.first(name, "action", "fall", "fight")[:1] for name, one in results.items()}
    total = sum(map(len, alarms.values()))
    return [
        *(
            faults(f"{group} that alarm", [each for name in own for each in alarms[name]], len(own))
            for group, own in groups.items()
            if own
        ),
        Figure(
            "all of these that alarm, %",
            100 * total / len(alarms),
            detail=f"{total} of {len(alarms)}",
        ),
    ]


def _sleepers(split: splits.Split, scenes: int) -> dict[str, Path]:
    """Every other one is asleep from the first frame."""
    videos = {}
    for number, sleeper in itertools.product(range(scenes), SLEEPERS):
        is_asleep = (number + SLEEPERS.index(sleeper)) % 2 == 1
        name = f"{sleeper}-{number}{'-asleep' * is_asleep}"
        videos[name] = rendered(name, _sleeper, split, sleeper, number, is_asleep)
    return videos


def _sleeper(split: splits.Split, sleeper: str, number: int, is_asleep: bool) -> Iterator[Image]:
    rng = np.random.default_rng([split == "test", SLEEPERS.index(sleeper), number])
    if sleeper == "pet":
        pictures, lies_from_s = home.sleeping_pet(rng, rooms.grounds(split), HELD_S, RATE_HZ)
    else:
        pictures, lies_from_s = home.sleeper(rng, rooms.grounds(split), sleeper, HELD_S, RATE_HZ)
    return under_noise(itertools.islice(pictures, round(lies_from_s * RATE_HZ) * is_asleep, None))
