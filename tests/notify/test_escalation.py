"""The notifier on a clock that the test moves, with each message delivered at once or refused."""

import json
from concurrent.futures import Future
from datetime import datetime, timezone
from itertools import count

import pytest
from hypothesis import given
from hypothesis import strategies as st

from appliance import apprise_url, clock
from appliance.config import Settings
from appliance.notify import alerts, notifier, target
from appliance.notify.alerts import Moment
from appliance.publish.outbox import Outbox

SEVEN_AM = datetime(2027, 3, 1, 7, tzinfo=timezone.utc).timestamp()
DAUGHTER, NEIGHBOUR = "json://127.0.0.1/daughter", "json://127.0.0.1/neighbour"
FAMILY = [{"url": DAUGHTER, "repeat": 120}, {"url": NEIGHBOUR, "after": 300}]
HERE, THERE = [0.4, 0.6, 0.3, 0.2], [0.0, 0.1, 0.3, 0.2]


class Home:
    def __init__(self, patch, targets):
        self.elapsed_s, self.uptime_s, self.clock_error_s, self.boot = 0.0, 100.0, 0.0, "first"
        self.sent, self.down = [], set()
        self._ids, self.store = count(), Outbox(None)
        patch.setattr(clock, "boot_id", lambda: self.boot)
        patch.setattr(clock, "since_boot_s", lambda: self.uptime_s)
        for module in ("notify.notifier", "notify.target", "backoff"):
            patch.setattr(f"appliance.{module}.time", self)
        patch.setattr(target, "in_background", self._at_once)
        patch.setattr(apprise_url, "send", self._send)
        self.settings = self._settings(targets)
        self.restart()

    def monotonic(self):
        return self.uptime_s

    def time(self):
        return SEVEN_AM + self.elapsed_s + self.clock_error_s

    @property
    def now(self):
        return Moment(self.boot, self.uptime_s, self.time())

    def restart(self, off_s=None):
        """With `off_s`, the power was cut for so long."""
        if off_s is not None:
            self.elapsed_s, self.uptime_s, self.boot = self.elapsed_s + off_s, 0.0, self.boot + "+"
        self.store.records = json.loads(json.dumps(self.store.records))
        self.notifier = notifier.Notifier(self.settings, self.store, lambda: None, None)
        self.notifier.start()

    def reload(self, targets):
        self.settings = self._settings(targets)
        self.notifier.configure(self.settings)
        self.wait(0)

    def start(self, label="fall", event_type="action", began=None, **more):
        message = {"id": str(next(self._ids)), "phase": "start", "camera": "lounge", "box": HERE}
        message |= {"type": event_type, "label": label, "reason": "a reason", "track": 1, **more}
        message["began"] = began or self.now
        self.notifier.add(message, message["began"], self.now)
        self.wait(0)
        return message

    def end(self, start, ending="resolved"):
        self.notifier.add(start | {"phase": "end", "ended": ending}, start["began"], self.now)
        self.wait(0)

    def answer(self, start, verdict):
        self.notifier.answer(start["id"], verdict)
        self.wait(0)

    def wait(self, seconds):
        """It sleeps as long as the notifier asks, so a timer that is wrong shows."""
        while True:
            self.notifier.collect()
            self.notifier.send()
            if self.notifier.is_sending:
                continue
            if seconds <= 0:
                return
            step_s = min(self.notifier.wait_s or seconds, seconds)
            self.elapsed_s += step_s
            self.uptime_s += step_s
            seconds -= step_s

    def heard(self, url=DAUGHTER):
        return [(round(at_s), each.title) for to, at_s, each in self.sent if to == url]

    def times(self, url=DAUGHTER):
        return [at_s for at_s, _ in self.heard(url)]

    @property
    def last(self):
        return self.sent[-1][2]

    def _settings(self, targets):
        cameras = {name: {"source": "webcam"} for name in ("lounge", "hall")}
        given = {"device": "flat", "timezone": "Europe/Berlin", "cameras": cameras}
        return Settings.model_validate(given | {"notify": targets})

    def _send(self, url, notification):
        if url in self.down:
            return apprise_url.Result("it is down")
        self.sent.append((url, self.elapsed_s, notification))
        return apprise_url.Result()

    def _at_once(self, _, call):
        (future := Future()).set_result(call())
        return future


@pytest.fixture
def home(monkeypatch):
    return Home(monkeypatch, FAMILY)


def test_daughter_every_two_minutes_and_neighbour_after_five_until_they_get_up(home):
    fall = home.start(zones=["rug"])
    assert home.last.body == "Someone fell in lounge (rug, flat) at 08:00. They are still down."
    home.wait(330)
    assert home.last.body.endswith("They are still down after 5 min. Nobody has answered yet.")
    assert {each.tone for *_, each in home.sent} == {"failure"}
    home.end(fall)
    assert (home.last.body.endswith("They got up at 08:05."), home.last.tone) == (True, "success")
    home.wait(3600)
    still, up = "Fall in lounge: still down", "Fall in lounge: they got up"
    assert home.heard() == [(0, "Fall in lounge"), (120, still), (240, still), (330, up)]
    assert home.heard(NEIGHBOUR) == [(300, still), (330, up)]


