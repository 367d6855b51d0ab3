"""People who are in view from the first frame: found if they stay, and gone when they leave.

Every cut is under sensor noise. What each shows, and when, is model-labelled.
"""

import math
from dataclasses import replace
from pathlib import Path

from models import splits
from models.footage import ACTIONS, SCENES
from tests.accuracy.actions import spans
from tests.accuracy.analysis import Analysis, analyze_each
from tests.accuracy.copies import Cut
from tests.accuracy.figure import Figure, percent_right

FOUND_WITHIN_S = 10.0
ENDED_WITHIN_S = 5.0
STIR_S = 2.0
EMPTY_HELD_S = 20.0

ONE_BY_ONE = SCENES / "intel/one-by-one-person-detection.mp4"
UPCAM = SCENES / "upcam/test/eval00.mp4"


def _le2i(number: int) -> Path:
    room = "coffee" if number < 157 else "office" if number < 190 else "office2"
    return ACTIONS / f"le2i/{room}-{number:03}.mp4"


def _stirring(video: Path, *starts_s: float) -> list[Cut]:
    return [Cut(video, start_s, start_s + STIR_S) for start_s in starts_s]


# These clips end on someone who sits, or lies on a bed or a sofa.
_URFD_AT_REST = (7, 8, 9, 10, 11, 18, 19, 20, 21, 22, 23, 25, 27, 29, 36, 37)
AT_REST = {
    "test": [
        *(Cut(ACTIONS / f"urfd/adl-{number:02}-cam0.mp4", -STIR_S) for number in _URFD_AT_REST),
        *(Cut(_le2i(number), -STIR_S) for number in (179, 181)),
        *_stirring(_le2i(174), 17),
        *_stirring(_le2i(177), 8),
        *_stirring(_le2i(180), 5),
        *_stirring(ONE_BY_ONE, 12, 34, 58, 80, 106, 129),
        *_stirring(SCENES / "cdnet2014/office.mp4", 46, 64),
        *_stirring(UPCAM, 100),
    ],
    "validation": [
        *(Cut(_le2i(number), -STIR_S) for number in (60, 67, 69)),
        *_stirring(SCENES / "sbi2015/Candela_m1.10.mp4", 5, 8),
    ],
}
# Each cut starts with someone in view and ends on an empty room; they are gone at the time given.
_VISITS_S = (
    (15, 22, 20.1),
    (40, 48, 45.0),
    (64, 73, 70.1),
    (82, 90, 87.1),
    (114, 122, 120.2),
    (130, 139, 136.2),
)
DEPARTURES = {
    "test": {
        **{Cut(ONE_BY_ONE, from_s, to_s): gone_s for from_s, to_s, gone_s in _VISITS_S},
        **{Cut(ONE_BY_ONE, from_s - 3, to_s): gone_s for from_s, to_s, gone_s in _VISITS_S},
        Cut(_le2i(174), 16): 29.0,
        Cut(_le2i(175), 6): 12.8,
        Cut(_le2i(177), 8): 15.8,
        Cut(_le2i(178), 3): 8.6,
        Cut(_le2i(180), 14): 33.0,
        Cut(_le2i(182), 8): 19.8,
        Cut(_le2i(195), 20): 37.0,
        Cut(_le2i(200), 16): 27.8,
        Cut(_le2i(206), 26): 43.3,
        Cut(_le2i(212), 27): 48.6,
        Cut(UPCAM, 304, 316): 311.4,
    },
    "validation": {
        Cut(_le2i(66), 6): 13.4,
        Cut(_le2i(66), 0, 10, backwards=True): 0.4,
        Cut(_le2i(50), 0, 2, backwards=True): 0.4,
    },
}


def measure(quick: bool, split: splits.Split = "test") -> list[Figure]:
    every = 5 if quick else 1
    falls = [clip for clip in splits.actions("le2i", split) if clip.label == "fall"]
    # The coffee room has many more falls than the office.
    fallen = [Cut(clip.path, -STIR_S) for clip in falls[:: 1 if split == "test" else 3]]
    groups = {"people at rest": AT_REST[split][::every], "people on the floor": fallen[::every]}
    departures = dict(list(DEPARTURES[split].items())[int(quick) :: every])
    stays = (cut for cuts in groups.values() for cut in cuts)
    results = analyze_each(
        {cut: replace(cut, to_and_fro_s=FOUND_WITHIN_S).file() for cut in stays}
        | {cut: replace(cut, held_s=EMPTY_HELD_S).file() for cut in departures}
    )
    found = (
        percent_right(
            f"{group} found within 10 s",
            {cut.name: bool(results[cut].started("presence", "person")) for cut in cuts},
        )
        for group, cuts in groups.items()
    )
    ends = dict(_ending(cut, gone_s, results[cut]) for cut, gone_s in departures.items())
    return [*found, percent_right("departures after which presence ends within 5 s", ends)]


def _ending(cut: Cut, gone_s: float, analysis: Analysis) -> tuple[str, bool]:
    """The person must have been reported, and no presence of any kind may outlast them."""
    if not spans(analysis, "presence", "person"):
        return f"{cut.name} (never seen)", False
    left_s = cut.to_s - gone_s if cut.backwards else gone_s - cut.from_s
    ends = [e for e in analysis.events if (e["type"], e["phase"]) == ("presence", "end")]
    late_s = max(math.inf if end["ended"] == "eof" else end["offset"] - left_s for end in ends)
    ending = "never ends" if math.isinf(late_s) else f"ends after {late_s:.1f} s"
    return f"{cut.name} ({ending})", late_s <= ENDED_WITHIN_S
