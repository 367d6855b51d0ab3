"""How to reach the broker, and what may pass through it."""

import os
import re
import ssl
from pathlib import Path
from typing import Annotated

from pydantic import (
    AfterValidator,
    Field,
    SecretStr,
    ValidationInfo,
    model_validator,
)

from appliance.config.section import FilePath, Section, SwitchOrBlock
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


def _checks_files(info: ValidationInfo) -> bool:
    return bool((info.context or {}).get("check_files", True))


class TlsSettings(Section):
    ca: FilePath | None = None
    """With none, the system's authorities are trusted."""
    cert: FilePath | None = None
    key: FilePath | None = None

    def context(self) -> ssl.SSLContext:
        """Reads the files anew, so that a renewed certificate serves the next connection."""
        return client_context(self.ca, self.cert, self.key)

    @model_validator(mode="after")
    def _is_usable(self, info: ValidationInfo) -> "TlsSettings":
        if self.key and not self.cert:
            raise ValueError('"key" needs its "cert"; add it')
        if _checks_files(info) and (self.ca or self.cert):
            self.context()
        return self


def _host(given: str) -> str:
    host = given.strip().removeprefix("[").removesuffix("]")
    if not (_HOST_NAME.fullmatch(host) or _IPV6_ADDRESS.fullmatch(host)):
        raise ValueError('expected a host name or address alone; "port" and "tls" have their keys')
    return host


def _prefix(given: str) -> str:
    prefix = given.strip().strip("/")
    if not 0 < len(prefix.encode()) <= MAX_PREFIX_BYTES:
        raise ValueError(f"a prefix needs 1 to {MAX_PREFIX_BYTES} bytes")
    if prefix[0] == "$" or not prefix.isprintable() or set(prefix) & {"+", "#"}:
        raise ValueError(
            "a topic cannot hold + or #, or begin with $; use a name such as home/cams"
        )
    return prefix


def _client_id(given: str) -> str:
    if not (0 < len(given.encode()) <= MAX_CLIENT_ID_BYTES and given.isprintable()):
        raise ValueError(f"a client ID needs 1 to {MAX_CLIENT_ID_BYTES} bytes of printable text")
    return given


class MqttSettings(Section):
    host: Annotated[str, AfterValidator(_host)] = "localhost"
    given_port: Annotated[int, Field(ge=1, le=65535)] | None = Field(None, alias="port")
    tls: Annotated[TlsSettings | None, SwitchOrBlock] = None
    username: Annotated[str, Field(max_length=MAX_LOGIN_BYTES // 4)] | None = None
    password: SecretStr | None = None
    password_file: FilePath | None = None
    client_id: Annotated[str, AfterValidator(_client_id)] | None = None
    """For a broker whose policy names it. With none, one is derived from the device."""
    prefix: Annotated[str, AfterValidator(_prefix)] = "appliance"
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
        elif path := self.password_file or _credential():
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
    def _has_one_login(self, info: ValidationInfo) -> "MqttSettings":
        if self.password is not None and self.password_file:
            raise ValueError('give "password" or "password_file", not both')
        if (self.password is not None or self.password_file) and not self.username:
            raise ValueError('a password needs a "username"; add it')
        if _checks_files(info):
            self.read_password()
        return self


def _credential() -> Path | None:
    folder = os.environ.get("CREDENTIALS_DIRECTORY")
    return Path(folder, CREDENTIAL) if folder and Path(folder, CREDENTIAL).exists() else None
