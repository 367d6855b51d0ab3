"""A network camera's URL: parsed as people type it, and redacted wherever it is printed.

The login, the path and the query can each hold a secret.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote, unquote

DEFAULT_PORTS = {"rtsp": 554, "rtsps": 322, "http": 80, "https": 443}
# FFmpeg's RTSP client cuts a longer URL or login short without a word.
MAX_URL_CHARACTERS = 1000
MAX_LOGIN_CHARACTERS = 127

_HOST_AND_PATH = re.compile(
    r"(?P<host>\[[0-9a-fA-F:.]+\]|[\w.-]+)(?::(?P<port>[0-9]{1,5}))?(?P<rest>[/?#].*)?", re.ASCII
)
_EXAMPLE = "write it like rtsp://user:password@192.168.1.20:554/stream"

# Also as it is mistyped: with a slash or the colon missing, or with no scheme.
_URL_LIKE = re.compile(r"://|^(rtsp|http)s?(:|//)|^[^/]*:.*@|\?\w+=", re.IGNORECASE | re.DOTALL)


@dataclass(frozen=True, slots=True)
class Address:
    """`str` and `repr` leave out the path too, since many cameras put a token or password there."""

    scheme: str
    host: str
    port: int
    rest: str = field(default="", repr=False)
    username: str | None = field(default=None, repr=False)
    password: str | None = field(default=None, repr=False)

    @classmethod
    def parse(cls, text: str) -> "Address":
        scheme, _, remainder = text.partition("://")
        scheme = scheme.lower()
        if scheme not in DEFAULT_PORTS:
            raise ValueError("a URL must begin with rtsp://, rtsps://, http:// or https://")
        if len(text) > MAX_URL_CHARACTERS or not text.isprintable():
            raise ValueError(f"a URL is one line of at most {MAX_URL_CHARACTERS} characters")
        login, host_part = _split_login(remainder)
        port = int(host_part["port"] or DEFAULT_PORTS[scheme])
        if not 0 < port < 65536:
            raise ValueError(f"this URL's port is not between 1 and 65535; {_EXAMPLE}")
        rest = quote(host_part["rest"] or "", safe="%/?#[]@!$&'()*+,;=:")
        address = cls(scheme, host_part["host"].strip("[]"), port, rest)
        if not login:
            return address
        username, _, password = login.partition(":")
        return address.with_login(_unescape(username), _unescape(password))

    def with_login(self, username: str, password: str) -> "Address":
        address = Address(self.scheme, self.host, self.port, self.rest, username, password)
        if len(address._login) > MAX_LOGIN_CHARACTERS:
            raise ValueError(
                f"the user name and password may have {MAX_LOGIN_CHARACTERS} characters together, "
                "each symbol counting as three; set a shorter password on the camera"
            )
        return address

    @property
    def is_encrypted(self) -> bool:
        return self.scheme in {"rtsps", "https"}

    @property
    def secret_url(self) -> str:
        """For FFmpeg alone, whose errors repeat it and so must never be shown."""
        login = "" if self.username is None else f"{self._login}@"
        return f"{self.scheme}://{login}{self._authority}{self.rest}"

    def __str__(self) -> str:
        return f"{self.scheme}://{self._authority}"

    @property
    def _login(self) -> str:
        return f"{quote(self.username or '', safe='')}:{quote(self.password or '', safe='')}"

    @property
    def _authority(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def _split_login(text: str) -> tuple[str, re.Match[str]]:
    """An @ may be in the password or in the path, so the likeliest split wins."""
    starts = [0, *(at.end() for at in re.finditer("@", text))]
    splits = [
        (text[: max(start - 1, 0)], host_part)
        for start in starts
        if (host_part := _HOST_AND_PATH.fullmatch(text, start))
    ]
    # A user name holds none of these, so an @ after one of them is part of the path.
    splits = [each for each in splits if not re.search("[/?#]", each[0].partition(":")[0])]
    if not splits:
        raise ValueError(f"this URL has no valid host and port; {_EXAMPLE}")
    return max(splits, key=_likelihood)


def _likelihood(split: tuple[str, re.Match[str]]) -> tuple[bool, bool, int]:
    login, host_part = split
    ends_in_query = re.search(r"/.*[?&]\w+=", login) is not None
    is_numeric = re.fullmatch(r"[0-9]+(\.[0-9]+){3}|\[.*|localhost", host_part["host"]) is not None
    # Of equals the last wins, which can miss the host but never shows part of a password.
    return is_numeric, not ends_in_query, host_part.start()


def _unescape(text: str) -> str:
    """A % that does not begin an escaped symbol shows that the text was typed as it is."""
    if re.search("%(?![0-9a-fA-F]{2})", text):
        return text
    plain = unquote(text)
    return plain if plain.isprintable() and "\ufffd" not in plain else text


def is_url(argument: str) -> bool:
    try:
        return bool(_URL_LIKE.search(argument)) and not Path(argument).exists()
    except OSError:
        return True


def redacted(url: str) -> str:
    """Only the scheme, since a login, a path and a query can each hold a secret."""
    scheme = re.match(r"[a-zA-Z]+://", url)
    return f"{scheme[0]}..." if scheme else "a URL"


def without_urls(message: str, arguments: Iterable[str]) -> str:
    """For a message that may repeat any argument of the command, as it is or quoted."""
    values = (each.partition("=")[2] if each.startswith("--") else each for each in arguments)
    for url in sorted(filter(is_url, values), key=len, reverse=True):
        message = message.replace(repr(url)[1:-1], redacted(url)).replace(url, redacted(url))
    return message
