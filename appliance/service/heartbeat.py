"""Fetches a URL every minute while all is well, so that an outside service notices silence."""

import logging
from concurrent.futures import Future

from pydantic import SecretStr

from appliance.apprise_url import describe_failure, describe_status, silence_libraries
from appliance.background import in_background

log = logging.getLogger(__name__)

EVERY_S = 60.0
TIMEOUT_S = 10.0


def fetch(url: SecretStr) -> str | None:
    """Returns what went wrong, in words that hold nothing of the URL."""
    silence_libraries()
    import requests

    try:
        with requests.get(url.get_secret_value(), timeout=TIMEOUT_S, stream=True) as response:
            return None if response.ok else describe_status(response.status_code)
    except Exception as error:
        return describe_failure(repr(error))


class Heartbeat:
    """The service's own loop drives it, so it also stops when that hangs."""

    def __init__(self) -> None:
        self.error: str | None = None
        self._url: SecretStr | None = None
        self._fetch: Future[str | None] | None = None
        self._due_s = 0.0

    def beat(self, url: SecretStr | None, is_well: bool, now_s: float) -> None:
        if url != self._url:
            self._url, self._fetch, self._due_s, self.error = url, None, 0.0, None
        if self._fetch and self._fetch.done():
            if (error := self._fetch.result()) and error != self.error:
                log.warning("heartbeat: %s", error)
            self._fetch, self.error = None, error
        if url and is_well and not self._fetch and now_s >= self._due_s:
            # By the schedule and not from now, or the loop's steps would add up.
            is_on_time = now_s - self._due_s < EVERY_S / 4
            self._due_s = (self._due_s if is_on_time else now_s) + EVERY_S
            self._fetch = in_background("heartbeat", lambda: fetch(url))
