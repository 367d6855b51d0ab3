"""Rendered people in a plain room, and the real pipeline to watch them."""

from datetime import timezone

import cv2
import numpy as np

from appliance.accelerators.cpu import Cpu
from appliance.camera_pipeline import CameraPipeline
from appliance.config import CameraSettings
from appliance.frame import Frame
from appliance.geometry import Box
from appliance.inference.crops import Picture, compose, cut_all, lagged
from appliance.inference.heads import Heads
from appliance.inference.model import describe
from appliance.inference.trajectory import FEATURES, Trajectory
from models.synthetic.figures import falls
from models.synthetic.figures.body import person
from models.synthetic.figures.painting import paint
from models.synthetic.figures.routine import Routine
from models.synthetic.figures.view import View

FPS = 10
VIEW = View(256, 192, distance_m=5.0, tilt=20.0, span_m=3.6)


def room(view=VIEW):
    patches = np.random.default_rng(0).integers(170, 225, (6, 8)).astype(np.uint8)
    return cv2.resize(patches, (view.width_px, view.height_px), interpolation=cv2.INTER_NEAREST)


def enter(seed=0):
    """Someone who walks in from the left, as far as the middle."""
    return Routine(np.random.default_rng(seed), x=-3.2, heading=90).rest(0.5).walk(2.4)


def fallen(seed=0, way="forward", lying_s=3.0):
    return falls.fall(enter(seed), way).rest(lying_s, 0)


def film(*routines, view=VIEW):
    ground, bodies = room(view), [person(routine) for routine in routines]
    pictures = []
    for number in range(round(max(routine.duration_s for routine in routines) * FPS)):
        pictures.append(ground.copy())
        paint(pictures[-1], view, bodies, number / FPS)
    return pictures


def frames(pictures, start_s=0.0, fps=FPS):
    return [Frame(luma, start_s + n / fps, luma.copy) for n, luma in enumerate(pictures)]


def crops(pictures):
    """The network's input for the middle of the picture, five a second."""
    trajectory, buffered = Trajectory(), [Picture.of(frame) for frame in frames(pictures)]
    trajectory.add(0, Box(0.3, 0.2, 0.4, 0.6), buffered[0].aspect)
    times_s, size_px = [picture.time_s for picture in buffered], describe().crop_px
    return np.stack(
        [
            compose(
                cut_all([buffered[n] for n in lagged(times_s, now)], trajectory.window(0), size_px)
            )
            for now in range(0, len(buffered), 2)
        ]
    )


def streamed(accelerator, clip):
    state, embeddings = None, []
    for crop in clip:
        embedding, state = accelerator.infer(crop, state)
        embeddings.append(embedding)
    return np.stack(embeddings)


def actions(embeddings):
    no_features = np.zeros((len(embeddings), len(FEATURES)), np.float32)
    return np.array([one.actions for one in Heads.shipped().predict_run(embeddings, no_features)])


def pipeline(**settings):
    camera = CameraSettings(source="webcam", events=["action"], **settings)
    return CameraPipeline(camera, Cpu(), timezone.utc, None).pipeline


def watch(pipeline, clip):
    return [event for frame in clip for event in pipeline.step(frame).events]
