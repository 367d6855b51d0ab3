"""Save and Undo, through the API and in Chromium."""

import json
import os
import subprocess
import sys

import pytest
from playwright.sync_api import expect

from appliance.config import load
from appliance.errors import ApplianceError
from appliance.web.saving import ConflictError, Saver
from appliance.web.shapes import shapes_of
from tests.support.browser import PHONE, fits_its_screen, tab
from tests.support.device import Process, serving
from tests.support.hands import Finger, Mouse, press, sign_in
from tests.support.mosquitto import eventually, free_port
from tests.support.videos import scene, write_video
from tests.web.test_guard import CAMERA, ask
from tests.web.test_page import colour

TRIANGLE = [[0, 0], [1, 0], [0.5, 1]]
CONFIG = """\
# The porch.
mqtt: false
accelerator: cpu
state_dir: state
web: {port: %d, edit: true, password: "${PAGE}"}   # for the family
cameras:
  front:
    source: a.mp4
    loop: true
    zones:
      door: {polygon: [[0, 0], [1, 0], [0.5, 1]], crowd: 3}
"""


@pytest.fixture
def config(tmp_path):
    write_video(tmp_path / "a.mp4", map(scene, [None] * 20))
    (tmp_path / "environment").write_text("PAGE=hush\n")
    (path := tmp_path / "appliance.yaml").write_text(CONFIG % free_port())
    path.chmod(0o640)
    return path


@pytest.fixture
def service(config):
    with serving(config) as service:
        yield service


def in_use(service):
    return shapes_of(service.settings.cameras["front"])


def save(saver, service, **changes):
    return saver.save(service, "front", in_use(service) | changes, in_use(service))


def test_removing_the_last_zone_ends_it_and_undo_restores_every_byte(config, service):
    saver, before = Saver(config), config.read_bytes()
    assert save(saver, service, zones={}, source="csi", evidence="none") is False
    assert service.settings == load(config)
    assert config.read_bytes() == before.partition(b"zones:")[0] + b"zones: {}\n"
    assert (in_use(service)["zones"], config.stat().st_mode & 0o777) == ({}, 0o640)
    saver.undo(service, "front")
    assert (config.read_bytes(), list(in_use(service)["zones"])) == (before, ["door"])
    with pytest.raises(ConflictError):
        saver.undo(service, "front")


def test_another_edit_stays_in_the_file_and_waits_for_a_reload(config, service):
    saver = Saver(config)
    config.write_text(config.read_text() + "device: renamed\n")
    assert save(saver, service, ignore=[TRIANGLE]) is True
    assert service.settings.device != load(config).device == "renamed"
    config.write_text(config.read_text() + "# Later.\n")
    saver.undo(service, "front")
    assert config.read_text().endswith("    ignore: []\ndevice: renamed\n# Later.\n")


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("crowd: 3", "crowd: 4", "edited in .* meanwhile"),
        ("front:", "back:", "edited in .* meanwhile"),
        ("edit: true", "edit: false", "no longer allows it"),
        ("mqtt: false", "mqtt: hush", "has a fault"),
    ],
)
def test_a_conflicting_edit_is_noticed_and_nothing_is_written(config, service, old, new, cause):
    config.write_text(edited := config.read_text().replace(old, new))
    with pytest.raises(ApplianceError, match=cause) as caught:
        save(Saver(config), service, ignore=[TRIANGLE])
    assert (config.read_text(), in_use(service)["ignore"]) == (edited, [])
    assert "hush" not in str(caught.value)


def test_a_drawing_from_before_another_save_cannot_remove_its_mask(config, service):
    saver, stale = Saver(config), in_use(service)
    save(saver, service, privacy=[TRIANGLE])
    with pytest.raises(ConflictError):
        saver.save(service, "front", stale, stale)
    assert in_use(service)["privacy"] == [TRIANGLE]


def test_a_linked_file_stays_a_link(config, service):
    (link := config.with_name("link.yaml")).symlink_to(config)
    save(Saver(link), service, ignore=[TRIANGLE])
    assert (link.is_symlink(), "ignore" in config.read_text()) == (True, True)


@pytest.mark.parametrize("web", [{}, {"edit": True}, {"password": "hush"}])
def test_saving_needs_both_edit_and_a_password(browser, start_device, web):
    with start_device({"front": {"privacy": [TRIANGLE]}}, **web) as service:
        before, headers = service.config.read_bytes(), {}
        if "password" in web:
            with tab(browser, service.page_url) as page:
                sign_in(page, "hush")
                headers = {"Cookie": "{name}={value}".format(**page.context.cookies()[0])}
        for action in ("save", "undo"):
            body = json.dumps({"base": in_use(service)})
            assert ask(service, f"{CAMERA}/{action}", body, **headers)[0] == 403
        assert service.config.read_bytes() == before


