from collections import defaultdict
from dataclasses import replace
from datetime import datetime, timezone

import pytest
from hypothesis import given
from hypothesis import strategies as st

from appliance.config import CameraSettings
from appliance.geometry import Box
from appliance.rules.base import Finding
from appliance.rules.lifecycle import EventLifecycle

LEFT, RIGHT = Box(0.1, 0.2, 0.1, 0.3), Box(0.7, 0.2, 0.1, 0.3)
ZONES = {
    "left": {"polygon": [[0, 0], [0.5, 0], [0.5, 1], [0, 1]]},
    "right": {"polygon": [[0.5, 0], [1, 0], [1, 1], [0.5, 1]]},
}
NOON = datetime(2027, 1, 4, 12, tzinfo=timezone.utc)


def lifecycle_with(**settings):
    return EventLifecycle(
        CameraSettings.model_validate({"source": "webcam", "zones": ZONES, **settings})
    )


def finding(event_type="action", label="fight", score=0.5, box=LEFT, **more):
    return Finding(event_type, label, label, 0.0, score, f"scored {score}", box=box, **more)


def play(lifecycle, steps, local_time=None):
    return [
        e for time_s, found in enumerate(steps) for e in lifecycle.update(found, time_s, local_time)
    ]


def test_end_carries_peak_score_last_box_and_every_zone():
    steps = [[finding()], [finding(score=0.9)], [finding(score=0.2, box=RIGHT)], []]
    start, end = play(lifecycle_with(), steps)
    assert (start.score, start.box, start.zones) == (0.5, LEFT, ("left",))
    assert (end.id, end.score, end.box, end.zones) == (start.id, 0.9, RIGHT, ("left", "right"))
    assert end.ended == "resolved"


def test_gap_shorter_than_the_release_does_not_split_an_event():
    found = [finding(release_s=2, if_gone="lost")]
    events = play(lifecycle_with(), [found, [], [], found, [], [], []])
    assert [(event.time_s, event.ended) for event in events] == [(0, None), (6, "lost")]


def test_finding_that_is_never_confirmed_says_nothing():
    assert play(lifecycle_with(), [[finding(confirm_s=2)]] * 2 + [[]]) == []


def test_excluded_action_starts_only_outside_its_zone():
    zones = ZONES | {"left": ZONES["left"] | {"exclude": ["fight"]}}
    (start,) = play(lifecycle_with(zones=zones), [[finding()], [finding(box=RIGHT)], [finding()]])
    assert start.time_s == 1


@pytest.mark.parametrize("by_schedule", [True, False])
def test_disarmed_camera_keeps_only_falls_inactivity_tamper_and_crossings(by_schedule):
    kept = [
        finding("action", "fall"),
        finding("inactivity", "left"),
        finding("tamper", "covered"),
        finding("crossing", "gate", role="once"),
    ]
    dropped = [finding(), finding("presence", "person"), finding("intrusion", "left")]
    lifecycle = lifecycle_with(schedule=["mon 11:00-13:00"])
    assert len(lifecycle.update(kept + dropped, 0, NOON)) == 7
    lifecycle.armed_by_command = by_schedule
    events = lifecycle.update(kept + dropped, 1, NOON.replace(hour=14) if by_schedule else NOON)
    assert [(event.type, event.ended) for event in events] == [
        ("crossing", None),
        *((each.type, "disarmed") for each in dropped),
    ]


FINDINGS = st.builds(
    lambda label, **more: replace(finding(label=label), **more),
    label=st.sampled_from(["fall", "fight"]),
    score=st.floats(-1, 2),
    since_s=st.floats(0, 40),
    role=st.sampled_from(["start", "sustain", "resolve"]),
    confirm_s=st.sampled_from([0, 2]),
    release_s=st.sampled_from([0, 3]),
)


@given(st.lists(st.tuples(st.lists(FINDINGS, max_size=3), st.booleans()), max_size=30))
def test_every_start_has_exactly_one_end(steps):
    lifecycle, events = lifecycle_with(), []
    for time_s, (findings, lifecycle.armed_by_command) in enumerate(steps):
        events += lifecycle.update(findings, time_s, None)
    by_id = defaultdict(list)
    for event in events + lifecycle.interrupt("eof", len(steps)):
        by_id[event.id].append(event)
    for start, end in by_id.values():
        assert (start.phase, end.phase) == ("start", "end")
        assert start.start_s == end.start_s <= start.time_s <= end.time_s
        assert 0 <= start.score <= end.score <= 1


def test_dismissed_event_starts_again_only_after_its_cause_has_ended():
    lifecycle = lifecycle_with()
    (start,) = play(lifecycle, [[finding()]])
    assert lifecycle.dismiss("another", 0) == []
    (end,) = lifecycle.dismiss(start.id, 0)
    assert (end.id, end.ended) == (start.id, "dismissed")
    assert lifecycle.dismiss(start.id, 0) == lifecycle.interrupt("offline", 0) == []
    (again,) = play(lifecycle, [[finding()]] * 5 + [[], [finding()]])
    assert (again.phase, again.time_s) == ("start", 6)


def test_second_fall_of_someone_whose_first_was_dismissed_is_an_event():
    lifecycle, fall = lifecycle_with(), finding(label="fall")
    (start,) = play(lifecycle, [[fall]])
    lifecycle.dismiss(start.id, 0)
    steps = [[fall], [replace(fall, role="resume")], [replace(fall, since_s=1.5)]]
    (again,) = play(lifecycle, steps)
    assert (again.phase, again.start_s) == ("start", 1.5)
