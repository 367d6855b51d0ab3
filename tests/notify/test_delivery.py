"""The whole service, with real servers at the other end."""

import base64
import logging
import subprocess
import sys
import time
from contextlib import closing

import cv2
import numpy as np
import pytest
import requests
from click.testing import CliRunner

from appliance.cli import main
from appliance.config import load
from appliance.doctor.delivery import check_heartbeat, check_targets
from appliance.notify import notifier
from appliance.notify.target import MAX_STUCK_THREADS
from appliance.publish.outbox import Outbox
from appliance.service import heartbeat
from tests.support.device import (
    Process,
    Publishing,
    end_of,
    event,
    event_seen,
    serving,
    write_config,
)
from tests.support.mosquitto import eventually, free_port
from tests.support.staged import STAGED, Stage, add_cued_detector
from tests.support.targets import HOST, SECRET, Ntfy

pytest_plugins = ["tests.support.fixtures"]

LEFT_HALF = [[0, 0], [0.5, 0], [0.5, 1], [0, 1]]


@pytest.fixture
def stage(tmp_path, monkeypatch):
    add_cued_detector(monkeypatch.setattr)
    monkeypatch.setattr("appliance.service.service.HEALTH_EVERY_S", 0.05)
    monkeypatch.setattr("appliance.service.test_event.DURATION_S", 0.1)
    return Stage(tmp_path)


def configure(stage, *targets, broker=None, camera=None, **more):
    cameras = {"front": stage.camera(**camera or {})}
    return write_config(stage.video.parent, broker, cameras, notify=targets, **more)


def latest(service, label):
    return next((each for each in service.recent_events() if each["label"] == label), {})


def closed_port():
    return f"json://{HOST}:{free_port()}/{SECRET}"


def test_fall_reaches_every_service_and_only_a_masked_picture_that_was_asked_for(
    stage, ntfy, smtp, webhook
):
    pictured = [{"url": url, "picture": True} for url in (ntfy.url(), smtp.url, webhook.url)]
    config = configure(stage, *pictured, ntfy.url("plain"), camera={"privacy": [LEFT_HALF]})
    with serving(config):
        stage.cue("fall")
        push, mail, hook = ntfy.wait_for(1), smtp.wait_for(1), webhook.wait_for(1)
        assert "attachment" not in ntfy.wait_for(1, "plain")
        stage.cue("")
        assert ntfy.wait_for(2).keys().isdisjoint({"attachment", "priority", "actions", "icon"})
    assert push["title"] == mail["Subject"] == hook["title"] == "Fall in front"
    assert push["message"] == mail.get_body().get_content().strip() == hook["message"]
    assert (push["priority"], mail["X-Priority"], hook["type"]) == (5, "1", "failure")
    assert ntfy.titles()[1] == "Fall in front: they got up"
    for jpeg in (
        requests.get(push["attachment"]["url"], timeout=30).content,
        next(mail.iter_attachments()).get_content(),
        base64.b64decode(hook["attachments"][0]["base64"]),
    ):
        picture = cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_GRAYSCALE)
        assert picture[:, :70].max() < 10 < picture[:, 90:].mean()


def test_reminder_has_the_view_that_replaced_the_first(stage, webhook):
    def picture(message):
        return base64.b64decode(message["attachments"][0]["base64"])

    with serving(configure(stage, {"url": webhook.url, "picture": True, "repeat": 1})) as service:
        stage.cue("fall")
        better = picture(webhook.wait_for(1)) + b"a better view"
        (service.settings.state_dir / latest(service, "fall")["snapshot"]).write_bytes(better)
        eventually(lambda: picture(webhook.messages[-1]) == better)


def test_waiting_picture_is_withheld_once_a_new_mask_would_hide_part_of_it(stage, webhook):
    target, webhook.status = {"url": webhook.url, "picture": True}, 503
    with serving(configure(stage, target)):
        stage.cue("fall")
        eventually(lambda: webhook.attempts)
    webhook.status = 200
    stage.cue("")
    with serving(configure(stage, target, camera={"privacy": [LEFT_HALF]})):
        assert webhook.wait_for(1)["attachments"] == []


