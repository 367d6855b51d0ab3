"""For a test file that says `pytest_plugins = ["tests.support.fixtures"]`."""

import pytest

from tests.support.mosquitto import Mosquitto, Subscriber
from tests.support.targets import Ntfy, Smtp, Webhook


@pytest.fixture
def broker(tmp_path):
    """Open to all, until its access list is changed."""
    with Mosquitto(tmp_path, acl="topic readwrite #") as broker:
        yield broker


@pytest.fixture
def seen(broker):
    with Subscriber(broker) as seen:
        yield seen


@pytest.fixture
def ntfy(tmp_path):
    with Ntfy(tmp_path) as ntfy:
        yield ntfy


@pytest.fixture
def webhook():
    with Webhook() as webhook:
        yield webhook


@pytest.fixture
def smtp():
    with Smtp() as smtp:
        yield smtp
