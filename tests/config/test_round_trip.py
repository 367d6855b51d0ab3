"""A save changes the lines that it must, in a file as people write them, and no others."""

import codecs
import copy
from pathlib import Path

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from appliance.config import load
from appliance.config.round_trip import change_camera
from appliance.web.shapes import shapes_of, with_shapes
from tests.support.device import ROOT

TRIANGLE = [[0, 0], [1, 0], [0.5, 1]]
OTHER = [[0.1, 0.1], [0.9, 0.1], [0.5, 0.25]]
HOUSE = """\
---
# The house.
device: 007
mqtt:  { host: broker, username: @home, password: '${SECRET}' }   # as typed
web: True
heartbeat:
notify:
- url: json://localhost/${SECRET}
cameras:
  front:
    source:\twebcam   # by the door
    zones:            # two of them
      # Who rings.
      door:           # the step
        polygon: [[0, 0], [1.0, 0],
                  [0.50, 1]]
        loitering: ${WAIT}   # seconds
        intrusion: yes
      path: {polygon: [[0, 0], [1, 0], [0.5, 1]], crowd: 3}
    privacy:
    - [[0, 0], [1, 0], [0.5, 1]]   # next door

  # The yard.
  back:
    source: webcam:1
# The end.
"""
SHARED = """\
cameras:
  front: &usual
    source: webcam
    schedule: &nights ["19:00-06:00"]
    privacy: [&window [[0, 0], [1, 0], [0.5, 1]]]
    zones: &zones
      door: &door   # shared
        polygon: *window
        schedule: *nights
        loitering: &wait ${WAIT}
        intrusion: true
      path: {<<: *door, crowd: 3}
  back:
    <<: *usual
    source: webcam:1
  side:
    source: webcam:2
    ignore: [*window]
    zones:
      <<: *zones
      gate: {polygon: *window, left_object: *wait}
  twin: &twin {source: "webcam:3", zones: *zones}
  same: *twin
"""
FORMS = {
    "house": HOUSE,
    "shared": SHARED,
    "installed": (ROOT / "systemd/appliance.yaml").read_text(),
    "json": '{"cameras": {"front": {"source": "webcam", "zones": {}}, "b": {"source": "csi"}}}',
    "pretty": '{\n "cameras": {\n  "front": {\n   "source": "webcam"\n  }\n },\n "web": true\n}\n',
    "uneven": "cameras:\n    front:\n      source: webcam\n      zones:\n      lines:\nweb: on",
}


@pytest.fixture(autouse=True, scope="module")
def variables():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SECRET", "hush")
        patch.setenv("WAIT", "45")
        yield


def cameras_of(content):
    return load(Path("appliance.yaml"), content=content).cameras


def save(content, edit, name="front"):
    """Also checks that the result means what was asked for, and nothing else."""
    before = load(Path("appliance.yaml"), content=content)
    old = shapes_of(before.cameras[name])
    edit(new := copy.deepcopy(old))
    camera = with_shapes(before.cameras[name], new)
    saved = change_camera(content, name, old, shapes_of(camera))
    wanted = before.model_copy(update={"cameras": before.cameras | {name: camera}})
    print(content.decode(errors="replace"), saved.decode(errors="replace"), sep="\n")
    assert load(Path("appliance.yaml"), content=saved) == wanted
    return saved


def add_gate(shapes):
    shapes["zones"]["gate"] = {"polygon": OTHER, "intrusion": True}


GATE = (
    "      gate:\n        polygon: [[0.1, 0.1], [0.9, 0.1], [0.5, 0.25]]\n        intrusion: true\n"
)
PATH = "      path: {polygon: [[0, 0], [1, 0], [0.5, 1]], crowd: 3}\n"
MASK = "    - [[0, 0], [1, 0], [0.5, 1]]   # next door\n"


def rename_door(shapes):
    shapes["zones"] = {key.replace("door", "step"): zone for key, zone in shapes["zones"].items()}


