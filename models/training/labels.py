"""Partial labels: each is the set of classes that may be right, as a bit mask."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from appliance.inference.heads import ACTIONS, KINDS, POSTURES

ACTIVITIES = (
    *("rest", "walk", "run", "cycle", "crawl", "topple", "fall", "crouch", "lie_down", "get_up"),
    *("sit", "rise", "bend", "jump", "wave", "clap", "reach", "point", "work", "stumble"),
    *("shake", "hug", "punch", "kick", "push", "grapple", "recoil", "improvise", "roll", "thing"),
)
"""Known for rendered figures only. Learning them keeps the embedding useful for teaching."""
GROUPS = (KINDS, ACTIONS, POSTURES, ACTIVITIES)

STANCE_STEPS = 60
"""Bits of the stance: a rendered body's measures, such as head height, in thermometer code."""
_STEP_BITS = 1 << np.arange(STANCE_STEPS)

Label = tuple[int, int, int, int, int]
"""One for each group, and then the stance, which is 0 if it is not known."""


def _bits(group: Sequence[str], names: str) -> int:
    return sum(1 << group.index(name) for name in names.split() or group)


@cache
def label(kind: str = "", action: str = "", posture: str = "", activity: str = "") -> Label:
    """Each is a list of names with spaces between; an empty one allows anything."""
    return (
        _bits(KINDS, kind),
        _bits(ACTIONS, action),
        _bits(POSTURES, posture),
        _bits(ACTIVITIES, activity),
        0,
    )


def with_stance(known: Label, passed: NDArray[Any]) -> Label:
    return *known[:4], int(passed @ _STEP_BITS) | 1 << STANCE_STEPS


UNKNOWN = label()
FALL, FIGHT = label(action="fall")[1], label(action="fight")[1]
# Seconds after landing in which the label is a fall, and in which it may be one. Staying down is
# half of the evidence, so the label lasts until that can be seen.
SURE_FALL_S, AFTERMATH_S = 1.0, 1.8
HARMLESS = "walk run other"
NOTHING_THERE = label("other", "other", "low")
