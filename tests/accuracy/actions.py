"""Scores the action events of labelled clips: right or wrong for each clip, by group."""

import csv
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from statistics import fmean
from typing import Any

from models import splits
from models.footage import ACTIONS
from tests.accuracy.analysis import Analysis, analyze
from tests.accuracy.copies import ORIGINAL, Degradation, degraded_copy

Analyser = Callable[[Sequence[Path], Mapping[str, Any] | None], dict[Path, Analysis]]
Outcomes = dict[str, list[bool]]
Analysed = list[tuple[splits.Labelled, Analysis]]

HELD_S = 3.0
FOUND_WITHIN_S = 3.0
OFFICE_TIMES_WITHIN_S = 2.0
"""The times of the falls in Le2i's office are model-labelled."""
_GAITS = {"run": "run", "running": "run", "jogging": "run", "walk": "walk", "walking": "walk"}


def percent(outcomes: Sequence[bool]) -> float:
    return 100 * fmean(outcomes)


def count(outcomes: Sequence[bool]) -> str:
    return f"{sum(outcomes)} of {len(outcomes)}"


def spans(analysis: Analysis, event_type: str, label: str) -> list[tuple[float, float]]:
    return [
        (event["start_offset"], event["offset"])
        for event in analysis.events
        if (event["phase"], event["type"], event["label"]) == ("end", event_type, label)
    ]


def is_fall_found(clip: splits.Labelled, analysis: Analysis) -> bool:
    """From its labelled start until `FOUND_WITHIN_S` after its end; with no times, anywhere."""
    alarms_s = [event["offset"] for event in analysis.started("action", "fall")]
    if clip.start_s is None or clip.end_s is None:
        return bool(alarms_s)
    slack_s = OFFICE_TIMES_WITHIN_S if clip.subject == "office" else 0.0
    first_s, last_s = clip.start_s - slack_s, clip.end_s + FOUND_WITHIN_S + slack_s
    return any(first_s <= alarm_s <= last_s for alarm_s in alarms_s)


@dataclass(frozen=True)
class ActionTest:
    every: int = 1
    """A quick run takes every n-th clip."""
    degradation: Degradation = ORIGINAL
    analyser: Analyser = analyze
    split: splits.Split = "test"

    def falls(self) -> Outcomes:
        """URFD's."""
        outcomes: Outcomes = {"cam0": [], "cam1": [], "everyday": []}
        for clip, analysis in self.held(splits.actions("urfd", "test")):
            if clip.label == "fall":
                outcomes[clip.path.stem[-4:]].append(is_fall_found(clip, analysis))
            else:
                outcomes["everyday"].append(not analysis.started("action", "fall"))
        return outcomes

    def held(self, clips: Sequence[splits.Labelled]) -> Analysed:
        """Clips of falls end too soon to confirm one, so their last frames are held."""
        held = replace(self, degradation=replace(self.degradation, held_s=HELD_S))
        return _cached_analyses(held, tuple(clips))

    def fights(self) -> Outcomes:
        return _cached(ActionTest._fights, self)

    def gaits(self) -> Outcomes:
        return _cached(ActionTest._gaits, self)

    def outcomes(self) -> list[bool]:
        tasks = self.falls(), self.fights(), self.gaits()
        return [outcome for task in tasks for group in task.values() for outcome in group]

    def _fights(self) -> Outcomes:
        outcomes: Outcomes = {"fight": [], "no_fight": []}
        for clip, analysis in self._analyses(splits.actions("surveillance_fights", self.split)):
            alarmed = bool(analysis.started("action", "fight"))
            outcomes[clip.label].append(alarmed == (clip.label == "fight"))
        return outcomes

    def _gaits(self) -> Outcomes:
        """A pass is right if its own label's events cover more of it than the other's do."""
        films = [c for c in splits.actions("hmdb51", self.split) if "_nm_" in c.path.name]
        clips = [c for c in splits.actions("kth", self.split) + films if c.label in _GAITS]
        outcomes: Outcomes = {"kth": [], "hmdb51": []}
        for clip, analysis in self._analyses(clips, {"actions": ["run", "walk"]}):
            for first_s, last_s in _passes(clip):
                covered_s = {
                    gait: sum(
                        max(min(end_s, last_s) - max(start_s, first_s), 0)
                        for start_s, end_s in spans(analysis, "action", gait)
                    )
                    for gait in ("run", "walk")
                }
                own_s = covered_s.pop(_GAITS[clip.label])
                outcomes[clip.path.parent.name].append(own_s > max(covered_s.values()))
        return outcomes

    def balanced(self) -> dict[str, float]:
        """Balanced accuracy for each task, in percent."""
        tasks = {"falls": self.falls(), "fights": self.fights(), "run or walk": self.gaits()}
        falls = tasks["falls"]
        tasks["falls"] = {"found": falls["cam0"] + falls["cam1"], "everyday": falls["everyday"]}
        tasks["run or walk"] = {"all": [m for ms in tasks["run or walk"].values() for m in ms]}
        return {task: fmean(map(percent, outcomes.values())) for task, outcomes in tasks.items()}

    def _analyses(
        self, clips: Sequence[splits.Labelled], camera: Mapping[str, Any] | None = None
    ) -> Analysed:
        copies = {degraded_copy(clip.path, self.degradation): clip for clip in clips[:: self.every]}
        return [(copies[path], one) for path, one in self.analyser([*copies], camera).items()]


@cache
def _cached(task: Callable[[ActionTest], Outcomes], trial: ActionTest) -> Outcomes:
    """Several suites compare with the same undegraded results."""
    return task(trial)


@cache
def _cached_analyses(trial: ActionTest, clips: tuple[splits.Labelled, ...]) -> Analysed:
    return trial._analyses(clips)


def _passes(clip: splits.Labelled) -> list[tuple[float, float]]:
    if clip.start_s is None:
        return [(0.0, float("inf"))]
    with (ACTIONS / "kth" / "labels.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["file"] == clip.path.name]
    return [(float(row["start_s"]), float(row["end_s"])) for row in rows]
