"""A real Home Assistant in a process of its own, found through HOME_ASSISTANT_PYTHON."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.mosquitto import eventually

BLUEPRINTS = Path(__file__).parents[2] / "examples/home-assistant"


class HomeAssistant:
    """`automations` has blueprints' file names with their inputs. Enter it again to restart it."""

    def __init__(self, folder, broker, automations=(), login=()):
        python = os.environ.get("HOME_ASSISTANT_PYTHON")
        if not python:
            pytest.skip("needs Home Assistant; set HOME_ASSISTANT_PYTHON")
        folder = folder / "home-assistant"
        shutil.copytree(BLUEPRINTS, folder / "blueprints/automation")
        pairs = automations.items() if isinstance(automations, dict) else automations
        uses = [
            {"id": f"{n}", "alias": f"{name} {n}", "use_blueprint": {"path": name, "input": inputs}}
            for n, (name, inputs) in enumerate(pairs)
        ]
        (folder / "configuration.yaml").write_text(json.dumps({"automation": uses}))
        self._log = folder / "log"
        script = Path(__file__).with_name("home_assistant_process.py")
        self._command = [python, "-I", script, folder, str(broker.port), *login]

    def __enter__(self):
        with self._log.open("a") as log:
            self._process = subprocess.Popen(
                self._command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log, text=True
            )
        self.ask()
        return self

    def __exit__(self, *_):
        try:
            self._process.communicate(timeout=60)
        finally:
            self._process.kill()

    def ask(self, *service_call):
        print(json.dumps(service_call), file=self._process.stdin, flush=True)
        answer = self._process.stdout.readline()
        assert answer, self._log.read_text()
        return json.loads(answer)

    def states(self):
        return {entity: state["state"] for entity, state in self.ask()["states"].items()}

    def attributes(self, entity):
        return self.ask()["states"][entity]["attributes"]

    def notifications(self):
        return self.ask()["notifications"]

    def wait_for(self, wanted):
        """`wanted` maps entities to states, or to None for one that must not exist."""
        found = {}

        def matches():
            states = self.states()
            found.update({entity: states.get(entity) for entity in wanted})
            return found == wanted

        try:
            eventually(matches)
        except AssertionError:
            pytest.fail(f"wanted {wanted}, found {found}\n{self.states()}\n{self.complaints()}")

    def complaints(self):
        lines = self._log.read_text().splitlines()
        return [line for line in lines if line.startswith(("WARNING", "ERROR"))]
