"""Checks each way out of the device: the broker, the `notify` targets and the heartbeat."""

import tempfile
import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from appliance import apprise_url
from appliance.apprise_url import Notification
from appliance.config.settings import Settings
from appliance.doctor.system import CheckResult
from appliance.errors import ApplianceError
from appliance.notify.replies import check_replies
from appliance.notify.target import name_of, try_targets
from appliance.publish.client import Client, PubAck, packet_bytes, side_client_id
from appliance.publish.home_assistant import Discovery
from appliance.publish.identity import base_topic
from appliance.service import heartbeat

PUBACK_TIMEOUT_S = 10.0
# With a long reason, zones and the names of its evidence.
EVENT_BYTES = 1000
# A detailed scene, at the size and quality of a snapshot.
SNAPSHOT_BYTES = 250_000


@dataclass(frozen=True)
class _SizeRequirement:
    size_bytes: int
    status: Literal["warn", "FAIL"]
    consequence: str


def check_broker(settings: Settings) -> CheckResult:
    """Tries the login and the largest messages. It publishes only on `doctor`, unretained."""
    mqtt, root = settings.mqtt, base_topic(settings)
    address, topic = f"{mqtt.host}:{mqtt.port}", f"{root}/doctor"
    with closing(Client(mqtt, side_client_id(mqtt, "doctor"))) as client:
        try:
            client.connect()
        except ApplianceError as error:
            return CheckResult("FAIL", "broker", str(error).removeprefix("broker "))
        is_v5 = client.is_v5
        if refusal := _publish(client, topic, b"hello"):
            fix = f"let this user write {root}/# in its access list"
            return CheckResult(
                "FAIL", "broker", f"{address}: it refused a message ({refusal}); {fix}"
            )
        if result := _check_sizes(client, topic, address, list(_size_requirements(settings))):
            return result
    if not is_v5:
        fix = "it would not say so if it refused an event, so prefer a broker with MQTT 5"
        return CheckResult("warn", "broker", f"{address}: took a message over MQTT 3.1.1; {fix}")
    return CheckResult("ok", "broker", f"{address}: took a message on {topic}")


def _size_requirements(settings: Settings) -> Iterator[_SizeRequirement]:
    yield _SizeRequirement(EVENT_BYTES, "FAIL", "events would be cut short or held back")
    if settings.mqtt.home_assistant:
        # In a folder of its own, since discovery records what it has announced.
        with tempfile.TemporaryDirectory() as folder:
            messages = Discovery(settings, Path(folder)).messages({})
        largest = max(packet_bytes(topic, payload) for topic, payload in messages)
        yield _SizeRequirement(largest, "FAIL", "Home Assistant's discovery would be skipped")
    if settings.mqtt.snapshots:
        yield _SizeRequirement(SNAPSHOT_BYTES, "warn", "larger snapshots would be skipped")


def _check_sizes(
    client: Client, topic: str, address: str, requirements: list[_SizeRequirement]
) -> CheckResult | None:
    """Sends padding of each size, smallest first: not every limit is announced in CONNACK."""
    requirements.sort(key=lambda required: required.size_bytes)
    announced = client.max_packet_bytes
    for index, required in enumerate(requirements):
        if announced and required.size_bytes > announced:
            cause = f"its maximum packet size is {announced} bytes"
        elif refusal := _publish(client, topic, _padding(topic, required.size_bytes)):
            cause = f"it refused a packet of {required.size_bytes} bytes ({refusal})"
        else:
            continue
        unmet = requirements[index:]
        consequences = ", and ".join(required.consequence for required in unmet)
        fix = f"raise its limit to at least {unmet[-1].size_bytes} bytes"
        is_fatal = any(required.status == "FAIL" for required in unmet)
        text = f"{address}: {cause}, so {consequences}; {fix}"
        return CheckResult("FAIL" if is_fatal else "warn", "broker", text)
    return None


def _padding(topic: str, size_bytes: int) -> bytes:
    overhead = packet_bytes(topic, bytes(size_bytes)) - size_bytes
    return b" " * (size_bytes - overhead)


def _publish(client: Client, topic: str, payload: bytes) -> str | None:
    """Returns why the broker did not accept it."""
    if client.is_connected:
        client.publish(topic, payload)
    deadline_s = time.monotonic() + PUBACK_TIMEOUT_S
    while client.is_connected:
        if (left_s := deadline_s - time.monotonic()) <= 0:
            return "no answer"
        for incoming in client.wait(left_s, may_connect=False):
            if isinstance(incoming, PubAck):
                return incoming.refusal
    return "it hung up"


def check_targets(settings: Settings) -> Iterator[CheckResult]:
    body = f"A test from {settings.device}. Nothing has happened."
    notification = Notification("Test: alerts reach you", body, "info")
    for index, result in try_targets(dict(enumerate(settings.notify)), notification).items():
        target = settings.notify[index]
        name, url = name_of(index, target), target.url.get_secret_value()
        if result.problem:
            yield CheckResult("FAIL", name, result.problem)
        elif target.answer and (problem := check_replies(apprise_url.ntfy_topic(url))):
            yield CheckResult("FAIL", name, f"took a test message, but {problem}")
        elif result.picture_problem:
            fix = 'allow attachments on the server, or remove "picture"'
            text = f"took a test message, but not its picture ({result.picture_problem}); {fix}"
            yield CheckResult("warn", name, text)
        else:
            replies = ", and its buttons can reach this device" if target.answer else ""
            yield CheckResult("ok", name, f"took a test message{replies}")


def check_heartbeat(settings: Settings) -> Iterator[CheckResult]:
    if settings.heartbeat:
        problem = heartbeat.fetch(settings.heartbeat)
        yield CheckResult("FAIL" if problem else "ok", "heartbeat", problem or "was fetched")
