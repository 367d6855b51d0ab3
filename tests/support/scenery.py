"""A drawn room, and the gate and tracker watching whatever is drawn in it."""

from functools import cache

import cv2
import numpy as np

from appliance.frame import Frame
from appliance.geometry import Box
from appliance.observation import Hints
from appliance.pipeline import TrackingStage
from models.synthetic.nuisances.effect import blotches
from models.synthetic.nuisances.walker import Walker

SHAPE = 180, 240
WALKER = Walker(height=0.4)


@cache
def room():
    rng = np.random.default_rng(3)
    picture = 135 + 12 * blotches(rng, SHAPE, 5) + 4 * blotches(rng, SHAPE, 60)
    for left, top, width, height in rng.integers((0, 0, 8, 8), (230, 90, 50, 40), (14, 4)):
        picture[top : top + height, left : left + width] = rng.uniform(85, 200)
    picture = cv2.GaussianBlur(picture, (3, 3), 0)
    picture.flags.writeable = False
    return picture


def between(start, end, share):
    return tuple(a + (b - a) * share for a, b in zip(start, end, strict=True))


def walking(start, end, walker=WALKER):
    return lambda picture, share: walker.draw(picture, between(start, end, share))


def standing(feet, walker=WALKER, lean=0.0):
    return lambda picture, share: walker.draw(picture, feet, lean)


def leaning(feet, start, end, walker=WALKER):
    return lambda picture, share: walker.draw(picture, feet, start + (end - start) * share)


def block(start, end=None, size=(0.25, 0.15), level=40):
    """A car, a bag or a pillar, from its top left corner at `start` to that at `end`."""

    def draw(picture, share):
        box = Box(*between(start, end or start, share), *size)
        height, width = picture.shape
        corners = [(box.left, box.top), (box.right, box.bottom)]
        first, last = ((round(x * width), round(y * height)) for x, y in corners)
        cv2.rectangle(picture, first, last, (level,), cv2.FILLED)
        return box

    return draw


def light(gain):
    def dim(picture, share):
        picture *= gain

    return dim


class Blind:
    """An accelerator whose detector never finds anything."""

    def detect(self, crop):
        return np.full((16, 16, 4), -9, np.float32), np.zeros((16, 16, 4), np.float32)


class Watch:
    """The detector is silent unless one is given. `hold` and `pin` stand in for the rules."""

    def __init__(self, ignore=(), rate=10, hold=False, accelerator=None):
        self.stage, self._accelerator = TrackingStage(ignore), accelerator or Blind()
        self._rng = np.random.default_rng(0)
        self._grain = 1.5 * self._rng.standard_normal((2 * SHAPE[0], SHAPE[1]), np.float32)
        self.rate, self.hold, self.pin = rate, hold, frozenset()
        self.time_s, self.tracks, self.motion, self.truth = 0.0, (), None, []
        self.ids = set()
        """Of every track so far."""

    def play(self, seconds, *actors):
        """Whether the gate was open at each frame."""
        count, opened = round(seconds * self.rate), []
        for index in range(count):
            picture = room().copy()
            truth = [actor(picture, (index + 1) / count) for actor in actors]
            if self.show(picture + self._grain[self._rng.integers(SHAPE[0]) :][: SHAPE[0]]):
                self.truth = truth
            opened.append(self.motion.is_open)
        return opened

    def show(self, picture, after_break=False):
        """Whether the gate looked at it."""
        luma = np.clip(picture, 0, 255).astype(np.uint8)
        frame = Frame(luma, self.time_s, luma.copy, after_break)
        self.time_s += 1 / self.rate
        if is_due := self.stage.gate.is_due(frame):
            held = frozenset(track.id for track in self.tracks if self.hold)
            self.stage.update(frame, self._accelerator, Hints(hold=held, pin=self.pin), {})
            self.motion, self.tracks = self.stage.gate.motion, self.stage.tracks
            self.ids |= {track.id for track in self.tracks}
        return is_due

    def on(self, box, least_iou=0.55):
        """The track that best fits a true box, which must fit it well."""
        track = max(self.tracks, key=lambda track: track.box.iou(box))
        assert track.box.iou(box) > least_iou
        return track
