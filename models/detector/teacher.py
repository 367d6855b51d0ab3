"""Labels frames of the footage with DETR, a detector far too large for the device.

It needs `transformers` and `timm`, and so a `torchvision` that was built for the installed torch.
"""

from collections.abc import Iterator
from dataclasses import replace
from fnmatch import fnmatch
from typing import cast

import cv2
import numpy as np
import torch

from appliance.capture.file import VideoFile
from appliance.frame import Image
from appliance.geometry import Box
from appliance.observation import CLASSES
from models import splits
from models.detector.photos import (
    ANIMAL,
    MIN_SURE_SCORE,
    PERSON,
    VEHICLE,
    Photo,
    as_objects,
    bed_rows,
)

TEACHER = "facebook/detr-resnet-50"
SOURCES = ("scenes", "actions")

# The whole pipeline is measured on these, so the detector sees them in neither split.
_HELD_OUT = (
    "*/cdnet2014/traffic.*",
    "*/intel/one-by-one-*",
    "*/psu/getin.*",
    "*/psu/movecam.*",
    "*/sbi2015/CAVIAR1.*",
    "*/tracking/*",
    "*/upcam/*",
)
_FRAMES_A_SCENE = 22
_FRAMES_A_CLIP = {"surveillance_fights": 2, "hmdb51": 1, "ut_interaction": 1, "arid": 1, "kth": 2}
_COCO_CLASSES = {
    "person": PERSON,
    **dict.fromkeys(("bicycle", "car", "motorcycle", "bus", "train", "truck"), VEHICLE),
    **dict.fromkeys(("bird", "cat", "dog", "horse", "sheep", "cow", "bear"), ANIMAL),
}
# The teacher often misses someone who lies on the floor, as people in these clips may.
_ON_THE_FLOOR = ("fall_floor", "fight")
_MIN_SCORE = 0.3
_TEACHER_HEIGHT_PX = 352
_MAX_KEPT_HEIGHT_PX = 360
_FOREGROUND_GREY = 25
_MIN_BLOB_PX = 40
_DARK_GREY = 50
_IMAGENET_MEAN, _IMAGENET_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def videos(source: str, split: splits.Split) -> list[tuple[splits.Labelled, int]]:
    """Each with the number of its frames to label."""
    if source == "actions":
        counts = _FRAMES_A_CLIP.items()
        return [(clip, count) for name, count in counts for clip in splits.actions(name, split)]
    return [
        (scene, _FRAMES_A_SCENE)
        for scene in splits.scenes(split)
        if not any(fnmatch(scene.path.as_posix(), pattern) for pattern in _HELD_OUT)
    ]


def _frames(video: splits.Labelled, count: int) -> Iterator[Image]:
    """In BGR, evenly spaced. Of a fall, the end, when the person is down."""
    with VideoFile(video.path) as frames:
        total = sum(1 for _ in frames)
    shares = [0.9] if video.label == "fall_floor" else (np.arange(count) + 0.5) / count
    wanted = {int(share * total) for share in shares}
    with VideoFile(video.path) as frames:
        for number, frame in zip(range(max(wanted) + 1), frames, strict=False):
            if number in wanted:
                yield frame.colour()


def _resized(picture: Image, height_px: int) -> Image:
    scale = height_px / len(picture)
    method = cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC
    return cast(Image, cv2.resize(picture, None, None, scale, scale, method))


def with_unseen_people(photo: Photo) -> Photo:
    """No part of the picture counts as free of people."""
    everywhere = as_objects([[0, 0, *photo.luma.shape[::-1], PERSON, False]])
    return replace(photo, objects=np.vstack([photo.objects, everywhere]))


