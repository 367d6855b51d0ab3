"""Keeps the secrets of a camera's URL out of messages when it is given in place of a file."""

import re
from collections.abc import Iterable
from pathlib import Path

# Also as it is mistyped: with a slash or the colon missing, or with no scheme.
_URL = re.compile(r"://|^(rtsp|http)s?(:|//)|^[^/]*:.*@|\?\w+=", re.IGNORECASE | re.DOTALL)


def is_url(argument: str) -> bool:
    try:
        return bool(_URL.search(argument)) and not Path(argument).exists()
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
