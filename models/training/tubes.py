"""Action tubes: the tracks that the product's pipeline finds in a clip, labelled per frame."""

import math
import zlib
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np

from appliance.frame import Frame
from appliance.geometry import Box
from appliance.inference.group_roi import GroupStream
from appliance.inference.scheduler import Scheduler
from appliance.inference.trajectory import Trajectory
from appliance.state.teaching import observe_clip
from models.synthetic.lens import noisy
from models.training.initial import cpu, initial_heads
from models.training.labels import (
    AFTERMATH_S,
    FALL,
    FIGHT,
    HARMLESS,
    NOTHING_THERE,
    SURE_FALL_S,
    UNKNOWN,
    Label,
    label,
)
from models.training.store import Clip, Truth

# Of the busiest track's movement. A clip's label is about its main movers, not bystanders.
_MAIN_SHARE = 0.45
# Of rendered scenes; tracking one costs more than rendering it. Every filmed one is tracked.
_TRACKED_SHARE, _DARK_SHARE = 0.8, 0.15
_WALKING_SPEED = 0.3
_FIGHTS = {"fight", "punching", "kicking", "pushing"}
_ON_FOOT = "upright low"


@dataclass
class Tube:
    """One track through one clip."""

    clip: Clip
    trajectory: Trajectory = field(default_factory=Trajectory)
    labels: list[Label] = field(default_factory=list)
    """For each moment of the trajectory."""
    changes: list[float] = field(default_factory=list)
    """For each moment, the share of the picture that changed inside the box."""
    is_tracked: bool = True
    is_dark: bool = False
    """It was tracked on a dark, noisy copy of the clip."""
    is_group: bool = False

    def backwards(self) -> "Tube":
        """Reversed in time, a fight is still a fight, and any other action is harmless."""
        end_s = self.clip.times_s[-1]
        harmless = label(action=HARMLESS)[1]
        labels = [
            (kind, action & ~FALL if action & FIGHT else harmless, posture, *UNKNOWN[3:])
            for kind, action, posture, *_ in self.labels[::-1]
        ]
        times_s = [end_s - time_s for time_s in self.clip.times_s[::-1]]
        clip = replace(self.clip, times_s=times_s, fell_s=math.inf, is_backwards=True)
        return replace(self, clip=clip, trajectory=self.trajectory.reversed(end_s), labels=labels)


def tubes_of(clip: Clip) -> list[Tube]:
    rng = np.random.default_rng(zlib.crc32(clip.name.encode()))
    gain, noise, chance = rng.uniform((0.2, 1.5, 0), (0.5, 4, 1))
    is_filmed, tubes = clip.source != "rendered", _ground_truth(clip) + _background(clip, rng)
    if is_filmed or _DARK_SHARE <= chance < _TRACKED_SHARE or clip.label in ("weather", "lights"):
        tubes += _tracked(clip, clip.frames(), is_dark=False)
    if chance < _DARK_SHARE * (1 + is_filmed) and clip.source != "arid":
        dark = (replace(frame, luma=noisy(rng, frame.luma, noise, gain)) for frame in clip.frames())
        tubes += _tracked(clip, dark, is_dark=True)
    return tubes


