"""What would go to each service. The request is taken where it would leave the HTTP library."""

import json
import logging
from urllib.parse import parse_qs

import pytest
import requests
from apprise.manager_plugins import NotificationManager

from appliance import apprise_url
from appliance.apprise_url import Notification

SECRET = "s3cr3t" * 5
TELEGRAM = f"tgram://123456789:{SECRET}/1234"
DISCORD = f"discord://{'i' * 24}/{SECRET}"
PUSHOVER = f"pover://{'u' * 30}@{SECRET}"
NAME = "a_b *c* <i>[x](y) @everyone"


@pytest.fixture(autouse=True)
def posted(monkeypatch):
    def take(_, request, **__):
        bodies.append(request.body)
        answer = requests.Response()
        answer.status_code, answer._content = 200, b'{"ok": true}'
        return answer

    bodies = []
    monkeypatch.setattr(requests.Session, "send", take)
    return bodies


def send(url, title="T", body="B", tone="warning"):
    assert apprise_url.send(url, Notification(title, body, tone)).problem is None


@pytest.mark.parametrize(
    ("url", "field", "escaped"),
    [
        (TELEGRAM, "text", "a_b *c* &lt;i&gt;[x](y) @everyone"),
        (f"{TELEGRAM}?format=markdown", "text", "a\\_b \\*c\\* <i>\\[x](y) @\u200beveryone"),
        (DISCORD, "content", "a\\_b \\*c\\* \\<i\\>\\[x\\](y) @\u200beveryone"),
        (f"mmost://127.0.0.1/{SECRET}", "text", "a\\_b \\*c\\* \\<i\\>\\[x\\](y) @\u200beveryone"),
    ],
)
def test_names_stay_text_in_the_title_and_the_body(posted, url, field, escaped):
    send(url, NAME, NAME)
    assert json.loads(posted[0])[field].count(escaped) == 2


def test_falls_go_at_the_highest_priority_and_the_rest_at_that_of_the_url(posted):
    for tone in ("failure", "warning"):
        send(f"{PUSHOVER}?priority=low", tone=tone)
        send(f"gotify://127.0.0.1/{SECRET}", tone=tone)
    assert [parse_qs(body)["priority"] for body in posted[::2]] == [["2"], ["-2"]]
    assert [json.loads(body)["priority"] for body in posted[1::2]] == [10, 5]


def test_every_service_that_lists_priorities_has_a_highest():
    listed = [
        plugin.template_args
        for plugin in NotificationManager().plugins()
        if plugin.template_args.get("priority", {}).get("values")
    ]
    assert len(listed) > 20
    assert all("priority" in apprise_url.highest_priority(arguments) for arguments in listed)


def test_long_message_is_cut_to_what_the_service_takes(posted):
    send(PUSHOVER, body="word " * 1000)
    assert len(parse_qs(posted[0])["message"][0]) <= 1024


@pytest.mark.parametrize("url", [TELEGRAM, DISCORD, PUSHOVER, f"ntfy://127.0.0.1/{SECRET}"])
@pytest.mark.parametrize("error", [requests.ConnectionError, RuntimeError])
def test_failure_repeats_nothing_of_the_url(monkeypatch, caplog, url, error):
    def fail(_, request, **__):
        raise error(f"Read timed out for {request.url} {request.body}")

    monkeypatch.setattr(requests.Session, "send", fail)
    caplog.set_level(logging.DEBUG)
    assert apprise_url.send(url, Notification("T", "B")).problem == apprise_url.NO_ANSWER
    assert SECRET not in caplog.text
