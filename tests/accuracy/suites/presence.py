"""Whether `presence` names the right kind while, and only while, something is in view."""

from pathlib import Path

from appliance.capture.file import VideoFile
from models import splits
from tests.accuracy.actions import count, percent, spans
from tests.accuracy.analysis import Analysis, analyze
from tests.accuracy.figure import Figure

_QUICK = ("highway", "HallAndMonitor", "WavingTrees")
# An event is false if the picture is labelled empty this long on both sides of its start.
_EMPTY_S = 2.0


def judge(video: Path, kind: str, analysis: Analysis) -> tuple[list[bool], int]:
    """For each occupied frame, whether its kind alone is reported; and the false events."""
    with VideoFile(video) as frames:
        times_s = [frame.time_s for frame in frames]
    labelled = {
        times_s[n]: bool(boxes) for n, boxes in splits.foreground(video).items() if n < len(times_s)
    }
    reported = {name: spans(analysis, "presence", name) for name in ("person", "vehicle")}
    outcomes = [
        {name for name, own in reported.items() if any(a <= time_s <= b for a, b in own)} == {kind}
        for time_s, is_occupied in labelled.items()
        if is_occupied
    ]
    around = (
        {full for time_s, full in labelled.items() if abs(time_s - event["offset"]) < _EMPTY_S}
        for event in analysis.started("presence")
    )
    return outcomes, sum(near == {False} for near in around)


def measure(quick: bool) -> list[Figure]:
    kinds = {
        scene.path: scene.label
        for scene in splits.scenes("test")
        if splits.foreground(scene.path) and (not quick or scene.path.stem in _QUICK)
    }
    judged = {v.stem: judge(v, kinds[v], analysis) for v, analysis in analyze([*kinds]).items()}
    outcomes = [outcome for own, _ in judged.values() for outcome in own]
    each = ", ".join(f"{name} {percent(own):.0f}" for name, (own, _) in judged.items() if own)
    false = sum(events for _, events in judged.values())
    return [
        Figure(
            "presence, right kind, % of time",
            percent(outcomes),
            detail=f"{count(outcomes)}; {each}",
        ),
        Figure("presence events in empty scenes", false),
    ]
