"""The whole service with its page, watching a block that crosses a yard again and again."""

from contextlib import contextmanager

import pytest

from tests.support.browser import chromium
from tests.support.device import serving_page, write_config
from tests.support.mosquitto import Mosquitto
from tests.support.videos import scene, write_video


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def start_device(tmp_path_factory):
    folder = tmp_path_factory.mktemp("yard")
    video = write_video(folder / "a.mp4", map(scene, [None] * 20 + list(range(60))))

    @contextmanager
    def start_device(cameras, state_dir="state", **web):
        cameras = {name: {"source": video, "loop": True, **own} for name, own in cameras.items()}
        home = tmp_path_factory.mktemp("device")
        config = write_config(home, broker, cameras, state_dir=state_dir, web={"port": 0, **web})
        with serving_page(config) as service:
            yield service

    with Mosquitto(folder) as broker:
        yield start_device