@pytest.mark.parametrize(
    ("verdict", "news"), [("seen", "someone is dealing with it"), ("normal", "false alarm")]
)
def test_either_verdict_stops_it_for_good(home, verdict, news):
    fall = home.start()
    home.wait(130)
    home.answer(fall, verdict)
    home.answer(fall, verdict)
    home.restart()
    home.wait(3600)
    assert home.heard()[2:] == [(130, f"Fall in lounge: {news}")]
    assert home.heard(NEIGHBOUR) == []


@pytest.mark.parametrize("ending", ["lost", "offline", "shutdown", "disarmed"])
def test_fall_that_ends_unresolved_escalates_for_a_day(home, ending):
    fall = home.start()
    home.wait(10)
    home.end(fall, ending)
    assert home.last.body.endswith("so they may still be down. Nobody has answered yet.")
    home.restart()
    home.wait(2 * 86400)
    assert home.times()[:4] == [0, 10, 130, 250]
    assert 86400 - 120 < home.times()[-1] < 86400 + 120
    assert home.heard(NEIGHBOUR) == [(300, "Fall in lounge: they may still be down")]
    assert home.store.records == {}


def test_any_ending_is_the_end_of_another_alarm(home):
    home.end(home.start("door", "intrusion"), "offline")
    home.wait(3600)
    assert [(at_s, each.title) for _, at_s, each in home.sent] == [(0, "Intrusion: door (lounge)")]


@pytest.mark.parametrize(("clock_error_s", "neighbour_s"), [(0, 300), (-SEVEN_AM, 460)])
def test_escalation_goes_on_after_a_power_cut(home, clock_error_s, neighbour_s):
    """With no clock, only the time since the boot is known to have passed."""
    home.start()
    home.wait(60)
    home.clock_error_s = clock_error_s
    home.restart(off_s=100)
    home.wait(400)
    assert home.times(NEIGHBOUR) == [neighbour_s]
    assert "at 08:00" in home.last.body


def test_step_of_the_clock_moves_no_timer_and_corrects_the_time_of_day(home):
    home.clock_error_s = -SEVEN_AM
    home.start()
    assert "just now" in home.last.body
    home.wait(60)
    home.clock_error_s = 0
    home.wait(250)
    assert (home.times(), home.times(NEIGHBOUR)) == ([0, 120, 240], [300])
    assert "at 08:00." in home.last.body


@pytest.mark.parametrize("is_restart", [False, True])
def test_fall_that_starts_again_is_the_same_one(home, is_restart):
    first = home.start()
    home.wait(60)
    home.end(first, "offline")
    home.wait(30)
    if is_restart:
        home.restart()
    again = home.start(onset="unseen", track=7) if is_restart else home.start(began=first["began"])
    home.wait(220)
    home.end(again)
    home.wait(3600)
    assert home.times() == [0, 60, 90, 210, 310]
    assert home.times(NEIGHBOUR) == [300, 310]


@pytest.mark.parametrize(
    "other",
    [{"onset": "sudden"}, {"onset": "unseen", "box": THERE}, {"onset": "unseen", "camera": "hall"}],
)
def test_another_person_getting_up_does_not_stop_it(home, other):
    home.end(home.start(), "lost")
    home.wait(60)
    home.end(home.start(track=2, **other))
    home.wait(300)
    assert home.heard(NEIGHBOUR) == [(300, "Fall in lounge: they may still be down")]


def test_answer_carries_over_a_break_but_not_to_someone_found_later(home):
    first = home.start()
    home.answer(first, "seen")
    home.end(first, "offline")
    home.end(home.start(began=first["began"]), "lost")
    home.wait(600)
    assert home.heard(NEIGHBOUR) == []
    home.start(onset="unseen")
    assert home.last.body.startswith("Someone was found on the floor")
    home.wait(300)
    assert home.times(NEIGHBOUR) == [900]


def test_after_an_outage_open_alarms_come_first_and_no_fall_is_summed_up(home):
    home.down.add(DAUGHTER)
    for label in ["door"] * 5 + ["gate"]:
        home.end(home.start(label, "intrusion"))
    home.end(home.start())
    home.start("covered", "tamper")
    home.start(camera="hall")
    home.wait(50)
    assert home.notifier.problems() == []
    home.wait(20)
    assert home.notifier.problems() == ["notify[0] (JSON): it is down"]
    home.restart()
    home.down.clear()
    home.wait(1)
    assert [title for _, title in home.heard()] == [
        "Fall in hall: still down",
        "Camera covered (lounge)",
        "Fall in lounge: they got up",
        "6 earlier alerts from flat",
    ]
    assert "Intrusion: door (lounge): 5 times, last at 08:00." in home.last.body
    assert home.notifier.problems() == []


