"""Falls and fights reported where there are none, and whether small slow video hides real ones."""

from pathlib import Path

from models import splits
from models.footage import SCENES
from tests.accuracy.actions import ActionTest, count, percent
from tests.accuracy.analysis import Analysis, analyze
from tests.accuracy.copies import LIKE_UPCAM, Cut
from tests.accuracy.figure import Figure, faults

_EVENTFUL = ("umn/test", "upcam/test")
QUICK_S = 60.0


def _is_quick(video: Path) -> bool:
    return video.stem in ("PETS09-S2L1", "HallAndMonitor", "test004", "indoor3")


def measure(quick: bool, split: splits.Split = "test") -> list[Figure]:
    if split == "validation":
        return _at_home(analyze(_hours(split)[: 1 if quick else None]))
    videos = [
        scene.path
        for scene in splits.scenes("test")
        if not scene.path.parent.as_posix().endswith(_EVENTFUL)
        and (not quick or _is_quick(scene.path))
    ]
    analyses = analyze(videos)
    alarms = _alarms(analyses)
    detail = "; ".join([f"{len(videos)} files", *alarms])
    figures = [Figure("falls and fights in uneventful scenes", len(alarms), detail=detail)]
    tampered = [video.stem for video, one in analyses.items() for _ in one.started("tamper")]
    name = "tamper alarms in the same scenes"
    figures.append(Figure(name, len(tampered), detail=", ".join(tampered)))
    if quick:
        morning = Cut(SCENES / "upcam/train/day09-h08.mp4", to_s=QUICK_S, noise=0).file()
        return figures + _at_home(analyze([morning]))
    home = {hour: analyses[hour] for hour in _hours("test")} | analyze(_hours("validation"))
    found = ActionTest(degradation=LIKE_UPCAM).falls()[0].values()
    name = "URFD falls found at 128x64 and 5 fps, %"
    return [*figures, *_at_home(home), Figure(name, percent(found), detail=count(found))]


def _hours(split: splits.Split) -> list[Path]:
    return [scene.path for scene in splits.scenes(split) if scene.path.match("upcam/train/*")]


def _at_home(analyses: dict[Path, Analysis]) -> list[Figure]:
    return [
        faults(f"{label}s in upcam's uneventful hours", _alarms(analyses, label), len(analyses))
        for label in ("fall", "fight")
    ]


def _alarms(analyses: dict[Path, Analysis], label: str | None = None) -> list[str]:
    return [
        f"{event['label']} in {video.stem} at {event['offset']:.0f} s"
        for video, analysis in analyses.items()
        for event in analysis.started("action", label)
    ]
