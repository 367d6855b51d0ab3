"""Real Firefox, driven over WebDriver BiDi. Playwright can drive only a build of its own."""

import asyncio
import json
import os
import shutil
import signal
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import aiohttp
import pytest

from tests.support.mosquitto import TIMEOUT_S, eventually


class Firefox:
    """It has an event loop on a thread of its own, since Playwright occupies the test's."""

    def __init__(self, url):
        self._loop, self._thread = asyncio.new_event_loop(), ThreadPoolExecutor(1)
        self._numbers = count()
        self._wait(self._connect(url))
        self._send("session.new", capabilities={})
        self._tab = self._send("browsingContext.create", type="tab")["context"]

    def open(self, url):
        for each in ("about:blank", url):
            self._send("browsingContext.navigate", context=self._tab, url=each, wait="complete")

    def run(self, function):
        """The result of an async JavaScript function."""
        answer = self._send(
            "script.evaluate",
            expression=f"({function})().then((value) => JSON.stringify(value ?? null))",
            target={"context": self._tab},
            awaitPromise=True,
        )
        assert answer["type"] == "success", answer
        return json.loads(answer["result"]["value"])

    def close(self):
        self._wait(self._session.close())
        self._thread.shutdown()
        self._loop.close()

    async def _connect(self, url):
        self._session = aiohttp.ClientSession()
        self._socket = await self._session.ws_connect(url)

    def _send(self, method, **params):
        async def exchange():
            number = next(self._numbers)
            await self._socket.send_json({"id": number, "method": method, "params": params})
            while (answer := await self._socket.receive_json(timeout=TIMEOUT_S))["id"] != number:
                pass
            assert answer["type"] == "success", answer
            return answer["result"]

        return self._wait(exchange())

    def _wait(self, work):
        return self._thread.submit(self._loop.run_until_complete, work).result()


@contextmanager
def firefox():
    program = shutil.which("firefox-esr") or shutil.which("firefox") or pytest.skip("needs firefox")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        # So that Firefox calls none of its own services. The page is at an address.
        settings = {"network.dns.disabled": True, "network.proxy.type": 0}
        lines = (f'user_pref("{name}", {json.dumps(value)});' for name, value in settings.items())
        Path(profile, "user.js").write_text("\n".join(lines))
        process = subprocess.Popen(
            [program, "--headless", "--profile", profile, "--remote-debugging-port", "0"],
            env=os.environ | {"HOME": profile},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        try:
            announced = Path(profile, "WebDriverBiDiServer.json")
            server = json.loads(eventually(lambda: announced.exists() and announced.read_text()))
            driven = Firefox(f"ws://127.0.0.1:{server['ws_port']}/session")
            try:
                yield driven
            finally:
                driven.close()
        finally:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
