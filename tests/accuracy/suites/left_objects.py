"""Bags that are set down are found, and people who stand still are not taken for them."""

from appliance.geometry import Box
from models.footage import SCENES
from tests.accuracy.analysis import analyze
from tests.accuracy.figure import Figure

# Where each bag lies, model-labelled from stills. The other clips show people who stand.
BAGS = {
    "sbi2015/HallAndMonitor": Box(0.29, 0.53, 0.11, 0.12),
    "aboda/video4": Box(0.61, 0.77, 0.1, 0.12),
}
STANDING = ("cdnet2014/office", "intel/one-by-one-person-detection", "sbi2015/CAVIAR1")
ZONE = {"polygon": [[0, 0], [1, 0], [1, 1], [0, 1]], "left_object": 3}


def measure(quick: bool) -> list[Figure]:
    videos = {name: SCENES / f"{name}.mp4" for name in (*BAGS, *STANDING[: 1 if quick else None])}
    results = analyze(list(videos.values()), {"zones": {"all": ZONE}})
    found, others = set(), []
    for name, video in videos.items():
        for event in results[video].started("left_object"):
            box, bag = Box(*event["box"]), BAGS.get(name)
            if bag and name not in found and box.shared_area(bag) > box.area / 2:
                found.add(name)
            else:
                others.append(f"{video.stem} at {event['offset']:.0f} s")
    return [
        Figure("left bags found", len(found), detail=f"of {len(BAGS)}"),
        Figure("other left_object events", len(others), detail="; ".join(others)),
    ]
