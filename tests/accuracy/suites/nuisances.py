"""Weather, light and camera faults make no event, and do not hide someone who walks through."""

import tempfile
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from appliance.geometry import Box
from models.footage import SCENES
from models.synthetic.nuisances import FROM_THE_START, NUISANCES
from models.synthetic.nuisances.clips import (
    ONSET_S,
    RATE,
    WALK_FROM_S,
    Clip,
    empty_scene,
    write_video,
)
from tests.accuracy.analysis import Analysis, analyze
from tests.accuracy.figure import Figure

EMPTY_SCENES = (
    "cdnet2014/highway",
    "cdnet2014/office",
    "cdnet2014/PETS2006",
    "sbi2015/HallAndMonitor",
    "tracking/PETS09-S2L1",
)
QUICK = ("trees", "snow", "headlights", "infrared", "packet loss")
SETTLING_S = 5.0
MAX_OPEN = 0.1
# The walker is found if a box overlaps theirs so well for so long in all.
MIN_IOU = 0.3
MIN_FOLLOWED_S = 1.0


@dataclass(frozen=True)
class Outcome:
    name: str
    events: int
    open_share: float
    is_followed: bool
    is_announced: bool


def measure(quick: bool) -> list[Figure]:
    scenes = [empty_scene(SCENES / f"{name}.mp4") for name in EMPTY_SCENES]
    clips = [
        Clip(scene, nuisance, seed)
        for seed, scene in enumerate(scenes)
        for nuisance in ([QUICK[seed]] if quick else NUISANCES)
    ]
    with tempfile.TemporaryDirectory() as folder:
        videos = [Path(folder, f"{number}.mp4") for number in range(len(clips))]
        for video, clip in zip(videos, clips, strict=True):
            write_video(video, clip.pictures())
        results = analyze(videos, trace=True)
    outcomes = [_judge(clip, results[video]) for video, clip in zip(videos, clips, strict=True)]

    def count(name: str, failed: list[str]) -> Figure:
        detail = f"of {len(clips)}" + "".join(f"; {clip}" for clip in failed)
        return Figure(f"nuisance clips {name}", len(failed), detail=detail)

    return [
        count("with a false event", [o.name for o in outcomes if o.events]),
        count(
            "with the gate open over 10% of the time",
            [f"{o.name} {o.open_share:.2f}" for o in outcomes if o.open_share > MAX_OPEN],
        ),
        count("whose walker got no track", [o.name for o in outcomes if not o.is_followed]),
        count(
            "whose walker made no presence event",
            [o.name for o in outcomes if not o.is_announced],
        ),
        Figure("gate open under nuisances", fmean(o.open_share for o in outcomes)),
    ]


def _judge(clip: Clip, result: Analysis) -> Outcome:
    from_s = SETTLING_S if clip.nuisance in FROM_THE_START else ONSET_S
    alone = [line["motion"] for line in result.trace if from_s <= line["offset"] < WALK_FROM_S]
    followed = sum(
        any(true.iou(Box(*track["box"])) >= MIN_IOU for track in line["tracks"])
        for line, true in zip(result.trace, clip.truth, strict=True)
        if true
    )
    return Outcome(
        f"{clip.nuisance} over {Path(EMPTY_SCENES[clip.seed]).name}",
        sum(event["offset"] < WALK_FROM_S for event in result.events),
        fmean(alone),
        followed >= MIN_FOLLOWED_S * RATE,
        any(event["offset"] >= WALK_FROM_S for event in result.started("presence", "person")),
    )
