"""Dynamic backgrounds and weather: leaves, water, rain, snow, insects and webs."""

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


def trees(rng: Generator, scene: Picture) -> Effect:
    """A crown of leaves in a top corner, in a gusty wind that blows from the start."""
    side, width, height = rng.choice([0.1, 0.9]), rng.uniform(0.2, 0.4), rng.uniform(0.3, 0.5)
    return _foliage(rng, glow(scene.shape, side, 0.15, width, height), (0.006, 0.02), 0.4)


def gale(rng: Generator, scene: Picture) -> Effect:
    """A tree over about half of the picture, with gaps. It sways thrice as far, in hard gusts."""
    crown = glow(scene.shape, rng.uniform(0.3, 0.7), rng.uniform(0.2, 0.5), 0.75, 0.9)
    return _foliage(rng, np.minimum(crown, 0.48), (0.025, 0.05), 0.8)


def _foliage(
    rng: Generator, crown: Picture, reach_range: tuple[float, float], gustiness: float
) -> Effect:
    """`crown` is the density of leaves, from 0 to 1. Their reach is in picture heights."""
    shape, height = crown.shape, crown.shape[0]
    leaves = blotches(rng, shape, rng.uniform(25, 60)) + blotches(rng, shape, 9)
    opacity = np.clip(3 * (leaves + 5 * crown - 2.5), 0, 1) * (crown > 0.15)
    shade = float(rng.uniform(40, 110)) + 22 * blotches(rng, shape, 50)
    layers = cv2.merge([opacity, shade])
    boughs = [(blotches(rng, shape, 3), wobble(rng, 0.2, 1.2)) for _ in range(3)]
    gusts, reach = wobble(rng, 0.05, 0.15), float(rng.uniform(*reach_range)) * height
    columns, rows = grid(shape)

    def effect(picture: Picture, time_s: float) -> Picture:
        wind = reach * (1 + gustiness * gusts(time_s))
        first, second, third = (bough * (wind * sway(time_s)) for bough, sway in boughs)
        moved = cv2.remap(layers, columns + first + second, rows + third / 2, cv2.INTER_LINEAR)
        return alpha_blend(picture, moved[..., 0], moved[..., 1])

    return effect


def water(rng: Generator, scene: Picture) -> Effect:
    """Ripples that run across the bottom of the picture and glint, from the start."""
    shape = height, width = scene.shape
    columns, rows = grid(shape)
    wet = np.clip((rows / height - float(rng.uniform(0.5, 0.7))) * 20, 0, 1)
    fineness, depth = rng.uniform(30, 70), float(rng.uniform(10, 25))
    waves = [cv2.resize(blotches(rng, (height, width // 4), fineness), shape[::-1]) for _ in "ab"]
    speeds = rng.uniform(0.02, 0.08, 2) * height * (1, -1)

    def effect(picture: Picture, time_s: float) -> Picture:
        first, second = (
            np.roll(wave, (round(speed * time_s / 2), round(speed * time_s)), (0, 1))
            for wave, speed in zip(waves, speeds, strict=True)
        )
        swell = wet * (first + second)
        bent = cv2.remap(picture, columns + swell, rows + swell, cv2.INTER_LINEAR, None, 1)
        lit: Picture = bent + 0.7 * depth * swell + 60 * np.maximum(swell - 2.5, 0)
        return lit

    return effect


def rain(rng: Generator, scene: Picture) -> Effect:
    height, width = scene.shape
    drops, slant, brightness = rng.integers(60, 300), rng.uniform(-0.3, 0.3), rng.uniform(0.3, 0.7)

    def effect(picture: Picture, time_s: float) -> Picture:
        streaks = np.zeros(scene.shape, np.uint8)
        for x, y, near in rng.random((round(drops * ramp(time_s, 1)), 3)):
            length = height * (0.04 + 0.2 * near**3)
            start = round(x * width), round(y * height)
            end = round(start[0] + slant * length), round(start[1] + length)
            thickness = max(round(height * 0.012 * near**6), 1)
            cv2.line(streaks, start, end, (255 * brightness * (0.4 + 0.6 * near),), thickness)
        return alpha_blend(picture, cv2.blur(streaks, (2, 2)) / np.float32(255), 230)

    return effect


def snow(rng: Generator, scene: Picture) -> Effect:
    """Flakes that drift down, the near ones larger and faster."""
    height, width = scene.shape
    count = rng.integers(60, 300)
    across, down, near = rng.random((3, count))
    speeds = rng.uniform(0.25, 0.6) * (0.5 + 2 * near**3)
    wind, flutter = rng.uniform(-0.4, 0.4), rng.uniform(0, 6, count)

    def effect(picture: Picture, time_s: float) -> Picture:
        flakes = np.zeros(scene.shape, np.uint8)
        ys = speeds * time_s - down
        xs = across + wind * ys + 0.01 * np.sin(3 * time_s + flutter)
        for x, y, size, speed in zip(xs, ys, near, speeds, strict=True):
            if y > 0:
                start = round(x % 1 * width), round(y % 1 * height)
                end = start[0], start[1] + round(speed * height / 50)
                cv2.line(flakes, start, end, (200,), max(round(height * 0.02 * size**5), 1))
        return alpha_blend(picture, cv2.blur(flakes, (3, 3)) / np.float32(255), 240)

    return effect


def insect(rng: Generator, scene: Picture) -> Effect:
    """Out of focus, as anything at the lens is: it darts about, or crawls over the glass."""
    crawls = rng.random() < 0.4
    rates = (0.03, 0.2) if crawls else (0.3, 1.5)
    across, down, beat = wobble(rng, *rates), wobble(rng, *rates), wobble(rng, 3, 7)
    size = rng.uniform(0.06, 0.16) if crawls else rng.uniform(0.025, 0.08)
    level = float(rng.choice([15, 250]))

    def effect(picture: Picture, time_s: float) -> Picture:
        x, y = 0.5 + 0.5 * across(time_s), 0.5 + 0.5 * down(time_s)
        span = size * (1 + (0.05 if crawls else 0.3) * beat(time_s))
        body = np.minimum(1.3 * glow(scene.shape, x, y, 0.75 * span, size), 0.85)
        return alpha_blend(picture, body * ramp(time_s, 0.3), level)

    return effect


def web(rng: Generator, scene: Picture) -> Effect:
    """Lit threads that tremble before the lens, from the start."""
    height, width = scene.shape
    ends = rng.random((rng.integers(2, 7), 2))
    sways = [wobble(rng, 0.3, 2.5) for _ in ends]
    reach, brightness = rng.uniform(0.01, 0.04), rng.uniform(100, 220)
    thickness = max(round(height * rng.uniform(0.005, 0.02)), 1)
    along = np.linspace(0, 1, 12)

    def effect(picture: Picture, time_s: float) -> Picture:
        threads = np.zeros(scene.shape, np.uint8)
        for (top, bottom), sway in zip(ends, sways, strict=True):
            xs = top + (bottom - top) * along + reach * sway(time_s) * np.sin(np.pi * along)
            points = np.column_stack([xs * width, along * height]).astype(np.int32)
            cv2.polylines(threads, [points], False, (brightness,), thickness)
        return alpha_blend(picture, cv2.blur(threads, (thickness + 2,) * 2) / np.float32(255), 245)

    return effect
