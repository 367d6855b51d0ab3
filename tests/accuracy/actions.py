"""Scores the action events of labelled clips: right or wrong for each clip."""

import csv
import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from statistics import fmean
from typing import Any

from appliance.truth.matching import Detection, Truth, match
from models import splits
from models.footage import ACTIONS
from tests.accuracy.analysis import Analysis, analyze
from tests.accuracy.copies import ORIGINAL, Cut, Degradation, degraded_copy

Analyser = Callable[[Sequence[Path], Mapping[str, Any] | None], dict[Path, Analysis]]
Outcomes = dict[str, bool]
"""By the name of the clip."""
Analysed = list[tuple[splits.Labelled, Analysis]]

HELD_S = 3.0
FOUND_WITHIN_S = 3.0
OFFICE_TIMES_WITHIN_S = 2.0
"""The times of the falls in Le2i's office are model-labelled."""
URFD_ENDS_ON_THE_FLOOR = tuple(f"adl-{number}-cam0" for number in (30, 38, 39, 40))
"""Everyday clips whose actor ends lying there (model-labelled)."""
FIGHT_S = 6.0
"""Shorter clips of fights play to and fro for this long."""
MIN_FIGHTER_HEIGHT = 1 / 6
"""As a share of the picture's. People are `near` from this height on."""
_GAITS = {"run": "run", "running": "run", "jogging": "run", "walk": "walk", "walking": "walk"}


def percent(outcomes: Collection[bool]) -> float:
    return 100 * fmean(outcomes)


def count(outcomes: Collection[bool]) -> str:
    return f"{sum(outcomes)} of {len(outcomes)}"


def spans(analysis: Analysis, event_type: str, label: str) -> list[tuple[float, float]]:
    return [
        (event["start_offset"], event["offset"])
        for event in analysis.events
        if (event["phase"], event["type"], event["label"]) == ("end", event_type, label)
    ]


def is_found(
    analysis: Analysis, label: str, start_s: float = -math.inf, end_s: float = math.inf
) -> bool:
    """As `analyze --truth` matches, but with no tolerance, and by the deciding frame alone."""
    alarms = [Detection(*[event["offset"]] * 3) for event in analysis.started("action", label)]
    return not match([Truth(start_s, end_s)], alarms, early_s=0, late_s=0).missed


def is_fall_found(clip: splits.Labelled, analysis: Analysis) -> bool:
    """From its labelled start until `FOUND_WITHIN_S` after its end; with no times, anywhere."""
    if clip.start_s is None or clip.end_s is None:
        return is_found(analysis, "fall")
    slack_s = OFFICE_TIMES_WITHIN_S if clip.subject == "office" else 0.0
    first_s, last_s = clip.start_s - slack_s, clip.end_s + FOUND_WITHIN_S + slack_s
    return is_found(analysis, "fall", first_s, last_s)


def first_alarms(analysed: Analysed, label: str) -> list[str]:
    return [each for clip, one in analysed for each in one.first(clip.path.stem, "action", label)]


@cache
def _heights_px() -> dict[str, tuple[int, int]]:
    with Path(__file__).with_name("heights.csv").open() as file:
        rows = csv.DictReader(file)
        return {row["clip"]: (int(row["people_px"]), int(row["picture_px"])) for row in rows}


def height_px(clip: splits.Labelled) -> int:
    """The median height of the people in a clip of a fight set, or 0 if none was found.

    It is model-labelled: boxes scored over 0.7 by `facebook/detr-resnet-50` in the middle frame,
    or an early one where that has none. VioPeru's frames were enlarged to 576 lines for it.
    """
    return _heights_px()[clip.path.stem][0]


def height(clip: splits.Labelled) -> float:
    """As a share of the picture's."""
    people_px, picture_px = _heights_px()[clip.path.stem]
    return people_px / picture_px


def fight_clips(split: splits.Split, near: bool) -> list[splits.Labelled]:
    clips = splits.actions("surveillance_fights", split) + splits.actions("vioperu", split)
    return [clip for clip in clips if (height(clip) >= MIN_FIGHTER_HEIGHT) == near]


@dataclass(frozen=True)
class ActionTest:
    every: int = 1
    """A quick run takes every n-th clip."""
    degradation: Degradation = ORIGINAL
    analyser: Analyser = analyze
    split: splits.Split = "test"

    def held(self, clips: Sequence[splits.Labelled]) -> Analysed:
        """Clips of falls end too soon to confirm one, so their last frames are held."""
        held = replace(self, degradation=replace(self.degradation, held_s=HELD_S))
        return _analyses(held, tuple(clips))

    def falls(self) -> tuple[Outcomes, Outcomes]:
        """Of URFD: the falls that are found, and the everyday clips that are quiet."""
        found, quiet = {}, {}
        for clip, analysis in self.held(splits.actions("urfd", "test")):
            if clip.label == "fall":
                found[clip.path.stem] = is_fall_found(clip, analysis)
            else:
                quiet[clip.path.stem] = not is_found(analysis, "fall")
        return found, quiet

    def fights(self, near: bool = True) -> dict[splits.Labelled, bool]:
        return {
            clip: is_found(analysis, "fight") == (clip.label == "fight")
            for clip, analysis in _analyses(self, tuple(fight_clips(self.split, near)))
        }

    def gaits(self) -> dict[splits.Labelled, bool]:
        """A pass is right if its own label's events cover more of it than the other's do."""
        films = [c for c in splits.actions("hmdb51", self.split) if "_nm_" in c.path.name]
        clips = [c for c in splits.actions("kth", self.split) + films if c.label in _GAITS]
        outcomes = {}
        for clip, analysis in _analyses(self, tuple(clips), ("run", "walk")):
            for first_s, last_s in _passes(clip):
                covered_s = {
                    gait: sum(
                        max(min(end_s, last_s) - max(start_s, first_s), 0)
                        for start_s, end_s in spans(analysis, "action", gait)
                    )
                    for gait in ("run", "walk")
                }
                own_s = covered_s.pop(_GAITS[clip.label])
                one_pass = replace(clip, start_s=first_s, end_s=last_s)
                outcomes[one_pass] = own_s > max(covered_s.values())
        return outcomes

    def outcomes(self) -> list[bool]:
        found, quiet = self.falls()
        return [*found.values(), *quiet.values(), *self.fights().values(), *self.gaits().values()]


@cache
def _analyses(
    test: ActionTest, clips: tuple[splits.Labelled, ...], actions: tuple[str, ...] = ()
) -> Analysed:
    """Several suites compare with the same undegraded results."""
    copies = {degraded_copy(_played(clip), test.degradation): clip for clip in clips[:: test.every]}
    analyses = test.analyser([*copies], {"actions": list(actions)} if actions else None)
    return [(copies[path], analysis) for path, analysis in analyses.items()]


def _played(clip: splits.Labelled) -> Path:
    if clip.path.parent.name == "surveillance_fights":
        return Cut(clip.path, to_and_fro_s=FIGHT_S, noise=0).file()
    return clip.path


def _passes(clip: splits.Labelled) -> list[tuple[float, float]]:
    if clip.start_s is None:
        return [(0.0, float("inf"))]
    with (ACTIONS / "kth" / "labels.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["file"] == clip.path.name]
    return [(float(row["start_s"]), float(row["end_s"])) for row in rows]
