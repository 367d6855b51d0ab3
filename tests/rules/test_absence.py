import json
from dataclasses import replace
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from appliance.config import CameraSettings
from appliance.frame import Frame
from appliance.geometry import Box
from appliance.observation import Hints, Motion, Observation, Track
from appliance.rules.absence import AbsenceRule
from appliance.rules.lifecycle import EventLifecycle
from appliance.schedule import Window
from appliance.state.camera_state import AttendanceStore
from tests.support.mosquitto import eventually

BERLIN = ZoneInfo("Europe/Berlin")
ENTRY = "6:00 - 7:00"
DARK = np.zeros((48, 64), np.uint8)
ROOM = DARK.copy()
ROOM[:, :32] = np.random.default_rng(0).integers(0, 255, (48, 32))
BODY = Box(0.1, 0.3, 0.15, 0.5)
WALK = [replace(BODY, left=0.1 + 0.1 * step) for step in range(4)]


def at(clock, day="2027-01-04"):
    return datetime.fromisoformat(f"{day}T{clock}").replace(tzinfo=BERLIN).timestamp()


class Kitchen:
    def __init__(self, now_s, entries=(ENTRY,), attendance=None):
        self.now_s, self.rule = now_s, AbsenceRule(attendance)
        self.lifecycle = EventLifecycle(CameraSettings.defaults())
        self.lifecycle.armed_by_command = False
        self.configure(entries)

    def configure(self, entries):
        settings = CameraSettings.model_validate({"source": "webcam", "absence": list(entries)})
        self.rule.configure(settings.absence)
        return self.lifecycle.configure(settings, self.now_s)

    def watch(self, until_s, **scene):
        events = []
        while self.now_s < until_s:
            events += self._step(5.0, **scene)
        return events

    def show(self, boxes, kind="person"):
        return [event for box in boxes for event in self._step(0.5, box=box, kind=kind)]

    def _step(self, step_s, picture=ROOM, is_tampered=False, box=None, kind=None):
        self.now_s = now_s = self.now_s + step_s
        tracks = (
            (
                Track(
                    1,
                    box,
                    (0, 0),
                    0,
                    now_s,
                    now_s,
                    box,
                    kind=kind.strip("?"),
                    is_kind_sure="?" not in kind,
                ),
            )
            if box
            else ()
        )
        observation = Observation(
            Frame(picture, now_s, picture.copy),
            Motion(False, picture, picture, picture),
            tracks,
            {},
            datetime.fromtimestamp(now_s, BERLIN),
            Hints(stop_learning=is_tampered),
        )
        findings = self.rule.observe(observation).findings
        return self.lifecycle.update(findings, now_s, observation.local_time)


def names(events):
    return [(event.type, event.label, event.ended or event.phase) for event in events]


STARTED = [("absence", ENTRY, "start")]
UNWATCHED = [("health", "unwatched", "once")]


def test_starts_when_the_time_runs_out_and_ends_when_someone_moves():
    kitchen = Kitchen(at("05:50"))
    assert kitchen.show(WALK) == []
    (start,) = kitchen.watch(at("07:30"))
    assert names([start]) == STARTED
    assert start.start_s == start.time_s == pytest.approx(at("07:00"), abs=5)
    assert start.reason == f"nobody has moved here during {ENTRY}"
    assert names(kitchen.show(WALK)) == [("absence", ENTRY, "resolved")]


GROWING = [Box(0.4 - 0.1 * step, 0.3, 0.15 + 0.11 * step, 0.5) for step in range(4)]


@pytest.mark.parametrize(
    ("boxes", "kind", "expected"),
    [
        (WALK, "person", []),
        (WALK, "animal", STARTED),
        (WALK, "person?", STARTED),
        (GROWING, "person", STARTED),
    ],
    ids=["a walk", "a pet", "perhaps a pet", "light on someone still"],
)
def test_only_a_person_who_travels_counts(boxes, kind, expected):
    kitchen = Kitchen(at("05:59"))
    kitchen.watch(at("06:30"))
    kitchen.show(boxes, kind)
    assert names(kitchen.watch(at("07:01"))) == expected


@pytest.mark.parametrize("scene", [{"picture": DARK}, {"is_tampered": True}])
def test_camera_that_could_not_see_says_so(scene):
    kitchen = Kitchen(at("05:59"))
    kitchen.watch(at("06:20"), **scene)
    (event,) = kitchen.watch(at("07:01"))
    assert names([event]) == UNWATCHED
    assert "for 20 min of it" in event.reason


def test_camera_that_is_still_offline_says_so_once():
    kitchen = Kitchen(at("05:59"))
    kitchen.watch(at("06:59"))
    times = [datetime.fromtimestamp(at(c), BERLIN) for c in ("07:00:10", "07:00:40", "07:01")]
    assert [len(kitchen.rule.wait(now, 0.0)) for now in times] == [0, 1, 0]
    kitchen.now_s = at("07:02")
    assert kitchen.watch(at("07:03")) == []


