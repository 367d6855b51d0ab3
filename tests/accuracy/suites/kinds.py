"""Whether `presence` tells people, vehicles and animals apart. The detector saw none of this.

What is in each clip is model-labelled. The `falls` suite counts wrong kinds in Le2i.
"""

from collections.abc import Mapping

from appliance.geometry import Box
from models.footage import SCENES
from tests.accuracy.analysis import Analysis, analyze_each
from tests.accuracy.copies import Cut
from tests.accuracy.figure import Figure, faults

ANIMALS = ("cat", "rabbit_infrared", "deer_1", "deer_2", "deer_fog_infrared")
ROADS = ("cdnet2014/traffic", "psu/movecam")
INDOORS = ("sbi2015/CAVIAR1",)
GETIN = "psu/getin"
# Someone gets into the car, which then drives off to the right through here.
CARS_WAY = Box(0.3, 0.45, 0.7, 0.3)
QUICK_S = 10.0


def measure(quick: bool) -> list[Figure]:
    animals = [f"animals/{name}" for name in ANIMALS[: 2 if quick else None]]
    videos = {name: SCENES / f"{name}.mp4" for name in (*animals, *ROADS, *INDOORS, GETIN)}
    if quick:
        videos |= {name: Cut(videos[name], to_s=QUICK_S).file() for name in (ROADS[0], *INDOORS)}
    results = analyze_each(videos)
    unseen = [name for name in animals if not results[name].started("presence", "animal")]
    cars = results[GETIN].started("presence", "vehicle")
    is_car_found = any(Box(*event["box"]).shared_area(CARS_WAY) for event in cars)
    return [
        _wrong("animal clips with a person", {name: results[name] for name in animals}, "person"),
        faults("animal clips with no animal", unseen, len(animals)),
        _wrong("empty roads with a person", {name: results[name] for name in ROADS}, "person"),
        _wrong("indoor scenes with a vehicle", {n: results[n] for n in INDOORS}, "vehicle"),
        Figure("the car in psu/getin is missed", int(not is_car_found)),
    ]


def _wrong(name: str, results: Mapping[str, Analysis], kind: str) -> Figure:
    found = [each for clip, one in results.items() for each in one.first(clip, "presence", kind)]
    return faults(name, found, len(results))
