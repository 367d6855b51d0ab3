"""How many cores there are to use."""

import os

import cv2

from appliance.errors import ApplianceError


def usable_cores() -> int:
    """Those of the process's affinity, within a container's CPU quota, which OpenCV reads."""
    return min(len(os.sched_getaffinity(0)), cv2.getNumberOfCPUs())


def requested_jobs() -> int | None:
    """The number of processes that the user has asked for, if any."""
    given = os.environ.get("APPLIANCE_JOBS", "")
    if given and not given.isdecimal():
        raise ApplianceError(f'APPLIANCE_JOBS is "{given}"; set it to a number of processes')
    return max(int(given), 1) if given else None