@pytest.mark.parametrize(
    ("button", "news", "ended"),
    [
        ("I am on my way", "someone is dealing with it", None),
        ("False alarm", "false alarm", "dismissed"),
    ],
)
def test_escalation_plays_out_until_a_button_is_pressed(stage, ntfy, smtp, button, news, ended):
    daughter = {"url": ntfy.url(), "repeat": 1, "answer": True}
    neighbour = {"url": smtp.url, "after": 1.5}
    with serving(configure(stage, daughter, neighbour)) as service:
        stage.cue("fall")
        assert smtp.wait_for(1)["Subject"] == "Fall in front"
        message = ntfy.wait_for(2)
        assert SECRET not in str(message["actions"])
        ntfy.press(message, button)
        eventually(lambda: smtp.titles()[1:] == [f"Fall in front: {news}"])
        eventually(lambda: ntfy.titles()[-1] == f"Fall in front: {news}")
        eventually(lambda: latest(service, "fall").get("ended") == ended)
        sent = ntfy.titles()
        time.sleep(1.3)
        assert ntfy.titles() == sent


def test_token_works_once_and_other_text_does_nothing(tmp_path, ntfy):
    with Publishing(tmp_path, None, notify=[{"url": ntfy.url(), "answer": True}]) as device:
        fall = device.send(event())
        first = ntfy.wait_for(1)
        for text in ("seen", fall.id, "{", "\N{SNOWMAN}" * 1000):
            requests.post(first["actions"][0]["url"], text.encode(), timeout=30)
        ntfy.press(first, "I am on my way")
        eventually(lambda: device.commands)
        device.publisher.answer(fall.id, "seen")
        assert [each["label"] for each in ntfy.wait_for(2)["actions"]] == ["False alarm"]
        ntfy.press(first, "I am on my way")
        ntfy.press(first, "False alarm")
        eventually(lambda: len(device.commands) > 1)
    assert [(each.event_id, each.verdict) for each in device.commands] == [
        (fall.id, "seen"),
        (fall.id, "normal"),
    ]


def test_verdict_over_mqtt_stops_it_too(stage, broker, seen, webhook):
    config = configure(
        stage, {"url": webhook.url, "repeat": 1}, broker=broker, mqtt={"commands": 1}
    )
    with serving(config):
        stage.cue("fall")
        feedback = f'{{"id": "{event_seen(seen, label="fall")["id"]}", "verdict": "seen"}}'
        webhook.wait_for(1)
        seen.publish("appliance/porch/front/feedback/set", feedback)
        eventually(lambda: webhook.titles()[-1] == "Fall in front: someone is dealing with it")


def test_killed_service_goes_on_escalating_and_reads_an_answer_given_meanwhile(tmp_path, ntfy):
    stage = Stage(tmp_path)
    config = configure(stage, {"url": ntfy.url(), "repeat": 1, "answer": True})
    stage.cue("fall")
    with Process(config, STAGED) as process:
        message = ntfy.wait_for(1)
    stage.cue("")
    with Process(config, STAGED) as process:
        eventually(lambda: ntfy.titles().count("Fall in front: they may still be down") > 1)
    ntfy.press(message, "I am on my way")
    with Process(config, STAGED) as process:
        eventually(lambda: ntfy.titles()[-1] == "Fall in front: someone is dealing with it")
        assert process.stop() == 0
    assert SECRET not in process.log
    assert SECRET.encode() not in (tmp_path / "state/.device/outbox.sqlite").read_bytes()


def test_target_that_hangs_delays_neither_the_broker_nor_another(
    tmp_path, broker, seen, webhook, smtp
):
    webhook.freeze()
    with Publishing(tmp_path, broker, notify=[webhook.url, smtp.url]) as device:
        device.send(event())
        eventually(lambda: webhook.attempts)
        second = device.send(event())
        event_seen(seen, id=second.id)
        smtp.wait_for(2)
        assert (webhook.attempts, device.stats()["notify"][0]["waiting"]) == (1, 2)
        webhook.thaw()
        webhook.wait_for(2)


