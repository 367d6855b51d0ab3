"""Whether a blob looks like a thing, judging by one frame."""

import cv2
import numpy as np

from appliance.motion.background import Comparison
from appliance.motion.blobs import Blobs
from appliance.motion.edges import Flags
from appliance.motion.outlines import Outlines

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


def look_like_things(blobs: Blobs, seen: Comparison, outlines: Outlines) -> Flags:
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
