"""The whole configuration."""

import difflib
import hashlib
import os
import socket
import zoneinfo
from datetime import tzinfo
from pathlib import Path
from typing import Annotated, Any, Literal

import tzlocal
from pydantic import Field, PlainValidator

from appliance.config.camera import CameraSettings
from appliance.config.mqtt import MqttSettings
from appliance.config.retention import RetentionSettings
from appliance.config.section import FolderPath, Name, Section, SwitchOrBlock
from appliance.config.web import WebSettings
from appliance.errors import ConfigError

MAX_CAMERAS = 256
SERVICE_STATE_DIR = Path("/var/lib/appliance")


def _default_state_dir() -> Path:
    """The service's folder for those who may write there, so that `learn` reaches the service."""
    if os.access(SERVICE_STATE_DIR, os.W_OK):
        return SERVICE_STATE_DIR
    if given_by_systemd := os.environ.get("STATE_DIRECTORY"):
        return Path(given_by_systemd)
    return Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share") / "appliance"


def system_timezone() -> tzinfo:
    try:
        return tzlocal.get_localzone()
    except (zoneinfo.ZoneInfoNotFoundError, ValueError):
        raise ConfigError(
            'the system\'s time zone has no name that can be looked up; set "timezone" in the '
            "configuration, or TZ, to a name such as Europe/Berlin"
        ) from None


def _timezone(name: Any) -> tzinfo:
    try:
        return zoneinfo.ZoneInfo(name)
    except (zoneinfo.ZoneInfoNotFoundError, ValueError, TypeError, OSError):
        close = difflib.get_close_matches(str(name).title(), zoneinfo.available_timezones(), n=1)
        example = close[0] if close else "Europe/Berlin"
        raise ValueError(f'unknown time zone "{name}"; use a name such as "{example}"') from None


class Settings(Section):
    device: Name = Field(default_factory=socket.gethostname)
    state_dir: FolderPath = Field(default_factory=_default_state_dir)
    timezone: Annotated[tzinfo, PlainValidator(_timezone)] = Field(default_factory=system_timezone)
    accelerator: Literal["auto", "coral", "tensorrt", "cpu"] = "auto"
    mqtt: MqttSettings = Field(default_factory=lambda: MqttSettings.model_validate({}))
    retention: RetentionSettings = Field(default_factory=RetentionSettings)
    web: Annotated[WebSettings | None, SwitchOrBlock] = None
    cameras: dict[Name, CameraSettings] = Field(min_length=1, max_length=MAX_CAMERAS)

    @property
    def digest(self) -> str:
        """Tells one configuration from another. No secret goes into it, so none can be guessed."""
        return hashlib.sha256(repr(self).encode()).hexdigest()[:12]