def test_attempt_that_outlasts_its_deadline_is_given_up_with_few_threads_left_behind(
    tmp_path, webhook, monkeypatch
):
    monkeypatch.setattr("appliance.notify.target.MAX_ATTEMPT_S", 0.05)
    monkeypatch.setattr("appliance.notify.target.MAX_RETRY_S", 0.05)
    webhook.freeze()
    with Publishing(tmp_path, None, notify=webhook.url) as device:
        device.send(event())
        eventually(lambda: webhook.attempts == MAX_STUCK_THREADS)
        time.sleep(0.4)
        assert webhook.attempts == MAX_STUCK_THREADS
        assert device.stats()["notify"][0]["error"] == "it did not answer in time"
        webhook.thaw()
        webhook.wait_for(1)


def test_buttons_that_cannot_be_read_are_a_problem_until_the_server_is_back(
    tmp_path, ntfy, monkeypatch
):
    monkeypatch.setattr(notifier, "MAX_FAILING_S", 0.1)
    with Publishing(tmp_path, None, notify=[{"url": ntfy.url(), "answer": True}]) as device:
        device.send(event())
        message = ntfy.wait_for(1)
        eventually(lambda: not device.stats()["notify"][0]["waiting"])
        ntfy.kill()
        [problem] = eventually(device.publisher.alert_problems)
        assert problem.startswith("the buttons of notify[0] (ntfy): ")
        ntfy.start()
        ntfy.press(message, "False alarm")
        eventually(lambda: device.commands and not device.publisher.alert_problems())


def test_failing_target_raises_health_and_stops_the_heartbeat(
    stage, webhook, smtp, monkeypatch, caplog
):
    monkeypatch.setattr(notifier, "MAX_FAILING_S", 0.1)
    monkeypatch.setattr(heartbeat, "EVERY_S", 0.1)
    caplog.set_level(logging.DEBUG)
    beat, smtp.refusal = f"http://{webhook.address}/beat/{SECRET}", "535 no"
    targets = smtp.url, {"url": webhook.url, "events": "health"}
    with serving(configure(stage, *targets, heartbeat=beat)) as service:

        def beats():
            return webhook.paths.count(f"/beat/{SECRET}")

        eventually(lambda: beats() > 1)
        stage.cue("fall")
        told = eventually(lambda: [each for each in webhook.messages if "title" in each])[0]
        assert told["title"] == "Alerts not getting through (porch)"
        assert "notify[0] (E-Mail): it answered 535; check the login" in told["message"]
        time.sleep(0.2)
        before = beats()
        time.sleep(0.4)
        assert beats() == before
        smtp.refusal = None
        eventually(lambda: latest(service, "delivery").get("ended") == "resolved")
        eventually(lambda: beats() > before)
    assert smtp.titles()[0].startswith("Fall in front")
    assert SECRET not in caplog.text


@pytest.mark.parametrize("fault", ["camera", "broker"])
def test_no_heartbeat_while_a_fall_could_reach_nobody(stage, webhook, broker, monkeypatch, fault):
    monkeypatch.setattr(heartbeat, "EVERY_S", 0.05)
    with serving(
        configure(stage, broker=broker, heartbeat=f"http://{webhook.address}/")
    ) as service:
        webhook.wait_for(1)
        if fault == "camera":
            stage.cue("fault")
            eventually(lambda: not service.camera_view("front").status.is_online)
        else:
            broker.kill()
        time.sleep(0.3)
        before = webhook.attempts
        time.sleep(0.4)
        assert webhook.attempts == before


def test_reload_adds_a_target_that_hears_of_the_open_fall(stage, webhook):
    with serving(configure(stage)) as service:
        stage.cue("fall")
        eventually(lambda: latest(service, "fall"))
        settings = load(configure(stage, webhook.url))
        assert service.can_adopt(settings)
        service.adopt(settings)
        assert webhook.wait_for(1)["title"] == "Fall in front"
    assert webhook.titles()[1] == "Fall in front: they may still be down"


