"""Faults of the camera and of its stream."""

import cv2
import numpy as np
from numpy.random import Generator

from models.synthetic.nuisances.effect import Effect, Picture, blotches, ramp, wobble


def night_noise(rng: Generator, scene: Picture) -> Effect:
    """A dark picture whose gain jumps, with fine grain, coarse grain and banding."""
    night, grain = float(rng.uniform(0.3, 0.55)), float(rng.uniform(6, 16))
    height = scene.shape[0]

    def effect(picture: Picture, time_s: float) -> Picture:
        noise = blotches(rng, scene.shape, height / 1.5) + 0.35 * blotches(rng, scene.shape, 50)
        noise += 0.15 * rng.standard_normal((height, 1), np.float32)
        noisy: Picture = picture * night + grain * (0.2 + 0.8 * ramp(time_s, 0.2)) * noise
        return noisy

    return effect


def shake(rng: Generator, scene: Picture) -> Effect:
    """Gusts rock the pole."""
    height, width = scene.shape
    across, down, roll = (wobble(rng, 0.7, 5) for _ in range(3))
    gusts, reach = wobble(rng, 0.08, 0.25), rng.uniform(0.005, 0.025) * height

    def effect(picture: Picture, time_s: float) -> Picture:
        force = reach * ramp(time_s, 0.2) * max(0.7 + 0.6 * gusts(time_s), 0)
        turn = cv2.getRotationMatrix2D(
            (width / 2, height / 2), 20 * force / height * roll(time_s), 1
        )
        turn[:, 2] += force * across(time_s), force * down(time_s)
        return cv2.warpAffine(picture, turn, (width, height), borderMode=cv2.BORDER_REFLECT)

    return effect


def key_frame_pulse(rng: Generator, scene: Picture) -> Effect:
    """A starved encoder: each key frame comes blocky and soft, and the picture then recovers."""
    height, width = scene.shape
    period_s, depth = rng.choice([1, 2, 4]), float(rng.uniform(2, 6))
    block = max(height // int(rng.choice([22, 45])), 1)
    errors = rng.standard_normal((7, height // block, width // block), np.float32)
    lift = float(rng.uniform(-6, 6))

    def effect(picture: Picture, time_s: float) -> Picture:
        if time_s < 0:
            return picture
        count, since_s = divmod(time_s, period_s)
        blocks = cv2.resize(errors[int(count) % 7], (width, height), None, 0, 0, cv2.INTER_NEAREST)
        damage = cv2.blur(picture, (5, 5)) - picture + depth * blocks + lift
        pulsed: Picture = picture + damage * float(np.exp(-3 * since_s / period_s))
        return pulsed

    return effect


def refocus(rng: Generator, scene: Picture) -> Effect:
    """The lens hunts every few seconds, and the picture breathes as it does."""
    height, width = scene.shape
    period_s, hunt_s = rng.uniform(3, 6), rng.uniform(0.7, 2.5)
    blur, breath = rng.uniform(0.006, 0.02) * height, rng.uniform(0, 0.025)

    def effect(picture: Picture, time_s: float) -> Picture:
        out = abs(np.sin(2 * np.pi * ramp(max(time_s, 0) % period_s, hunt_s)))
        if out < 0.05:
            return picture
        zoom = cv2.getRotationMatrix2D((width / 2, height / 2), 0, 1 + breath * out)
        return cv2.GaussianBlur(cv2.warpAffine(picture, zoom, (width, height)), (0, 0), blur * out)

    return effect


def packet_loss(rng: Generator, scene: Picture) -> Effect:
    """Until the next key frame, a band is smeared downward, grey, or made of misplaced blocks."""
    height, width = scene.shape
    period_s, block = rng.uniform(2.5, 5), height // 22
    losses = rng.random((16, 4))

    def effect(picture: Picture, time_s: float) -> Picture:
        count, since_s = divmod(time_s, period_s)
        place, length, kind, depth = losses[int(count) % 16]
        if time_s < 0 or since_s > 0.2 + 1.8 * length:
            return picture
        top = block * int(3 + 16 * place)
        damaged = picture.copy()
        if kind < 0.5:
            damaged[top:] = picture[top]
        elif kind < 0.65:
            damaged[top:] = 128 + picture[top:] - scene[top:]
        else:
            band = slice(top, top + block * int(1 + 5 * depth))
            slips = np.random.default_rng(int(count)).integers(-block, block, width // block + 1)
            sources = np.arange(width) + np.repeat(slips, block)[:width]
            damaged[band] = picture[band][:, np.clip(sources, 0, width - 1)]
        return damaged

    return effect


def clock(rng: Generator, scene: Picture) -> Effect:
    """Burnt-in digits, from the start; some cameras show hundredths."""
    height, width = scene.shape
    scale = rng.uniform(0.03, 0.07) * height / 22
    corner = round(width * rng.choice([0.02, 0.4])), round(height * rng.choice([0.09, 0.96]))
    start_s, hundredths = 3590 - rng.integers(0, 8), rng.random() < 0.3

    def effect(picture: Picture, time_s: float) -> Picture:
        minutes, seconds = divmod(start_s + time_s, 60)
        text = f"{9 + minutes // 60:02.0f}:{minutes % 60:02.0f}:{seconds:05.2f}"
        stamped = np.clip(picture, 0, 255).astype(np.uint8)
        for level, thickness in ((0, 2 + round(3 * scale)), (255, 1 + round(scale))):
            shown = text if hundredths else text[:-3]
            cv2.putText(
                stamped, shown, corner, cv2.FONT_HERSHEY_SIMPLEX, scale, (level,), thickness
            )
        return stamped.astype(np.float32)

    return effect
