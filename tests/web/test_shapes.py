import os
import re
from importlib.resources import files

import pytest
from hypothesis import given
from hypothesis import strategies as st

from appliance.config import CameraSettings, Settings, load
from appliance.errors import ConfigError
from appliance.events import ZONE_RULES
from appliance.web.saving import Saver
from appliance.web.shapes import ShapeError, review, shapes_of

TRIANGLE = [[0, 0], [1, 0], [0.333, 1]]
NAMES = st.sampled_from(
    ["on", "null", "007", "a: b", "it's", "a${HOME}", "<<", "é, [x]", "!a", "~"]
)
SCHEDULES = st.sampled_from(["fri-mon 19:00-06:00", "sat-sun", "08:30-24:00", "tue 07:00-07:00"])


def blank(camera):
    given = {"state_dir": os.devnull, "cameras": {camera: {"source": "webcam"}}}
    return Settings.model_validate(given)


@given(NAMES, NAMES, st.lists(SCHEDULES, max_size=2))
def test_the_yaml_loads_as_the_same_shapes(tmp_path_factory, camera, name, schedule):
    zone = {"polygon": TRIANGLE, "schedule": schedule, "loitering": 2.5, "kinds": []}
    given = {
        "zones": {name: zone},
        "lines": {name: {"from": [0.5, 0], "to": [0.5, 1], "names": {"left": name}}},
        "ignore": [TRIANGLE, TRIANGLE],
        "privacy": [TRIANGLE],
    }
    settings = CameraSettings.model_validate({"source": "webcam", **given})
    path = tmp_path_factory.mktemp("shapes") / "appliance.yaml"
    path.write_text(
        review(blank(camera), camera, shapes_of(settings))["file"] + "    source: webcam\n"
    )
    assert load(path).cameras == {camera: settings}


@pytest.mark.parametrize(
    "form",
    [
        "cameras:\n  a:\n    source: webcam\n%s",
        "cameras:\n    a:\n        source: webcam\n%s    b: {source: csi}",
        "cameras:\n b: &b {source: csi, privacy: [[[0, 0], [1, 0], [1, 1]]]}\n a:\n   <<: *b\n%s",
        "cameras: {a: {source: webcam, %s}}",
    ],
)
def test_the_keys_paste_as_they_are_and_name_what_is_now_empty(tmp_path, form):
    (path := tmp_path / "appliance.yaml").write_text(form % "")
    drawn = {"zones": {"door": {"polygon": TRIANGLE}}, "lines": {}, "ignore": [], "privacy": []}
    path.write_text(form % review(load(path), "a", drawn, Saver(path).indent("a"))["keys"])
    assert shapes_of(load(path).cameras["a"]) == drawn


@pytest.mark.parametrize(
    ("aspect", "directions", "warnings"),
    [(9 / 16, ["left", "right"], 0), (16 / 9, ["down", "up"], 1), ("wide", ["down", "up"], 1)],
)
def test_a_drawing_is_checked_at_the_cameras_aspect_ratio(aspect, directions, warnings):
    line = {"from": [0, 0], "to": [1, 1], "names": {"left": "in"}}
    found = review(blank("front"), "front", {"lines": {"a": line}, "aspect": aspect})
    assert (found["directions"], len(found["warnings"])) == ({"a": directions}, warnings)


def test_the_page_offers_every_zone_rule():
    script = files("appliance.web").joinpath("static/rules.js").read_text()
    table = re.search(r"const ZONE_RULES = \[(.*?)\];", script, re.DOTALL)[1]
    assert tuple(re.findall(r'\["(\w+)"', table)) == ZONE_RULES


def test_a_shape_that_would_not_load_is_named():
    with pytest.raises(ShapeError, match="Its corners lie on one line") as caught:
        review(blank("front"), "front", {"zones": {"a": {"polygon": [[0, 0], [0.5, 0.5], [1, 1]]}}})
    assert caught.value.place == ("zones", "a", "polygon")


@pytest.mark.parametrize(
    "web", ["{host: 0.0.0.0}", "{names: cam.example.com}", "{host: '::', password: ''}"]
)
def test_a_page_for_other_machines_needs_a_password(tmp_path, web):
    path = tmp_path / "appliance.yaml"
    path.write_text(f"web: {web}\ncameras: {{a: {{source: webcam}}}}")
    with pytest.raises(ConfigError, match=r":1: web: .*password"):
        load(path)
