"""Presence: a person, a vehicle or an animal is in view. Also the hints that hold people."""

from appliance.events import NAMED_KINDS, Kind, subject
from appliance.observation import Hints, Observation, Track
from appliance.rules.base import NO_FINDINGS, Finding, RuleResult

PARKED_S = 30.0
"""Longer than a stop at a gate or a junction."""
_CONFIRM_S = 0.3
"""The model's first crop of a track often holds only part of it."""
_MIN_KIND_SCORE = 0.75
_LOW_SCORE_WAIT_S = 1.5
"""A track with a lower score waits this long, until it has come further into the picture."""
_MIN_OTHER_SCORE = 0.8
"""From this score, a track of kind `other` is taken to be no person and no vehicle."""
_RELEASE_S = 3.0
"""Bridges a walk behind a pillar, or a step out of the picture and back."""


def is_parked(track: Track, kind: Kind | None, time_s: float) -> bool:
    return kind == "vehicle" and time_s - track.settled_s >= PARKED_S


class PresenceRule:
    def observe(self, observation: Observation) -> RuleResult:
        by_kind: dict[Kind, list[Track]] = {}
        for track in observation.tracks:
            kind = observation.kind_of(track)
            if kind in NAMED_KINDS and not is_parked(track, kind, observation.time_s):
                by_kind.setdefault(kind, []).append(track)
        return RuleResult([_finding(kind, tracks, observation) for kind, tracks in by_kind.items()])


def _finding(kind: Kind, tracks: list[Track], observation: Observation) -> Finding:
    predictions = observation.predictions
    best = max(tracks, key=lambda track: (not track.hidden, predictions[track.id].kind_score))
    score = predictions[best.id].kind_score
    is_confident = score >= _MIN_KIND_SCORE or observation.time_s - best.born_s >= _LOW_SCORE_WAIT_S
    several = f"{len(tracks)} {'people' if kind == 'person' else kind + 's'} are in view"
    return Finding(
        "presence",
        kind,
        kind,
        # An old track that only now counts, such as a parked car that drives off, begins now.
        since_s=max(min(track.born_s for track in tracks), observation.time_s - PARKED_S / 3),
        score=score,
        reason=several if len(tracks) > 1 else f"{subject(kind)} is in view",
        kind=kind,
        track=best.id,
        box=best.box,
        role="start" if is_confident and not best.hidden else "sustain",
        confirm_s=_CONFIRM_S,
        release_s=_RELEASE_S,
    )


class HoldPeopleRule:
    """Gives hints only: people must not be absorbed into the background, and objects may be."""

    def observe(self, observation: Observation) -> RuleResult:
        people = [t.id for t in observation.tracks if observation.kind_of(t) == "person"]
        objects = [
            key
            for key, prediction in observation.predictions.items()
            if prediction.kind == "other" and prediction.kind_score >= _MIN_OTHER_SCORE
        ]
        if not people and not objects:
            return NO_FINDINGS
        return RuleResult(hints=Hints(hold=frozenset(people), doubt=frozenset(objects)))
