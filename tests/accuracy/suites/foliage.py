"""A rendered tree in a gale fills much of the view, and then real people or cars pass behind it."""

from collections.abc import Iterator
from statistics import fmean
from typing import cast

import cv2
import numpy as np

from appliance.frame import Image
from models import splits
from models.footage import ACTIONS, SCENES
from models.synthetic.nuisances.weather import gale
from tests.accuracy.analysis import analyze_each
from tests.accuracy.copies import RATE_HZ, Cut, rendered, under_noise
from tests.accuracy.figure import Figure, faults, percent_right

# Each cut starts on an empty scene, which is held first. What then passes is model-labelled.
PASSERS = {
    "test": {
        Cut(SCENES / "sbi2015/HallAndMonitor.mp4", 0, 8): "person",
        Cut(SCENES / "cdnet2014/traffic.mp4", 7, 15): "vehicle",
        Cut(SCENES / "cdnet2014/office.mp4", 22, 30): "person",
        Cut(SCENES / "intel/car-detection.mp4", 3, 11): "vehicle",
        Cut(SCENES / "intel/one-by-one-person-detection.mp4", 4, 12): "person",
    },
    "validation": {
        Cut(ACTIONS / "le2i/coffee-066.mp4", 0, 8): "person",
        Cut(SCENES / "aboda/video4.mp4", 28, 36): "person",
        Cut(SCENES / "cdnet2014/traffic.mp4", 1, 4): "vehicle",
    },
}
TREES_A_SCENE = 2
HEIGHT_PX = 240
SETTLING_S = 10.0
EMPTY_S = 40.0


def measure(quick: bool, split: splits.Split = "test") -> list[Figure]:
    first_seed = 0 if split == "test" else 100
    clips = list(enumerate([*PASSERS[split]] * TREES_A_SCENE, first_seed))[: 2 if quick else None]
    names = {f"tree {seed} over {cut.video.stem}": (seed, cut) for seed, cut in clips}
    videos = {name: rendered("foliage", _pictures, *clip) for name, clip in names.items()}
    opened, false, found = {}, [], {}
    for name, analysis in analyze_each(videos, trace=True).items():
        empty = (line for line in analysis.trace if SETTLING_S <= line["offset"] < EMPTY_S)
        opened[name] = fmean(line["motion"] for line in empty)
        early = [event for event in analysis.events if event["offset"] < EMPTY_S]
        false += [f"{event['label']} in {name} at {event['offset']:.0f} s" for event in early[:1]]
        passing = analysis.started("presence", PASSERS[split][names[name][1]])
        found[name] = any(event["offset"] >= EMPTY_S for event in passing)
    each = ", ".join(f"{name} {share:.2f}" for name, share in opened.items())
    return [
        Figure("gate open on empty frames in a gale", fmean(opened.values()), detail=each),
        faults("gale clips with a false event", false, len(clips)),
        percent_right("people and cars found behind the tree", found),
    ]


def _pictures(seed: int, cut: Cut) -> Iterator[Image]:
    played = cut.pictures()
    height, width = played[0].shape
    size = round(HEIGHT_PX * width / height), HEIGHT_PX
    behind = [cv2.resize(p, size, interpolation=cv2.INTER_AREA).astype(np.float32) for p in played]
    effect = gale(np.random.default_rng(seed), behind[0])
    frames = enumerate(behind[:1] * round(EMPTY_S * RATE_HZ) + behind)
    seen = (cv2.convertScaleAbs(effect(picture, n / RATE_HZ)) for n, picture in frames)
    return under_noise(cast(Iterator[Image], seen))
