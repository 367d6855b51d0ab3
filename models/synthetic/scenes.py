"""Renders labelled training clips: a random scenario, backdrop, camera and light."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import cv2
import numpy as np

from appliance.frame import Image
from appliance.geometry import Box
from models.synthetic import backdrops, objects
from models.synthetic.figures.body import Body, person
from models.synthetic.figures.painting import Light, paint
from models.synthetic.figures.routine import RATE_HZ, Routine
from models.synthetic.figures.skeleton import Array, joints, rotation
from models.synthetic.figures.view import View
from models.synthetic.ground_truth import as_puppet, labels_of
from models.synthetic.lens import with_camera_effects
from models.synthetic.nuisances import weather
from models.synthetic.people import Puppet, camouflaged, loosen, with_load
from models.synthetic.scenarios import SCENARIOS
from models.training.labels import FALL, Label, label
from models.training.store import Clip, Truth

SIZE_PX = (192, 144)
FILM_HZ = 10
_SEATED_SCENARIOS = {"stay_seated", "flop"}
# A puppet's limbs do not move by themselves, which these scenarios can do without.
_PUPPET_SCENARIOS = {
    *_SEATED_SCENARIOS,
    "fall",
    "sit",
    "stoop",
    "lie_on_floor",
    "lie_on_bed",
    "get_up",
}
_PUPPET_SHARE = 0.22
_BLURRED_SHARE = 0.15
_OVERHEAD_TILT = 65
_BARE_SHARE = 0.4
_CAMOUFLAGED_SHARE = 0.3

Renderer = Callable[[float], tuple[Image, Truth]]
Scene = tuple[str, float, Renderer]
Painter = Callable[[Image, float], Sequence[Box | None]]

_WEATHER = (weather.trees, weather.water, weather.rain, weather.snow, weather.insect, weather.web)
_WEATHER_SHARES = (0.25, 0.2, 0.15, 0.1, 0.1, 0.2)
_WEATHER_ALONE_SHARE = 0.65


def rendered(
    seed: int,
    count: int,
    backgrounds: Sequence[Image],
    cutouts: Sequence[Image],
    has_weather: bool = False,
) -> Iterator[tuple[Clip, Image]]:
    makers = partial(_people_scene, cutouts=cutouts), _traffic_scene, _object_scene
    for number in range(count):
        rng = np.random.default_rng([seed, number])
        make_scene = makers[int(rng.choice(3, p=(0.86, 0.07, 0.07)))]
        name, seconds, render = make_scene(rng, backdrops.compose(rng, backgrounds, SIZE_PX))
        times_s = (np.arange(int(seconds * FILM_HZ)) / FILM_HZ).tolist()
        drawn, truth = zip(*map(render, times_s), strict=True)
        clip = Clip(f"{name}-{seed}-{number}", "rendered", name, times_s, list(truth))
        falling = (s for s, seen in zip(times_s, truth, strict=True) if _shows_a_fall(seen))
        clip.fell_s = next(falling, math.inf)
        pictures = np.stack(drawn)
        if has_weather:
            clip, pictures = _with_weather(rng, clip, pictures)
        yield clip, with_camera_effects(rng, pictures)


def _shows_a_fall(truth: Truth) -> bool:
    return any(known[1] == FALL for _, known in truth)


def _view(rng: np.random.Generator, focus: Array, spans_m: tuple[float, float]) -> View:
    tilts = (-3, 22), (20, 60), (_OVERHEAD_TILT, 90)
    tilt = rng.uniform(*tilts[rng.choice(3, p=(0.36, 0.37, 0.27))])
    is_overhead, (min_m, max_m) = tilt >= _OVERHEAD_TILT, spans_m
    if is_overhead:
        # A ceiling is near, so people are large, and half out of the picture as often as not.
        max_m *= 0.7
    span_m = float(np.exp(rng.uniform(*np.log((min_m, max_m)))))
    distance_m = max(span_m * rng.uniform(0.65, 1.1 if is_overhead else 2.0), 1.7)
    x, z = focus[:2] + rng.normal(0, (0.2 * span_m, (0.2 if is_overhead else 0.13) * span_m))
    spot = x, rng.uniform(0.5, 1.1), z
    return View(*SIZE_PX, distance_m, tilt, span_m, spot, rng.normal(0, 4))


def _light(rng: np.random.Generator) -> Light:
    x, z = rng.normal(0, 0.45, 2)
    return Light((x, z), max(rng.uniform(-0.1, 0.45), 0), 0.6 * rng.random() ** 2)


def _furnish(rng: np.random.Generator, ground: Image, view: View, focus: Array) -> None:
    for _ in range(rng.integers(4)):
        place = focus + rng.uniform((-2.5, 1.0, 0), (2.5, 3, 360))
        name = str(rng.choice(("chair", "sofa", "bed", "desk", "cupboard")))
        objects.draw(ground, view, objects.furniture(rng, name), place)


def _foreground(rng: np.random.Generator, view: View, focus: Array) -> Image:
    """Furniture between the camera and the action; 0 where there is none."""
    layer = np.zeros(SIZE_PX[::-1], np.uint8)
    if rng.random() < 0.22:
        place = focus + np.array([rng.choice((-1, 1)) * rng.uniform(0.3, 1.1), -0.9, 0])
        objects.draw(layer, view, objects.furniture(rng, rng.choice(("low", "chair"))), place)
    return layer


def _people_scene(rng: np.random.Generator, ground: Image, cutouts: Sequence[Image]) -> Scene:
    shares = np.array(list(SCENARIOS.values()))
    make_scenario = list(SCENARIOS)[rng.choice(len(SCENARIOS), p=shares / shares.sum())]
    scenario = make_scenario(rng)
    seconds, routines = max(r.duration_s for r in scenario.routines), list(scenario.routines)
    spans_m = (2.2, 12.0) if make_scenario.__name__ in ("travel", "company") else (1.7, 6.5)
    view = _view(rng, scenario.focus, spans_m)
    if make_scenario.__name__ == "travel" and rng.random() < 0.25:
        span_m = rng.uniform(0.9, 2)
        spot = 0, rng.uniform(1.0, 1.4), 0
        view = View(*SIZE_PX, span_m * rng.uniform(1.5, 4), rng.uniform(-5, 12), span_m, spot)
    if rng.random() < 0.12:
        x, z = scenario.focus[:2] + rng.uniform((-2, 0.6), (2, 2.5))
        routines.append(
            Routine(rng, x, z, rng.choice((90, 270))).walk(seconds, rng.uniform(0.6, 1.4))
        )
    if view.tilt >= _OVERHEAD_TILT and rng.random() < _BARE_SHARE:
        backdrops.flatten(rng, ground)
    _furnish(rng, ground, view, scenario.focus)
    for name, place in scenario.furniture:
        objects.draw(ground, view, objects.furniture(rng, name), place)
    for routine in routines:
        loosen(routine)
    labels = [labels_of(one, [r for r in routines if r is not one]) for one in routines]
    if (
        len(routines) == 1
        and make_scenario.__name__ in _PUPPET_SCENARIOS
        and rng.random() < _PUPPET_SHARE
    ):
        puppet = Puppet.of(rng, cutouts[int(rng.integers(len(cutouts)))], joints(routines[0].poses))
        painter: Painter = lambda canvas, time_s: [puppet.paint(canvas, view, time_s)]  # noqa: E731
        labels = [[*map(as_puppet, labels[0])]]
    else:
        bodies = [
            _dressed(routine, make_scenario.__name__ in _SEATED_SCENARIOS) for routine in routines
        ]
        if rng.random() < _CAMOUFLAGED_SHARE:
            bodies[0] = camouflaged(bodies[0], rng, float(np.median(ground)))
        painter = _painter(rng, view, bodies)
    if make_scenario.__name__ in _SEATED_SCENARIOS and rng.random() < 0.6:
        painter = _with_screen(rng, view, scenario.focus, ground, painter)
    return (
        make_scenario.__name__,
        seconds,
        _renderer(rng, ground, view, scenario.focus, painter, labels),
    )


def _dressed(routine: Routine, is_seated: bool) -> Body:
    body = person(routine, size := routine.between(0.86, 1.08))
    has_load = routine.rng.random() < (0.5 if is_seated else 0.12)
    return with_load(body, routine, size, is_seated) if has_load else body


def _painter(rng: np.random.Generator, view: View, bodies: Sequence[Body]) -> Painter:
    light, is_blurred = _light(rng), len(bodies) < 3 and rng.random() < _BLURRED_SHARE

    def painter(canvas: Image, time_s: float) -> Sequence[Box | None]:
        if is_blurred:
            paint(earlier := canvas.copy(), view, bodies, time_s - 1 / RATE_HZ, light)
        boxes = paint(canvas, view, bodies, time_s, light)
        if is_blurred:
            cv2.addWeighted(canvas, 0.5, earlier, 0.5, 0, canvas)
        return boxes

    return painter


def _with_screen(
    rng: np.random.Generator, view: View, seat: Array, ground: Image, painter: Painter
) -> Painter:
    """Behind whoever sits there is a monitor, whose picture changes at a stroke."""
    centre, depth_m = view.project(np.array([seat[0] + rng.normal(0, 0.3), 1.05, seat[1] + 0.5]))
    half = np.array([0.3, 0.18]) * view.focal_px / depth_m
    (left, top), (right, bottom) = np.maximum([centre - half, centre + half], 0).astype(int)
    page_s, gains = rng.uniform(0.5, 2), rng.uniform(0.2, 2.2, 16)

    def with_screen(canvas: Image, time_s: float) -> Sequence[Box | None]:
        page = int(time_s / page_s)
        shown = np.roll(ground, 41 * page, (0, 1))[top:bottom, left:right]
        canvas[top:bottom, left:right] = np.minimum(shown * gains[page % len(gains)], 255)
        return painter(canvas, time_s)

    return with_screen


def _renderer(
    rng: np.random.Generator,
    ground: Image,
    view: View,
    focus: Array,
    painter: Painter,
    labels: Sequence[Sequence[Label]],
) -> Renderer:
    front = _foreground(rng, view, focus)
    covered = cv2.erode((front > 0).astype(np.uint8), np.ones((2, 2), np.uint8))

    def render(time_s: float) -> tuple[Image, Truth]:
        canvas = ground.copy()
        boxes = painter(canvas, time_s)
        cv2.copyTo(front, covered, canvas)
        moment = round(time_s * RATE_HZ)
        seen = zip(boxes, labels, strict=True)
        return canvas, [(box, own[min(moment, len(own) - 1)]) for box, own in seen if box]

    return render


def _object_scene(rng: np.random.Generator, ground: Image) -> Scene:
    seconds, focus = 3.0, np.zeros(3)
    view = _view(rng, focus, (1.7, 4.5))
    _furnish(rng, ground, view, focus)
    make = (objects.pet, objects.vacuum, objects.clutter, None)[
        rng.choice(4, p=(0.45, 0.1, 0.25, 0.2))
    ]
    if make is None:
        return "lights", seconds, _lights(rng, ground)
    labels = [[label("other", "other", "low", "thing")]]
    painter = _painter(rng, view, [make(rng, seconds)])
    return make.__name__, seconds, _renderer(rng, ground, view, focus, painter, labels)


def _lights(rng: np.random.Generator, ground: Image) -> Renderer:
    """A television, a door that swings, or a patch of sun."""
    left, top = rng.integers(10, 90, 2)
    width, height = rng.integers(20, 80), rng.integers(20, 54)
    sort, start_s, gain = rng.integers(3), rng.uniform(0.4, 1.5), rng.uniform(0.3, 1.9)
    wide, cut_s = np.tile(ground, (1, 2)), rng.uniform(0.3, 2)

    def render(time_s: float) -> tuple[Image, Truth]:
        canvas, done = ground.copy(), min(max(time_s - start_s, 0), 1)
        area = canvas[top : top + height, left : left + width]
        if sort == 0:
            shift = int(time_s // cut_s * 67 + time_s * 9) % SIZE_PX[0]
            area[:] = np.minimum(wide[:height, shift : shift + width] * gain, 255)
        elif sort == 1:
            canvas[top // 3 : top + 2 * height, left : left + int(width * 0.6 * done)] = 120 * gain
        else:
            glow = cv2.blur(np.pad(np.ones((height - 14, width - 14)), 7), (13, 13))
            area[:] = np.minimum(area * (1 + (gain - 1) * done * glow), 255)
        return canvas, []

    return render


def _traffic_scene(rng: np.random.Generator, ground: Image) -> Scene:
    seconds, heading = 2.6, rng.uniform(0, 360)
    view = _view(rng, np.zeros(3), (4.5, 32))
    along, across = (rotation(1, np.array(heading + turn))[::2, 2] for turn in (0, 90))
    speed = view.span_m * rng.uniform(0.1, 0.8)
    cars = [
        (objects.vehicle(rng), across * lane * 3.2 + along * rng.normal(0, 4 * abs(lane)))
        for lane in (0, 1, -1)[: rng.integers(1, 4)]
    ]

    def render(time_s: float) -> tuple[Image, Truth]:
        canvas = ground.copy()
        boxes: list[Box | None] = []
        for blocks, start in sorted(cars, key=lambda car: -car[1][1]):
            place = np.append(start + along * speed * (time_s - seconds / 2), heading)
            boxes.append(objects.draw(canvas, view, blocks, place))
        known = label("vehicle", "other", "low", "thing")
        return canvas, [(box, known) for box in boxes if box and box.area]

    return "traffic", seconds, render


def _with_weather(rng: np.random.Generator, clip: Clip, pictures: Image) -> tuple[Clip, Image]:
    """Adds leaves, water, rain or webs: alone, as negatives, and over people."""
    shown = pictures.astype(np.float32)
    if rng.random() < _WEATHER_ALONE_SHARE and (clear := _without_figures(clip, shown)) is not None:
        shown[:] = clear
        clip = replace(clip, label="weather", truth=[[] for _ in clip.times_s], fell_s=math.inf)
    effect = _WEATHER[rng.choice(len(_WEATHER), p=_WEATHER_SHARES)](rng, shown[0])
    from_s = rng.uniform(1, 20)
    overlaid = [effect(one, from_s + s) for one, s in zip(shown, clip.times_s, strict=True)]
    return clip, np.clip(overlaid, 0, 255).astype(np.uint8)


def _without_figures(clip: Clip, pictures: np.ndarray) -> np.ndarray | None:
    """The larger side of the first picture that has nobody in it, and its mirror image."""
    width, boxes = pictures.shape[2], [box for box, _ in clip.truth[0] or ()]
    left = int(width * min((box.left for box in boxes), default=1))
    right = int(width * max((box.right for box in boxes), default=1)) + 1
    side = pictures[0, :, :left] if left > width - right else pictures[0, :, right:]
    if side.shape[1] < width // 3:
        return None
    return np.pad(side, ((0, 0), (0, width - side.shape[1])), "symmetric")
