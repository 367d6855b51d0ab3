"""Tries targets straight away, with no outbox, for `doctor` and `test-event`."""

from collections.abc import Mapping
from concurrent import futures
from dataclasses import replace
from functools import partial

import numpy as np

from appliance import apprise_url
from appliance.apprise_url import Notification, Result
from appliance.background import in_background
from appliance.config.notify import TargetSettings
from appliance.evidence import images

TIMEOUT_S = 45.0


def try_targets(
    targets: Mapping[int, TargetSettings], notification: Notification
) -> dict[int, Result]:
    """All at once. One that takes pictures gets a grey one."""
    grey = images.jpeg(np.full((90, 160, 3), 128, np.uint8))
    attempts = {
        index: in_background(
            "trial",
            partial(
                apprise_url.send,
                target.url.get_secret_value(),
                replace(notification, jpeg=grey if target.picture else None),
            ),
        )
        for index, target in targets.items()
    }
    futures.wait(attempts.values(), TIMEOUT_S)
    late = Result(apprise_url.NO_ANSWER)
    return {index: each.result() if each.done() else late for index, each in attempts.items()}
