"""What the last connections teach about the next: when, in which protocol, and under what name."""

import logging
import secrets

from paho.mqtt.reasoncodes import ReasonCode

from appliance.config.mqtt import MqttSettings
from appliance.publish.backoff import Backoff
from appliance.publish.client import explain_failure, is_old_broker
from appliance.publish.flow import Flow

log = logging.getLogger(__name__)

# A broker that is back hears from us this soon.
LONGEST_RETRY_S = 5.0
# A connection that ends sooner than this, twice running, was probably taken by a clone.
BRIEF_CONNECTION_S = 10.0


def random_client_id() -> str:
    """Of the 23 letters and digits that every broker must accept."""
    return f"appliance{secrets.token_hex(7)}"


class Attempts:
    def __init__(self, settings: MqttSettings, client_id: str) -> None:
        self.client_id = client_id
        self.speaks_v5 = True
        self.is_wary = False
        self.failure: str | None = None
        self.retry = Backoff(0.25, LONGEST_RETRY_S)
        self._settings = settings
        self._broker = f"broker {settings.host}:{settings.port}"
        self.loss = f"{self._broker}: connection lost"
        self._signs_of_age = self._brief_connections = 0

    def on_greeting(self) -> bool:
        """Whether to keep the connection."""
        if not self.speaks_v5 and self._signs_of_age < 2:
            # Under 3.1.1 a refused event is lost unseen. The broker may only have been starting
            # up when it hung up on MQTT 5, so it gets one more chance.
            self.speaks_v5 = True
            return False
        if self.failure or not self.is_wary:
            old = "MQTT 3.1.1, which cannot report a refused event"
            log.info("connected to %s with %s", self._broker, "MQTT 5" if self.speaks_v5 else old)
        self.failure = None
        return True

    def on_refusal(self, reply: ReasonCode | None) -> None:
        """With no reply, the broker only hung up."""
        if self.speaks_v5 and (reply is None or is_old_broker(reply)):
            self._signs_of_age += 1 if reply is None else 2
            self.speaks_v5 = False
        else:
            self._fail(explain_failure(reply, self._settings))

    def on_silence(self) -> None:
        """The broker is frozen, or so old that it takes MQTT 5 for the start of a long packet."""
        spoke_v5, signs_of_age = self.speaks_v5, self._signs_of_age
        self.on_error(TimeoutError())
        if spoke_v5:
            self.speaks_v5, self._signs_of_age = False, signs_of_age + 1

    def on_error(self, error: Exception) -> None:
        self._fail(explain_failure(error, self._settings))

    def on_end(self, flow: Flow, lasted_s: float) -> None:
        self.is_wary = flow.calls_for_care
        if flow.was_just_refused or lasted_s >= BRIEF_CONNECTION_S:
            self._brief_connections = 0
            self.retry.reset()
        else:
            self._brief_connections += 1
            if self._brief_connections >= 2:
                self.client_id = random_client_id()
        if not flow.was_just_refused:
            self._fail(self.loss)

    def _fail(self, failure: str) -> None:
        if failure != self.failure:
            log.warning("%s", failure)
        self.failure = failure
        self.speaks_v5, self._signs_of_age = True, 0
        self.retry.fail()
