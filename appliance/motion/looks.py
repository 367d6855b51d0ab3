"""Whether a blob looks like a thing, judging by one frame."""

from dataclasses import dataclass

import cv2
import numpy as np

from appliance.motion.background import Comparison
from appliance.motion.blobs import Blobs
from appliance.motion.edges import Flags, Numbers
from appliance.motion.history import MIN_MOVING_PX
from appliance.motion.outlines import Outlines
from appliance.motion.picture import Mask

# Its mean difference from the background, in tolerances.
MIN_STRENGTH = 1.25
# The share of the change across its rim that is made within 3 pixels: an insect is out of focus.
MIN_CRISPNESS = 0.35
# Rim squared over area is 30 to 80 for a person, and hundreds for threads and foliage...
MAX_STRAGGLE = 120
# ...but a crowd straggles too, and is told by its area for each pixel of rim.
THICK_PX = 2.8
# Light and shadow leave the texture under them as it was; a thing hides it.
MAX_SHOW_THROUGH = 0.7
# Leaves and ripples only trade light for dark with their neighbours; a thing brings its own shade.
MIN_ONE_SIDED = 0.6
ONE_SIDED_PX = 7
# Something new must move at its rim: a flicker inside a fixed outline is a screen or a lamp.
MIN_MOVING_RIM = 0.08
# And this much of its rim must be edge that the background lacks.
MIN_OUTLINE = 0.3
# Half will do from this size: someone close is blurred, and may be joined to their own ghost.
CLOSE_PX = 600
# Among leaves and on water it takes more: a glint only creeps, and a bough is faint and dappled.
BOLD_RIM = 0.3
BOLD_STRENGTH = 2.5
BOLD_ONE_SIDED = 0.9
VIVID_OUTLINE = 0.6


@dataclass(frozen=True, slots=True, eq=False)
class Signs:
    """One flag for each blob."""

    moving: Flags
    things: Flags
    movers: Flags
    """It looks like a thing and moves like one."""
    plain: Flags
    """And the background's own wavering could not have done that."""
    vivid: Flags
    """And it is strong and outlined all round, as clutter seldom is for long."""


def read_signs(blobs: Blobs, seen: Comparison, outlines: Outlines, fresh: Mask) -> Signs:
    changed = blobs.under(fresh)
    moving = blobs.total(changed) >= MIN_MOVING_PX
    strength = blobs.total(blobs.sample(seen.distance) / blobs.sample(seen.tolerance)) / blobs.areas
    things = (strength >= MIN_STRENGTH) & _are_well_formed(blobs, outlines)
    if not things.any():
        return Signs(moving, things, things, things, things)
    one_sided = _one_sidedness(blobs, seen)
    things &= (outlines.show_through(blobs) <= MAX_SHOW_THROUGH) & (one_sided >= MIN_ONE_SIDED)

    moving_rim, outlined = blobs.along_rim(changed), blobs.along_rim(blobs.under(outlines.edges))
    movers = things & moving & (moving_rim >= MIN_MOVING_RIM)
    movers &= outlined >= np.where(blobs.areas < CLOSE_PX, MIN_OUTLINE, MIN_OUTLINE / 2)
    steady = blobs.total(blobs.sample(seen.wavering)) < 0
    bold = (moving_rim >= BOLD_RIM) & ((strength >= BOLD_STRENGTH) | (one_sided >= BOLD_ONE_SIDED))
    vivid = movers & bold & (strength >= BOLD_STRENGTH) & (outlined >= VIVID_OUTLINE)
    return Signs(moving, things, movers, movers & (steady | bold), vivid)


def _are_well_formed(blobs: Blobs, outlines: Outlines) -> Flags:
    steps, slopes = (blobs.along_rim(blobs.sample(p)) for p in (outlines.steps, outlines.slopes))
    rims = blobs.rim_lengths
    compact = (rims * rims < MAX_STRAGGLE * blobs.areas) | (blobs.areas > THICK_PX * rims)
    return compact & (steps >= MIN_CRISPNESS * slopes)


def _one_sidedness(blobs: Blobs, seen: Comparison) -> Numbers:
    net, gross = (
        blobs.total(np.abs(blobs.sample(cv2.blur(plane, (ONE_SIDED_PX, ONE_SIDED_PX)))))
        for plane in (seen.difference, seen.distance)
    )
    return net / gross
