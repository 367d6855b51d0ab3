"""A paho client with the configured login and TLS, and plain words for how it fails."""

import socket
import ssl

from paho.mqtt.client import Client, MQTTv5, MQTTv311
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.reasoncodes import ReasonCode

from appliance.config.mqtt import MqttSettings
from appliance.errors import ApplianceError

_UNSUPPORTED_PROTOCOL = 132
_LOGIN_REFUSALS = (134, 135)


def make_client(settings: MqttSettings, client_id: str, use_v5: bool = True) -> Client:
    """Not yet connected."""
    protocol = MQTTv5 if use_v5 else MQTTv311
    client = Client(CallbackAPIVersion.VERSION2, client_id, protocol=protocol)
    try:
        if settings.username:
            client.username_pw_set(settings.username, settings.read_password())  # type: ignore[arg-type]
        if settings.tls:
            client.tls_set_context(settings.tls.context())
    except ValueError as error:
        raise ApplianceError(f"mqtt: {error}") from None
    return client


def is_old_broker(reason: ReasonCode) -> bool:
    """It refused MQTT 5 as such, so 3.1.1 is worth trying."""
    return bool(reason.value == _UNSUPPORTED_PROTOCOL)


def explain_failure(cause: Exception | ReasonCode | None, settings: MqttSettings) -> str:
    """`cause` is what connecting raised, the broker's refusal, or None if it only hung up."""
    if isinstance(cause, ApplianceError):
        return str(cause)
    return f"broker {settings.host}:{settings.port}: {_explain(cause, settings)}"


def _explain(cause: Exception | ReasonCode | None, settings: MqttSettings) -> str:
    if isinstance(cause, ReasonCode):
        if cause.value not in _LOGIN_REFUSALS:
            return f"it refused the connection ({cause})"
        if settings.username:
            return "it refused the user name or password; check mqtt.username and the password"
        return "it wants a login; set mqtt.username and mqtt.password or mqtt.password_file"
    if isinstance(cause, ssl.SSLCertVerificationError):
        return (
            f"its certificate is not trusted ({cause.verify_message.rstrip('.')}); check "
            "mqtt.tls.ca, that mqtt.host is a name on the certificate, and this device's clock"
        )
    if isinstance(cause, socket.gaierror | UnicodeError):
        return "no host has that name; check mqtt.host"
    if isinstance(cause, ConnectionRefusedError):
        return "nothing listens there; start the broker, or check mqtt.host and mqtt.port"
    if isinstance(cause, TimeoutError):
        return "it does not answer; check mqtt.host, mqtt.port and the network"
    if cause is None or isinstance(cause, ssl.SSLError | ConnectionError):
        return _explain_hanging_up(settings)
    return f"it cannot be reached ({getattr(cause, 'strerror', None) or cause})"


def _explain_hanging_up(settings: MqttSettings) -> str:
    if not settings.tls:
        return "it hung up without a word; if this port needs TLS, set mqtt.tls"
    if settings.tls.cert:
        return "it hung up; it refuses the client certificate, or this port has no TLS"
    return "it hung up; it wants a client certificate (mqtt.tls.cert), or this port has no TLS"
