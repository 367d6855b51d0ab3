"""Someone goes down fast and stays down. The event lasts until they are seen on their feet.

How tall people look in each part of the picture, from those who have walked there.
"""

import itertools
import math
from dataclasses import dataclass, field
from typing import Literal

from appliance.geometry import Box, distance
from appliance.observation import Hints, Observation, Prediction, Track
from appliance.rules.base import Finding, RuleResult
from appliance.rules.gap import Gaps

_CELLS = 8
_WALKERS_KEPT = 8
_STEP_S = 0.35
_SURE = 0.6
# In its own heights from where it was first seen. A sleeve or a ghost goes nowhere.
_MIN_TRAVEL = 0.3
# Until someone has walked, the picture is taken to be of a room.
_IN_A_ROOM = 0.6


class HeightMap:
    def __init__(self) -> None:
        self._cells: dict[tuple[int, int], dict[int, float]] = {}
        self._noted_s = -math.inf

    def note(self, observation: Observation) -> None:
        if observation.hints.new_view:
            self._cells = {}
        if observation.time_s - self._noted_s < _STEP_S:
            return
        self._noted_s, aspect = observation.time_s, observation.frame.aspect
        for track in observation.tracks:
            seen, box = observation.predictions.get(track.id), track.box
            if (
                seen
                and seen.kind == "person"
                and seen.actions.get("walk", 0) + seen.actions.get("run", 0) >= _SURE
                and distance(box.centre, track.origin.centre, aspect) >= _MIN_TRAVEL * box.height
                and not (track.hidden or track.touching)
            ):
                self._add(track.id, box)

    def least_at(self, box: Box) -> float:
        """The shortest of the latest walkers to cover its centre, or failing those, of any."""
        x, y = box.centre
        if here := self._cells.get((_cell(x), _cell(y))):
            return min(here.values())
        return min([_IN_A_ROOM, *(min(heights.values()) for heights in self._cells.values())])

    def _add(self, walker: int, box: Box) -> None:
        columns = range(_cell(box.left), _cell(box.right) + 1)
        for cell in itertools.product(columns, range(_cell(box.top), _cell(box.bottom) + 1)):
            heights = self._cells.setdefault(cell, {})
            heights[walker] = min(heights.get(walker, 1.0), box.height)
            if len(heights) > _WALKERS_KEPT:
                del heights[next(iter(heights))]


def _cell(fraction: float) -> int:
    return min(max(int(fraction * _CELLS), 0), _CELLS - 1)


SUSPECT = 0.3
"""The probability of a fall from which a track is watched."""
SURE = 0.55
"""The score that starts an event: the fall's peak probability, times that of being down now."""
# A stumble or a quick bend is over by then.
STAYS_DOWN_S = 1.2
GIVE_UP_S = 3.0
UPRIGHT = 0.7
UPRIGHT_S = 1.0
# The network says "fall" from about this long after the body starts to go.
LAG_S = 0.5
LOST_S = 30.0
# In good light, neither the gate nor the network has seen anyone down for this long.
EMPTY_S = 300.0
DARK_SHARE = 0.6
_PIECES_REACH = 1.2
# Of the height of those who walk there. Of someone who sits still only an arm may be seen, to drop.
MIN_LENGTH = 0.4
# Of the area that a fallen body had before a break. Less is something that they left behind.
MIN_BODY_SHARE = 0.3


@dataclass
class _Fall:
    number: int
    track: int
    box: Box
    suspected_s: float
    followed_s: float
    brightness: float
    lying_s: float
    """When it was last possible that someone lay there."""
    fell_again_s: float | None = None
    length: float = 0.0
    """The most that it has measured, in picture heights."""
    peak: float = 0.0
    peak_s: float = 0.0
    sampled_s: float = -1.0
    down: float = 0.0
    """How sure the samples since the peak are that the person is on the floor."""
    upright_since_s: float | None = None
    is_open: bool = False
    unseen_since_s: float | None = None
    """When the stream came back from a break, until they have been seen not to be up since."""
    area_before_break: float = 0.0
    earlier_tracks: set[int] = field(default_factory=set)

    @property
    def score(self) -> float:
        return self.peak * self.down


