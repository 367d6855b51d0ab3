"""Tampering rendered over ten real scenes, and footage that was left alone."""

import tempfile
from pathlib import Path

from models.footage import SCENES
from models.synthetic.nuisances.clips import write_video
from tests.accuracy.analysis import Analysis, analyze
from tests.accuracy.figure import Figure
from tests.accuracy.tampering import DARKENING, ONSET_S, RATE, TAMPERING, altered, frozen

_SCENES = (
    "cdnet2014/office",
    "cdnet2014/highway",
    "cdnet2014/PETS2006",
    "cdnet2014/traffic",
    "sbi2015/HallAndMonitor",
    "sbi2015/CAVIAR1",
    "tracking/PETS09-S2L1",
    "wallflower/WavingTrees",
    "ucsd_ped2/train/train001",
    "umn/train/indoor2",
)
_WITHIN_S = dict.fromkeys(TAMPERING, 10.0) | {"frozen": 120.0}
_REALLY_TURNED = SCENES / "psu/movecam.mp4"


def measure(quick: bool) -> list[Figure]:
    scenes = [SCENES / f"{name}.mp4" for name in (_SCENES[:1] if quick else _SCENES)]
    with tempfile.TemporaryDirectory() as folder:
        videos = {
            kind: [
                _render(scene, kind, seed, Path(folder)) for seed, scene in enumerate(scenes, 10)
            ]
            for kind in (*_WITHIN_S, *DARKENING)
        }
        results = analyze([video for some in videos.values() for video in some])
    figures = []
    for kind, within_s in _WITHIN_S.items():
        delays_s = [_delay_s(results[video], kind) for video in videos[kind]]
        found_s = [delay_s for delay_s in delays_s if 0 <= delay_s <= within_s]
        detail = f"of {len(scenes)}; the slowest took {max(found_s, default=0):.1f} s"
        figures.append(Figure(f"{kind} found", len(found_s), detail=detail))
    alarms = sum(len(results[v].begun("tamper")) for kind in DARKENING for v in videos[kind])
    figures.append(Figure("alarms when the light goes", alarms))
    return figures if quick else [*figures, _untouched()]


def _render(scene: Path, kind: str, seed: int, folder: Path) -> Path:
    path, seconds = folder / f"{kind}-{seed}.mp4", ONSET_S + _WITHIN_S.get(kind, 16.0) + 1
    make = (TAMPERING | DARKENING).get(kind)
    write_video(path, altered(scene, make, seed, seconds) if make else frozen(scene, seconds), RATE)
    return path


def _delay_s(result: Analysis, kind: str) -> float:
    """Negative unless there was one event, with the right label."""
    events = result.begun("tamper")
    return events[0]["offset"] - ONSET_S if [event["label"] for event in events] == [kind] else -1


def _untouched() -> Figure:
    videos = sorted(set(SCENES.rglob("*.mp4")) - {_REALLY_TURNED})
    alarms = [
        f"{video.name} {event['label']} at {event['offset']:.0f} s"
        for video, result in analyze(videos).items()
        for event in result.begun("tamper")
    ]
    detail = ", ".join([f"{len(videos)} clips", *alarms])
    return Figure("alarms in untouched clips", len(alarms), detail=detail)
