"""Sudden falls: URFD from two cameras, Le2i by room, and MPFDD, where others are in view.

The validation footage is the part of Le2i's coffee room that did not train the heads, alone and
with other actors pasted in.
"""

import inspect
import itertools
from collections.abc import Iterator
from dataclasses import replace

from appliance.frame import Image
from models import company, splits
from tests.accuracy.actions import ActionTest, Analysed, first_alarms, is_fall_found
from tests.accuracy.copies import TEN_FPS, cached_video, under_noise
from tests.accuracy.figure import Figure, faults, percent_right

# Le2i's everyday clips and lie-downs are long, so a quick run takes these short ones.
_QUICK_CALM = ("coffee-065", "office-178", "office-187")


def measure(quick: bool, split: splits.Split = "test") -> list[Figure]:
    le2i = splits.actions("le2i", "validation")
    if split == "validation":
        pasted = ActionTest(every=4 if quick else 1).held(_with_guests(le2i))
        return [*_le2i(le2i, quick), _found("Le2i falls found among pasted people", pasted)]
    urfd = ActionTest(every=3 if quick else 1).held(splits.actions("urfd", "test"))
    mpfdd = ActionTest(7 if quick else 1, TEN_FPS).held(splits.actions("mpfdd", "test"))
    alarms, everyday = _alarms(urfd)
    return [
        _found("URFD falls found, side camera", urfd, "cam0"),
        _found("URFD falls found, ceiling camera", urfd, "cam1"),
        Figure(
            "URFD everyday clips that alarm, %",
            100 * len(alarms) / everyday,
            detail="; ".join([f"{len(alarms)} of {everyday}", *alarms]),
        ),
        *_le2i(le2i + splits.actions("le2i", "test"), quick),
        _found("falls found in company", mpfdd),
        faults("everyday clips in company that alarm", *_alarms(mpfdd)),
    ]


def _with_guests(clips: list[splits.Labelled]) -> list[splits.Labelled]:
    """Each fall twice: with one other person in view, and with three."""
    calm = itertools.cycle(clip for clip in company.guests(clips) if clip.label != "fall")

    def joined(host: splits.Labelled, guests: list[splits.Labelled]) -> splits.Labelled:
        def pictures() -> Iterator[Image]:
            for number in range(len(company.shots(host))):
                yield company.in_company(host, guests, number / company.RATE_HZ)

        name, recipe = f"{host.path.stem}-with-{len(guests)}", (guests, inspect.getsource(company))
        return replace(host, path=cached_video(name, recipe, lambda: under_noise(pictures(), 1)))

    hosts = company.hosts(clips)
    return [joined(host, [*itertools.islice(calm, count)]) for count in (1, 3) for host in hosts]


def _le2i(clips: list[splits.Labelled], quick: bool) -> list[Figure]:
    if quick:
        falls = [clip for clip in clips if clip.label == "fall"]
        clips = falls[::13] + [clip for clip in clips if clip.path.stem in _QUICK_CALM]
    analysed = ActionTest(degradation=TEN_FPS).held(clips)
    rooms = dict.fromkeys(clip.subject for clip in clips if clip.label == "fall")
    misnamed = [
        each
        for clip, analysis in analysed
        for each in analysis.first(clip.path.stem, "presence", "vehicle", "animal")[:1]
    ]
    return [
        *(_found(f"Le2i falls found, {room}", analysed, room) for room in rooms),
        faults("Le2i other clips that alarm", *_alarms(analysed)),
        faults("Le2i clips with a vehicle or an animal", misnamed, len(analysed)),
    ]


def _found(name: str, analysed: Analysed, in_name: str = "") -> Figure:
    falls = (each for each in analysed if each[0].label == "fall" and in_name in each[0].path.stem)
    return percent_right(name, {clip.path.stem: is_fall_found(clip, one) for clip, one in falls})


def _alarms(analysed: Analysed) -> tuple[list[str], int]:
    """In the clips with no fall, and how many of those there are."""
    calm = [(clip, analysis) for clip, analysis in analysed if clip.label != "fall"]
    return first_alarms(calm, "fall"), len(calm)
