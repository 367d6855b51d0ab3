"""What tells an object from light in the changed pixels: shadow suppression, blob features, ghosts.

All three rest on edges. An object has an outline that the background lacks, and hides the texture
behind it. Light and soft shadow have no outline, and a ghost has its outline in the background.
"""

from functools import cached_property
from typing import NamedTuple, cast

import cv2
import numpy as np

from appliance.motion.background import Comparison
from appliance.motion.images import (
    Components,
    Flags,
    Mask,
    Plane,
    above,
    at_least,
    dilate,
    erode,
    gradient,
)
from appliance.xyxy import Floats

# An edge is new if it is this many times steeper than the background's would be in the same
# light, and by this share of the tolerance more.
EDGE_RATIO = 1.3
EDGE_TOLERANCES = 0.9
# On an even slope, as at the side of a beam, 3 pixels span a quarter of what 9 do.
MIN_STEP_SHARE = 0.3
# A patch between edges belongs to an object if this much of its rim is new edge, and no more of
# it fades out, by less than so many tolerances in 3 pixels.
RIM_SHARE = 0.35
SOFT_TOLERANCES = 0.7
# Before a busy background few edges are new. There it is enough that a moving patch correlates
# this little with the background's texture.
MAX_PATCH_CORRELATION = 0.35

# Blob features. An object's mean difference from the background, in tolerances.
MIN_STRENGTH = 1.25
# The share of the change across its rim that is made within 3 pixels: an insect is out of focus.
MIN_SHARPNESS = 0.35
# Perimeter squared over area is 30 to 80 for a person, and hundreds for threads and foliage. A
# crowd is as ragged, but has more area for each pixel of perimeter.
MAX_RAGGEDNESS = 120
MIN_CROWD_THICKNESS_PX = 2.8
# Light and shadow leave the texture under them as it was.
MAX_CORRELATION = 0.7
# Net over gross change, in windows of this size. Leaves and ripples only move light about. So
# does a far walker in light and dark clothes, or beside a ghost, so it is not asked in a crowd.
MIN_POLARITY = 0.6
POLARITY_PX = (7, 7)
# A mover changes at this share of its rim. Flicker inside a fixed outline is a screen or a lamp.
MIN_MOVING_RIM = 0.08
# And this share of its rim is new edge, or half of that for a large blob, which is blurred.
MIN_OUTLINE = 0.3
LARGE_PX = 600
# Over dynamic background it takes more: a glint only creeps, and a bough is faint and dappled.
SALIENT_RIM = 0.3
SALIENT_STRENGTH = 2.5
SALIENT_POLARITY = 0.9

# So many times more of a ghost's outline is in the background than in the picture. It takes more
# where an object was seen to arrive.
GHOST_RATIO = 1.3
ARRIVED_GHOST_RATIO = 4.0
# An untracked patch is also a ghost if the long-term background leaves only this share of its
# difference, or if it differs by under so many tolerances, as the mark of a shadow does.
MAX_LONG_TERM_SHARE = 0.5
FAINT_TOLERANCES = 2.1


class BlobFeatures(NamedTuple):
    """One flag for each blob, as `Blob` describes them."""

    is_object: Flags
    is_mover: Flags
    is_salient: Flags


