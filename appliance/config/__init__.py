"""The YAML file: its schema, and messages that point to the line."""

from appliance.config.camera import CameraSettings
from appliance.config.loader import load
from appliance.config.settings import Settings

__all__ = ["CameraSettings", "Settings", "load"]
