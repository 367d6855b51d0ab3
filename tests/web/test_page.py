"""The set-up page of a running service, in Chromium."""

import numpy as np
import pytest
import yaml
from playwright.sync_api import expect

from appliance.config import CameraSettings
from tests.commands.test_learn import film, learn
from tests.support.browser import PHONE, fits_its_screen, tab
from tests.support.hands import Finger, Mouse, press
from tests.support.mosquitto import eventually
from tests.support.videos import GROUND

MARKUP = "<img src=x onerror=alert(1)>"
WATCHED = {
    "evidence": "clips",
    "privacy": [[[0, 0.6], [0.3, 0.6], [0.3, 1], [0, 1]]],
    "lines": {MARKUP: {"from": [0.4, 0], "to": [0.4, 1], "kinds": ["person", "vehicle", "other"]}},
}
TRIANGLE = [[0.2, 0.3], [0.7, 0.3], [0.5, 0.8]]


@pytest.fixture(scope="module")
def device(start_device):
    gone = {"source": "/dev/v4l/absent", "loop": False}
    with start_device({"front": WATCHED, "bare": {}, "gone": gone}) as service:
        yield service


def is_near(points, wanted):
    return np.shape(points) == np.shape(wanted) and np.allclose(points, wanted, atol=0.01)


def wait_for_yaml(page, check):
    """`check` is given the settings that the page's YAML would load as."""

    def holds():
        shapes = yaml.safe_load(f"{{{page.locator('#yaml').text_content()}}}")
        return check(CameraSettings.model_validate({"source": "webcam", **shapes}))

    try:
        eventually(holds)
    except AssertionError:
        pytest.fail(page.locator(".yaml").text_content())


def zone_is(page, name, wanted):
    wait_for_yaml(page, lambda c: name in c.zones and is_near(c.zones[name].polygon, wanted))


@pytest.mark.parametrize(("hand", "screen"), [(Mouse, {}), (Finger, PHONE)])
def test_every_shape_is_drawn_and_changed_and_comes_out_as_yaml(browser, device, hand, screen):
    with tab(browser, f"{device.page_url}#camera=bare", **screen) as page:
        pointer = hand(page)
        press(page, "Zone")
        pointer.mark(*TRIANGLE, (0.9, 0.9))
        press(page, "Undo point")
        pointer.mark(TRIANGLE[0])
        zone_is(page, "zone1", TRIANGLE)
        pointer.drag(TRIANGLE[2], (0.5, 0.9))
        pointer.drag((0.45, 0.3), (0.45, 0.1))
        page.get_by_label("Name").fill("door")
        page.get_by_label("Someone loiters").check()
        zone_is(page, "door", [[0.2, 0.3], [0.45, 0.1], [0.7, 0.3], [0.5, 0.9]])
        wait_for_yaml(page, lambda camera: camera.zones["door"].loitering == 30)

        press(page, "Line")
        pointer.mark((0.8, 0.1), (0.8, 0.9))
        page.get_by_label("Call crossing right").fill("in")
        wait_for_yaml(page, lambda c: c.lines and c.lines["line1"].names == {"right": "in"})
        press(page, "Ignore")
        pointer.drag((0.1, 0.1), (0.3, 0.2))
        press(page, "Privacy")
        pointer.drag((0.6, 0.6), (0.997, 0.997))
        boxes = [[[0.1, 0.1], [0.3, 0.1], [0.3, 0.2], [0.1, 0.2]]]
        boxes += [[[0.6, 0.6], [1, 0.6], [1, 1], [0.6, 1]]]
        wait_for_yaml(page, lambda camera: is_near([*camera.ignore, *camera.privacy], boxes))
        assert fits_its_screen(page)

        written = page.locator("#yaml").text_content()
        asked = []
        page.on("dialog", lambda dialog: (asked.append(dialog.type), dialog.accept()))
        page.reload()
        assert asked == ["beforeunload"]
        expect(page.locator("#yaml")).to_have_text(written)
        expect(page.get_by_text("Not in use yet")).to_be_visible()
        with page.expect_download() as download:
            press(page, "Download")
        downloaded = yaml.safe_load(download.value.path().read_text())
        assert downloaded == {"cameras": {"bare": yaml.safe_load(f"{{{written}}}")}}
        expect(page.locator("#save")).to_be_hidden()
        expect(page.locator("#save-status")).to_contain_text('"edit: true"')
        press(page, "Discard")
        wait_for_yaml(page, lambda camera: not camera.zones)
        assert all(url.startswith((device.page_url, "data:")) for url in page.asked)


