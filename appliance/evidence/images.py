"""Privacy masks and JPEG encoding, for every picture that is stored, shown or sent.

A picture made under earlier settings may still be stored or sent if every mask of the present
settings was applied to it. A JPEG lists its masks in a comment (COM) segment, so that this can be
checked after a restart. One with no such comment counts as unmasked. A second comment has the box
of a snapshot's subject.
"""

import hashlib
import json
import re
from collections.abc import Iterator, Sequence
from typing import cast

import cv2

from appliance.config import CameraSettings
from appliance.frame import Frame, Image
from appliance.geometry import Box, Polygon
from appliance.privacy import black_out

JPEG_QUALITY = 80

Masks = frozenset[str]
"""A digest of each polygon, with the orientation that decides what it covers."""

_START_OF_IMAGE, _COMMENT = b"\xff\xd8", b"\xff\xfe"
_MASKS_PREFIX = b"appliance masks 1:"
_SUBJECT_PREFIX = b"appliance subject 1:"
# A comment holds 65,533 bytes. Masks past these count as not applied.
_MAX_LISTED_MASKS = 3000
MAX_COMMENTS_BYTES = 2**16
"""Both comments lie within this many bytes of a file's beginning."""


def masked_picture(frame: Frame, privacy: Sequence[Polygon], max_side_px: int) -> Image:
    """In BGR, with square pixels, even sides and the privacy masks applied."""
    picture = frame.colour()
    height = picture.shape[0]
    width = height * frame.aspect
    scale = min(max_side_px / max(width, height), 1.0)
    size = (max(round(width * scale / 2), 1) * 2, max(round(height * scale / 2), 1) * 2)
    # Halving has a fast path; any other factor by area costs ten times as much.
    while picture.shape[1] >= 2 * size[0] and picture.shape[0] >= 2 * size[1]:
        half = picture.shape[1] // 2, picture.shape[0] // 2
        picture = cast(Image, cv2.resize(picture, half, interpolation=cv2.INTER_LINEAR))
    if size != picture.shape[1::-1]:
        picture = cast(Image, cv2.resize(picture, size, interpolation=cv2.INTER_LINEAR))
    return black_out(picture, privacy) if privacy else picture


def jpeg(picture: Image) -> bytes:
    return cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])[1].tobytes()


def masks_of(settings: CameraSettings) -> Masks:
    texts = (json.dumps([settings.rotate, settings.flip, polygon]) for polygon in settings.privacy)
    return frozenset(hashlib.sha256(text.encode()).hexdigest()[:16] for text in texts)


def allows(settings: CameraSettings | None, applied: Masks) -> bool:
    """`settings` is None for a camera that has been removed."""
    return settings is not None and settings.evidence != "none" and masks_of(settings) <= applied


def with_masks_listed(jpeg: bytes, masks: Masks) -> bytes:
    text = " ".join(sorted(masks)[:_MAX_LISTED_MASKS])
    return _with_comment(jpeg, _MASKS_PREFIX, text) if masks else jpeg


def masks_listed_in(jpeg: bytes) -> Masks:
    return frozenset(_comment(jpeg, _MASKS_PREFIX).split())


def with_subject_listed(jpeg: bytes, box: Box | None) -> bytes:
    text = " ".join(map(str, box.as_list())) if box else ""
    return _with_comment(jpeg, _SUBJECT_PREFIX, text) if text else jpeg


def subject_listed_in(jpeg: bytes) -> list[float] | None:
    """As an event's `box`."""
    words = _comment(jpeg, _SUBJECT_PREFIX).split()
    is_whole = len(words) == 4 and all(re.fullmatch(r"[01]\.\d+", word) for word in words)
    return list(map(float, words)) if is_whole else None


def _with_comment(jpeg: bytes, prefix: bytes, text: str) -> bytes:
    """After any others: the first release looks for the masks in the first alone."""
    at = _after_first_segment(jpeg) + sum(4 + len(each) for each in _comments(jpeg))
    content = prefix + text.encode()
    return jpeg[:at] + _COMMENT + (len(content) + 2).to_bytes(2, "big") + content + jpeg[at:]


def _comment(jpeg: bytes, prefix: bytes) -> str:
    found = (each.removeprefix(prefix) for each in _comments(jpeg) if each.startswith(prefix))
    return next(found, b"").decode(errors="replace")


def _comments(jpeg: bytes) -> Iterator[bytes]:
    at = _after_first_segment(jpeg)
    while jpeg.startswith(_COMMENT, at):
        end = at + 2 + int.from_bytes(jpeg[at + 2 : at + 4], "big")
        yield jpeg[at + 4 : end]
        at = end


def _after_first_segment(jpeg: bytes) -> int:
    """JFIF's own segment must come first."""
    length_at = len(_START_OF_IMAGE) + 2
    return length_at + int.from_bytes(jpeg[length_at : length_at + 2], "big")
