"""Keyframe animation of one figure. Each step varies with the random generator."""

import math
from typing import TypeVar

import numpy as np

from models.synthetic.figures.skeleton import INDEX, PLACE, Array, pose

RATE_HZ = 30
_BODY = slice(len(PLACE), None)
_ANGLES = slice(INDEX["pitch"], None)
_LIMBS = slice(INDEX["arm_l"], None)

_Self = TypeVar("_Self", bound="Routine")


class Routine:
    def __init__(
        self, rng: np.random.Generator, x: float = 0.0, z: float = 0.0, heading: float = 0.0
    ) -> None:
        self.rng = rng
        self.poses = pose(x=x, z=z, heading=heading)[None]
        self.activities = ["stand"]
        """One for each pose."""

    @property
    def duration_s(self) -> float:
        return len(self.poses) / RATE_HZ

    def between(self, low: float, high: float) -> float:
        return low + (high - low) * self.rng.random()

    def either(self) -> int:
        return 1 if self.rng.random() < 0.5 else -1

    def move(
        self: _Self,
        activity: str,
        seconds: float,
        target: Array,
        *,
        ahead: float = 0.0,
        aside: float = 0.0,
        turn: float = 0.0,
        ease: str = "both",
        loose: float = 6.0,
    ) -> _Self:
        """Goes to a pose, missing each limb's angle by about `loose`."""
        start, end = self.poses[-1], target.copy()
        end[_LIMBS] += self.rng.normal(0, loose, len(end[_LIMBS]))
        sine, cosine = math.sin(math.radians(start[2])), math.cos(math.radians(start[2]))
        step = ahead * sine + aside * cosine, ahead * cosine - aside * sine, turn
        end[: len(PLACE)] = start[: len(PLACE)] + step
        part = self._progress(seconds)
        eased = {
            "both": part * part * (3 - 2 * part),
            "in": part**1.8,
            "out": 1 - (1 - part) ** 1.8,
            "none": part,
        }[ease]
        return self._append(activity, start + eased[:, None] * (end - start))

    def rest(self: _Self, seconds: float, fidget: float = 2.0, activity: str = "") -> _Self:
        """Keeps the pose, moving by about `fidget` degrees."""
        part = self._progress(seconds)[:, None]
        poses = np.repeat(self.poses[-1:], len(part), axis=0)
        count = poses[0, _ANGLES].size
        reach = self.rng.normal(0, fidget, count)
        reach[: INDEX["bend"] - INDEX["pitch"]] *= 0.15
        reach[INDEX["hip_l"] - INDEX["pitch"] :] *= 0.3
        poses[:, _ANGLES] += reach * np.sin(part * seconds * self.rng.uniform(0.8, 4.5, count))
        return self._append(activity or "rest", poses)

    def walk(self: _Self, seconds: float, speed: float = 1.2, turn: float = 0.0) -> _Self:
        step_hz = (1.15 + 0.55 * speed) * self.between(0.9, 1.1)
        swing = min(8 + 13 * speed, 30)
        base = pose(bend=self.between(0, 14), hip=7, knee=6, elbow=self.between(8, 30))
        if self.rng.random() < 0.25:
            base[INDEX["elbow_r"]] = self.between(70, 140)
        arms = swing * self.between(0.1, 1.0)
        return self._stride("walk", seconds, speed, turn, base, step_hz, (swing, 50, arms, 0))

    def run(self: _Self, seconds: float, speed: float = 3.5, turn: float = 0.0) -> _Self:
        step_hz = (2.3 + 0.15 * speed) * self.between(0.92, 1.08)
        swing = min(15 + 4.5 * speed, 42)
        lean, elbow = self.between(3, 14), self.between(60, 105)
        base = pose(pitch=lean, bend=5, hip=10 + lean, knee=16, elbow=elbow, wing=14)
        reach = swing, 45 + 9 * speed, swing * self.between(0.7, 1.2), 0.09
        return self._stride("run", seconds, speed, turn, base, step_hz, reach)

    def cycle(self: _Self, seconds: float, speed: float = 3.5) -> _Self:
        base = pose(lift=0.15, bend=self.between(15, 55), hip=52, knee=50, arm=65, elbow=20)
        return self._stride("cycle", seconds, speed, 0, base, 2.4, (22, 45, 0, 0))

    def crawl(self: _Self, seconds: float) -> _Self:
        base = pose(pitch=80, hip=80, knee=88, arm=80)
        return self._stride("crawl", seconds, 0.35, 0, base, 1.6, (16, 5, 18, 0))

    def _stride(
        self: _Self,
        activity: str,
        seconds: float,
        speed: float,
        turn: float,
        base: Array,
        step_hz: float,
        reach: tuple[float, float, float, float],
    ) -> _Self:
        hip, knee, arm, bounce = reach
        start, part = self.poses[-1], self._progress(seconds)
        phase = math.pi * step_hz * seconds * part + self.between(0, 2 * math.pi)
        poses = np.repeat(base[None], len(part), axis=0)
        for side, shift in (("l", 0), ("r", math.pi)):
            poses[:, INDEX[f"hip_{side}"]] += hip * np.sin(phase + shift)
            poses[:, INDEX[f"knee_{side}"]] += knee * np.maximum(np.cos(phase + shift + 0.5), 0)
            poses[:, INDEX[f"arm_{side}"]] -= arm * np.sin(phase + shift)
        poses[:, INDEX["twist"]] += 5 * np.sin(phase)
        poses[:, INDEX["roll"]] += 1.5 * np.cos(phase)
        poses[:, INDEX["lift"]] += bounce * np.sin(phase) ** 2
        under_way = np.minimum(part * seconds / 0.3 + (len(self.poses) == 1), 1)
        poses[:, _BODY] += (1 - under_way[:, None]) * (start[_BODY] - poses[:, _BODY])
        poses[:, 2] = start[2] + turn * part
        steps = under_way * speed / RATE_HZ
        poses[:, 0] = start[0] + np.cumsum(steps * np.sin(np.radians(poses[:, 2])))
        poses[:, 1] = start[1] + np.cumsum(steps * np.cos(np.radians(poses[:, 2])))
        return self._append(activity, poses)

    def _progress(self, seconds: float) -> Array:
        count = max(round(seconds * RATE_HZ), 1)
        return np.arange(1.0, count + 1) / count

    def _append(self: _Self, activity: str, poses: Array) -> _Self:
        self.poses = np.concatenate([self.poses, poses])
        self.activities += [activity] * len(poses)
        return self
