import pytest

from tests.support.mosquitto import Mosquitto, Subscriber
from tests.support.staged import Stage, add_cued_detector


@pytest.fixture
def broker(tmp_path):
    with Mosquitto(tmp_path, acl="topic readwrite #") as broker:
        yield broker


@pytest.fixture
def seen(broker):
    with Subscriber(broker) as seen:
        yield seen


@pytest.fixture
def stage(tmp_path, monkeypatch):
    add_cued_detector(monkeypatch.setattr)
    monkeypatch.setattr("appliance.service.service.STATS_EVERY_S", 0.3)
    monkeypatch.setattr("appliance.service.service.FIRST_STATS_S", 0.3)
    return Stage(tmp_path)
