"""Subscribes to every device, and comes back after a break without missing an event."""

import re
import time
from collections.abc import Iterator

from paho.mqtt.client import MQTTMessage

from appliance.config.settings import MqttSettings
from appliance.errors import ApplianceError
from appliance.publish.client import Client, Connected, side_client_id

SUBACK_TIMEOUT_S = 15
SESSION_EXPIRY_S = 300
"""How long the broker holds events for a watcher whose connection broke."""

_RETAINED_TOPICS = ("available", "stats", "state", "+/available", "+/state")
# It sends no retained message to a subscription that has a wildcard.
_AWS_IOT_HOST = re.compile(r"\.iot\.[\w-]+\.amazonaws\.com(\.cn)?\.?$", re.IGNORECASE)


def caveat(settings: MqttSettings) -> str | None:
    """What cannot be seen through this broker."""
    if _AWS_IOT_HOST.search(settings.host):
        return "AWS IoT does not show devices already offline, or events already open."
    return None


class Listener:
    """A context manager, subscribed by the time it is entered."""

    def __init__(self, settings: MqttSettings) -> None:
        self.problem: str | None = f"broker {settings.host}:{settings.port}: it sends no SUBACK"
        """Why nothing is arriving, while that is so."""
        self._prefix = f"{settings.prefix}/"
        client_id = side_client_id(settings, "watch")
        self._client = Client(settings, client_id, session_expiry_s=SESSION_EXPIRY_S)
        self._arrived: list[tuple[str, bytes]] = []

    def __enter__(self) -> "Listener":
        try:
            self._client.connect()
            self._subscribe()
            deadline_s = time.monotonic() + SUBACK_TIMEOUT_S
            while self._client.is_connected and self._client.pending_subscriptions:
                if (left_s := deadline_s - time.monotonic()) <= 0:
                    break
                self._receive(left_s)
            if problem := self._client.failure or self.problem:
                raise ApplianceError(problem)
        except BaseException:
            self._client.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._client.close()

    def take(self, timeout_s: float) -> Iterator[tuple[str, bytes]]:
        """What has arrived, with the prefix off each topic. Waits only if nothing has."""
        self._receive(0.0 if self._arrived else timeout_s)
        arrived, self._arrived = self._arrived, []
        return iter(arrived)

    def _receive(self, timeout_s: float) -> None:
        client = self._client
        for incoming in client.wait(timeout_s):
            if isinstance(incoming, Connected) and client.is_connected:
                self._subscribe()
            elif isinstance(incoming, MQTTMessage) and incoming.topic.startswith(self._prefix):
                topic = incoming.topic.removeprefix(self._prefix)
                self._arrived.append((topic, bytes(incoming.payload)))
        if not client.is_connected:
            self.problem = f"{client.failure or 'the broker hung up'}; trying again"
        elif client.refused_subscriptions - {f"{self._prefix}+/state"}:
            # Access lists of earlier releases lack the device's `state`; its events stand in.
            self.problem = f"the broker refuses a subscription; allow reading {self._prefix}#"
        elif not client.pending_subscriptions:
            self.problem = None

    def _subscribe(self) -> None:
        self._client.subscribe(f"{self._prefix}+/events", qos=1)
        # At QoS 0, or their burst would fill the broker's queue and push events out.
        self._client.subscribe(*(f"{self._prefix}+/{topic}" for topic in _RETAINED_TOPICS))
