"""Tampering and harmless darkening rendered over ten real scenes, and untouched footage."""

import itertools
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator

from appliance.capture.file import VideoFile
from appliance.frame import Image
from models.footage import SCENES
from models.synthetic.nuisances.clips import write_video
from models.synthetic.nuisances.effect import Effect, Picture, alpha_blend, blotches, grid, ramp
from tests.accuracy.analysis import Analysis, analyze
from tests.accuracy.figure import Figure

RATE = 10
ONSET_S = 6.0
_HEIGHT_PX = 240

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
_REALLY_TURNED = SCENES / "psu/movecam.mp4"


def _cover(rng: Generator, scene: Picture) -> Effect:
    """A hand, tape or cloth slides over most or all of the lens, or is there at once."""
    cover = rng.choice([8, 25, 90, 200]) * (1 + 0.1 * blotches(rng, scene.shape, 2))
    across = grid(scene.shape)[0] / scene.shape[1]
    reach, length_s = rng.choice([0.85, 1.2, 1.2]), rng.choice([0.01, 0.5, 1.5])
    return lambda picture, time_s: alpha_blend(
        picture, np.clip((reach * ramp(time_s, length_s) - across) * 20, 0, 1), cover
    )


def _blur(rng: Generator, scene: Picture) -> Effect:
    sigma, length_s = rng.uniform(0.01, 0.04) * len(scene), rng.choice([0.01, 2.0])
    return lambda picture, time_s: cv2.GaussianBlur(
        picture, (0, 0), sigma * ramp(time_s, length_s) + 0.01
    )


def _turn(rng: Generator, scene: Picture) -> Effect:
    height, width = scene.shape
    angle, reach = rng.uniform(0, 2 * np.pi), rng.uniform(0.08, 0.4)
    roll, length_s = rng.choice([0, 0, 12]), rng.choice([0.01, 1.5])

    def effect(picture: Picture, time_s: float) -> Picture:
        done = ramp(time_s, length_s)
        turn = cv2.getRotationMatrix2D((width / 2, height / 2), float(roll * done), 1)
        turn[:, 2] += reach * done * np.array([width * np.cos(angle), height * np.sin(angle)])
        return cv2.warpAffine(picture, turn, (width, height), borderMode=cv2.BORDER_REFLECT)

    return effect


def _light_off(rng: Generator, scene: Picture) -> Effect:
    left = rng.uniform(0.04, 0.2) * np.exp(0.4 * blotches(rng, scene.shape, 2))
    return lambda picture, time_s: picture if time_s < 0 else picture * left + 8


def _nightfall(rng: Generator, _: Picture) -> Effect:
    length_s = rng.uniform(5, 10)
    return lambda picture, time_s: picture * 0.03 ** ramp(time_s, length_s) + 8


TAMPERING = {"covered": _cover, "blurred": _blur, "moved": _turn}
DARKENING = {"light off": _light_off, "nightfall": _nightfall}
_WITHIN_S = dict.fromkeys(TAMPERING, 10.0) | {"frozen": 120.0}


def altered(
    video: Path, make: Callable[[Generator, Picture], Effect], seed: int, seconds: float
) -> Iterator[Image]:
    """The effect begins at `ONSET_S`, and a sensor's noise comes after it."""
    rng, pictures = np.random.default_rng(seed), _pictures(video, seconds)
    effect = make(rng, pictures[0].astype(np.float32))
    height, width = pictures[0].shape
    grain = rng.uniform(1, 3) * rng.standard_normal((2 * height, width), np.float32)
    for index, picture in enumerate(pictures):
        seen = effect(picture.astype(np.float32), index / RATE - ONSET_S)
        yield np.clip(seen + grain[rng.integers(height) :][:height], 0, 255).astype(np.uint8)


def frozen(video: Path, seconds: float) -> Iterator[Image]:
    pictures = _pictures(video, ONSET_S)
    return itertools.chain(pictures, [pictures[-1]] * round((seconds - ONSET_S) * RATE))


def _pictures(video: Path, seconds: float) -> list[Image]:
    """A clip that is too short plays to and fro."""
    pictures: list[Picture] = []
    with VideoFile(video) as frames:
        for frame in itertools.takewhile(lambda frame: frame.time_s < seconds, frames):
            size = 2 * round(_HEIGHT_PX * frame.aspect / 2), _HEIGHT_PX
            while len(pictures) <= frame.time_s * RATE:
                pictures.append(cv2.resize(frame.luma, size, interpolation=cv2.INTER_AREA))
    to_and_fro = itertools.cycle(pictures + pictures[::-1])
    return list(itertools.islice(to_and_fro, round(seconds * RATE)))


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
    alarms = sum(len(results[v].started("tamper")) for kind in DARKENING for v in videos[kind])
    figures.append(Figure("alarms when the light goes", alarms))
    return figures if quick else [*figures, _untouched()]


def _render(scene: Path, kind: str, seed: int, folder: Path) -> Path:
    path, seconds = folder / f"{kind}-{seed}.mp4", ONSET_S + _WITHIN_S.get(kind, 16.0) + 1
    make = (TAMPERING | DARKENING).get(kind)
    write_video(path, altered(scene, make, seed, seconds) if make else frozen(scene, seconds), RATE)
    return path


def _delay_s(result: Analysis, kind: str) -> float:
    """Negative unless there was one event, with the right label."""
    events = result.started("tamper")
    return events[0]["offset"] - ONSET_S if [event["label"] for event in events] == [kind] else -1


def _untouched() -> Figure:
    videos = sorted(set(SCENES.rglob("*.mp4")) - {_REALLY_TURNED})
    alarms = [
        f"{video.name} {event['label']} at {event['offset']:.0f} s"
        for video, result in analyze(videos).items()
        for event in result.started("tamper")
    ]
    detail = ", ".join([f"{len(videos)} clips", *alarms])
    return Figure("alarms in untouched clips", len(alarms), detail=detail)
