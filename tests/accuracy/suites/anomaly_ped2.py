"""UCSD Ped2: bicycles, carts and skaters on a walkway.

`python -m tests.accuracy.suites.anomaly_ped2 sheet.png` draws the box of every event.
"""

import sys
from itertools import islice
from pathlib import Path

import cv2
import numpy as np

from appliance.capture.file import VideoFile
from models.footage import SCENES
from tests.accuracy.analysis import Analysis
from tests.accuracy.anomalies import covered, frame_auc, labels, learn_and_analyze
from tests.accuracy.figure import Figure

FPS = 10
SHEET_COLUMNS = 4


def measure(quick: bool) -> list[Figure]:
    results = _results()
    found = sum(bool((covered(each) & labels(video)).any()) for video, each in results.items())
    on_normal = np.concatenate([covered(each)[~labels(video)] for video, each in results.items()])
    events = sum(len(each.started("anomaly")) for each in results.values())
    return [
        Figure("Ped2 frame AUC, %", frame_auc(results)),
        Figure("Ped2 clips found, of 12", found, detail=f"{events} events"),
        Figure("Ped2 normal frames inside events, %", 100 * float(on_normal.mean())),
    ]


def _results() -> dict[Path, Analysis]:
    train, test = (sorted(SCENES.glob(f"ucsd_ped2/{part}/*.mp4")) for part in ("train", "test"))
    return learn_and_analyze(train, test)


def _contact_sheet(path: str) -> None:
    tiles = []
    for video, analysis in _results().items():
        for event in analysis.started("anomaly"):
            with VideoFile(video) as frames:
                tile = next(islice(frames, round(event["offset"] * FPS), None)).colour()
            box = np.array(event["box"]) * np.tile(tile.shape[1::-1], 2)
            cv2.rectangle(tile, box.round().astype(int).tolist(), (0, 0, 255))
            for row, text in enumerate([f"{video.stem} {event['offset']} s", event["reason"]]):
                cv2.putText(tile, text, (4, 14 + 14 * row), 0, 0.4, (0, 255, 255))
            tiles.append(tile)
    tiles += [np.zeros_like(tiles[0])] * (-len(tiles) % SHEET_COLUMNS)
    starts = range(0, len(tiles), SHEET_COLUMNS)
    cv2.imwrite(path, np.vstack([np.hstack(tiles[at : at + SHEET_COLUMNS]) for at in starts]))


if __name__ == "__main__":
    _contact_sheet(sys.argv[1])
