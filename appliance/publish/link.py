"""Earlier names of `client.py`, until the publisher uses the new ones."""

from collections.abc import Sequence

from appliance.config.settings import MqttSettings
from appliance.publish.client import Client, Connected, Incoming, Will

__all__ = ["Connected", "Link"]


class Link(Client):
    def __init__(self, settings: MqttSettings, client_id: str, will_topic: str | None) -> None:
        super().__init__(settings, client_id, Will(will_topic, "offline") if will_topic else None)

    def wait(self, timeout_s: float, may_dial: bool = True) -> Sequence[Incoming]:
        return super().wait(timeout_s, may_dial)

    def subscribe(self, topic: str, show_retain_flag: bool = False) -> None:  # type: ignore[override]
        super().subscribe(topic, retain_as_published=show_retain_flag)
