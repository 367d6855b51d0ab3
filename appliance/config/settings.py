"""The schema of the whole device: the broker, alerts, retention, the page and the cameras."""

import difflib
import hashlib
import ipaddress
import os
import re
import socket
import ssl
import zoneinfo
from datetime import tzinfo
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

import tzlocal
from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PlainValidator,
    SecretStr,
    ValidationInfo,
    field_validator,
    model_validator,
)

from appliance.config.camera import CameraSettings
from appliance.config.fields import (
    FilePath,
    FolderPath,
    Name,
    OneOrMany,
    Section,
    SwitchOrBlock,
    checks_files,
    switch_or_block,
)
from appliance.config.notify import HeartbeatUrl, Targets, check_target_cameras
from appliance.errors import ConfigError
from appliance.tls import client_context

PLAIN_PORT = 1883
TLS_PORT = 8883
CREDENTIAL = "mqtt-password"
"""The name of the systemd credential that serves when the file gives no password."""
MAX_LOGIN_BYTES = 16 * 1024
MAX_PREFIX_BYTES = 256
MAX_CLIENT_ID_BYTES = 128

_HOST_NAME = re.compile(r"([\w-]{1,63}\.)*[\w-]{1,63}\.?")
_IPV6_ADDRESS = re.compile(r"[\da-fA-F]*:[\da-fA-F]*:[\da-fA-F:.]*(%[\w.-]+)?")

MAX_CAMERAS = 256
SERVICE_STATE_DIR = Path("/var/lib/appliance")


class TlsSettings(Section):
    ca: FilePath | None = None
    """With none, the system's CAs are trusted."""
    cert: FilePath | None = None
    key: FilePath | None = None

    def context(self) -> ssl.SSLContext:
        """Reads the files anew, so that a renewed certificate serves the next connection."""
        return client_context(self.ca, self.cert, self.key)

    @model_validator(mode="after")
    def _check_certificates(self, info: ValidationInfo) -> "TlsSettings":
        if self.key and not self.cert:
            raise ValueError('"key" needs its "cert"; add it')
        if checks_files(info) and (self.ca or self.cert):
            self.context()
        return self


def _check_broker_host(given: str) -> str:
    host = given.strip().removeprefix("[").removesuffix("]")
    if not (_HOST_NAME.fullmatch(host) or _IPV6_ADDRESS.fullmatch(host)):
        raise ValueError('expected a host name or address alone; "port" and "tls" have their keys')
    return host


def _check_prefix(given: str) -> str:
    prefix = given.strip().strip("/")
    if not 0 < len(prefix.encode()) <= MAX_PREFIX_BYTES:
        raise ValueError(f"a prefix needs 1 to {MAX_PREFIX_BYTES} bytes")
    if prefix[0] == "$" or not prefix.isprintable() or set(prefix) & {"+", "#"}:
        raise ValueError(
            "a topic cannot hold + or #, or begin with $; use a name such as home/cams"
        )
    return prefix


def _check_client_id(given: str) -> str:
    if not (0 < len(given.encode()) <= MAX_CLIENT_ID_BYTES and given.isprintable()):
        raise ValueError(f"a client ID needs 1 to {MAX_CLIENT_ID_BYTES} bytes of printable text")
    return given


