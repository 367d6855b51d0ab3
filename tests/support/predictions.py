"""Plays scripted predictions to one rule and an event life cycle."""

import numpy as np

from appliance.config import CameraSettings
from appliance.frame import Frame
from appliance.geometry import Box
from appliance.inference.heads import ACTIONS, POSTURES
from appliance.observation import Hints, Motion, Observation, Prediction, Track
from appliance.rules.lifecycle import EventLifecycle

MIDDLE = Box(0.4, 0.4, 0.2, 0.3)


def _spread(names, chosen, probability):
    rest = (1 - probability) / (len(names) - 1)
    return dict.fromkeys(names, rest) | {chosen: probability}


def predicted_track(
    action,
    posture="upright",
    probability=0.95,
    *,
    key=1,
    box=MIDDLE,
    kind="person",
    **track,
):
    def at(time_s):
        actions, postures = _spread(ACTIONS, action, probability), _spread(POSTURES, posture, 0.95)
        known = {"born_s": 0.0, "moved_s": time_s, "settled_s": time_s, "origin": box}
        known |= {"velocity": (0, 0), "kind": kind, "kind_score": 0.9}
        known |= {"is_kind_sure": kind != "other"} | track
        prediction = Prediction(
            time_s, 0.9 * (kind == "person"), actions, np.zeros(1, np.float32), postures
        )
        return Track(key, box, **known), prediction

    return at


class RulePlayer:
    def __init__(self, rule, **settings):
        self._rule = rule
        self._lifecycle = EventLifecycle(CameraSettings(source="webcam", **settings))
        self.time_s = 0.0

    def play(
        self,
        seconds,
        *scripts,
        brightness=150,
        step_s=0.2,
        new_view=False,
        group=None,
        has_motion=True,
        rows=9,
    ):
        """The events that these seconds bring."""
        picture, events = np.full((rows, rows * 16 // 9), brightness, np.uint8), []
        for _ in range(round(seconds / step_s)):
            self.time_s += step_s
            now = [at(self.time_s) for at in scripts]
            observation = Observation(
                Frame(picture, self.time_s, picture.copy),
                Motion(True, picture, picture, np.full_like(picture, 255 * has_motion)),
                tuple(track for track, _ in now),
                {track.id: prediction for track, prediction in now},
                None,
                Hints(new_view=new_view),
                group and group(self.time_s),
            )
            findings = self._rule.observe(observation).findings
            events += self._lifecycle.update(findings, self.time_s, None)
        return events
