"""Finds still foreground that is only a hole in the background, where something used to be."""

from typing import cast

import cv2
import numpy as np

from appliance.motion.background import Comparison
from appliance.motion.blobs import Blobs
from appliance.motion.outlines import Outlines
from appliance.motion.picture import Mask, Plane, grow, trim
from appliance.motion.residents import Residents

# So many times more of a ghost's outline is in the background than in the picture; it takes
# more to say so of a place where something was seen to arrive.
VOTES = 1.3
ARRIVED_VOTES = 4.0
# A still patch whose rim is mostly inside a mover is part of the mover.
FREE_SHARE = 0.5
# What did not walk there is a ghost if it is this much nearer to the earlier background...
NEARER = 0.5
# ...or if it never moved and differs by under so many tolerances, as a shadow's stain does.
FAINT = 2.1
# Stripes finer than this do not part a patch.
SHADE_PX = (7, 7)


def find_ghosts(
    foreground: Mask,
    still: Mask,
    seen: Comparison,
    from_earlier: Plane,
    outlines: Outlines,
    residents: Residents,
) -> Mask:
    # A ghost and the body that it touches differ from the background in opposite ways.
    lighter = cast(Mask, cv2.inRange(cv2.blur(seen.difference, SHADE_PX), (0,), (np.inf,)))
    seam = lighter & grow(foreground & ~lighter, 1)
    patches = Blobs(foreground & (still | residents.rooted) & ~seam)
    outer = ~patches.under(trim(foreground, 1))
    for_thing, for_ghost = outlines.votes(patches, outer)
    arrived = patches.total(patches.under(residents.solid)) > patches.areas / 2
    hollow = for_ghost > np.where(arrived, ARRIVED_VOTES, VOTES) * (for_thing + 1)

    distance = patches.total(patches.sample(seen.distance))
    restored = patches.total(patches.sample(from_earlier)) < NEARER * distance
    faint = distance < FAINT * patches.total(patches.sample(seen.tolerance))
    restored &= patches.total(patches.under(residents.trusted & ~residents.rooted)) == 0
    faint &= patches.total(patches.under(residents.lively)) == 0
    is_still = patches.total(patches.under(still)) == patches.areas
    free = patches.along_rim(outer) >= FREE_SHARE
    return patches.paint(free & (restored | (is_still & (hollow | faint))))
