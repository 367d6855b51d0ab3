"""Finds the holes left in the background by things that have gone."""

import cv2
import numpy as np

from appliance.frame import Image
from appliance.motion.background import Comparison
from appliance.motion.blobs import SQUARE_3, Blobs, steepness

# History below this level is older than 0.4 s.
STILL_LEVEL = 150
# How much stronger the outline must be in the background than in the picture.
SUSPECT_RATIO = 1.2
ARRIVED_RATIO = 2.5


def find_ghosts(seen: Comparison, foreground: Image, history: Image, arrived: Image) -> Image:
    """A thing's outline is in the picture; a ghost's is in the background.

    Under `arrived` something was seen to come, so it takes more to call it a ghost.
    """
    still = Blobs(foreground & cv2.compare(history, (STILL_LEVEL,), cv2.CMP_LT))
    outline = still.sample(cv2.erode(foreground, SQUARE_3)) == 0
    now = still.total(still.sample(steepness(seen.picture)) * outline)
    before = still.total(still.sample(steepness(seen.expected)) * outline)
    came = still.total(still.sample(arrived) > 0) > still.areas / 2
    ghostly = before > now * np.where(came, ARRIVED_RATIO, SUSPECT_RATIO)
    return still.paint(ghostly & (still.total(outline) >= 6))
