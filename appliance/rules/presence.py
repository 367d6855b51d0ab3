"""Presence: a person, a vehicle or an animal is in view."""

from appliance.events import NAMED_KINDS, Kind, subject
from appliance.observation import Observation, Track
from appliance.rules.base import Finding, RuleResult

PARKED_S = 30.0
"""Longer than a stop at a gate or a junction."""
_CONFIRM_S = 0.15
"""A track's first kind may be that of the part which has come into view."""
_RELEASE_S = 3.0
"""Since a track was last seen. Bridges a walk behind a pillar, or a step out and back."""


def is_parked(track: Track, time_s: float) -> bool:
    return track.kind == "vehicle" and time_s - track.settled_s >= PARKED_S


class PresenceRule:
    def observe(self, observation: Observation) -> RuleResult:
        by_kind: dict[Kind, list[Track]] = {}
        for track in observation.tracks:
            if track.kind in NAMED_KINDS and not is_parked(track, observation.time_s):
                by_kind.setdefault(track.kind, []).append(track)
        return RuleResult([_finding(kind, tracks, observation) for kind, tracks in by_kind.items()])


def _finding(kind: Kind, tracks: list[Track], observation: Observation) -> Finding:
    best = max(tracks, key=lambda track: (not track.hidden, track.kind_score))
    several = f"{len(tracks)} {'people' if kind == 'person' else kind + 's'} are in view"
    return Finding(
        "presence",
        kind,
        kind,
        # An old track that only now counts, such as a parked car that drives off, begins now.
        since_s=max(min(track.born_s for track in tracks), observation.time_s - PARKED_S / 3),
        score=best.kind_score,
        reason=several if len(tracks) > 1 else f"{subject(kind)} is in view",
        kind=kind,
        track=best.id,
        box=best.box,
        role="sustain" if best.hidden else "start",
        confirm_s=_CONFIRM_S,
        release_s=max(_RELEASE_S - best.hidden_s, _RELEASE_S / 3),
    )
