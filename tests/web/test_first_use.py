"""A new user's first evening with the demo, all of it on the page."""

import re
import shutil
from contextlib import contextmanager
from datetime import datetime, timedelta

from playwright.sync_api import expect

from tests.commands.test_demo import demo
from tests.support.browser import tab
from tests.support.hands import Mouse, press


@contextmanager
def demo_page(browser, clip):
    with demo(clip) as process:
        url = next(filter(None, (re.search(r"page is at (\S+)", line) for line in process.stderr)))
        with tab(browser, url[1]) as page:
            yield page


def test_a_zone_is_saved_and_its_intrusion_and_clip_are_found_after_a_restart(
    browser, simulated, tmp_path, monkeypatch
):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    clip = shutil.copy(simulated, tmp_path)
    with demo_page(browser, clip) as page:
        pointer = Mouse(page)
        press(page, "Zone")
        pointer.drag((0.2, 0.4), (0.8, 0.99))
        page.get_by_label("Name").fill("hall")
        press(page, "Save")
        expect(page.locator("#save-status")).to_contain_text("Saved, and in use")
        first = page.locator('#events li[data-type="intrusion"]').last
        expect(first).to_contain_text("hall")
        expect(first).to_contain_text("Play clip")
        event = page.request.get(f"{page.url}api/events?label=hall").json()["events"][-1]
    day = datetime.fromisoformat(event["start"].replace("Z", "+00:00")).astimezone().date()

    with demo_page(browser, clip) as page:
        expect(page.locator("#shapes .pick")).to_contain_text("hall")
        row = page.locator('#events li[data-type="intrusion"]').filter(
            has=page.locator(f'img[src*="{event["id"]}"]')
        )
        expect(row).to_be_visible()
        page.get_by_label("Day", exact=True).fill(str(day - timedelta(days=1)))
        expect(row).to_have_count(0)
        page.get_by_label("Day", exact=True).fill(str(day))
        row.get_by_text("Play clip").click()
        video = page.locator("#evidence video")
        expect(video).not_to_have_js_property("currentTime", 0)
