"""Which camera's settings and state a command on recordings works with."""

from dataclasses import dataclass
from datetime import tzinfo
from pathlib import Path
from socket import gethostname

from appliance.config import CameraSettings, Settings, load
from appliance.config.fields import suggestion
from appliance.config.settings import system_timezone
from appliance.errors import UsageError


@dataclass(frozen=True)
class Selection:
    device: str
    name: str
    settings: CameraSettings
    timezone: tzinfo
    state_folder: Path | None
    state_was_named: bool = False

    def folder_to_write(self) -> Path:
        if self.state_folder is None:
            raise UsageError("say where to keep the result: give --config FILE or --state DIR")
        return self.state_folder

    def folder_to_read(self) -> Path | None:
        if self.state_was_named and not (self.state_folder and self.state_folder.is_dir()):
            raise UsageError(f"--state: there is no folder {self.state_folder}")
        return self.state_folder


def select_camera(config: Path | None, camera: str | None, state: Path | None) -> Selection:
    if config is None:
        if camera is not None:
            raise UsageError("--camera names a camera of a configuration; give --config FILE too")
        name = state.resolve().name if state else "camera"
        timezone = system_timezone()
        return Selection(
            gethostname(), name, CameraSettings.defaults(), timezone, state, bool(state)
        )
    settings = load(config, for_recordings=True)
    name = camera_named(settings, camera)
    folder = state or settings.state_dir / name
    return Selection(
        settings.device, name, settings.cameras[name], settings.timezone, folder, bool(state)
    )


def camera_named(settings: Settings, name: str | None) -> str:
    """The name itself, or that of the only camera."""
    if name is None:
        if len(settings.cameras) > 1:
            raise UsageError(f"say which camera with --camera: {', '.join(settings.cameras)}")
        return next(iter(settings.cameras))
    if name not in settings.cameras:
        raise UsageError(f'there is no camera "{name}"; {suggestion(name, settings.cameras)}')
    return name
