"""Tells Home Assistant which entities to make of the topics that the device publishes anyway."""

from appliance.publish.home_assistant.discovery import STATUS_TOPIC, Discovery

__all__ = ["STATUS_TOPIC", "Discovery"]