def test_a_name_that_the_file_would_refuse_is_refused_here(browser, device):
    with tab(browser, f"{device.page_url}#camera=bare") as page:
        pointer = Mouse(page)
        press(page, "Zone")
        pointer.drag((0.2, 0.2), (0.6, 0.6))
        page.get_by_label("Name").fill("a/b")
        expect(page.locator('[data-field="name"] + .problem')).to_contain_text("It cannot hold /")
        expect(page.get_by_label("Name")).to_have_attribute("aria-invalid", "true")
        expect(page.get_by_role("button", name="Download")).to_be_disabled()
        page.get_by_label("Name").fill("door")
        page.get_by_label("Schedule").fill("nights")
        expect(page.locator('[data-field="schedule"] + .problem')).to_contain_text("Type days")
        page.get_by_label("Schedule").fill("19:00-06:00; sat,sun")
        wait_for_yaml(page, lambda camera: camera.zones and len(camera.zones["door"].schedule) == 2)
        page.get_by_label("A crowd gathers").check()
        page.get_by_label("crowd people").fill("2.5")
        expect(page.locator("#shapes .problem")).to_have_text(
            "Type a whole number of people, from 1."
        )
        page.locator("#shapes .pick").click()
        expect(page.locator("#shapes .pick")).to_contain_text("19:00-06:00; sat,sun")


@pytest.mark.parametrize(("hand", "screen"), [(Mouse, {}), (Finger, PHONE)])
def test_small_and_overlapping_shapes_are_drawn_picked_and_removed(browser, device, hand, screen):
    with tab(browser, f"{device.page_url}#camera=bare", **screen) as page:
        pointer = hand(page)
        # On the phone its sides are 19 px, which is less than a finger's reach.
        small = np.array([[0.2, 0.2], [0.25, 0.2], [0.25, 0.27], [0.2, 0.27]])
        press(page, "Zone")
        pointer.mark(*small, small[0])
        zone_is(page, "zone1", small)
        pointer.drag(small.mean(0), small.mean(0) + 0.1)
        zone_is(page, "zone1", small + 0.1)

        press(page, "Line")
        pointer.mark((0.7, 0.3), (0.7, 0.7))
        press(page, "Zone")
        pointer.drag((0.1, 0.1), (0.9, 0.9))
        for point, name in (((0.7, 0.5), "line1"), ((0.5, 0.7), "zone2"), ((0.32, 0.33), "zone1")):
            pointer.mark(point)
            expect(page.get_by_label("Name")).to_have_value(name)

        press(page, "Privacy")
        pointer.mark(*TRIANGLE)
        page.locator("#cancel").press("Enter")
        expect(page.locator("#cancel")).to_be_hidden()
        expect(page.locator("#shapes > li")).to_have_count(3)
        page.get_by_role("button", name="Remove").first.dblclick()
        expect(page.locator("#shapes > li")).to_have_count(2)


def test_what_can_have_no_effect_is_named_while_drawing(browser, device):
    with tab(browser, f"{device.page_url}#camera=bare") as page:
        pointer, warnings = Mouse(page), page.locator("#warnings")
        press(page, "Line")
        pointer.mark((0.5, 0.2), (0.5, 0.8))
        page.get_by_label("Call crossing right").fill("in")
        wait_for_yaml(page, lambda camera: camera.lines and camera.lines["line1"].names)
        expect(warnings).to_be_empty()
        pointer.drag((0.5, 0.8), (0.9, 0.3))
        expect(warnings).to_contain_text('crossed "down" or "up", never "right"')
        expect(page.get_by_label("Call crossing up")).to_be_visible()
        page.get_by_label("Call crossing right").fill("")
        expect(warnings).to_be_empty()
        for kind in ("person", "vehicle"):
            page.get_by_label(kind, exact=True).uncheck()
        expect(warnings).to_contain_text("kinds: is empty")
        expect(page.get_by_role("button", name="Download")).to_be_enabled()
        page.get_by_label("animal", exact=True).check()
        wait_for_yaml(page, lambda camera: camera.lines["line1"].kinds == ("animal",))


def colour(page, point):
    read = """([x, y]) => { const c = document.getElementById("picture");
        return [...c.getContext("2d").getImageData(x * c.width, y * c.height, 1, 1).data] }"""
    return page.evaluate(read, point)[:3]


