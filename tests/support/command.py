"""The `appliance` command, as a user runs it."""

import json
import subprocess
import sys


def appliance(*arguments, program=(sys.executable, "-m", "appliance"), **options):
    command = [*program, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert "Traceback" not in done.stderr
    return done


def json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def story(events):
    return [(event["label"], event.get("ended", event["phase"])) for event in events]


DEMO_STORY = [("person", "start"), ("fall", "start"), ("fall", "resolved"), ("person", "resolved")]
