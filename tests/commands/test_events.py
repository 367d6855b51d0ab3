import csv
import io
import json
import os
import time
from dataclasses import replace
from datetime import datetime

import jsonschema
import pytest
from click.testing import CliRunner

from appliance.cli import main
from tests.support.command import appliance, json_lines
from tests.support.device import ROOT, serving, write_config
from tests.support.history import crossing, record, store
from tests.support.mosquitto import eventually
from tests.support.staged import Stage, add_cued_detector

NIGHT_S = datetime.fromisoformat("2026-10-25T02:30:00+02:00").timestamp()
"""In Berlin, where the clock shows 02:30 again an hour later."""


@pytest.fixture
def config(tmp_path):
    store(
        tmp_path / "state",
        [
            replace(record(NIGHT_S - 3 * 3600), verdict="seen"),
            crossing(NIGHT_S, "=gate"),
            crossing(NIGHT_S + 60, "=gate", kind="vehicle"),
            crossing(NIGHT_S + 3600, "=gate"),
            record(time.time() - 600, "door\x1b[2J", "intrusion", "removed", "start"),
        ],
    )
    cameras = {"front": {"source": "rtsp://${UNSET}@camera/"}}
    return write_config(tmp_path, None, cameras, timezone="Europe/Berlin")


def events(config, *options):
    return CliRunner().invoke(main, ["events", "--config", str(config), *options])


def test_each_event_is_a_line_in_local_time(config):
    lines = events(config).stdout.splitlines()
    assert " ".join(lines[0].split()) == "2026-10-24 23:30:00 front fall why (5 s, verdict: seen)"
    assert len(lines) == 5
    assert "door\\x1b[2J" in lines[-1]
    assert lines[-1].endswith("(ongoing)")


@pytest.mark.parametrize(
    ("options", "count"),
    [
        (["--since", "2026-10-25", "--until", "2026-10-25"], 3),
        (["--until", "2026-10-25 02:31"], 2),
        (["--since", "2026-10-25T01:30:00Z"], 2),
        (["--since", "1h"], 1),
        (["--since", "yesterday", "--until", "5m"], 1),
        (["--camera", "removed"], 1),
        (["--label", "crossing"], 3),
        (["--label", "fall", "--label", "=gate", "--camera", "front"], 4),
        (["--label", "fight"], 0),
    ],
)
def test_options_select_events(config, options, count):
    result = events(config, "--json", *options)
    assert (result.exit_code, len(json_lines(result.stdout))) == (0, count)
    assert ("no events" in result.stderr) == (count == 0)


def test_json_is_the_published_event_with_its_verdict(config):
    [fall] = json_lines(events(config, "--json", "--label", "fall").stdout)
    jsonschema.validate(fall, json.loads((ROOT / "examples/event.schema.json").read_text()))
    assert (fall["start"], fall["verdict"]) == ("2026-10-24T21:30:00.000Z", "seen")


def test_csv_keeps_names_as_text(config):
    rows = list(csv.DictReader(io.StringIO(events(config, "--csv").stdout)))
    assert [row["label"] for row in rows[:2]] == ["fall", "'=gate"]
    assert [row["utc_offset"] for row in rows[2:4]] == ["UTC+02:00", "UTC+01:00"]


def test_counts_are_by_line_and_kind_and_keep_a_repeated_hour_apart(config):
    assert events(config, "--count", "hour", "--label", "crossing", "--csv").stdout.split("\n") == [
        "hour,utc_offset,camera,type,label,direction,kind,count",
        "2026-10-25 02:00,UTC+02:00,front,crossing,'=gate,in,person,1",
        "2026-10-25 02:00,UTC+02:00,front,crossing,'=gate,in,vehicle,1",
        "2026-10-25 02:00,UTC+01:00,front,crossing,'=gate,in,person,1",
        "",
    ]
    by_day = json_lines(events(config, "--count", "day", "--camera", "front", "--json").stdout)
    assert [(row["day"][-2:], row["count"]) for row in by_day] == [("24", 1), ("25", 2), ("25", 1)]
    assert events(config, "--count", "day").stdout.splitlines()[1].split()[-2:] == ["person", "1"]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--csv", "--json"], "not both"),
        (["--since", "last night"], "is not like 2027-01-31"),
        (["--until", "9999-12-31"], "is not like"),
        (["--since", "today", "--until", "yesterday"], "is not before"),
        (["--camera", "frnt"], "front"),
    ],
)
def test_wrong_options_are_named(config, options, words):
    result = events(config, *options)
    assert result.exit_code == 2
    assert words in result.stderr


def test_damaged_or_missing_history_is_named(config):
    path = config.parent / "state/.device/history.sqlite"
    path.write_bytes(path.read_bytes().replace(b'"fall"', b'"fell"'))
    result = events(config)
    assert (result.exit_code, len(result.stdout.splitlines())) == (1, 4)
    assert "events left out: 1" in result.stderr
    path.write_bytes(b"x" * 5000)
    assert "is damaged" in events(config).stderr
    path.unlink()
    assert "the service makes it" in events(config).stderr
    assert not path.exists()


def test_events_are_listed_while_a_service_without_a_broker_runs_and_after(tmp_path, monkeypatch):
    add_cued_detector(monkeypatch.setattr)
    (stage := Stage(tmp_path)).cue("fall")
    config = write_config(tmp_path, None, {"front": stage.camera()})
    with serving(config) as service:
        eventually(lambda: "ongoing" in events(config).stdout)
        service.verdicts.give(service.recent_events()[0]["id"], "seen")
    [fall] = json_lines(appliance("events", "--config", config, "--json").stdout)
    assert (fall["ended"], fall["verdict"]) == ("shutdown", "seen")
    assert (tmp_path / "state" / fall["snapshot"]).is_file()


def test_names_survive_a_locale_that_lacks_their_letters(config):
    store(config.with_name("state"), [crossing(1.8e9, "café")])
    env = os.environ | {"PYTHONIOENCODING": "ascii"}
    assert ",café," in appliance("events", "--config", config, "--csv", env=env).stdout
