from dataclasses import replace
from zoneinfo import ZoneInfo

import cv2
import numpy as np
import pytest
from playwright.sync_api import expect

from appliance.config import CameraSettings
from appliance.events import Event
from appliance.frame import Frame
from appliance.geometry import Box
from appliance.report.collector import Collector, FileReport, Thumbnails
from appliance.report.page import FIRST_PAGE, render
from tests.support.browser import PHONE, chromium, fits_its_screen, tab

MARKUP = '</script><img src=x onerror="alert(1)">{{ 7*7 }}'
DAY_S = 86_400
PICTURE = np.full((90, 160, 3), 200, np.uint8)


def frame_at(time_s):
    return Frame(PICTURE[..., 0], time_s, lambda: PICTURE)


def reported(time_s, event_type="presence", label="person", reason="a person came"):
    box = Box(0.7, 0.2, 0.1, 0.5)
    return Event(
        f"{label}{time_s}", "start", event_type, label, time_s, time_s, 0.8, reason, box=box
    )


@pytest.fixture(scope="module")
def day(tmp_path_factory):
    """An event a minute, and one fall at noon."""
    report, thumbnails = FileReport(MARKUP, 1_798_761_600), Thumbnails([])
    collector = Collector([report])
    for time_s in range(0, DAY_S, 2):
        events = [reported(time_s)] if time_s % 60 == 0 else []
        if time_s == DAY_S // 2:
            events.append(reported(time_s, "action", "fall", MARKUP))
        report.timeline.add(time_s, bool(events), 0.2)
        for event in events:
            jpeg = thumbnails.make(event, frame_at(time_s))
            collector.add_event(0, event, report.epoch_s + time_s, jpeg)
    path = tmp_path_factory.mktemp("report") / "day.html"
    path.write_text("".join(render([report], ZoneInfo("Asia/Tokyo"))))
    return path


def test_a_day_opens_alone_and_can_be_narrowed_to_one_event(day):
    with chromium() as browser, tab(browser, day.as_uri()) as page:
        shown = page.locator(".events li:visible")
        expect(page.locator("h2")).to_have_text(MARKUP)
        expect(page.locator(".file")).to_contain_text("Fri 01 Jan 2027, 09:00:00 JST")
        expect(shown).to_have_count(FIRST_PAGE)
        assert page.locator(".events img").count() == 1441
        page.get_by_text("Show more").click()
        expect(shown).to_have_count(5 * FIRST_PAGE)

        chart = page.locator("canvas")
        middle = chart.bounding_box()["width"] / 2
        chart.drag_to(
            chart,
            source_position={"x": middle - 10, "y": 30},
            target_position={"x": middle + 10, "y": 30},
        )
        assert 20 < shown.count() < 30
        page.get_by_role("button", name="presence").click()
        expect(shown).to_have_count(1)
        expect(shown).to_contain_text(MARKUP)
        expect(shown).to_contain_text("12:00:00 · Fri 21:00:00")
        assert [url for url in page.asked if not url.startswith("data:")] == [day.as_uri()]

        with tab(browser, day.as_uri(), **PHONE) as phone:
            assert fits_its_screen(phone)


def test_an_event_is_one_entry_with_a_masked_thumbnail():
    privacy = [[[0, 0], [0.5, 0], [0.5, 1], [0, 1]]]
    settings = CameraSettings.model_validate({"source": "webcam", "privacy": privacy})
    collector, start = Collector([FileReport("a.mp4", None)]), reported(1)
    collector.add_event(0, start, 1, Thumbnails(settings.privacy).make(start, frame_at(1)))
    collector.add_event(0, replace(start, phase="end", ended="eof"), 1, None)
    (entry,) = collector.files[0].entries
    picture = cv2.imdecode(np.frombuffer(entry.jpeg, np.uint8), cv2.IMREAD_GRAYSCALE)
    assert entry.last.ended == "eof"
    assert picture[:, : picture.shape[1] * 2 // 5].max() < 10 < picture[:, -5:].min()
    assert (PICTURE == 200).all()
