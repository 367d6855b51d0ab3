from appliance.config import CameraSettings
from appliance.frame import Frame
from appliance.geometry import Box
from appliance.observation import Observation, Track
from appliance.rules.lifecycle import EventLifecycle
from appliance.rules.presence import PresenceRule

BOX = Box(0.4, 0.4, 0.1, 0.3)


def told(in_view, seconds, stops_s=float("inf")):
    """`in_view` gives the kind and score of each track at a time."""
    rule, lifecycle, events = PresenceRule(), EventLifecycle(CameraSettings.defaults()), []
    for time_s in (step / 10 for step in range(10 * seconds)):
        moved_s = min(time_s, stops_s)
        tracks = tuple(
            Track(n, BOX, (0, 0), 0, moved_s, moved_s, BOX, kind=kind, kind_score=score)
            for n, (kind, score) in enumerate(in_view(time_s))
        )
        report = rule.observe(Observation(Frame(None, time_s, None), None, tracks, {}, None))
        events += lifecycle.update(report.findings, time_s, None)
    return [(event.label, event.phase, round(event.time_s)) for event in events]


def test_each_kind_is_one_event_however_many_are_in_view():
    crowd = [("person", 0.9), ("vehicle", 0.9), ("person", 0.9), ("other", 0.9)]
    assert told(lambda time_s: crowd[: 4 - int(time_s)] if time_s < 4 else [], 10) == [
        ("person", "start", 0),
        ("vehicle", "start", 0),
        ("vehicle", "end", 6),
        ("person", "end", 7),
    ]


def test_an_animal_has_its_own_event():
    events = told(lambda time_s: [("animal", 0.9)] * 2 if time_s < 2 else [], 10)
    assert events == [("animal", "start", 0), ("animal", "end", 5)]


def test_kind_that_lasts_one_frame_is_not_announced():
    glimpsed = told(lambda time_s: [("vehicle" if time_s < 0.1 else "person", 0.9)], 3)
    assert glimpsed == [("person", "start", 0)]


def test_parked_vehicle_stops_counting_but_a_still_person_does_not():
    events = told(lambda _: [("person", 0.9), ("vehicle", 0.9)], 100, stops_s=5)
    assert events[2:] == [("vehicle", "end", 38)]
