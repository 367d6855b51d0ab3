"""Running against walking, with both enabled, before still cameras."""

from models import splits
from tests.accuracy.actions import ActionTest
from tests.accuracy.figure import Figure, percent_right


def measure(quick: bool, split: splits.Split = "test") -> list[Figure]:
    kth, films, whole = {}, {}, {}
    for clip, is_right in ActionTest(3 if quick else 1, split=split).gaits().items():
        if clip.path.parent.name == "kth":
            kth[f"{clip.path.stem} from {clip.start_s:g} s"] = is_right
        else:
            films[clip.path.stem] = is_right
            if splits.shows_a_whole_body(clip):
                whole[clip.path.stem] = is_right
    return [
        percent_right("run or walk, KTH passes", kth),
        percent_right("run or walk, HMDB51 still shots", films),
        percent_right("run or walk, HMDB51 still shots of a whole body", whole),
    ]
