import pytest

from appliance.config import load
from appliance.config_warnings import find_warnings
from appliance.errors import ConfigError

CAMERAS = "cameras: {hall: {source: webcam}}\n"
URL = "ntfy://127.0.0.1/s3cr3t"


@pytest.fixture
def loaded(tmp_path):
    def loaded(text, **how):
        (path := tmp_path / "a.yaml").write_text(f"{CAMERAS}{text}\nstate_dir: {tmp_path}/state\n")
        return load(path, **how)

    return loaded


@pytest.mark.parametrize("text", [URL, f"[{URL}]", f"{{url: {URL}}}", f"\n- url: ' {URL} '"])
def test_one_url_may_be_written_in_any_form(loaded, text):
    [target] = loaded(f"notify: {text}").notify
    assert target.url.get_secret_value() == URL


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("- url: nfty://s3cr3t", r":4: notify\[1\].url: Apprise cannot use"),
        ("- url:ntfy://s3cr3t", r":4: notify\[1\].url: Apprise cannot use"),
        ("- url: tgram://s3cr3t", r":4: notify\[1\].url: Apprise cannot use"),
        ("- url: https://127.0.0.1/s3cr3t", ":4: .* write json://"),
        ("- url: ntfys://127.0.0.1/s3cr3t!", ":4: .* needs a topic"),
        ("- url: ntfys://127.0.0.1/s3cr3t topic", ":4: .* needs a topic"),
        ("- url: ntfy://s3cr3t-server:8080", ":4: .* the topic is missing"),
        ("- url: ntfy://s3cr3t-server/", ":4: .* the topic is missing"),
        ("- url: ntfy://_server/s3cr3t", ":4: .* the host is invalid"),
        ("- url: json://127.0.0.1/s3cr3t\n  answer: true", ":5: .* needs an ntfy URL"),
        (f"- url: {URL}\n  cameras: [hal]", ':5: .* no camera "hal"; did you mean "hall"'),
        (f"- url: {URL}\n  after: 5m", ":5: .* durations are in seconds"),
        (f"- url: {URL}\n  repeat: 0.1", ":5: .* 1 second or more"),
        (f"- url: {URL}\n  events: []", ":5: .* at least 1"),
        ("heartbeat: hc.example/s3cr3t", ":4: heartbeat: expected a URL"),
        ("heartbeat: http://127.0.0.1:s3cr3t/", ":4: heartbeat: expected a URL"),
    ],
)
def test_fault_is_refused_with_its_line_and_without_the_secret(loaded, text, error):
    with pytest.raises(ConfigError, match=error) as raised:
        loaded(f"notify:\n- {URL}\n{text}")
    assert "s3cr3t" not in str(raised.value)


def test_urls_are_no_part_of_the_digest(loaded):
    first, second = (loaded(f"notify: {URL}{n}\nheartbeat: http://127.0.0.1/{n}") for n in "12")
    assert (first.digest == second.digest, first == second) == (True, False)


def test_recordings_need_no_secret(loaded):
    assert loaded("notify: ntfy://127.0.0.1/${UNSET}", for_recordings=True).notify == ()


@pytest.mark.parametrize(
    ("text", "is_on"), [("", True), ("mqtt:", True), ("mqtt: true", True), ("mqtt: false", False)]
)
def test_only_false_switches_the_broker_off(loaded, text, is_on):
    assert loaded(text).mqtt.is_on == is_on


@pytest.mark.parametrize(
    ("keys", "taken"),
    [
        ("", ["fall", "fight", "run zone", "offline", "disk"]),
        ("events: [fall, health]", ["fall", "offline", "disk"]),
        ("events: ['intrusion:run', crossing]", ["run zone", "gate"]),
        ("cameras: hall", ["fall", "run zone", "disk"]),
    ],
)
def test_events_and_cameras_choose_what_a_target_takes(loaded, keys, taken):
    events = {
        "fall": ("hall", "action", "fall"),
        "fight": ("yard", "action", "fight"),
        "run": ("hall", "action", "run"),
        "run zone": ("hall", "intrusion", "run"),
        "person": ("hall", "presence", "person"),
        "gate": ("hall", "crossing", "gate"),
        "offline": ("yard", "health", "offline"),
        "disk": ("", "health", "disk"),
    }
    [target] = loaded(f"notify:\n- url: {URL}\n  {keys}").notify
    fields = "camera", "type", "label"
    messages = {name: dict(zip(fields, each, strict=True)) for name, each in events.items()}
    assert [name for name, message in messages.items() if target.takes(message)] == taken


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        ("mqtt: false", "no alarm leaves this device"),
        (f"notify: {{url: {URL}, events: [falls, 'tamper:moved']}}", 'did you mean "fall"'),
        (f"notify: {{url: {URL}, repeat: 2, answer: true}}", "is in seconds"),
        (f"notify: {{url: {URL}, repeat: 120}}", "nobody can answer"),
    ],
)
def test_likely_mistake_gets_a_warning(loaded, text, warning):
    [found] = find_warnings(loaded(text))
    assert warning in found
