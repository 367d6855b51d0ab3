"""A label is the set of answers that may be right, as bits, so that it can be vague."""

from collections.abc import Sequence

from appliance.inference.heads import ACTIONS, KINDS, POSTURES

ACTIVITIES = (
    *("rest", "walk", "run", "cycle", "crawl", "topple", "fall", "crouch", "lie_down", "get_up"),
    *("sit", "rise", "bend", "jump", "wave", "clap", "reach", "point", "work", "stumble"),
    *("shake", "hug", "punch", "kick", "push", "grapple", "recoil", "square_up", "thing"),
)
"""Known for rendered figures only. Learning them keeps the embedding useful for teaching."""
GROUPS = (KINDS, ACTIONS, POSTURES, ACTIVITIES)

Label = tuple[int, int, int, int]


def _bits(group: Sequence[str], names: str) -> int:
    return sum(1 << group.index(name) for name in names.split() or group)


def label(kind: str = "", action: str = "", posture: str = "", activity: str = "") -> Label:
    """Each is a list of names with spaces between; an empty one allows anything."""
    return (
        _bits(KINDS, kind),
        _bits(ACTIONS, action),
        _bits(POSTURES, posture),
        _bits(ACTIVITIES, activity),
    )


UNKNOWN = label()
HARMLESS = "walk run other"
NOTHING_THERE = label("other", "other", "low")
