"""People who stay on the floor without a sudden fall, under sensor noise.

The falls are Le2i's and URFD's. MPFDD's have no times, and often end as the person gets up.
"""

from collections.abc import Iterator, Mapping

from appliance.capture.file import VideoFile
from models import splits
from tests.accuracy.actions import OFFICE_TIMES_WITHIN_S, URFD_ENDS_ON_THE_FLOOR, is_found
from tests.accuracy.analysis import Analysis, analyze_each
from tests.accuracy.copies import Cut
from tests.accuracy.figure import Figure, as_missed, percent_right

SLOWER = 4
DOWN_S = 45.0
# Someone stirs in the stretch after their fall, which plays to and fro.
MIN_STIR_S, MAX_STIR_S = 1.0, 2.0


def measure(quick: bool, split: splits.Split = "test") -> list[Figure]:
    clips = splits.actions("le2i", split) + splits.actions("urfd", split)
    falls = [clip for clip in clips if clip.label == "fall"][:: 31 if quick else 1]
    slow = {clip: _slowed(clip) for clip in falls}
    stirring = {clip: cut for clip in falls for cut in _stirring(clip)}
    lying = [clip for clip in clips if clip.path.stem in URFD_ENDS_ON_THE_FLOOR]
    held = {clip: Cut(clip.path, held_s=DOWN_S) for clip in lying[: 1 if quick else None]}
    groups = {
        "falls four times slower": slow,
        "people on the floor from the first frame": stirring,
        "URFD everyday clips that end on the floor": held,
    }
    results = analyze_each({cut: cut.file() for cuts in groups.values() for cut in cuts.values()})
    return [_missed(name, cuts, results) for name, cuts in groups.items() if cuts]


def _slowed(clip: splits.Labelled) -> Cut:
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
