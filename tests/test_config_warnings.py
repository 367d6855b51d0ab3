import re
from pathlib import Path

import numpy as np
import pytest
import yaml

from appliance.config import Settings
from appliance.config_warnings import MAX_WARNINGS, find_warnings
from appliance.inference import custom_actions
from appliance.inference.heads import TaughtHead
from appliance.schedule import unarmed_windows
from tests.support.command import appliance

ROOT = Path(__file__).parents[1]
TRIANGLE = [[0, 0], [1, 0], [1, 1]]


def zone(**rules):
    return {"zones": {"z": {"polygon": TRIANGLE, **rules}}}


def line(start=(0.5, 0), end=(0.5, 1), **more):
    return {"lines": {"l": {"from": start, "to": end, **more}}}


def warnings(state_dir, camera, **device):
    given = {"state_dir": state_dir, "cameras": {"hall": {"source": "webcam", **camera}}, **device}
    return find_warnings(Settings.model_validate(given))


def teach(folder):
    head = TaughtHead(("wave",), np.zeros((256, 2), np.float32), np.zeros(2, np.float32))
    custom_actions.save(folder, head, [])


@pytest.mark.parametrize(
    ("camera", "said"),
    [
        ({"down_after": 60, "actions": ["fight"]}, "down_after: has no effect"),
        ({"down_after": 2}, "down_after: is in seconds"),
        (zone(kinds=[], intrusion=True), "zones.z.kinds: is empty"),
        (zone(kinds="vehicle", crowd=3), 'zones.z.kinds: has no effect on "crowd"'),
        (zone(schedule="sat"), "zones.z.schedule: has no effect"),
        (zone(exclude="wave"), "neither built in nor taught"),
        (zone(exclude="inactive"), 'did you mean "inactivity"?'),
        (zone(exclude="crowd", crowd=3), '"crowd" has no effect'),
        (zone(exclude="run"), '"actions" lacks it'),
        (zone(exclude="fall") | {"events": "presence"}, '"events" lacks "action"'),
        (zone(exclude="inactivity"), "no zone has that rule"),
        (zone(exclude="loitering", loitering=5), "zones.z.loitering: has no effect"),
        (line(kinds=[]), "lines.l.kinds: is empty"),
        (line(kinds=["animal", "other"]), '"other" includes animals'),
        (line((0.2, 1), (0.8, 1)), "lines.l: lies along the picture's edge"),
        (line((0.1, 0.5), (0.9, 0.55), names={"left": "in"}), '"down" or "up", never "left"'),
        (line((0, 0), (1, 1), names={"left": "in"}), "no effect with a 16:9 camera"),
        (line((0, 0), (1, 1), names={"up": "in"}) | {"rotate": 90}, '"left" or "right"'),
        ({"events": "tamper", "actions": "run"}, 'actions: has no effect without "action"'),
        ({"events": "tamper", "false_alarms_per_day": 2}, 'without "anomaly"'),
        ({"events": []}, "nothing is looked for"),
        ({"schedule": "mon-sun"}, "covers the whole week"),
        ({"schedule": "sat", "events": "action", "actions": "fall"}, "always reported"),
    ],
)
def test_key_with_no_effect_is_accepted_with_a_warning(tmp_path, camera, said):
    (warning,) = warnings(tmp_path, camera)
    assert warning.startswith("cameras.hall.")
    assert said in warning


@pytest.mark.parametrize(
    "camera",
    [
        {},
        {"schedule": "sat"},
        {"events": [], "schedule": "sat", **zone(intrusion=True)},
        zone(exclude=["fall", "fight"], schedule="sat"),
        {
            "zones": {
                "room": {"polygon": TRIANGLE, "inactivity": 600},
                "bed": {"polygon": TRIANGLE, "exclude": "inactivity"},
            }
        },
        line(names={"left": "in"}),
        line((0, 0), (1, 1), names={"left": "in", "down": "in"}),
    ],
)
def test_key_with_an_effect_gets_no_warning(tmp_path, camera):
    assert warnings(tmp_path / "absent", camera) == []


def test_snapshots_that_no_camera_takes_are_named(tmp_path):
    (warning,) = warnings(tmp_path, {"evidence": "none"}, mqtt={"snapshots": True})
    assert warning.startswith("mqtt.snapshots")


def test_taught_labels_are_looked_up(tmp_path):
    teach(tmp_path / "hall")
    assert warnings(tmp_path, zone(exclude="wave")) == []
    assert 'did you mean "wave"?' in warnings(tmp_path, zone(exclude="waves"))[0]
    assert "taught is never reported" in warnings(tmp_path, {"events": "presence"})[0]
    (tmp_path / "hall" / "taught.zip").write_bytes(b"PK")
    (warning,) = warnings(tmp_path, zone(exclude="wave"))
    assert "taught.zip cannot be read" in warning


def test_state_of_a_renamed_camera_gets_a_warning(tmp_path):
    teach(tmp_path / "lobby")
    (tmp_path / "lobby" / "anomaly").mkdir()
    (tmp_path / "lobby" / "anomaly" / "scene.npz").touch()
    (tmp_path / "evidence only").mkdir()
    (tmp_path / "a file").touch()
    (warning,) = warnings(tmp_path, {})
    assert warning.startswith(f"{tmp_path / 'lobby'} holds taught actions and a learnt scene")


def test_number_of_warnings_is_limited(tmp_path):
    found = warnings(tmp_path, zone(exclude=[f"label{n}" for n in range(5000)]))
    assert len(found) == MAX_WARNINGS + 1


def test_check_warns_prints_unarmed_hours_and_succeeds(tmp_path):
    camera = {"source": "webcam", "schedule": ["mon-fri 19:00-06:00", "sat-sun"]}
    camera |= zone(kinds=[], intrusion=True, schedule=["19:00-06:00", "sat-sun"])
    (path := tmp_path / "a.yaml").write_text(
        yaml.safe_dump({"state_dir": "state", "cameras": {"hall": camera}})
    )
    done = appliance("check", path)
    assert done.returncode == 0
    assert done.stdout.splitlines()[1:] == [
        "cameras.hall.schedule: unarmed mon 00:00-19:00, tue-fri 06:00-19:00; "
        "no fight is reported then",
        "cameras.hall.zones.z.schedule: unarmed mon-fri 06:00-19:00",
    ]
    assert done.stderr.startswith("warning: cameras.hall.zones.z.kinds")


@pytest.mark.parametrize("page", ["configuration", "rules"])
def test_documented_examples_draw_no_warning_and_arm_zones_all_night(tmp_path, page):
    text = (ROOT / "docs" / f"{page}.md").read_text()
    schedules = []
    for example in re.findall(r"```yaml\n(cameras:.*?|mqtt:.*?)```", text, re.DOTALL):
        settings = Settings.model_validate(yaml.safe_load(example) | {"state_dir": tmp_path})
        assert find_warnings(settings) == []
        for camera in settings.cameras.values():
            assert not camera.schedule
            schedules += [zone.schedule for zone in camera.zones.values() if zone.schedule]
    assert {str(gap) for each in schedules for gap in unarmed_windows(each)} == {
        "mon-fri 06:00-19:00"
    }