def test_flood_is_folded_and_holds_back_nothing_else(home):
    for _ in range(100):
        intrusion = home.start("door", "intrusion")
        home.wait(1)
        home.end(intrusion)
    home.start("floor", "inactivity")
    for _ in range(10):
        home.end(home.start())
    home.wait(210)
    titles = [title for _, title in home.heard()]
    assert titles[:4] == ["Intrusion: door (lounge)"] * 3 + ["Inactivity: floor (lounge)"]
    assert titles.count("Fall in lounge") == 10
    assert home.heard()[-1] == (300, "97 earlier alerts from flat")


def test_open_alarms_of_one_kind_repeat_together_and_one_answer_covers_them(home):
    for _ in range(20):
        last = home.start("door", "intrusion")
        home.wait(1)
    home.wait(500)
    assert len(home.heard()) <= 8
    assert home.heard()[-1][1] == "Intrusion: door (lounge): 20 times"
    home.answer(last, "seen")
    before = home.heard()
    home.wait(3600)
    assert home.heard() == before


def test_long_outage_keeps_a_bounded_backlog_and_the_true_count(home):
    home.down.add(DAUGHTER)
    home.end(home.start())
    for _ in range(3 * alerts.MAX_KEPT):
        home.end(home.start("door", "intrusion"))
    assert len(home.store.records) <= alerts.MAX_KEPT + 2
    home.down.clear()
    home.wait(60)
    titles = [title for _, title in home.heard()]
    assert titles == ["Fall in lounge: they got up", "600 earlier alerts from flat"]


def test_reload_keeps_places_and_a_corrected_url_takes_the_backlog(home):
    home.end(home.start("door", "intrusion"))
    home.down.add(DAUGHTER)
    home.end(home.start())
    home.reload(FAMILY[::-1])
    home.reload([corrected := DAUGHTER + "2", FAMILY[1]])
    home.wait(600)
    assert home.heard(corrected) == [(0, "Fall in lounge: they got up")]
    assert len(home.sent) == 2
    home.reload([])
    assert home.store.records == {}


def test_failing_message_is_a_failure_of_that_target_alone(home, monkeypatch):
    home.reload([{"url": DAUGHTER, "picture": True}, NEIGHBOUR])
    monkeypatch.setattr(notifier, "_pictured", lambda _, to: 1 / 0 if to.settings.picture else None)
    home.start()
    home.wait(70)
    assert (home.times(NEIGHBOUR), len(home.notifier.problems())) == ([0], 1)


def test_stored_alert_of_version_1_goes_on(home):
    at, (daughter, neighbour) = (
        ["earlier", 5.0, SEVEN_AM - 600],
        target.keys_of(home.settings.notify),
    )
    event = {"id": "a", "camera": "hall", "type": "action", "label": "fall", "reason": ""}
    home.store.records["alert/a"] = {
        "version": 1,
        "event": event,
        "ids": ["a"],
        "began": at,
        "raised": at,
        "places": {daughter: ["lost", at], neighbour: ["lost", at]},
        "tokens": {"t": "seen"},
        "ending": "lost",
        "ended": at,
        "verdict": None,
        "closed": None,
        "is_settled": False,
    }
    home.restart()
    home.wait(1)
    assert [(to, each.title) for to, _, each in home.sent] == [
        (DAUGHTER, "Fall in hall: they may still be down")
    ]


STEPS = st.sampled_from(["fall", "intrusion", "end", "lose", "seen", "wait", "outage", "restart"])


@given(st.lists(STEPS, max_size=40))
def test_every_fall_is_told_and_no_news_of_it_twice(steps):
    with pytest.MonkeyPatch.context() as patch:
        home, falls, still_open = Home(patch, [DAUGHTER]), [], []
        for number, step in enumerate(steps):
            home.wait(200 if step == "wait" else 1)
            if step == "fall":
                falls.append(home.start(zones=[f"z{number}"]))
                still_open.append(falls[-1])
            elif step == "intrusion":
                still_open.append(home.start("door", "intrusion"))
            elif step in ("end", "lose") and still_open:
                home.end(still_open.pop(0), "lost" if step == "lose" else "resolved")
            elif step == "seen" and still_open:
                home.answer(still_open[-1], "seen")
            elif step == "outage":
                home.down ^= {DAUGHTER}
            elif step == "restart":
                home.restart()
        home.down.clear()
        home.wait(700)
        for fall in falls:
            bodies = [each.body for *_, each in home.sent if f"({fall['zones'][0]}," in each.body]
            assert 1 <= len(bodies) == len(set(bodies)) <= 3
        assert home.notifier.stats()[0]["waiting"] == 0
