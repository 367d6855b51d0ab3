"""`appliance watch` as a user runs it, into a pipe or on a terminal."""

import json
import os
import pty
import re
import subprocess
import sys
import threading

from tests.support.mosquitto import TIMEOUT_S, eventually


class Watcher:
    """`size` is a terminal's columns and rows; without it the output goes to a pipe."""

    def __init__(self, *options, size=None):
        self._command = [sys.executable, "-m", "appliance", "watch", *map(str, options)]
        self._size = size
        self.output = bytearray()

    def __enter__(self):
        reader, writer = pty.openpty() if self._size else os.pipe()
        columns, rows = self._size or (80, 24)
        terminal = {"TERM": "xterm-256color", "COLUMNS": str(columns), "LINES": str(rows)}
        self.process = subprocess.Popen(
            self._command, stdout=writer, stderr=subprocess.PIPE, env=os.environ | terminal
        )
        os.close(writer)
        self._reading = threading.Thread(target=self._read, args=[reader])
        self._reading.start()
        if self._size:
            eventually(self.screen, "the table")
        else:
            assert b"watching" in (said := self.process.stderr.readline()), said
        return self

    def __exit__(self, *_):
        self.process.terminate()
        try:
            self.errors = self.process.communicate(timeout=TIMEOUT_S)[1].decode()
        finally:
            self.process.kill()
        self._reading.join()

    def lines(self):
        return bytes(self.output).rpartition(b"\n")[0].decode().splitlines()

    def events(self):
        return [line for line in map(json.loads, self.lines()) if line["type"] != "device"]

    def screen(self):
        """The last whole drawing, without its colours."""
        drawings = bytes(self.output[-200_000:]).split(b"\x1b[H")[1:-1]
        return re.sub(r"\x1b\[[\d;?]*[a-zA-Z]", "", drawings[-1].decode()) if drawings else ""

    def _read(self, descriptor):
        with open(descriptor, "rb", buffering=0) as stream:  # noqa: PTH123
            try:
                while chunk := stream.read(65536):
                    self.output += chunk
            except OSError:
                pass  # A terminal whose other end has closed.
