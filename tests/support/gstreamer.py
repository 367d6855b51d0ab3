"""The real GStreamer, through the system's PyGObject where the environment has none."""

import importlib.util
import os
import sys
from pathlib import Path
from unittest import mock

import pytest

from appliance.capture import gstreamer
from appliance.errors import CaptureError

SYSTEM_PACKAGES = "/usr/lib/python3/dist-packages"


def share_with_children(folder, monkeypatch):
    """Only PyGObject, since the system's other packages would hide the environment's."""
    (folder / "gi").symlink_to(Path(sys.modules["gi"].__file__).parent)
    monkeypatch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)


def require_gstreamer(*elements):
    extra = [] if "gi" in sys.modules or importlib.util.find_spec("gi") else [SYSTEM_PACKAGES]
    try:
        with mock.patch.object(sys, "path", sys.path + extra):
            factory = gstreamer.load_gstreamer().Gst.ElementFactory
    except CaptureError:
        pytest.skip("needs python3-gi for this Python, and gir1.2-gst-plugins-base-1.0")
    for element in elements:
        if not factory.find(element):
            pytest.skip(f"needs the GStreamer element {element}")