class FallRule:
    def __init__(self) -> None:
        self._falls: list[_Fall] = []
        self._numbers = itertools.count(1)
        self._height_map = HeightMap()
        self._gaps = Gaps()

    @property
    def suspected_s(self) -> float | None:
        """When the earliest fall that is not yet confirmed was first suspected."""
        return min((fall.suspected_s for fall in self._falls if not fall.is_open), default=None)

    def observe(self, observation: Observation) -> RuleResult:
        self._height_map.note(observation)
        self._suspect(observation)
        findings, kept = [], []
        for fall in self._falls:
            if fall.is_open and observation.break_s is not None:
                if fall.unseen_since_s is None:
                    fall.area_before_break = fall.box.area
                fall.unseen_since_s = observation.time_s
            track = self._follow(fall, observation)
            if track and (seen := observation.predictions.get(track.id)):
                for sample in (*seen.replayed, seen):
                    _weigh(fall, track, sample)
                if _may_lie_there(fall, track, seen, observation):
                    fall.lying_s = observation.time_s
            if any(_is_piece_of(fall, other) for other in self._falls):
                continue
            finding, goes_on = self._judge(fall, observation.time_s)
            findings += [finding] if finding else []
            kept += [fall] if goes_on else []
        self._falls = kept
        findings += self._gaps.observe(observation, [fall.is_open for fall in kept])
        watched = frozenset(fall.track for fall in kept)
        return RuleResult(findings, Hints(pin=watched, priority=watched) if kept else None)

    def _suspect(self, observation: Observation) -> None:
        now_s = observation.time_s
        for track in observation.tracks:
            seen = observation.predictions.get(track.id)
            if not seen or seen.kind == "vehicle" or now_s - seen.time_s >= LAG_S:
                continue
            falling = (s for s in (*seen.replayed, seen) if s.actions.get("fall", 0.0) >= SUSPECT)
            first = next(falling, None)
            if first and not any(f.track == track.id or _is_at(track, f) for f in self._falls):
                number, brightness = next(self._numbers), _brightness(observation)
                self._falls.append(
                    _Fall(number, track.id, track.box, first.time_s, now_s, brightness, now_s)
                )

    def _follow(self, fall: _Fall, observation: Observation) -> Track | None:
        """Its own track, or one that has taken that track's place."""
        own = next((track for track in observation.tracks if track.id == fall.track), None)
        if own is None or own.hidden:
            taken = {other.track for other in self._falls}
            heirs = [
                track
                for track in observation.tracks
                if track.id not in taken
                and not track.hidden
                and _is_at(track, fall)
                # Someone who walks up to help began elsewhere.
                and (not fall.is_open or track.origin.shared_area(fall.box))
            ]
            own = max(heirs, key=lambda track: track.box.area, default=own)
        # In the dark it may have passed to a scrap of the body, which would never get up.
        for track in observation.tracks:
            if own and track.id in fall.earlier_tracks and _lies_over(track, own, observation):
                own = track
        if own:
            if own.id != fall.track:
                fall.earlier_tracks &= {track.id for track in observation.tracks}
                fall.earlier_tracks.add(fall.track)
            fall.track, fall.box, fall.followed_s = own.id, own.box, observation.time_s
            fall.length = max(fall.length, own.box.height, own.box.width * observation.frame.aspect)
        return own

    def _judge(self, fall: _Fall, now_s: float) -> tuple[Finding | None, bool]:
        """What to report, and whether to go on watching."""
        upright_s = 0.0 if fall.upright_since_s is None else fall.sampled_s - fall.upright_since_s
        waited_s = now_s - fall.peak_s
        if not fall.is_open:
            is_whole = fall.length >= MIN_LENGTH * self._height_map.least_at(fall.box)
            is_down = waited_s >= STAYS_DOWN_S and not upright_s
            fall.is_open = is_whole and is_down and fall.score >= SURE
            if not fall.is_open:
                return None, waited_s < GIVE_UP_S
        got_up = upright_s >= UPRIGHT_S
        down_s = now_s - fall.suspected_s
        lasting: Literal["resume", "sustain"] = (
            "resume" if fall.unseen_since_s is None else "sustain"
        )
        is_new = waited_s <= GIVE_UP_S and fall.unseen_since_s is None
        finding = Finding(
            "action",
            ("fall", fall.number),
            "fall",
            (fall.fell_again_s or fall.suspected_s) - LAG_S,
            fall.score,
            f"got up after {down_s:.0f} s" if got_up else "went down suddenly and has not got up",
            "person",
            fall.track,
            fall.box,
            # Someone who dropped onto an excluded bed has not fallen when they later sit up.
            role="resolve" if got_up else "start" if is_new else lasting,
            if_gone="lost",
        )
        is_lost = now_s - fall.followed_s >= LOST_S or now_s - fall.lying_s >= EMPTY_S
        return finding, not got_up and not is_lost


