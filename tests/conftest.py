import os
import re
from functools import cache
from pathlib import Path

import pytest
from hypothesis import settings

from models.footage import DATA
from models.synthetic.demo_scene import write_scene

ROOT = Path(__file__).parents[1]
# A unit test starts no other program, opens no port, trains nothing and reads no footage.
SLOW_LIBRARIES = {"aiohttp", "http", "playwright", "socket", "subprocess", "torch"}
SLOW_FIXTURES = {"footage", "simulated"}

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="run the unit tests alone")


def pytest_ignore_collect(collection_path, config):
    is_test_file = collection_path.match("test_*.py")
    return (config.option.quick and is_test_file and imports_slow_library(collection_path)) or None


def pytest_collection_modifyitems(config, items):
    if config.option.quick:
        items[:] = [item for item in items if SLOW_FIXTURES.isdisjoint(item.fixturenames)]


@cache
def imports_slow_library(path):
    """Directly, or through other modules in tests/."""
    names = re.findall(r"""(?:^from |^import |importorskip\(")([\w.]+)""", path.read_text(), re.M)
    own = [ROOT / f"{name.replace('.', '/')}.py" for name in names if name.startswith("tests.")]
    return any(name.split(".")[0] in SLOW_LIBRARIES for name in names) or any(
        imports_slow_library(module) for module in own if module.exists()
    )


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