def _tracked(clip: Clip, frames: Iterable[Frame], is_dark: bool) -> list[Tube]:
    """Group ROIs are kept under negative numbers. The hints come from the initial model."""
    tubes: dict[int, Tube] = defaultdict(lambda: Tube(clip, is_dark=is_dark))
    boxes: dict[int, list[Box]] = defaultdict(list)
    group = GroupStream()
    for observation in observe_clip(frames, Scheduler(cpu(), initial_heads())):
        frame = observation.frame
        seen = {track.id: track.box for track in observation.tracks}
        group.update(observation.tracks, frame.time_s, frame.aspect)
        if group.track:
            seen[-group.number] = group.track.box
        for key, box in seen.items():
            tubes[key].trajectory.add(frame.time_s, box, frame.aspect)
            tubes[key].changes.append(observation.motion.changed_share(box))
            boxes[key].append(box)
    busiest = max((sum(tube.changes) for key, tube in tubes.items() if key > 0), default=0)
    truth = dict(zip(clip.times_s, clip.truth, strict=True))
    for key, tube in tubes.items():
        tube.is_group = key < 0
        is_main = sum(tube.changes) >= _MAIN_SHARE * busiest > 0
        for time_s, box, change in zip(
            tube.trajectory.times_s, boxes[key], tube.changes, strict=True
        ):
            moves = change > 0.01 * box.area
            if clip.source == "rendered":
                tube.labels.append(_label_from_truth(box, truth[time_s] or []))
            elif clip.source == "scenes" and tube.is_group:
                tube.labels.append(label(action=HARMLESS))
            elif clip.source == "scenes":
                tube.labels.append(_label_in_scene(tube, time_s, box, moves, truth[time_s]))
            elif clip.source == "le2i":
                tube.labels.append(_label_at_home(clip, time_s, is_main))
            else:
                is_fragment = clip.source == "hmdb51" and _is_fragment(tube, time_s)
                tube.labels.append(
                    _label_in_action(clip, time_s, is_main and not is_fragment, moves)
                )
    return [tube for tube in tubes.values() if len(tube.labels) >= 3]


def _is_fragment(tube: Tube, time_s: float) -> bool:
    """Films frame their subject large. A small track is a piece of it, or of a panning scene."""
    return tube.trajectory.window(time_s).side < (0.8 if "_cm_" in tube.clip.name else 0.45)


def _label_from_truth(box: Box, truth: Truth) -> Label:
    shared = [(box.shared_area(whole), whole, known) for whole, known in truth]
    area, whole, known = max(shared, key=lambda entry: entry[0], default=(0.0, box, UNKNOWN))
    if not area:
        near = Box(box.left - 0.04, box.top - 0.04, box.width + 0.08, box.height + 0.08)
        return UNKNOWN if any(near.shared_area(other) for other, _ in truth) else NOTHING_THERE
    vague = label(action="other")[1] | known[1]
    actions = stance = 0
    for other_area, _, other in shared:
        if other_area > 0.5 * area:
            actions, stance = actions | other[1], stance | other[4]
    if any(other[1] == FIGHT and part > 0.5 * body.area for part, body, other in shared):
        actions = FIGHT
    if area < 0.25 * whole.area or whole.area < 0.003:
        return known[0] if area > 0.6 * box.area else UNKNOWN[0], vague, *UNKNOWN[2:]
    if area < 0.15 * box.area:
        return UNKNOWN[0], vague, *UNKNOWN[2:]
    return known[0], actions, known[2], known[3], stance if area > 0.5 * whole.area else 0


def _label_in_scene(tube: Tube, time_s: float, box: Box, moves: bool, truth: Truth | None) -> Label:
    kind = tube.clip.label
    if truth is not None and not any(box.shared_area(other) for other, _ in truth):
        return NOTHING_THERE
    if kind == "other":
        return NOTHING_THERE
    travels = (
        tube.trajectory.features(time_s, tube.trajectory.window(time_s).side)[1] > _WALKING_SPEED
    )
    if kind == "mixed" and travels and moves and box.width * tube.clip.aspect < 0.75 * box.height:
        return label("person", HARMLESS, "upright")
    if kind == "mixed" or not (moves or truth):
        return label(action=HARMLESS, posture=_ON_FOOT)
    if kind == "vehicle":
        return label(kind, "other", "low")
    if tube.clip.name == "badminton":
        return label(kind, HARMLESS, _ON_FOOT)
    return label(kind, "walk", "upright") if travels else label(kind, "walk other", _ON_FOOT)


