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
from appliance.report.collector import LARGE_COUNT, Collector, FileReport, Thumbnails
from appliance.report.page import FILES_PAGE, FIRST_PAGE, SUMMARY_PAGE, render
from tests.support.browser import PHONE, chromium, fits_its_screen, tab

MARKUP = '</script><img src=x onerror="alert(1)">{{ 7*7 }}'
DAY_S = 86_400
PICTURE = np.full((90, 160, 3), 200, np.uint8)
LARGE = np.full((360, 640, 3), 200, np.uint8)
# The titles that are drawn for the lanes of events, when the open file is painted again.
LANES = """() => {
  const drawn = [];
  document.querySelector("[open] canvas").getContext("2d").fillText = (text) => drawn.push(text);
  document.querySelector("[open] [data-key=Home]").click();
  return drawn.slice(2).filter((text) => !/^\\d/.test(text));
}"""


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
        shown = page.locator(".file .events li:visible")
        expect(page.locator("h3")).to_have_text(MARKUP)
        expect(page.locator(".file")).to_contain_text("Fri 01 Jan 2027, 09:00:00 JST")
        expect(shown).to_have_count(FIRST_PAGE)
        assert page.locator(".file img").count() == 1441
        page.get_by_role("button", name="Show more").click()
        expect(shown).to_have_count(5 * FIRST_PAGE)

        chart = page.locator("canvas")
        middle = chart.bounding_box()["width"] / 2
        chart.drag_to(
            chart,
            source_position={"x": middle - 10, "y": 30},
            target_position={"x": middle + 10, "y": 30},
        )
        assert 20 < shown.count() < 30
        page.get_by_role("button", name="fall 1").click()
        expect(shown).to_have_count(1)
        expect(shown).to_contain_text(MARKUP)
        expect(shown).to_contain_text("12:00:00 · Fri 21:00:00")
        assert [url for url in page.asked if not url.startswith("data:")] == [day.as_uri()]

        with tab(browser, day.as_uri(), **PHONE) as phone:
            assert fits_its_screen(phone)


def test_the_zoom_works_by_keyboard(day):
    with chromium() as browser, tab(browser, day.as_uri()) as page:
        whole = page.locator(".range").text_content()
        page.locator(".file summary").focus()
        page.keyboard.press("Tab")
        for keys, shown in [
            ("+", "5:59:59 to 17:59:58"),
            ("ArrowRight ArrowRight ArrowRight", "11:59:59 to 23:59:58"),
            ("+ ArrowLeft", "13:29:58 to 19:29:58"),
            ("- - -", whole),
            ("+ + Home", whole),
            ("Tab Enter", "5:59:59 to 17:59:58"),
        ]:
            for key in keys.split():
                page.keyboard.press(key)
            expect(page.locator(".range")).to_have_text(shown)
        expect(page.locator(".file li:visible").first).to_contain_text("6:00:00")


def many_files(count):
    """Someone walks through each, a tenth have an intrusion, and one near the end has a fall."""
    collector = Collector(FileReport(f"{number}.mp4", None) for number in range(count))
    jpeg = Thumbnails([]).make(reported(0), Frame(LARGE[..., 0], 0, lambda: LARGE))
    for number, report in enumerate(collector.files):
        for time_s in range(121):
            report.timeline.add(time_s, time_s < 90, None)
        events = [reported(5), reported(6, "action", "walk")]
        events += [reported(9, "intrusion", "door")] * (number % 10 == 0)
        events += [reported(60, "action", "fall")] * (number == count - 2)
        report.omissions += ["truncated"] * (number % 20 == 0)
        for event in events:
            collector.add_event(number, event, event.start_s, jpeg)
    return collector.files


@pytest.mark.parametrize("screen", [{}, PHONE], ids=["desktop", "phone"])
def test_many_files_make_a_short_page_that_leads_to_the_one_fall(tmp_path, screen):
    (path := tmp_path / "many.html").write_text("".join(render(many_files(183))))
    with chromium() as browser, tab(browser, path.as_uri(), **screen) as page:
        cards, files = page.locator("#summary li"), page.locator(".file:visible")
        expect(page.locator("#summary h2")).to_have_text("20 alarms in what could be examined")
        expect(page.locator(".chip")).to_have_text(
            ["fall 1", "intrusion: door 19", "walk 183", "person 183"]
        )
        expect(cards).to_have_count(SUMMARY_PAGE)
        expect(files).to_have_count(FILES_PAGE)
        assert page.evaluate("document.body.scrollHeight") < 3500
        assert fits_its_screen(page)

        expect(cards.first).to_be_in_viewport()
        cards.first.click()
        fall = page.locator(".file[open]")
        expect(fall.locator("h3")).to_have_text("181.mp4")
        expect(fall.locator("canvas")).to_be_in_viewport()
        expect(fall.locator("canvas")).to_be_focused()
        expect(fall.locator(".range")).to_have_text("0:45 to 1:15")
        assert page.evaluate(LANES) == ["Fall", "Walk", "Person"]

        page.get_by_role("button", name="intrusion").click()
        expect(files).to_have_count(19)
        page.get_by_role("button", name="fall").click()
        expect(page.locator("#files h2")).to_have_text("20 of 183 files")
        assert page.evaluate(LANES) == ["Fall"]
        page.get_by_label("Find a file").fill("17")
        expect(files.locator("h3")).to_have_text(["170.mp4"])


def test_thumbnails_shrink_across_files_but_a_rare_label_stays_large():
    files = many_files(LARGE_COUNT + 2)
    widths = [
        [cv2.imdecode(np.frombuffer(entry.jpeg, np.uint8), 0).shape[1] for entry in file.entries]
        for file in files[-3:-1]
    ]
    assert widths == [[384, 384], [160, 160, 384, 384]]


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
