"""People who stay on the floor without a sudden fall, under sensor noise.

The falls are Le2i's and URFD's. MPFDD's have no times, and often end as the person gets up.
No footage has a roll from a bed, so those are rendered, and furniture is pasted over real falls.
"""

from collections.abc import Iterator, Mapping
from pathlib import Path

import cv2
import numpy as np

from appliance.capture.file import VideoFile
from appliance.frame import Image
from models import splits
from models.synthetic import home
from tests.accuracy import rooms
from tests.accuracy.actions import OFFICE_TIMES_WITHIN_S, URFD_ENDS_ON_THE_FLOOR, is_found
from tests.accuracy.analysis import Analysis, analyze_each
from tests.accuracy.copies import RATE_HZ, Cut, cached_video, rendered, under_noise
from tests.accuracy.figure import Figure, as_missed, percent_right

SLOWER = 4
DOWN_S = 45.0
# Someone stirs in the stretch after their fall, which plays to and fro.
MIN_STIR_S, MAX_STIR_S = 1.0, 2.0
# Many lie quite still in it. To stir, this share of the picture must change by this many levels.
MIN_STIR_SHARE, STIR_LEVELS = 0.002, 20
ROLLS, ASLEEP_S = 8, 10.0
# Of every so many falls from the side, the picture is covered from this height down.
HIDDEN_EVERY, FURNITURE_TOP = 4, 0.62
# Of the test split. Some are found, so that the quick floors can fail.
_QUICK = ("office-158", "fall-01-cam0", "fall-11-cam0")


def measure(quick: bool, split: splits.Split = "test") -> list[Figure]:
    clips = splits.actions("le2i", split) + splits.actions("urfd", split)
    falls = [clip for clip in clips if clip.label == "fall"]
    if quick:
        falls = [clip for clip in falls if clip.path.stem in _QUICK] or falls[:1]
    slow = {clip: slowed(clip) for clip in falls}
    stirring = {clip: cut for clip in falls for cut in _stirring(clip)}
    lying = [clip for clip in clips if clip.path.stem in URFD_ENDS_ON_THE_FLOOR]
    held = {clip: Cut(clip.path, held_s=DOWN_S) for clip in lying[: 1 if quick else None]}
    groups = {
        "falls four times slower": slow,
        "people on the floor from the first frame": stirring,
        "URFD everyday clips that end on the floor": held,
    }
    results = analyze_each({cut: cut.file() for cuts in groups.values() for cut in cuts.values()})
    groups["those of them who visibly stir"] = {
        clip: cut for clip, cut in stirring.items() if not quick and _stirs(cut)
    }
    figures = [_missed(name, cuts, results) for name, cuts in groups.items() if cuts]
    if quick:
        return figures
    rolls = {f"roll-{n}": rendered(f"roll-{n}", _roll, split, n) for n in range(ROLLS)}
    side = [clip for clip in falls if not clip.path.stem.endswith("cam1")][::HIDDEN_EVERY]
    hidden = {clip.path.stem: _behind_furniture(slow[clip]) for clip in side}
    for name, videos in (
        ("rendered rolls from a bed", rolls),
        ("slow falls behind furniture", hidden),
    ):
        found = {key: _ends_in_a_fall(result) for key, result in analyze_each(videos).items()}
        figures.append(as_missed(percent_right(name, found)))
    return figures


def _ends_in_a_fall(result: Analysis) -> bool:
    return any((event["label"], event.get("ended")) == ("fall", "eof") for event in result.events)


def _roll(split: splits.Split, number: int) -> Iterator[Image]:
    rng = np.random.default_rng([split == "test", 17, number])
    return under_noise(home.sleeper(rng, rooms.grounds(split), "bed", ASLEEP_S, RATE_HZ, DOWN_S)[0])


def _behind_furniture(cut: Cut) -> Path:
    def pictures() -> Iterator[Image]:
        for picture in cut.pictures():
            covered = picture.copy()
            covered[round(FURNITURE_TOP * len(picture)) :] = 110
            yield covered

    return cached_video(cut.name, (cut, FURNITURE_TOP), lambda: under_noise(pictures()))


def _stirs(cut: Cut) -> bool:
    small = [
        cv2.resize(each, (80, 60), interpolation=cv2.INTER_AREA)
        for each in Cut(cut.video, cut.from_s).pictures()
    ]
    return bool((np.ptp(small, axis=0) >= STIR_LEVELS).mean() >= MIN_STIR_SHARE)


def slowed(clip: splits.Labelled) -> Cut:
    """They come in at their own pace. It slows early enough for the roughest label."""
    assert clip.start_s is not None
    from_s = max(clip.start_s - OFFICE_TIMES_WITHIN_S, 0)
    return Cut(clip.path, slowed=(from_s, SLOWER), held_s=DOWN_S)


def _stirring(clip: splits.Labelled) -> Iterator[Cut]:
    """Nothing if the clip ends too soon after the fall."""
    with VideoFile(clip.path) as video:
        assert clip.end_s is not None
        after_s = video.measure_s() - clip.end_s
    if after_s >= MIN_STIR_S:
        yield Cut(clip.path, -min(after_s, MAX_STIR_S), to_and_fro_s=DOWN_S)


def _missed(
    name: str, cuts: Mapping[splits.Labelled, Cut], results: Mapping[Cut, Analysis]
) -> Figure:
    """An alarm counts from the time at which the clip slows, if it does."""
    outcomes = {
        clip.path.stem: is_found(results[cut], "fall", cut.slowed[0]) for clip, cut in cuts.items()
    }
    return as_missed(percent_right(name, outcomes))