class MqttSettings(Section):
    is_on: ClassVar[bool] = True

    host: Annotated[str, AfterValidator(_check_broker_host)] = "localhost"
    given_port: Annotated[int, Field(ge=1, le=65535)] | None = Field(None, alias="port")
    tls: Annotated[TlsSettings | None, SwitchOrBlock] = None
    username: Annotated[str, Field(max_length=MAX_LOGIN_BYTES // 4)] | None = None
    password: SecretStr | None = None
    password_file: FilePath | None = None
    client_id: Annotated[str, AfterValidator(_check_client_id)] | None = None
    """For a broker whose policy names it. With none, one is derived from the device."""
    prefix: Annotated[str, AfterValidator(_check_prefix)] = "appliance"
    home_assistant: bool = True
    snapshots: bool = False
    commands: bool = False

    @property
    def port(self) -> int:
        return self.given_port or (TLS_PORT if self.tls else PLAIN_PORT)

    def read_password(self) -> bytes | None:
        """Reads its file anew, so that a changed password serves the next connection."""
        if self.password is not None:
            password = self.password.get_secret_value().encode()
        elif path := self.password_file or _credential_path():
            try:
                with path.open(encoding="utf-8-sig") as file:
                    password = file.read(MAX_LOGIN_BYTES + 1).rstrip("\n").encode()
            except OSError as error:
                raise ValueError(f"cannot read the password in {path}: {error.strerror}") from None
            except UnicodeError:
                raise ValueError(f"{path} is not plain text; save it as UTF-8") from None
            if not password or b"\n" in password:
                raise ValueError(f"{path} must hold the password alone, on one line")
        else:
            return None
        if len(password) > MAX_LOGIN_BYTES:
            raise ValueError(f"the password is longer than {MAX_LOGIN_BYTES // 1024} KB")
        return password

    @model_validator(mode="after")
    def _check_login(self, info: ValidationInfo) -> "MqttSettings":
        if self.password is not None and self.password_file:
            raise ValueError('give "password" or "password_file", not both')
        if (self.password is not None or self.password_file) and not self.username:
            raise ValueError('a password needs a "username"; add it')
        if checks_files(info):
            self.read_password()
        return self


class NoBroker(MqttSettings):
    """`mqtt: false`."""

    is_on: ClassVar[bool] = False

    home_assistant: bool = False


def _broker_or_none(given: Any) -> Any:
    block = switch_or_block(given)
    return NoBroker.model_construct() if block is None else block


def _credential_path() -> Path | None:
    folder = os.environ.get("CREDENTIALS_DIRECTORY")
    return Path(folder, CREDENTIAL) if folder and Path(folder, CREDENTIAL).exists() else None


class RetentionSettings(Section):
    """How long events and their evidence are kept, and how much evidence, over all cameras."""

    days: Annotated[float, Field(gt=0)] = 30
    megabytes: Annotated[float, Field(ge=1)] = 2000


def ip_address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


def is_loopback(host: str) -> bool:
    address = ip_address(host)
    return address.is_loopback if address else host == "localhost"


def _check_web_host(given: str) -> str:
    if not (ip_address(given) or re.fullmatch(r"[\w.-]+", given, re.ASCII)):
        raise ValueError("expected a host name or address, with no http:// and no port")
    return given.lower().removesuffix(".")


Host = Annotated[str, AfterValidator(_check_web_host)]


class WebSettings(Section):
    """Where the set-up page listens, and who may open it."""

    host: Host = "127.0.0.1"
    port: Annotated[int, Field(ge=0, le=65535)] = 8080
    """0 takes any free port."""
    password: SecretStr | None = None
    names: Annotated[tuple[Host, ...], OneOrMany] = ()
    """Public DNS names that lead to the page. Others are refused, against DNS rebinding."""
    edit: bool = False
    """With a password, it lets the page save shapes and rules."""

    @model_validator(mode="after")
    def _check_password(self) -> "WebSettings":
        if self.password is not None and not self.password.get_secret_value():
            raise ValueError('"password" is empty; type one or remove the key')
        if self.password is None and (self.names or not is_loopback(self.host)):
            raise ValueError(
                'other machines could see the cameras; add a "password", or remove "host" and '
                '"names" to keep the page on this machine'
            )
        return self


def _default_state_dir() -> Path:
    """The service's folder for those who may write there, so that `learn` reaches the service."""
    if os.access(SERVICE_STATE_DIR, os.W_OK):
        return SERVICE_STATE_DIR
    if given_by_systemd := os.environ.get("STATE_DIRECTORY"):
        return Path(given_by_systemd)
    return data_home() / "appliance"


def data_home() -> Path:
    return Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share")


def system_timezone() -> tzinfo:
    try:
        return tzlocal.get_localzone()
    except (zoneinfo.ZoneInfoNotFoundError, ValueError):
        raise ConfigError(
            'the system\'s time zone has no name that can be looked up; set "timezone" in the '
            "configuration, or TZ, to a name such as Europe/Berlin"
        ) from None


def _parse_timezone(name: Any) -> tzinfo:
    try:
        return zoneinfo.ZoneInfo(name)
    except (zoneinfo.ZoneInfoNotFoundError, ValueError, TypeError, OSError):
        close = difflib.get_close_matches(str(name).title(), zoneinfo.available_timezones(), n=1)
        example = close[0] if close else "Europe/Berlin"
        raise ValueError(f'unknown time zone "{name}"; use a name such as "{example}"') from None


class Settings(Section):
    device: Name = Field(default_factory=socket.gethostname)
    state_dir: FolderPath = Field(default_factory=_default_state_dir)
    timezone: Annotated[tzinfo, PlainValidator(_parse_timezone)] = Field(
        default_factory=system_timezone
    )
    accelerator: Literal["auto", "coral", "tensorrt", "cpu"] = "auto"
    mqtt: Annotated[MqttSettings, BeforeValidator(_broker_or_none)] = Field(
        default_factory=lambda: MqttSettings.model_validate({})
    )
    retention: RetentionSettings = Field(default_factory=RetentionSettings)
    web: Annotated[WebSettings | None, SwitchOrBlock] = None
    cameras: dict[Name, CameraSettings] = Field(min_length=1, max_length=MAX_CAMERAS)
    notify: Targets = ()
    heartbeat: HeartbeatUrl | None = None

    @field_validator("notify")
    @classmethod
    def _check_target_cameras(cls, targets: Targets, info: ValidationInfo) -> Targets:
        if "cameras" in info.data:
            check_target_cameras(targets, info.data["cameras"])
        return targets

    @property
    def digest(self) -> str:
        """A hash that identifies the configuration. No secret goes into it."""
        return hashlib.sha256(repr(self).encode()).hexdigest()[:12]
