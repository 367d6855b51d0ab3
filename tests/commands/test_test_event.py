import pytest
from click.testing import CliRunner

from appliance.cli import main
from tests.support.device import BASE, event_seen, serving, write_config
from tests.support.staged import Stage

pytest_plugins = ["tests.support.fixtures"]

PLACES = {
    "zones": {"door": {"polygon": [[0, 0], [1, 0], [1, 1]], "intrusion": True, "loitering": 30}},
    "lines": {"gate": {"from": [0.5, 0], "to": [0.5, 1], "names": {"right": "in"}}},
}


@pytest.fixture
def config(tmp_path, broker, monkeypatch):
    monkeypatch.setattr("appliance.service.test_event.DURATION_S", 0.1)
    deep = tmp_path / ("deeper than a socket's address is long " * 3)
    return write_config(deep, broker, {"front": Stage(tmp_path).camera(**PLACES)})


def send(config, *words):
    return CliRunner().invoke(main, ["test-event", "--config", str(config), *words])


def test_running_service_sends_it_down_the_real_path(config, seen):
    with serving(config) as service:
        seen.wait_for(f"{BASE}/front/available", "online")
        assert "The service sent" in send(config, "fall").output
        end = event_seen(seen, phase="end")
        assert service.evidence_path(end, "snapshot")
        assert send(config, "gate").exit_code == 0
        event_seen(seen, phase="once", direction="in")
    assert [(each["label"], each["test"]) for each in seen.events()] == [
        ("fall", True),
        ("fall", True),
        ("gate", True),
    ]
    state = seen.on(f"{BASE}/front/state")[-1].json
    assert (state["open"], state["last"], state["lines"]) == ([], {}, {"gate": {"in": 0}})


@pytest.mark.parametrize(
    ("word", "event_type", "label"),
    [
        ("fall", "action", "fall"),
        ("animal", "presence", "animal"),
        ("tamper", "tamper", "covered"),
        ("door", "intrusion", "door"),
        ("loitering:door", "loitering", "door"),
    ],
)
def test_with_no_service_it_is_sent_directly(config, seen, word, event_type, label):
    assert "sent directly" in send(config, word).output
    event_seen(seen, phase="end", type=event_type, label=label, test=True)
    assert [message.topic for message in seen.messages] == [f"{BASE}/events"] * 2
    assert not config.with_name("state").exists()


def test_unknown_label_gets_a_suggestion_with_or_without_a_service(config, seen):
    alone = send(config, "fal")
    with serving(config):
        seen.wait_for(f"{BASE}/available", "online")
        served = send(config, "fal")
    assert (alone.exit_code, alone.output) == (served.exit_code, served.output)
    assert (alone.exit_code, '"fall"' in alone.output) == (2, True)


def test_refusal_is_reported_with_or_without_a_service(config, broker, seen):
    broker.set_acl("topic read #")
    alone = send(config, "fall")
    with serving(config):
        served = send(config, "fall")
    for result in (alone, served):
        assert (result.exit_code, "access list" in result.output) == (1, True)
    assert "waits in the outbox" in served.output
