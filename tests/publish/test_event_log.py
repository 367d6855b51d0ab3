from appliance.config import CameraSettings
from appliance.publish.event_log import MAX_RECENT, RecentEvents
from appliance.publish.outbox import Outbox
from tests.support.device import end_of, event

GATE = {"gate": {"from": [0.5, 0], "to": [0.5, 1], "names": {"right": "in", "left": "out"}}}
CAMERA = CameraSettings.model_validate({"source": "webcam", "lines": GATE})


class Device:
    def __init__(self, folder):
        self.outbox = Outbox(folder / "outbox.sqlite")
        self.recent = RecentEvents(self.outbox)

    def send(self, sent, **extra):
        start = self.recent.open.get(sent.id)
        message = sent.message("porch", "front", 0) | extra
        self.recent.add(self.outbox.add(message, 1.0, 2.0, start))
        return sent

    def state(self):
        return self.recent.state_of("front", CAMERA)


def test_state_is_the_same_after_a_restart(tmp_path):
    device = Device(tmp_path)
    device.send(end_of(device.send(event()), "lost"))
    fight = device.send(event("fight"))
    for _ in range(MAX_RECENT + 50):
        device.send(event("gate", "crossing", "once", direction="in"))
    state = device.state()
    assert [message["id"] for message in state["open"]] == [fight.id]
    assert state["last"]["action"]["fall"]["ended"] == "lost"
    assert state["lines"] == {"gate": {"in": MAX_RECENT + 50, "out": 0}}
    assert len(device.recent.latest) <= MAX_RECENT + 3
    device.outbox.close()
    assert Device(tmp_path).state() == state


def test_one_person_getting_up_does_not_hide_another_who_was_lost(tmp_path):
    device = Device(tmp_path)
    one, another = device.send(event()), device.send(event())
    device.send(end_of(another, "lost"))
    device.send(end_of(one))
    assert device.state()["last"]["action"]["fall"]["id"] == another.id
    device.send(end_of(device.send(event())))
    assert device.state()["last"]["action"]["fall"]["ended"] == "resolved"


def test_test_events_change_neither_the_last_fall_nor_a_total(tmp_path):
    device = Device(tmp_path)
    device.send(end_of(device.send(event()), "offline"))
    before = device.state()
    test_fall = device.send(event(), test=True)
    assert device.state()["open"][0]["test"]
    device.send(end_of(test_fall), test=True)
    device.send(event("gate", "crossing", "once", direction="in"), test=True)
    assert device.state() == before


def test_passers_by_do_not_push_a_fall_off_the_list(tmp_path):
    device = Device(tmp_path)
    falls = [device.send(end_of(device.send(event()))) for _ in range(2)]
    for _ in range(2 * MAX_RECENT):
        device.send(end_of(device.send(event("person", "presence"))))
    assert {fall.id for fall in falls} <= device.recent.latest.keys()


def test_false_alarm_on_a_lost_fall_clears_it_but_not_another_who_was_lost(tmp_path):
    device = Device(tmp_path)
    one, another = device.send(event()), device.send(event())
    for fall in (one, another):
        device.send(end_of(fall, "lost"))
    assert device.recent.dismiss_ended(another.id) == "front"
    last = device.state()["last"]["action"]["fall"]
    assert (last["id"], last["ended"]) == (one.id, "lost")
    device.recent.dismiss_ended(one.id)
    assert device.state()["last"]["action"]["fall"]["ended"] == "dismissed"
    state = device.state()
    device.outbox.close()
    assert Device(tmp_path).state() == state
