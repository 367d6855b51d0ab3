import pytest
from hypothesis import given
from hypothesis import strategies as st

from appliance.commands.selection import select_camera
from appliance.config import load
from appliance.config.document import parse_environment
from appliance.errors import ConfigError
from tests.support.command import appliance

CONFIG = "mqtt: {username: u, password: '${SECRET}'}\ncameras: {front: {source: webcam}}"


@pytest.fixture
def config(tmp_path):
    (path := tmp_path / "appliance.yaml").write_text(CONFIG)
    return path


def password(config):
    return load(config).mqtt.password.get_secret_value()


def test_check_reads_the_file_beside_the_configuration(config):
    assert appliance("check", config).returncode == 78
    config.with_name("environment").write_text("SECRET=hunter2\n")
    done = appliance("check", config)
    assert done.returncode == 0
    assert "hunter2" not in done.stdout + done.stderr


def test_changed_value_wins_over_the_one_that_the_process_started_with(config, monkeypatch):
    monkeypatch.setenv("SECRET", "stale")
    for content, expected in [("OTHER=1", "stale"), ("SECRET=new", "new"), ("SECRET=3", "3")]:
        config.with_name("environment").write_text(content)
        assert password(config) == expected


@pytest.mark.parametrize(
    "make", [lambda path: path.symlink_to("/proc/self/mem"), lambda path: path.write_bytes(b"\xff")]
)
def test_unreadable_file_is_named_and_the_process_still_serves(config, monkeypatch, caplog, make):
    make(config.with_name("environment"))
    with pytest.raises(ConfigError, match=r"has no SECRET, and .*environment cannot be read"):
        load(config)
    monkeypatch.setenv("SECRET", "from systemd")
    assert password(config) == "from systemd"
    assert "needs a restart" in caplog.text


def test_virtual_environment_of_that_name_is_passed_over(config, monkeypatch, caplog):
    config.with_name("environment").mkdir()
    monkeypatch.setenv("SECRET", "s")
    assert (password(config), caplog.text) == ("s", "")


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("  A = b c \t\r\n", "b c"),
        ("A=b #c;d=e", "b #c;d=e"),
        ("#A=1\n;A=2\nA\n", None),
        ("export A=1", None),
        ("A=1\nA=2", "2"),
        ("A=\nB=1", ""),
        ('A=it\'s "so"', 'it\'s "so"'),
        ("A=$B\\\\\\x\\ ", "$B\\x "),
        ("A=b\\\nc", "bc"),
        ("A=' b\\\n'", " b\\\n"),
        ('A="\\"\\$\\x\\\n "', '"$\\x '),
        ("A='b' \"c\" d", "bcd"),
        ("B='\nA=1'", None),
    ],
)
def test_syntax_is_systemds(text, value):
    assert parse_environment(text).get("A") == value


@given(st.text("ab \t\n'\"\\$#="))
def test_any_value_survives_double_quotes(value):
    escaped = value.replace("\\", "\\\\").replace('"', '\\"')
    assert parse_environment(f'A="{escaped}"\nB=1') == {"A": value, "B": "1"}


def test_recordings_need_no_secret_that_they_do_not_use(config):
    config.write_text(
        "mqtt: {port: '${PORT}', username: u, password: '${SECRET}'}\n"
        "web: {host: 0.0.0.0, password: '${SECRET}'}\n"
        "cameras:\n"
        "  a: {source: '${URL}', username: u, password: '${SECRET}', rotate: 180, doze: true}\n"
        "  b: {source: 'rtsp://u:${SECRET}@${HOST}/1', evidence: none}\n"
    )
    camera = select_camera(config, "a", None).settings
    assert (camera.rotate, camera.doze) == (180, True)


def test_recordings_still_need_the_variables_that_they_use(config):
    config.write_text(CONFIG + "\nstate_dir: ${STATE_PLACE}")
    with pytest.raises(ConfigError) as refusal:
        select_camera(config, None, None)
    (line,) = str(refusal.value).splitlines()
    assert "has no STATE_PLACE" in line
