"""Nobody is reported in an empty room: photographs under sensor noise, and a real home."""

from functools import partial
from pathlib import Path

from appliance.geometry import Box
from models import splits
from models.footage import SCENES
from tests.accuracy import rooms
from tests.accuracy.analysis import Analysis, analyze_each
from tests.accuracy.copies import Cut, cached_video, under_noise
from tests.accuracy.figure import Figure, faults

HELD_S = 15
RATE_HZ = 5
NOISES = (1.5, 3.0, 6.0)

UPCAM = SCENES / "upcam"
# The publisher's "room empty", less a second at each end.
EMPTY_S = ((2855, 3127), (313, 374), (1945, 1954), (2075, 2101))
# Someone sleeps through upcam's nights, so only the rest of the room is empty (model-labelled).
NIGHT = [f"day09-h{hour:02}" for hour in range(6)]
BED = Box(0, 0.3, 0.55, 0.7)


def measure(quick: bool, split: splits.Split = "test") -> list[Figure]:
    photographs = _photographs(split, every=20 if quick else 1)
    figures = [_with_a_person("photographs of empty rooms", photographs)]
    if split == "validation":
        return figures
    stretches = EMPTY_S[1:] if quick else EMPTY_S
    cuts = [Cut(UPCAM / "test/eval00.mp4", *stretch, noise=0) for stretch in stretches]
    figures.append(_with_a_person("upcam's empty stretches", {c.name: c.file() for c in cuts}))
    if not quick:
        night = analyze_each({hour: UPCAM / f"train/{hour}.mp4" for hour in NIGHT}, trace=True)
        found = [each for hour, analysis in night.items() for each in _off_the_bed(hour, analysis)]
        figures.append(faults("people away from the bed in upcam's night", found, len(night)))
    return figures


def _photographs(split: splits.Split, every: int) -> dict[str, Path]:
    """The detector's training leaves these out."""
    videos = {}
    for number, (name, luma) in list(enumerate(rooms.photographs(split).items()))[::every]:
        noise = NOISES[number % len(NOISES)]
        held = partial(under_noise, [luma] * (HELD_S * RATE_HZ), noise)
        videos[name] = cached_video(Path(name).stem, (name, noise, HELD_S), held, RATE_HZ)
    return videos


def _with_a_person(name: str, videos: dict[str, Path]) -> Figure:
    results = analyze_each(videos).items()
    found = [each for clip, one in results for each in one.first(clip, "presence", "person")]
    return faults(f"{name} with a person", found, len(videos))


def _off_the_bed(hour: str, analysis: Analysis) -> list[str]:
    """From the trace, since the sleeper's own `presence` would hide another."""
    firsts: dict[int, str] = {}
    for line in analysis.trace:
        for track in line["tracks"]:
            if track["kind"] == "person" and not Box(*track["box"]).shared_area(BED):
                firsts.setdefault(track["id"], f"{hour} at {line['offset']:.0f} s")
    return list(firsts.values())