def test_the_picture_is_live_and_masked_and_has_its_layers(browser, device):
    def is_trail():
        red, _, blue = colour(page, [0.5, 0.2])
        return red > blue + 25

    with tab(browser, device.page_url) as page:
        Mouse(page)
        assert colour(page, [0.6, 0.8]) == pytest.approx([GROUND] * 3, abs=5)
        assert max(colour(page, [0.15, 0.8])) < 5
        eventually(is_trail, "the motion history")
        press(page, "Motion")
        eventually(
            lambda: colour(page, [0.5, 0.2]) == pytest.approx([210] * 3, abs=12), "the block"
        )
        expect(page.locator("#facts")).to_contain_text("learning the scene")
        expect(page.locator("#cameras button")).to_have_text(["front", "bare", "goneoffline"])
        expect(page.locator("#others")).to_have_text("1 other camera offline")
        press(page, "gone")
        expect(page.locator("#state")).to_have_text("Camera offline")
        expect(page.locator("#notice")).to_contain_text("plug the camera in")


def test_an_event_comes_with_its_snapshot_and_clip_and_its_name_as_text(browser, device):
    with tab(browser, device.page_url) as page:
        row = page.locator('#events li[data-type="crossing"]').filter(has_text="Play clip").last
        expect(row.locator("h3")).to_contain_text(MARKUP)
        expect(row.locator(".reason")).not_to_be_empty()
        row.locator(".thumb").click()
        expect(page.locator("#evidence img")).to_have_js_property("naturalWidth", 160)
        press(page, "Close")
        row.get_by_text("Play clip").click()
        expect(page.locator("#evidence video")).to_have_js_property("videoWidth", 160)
        assert page.locator('img[src="x"]').count() == 0


def test_the_learnt_normal_is_shown_and_an_anomaly_can_be_marked_normal(
    browser, start_device, tmp_path
):
    learn(film(tmp_path / "walks.mp4", [40, 46, 43, 38]), "--state", tmp_path / "yard")
    cameras = {"yard": {"source": film(tmp_path / "run.mp4", [125])}}
    with (
        start_device(cameras, state_dir=tmp_path) as service,
        tab(browser, service.page_url) as page,
    ):
        expect(page.locator("#facts")).to_contain_text("scene learnt")
        press(page, "Motion")
        press(page, "Normal")
        path, sky = [0.52, 0.66], [0.52, 0.1]
        eventually(lambda: is_purple(colour(page, path)), "the path to be marked")
        assert not is_purple(colour(page, sky))
        row = page.locator('#events li[data-type="anomaly"]').last
        row.get_by_role("button", name="This is normal").click()
        expect(page.get_by_role("button", name="Marked normal")).to_be_disabled()
        press(page, "Marks")
        expect(page.locator("#mark-list h3")).to_contain_text(["unusual speed"], timeout=30_000)
        page.locator("#marks").get_by_role("button", name="Undo").click()
        expect(page.locator("#no-marks")).to_be_visible()
        press(page, "Close")
        expect(page.get_by_role("button", name="Marked normal")).to_have_count(0)


def test_any_alarm_takes_both_verdicts(browser, start_device):
    with start_device({"front": WATCHED}) as service, tab(browser, service.page_url) as page:
        heard = []
        service.verdicts.listen(lambda _, verdict: heard.append(verdict))
        service.report_reload("refused")
        row = page.locator("#events li").filter(has_text="reload refused")
        row.get_by_role("button", name="I have seen it").click()
        expect(row.get_by_role("button", name="Seen", exact=True)).to_be_disabled()
        expect(row).to_contain_text("ongoing")
        row.get_by_role("button", name="This is normal").click()
        expect(row).to_contain_text("dismissed")
        assert heard == ["seen", "normal"]
        crossing = page.locator('#events li[data-type="crossing"]').first
        expect(crossing).to_be_visible()
        expect(crossing).not_to_contain_text("This is normal")


def is_purple(rgb):
    return rgb[2] > rgb[1] + 10


def test_a_hidden_tab_asks_for_nothing(browser, device):
    with tab(browser, device.page_url) as page:
        Mouse(page)
        page.clock.install()
        page.evaluate("Object.defineProperty(document, 'hidden', {value: true})")

        def is_quiet():
            page.asked.clear()
            page.clock.run_for(10_000)
            page.wait_for_timeout(500)
            return not page.asked

        eventually(is_quiet, "the requests to stop")