@pytest.mark.parametrize(
    ("name", "edit", "old", "new"),
    [
        ("front", lambda _: None, "", ""),
        ("front", add_gate, PATH, PATH + GATE),
        ("back", add_gate, "webcam:1\n", "webcam:1\n    zones:\n" + GATE),
        ("front", lambda shapes: shapes["zones"].pop("path"), PATH, ""),
        ("front", lambda s: s["zones"]["door"].pop("intrusion"), "        intrusion: yes\n", ""),
        ("front", lambda shapes: shapes["zones"]["path"].update(crowd=5), "crowd: 3", "crowd: 5"),
        ("front", rename_door, "door:     ", "step:     "),
        ("front", lambda s: s["privacy"].append(OTHER), MASK, f"{MASK}    - {OTHER}\n"),
        ("front", lambda shapes: shapes["privacy"].clear(), f"privacy:\n{MASK}", "privacy: []\n"),
    ],
)
def test_only_the_lines_of_the_change_differ(name, edit, old, new):
    assert save(HOUSE.encode(), edit, name).decode() == HOUSE.replace(old, new, 1)


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.encode("utf-8-sig"),
        lambda text: codecs.BOM_UTF16_LE + text.replace("\n", "\r\n").encode("utf-16-le"),
        lambda text: text.replace("\n", "  \n").replace(GATE.replace("\n", "  \n"), GATE).encode(),
    ],
)
def test_encoding_and_line_ends_stay(resave):
    assert save(resave(HOUSE), add_gate) == resave(HOUSE.replace(PATH, PATH + GATE))


def test_a_moved_corner_keeps_its_neighbours_variable_and_comment():
    def move(shapes):
        shapes["zones"]["door"]["polygon"][0] = [0.2, 0]

    saved = save(HOUSE.encode(), move).decode()
    assert "[[0.2, 0], [1.0, 0], [0.50, 1]]\n        loitering: ${WAIT}   # seconds\n" in saved


def test_what_is_typed_on_the_page_takes_nothing_from_the_environment():
    def add(shapes):
        names = {"left": "a${SECRET}", "right": "b$${SECRET}"}
        shapes["lines"]["c${SECRET}"] = {"from": [0.5, 0], "to": [0.5, 1], "names": names}

    assert "hush" not in repr(cameras_of(save(HOUSE.encode(), add)))


NAMES = st.sampled_from(["door", "path", "null", "007", "a: b", "it's", "<<", "é, [x]", "*a", "~"])
ZONES = st.fixed_dictionaries(
    {"polygon": st.sampled_from([TRIANGLE, OTHER])},
    optional={
        "intrusion": st.booleans(),
        "loitering": st.sampled_from([45, 2.5, 1e-7]),
        "crowd": st.just(3),
        "kinds": st.sampled_from([[], ["animal"]]),
        "schedule": st.sampled_from([["19:00-06:00"], ["19:00-06:00", "sat,sun"]]),
        "exclude": st.lists(NAMES | st.just("a\n${SECRET} #"), max_size=2),
    },
)
POLYGONS = st.lists(st.sampled_from([TRIANGLE, OTHER, [*OTHER, [0, 1]]]), max_size=3)
DRAWINGS = st.fixed_dictionaries(
    {},
    optional={
        "zones": st.dictionaries(NAMES, ZONES, max_size=3),
        "ignore": POLYGONS,
        "privacy": POLYGONS,
    },
)


@pytest.mark.parametrize("form", FORMS)
@settings(max_examples=20, phases=[Phase.generate])
@given(st.data())
def test_any_saves_change_one_cameras_shapes_alone_and_keep_whole_line_comments(form, data):
    def comments(content):
        return [line for line in content.splitlines() if line.lstrip().startswith(b"#")]

    content = FORMS[form].encode()
    for drawing in data.draw(st.lists(DRAWINGS, min_size=1, max_size=3)):
        name = data.draw(st.sampled_from(list(cameras_of(content))))
        content = save(content, lambda shapes, drawing=drawing: shapes.update(drawing), name)
    assert set(comments(content)) >= set(comments(FORMS[form].encode()))
