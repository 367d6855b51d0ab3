"""Tells things from weather and light: a thing has an outline, lasts, and keeps moving."""

import numpy as np

from appliance.frame import Image
from appliance.motion.background import Comparison
from appliance.motion.blobs import Blobs, steepness
from appliance.motion.edges import OUTWARD, Edges, Flags, areas, shared_areas, to_box
from appliance.motion.ignored import IgnoredArea

LEAST_NEW_PX = 12
LEAST_KNOWN_PX = 6
LEAST_STRENGTH = 1.6
LEAST_SHARPNESS = 1.5
PROOF_S = 0.15


class Vetting:
    def __init__(self, ignored: IgnoredArea) -> None:
        self._ignored = ignored
        self.forget()

    @property
    def has_candidates(self) -> bool:
        return len(self._candidates) > 0

    def forget(self) -> None:
        self._candidates: Edges = np.empty((0, 4))
        self._ages_s = np.empty(0)

    def judge(
        self,
        blobs: Blobs,
        edges: Edges,
        seen: Comparison,
        fresh: Image,
        known: Edges,
        step_s: float,
    ) -> Flags:
        """Which blobs are real, given the boxes of what is known to be."""
        real = np.zeros(blobs.count, bool)
        if len(known):
            shared = shared_areas(edges, known + OUTWARD)
            smaller = np.minimum(areas(edges)[:, None], areas(known))
            real = (shared > 0.3 * smaller).any(axis=1) & (blobs.areas >= LEAST_KNOWN_PX)
        new = ~real & (blobs.areas >= LEAST_NEW_PX)
        if new.any():
            tolerance = blobs.sample(seen.tolerance)
            strength = blobs.total(blobs.sample(seen.distance) / tolerance) / blobs.areas
            steep = blobs.sample(steepness(seen.difference)) / tolerance
            sharpness = blobs.total(steep * blobs.rim) / np.maximum(blobs.total(blobs.rim), 1)
            moving = blobs.total(blobs.sample(fresh) > 0) >= 2
            new &= (strength >= LEAST_STRENGTH) & (sharpness >= LEAST_SHARPNESS) & moving
        for index in np.flatnonzero(new):
            new[index] = not self._ignored.covers(to_box(edges[index], fresh.shape))
        candidates = edges[new]
        ages_s = np.zeros(len(candidates))
        if len(candidates) and self.has_candidates:
            near = shared_areas(candidates + OUTWARD, self._candidates + OUTWARD) > 0
            ages_s = (near * (self._ages_s + step_s)).max(axis=1)
        real[new] = ages_s >= PROOF_S
        self._candidates, self._ages_s = candidates, ages_s
        return real
