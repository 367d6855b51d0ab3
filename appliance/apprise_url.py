"""An Apprise URL: checks it, and sends one notification to it.

Apprise takes a second and over 20 MB to load, so it is imported only when a URL is used. Any
part of a URL may be a secret, and Apprise's log repeats them, so that log is kept from ours:
failures are matched against it, and reported in fixed words.
"""

import logging
import re
from collections.abc import Mapping
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import cache
from http import HTTPStatus
from typing import Any, Literal
from urllib.parse import quote, urlencode

MAX_URL_CHARACTERS = 2000
# Apprise's own 4 s would give up on a slow server that then delivers, and so send twice. A
# message that is too long for a service would be refused for ever.
_DEFAULTS = {"cto": "10", "rto": "20", "overflow": "truncate"}

_PRIORITY_ARGUMENTS = ("priority", "level", "urgency")
_HIGHEST_FIRST = ("emergency", "critical", "fatal", "max", "now", "urgent", "high", "P1")
# They render Markdown and mentions, although Apprise takes them for plain text.
_CHAT_SERVICES = ("Discord", "Guilded", "Mattermost", "Revolt", "RocketChat", "Zulip")
_MARKDOWN_SYMBOL = re.compile(r"[\\`*_~|<>\[\]#]")

Tone = Literal["info", "success", "warning", "failure"]

NO_ANSWER = "it did not answer in time"
_UNREACHABLE = {
    "refused|Errno 111": "the connection was refused; check the host and the port",
    r"NameResolution|Errno -\d": "its host name was not found; check the URL and the network",
    "unreachable|No route|ConnectTimeout": "it cannot be reached; check the network",
    "CERTIFICATE_VERIFY": "its certificate is not trusted; check the host name and the clock",
    "SSL": "TLS failed; check the scheme and the port",
}
_BROKEN_OFF = {"timed out": NO_ANSWER, "reset|closed|aborted": "it closed the connection"}
_STATUS_ADVICE = {
    **dict.fromkeys((401, 403, 530, 534, 535), "; check the login or the token"),
    **dict.fromkeys((404, 550, 553), "; check the address"),
    429: "; its limit on messages is used up",
}

_causes: ContextVar[list[str] | None] = ContextVar("causes", default=None)


@dataclass(frozen=True)
class Notification:
    title: str
    body: str
    tone: Tone = "warning"
    """`failure` goes at the service's highest priority."""
    jpeg: bytes | None = None
    actions: str | None = None
    """ntfy's buttons, in the form of its X-Actions header."""


@dataclass(frozen=True)
class Result:
    problem: str | None = None
    """Why it was not delivered. It holds nothing of the URL."""
    picture_problem: str | None = None
    """Why it went without its picture."""


@dataclass(frozen=True)
class NtfyTopic:
    """All of it is secret."""

    server: str
    name: str
    login: tuple[str, str] | None
    token: str | None
    verifies_tls: bool

    def __repr__(self) -> str:
        return "NtfyTopic(...)"


