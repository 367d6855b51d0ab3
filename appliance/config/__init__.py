"""The YAML configuration: its schema, its loader, and errors that name the line."""

from appliance.config.camera import CameraSettings
from appliance.config.loader import load
from appliance.config.settings import Settings

__all__ = ["CameraSettings", "Settings", "load"]