def _is_at(track: Track, fall: _Fall) -> bool:
    return track.box.shared_area(fall.box) > 0.3 * min(track.box.area, fall.box.area)


def _lies_over(track: Track, scrap: Track, observation: Observation) -> bool:
    seen = observation.predictions.get(track.id)
    is_down = seen is not None and seen.postures.get("down", 0.0) >= SUSPECT and not track.hidden
    is_larger = track.box.area > 2 * scrap.box.area
    return is_down and is_larger and track.box.shared_area(scrap.box) > scrap.box.area / 2


def _is_piece_of(fall: _Fall, other: _Fall) -> bool:
    """A body can break into two tracks as it lands."""
    if fall.is_open or not other.is_open or abs(fall.suspected_s - other.suspected_s) > GIVE_UP_S:
        return False
    both = Box.around([fall.box, other.box])
    return both.width <= _PIECES_REACH * (fall.box.width + other.box.width) and (
        both.height <= _PIECES_REACH * (fall.box.height + other.box.height)
    )


def _brightness(observation: Observation) -> float:
    return float(observation.motion.picture.mean())


def _may_lie_there(fall: _Fall, track: Track, seen: Prediction, observation: Observation) -> bool:
    return (
        not track.hidden
        or seen.postures.get("down", 1.0) >= SUSPECT
        or _brightness(observation) < DARK_SHARE * fall.brightness
    )


def _weigh(fall: _Fall, track: Track, seen: Prediction) -> None:
    if seen.time_s <= fall.sampled_s or seen.time_s < fall.suspected_s or not seen.actions:
        return
    fall.sampled_s = seen.time_s
    if not fall.is_open:
        if seen.actions["fall"] > fall.peak + 0.1:
            fall.peak_s = seen.time_s
        fall.peak = max(fall.peak, seen.actions["fall"])
        fall.down += 0.4 * (seen.postures["down"] - fall.down)
    elif seen.actions["fall"] >= SURE:
        if seen.time_s - fall.peak_s > GIVE_UP_S:
            fall.fell_again_s = seen.time_s
        fall.peak_s = seen.time_s
    # Nobody gets up without moving, and a helper who shares the box is upright too.
    is_up = seen.postures["upright"] >= UPRIGHT and not track.hidden and not track.touching
    is_body = not track.hidden and track.box.area >= MIN_BODY_SHARE * fall.area_before_break
    is_there = is_body and (track.touching or seen.postures["upright"] < UPRIGHT)
    if is_there and fall.unseen_since_s is not None and seen.time_s >= fall.unseen_since_s:
        fall.unseen_since_s = None
    if not is_up:
        fall.upright_since_s = None
    elif fall.upright_since_s is None and seen.time_s - track.moved_s < 0.5:
        fall.upright_since_s = seen.time_s