@cache
def silence_libraries() -> None:
    """Keeps the logs of Apprise and the HTTP libraries, which repeat URLs, out of ours."""
    for name in ("urllib3", "requests_oauthlib", "oauthlib"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    apprise_log = logging.getLogger("apprise")
    apprise_log.addFilter(_capture)
    apprise_log.setLevel(logging.DEBUG)
    # A filter does not see what child loggers write.
    apprise_log.propagate = False


def check(url: str) -> None:
    """Raises a ValueError that does not repeat the URL. It touches no network."""
    if len(url) > MAX_URL_CHARACTERS or not url.isprintable():
        raise ValueError(f"a URL is one line of at most {MAX_URL_CHARACTERS} characters")
    plugin = _plugin(url)
    if _class_name(plugin) != "Ntfy":
        return
    if not plugin.topics or " " in url.partition("?")[0]:
        raise ValueError("ntfy needs a topic of 1 to 64 letters, digits, - and _ after the host")
    # Apprise would take the host for a topic, and send the alerts to the public server.
    names_own_host = re.match(r"\w+://(?!ntfy\.sh[:/])[^/?]*[:/]", url, re.IGNORECASE)
    if plugin.mode == "cloud" and names_own_host and "mode=cloud" not in url:
        raise ValueError("the topic is missing, or the host is invalid; write ntfys://HOST/TOPIC")


def service_name(url: str) -> str:
    try:
        return str(_plugin(url).service_name)
    except ValueError:
        return "invalid"


def ntfy_topic(url: str) -> NtfyTopic:
    plugin = _plugin(url)
    if _class_name(plugin) != "Ntfy" or len(plugin.topics) != 1:
        raise ValueError('"answer" needs an ntfy URL with one topic; elsewhere, remove it')
    port = f":{plugin.port}" if plugin.port else ""
    own_server = f"{'https' if plugin.secure else 'http'}://{plugin.host}{port}"
    has_token = plugin.auth == "token"
    return NtfyTopic(
        server=plugin.cloud_notify_url if plugin.mode == "cloud" else own_server,
        name=plugin.topics[0],
        login=None if has_token else plugin.request_auth,
        token=plugin.token if has_token else None,
        verifies_tls=plugin.verify_certificate,
    )


def send(url: str, notification: Notification) -> Result:
    """Blocks, and never raises. A picture that is refused does not hold back the text."""
    problem = _send(url, notification)
    if not (problem and notification.jpeg) or problem in _UNREACHABLE.values():
        return Result(problem)
    text_problem = _send(url, replace(notification, jpeg=None))
    return Result(text_problem, None if text_problem else problem)


def describe_failure(text: str) -> str:
    """Fixed words for the text of an exception, which may hold a secret."""
    for pattern, words in (_UNREACHABLE | _BROKEN_OFF).items():
        if re.search(pattern, text):
            return words
    return "it refused the message; check the URL"


def describe_status(status: int) -> str:
    """Of HTTP or SMTP."""
    phrase = ""
    with suppress(ValueError):
        phrase = f" {HTTPStatus(status).phrase}"
    return f"it answered {status}{phrase}{_STATUS_ADVICE.get(status, '')}"


def highest_priority(template_args: Mapping[str, Any]) -> dict[str, str]:
    """URL arguments, from a plugin's description of those that it takes."""
    highest = {}
    for name in _PRIORITY_ARGUMENTS:
        values = template_args.get(name, {}).get("values") or ()
        choices = list(values.values() if isinstance(values, dict) else values)
        if word := next((word for word in _HIGHEST_FIRST if word in choices), None):
            highest[name] = word
        elif choices and all(isinstance(choice, int) for choice in choices):
            highest[name] = str(max(choices))
    return highest


def _send(url: str, notification: Notification) -> str | None:
    _causes.set(causes := [])
    try:
        if _notify(url, notification):
            return None
    except _InvalidUrlError as error:
        return str(error)
    except Exception as error:
        causes.append(repr(error))
    finally:
        _causes.set(None)
    text = "\n".join(causes)
    # ntfy's codes are a status and two more digits. smtplib's errors are (code, b"text").
    if status := re.search(r"error=([1-5]\d\d)|\(([45]\d\d), b", text):
        return describe_status(int(status[1] or status[2]))
    return describe_failure(text)


def _notify(url: str, notification: Notification) -> bool:
    from apprise import Apprise, NotifyFormat
    from apprise.attachment.memory import AttachMemory

    plugin = _plugin(_with_arguments(url, _arguments(url, notification)))
    title, body = notification.title, notification.body
    is_markdown = plugin.resolve_format(NotifyFormat.TEXT) == NotifyFormat.MARKDOWN
    if is_markdown or _class_name(plugin) in _CHAT_SERVICES:
        # Apprise escapes a body for Markdown, but neither a title nor a mention.
        title, body = "", f"{title}\n{body}".replace("@", "@\N{ZERO WIDTH SPACE}")
        if not is_markdown:
            body = _MARKDOWN_SYMBOL.sub(r"\\\g<0>", body)
    picture = None
    if notification.jpeg and plugin.attachment_support:
        picture = AttachMemory(notification.jpeg, "picture.jpg", "image/jpeg")
    # Not the plugin's own `notify`, which leaves text unescaped for Telegram.
    sender = Apprise(plugin, plugin.asset)
    return bool(sender.notify(body, title, notification.tone, NotifyFormat.TEXT, attach=picture))


def _arguments(url: str, notification: Notification) -> dict[str, str]:
    plugin = _plugin(url)
    is_email = _class_name(plugin) == "Email"
    # As HTML, every space of an email would be a no-break space.
    defaults = _DEFAULTS | ({"format": "text"} if is_email else {})
    arguments = {k: v for k, v in defaults.items() if not re.search(f"[?&]{k}=", url, re.I)}
    # Retries are ours, and an optional service would hide its failures.
    arguments |= {"retry": "0", "optional": "no"}
    if notification.tone == "failure":
        arguments |= {"+X-Priority": "1"} if is_email else highest_priority(plugin.template_args)
    if notification.actions:
        arguments["actions"] = notification.actions
    return arguments


def _with_arguments(url: str, arguments: Mapping[str, str]) -> str:
    """They take the place of any with the same name."""
    query = urlencode(arguments, safe="+", quote_via=quote)
    return f"{url}{'&' if '?' in url else '?'}{query}" if query else url


class _InvalidUrlError(ValueError):
    pass


def _plugin(url: str) -> Any:
    silence_libraries()
    from apprise import Apprise, AppriseAsset

    # With no images, a phone fetches no icon from Apprise's site. With no time limit, Apprise
    # starts no thread, which would hold up the exit if it hung.
    asset = AppriseAsset(
        app_id="appliance",
        app_desc="appliance",
        image_url_mask="",
        image_url_logo="",
        service_timeout=0,
        async_mode=False,
    )
    with suppress(Exception):
        if (plugin := Apprise.instantiate(url, asset)) is not None:
            return plugin
    if re.match("https?://", url, re.IGNORECASE):
        raise _InvalidUrlError("for a webhook, write json:// for http:// and jsons:// for https://")
    raise _InvalidUrlError(
        "Apprise cannot use this URL; write it like ntfys://ntfy.sh/TOPIC, or see the form for "
        "your service at https://appriseit.com/services/"
    )


def _class_name(plugin: object) -> str:
    return type(plugin).__name__.removeprefix("Notify")


def _capture(record: logging.LogRecord) -> bool:
    """A filter that lets nothing through, and keeps the causes of a failure for `_send`."""
    is_cause = record.levelno >= logging.WARNING or "Exception" in str(record.msg)[:30]
    if is_cause and (causes := _causes.get()) is not None:
        causes.append(record.getMessage())
    return False
