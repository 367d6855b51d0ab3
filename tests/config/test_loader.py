import contextlib
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from appliance.config import load
from appliance.errors import ConfigError

CLEAN = "device: porch\ncameras:\n  front:\n    source: webcam\n"

KEYS = st.sampled_from(
    ["source", "zones", "lines", "polygon", "from", "to", "schedule", "ignore", "kinds", "crowd"]
)
VALUES = st.recursive(
    st.none() | st.floats() | st.text(max_size=8) | KEYS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
)

LONG = "x" * 200_000
ZONE = "cameras: {a: {source: webcam, zones: {z: {polygon: [[0, 0], [1, 0], [1, 1]], %s}}}}"
BLOCK = "{" + ",".join(f"k{n}" for n in range(2000)) + "}"


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("config") / "appliance.yaml"

    def read(content):
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load(path)

    return read


def faults(read, content):
    with pytest.raises(ConfigError) as refusal:
        read(content)
    return [line.partition("appliance.yaml:")[2] for line in str(refusal.value).splitlines()]


def test_only_a_source_is_needed(read):
    settings = read(CLEAN)
    camera = settings.cameras["front"]
    assert (settings.accelerator, settings.web, settings.mqtt.port) == ("auto", None, 1883)
    assert (camera.actions, camera.evidence) == (("fall", "fight"), "snapshots")


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", " \t\n"),
        CLEAN.replace(": ", ":\t"),
        "---\n" + CLEAN + "mqtt:\n",
    ],
)
def test_file_as_people_save_it_means_the_same(read, content):
    assert read(content) == read(CLEAN)


@pytest.mark.parametrize("name", ["1", "on", "010", "1e3", "Küche"])
def test_camera_keeps_the_name_that_was_typed(read, name):
    assert list(read(CLEAN.replace("front", name)).cameras) == [name]


@pytest.mark.parametrize("password", ["0123", "1_000", "@#:/%", "a@b#c:d/e%20", "true", "%x"])
def test_password_is_what_was_typed(read, password):
    settings = read(f"{CLEAN}mqtt:\n  username: u\n  password: {password}\n")
    assert settings.mqtt.password.get_secret_value() == password
    assert password not in repr(settings.mqtt.password)


def test_variable_comes_from_the_environment_as_text(read, monkeypatch):
    monkeypatch.setenv("NAME", "a: [b]")
    assert read(CLEAN.replace("porch", "${NAME}")).device == "a: [b]"
    assert "has no ABSENT" in faults(read, CLEAN.replace("porch", "${ABSENT}"))[0]


def test_every_fault_is_named_at_once_with_its_line(read):
    found = faults(
        read,
        CLEAN
        + "    loop: maybe\n"
        + "    zones:\n"
        + "      door:\n"
        + "        polygon: [[0, 0], [640, 0], [1, 1]]\n"
        + "        loiter: 30\n"
        + "  a/b: {source: webcam}\n"
        + "device: again\n",
    )
    expected = [
        "5: cameras.front.loop: expected true or false",
        "8: cameras.front.zones.door.polygon[1]: [640, 0] is outside the picture",
        '9: cameras.front.zones.door: unknown key "loiter"; did you mean "loitering"?',
        "10: cameras.a/b: this name is unsafe",
        '11: key "device" is repeated',
    ]
    assert [line[: len(start)] for line, start in zip(found, expected, strict=True)] == expected


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ("", '"cameras" is missing'),
        (CLEAN.replace("    ", "\t"), "4: a tab is used to indent"),
        (CLEAN + "timezone: berlin/europe\n", "unknown time zone"),
        (CLEAN + "accelerator: corall\n", 'did you mean "coral"?'),
        (CLEAN.replace("    ", "\xa0" * 4), "4: this line has a no-break space"),
        (CLEAN.replace(": p", ":\xa0p"), "1: this line has a no-break space"),
        (f"```yaml\n{CLEAN}```", "1: ``` is no part of YAML"),
        (b"\xff\x00\x01", "not plain text"),
        ("a: " + "[" * 5000, "nested more than"),
        ("#" * 600_000, "larger than"),
        (
            "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(9)),
            "more than 100,000 values",
        ),
    ],
    ids=range(11),
)
def test_refusal_names_the_cause(read, content, said):
    assert said in faults(read, content)[0]


@pytest.mark.parametrize("line", ["password:hunter2", "password: 'hunter2", "password: *hunter2"])
def test_mistyped_password_is_not_repeated(read, line):
    assert "hunter2" not in "".join(faults(read, f"{CLEAN}mqtt:\n  {line}\n"))


@given(VALUES, st.sampled_from(["mqtt", "web", "timezone", "state_dir", "device", "retention"]))
def test_any_value_anywhere_is_taken_or_refused_but_never_crashes(read, value, key):
    with contextlib.suppress(ConfigError):
        assert read(json.dumps({key: value, "cameras": {"front": value}})).cameras


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (ZONE % f"exclude: [&s {LONG}{',*s' * 2000}]", "4,000,000 characters"),
        (ZONE % f"kinds: [&s {LONG}{',*s' * 2000}]", "4,000,000 characters"),
        (f"a: [&s {{? {LONG}}}{',*s' * 2000}]", "4,000,000 characters"),
        (f"a: {{? &s {LONG}{',? *s ' * 2000}}}", "4,000,000 characters"),
        ("a: " + "${LONG}" * 2000, "4,000,000 characters"),
        (f"a: {{<<: [&s {BLOCK}{',*s' * 2000}]}}", "1,000,000 keys"),
        (f"a: [&s '{'${ABSENT}' * 200}'{',*s' * 2000}]", "100,000 values"),
    ],
    ids=range(7),
)
def test_what_a_small_file_multiplies_is_limited(read, monkeypatch, content, said):
    monkeypatch.setenv("LONG", LONG[:100_000])
    (fault,) = faults(read, content)
    assert said in fault


def test_refusal_stays_short_however_much_is_wrong(read):
    found = faults(read, ZONE % f"kinds: [{LONG}]" + f"\nmqtt: {BLOCK}")
    assert len(found) == 101
    assert max(map(len, found)) < 1100
    assert "more faults" in found[-1]


@pytest.mark.parametrize(
    "text",
    [
        "cameras: {a: {source: 'rtsp://cam/1', username: me, password: '${UNSET_SECRET}'}}",
        "cameras: {a: {source: webcam}}\nweb: {password: '${UNSET_SECRET}'}",
    ],
)
def test_an_unset_variable_is_the_only_fault_named(text, tmp_path):
    (path := tmp_path / "appliance.yaml").write_text(text)
    with pytest.raises(ConfigError) as refusal:
        load(path)
    (line,) = str(refusal.value).splitlines()
    assert "the environment has no UNSET_SECRET" in line
