import os

import pytest
from hypothesis import settings

from models.footage import DATA
from models.synthetic.demo_scene import write_scene

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("APPLIANCE_NO_SKIPS"):
        report.outcome = "failed"
        report.longrepr = f"nothing may be skipped in CI: {report.longrepr[-1]}"
    return report


@pytest.fixture(scope="session")
def footage():
    if not DATA.is_dir():
        pytest.skip("needs the labelled footage; set APPLIANCE_DATA")
    return DATA


@pytest.fixture(scope="session")
def simulated(tmp_path_factory):
    """The demo's scene: someone walks in, falls at 4.4 s, gets up and leaves."""
    write_scene(path := tmp_path_factory.mktemp("scene") / "simulated.mp4")
    return path
