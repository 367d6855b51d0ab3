"""A thing has an outline that the background lacks. Light, soft shadow and ghosts have none."""

from typing import cast

import cv2
import numpy as np

from appliance.motion.background import Comparison
from appliance.motion.blobs import Blobs
from appliance.motion.edges import Flags, Numbers
from appliance.motion.picture import Mask, Plane, above, grow, steepness, trim

# An edge is new if it is this much steeper than the background's would be in the same light,
# and by this share of the tolerance more.
STEEPER = 1.3
EDGE_TOLERANCES = 0.9
# On an even slope, as at the side of a beam, 3 pixels span a quarter of what 9 do.
SLOPE_SHARE = 0.3
# A patch between edges belongs to a thing if this much of its rim is new edge...
OUTLINED_SHARE = 0.35
# ...and no more than this much of it fades out, by less than so many tolerances in 3 pixels.
SOFT_SHARE = 0.35
SOFT_TOLERANCES = 0.7
# Before a busy background few edges are new. There it is enough that a patch hides the texture,
# and that this much of it is live.
HIDING = 0.35
LIVE_SHARE = 0.5


class Outlines:
    def __init__(self, seen: Comparison, changed: Mask, live: Mask) -> None:
        """Under `live` something moves or is known to be, so that it is no ghost."""
        self._textures = [cv2.Laplacian(plane, -1) for plane in (seen.picture, seen.expected)]
        self._now, self._before = steepness(seen.picture), steepness(seen.expected)
        self.steps = steepness(seen.difference)
        """How much the difference varies over 3 pixels."""
        self.slopes = steepness(seen.difference, 4)
        """And over 9."""
        light = cv2.blur(seen.picture / seen.expected, (3, 3))
        explained = cv2.addWeighted(
            self._before * light, STEEPER, seen.tolerance, EDGE_TOLERANCES, 0
        )
        self.edges = above(self._now, cast(Plane, explained))
        """The edges that are new."""
        self.edges &= above(self.steps, SLOPE_SHARE * self.slopes)

        patches = Blobs(changed & ~self.edges)
        by_edge = patches.under(grow(self.edges, 1))
        soft = patches.sample(self.steps) < SOFT_TOLERANCES * patches.sample(seen.tolerance)
        # Light that was learnt in patches leaves steps in the background that the picture lacks.
        soft |= patches.sample(self._now) < SOFT_TOLERANCES * patches.sample(seen.floor)
        outlined = patches.along_rim(by_edge) >= OUTLINED_SHARE
        hiding = self.show_through(patches) <= HIDING
        outlined |= hiding & (patches.total(patches.under(live)) >= LIVE_SHARE * patches.areas)
        outlined &= patches.along_rim(soft & ~by_edge) <= SOFT_SHARE
        self.things = changed & trim(grow(patches.paint(outlined) | (changed & self.edges), 3), 3)
        """The changes that new edges enclose."""

    def show_through(self, blobs: Blobs) -> Numbers:
        """How well the texture of each blob correlates with the background's."""
        now, before = map(blobs.sample, self._textures)
        power = blobs.total(now * now) * blobs.total(before * before)
        return blobs.total(now * before) / np.sqrt(power + 1)

    def votes(self, blobs: Blobs, where: Flags) -> tuple[Numbers, Numbers]:
        """At how many of some pixels the picture has the steeper edge, and the background."""
        now, before = blobs.sample(self._now), blobs.sample(self._before)
        return (
            blobs.total(where & (now > STEEPER * before)),
            blobs.total(where & (before > STEEPER * now)),
        )
