"""A bounded set of embeddings that stands for everything the camera usually sees."""

from dataclasses import dataclass, field

import numpy as np

from appliance.anomaly.experience import Experience, fading
from appliance.anomaly.grid import Counts, Floats

# It is condensed from the first size to the second, so that the cost of doing so is rare.
MOST_LOOKS = 512
CONDENSED_LOOKS = 416
# A look seen once is forgotten after two half-lives.
LEAST_WEIGHT = 0.25


def no_looks() -> Floats:
    return np.zeros((0, 0), np.float32)


@dataclass(frozen=True, eq=False)
class Gallery:
    looks: Floats = field(default_factory=no_looks)
    """Rows of unit length."""
    weights: Counts = field(default_factory=lambda: np.zeros(0))
    """How many sightings each stands for."""
    experience: Experience = field(default_factory=lambda: Experience.none(cues=1))

    def then(self, later: "Gallery") -> "Gallery":
        looks = stacked(self.looks, later.looks)
        weights = np.append(self.weights * fading(later.experience.watched_s), later.weights)
        if weights.min(initial=1) < LEAST_WEIGHT:
            looks, weights = looks[weights >= LEAST_WEIGHT], weights[weights >= LEAST_WEIGHT]
        if len(looks) > MOST_LOOKS:
            while len(looks) > CONDENSED_LOOKS:
                looks, weights = _condensed(looks, weights)
        return Gallery(looks, weights, self.experience.then(later.experience))


def stacked(*sets: Floats) -> Floats:
    filled = [looks for looks in sets if len(looks)] or [no_looks()]
    return filled[0] if len(filled) == 1 else np.concatenate(filled)


def _condensed(looks: Floats, weights: Counts) -> tuple[Floats, Counts]:
    """Joins the likest pairs, so that a day of near copies cannot push out the night's looks."""
    likeness = looks @ looks.T
    np.fill_diagonal(likeness, -np.inf)
    partners = likeness.argmax(axis=1)
    looks, weights = looks.copy(), weights.copy()
    kept = np.ones(len(looks), bool)
    for index in np.argsort(-likeness.max(axis=1))[: len(looks) - CONDENSED_LOOKS]:
        partner = partners[index]
        if kept[partner]:
            joined = looks[partner] * weights[partner] + looks[index] * weights[index]
            looks[partner] = joined / (np.linalg.norm(joined) + 1e-6)
            weights[partner] += weights[index]
            kept[index] = False
    return looks[kept], weights[kept]
