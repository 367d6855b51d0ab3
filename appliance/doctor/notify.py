"""Sends a message to each target, tries its buttons, and fetches the heartbeat."""

from collections.abc import Iterator

from appliance import apprise_url
from appliance.apprise_url import Notification
from appliance.config.settings import Settings
from appliance.doctor.system import CheckResult
from appliance.notify.replies import check_replies
from appliance.notify.target import name_of
from appliance.notify.trial import try_targets
from appliance.service import heartbeat


def check_targets(settings: Settings) -> Iterator[CheckResult]:
    body = f"A test from {settings.device}. Nothing has happened."
    notification = Notification("Test: alerts reach you", body, "info")
    for index, result in try_targets(dict(enumerate(settings.notify)), notification).items():
        target = settings.notify[index]
        name, url = name_of(index, target), target.url.get_secret_value()
        if result.problem:
            yield CheckResult("FAIL", name, result.problem)
        elif target.answer and (problem := check_replies(apprise_url.ntfy_topic(url))):
            yield CheckResult("FAIL", name, f"took a test message, but {problem}")
        elif result.picture_problem:
            fix = 'allow attachments on the server, or remove "picture"'
            text = f"took a test message, but not its picture ({result.picture_problem}); {fix}"
            yield CheckResult("warn", name, text)
        else:
            replies = ", and its buttons can reach this device" if target.answer else ""
            yield CheckResult("ok", name, f"took a test message{replies}")


def check_heartbeat(settings: Settings) -> Iterator[CheckResult]:
    if settings.heartbeat:
        problem = heartbeat.fetch(settings.heartbeat)
        yield CheckResult("FAIL" if problem else "ok", "heartbeat", problem or "was fetched")