def test_the_library_is_loaded_only_to_save():
    check = "import sys, appliance.web.server; sys.exit('ruamel' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0


@pytest.mark.parametrize(("hand", "screen"), [(Mouse, {}), (Finger, PHONE)])
def test_a_mask_is_saved_put_to_use_and_undone(browser, start_device, hand, screen):
    with (
        start_device({"front": {}}, edit=True, password="hush") as service,
        tab(browser, service.page_url, **screen) as page,
    ):
        before, status = service.config.read_bytes(), page.locator("#save-status")
        sign_in(page, "hush")
        pointer = hand(page)
        press(page, "Privacy")
        pointer.drag((0.1, 0.6), (0.4, 0.9))
        expect(page.locator("#drawing text")).to_have_text("not hidden yet")
        expect(page.locator("#save")).to_be_in_viewport()
        assert fits_its_screen(page)
        page.locator("#save").dblclick()
        expect(status).to_contain_text("Saved, and in use. Snapshots and clips from before stay")
        expect(page.locator("#drawing text")).to_have_text("private")
        assert len(load(service.config).cameras["front"].privacy) == 1
        eventually(lambda: max(colour(page, [0.25, 0.75])) < 5, "the mask")
        expect(page.locator("#undo-save")).to_be_in_viewport()
        page.reload()
        press(page, "Undo last save")
        expect(status).to_contain_text("Undone")
        expect(page.locator("#shapes > li")).to_have_count(0)
        assert service.config.read_bytes() == before
        press(page, "Close")
        expect(page.locator("#saving")).to_be_hidden()


def test_a_drawing_and_a_sign_in_outlast_reloads_and_the_drawing_a_restart(browser, config):
    def reload_with(old, new):
        count = process.log.count("reloaded")
        config.write_text(config.read_text().replace(old, new))
        process.reload()
        eventually(lambda: process.log.count("reloaded") > count, "the reload")

    with Process(config) as process:
        process.wait_for_log("page is at")
        with tab(browser, f"http://127.0.0.1:{load(config).web.port}/") as page:
            status, shapes = page.locator("#save-status"), page.locator("#shapes > li")
            sign_in(page, "hush")
            pointer = Mouse(page)
            press(page, "Line")
            pointer.mark((0.5, 0.2), (0.5, 0.8))
            config.write_text(config.read_text() + f"    privacy: [{TRIANGLE}]\n")
            press(page, "Save")
            expect(status).to_contain_text("Not saved: this camera's shapes were edited")
            reload_with("mqtt:", "retention: {days: 2}\nmqtt:")
            expect(status).to_contain_text("changed meanwhile")
            expect(shapes).to_have_count(3)
            # A new name restarts the service within its process.
            reload_with("accelerator: cpu", "accelerator: cpu\ndevice: renamed")
            expect(page.locator("#device")).to_have_text("renamed")
            expect(shapes).to_have_count(3)

            assert process.stop() == 0
            shapes.filter(has_text="door").get_by_text("Remove").click()
            expect(page.locator("#yaml-problem")).to_contain_text("does not answer")
            with Process(config):
                sign_in(page, "hush")
                press(page, "Save")
                expect(status).to_contain_text("Saved")
    saved = load(config).cameras["front"]
    assert (saved.zones, list(saved.lines), len(saved.privacy)) == ({}, ["line1"], 1)


def test_the_yaml_comes_back_with_the_device_and_is_offered_where_saving_fails(
    browser, start_device, monkeypatch
):
    def refuse(*_):
        raise OSError(28, os.strerror(28))

    with (
        start_device({"front": {}}, edit=True, password="hush") as service,
        tab(browser, service.page_url, permissions=["clipboard-read"]) as page,
    ):
        sign_in(page, "hush")
        pointer, files = Mouse(page), sorted(service.config.parent.iterdir())
        page.route("**/yaml", lambda route: route.abort())
        press(page, "Zone")
        pointer.drag((0.2, 0.2), (0.6, 0.6))
        expect(page.locator("#yaml-problem")).to_contain_text("does not answer")
        page.unroute("**/yaml")
        expect(page.locator("#yaml")).to_contain_text("zone1")
        monkeypatch.setattr(os, "fchown", refuse)
        press(page, "Save")
        expect(page.locator("#save-status")).to_contain_text("(No space left on device). You can")
        assert (in_use(service)["zones"], sorted(service.config.parent.iterdir())) == ({}, files)
        press(page, "Copy")
        copied = page.evaluate("navigator.clipboard.readText()")
        assert copied == page.locator("#yaml").text_content()
