"""Logs in to the broker and publishes one message, which is not retained."""

import time
from contextlib import closing

from appliance.config.settings import Settings
from appliance.doctor.verdict import Verdict
from appliance.publish.attempts import random_client_id
from appliance.publish.flow import Answer
from appliance.publish.link import Link

ANSWER_PATIENCE_S = 10.0


def try_broker(settings: Settings) -> Verdict:
    mqtt = settings.mqtt
    place, root = f"{mqtt.host}:{mqtt.port}", f"{mqtt.prefix}/{settings.device}"
    # With the service's own id, the broker would throw the service out.
    with closing(Link(mqtt, random_client_id(), will_topic=None)) as link:
        while not link.is_connected:
            link.wait(1.0)
            if link.failure:
                return Verdict("FAIL", "broker", link.failure.removeprefix("broker "))
        link.publish(f"{root}/doctor", "hello")
        refusal = _refusal(link)
    if refusal:
        fix = f"let this user write {root}/# in its access list"
        return Verdict("FAIL", "broker", f"{place}: it refused a message ({refusal}); {fix}")
    if not link.speaks_v5:
        fix = "it would not say so if it refused an event, so prefer a broker with MQTT 5"
        return Verdict("warn", "broker", f"{place}: took a message over MQTT 3.1.1; {fix}")
    return Verdict("ok", "broker", f"{place}: took a message on {root}/doctor")


def _refusal(link: Link) -> str | None:
    deadline_s = time.monotonic() + ANSWER_PATIENCE_S
    while link.is_connected and time.monotonic() < deadline_s:
        for news in link.wait(1.0, may_dial=False):
            if isinstance(news, Answer):
                return news.refusal
    return "no answer"
