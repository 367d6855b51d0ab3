"""Earlier names of `client.py`, until the publisher uses the new ones."""

from appliance.publish.client import Message as Letter
from appliance.publish.client import PubAck as Answer

__all__ = ["Answer", "Letter"]
