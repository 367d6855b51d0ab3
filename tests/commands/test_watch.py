import json
import subprocess
import sys

from appliance.events import Event
from tests.support.mosquitto import Mosquitto, Subscriber, eventually, free_port
from tests.support.watcher import Watcher


def fall(event_id, **changes):
    event = Event(event_id, "start", "action", "fall", 0, 1, 0.9, "went down")
    return event.message("porch", "front", 1.8e9) | changes


def where(broker):
    return "--host", broker.host, "--port", broker.port


def refusal(*options):
    command = [sys.executable, "-m", "appliance", "watch", *map(str, options)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)
    assert "Traceback" not in done.stderr
    return done.returncode, done.stderr


def test_json_lines_hold_each_event_once_and_unchanged(tmp_path):
    wanted = [fall("1", extra="\x1b"), fall("1", phase="end", ended="lost"), fall("2")]
    with Mosquitto(tmp_path, users={"me": "secret"}) as broker:
        mqtt = {"host": broker.host, "port": broker.port, "prefix": "site/one"}
        mqtt |= {"username": "me", "password": "secret"}
        config = tmp_path / "appliance.yaml"
        config.write_text(json.dumps({"mqtt": mqtt, "cameras": {"a": {"source": "absent.mp4"}}}))
        with Subscriber(broker, login=("me", "secret")) as device:
            device.publish("site/one/porch/available", "offline", retain=True)
            with Watcher("--config", config, "--json") as watcher:
                device.publish("site/one/porch/events", b"\xff{")
                for event in (wanted[0], *wanted):
                    device.publish("site/one/porch/events", json.dumps(event))
                eventually(lambda: wanted[-1] in watcher.events())
    assert watcher.events() == wanted
    assert json.loads(watcher.lines()[0]).items() >= {"device": "porch", "online": False}.items()
    assert (watcher.process.returncode, watcher.errors) == (0, "")


def test_the_table_shows_hostile_text_as_text(tmp_path):
    with (
        Mosquitto(tmp_path) as broker,
        Subscriber(broker) as device,
        Watcher(*where(broker), size=(160, 30)) as watcher,
    ):
        stats = {"cpu_percent": 12, "temperature_c": 51, "outbox": 3, "cameras": {"a": {"fps": 15}}}
        device.publish("appliance/[bold]porch/available", "online")
        device.publish("appliance/[bold]porch/stats", json.dumps(stats))
        device.publish("appliance/[bold]porch/events", json.dumps(fall("1", reason="\x1b]0;[/x]")))
        eventually(lambda: r"\x1b]0;[/x]" in watcher.screen())
        row = watcher.screen().splitlines()[2].split()
    assert row[:7] == ["[bold]porch", "online", "15.0", "12%", "51°", "3", "fall,"]
    assert b"\x1b]" not in watcher.output
    assert watcher.process.returncode == 0


def test_watching_goes_on_after_the_broker_restarts(tmp_path):
    with Mosquitto(tmp_path) as broker, Watcher(*where(broker)) as watcher:
        broker.kill()
        assert b"trying again" in watcher.process.stderr.readline()
        broker.start()
        said = next(line for line in watcher.process.stderr if b"trying again" not in line)
        assert b"watching" in said
        with Subscriber(broker) as device:
            device.publish("appliance/porch/events", json.dumps(fall("1")))
        assert eventually(watcher.lines)[0].endswith("porch/front  fall  start  went down")


def test_failures_name_their_cause(tmp_path):
    port = free_port()
    code, message = refusal("--host", "127.0.0.1", "--port", port)
    assert (code, str(port) in message, "check --host and --port" in message) == (1, True, True)
    with Mosquitto(tmp_path, users={"me": "secret"}) as broker:
        code, message = refusal(*where(broker), "--username", "me", "--password", "guess-1")
        assert (code, "password" in message, "guess-1" in message) == (1, True, False)
        code, message = refusal(*where(broker), "--ca", tmp_path / "none.pem")
        assert (code, "none.pem" in message) == (2, True)
        assert refusal(*where(broker), "--config", "any.yaml")[0] == 2