def _label_at_home(clip: Clip, time_s: float, is_main: bool) -> Label:
    """From the times of the clip's fall, if it has one. Some actors get up again afterwards."""
    kind, landed_s = "person" if is_main else "", time_s - clip.fell_s
    if time_s < clip.toppled_s:
        return label(kind, HARMLESS, _ON_FOOT)
    if landed_s > AFTERMATH_S + 1:
        return label(kind, HARMLESS)
    if landed_s < 0 or not is_main:
        return label(kind, "fall other walk")
    action = "fall" if landed_s <= SURE_FALL_S else "fall other"
    return label(kind, action, "down" if landed_s <= AFTERMATH_S else "low down")


def _label_in_action(clip: Clip, time_s: float, is_main: bool, moves: bool) -> Label:
    part = time_s / clip.times_s[-1]
    is_eventful = clip.label in _FIGHTS or clip.label == "fall_floor"
    # Or a panning camera, which films of runners have more of, would be learnt as running.
    calm = "walk other" if clip.label == "walk" else HARMLESS
    if not is_main:
        return UNKNOWN if is_eventful else label(action=calm)
    is_sure = moves and "_cm_" not in clip.name and clip.label != "no_fight"
    kind = "person" if is_sure else ""
    if clip.label == "fall_floor":
        return (
            label(kind, "fall", "low down")
            if part > 0.5 and clip.times_s[-1] - time_s < 1.2
            else label(kind)
        )
    if clip.label in _FIGHTS:
        is_blow = clip.label == "fight" or 0.4 < part < 0.8
        return label(kind, "fight" if is_blow and moves else "fight other walk")
    action, posture = {
        "walk": ("walk", "upright"),
        "walking": ("walk", "upright"),
        "run": ("run", "upright"),
        "running": ("run", "upright"),
        "jogging": ("run", "upright"),
        "no_fight": (HARMLESS, _ON_FOOT),
        "sit": ("other", _ON_FOOT),
        "stand": ("other", _ON_FOOT),
        "jump": ("other", _ON_FOOT),
        "hit": ("other", _ON_FOOT),
    }.get(clip.label, ("walk other", "upright"))
    return label(kind, action if moves else calm, posture)


def _ground_truth(clip: Clip) -> list[Tube]:
    """A perfect tracker's view of the first figure, so that the network is not tied to ours."""
    if clip.source != "rendered":
        return []
    tube = Tube(clip, is_tracked=False)
    for time_s, truth in zip(clip.times_s, clip.truth, strict=True):
        if truth and truth[0][0].area > 0.003:
            together = 2 if clip.label in ("fight", "meet", "mingle") else 1
            box = Box.around([box for box, _ in truth[:together]])
            tube.trajectory.add(time_s, box, clip.aspect)
            tube.labels.append(_label_from_truth(box, truth[:together]))
        elif tube.labels:
            break
    return [tube] if len(tube.labels) >= 8 else []


def _background(clip: Clip, rng: np.random.Generator) -> list[Tube]:
    """Places where nobody is, which a tracker may still be left holding."""
    has_no_people = clip.label in ("other", "vehicle") or clip.name in ("trees", "canoe")
    tries = (
        60 if clip.source == "scenes" else int(clip.source == "rendered" and rng.random() < 0.15)
    )
    tubes = []
    for _ in range(4 if clip.label == "weather" else tries):
        first, (width, height) = rng.integers(len(clip.times_s)), rng.uniform(0.08, 0.4, 2)
        box = Box(rng.uniform(0, 1 - width), rng.uniform(0, 1 - height), width, height)
        near = Box(box.left - 0.1, box.top - 0.1, width + 0.2, height + 0.2)
        tube = Tube(clip, is_tracked=False)
        for time_s, truth in zip(clip.times_s[first:][:24], clip.truth[first:], strict=False):
            is_known = truth is not None or (has_no_people and clip.label != "vehicle")
            if not is_known or any(near.shared_area(other) for other, _ in truth or ()):
                break
            tube.trajectory.add(time_s, box, clip.aspect)
            tube.labels.append(NOTHING_THERE)
        tubes += [tube] if len(tube.labels) >= 8 else []
    return tubes
