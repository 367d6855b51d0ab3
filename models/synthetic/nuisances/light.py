"""Illumination and exposure changes."""

import cv2
import numpy as np
from numpy.random import Generator

from models.synthetic.nuisances.effect import (
    Effect,
    Picture,
    alpha_blend,
    blotches,
    glow,
    grid,
    ramp,
    wobble,
)


def clouds(rng: Generator, scene: Picture) -> Effect:
    """Shadows that cross the scene, and take more from sunlit parts than from shaded ones."""
    height, width = scene.shape
    sky: Picture = np.clip(0.5 + blotches(rng, (height, 8 * width), rng.uniform(1, 3)), 0, 1)
    sky = cv2.blur(sky, (height // 10,) * 2)
    speed = rng.uniform(0.05, 0.25) * width
    sunlit = float(rng.uniform(0.25, 0.5)) * np.clip(scene / scene.mean(), 0.5, 1.2)

    def effect(picture: Picture, time_s: float) -> Picture:
        left = round(speed * max(time_s, 0)) % (7 * width)
        shaded: Picture = picture * (1 - sunlit * sky[:, left : left + width] * ramp(time_s, 2))
        return shaded

    return effect


def switch(rng: Generator, scene: Picture) -> Effect:
    """A lamp goes on and off. It lights the scene unevenly, and casts shadows of its own."""
    pool = glow(scene.shape, rng.random(), 0.6 * rng.random(), *rng.uniform(0.3, 0.8, 2))
    shadows = np.clip(6 * (blotches(rng, scene.shape, 4) - 0.9), 0, 1)
    ambient = float(rng.uniform(0.15, 0.6))
    lamp = (1.15 - ambient) * (0.4 + 0.7 * pool) * (1 - float(rng.uniform(0, 0.5)) * shadows)
    period_s, rise_s = rng.uniform(5, 9), rng.choice([0.01, 0.2, 0.6])
    starts_on = rng.random() < 0.5

    def effect(picture: Picture, time_s: float) -> Picture:
        flips, since_s = divmod(time_s, period_s)
        level = ramp(since_s, rise_s) if time_s >= 0 else 0.0
        level = 1 - level if (time_s >= 0 and flips % 2) != starts_on else level
        lit: Picture = picture * (ambient + level * lamp)
        return lit

    return effect


def infrared(rng: Generator, scene: Picture) -> Effect:
    """The filter flips, there and back: each material takes a new shade, under a spot of light."""
    materials = cv2.medianBlur(scene.astype(np.uint8), 5) / 32 + blotches(rng, scene.shape, 3)
    shades = rng.uniform(0.55, 1.6, 16).astype(np.float32)[materials.astype(int) % 16]
    beam = 0.35 + 0.8 * glow(scene.shape, 0.5, 0.6, *rng.uniform(0.35, 0.7, 2))
    response = cv2.blur(shades, (3, 3)) * beam
    period_s, blink_s = rng.uniform(7, 12), rng.choice([0, 0.15, 0.4])
    overshoot = float(rng.uniform(-0.5, 0.8))

    def effect(picture: Picture, time_s: float) -> Picture:
        if time_s < 0:
            return picture
        flips, since_s = divmod(time_s, period_s)
        gain = 0.1 if since_s < blink_s else 1 + overshoot * float(np.exp(-since_s / 0.6))
        seen: Picture = gain * (picture if flips % 2 else 20 + picture * response)
        return seen

    return effect


def exposure(rng: Generator, scene: Picture) -> Effect:
    """It hunts, smoothly or in steps, and bends the tone curve as it does."""
    hunt, depth = wobble(rng, 0.15, 1.2), rng.uniform(0.15, 0.45)
    step_s, bend = rng.choice([0.01, 0.3, 1.0]), rng.uniform(0, 0.3)

    def effect(picture: Picture, time_s: float) -> Picture:
        stops = float(depth * hunt(time_s // step_s * step_s) * ramp(time_s, 0.3))
        curved = cv2.pow(np.maximum(picture, 0) / 255, 1 - bend * stops)
        return curved * float(255 * np.exp(stops))

    return effect


def headlights(rng: Generator, scene: Picture) -> Effect:
    """At night, a beam from a car out of view sweeps over the scene every few seconds."""
    columns, rows = grid(scene.shape)
    height, width = scene.shape
    bearing = np.arctan2(columns - float(rng.random()) * width, 1.6 * height - rows)
    spread, power = float(rng.uniform(0.06, 0.22)), float(rng.uniform(0.6, 1.4))
    night, sweep_s, way = float(rng.uniform(0.2, 0.4)), rng.uniform(1.5, 4), rng.choice([-1, 1])
    reach = np.clip(rows / height + 0.3, 0, 1)

    def effect(picture: Picture, time_s: float) -> Picture:
        aim = float(way * (2.6 * ramp(max(time_s, 0) % (sweep_s + 1.5), sweep_s) - 1.3))
        beam = reach * np.exp(-np.square(np.square((bearing - aim) / spread)))
        return alpha_blend(picture * (night + power * beam), 0.08 * beam, 255)

    return effect
