import ast
import gc
import inspect
import os
import sys
import threading
from pathlib import Path
from unittest import mock

import psutil
import pytest

from appliance.capture import picamera
from appliance.capture.picamera import full_view_mode
from appliance.errors import CaptureError
from tests.support import picamera2 as fake
from tests.support.cameras import camera_of, reading
from tests.support.mosquitto import eventually

REAL_SOURCE = Path(__file__).parents[2] / ".cache/picamera2/picamera2"


@pytest.fixture
def opened(monkeypatch):
    monkeypatch.setitem(sys.modules, "picamera2", fake)
    monkeypatch.setattr(fake.Picamera2, "opened", cameras := [])
    yield cameras
    eventually(lambda: not any(camera.is_open for camera in cameras), "the camera to be closed")


def test_by_default_it_sees_the_whole_scene_at_15_fps(opened):
    with reading(camera_of("picamera")) as stream:
        assert stream.frames(1)[0].luma.shape == (480, 640)
    assert opened[0].config["sensor"] == {"output_size": (1640, 1232), "bit_depth": 10}
    assert opened[0].config["controls"] == {"FrameDurationLimits": (66667, 66667)}


def test_padding_is_cut_off_and_the_mounting_undone(opened, monkeypatch):
    monkeypatch.setattr(fake.Picamera2, "attached", 2)
    with reading(camera_of("picamera:1", size="322x182", fps=40, flip="horizontal")) as stream:
        frame = stream.frames(8)[-1]
    assert (opened[0].number, len(opened)) == (1, 1)
    assert frame.luma.shape == (182, 322)
    assert frame.luma.max() < 100
    assert frame.colour()[-1, 0] == pytest.approx((200, 0, 0), abs=5)
    assert frame.colour()[0, -1] == pytest.approx((0, 0, 200), abs=5)


def test_a_camera_that_freezes_is_closed_and_opened_again(opened, monkeypatch):
    monkeypatch.setattr(fake.Picamera2, "frames_before_freezing", 2)
    with reading(camera_of("picamera", fps=40)) as stream:
        assert "gives no frames" in stream.outage().reason
        assert stream.frames(1)[0].after_break


def test_an_absent_and_a_busy_camera_are_told_apart(opened):
    with reading(camera_of("picamera:1")) as stream:
        assert "reseat the ribbon cable" in stream.outage().reason
    other_program = fake.Picamera2()
    with reading(camera_of("picamera")) as stream:
        assert "another program" in stream.outage().reason
    other_program.close()


@pytest.mark.parametrize(
    ("failure", "advice"),
    [("ImportError", "apt install"), ("ValueError('numpy.dtype size changed')", "numpy<2")],
)
def test_an_import_that_fails_comes_with_its_fix(tmp_path, monkeypatch, failure, advice):
    (tmp_path / "picamera2.py").write_text(f"raise {failure}")
    monkeypatch.syspath_prepend(tmp_path)
    with reading(camera_of("picamera")) as stream:
        assert advice in stream.outage().reason


IMX708 = [
    fake.mode(1536, 864, 120.13, (768, 432, 3072, 1728)),
    fake.mode(2304, 1296, 56.03, (0, 0, 4608, 2592)),
    fake.mode(4608, 2592, 14.35, (0, 0, 4608, 2592)),
]


@pytest.mark.parametrize(
    ("modes", "width", "fps", "size"),
    [
        (fake.IMX219, 1920, 15, (3280, 2464)),
        (fake.IMX219, 1920, 30, (1640, 1232)),
        (fake.IMX219, 640, 90, (1640, 1232)),
        (IMX708, 640, 15, (2304, 1296)),
    ],
)
def test_no_mode_that_crops_is_chosen(modes, width, fps, size):
    assert full_view_mode(modes, width, fps)["size"] == size


def real_source(name):
    if not REAL_SOURCE.is_dir():
        pytest.skip("needs `pip install --no-deps --target .cache/picamera2 picamera2`")
    return (REAL_SOURCE / name).read_text()


@pytest.mark.parametrize(
    ("fake_class", "file"),
    [(fake.Picamera2, "picamera2.py"), (fake.CompletedRequest, "request.py")],
)
def test_the_fake_accepts_no_call_that_the_real_class_would_refuse(fake_class, file):
    [real] = [
        node
        for node in ast.parse(real_source(file)).body
        if getattr(node, "name", "") == fake_class.__name__
    ]
    methods = {node.name: node for node in real.body if isinstance(node, ast.FunctionDef)}
    checked = 0
    for name, member in vars(fake_class).items():
        if isinstance(member, property):
            assert "property" in map(ast.unparse, methods[name].decorator_list)
        elif callable(member) and (name != "__init__" or fake_class is fake.Picamera2):
            ours = inspect.getfullargspec(getattr(fake_class, name))
            theirs = [argument.arg for argument in methods[name].args.args]
            assert theirs[: len(ours.args)] == ours.args, name
            assert set(ours.kwonlyargs) <= set(theirs), name
            assert len(theirs) - len(methods[name].args.defaults) == len(ours.args) - len(
                ours.defaults or ()
            ), name
            checked += 1
    assert checked >= 3


@pytest.mark.parametrize("is_acquired", [False, True])
def test_the_real_class_leaks_no_pipe_when_it_fails_to_open(monkeypatch, is_acquired):
    tree = ast.parse(real_source("picamera2.py"))
    [real] = [node for node in tree.body if getattr(node, "name", "") == "Picamera2"]
    kept = {"__init__", "close", "__del__"}
    real.body = [node for node in real.body if getattr(node, "name", "") in kept]
    names = {name: mock.Mock() for name in ("_log", "atexit")}
    names |= {"os": os, "threading": threading, "Helpers": id}
    exec(ast.unparse(real), names)
    sensor = mock.Mock()

    class Failing(names["Picamera2"]):
        camera = sensor
        global_camera_info = staticmethod(lambda: [{"Num": 0}])
        _reset_flags = stop = mock.Mock()
        # It is registered only once it is open.
        _cm = mock.Mock(**{"cleanup.side_effect": KeyError})

        def _open_camera(self):
            self.is_open = is_acquired
            raise RuntimeError

    monkeypatch.setattr(picamera, "load_picamera2", lambda: Failing)
    before = psutil.Process().num_fds()
    for _ in range(30):
        with pytest.raises(CaptureError, match="did not complete"):
            next(picamera.read_frames(0, None, None, threading.Event()))
    gc.collect()
    assert psutil.Process().num_fds() < before + 10
    assert sensor.release.call_count == 30 * is_acquired


def test_the_keys_of_the_fake_are_the_real_ones():
    source = real_source("picamera2.py").replace("'", '"')
    for key in (*fake.IMX219[0], "output_size", "FrameDurationLimits", "SensorTimestamp", "YUV420"):
        assert f'"{key}"' in source
