"""For a test file that says `pytest_plugins = ["tests.support.fixtures"]`."""

import pytest

from tests.support.mosquitto import Mosquitto, Subscriber


@pytest.fixture
def broker(tmp_path):
    """Open to all, until its access list is changed."""
    with Mosquitto(tmp_path, acl="topic readwrite #") as broker:
        yield broker


@pytest.fixture
def seen(broker):
    with Subscriber(broker) as seen:
        yield seen