def restarted(kitchen, now_s, folder):
    AttendanceStore(folder, pytest.fail).save(kitchen.rule.attendance)
    return Kitchen(now_s, attendance=AttendanceStore(folder, pytest.fail).load())


@pytest.mark.parametrize(
    ("boxes", "back_s", "expected", "words"),
    [
        (WALK, at("06:50"), [], ""),
        ([], at("06:32"), STARTED, "could not watch for 2 min of it"),
        ([], at("06:50"), UNWATCHED, "for 20 min of it"),
        ([], at("09:00"), UNWATCHED, "for 30 min of it"),
        (WALK, at("09:00", "2027-01-09"), UNWATCHED, "not known"),
    ],
)
def test_restart_forgets_nothing_and_claims_nothing(tmp_path, boxes, back_s, expected, words):
    kitchen = Kitchen(at("05:59"))
    kitchen.watch(at("06:30"))
    kitchen.show(boxes)
    events = restarted(kitchen, back_s, tmp_path).watch(max(at("07:00"), back_s) + 60)
    assert names(events) == expected
    assert all(words in event.reason for event in events)


def test_open_absence_starts_again_after_a_restart_unless_it_was_dismissed(tmp_path):
    kitchen = Kitchen(at("05:59"))
    kitchen.watch(at("07:01"))
    assert names(restarted(kitchen, at("07:02"), tmp_path).watch(at("07:03"))) == STARTED
    kitchen.rule.dismiss(ENTRY)
    assert restarted(kitchen, at("07:02"), tmp_path).watch(at("07:03")) == []


def test_reload_keeps_the_entries_that_stay_and_ends_the_others():
    kitchen = Kitchen(at("05:59"))
    kitchen.watch(at("06:30"))
    kitchen.configure([ENTRY, "06:00-06:45"])
    assert names(kitchen.watch(at("07:01"))) == UNWATCHED + STARTED
    assert names(kitchen.configure([])) == [("absence", ENTRY, "disarmed")]


def test_next_absence_is_a_new_alarm():
    kitchen = Kitchen(at("05:59"))
    kitchen.watch(at("07:01"))
    kitchen.now_s = at("05:59", "2027-01-05")
    events = kitchen.watch(at("07:01", "2027-01-05"))
    assert names(events) == [*STARTED, ("absence", ENTRY, "lost")]


def test_clock_that_is_set_back_repeats_and_skips_no_period():
    kitchen = Kitchen(at("06:59", "2028-01-04"))
    kitchen.show(WALK)
    kitchen.now_s = at("05:59")
    assert names(kitchen.watch(at("07:01"))) == STARTED
    kitchen.show(WALK)
    kitchen.now_s = at("06:58")
    assert kitchen.watch(at("07:01")) == []


@pytest.mark.parametrize(
    ("entry", "day", "hours"),
    [
        ("01:00-04:00", "2027-03-28", 2),
        ("01:00-04:00", "2027-10-31", 4),
        ("02:30-03:00", "2027-03-28", 0.5),
        ("01:00-02:30", "2027-10-31", 2.5),
    ],
)
def test_period_follows_daylight_saving(entry, day, hours):
    kitchen = Kitchen(at("00:59", day), [entry])
    (start,) = kitchen.watch(at("04:01", day))
    period = kitchen.rule.attendance.overdue[entry]
    assert (start.type, period.end_s - period.start_s) == ("absence", hours * 3600)
    assert f"{datetime.fromtimestamp(start.time_s, BERLIN):%H:%M}" == entry[-5:]


@given(
    st.sampled_from(["sun", "sat 22:00-06:00", "mon-fri 06:00-10:00", "08:00-08:00"]),
    st.integers(0, 366 * 24 * 60),
)
def test_spans_agree_with_the_schedule(entry, minutes):
    window = Window.parse(entry)
    moment = datetime.fromtimestamp(
        at("00:00") + timedelta(minutes=minutes).total_seconds(), BERLIN
    )
    start_s, end_s = next(window.spans_after(moment))
    assert window.span_before(moment)[1] <= moment.timestamp() < end_s
    assert window.covers(moment) == (start_s <= moment.timestamp())


def test_movement_is_on_the_disk_without_a_clean_stop(tmp_path):
    kitchen, store = Kitchen(at("06:10")), AttendanceStore(tmp_path, pytest.fail)
    kitchen.show(WALK)
    store.poll(kitchen.rule.attendance)
    assert eventually(lambda: AttendanceStore(tmp_path, pytest.fail).load().periods)[
        ENTRY
    ].has_moved


@pytest.mark.parametrize("content", ["", "[]", '{"version": 1, "judged_s": {"a": NaN}}'])
def test_damaged_file_is_reported_and_replaced(tmp_path, content):
    (tmp_path / "absence.json").write_text(content)
    problems = []
    store = AttendanceStore(tmp_path, problems.append)
    kitchen = Kitchen(at("06:10"), attendance=store.load())
    kitchen.show(WALK)
    store.save(kitchen.rule.attendance)
    assert len(problems) == 1
    assert json.loads((tmp_path / "absence.json").read_text())["periods"][ENTRY]["has_moved"]
