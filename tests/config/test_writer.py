"""The writer that the installed service asks, started by systemd's own socket activation."""

import subprocess
import sys

import pytest

from appliance.config import writer
from appliance.errors import ApplianceError
from tests.support.device import ROOT
from tests.support.mediamtx import program
from tests.support.mosquitto import eventually

OLD = b"""\
web: {edit: true, password: "${PAGE}"}
cameras:
  front: &usual
    source: webcam
    zones: {door: {polygon: [[0, 0], [1, 0], [1, 1]], crowd: &days 3}}
  back: {<<: *usual, source: csi}
retention: {days: *days}
"""
NEW = OLD.replace(b"[1, 1]", b"[0.5, 1]")


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    folder = tmp_path_factory.mktemp("writer")
    path, address = folder / "appliance.yaml", folder / "socket"
    command = [program("systemd-socket-activate"), "--accept", "--inetd", "--listen", address]
    command += [sys.executable, "-m", "appliance.config.writer", path]
    with subprocess.Popen(command, cwd=ROOT) as process:
        try:
            eventually(address.exists, "the socket")
            yield path, address
        finally:
            process.terminate()


@pytest.fixture
def path(served, monkeypatch):
    monkeypatch.setenv(writer.SOCKET_VARIABLE, str(served[1]))
    # The tests may run as root, who can write anywhere.
    monkeypatch.setattr(writer, "_is_writable", lambda _: False)
    served[0].write_bytes(OLD)
    return served[0]


def test_shapes_are_written_and_the_mode_stays(path):
    path.chmod(0o640)
    writer.replace(path, OLD, NEW)
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (NEW, 0o640)


def test_it_needs_the_files_own_consent_and_writes_no_other_file(path):
    with pytest.raises(ApplianceError, match="writes only"):
        writer.replace(path.with_name("environment"), OLD, NEW)
    path.write_bytes(old := OLD.replace(b"true", b"false"))
    with pytest.raises(ApplianceError, match='does not have "edit: true"'):
        writer.replace(path, old, NEW)
    assert path.read_bytes() == old


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (OLD + b"# Earlier.\n", NEW, "being edited"),
        (OLD, OLD.replace(b"csi", b"picamera"), "more than shapes"),
        (OLD, OLD.replace(b"&days 3", b"&days 4"), "more than shapes"),
        (OLD, OLD.replace(b"${PAGE}", b"$${PAGE}"), "more than shapes"),
        (OLD, OLD.replace(b"{<<: *usual,", b"{<<: [*usual, {evidence: none}],"), "more than"),
        (OLD, OLD + b"web: false\n", "not a configuration"),
        (OLD, b"[a]", "not a configuration"),
    ],
    ids=range(7),
)
def test_anything_else_is_refused(tmp_path, old, new, cause):
    (path := tmp_path / "appliance.yaml").write_bytes(OLD)
    with pytest.raises(ApplianceError, match=cause):
        writer.replace(path, old, new)
    assert path.read_bytes() == OLD
