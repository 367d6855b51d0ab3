"""A person or a vehicle is in view."""

from appliance.events import Kind
from appliance.observation import Hints, Observation, Track
from appliance.rules.base import NO_FINDINGS, Finding, RuleResult

PARKED_S = 30.0
"""Longer than a stop at a gate or a junction."""
_CONFIRM_S = 0.3
"""The model's first look at a track often catches only part of it."""
_SURE = 0.75
_DOUBT_S = 1.5
"""A kind that is less sure waits until its track has come further into the picture."""
_SURELY_NOBODY = 0.8
_RELEASE_S = 3.0
"""Bridges a walk behind a pillar, or a step out of the picture and back."""


def is_parked(track: Track, kind: Kind | None, time_s: float) -> bool:
    return kind == "vehicle" and time_s - track.settled_s >= PARKED_S


class PresenceRule:
    def observe(self, observation: Observation) -> RuleResult:
        by_kind: dict[Kind, list[Track]] = {}
        for track in observation.tracks:
            kind = observation.kind_of(track)
            if kind in ("person", "vehicle") and not is_parked(track, kind, observation.time_s):
                by_kind.setdefault(kind, []).append(track)
        return RuleResult([_finding(kind, tracks, observation) for kind, tracks in by_kind.items()])


def _finding(kind: Kind, tracks: list[Track], observation: Observation) -> Finding:
    predictions = observation.predictions
    surest = max(tracks, key=lambda track: (not track.hidden, predictions[track.id].kind_score))
    score = predictions[surest.id].kind_score
    is_sure = score >= _SURE or observation.time_s - surest.born_s >= _DOUBT_S
    several = f"{len(tracks)} {'people' if kind == 'person' else 'vehicles'} are in view"
    return Finding(
        "presence",
        kind,
        kind,
        # Whatever has stood for long and only now counts, as a car that unparks, begins now.
        since_s=max(min(track.born_s for track in tracks), observation.time_s - PARKED_S / 3),
        score=score,
        reason=several if len(tracks) > 1 else f"a {kind} is in view",
        kind=kind,
        track=surest.id,
        box=surest.box,
        role="start" if is_sure and not surest.hidden else "sustain",
        confirm_s=_CONFIRM_S,
        release_s=_RELEASE_S,
    )


class HoldPeopleRule:
    """Finds nothing, but tells the gate who must not fade into the background, and what may."""

    def observe(self, observation: Observation) -> RuleResult:
        people = [t.id for t in observation.tracks if observation.kind_of(t) == "person"]
        nobodies = [
            key
            for key, seen in observation.predictions.items()
            if seen.kind == "other" and seen.kind_score >= _SURELY_NOBODY
        ]
        if not people and not nobodies:
            return NO_FINDINGS
        return RuleResult(hints=Hints(hold=frozenset(people), doubt=frozenset(nobodies)))
