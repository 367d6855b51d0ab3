"""Whether a picture that was made under earlier settings may still be stored or sent.

It may if every mask of the present settings was applied to it. A JPEG lists its masks in a comment
segment, so that this can be judged after a restart. One with no such comment counts as unmasked.
"""

import hashlib
import json

from appliance.config import CameraSettings

Masks = frozenset[str]
"""A digest of each polygon, with the orientation that decides what it covers."""

_START_OF_IMAGE, _COMMENT = b"\xff\xd8", b"\xff\xfe"
_HEADING = b"appliance masks 1:"
# A comment holds 65,533 bytes. Masks past these count as not applied.
_MAX_LISTED = 3000


def masks_of(settings: CameraSettings) -> Masks:
    texts = (json.dumps([settings.rotate, settings.flip, polygon]) for polygon in settings.privacy)
    return frozenset(hashlib.sha256(text.encode()).hexdigest()[:16] for text in texts)


def allows(settings: CameraSettings | None, applied: Masks) -> bool:
    """`settings` is None for a camera that has been removed."""
    return settings is not None and settings.evidence != "none" and masks_of(settings) <= applied


def with_masks_listed(jpeg: bytes, masks: Masks) -> bytes:
    if not masks:
        return jpeg
    text = _HEADING + " ".join(sorted(masks)[:_MAX_LISTED]).encode()
    at = _after_first_segment(jpeg)
    return jpeg[:at] + _COMMENT + (len(text) + 2).to_bytes(2, "big") + text + jpeg[at:]


def masks_listed_in(jpeg: bytes) -> Masks:
    at = _after_first_segment(jpeg)
    text = jpeg[at + 4 : at + 2 + int.from_bytes(jpeg[at + 2 : at + 4], "big")]
    if not (jpeg.startswith(_COMMENT, at) and text.startswith(_HEADING)):
        return frozenset()
    return frozenset(text.removeprefix(_HEADING).decode(errors="replace").split())


def _after_first_segment(jpeg: bytes) -> int:
    """JFIF's own segment must come first."""
    length_at = len(_START_OF_IMAGE) + 2
    return length_at + int.from_bytes(jpeg[length_at : length_at + 2], "big")