def test_with_no_broker_nothing_is_queued_and_an_earlier_backlog_is_kept(tmp_path, broker, seen):
    path = tmp_path / "state/.device/outbox.sqlite"
    with closing(Outbox(path)) as outbox:
        outbox.add(event("early", phase="once").message("porch", "front", 0.0), 1.0, 2.0)
    with Publishing(tmp_path, None) as device:
        for _ in range(50):
            device.send(end_of(device.send(event())))
        stats = device.stats()
        assert (stats["outbox"], stats["broker_error"], stats["outbox_dropped"]) == (1, None, 0)
        assert len(device.publisher.recent_events()) == 50
    with Publishing(tmp_path, broker) as device:
        device.send(event("late", phase="once"))
        event_seen(seen, label="late")
    assert [each["label"] for each in seen.events()] == ["early", "late"]


@pytest.mark.parametrize("is_running", [True, False])
def test_test_event_tries_each_target_and_says_what_failed(stage, ntfy, webhook, is_running):
    webhook.status = 401
    later, other = {"url": ntfy.url(), "after": 300}, {"url": ntfy.url("other"), "events": "fight"}
    config = configure(stage, later, webhook.url, closed_port(), other)
    with serving(config) if is_running else closing(Outbox(None)):
        result = CliRunner().invoke(main, ["test-event", "--config", str(config), "fall"])
    assert result.exit_code == 1
    assert result.stderr.splitlines()[-4:] == [
        "notify[0] (ntfy): took it",
        "notify[1] (JSON): FAILED: it answered 401 Unauthorized; check the login or the token",
        "notify[2] (JSON): FAILED: the connection was refused; check the host and the port",
        'notify[3] (ntfy): passed over, as its "events" or "cameras" leave this out',
    ]
    assert [(each["title"], each["priority"]) for each in ntfy.messages()] == [
        ("Test: Fall in front", 5)
    ]


def test_button_on_a_test_is_confirmed(stage, ntfy):
    config = configure(stage, {"url": ntfy.url(), "answer": True})
    with serving(config):
        assert CliRunner().invoke(main, ["test-event", "--config", config, "fall"]).exit_code == 0
        ntfy.press(ntfy.wait_for(1), "I am on my way")
        assert ntfy.wait_for(2)["message"].startswith("Your answer reached porch.")


def test_doctor_finds_refused_buttons_and_pictures_on_a_private_server(stage, webhook):
    with Ntfy(stage.video.parent, attachments=False, login=("mum", SECRET)) as ntfy:
        target = {"url": ntfy.url("home"), "answer": True, "picture": True}
        beat = f"http://{webhook.address}/{SECRET}"
        settings = load(configure(stage, target, closed_port(), heartbeat=beat))
        buttons, closed = check_targets(settings)
        assert (buttons.status, closed.status) == ("FAIL", "FAIL")
        assert buttons.text.endswith("let everyone write to appliance-reply-*")
        ntfy.manage("access", "everyone", "appliance-reply-*", "write-only")
        picture, _ = check_targets(settings)
        assert (picture.status, "not its picture" in picture.text) == ("warn", True)
        with serving(stage.video.with_name("appliance.yaml")):
            stage.cue("fall")
            ntfy.press(fall := ntfy.wait_for(3, "home"), "False alarm")
            assert ntfy.wait_for(4, "home")["title"] == "Fall in front: false alarm"
        assert SECRET not in str(fall)
    assert [result.status for result in check_heartbeat(settings)] == ["ok"]
    webhook.status = 404
    assert [result.status for result in check_heartbeat(settings)] == ["FAIL"]


def test_apprise_is_loaded_only_when_it_is_configured(stage):
    code = (
        "import sys, pathlib; from tests.support.device import serving\n"
        "with serving(pathlib.Path(sys.argv[1])):\n"
        "    print({'apprise', 'requests'} & set(sys.modules))"
    )
    done = subprocess.run([sys.executable, "-c", code, configure(stage)], capture_output=True)
    assert done.stdout == b"set()\n", done.stderr
