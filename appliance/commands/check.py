"""`appliance check`."""

from pathlib import Path

from appliance.config import load


def check(config_path: Path) -> None:
    settings = load(config_path)
    print(f"{config_path}: valid; device {settings.device}, cameras {', '.join(settings.cameras)}")
