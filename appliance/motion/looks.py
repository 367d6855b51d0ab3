"""Whether a blob looks like a thing, judging by one frame."""

from dataclasses import dataclass

import cv2
import numpy as np

from appliance.motion.background import Comparison
from appliance.motion.blobs import Blobs
from appliance.motion.edges import Flags
from appliance.motion.history import LEAST_MOVING_PX
from appliance.motion.outlines import Outlines
from appliance.motion.picture import Mask

# Its mean difference from the background, in tolerances.
LEAST_STRENGTH = 1.25
# The share of the change across its rim that is made within 3 pixels: an insect is out of focus.
LEAST_CRISPNESS = 0.35
# Rim squared over area is 30 to 80 for a person, and hundreds for threads and foliage...
MOST_STRAGGLE = 120
# ...but a crowd straggles too, and is told by its area for each pixel of rim.
THICK_PX = 2.8
# Light and shadow leave the texture under them as it was; a thing hides it.
MOST_SHOW_THROUGH = 0.7
# Leaves and ripples only trade light for dark with their neighbours; a thing brings its own shade.
LEAST_ONE_SIDED = 0.6
ONE_SIDED_PX = 7
# Something new must move at its rim: a flicker inside a fixed outline is a screen or a lamp.
LEAST_MOVING_RIM = 0.08
# And this much of its rim must be edge that the background lacks.
LEAST_OUTLINE = 0.3
# Half will do from this size: someone close is blurred, and may be joined to their own ghost.
CLOSE_PX = 600
# Where pixels waver by this many times the least noise, as on water, a glint creeps and swells.
WAVERING = 1.5
BRISK_RIM = 0.3


@dataclass(frozen=True, slots=True, eq=False)
class Signs:
    """One flag for each blob."""

    moving: Flags
    things: Flags
    movers: Flags
    """It looks like a thing and moves like one."""
    plain: Flags
    """And the background's own wavering could not have done that."""


def read_signs(blobs: Blobs, seen: Comparison, outlines: Outlines, fresh: Mask) -> Signs:
    changed = blobs.under(fresh)
    moving, moving_rim = blobs.total(changed) >= LEAST_MOVING_PX, blobs.along_rim(changed)
    things = _look_like_things(blobs, seen, outlines)
    movers = things & moving & (moving_rim >= LEAST_MOVING_RIM)
    if not movers.any():
        return Signs(moving, things, movers, movers)
    outlined = blobs.along_rim(blobs.under(outlines.edges))
    movers &= outlined >= np.where(blobs.areas < CLOSE_PX, LEAST_OUTLINE, LEAST_OUTLINE / 2)
    steady = blobs.total(blobs.sample(seen.noise) - WAVERING * blobs.sample(seen.floor)) < 0
    return Signs(moving, things, movers, movers & (steady | (moving_rim >= BRISK_RIM)))


def _look_like_things(blobs: Blobs, seen: Comparison, outlines: Outlines) -> Flags:
    strength = blobs.total(blobs.sample(seen.distance) / blobs.sample(seen.tolerance))
    steps = blobs.along_rim(blobs.sample(outlines.steps))
    rims = blobs.rim_lengths
    good: Flags = (
        (strength >= LEAST_STRENGTH * blobs.areas)
        & (steps >= LEAST_CRISPNESS * blobs.along_rim(blobs.sample(outlines.slopes)))
        & ((rims * rims < MOST_STRAGGLE * blobs.areas) | (blobs.areas > THICK_PX * rims))
    )
    if good.any():
        good &= outlines.show_through(blobs) <= MOST_SHOW_THROUGH
        net, gross = (
            blobs.total(np.abs(blobs.sample(cv2.blur(plane, (ONE_SIDED_PX, ONE_SIDED_PX)))))
            for plane in (seen.difference, seen.distance)
        )
        good &= net >= LEAST_ONE_SIDED * gross
    return good