class Edges:
    """The edges and texture of one picture, against the background's."""

    def __init__(self, seen: Comparison) -> None:
        self._seen = seen
        self._textures = [cv2.Laplacian(plane, -1) for plane in (seen.picture, seen.expected)]
        self._now, self._before = gradient(seen.picture), gradient(seen.expected)
        # How much the difference varies over 3 pixels, and over 9.
        self._steps, self._slopes = gradient(seen.difference), gradient(seen.difference, 4)
        light = cv2.blur(seen.picture / seen.expected, (3, 3))
        old = cv2.addWeighted(self._before * light, EDGE_RATIO, seen.tolerance, EDGE_TOLERANCES, 0)
        self._new = above(self._now, cast(Plane, old))
        self._new &= above(self._steps, MIN_STEP_SHARE * self._slopes)

    @cached_property
    def _net(self) -> Plane:
        """The mean difference around each pixel, in which lighter and darker cancel."""
        return cast(Plane, cv2.blur(self._seen.difference, POLARITY_PX))

    def suppress_shadows(self, changed: Mask, live: Mask) -> Mask:
        """The changes that new edges enclose. Under `live`, something moves or has arrived."""
        seen, patches = self._seen, Components(changed & ~self._new)
        by_edge = patches.under(dilate(self._new, 1))
        soft = patches.sample(self._steps) < SOFT_TOLERANCES * patches.sample(seen.tolerance)
        # Light that was learnt in patches leaves steps in the background that the picture lacks.
        soft |= patches.sample(self._now) < SOFT_TOLERANCES * patches.sample(seen.floor)
        is_opaque = self.correlation(patches) <= MAX_PATCH_CORRELATION
        is_object = patches.along_rim(by_edge) >= RIM_SHARE
        is_object |= is_opaque & (patches.total(patches.under(live)) >= patches.areas / 2)
        is_object &= patches.along_rim(soft & ~by_edge) <= RIM_SHARE
        return changed & erode(dilate(patches.paint(is_object) | (changed & self._new), 3), 3)

    def correlation(self, blobs: Components) -> Floats:
        """Of each blob's texture with the background's."""
        now, before = map(blobs.sample, self._textures)
        power = blobs.total(now * now) * blobs.total(before * before)
        return blobs.total(now * before) / np.sqrt(power + 1)

    def features(self, blobs: Components, moving: Mask, is_crowded: bool) -> BlobFeatures:
        seen, areas, rims = self._seen, blobs.areas, blobs.rim_lengths
        strength = blobs.total(blobs.sample(seen.distance) / blobs.sample(seen.tolerance)) / areas
        steps, slopes = (blobs.along_rim(blobs.sample(p)) for p in (self._steps, self._slopes))
        is_object = (rims * rims < MAX_RAGGEDNESS * areas) | (areas > MIN_CROWD_THICKNESS_PX * rims)
        is_object &= (strength >= MIN_STRENGTH) & (steps >= MIN_SHARPNESS * slopes)
        if not is_object.any():
            return BlobFeatures(is_object, is_object, is_object)
        net = blobs.total(np.abs(blobs.sample(self._net)))
        gross = blobs.total(blobs.sample(cv2.blur(seen.distance, POLARITY_PX)))
        is_object &= self.correlation(blobs) <= MAX_CORRELATION
        if not is_crowded:
            is_object &= net >= MIN_POLARITY * gross

        moving_rim, outline = (blobs.along_rim(blobs.under(mask)) for mask in (moving, self._new))
        is_mover = is_object & (moving_rim >= MIN_MOVING_RIM)
        is_mover &= outline >= np.where(areas < LARGE_PX, MIN_OUTLINE, MIN_OUTLINE / 2)
        is_strong = (strength >= SALIENT_STRENGTH) | (net >= SALIENT_POLARITY * gross)
        is_static = blobs.total(blobs.sample(seen.dynamic)) < 0
        is_salient = is_mover & (is_static | (is_strong & (moving_rim >= SALIENT_RIM)))
        return BlobFeatures(is_object, is_mover, is_salient)

    def ghosts(
        self, foreground: Mask, still: Mask, from_long_term: Plane, arrived: Mask, trusted: Mask
    ) -> Mask:
        """Still foreground that only marks where an object was when the background was learnt."""
        seen = self._seen
        # A ghost and the body that it touches differ from the background in opposite ways.
        lighter = at_least(self._net, 0.0)
        seam = lighter & dilate(foreground & ~lighter, 1)
        patches = Components(foreground & still & ~seam)
        outer = ~patches.under(erode(foreground, 1))
        now, before = patches.sample(self._now), patches.sample(self._before)
        in_picture = patches.total(outer & (now > EDGE_RATIO * before))
        in_background = patches.total(outer & (before > EDGE_RATIO * now))
        has_arrived = patches.total(patches.under(arrived)) > patches.areas / 2
        ratio = np.where(has_arrived, ARRIVED_GHOST_RATIO, GHOST_RATIO)

        distance = patches.total(patches.sample(seen.distance))
        is_ghost = patches.total(patches.sample(from_long_term)) < MAX_LONG_TERM_SHARE * distance
        is_ghost |= distance < FAINT_TOLERANCES * patches.total(patches.sample(seen.tolerance))
        is_ghost &= patches.total(patches.under(trusted)) == 0
        is_ghost |= in_background > ratio * (in_picture + 1)
        # A still patch whose rim is mostly inside a mover is part of the mover.
        return patches.paint(is_ghost & (patches.along_rim(outer) >= 0.5))