def with_foreground(photos: list[Photo], index: int) -> Iterator[Photo]:
    """Background subtraction mends the teacher's misses in a scene where only one class moves.

    It is weak on thermal pictures and on cars from above. A blob that it missed becomes an unsure
    object, and an unsure vehicle that is mostly foreground becomes sure.
    """
    background = np.median([photo.luma for photo in photos], axis=0).astype(np.uint8)
    for photo in photos:
        mask = cv2.blur(cv2.absdiff(photo.luma, background), (5, 5)) > _FOREGROUND_GREY
        rows = photo.objects.tolist()
        boxes = [
            Box(left, top, right - left, bottom - top) for left, top, right, bottom, *_ in rows
        ]
        for row, box in zip(rows, boxes, strict=True):
            left, top, right, bottom = (max(round(edge), 0) for edge in row[:4])
            is_moving = mask[top:bottom, left:right].sum() > box.area / 2
            is_new = not any(r[5] and box.iou(b) > 0.2 for r, b in zip(rows, boxes, strict=True))
            row[5] = row[5] or (index == row[4] == VEHICLE and is_moving and is_new)
        for *xywh, area_px in cv2.connectedComponentsWithStats(mask.astype(np.uint8))[2][
            1:
        ].tolist():
            blob = Box(*xywh)
            found = (box for row, box in zip(rows, boxes, strict=False) if row[4] == index)
            if area_px >= _MIN_BLOB_PX and sum(map(blob.shared_area, found)) < blob.area / 4:
                rows.append([blob.left, blob.top, blob.right, blob.bottom, index, False])
        yield replace(photo, objects=as_objects(rows))


class Teacher:
    def __init__(self, dtype: torch.dtype) -> None:
        from transformers import DetrForObjectDetection

        self._dtype = dtype
        self._model = DetrForObjectDetection.from_pretrained(TEACHER).eval().to(dtype)

    def photos(self, source: str, split: splits.Split) -> Iterator[Photo]:
        for video, count in videos(source, split):
            labelled = [self._labelled(bgr) for bgr in _frames(video, count)]
            if source == "actions":
                # Every action clip shows someone, so a frame with nobody found is a miss.
                found = (photo for photo in labelled if photo.objects[:, 5].any())
                yield from map(with_unseen_people, found) if video.label in _ON_THE_FLOOR else found
            elif video.label in CLASSES:
                yield from with_foreground(labelled, CLASSES.index(video.label))
            else:
                yield from labelled

    @torch.no_grad()
    def _labelled(self, bgr: Image) -> Photo:
        rgb = _resized(bgr, _TEACHER_HEIGHT_PX)[..., ::-1] / 255
        if bgr.mean() < _DARK_GREY:
            rgb = (rgb / (np.quantile(rgb[::4, ::4], 0.99) + 0.01)).clip(0, 1) ** 0.6
        pixels = torch.from_numpy((rgb - _IMAGENET_MEAN) / _IMAGENET_DEVIATION)
        found = self._model(pixels[None].permute(0, 3, 1, 2).to(self._dtype))
        kept = _resized(bgr, min(len(bgr), _MAX_KEPT_HEIGHT_PX))
        luma = cast(Image, cv2.cvtColor(kept, cv2.COLOR_BGR2GRAY))
        scores, labels = found.logits[0].float().softmax(-1)[:, :-1].max(-1)
        boxes = found.pred_boxes[0].float().numpy() * (luma.shape[::-1] * 2)
        rows, beds = [], []
        for score, label, (x, y, width, height) in zip(scores, labels.tolist(), boxes, strict=True):
            if score < _MIN_SCORE:
                continue
            name = self._model.config.id2label[label]
            xyxy = [x - width / 2, y - height / 2, x + width / 2, y + height / 2]
            beds += bed_rows(name, xyxy, float(score))
            if (index := _COCO_CLASSES.get(name)) is not None:
                # This footage has hardly any animals: most are people, crouched or lying.
                rows.append([*xyxy, index, index != ANIMAL and bool(score >= MIN_SURE_SCORE)])
                rows += [[*xyxy, PERSON, False]] if index == ANIMAL else []
        return Photo(luma, as_objects(rows), as_objects(beds))
