"""Where the set-up page listens, and who may open it."""

import ipaddress
import re
from typing import Annotated

from pydantic import AfterValidator, Field, SecretStr, model_validator

from appliance.config.section import OneOrMany, Section


def ip_address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


def is_loopback(host: str) -> bool:
    address = ip_address(host)
    return address.is_loopback if address else host == "localhost"


def _host(given: str) -> str:
    if not (ip_address(given) or re.fullmatch(r"[\w.-]+", given, re.ASCII)):
        raise ValueError("expected a host name or address, with no http:// and no port")
    return given.lower().removesuffix(".")


Host = Annotated[str, AfterValidator(_host)]


class WebSettings(Section):
    host: Host = "127.0.0.1"
    port: Annotated[int, Field(ge=0, le=65535)] = 8080
    """0 takes any free port."""
    password: SecretStr | None = None
    names: Annotated[tuple[Host, ...], OneOrMany] = ()
    """Public DNS names that lead to the page. Any other could be a stranger's, rebound to here."""

    @model_validator(mode="after")
    def _is_guarded(self) -> "WebSettings":
        if self.password is not None and not self.password.get_secret_value():
            raise ValueError('"password" is empty; type one or remove the key')
        if self.password is None and (self.names or not is_loopback(self.host)):
            raise ValueError(
                'other machines could see the cameras; add a "password", or remove "host" and '
                '"names" to keep the page on this machine'
            )
        return self
