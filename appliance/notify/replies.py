"""ntfy's buttons. Each posts a single-use token to a reply topic, to which the device subscribes.

Both the phone and the device connect outwards, so no port is opened. The server keeps replies for
some hours, and all are read at each connection, so one is not lost while the device is away.
"""

import hashlib
import json
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from appliance.apprise_url import NtfyTopic, describe_failure, describe_status
from appliance.backoff import Backoff
from appliance.notify.alerts import Alert

if TYPE_CHECKING:
    from requests import Response

PREFIX = "appliance-reply-"
CONNECT_TIMEOUT_S = 10.0
# The server sends a keepalive every 45 s.
SILENCE_TIMEOUT_S = 100.0
# A message has 4 KB at most.
MAX_LINE_BYTES = 64 * 1024


def reply_url(topic: NtfyTopic) -> str:
    """Its name does not give the topic away."""
    digest = hashlib.sha256(f"reply/{topic.name}".encode()).hexdigest()[:32]
    return f"{topic.server}/{PREFIX}{digest}"


def buttons(topic: NtfyTopic, alert: Alert) -> str | None:
    """They hold no login, so the reply topic must take anonymous posts."""
    labels = {"normal": "False alarm"}
    if not alert.closed:
        labels["seen"] = "I am on my way" if alert.is_fall else "I will deal with it"
    actions = [
        f"http, {labels[verdict]}, {reply_url(topic)}, body={token}, clear=true"
        for token, verdict in alert.tokens.items()
        if verdict in labels and not alert.is_dismissed
    ]
    return "; ".join(actions) or None


def check_replies(topic: NtfyTopic) -> str | None:
    """Posts as a button does, and reads as the device does. Returns what is wrong."""
    import requests

    url = reply_url(topic)
    try:
        posted = requests.post(url, "check", timeout=CONNECT_TIMEOUT_S, verify=topic.verifies_tls)
        if posted.status_code in (401, 403):
            return f"the server refuses its buttons; let everyone write to {PREFIX}*"
        with _subscribe(topic, poll="1") as response:
            return _refusal(posted) or _refusal(response)
    except requests.RequestException as error:
        return describe_failure(repr(error))


class ReplyReader:
    """A thread that stays subscribed to one reply topic."""

    def __init__(self, topic: NtfyTopic, on_token: Callable[[str], None]) -> None:
        self.failure: tuple[float, str] | None = None
        """Since when replies cannot be read, and why."""
        self._topic, self._on_token = topic, on_token
        self._retry = Backoff(1.0, 30.0)
        self._stop = threading.Event()
        self._response: Response | None = None
        threading.Thread(target=self._run, name="ntfy replies", daemon=True).start()

    def stop(self) -> None:
        self._stop.set()
        if (response := self._response) is not None:
            with suppress(OSError, ValueError, RuntimeError):
                response.raw.shutdown()

    def _run(self) -> None:
        while not self._stop.wait(self._retry.wait_s):
            try:
                problem = self._read()
            except Exception as error:
                problem = describe_failure(repr(error))
            self.failure = self.failure[0] if self.failure else time.monotonic(), problem
            self._retry.fail()

    def _read(self) -> str:
        with _subscribe(self._topic, since="all") as response:
            self._response = response
            if refusal := _refusal(response):
                return refusal
            while not self._stop.is_set() and (line := response.raw.readline(MAX_LINE_BYTES)):
                match json.loads(line):
                    case {"event": "message", "message": str(token)}:
                        self._on_token(token.strip())
                    case {"event": "open"}:
                        self.failure = None
                    case {"event": "keepalive"}:
                        self._retry.reset()
        return "it closed the connection"


def _subscribe(topic: NtfyTopic, **query: str) -> "Response":
    import requests

    headers: dict[str, Any] = {"Accept-Encoding": "identity"}
    if topic.token:
        headers["Authorization"] = f"Bearer {topic.token}"
    return requests.get(
        f"{reply_url(topic)}/json",
        params=query,
        headers=headers,
        auth=topic.login,
        verify=topic.verifies_tls,
        timeout=(CONNECT_TIMEOUT_S, SILENCE_TIMEOUT_S),
        stream=True,
    )


def _refusal(response: "Response") -> str | None:
    if response.status_code == 403:
        return f"the server refuses to show its replies; let this login read {PREFIX}*"
    return None if response.ok else describe_status(response.status_code)
