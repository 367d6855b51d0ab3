"""A nuisance over an empty real scene, and then someone who walks through it."""

import itertools
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import av
import cv2
import numpy as np

from appliance.capture.file import VideoFile
from appliance.frame import Image
from appliance.geometry import Box
from models.synthetic.nuisances import NUISANCES
from models.synthetic.nuisances.effect import Picture
from models.synthetic.nuisances.walker import Walker

HEIGHT_PX = 288
RATE = 15
ONSET_S = 3.0
WALK_FROM_S = 20.0
WALK_S = 5.0
SENSOR_NOISE = 1.5


def empty_scene(video: Path) -> Picture:
    """The median of a clip's frames, in which nobody is left."""
    with VideoFile(video) as frames:
        some = [frame.luma.copy() for frame in itertools.islice(frames, 0, 560, 14)]
    height, width = some[0].shape
    size = 2 * round(HEIGHT_PX * width / height / 2), HEIGHT_PX
    median: Picture = np.median(some, axis=0).astype(np.float32)
    return cv2.resize(median, size)


@dataclass
class Clip:
    scene: Picture
    nuisance: str
    seed: int
    walk_from_s: float = WALK_FROM_S
    truth: list[Box | None] = field(default_factory=list)
    """Once rendered: where the walker is in each frame."""

    def pictures(self) -> Iterator[Image]:
        rng = np.random.default_rng([self.seed, zlib.crc32(self.nuisance.encode())])
        effect = NUISANCES[self.nuisance](rng, self.scene)
        coat = rng.choice([rng.uniform(20, 60), rng.uniform(170, 220)])
        walker = Walker(rng.uniform(0.2, 0.45), coat, rng.uniform(20, 60))
        near, far = rng.uniform(0.55, 0.95, 2)
        leftward = rng.random() < 0.5
        grain = SENSOR_NOISE * rng.standard_normal((2 * len(self.scene), self.scene.shape[1]), "f4")
        self.truth = []
        for index in range(round((self.walk_from_s + WALK_S) * RATE)):
            picture, box = self.scene.copy(), None
            way = (index / RATE - self.walk_from_s) / WALK_S
            if way >= 0:
                x = 1.1 * (1 - way if leftward else way) - 0.05
                box = walker.draw(picture, (x, near + (far - near) * way))
            self.truth.append(box)
            picture = effect(picture, index / RATE - ONSET_S)
            picture = picture + grain[rng.integers(len(picture)) :][: len(picture)]
            yield np.clip(picture, 0, 255).astype(np.uint8)


def write_video(
    path: Path, pictures: Iterable[Image], rate: int = RATE, options: dict[str, str] | None = None
) -> None:
    """Grey H.264. Without x264 `options` it is coded as by a camera, with a key frame every 2 s."""
    options = options or {"preset": "superfast", "crf": "25", "g": str(2 * rate)}
    with av.open(path, "w", "mp4") as container:
        stream = container.add_stream("libx264", rate, options | {"threads": "1"})
        for index, picture in enumerate(pictures):
            if index == 0:
                stream.height, stream.width = picture.shape
            planes = np.vstack([picture, np.full_like(picture[::2], 128)])
            container.mux(stream.encode(av.VideoFrame.from_ndarray(planes, "yuv420p")))
        container.mux(stream.encode())
