"""Falls and fights reported where there are none, and whether small slow video hides real ones."""

from pathlib import Path

from models import splits
from tests.accuracy.actions import ActionTest, count, percent
from tests.accuracy.analysis import analyze
from tests.accuracy.copies import LIKE_UPCAM
from tests.accuracy.figure import Figure

_EVENTFUL = ("umn/test", "upcam/test")


def _is_quick(video: Path) -> bool:
    return video.stem in ("PETS09-S2L1", "HallAndMonitor", "test004", "indoor3")


def measure(quick: bool) -> list[Figure]:
    videos = [
        scene.path
        for scene in splits.scenes("test")
        if not scene.path.parent.as_posix().endswith(_EVENTFUL)
        and (not quick or _is_quick(scene.path))
    ]
    analyses = analyze(videos)
    alarms = [
        f"{event['label']} in {video.stem} at {event['offset']:.0f} s"
        for video, analysis in analyses.items()
        for event in analysis.started("action")
    ]
    detail = "; ".join([f"{len(videos)} files", *alarms])
    figures = [Figure("falls and fights in uneventful scenes", len(alarms), detail=detail)]
    tampered = [video.stem for video, one in analyses.items() for _ in one.started("tamper")]
    name = "tamper alarms in the same scenes"
    figures.append(Figure(name, len(tampered), detail=", ".join(tampered)))
    if not quick:
        outcomes = ActionTest(degradation=LIKE_UPCAM).falls()
        found = outcomes["cam0"] + outcomes["cam1"]
        name = "URFD falls found at 128x64 and 5 fps, %"
        figures.append(Figure(name, percent(found), detail=count(found)))
    return figures
