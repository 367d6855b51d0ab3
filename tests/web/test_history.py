"""Looking back on the page of a running service, in real browsers."""

import csv
import io
import json
import time
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import av
import pytest
from playwright.sync_api import expect

from appliance.config import load
from appliance.web.history import PAGE_EVENTS
from tests.released.test_state import HERE as RELEASED
from tests.released.test_state import state  # noqa: F401
from tests.support.browser import PHONE, fits_its_screen, tab
from tests.support.device import serving_page, write_config
from tests.support.firefox import firefox
from tests.support.hands import press
from tests.support.history import crossing, record, store
from tests.support.mediamtx import RtspCamera
from tests.support.mosquitto import eventually
from tests.support.staged import add_cued_detector
from tests.support.videos import scene, write_video
from tests.web.test_guard import ask

ZONE = ZoneInfo("Pacific/Auckland")
SCREENS = pytest.mark.parametrize("screen", [{}, PHONE], ids=["desktop", "phone"])
NAME = "=<b>gate"
UNPLUGGED = {"source": "/dev/v4l/absent"}
PLAY_TO_END = """async () => {
    const video = document.querySelector("#evidence video");
    while (!video.currentSrc || video.readyState < 2) await new Promise((go) => setTimeout(go, 50));
    video.playbackRate = 16;
    while (!video.ended) await new Promise((go) => setTimeout(go, 50));
    return [video.videoWidth, video.currentTime];
}"""


def days_ago(days, hour):
    day = datetime.now(ZONE) - timedelta(days=days)
    return day.replace(hour=hour, minute=0, second=0, microsecond=0)


def configure(folder, cameras=None):
    cameras = cameras or {"front": UNPLUGGED, "back": UNPLUGGED}
    return write_config(folder, None, cameras, timezone=ZONE.key, web={"port": 0})


@pytest.fixture
def past(tmp_path):
    """A fall on each camera three nights ago, and a busy line on the next day."""
    night_s, noon_s = days_ago(3, 23).timestamp(), days_ago(2, 12).timestamp()
    falls = [record(night_s, ended="lost"), record(night_s + 60, camera="back")]
    passing = [crossing(noon_s + at, NAME) for at in range(PAGE_EVENTS + 5)]
    passing += [crossing(noon_s + 3600, NAME, "out", kind="vehicle"), record(noon_s, "walk")]
    lost = record(night_s - 3600, "state", "health", "", "once", reason="it was lost")
    store(tmp_path / "state", [*falls, *passing, lost])
    return configure(tmp_path)


@SCREENS
def test_events_are_found_by_day_camera_and_label_and_keep_their_verdict(browser, past, screen):
    night = str(days_ago(3, 23).date())
    with serving_page(past) as service, tab(browser, service.page_url, **screen) as page:
        titles = page.locator("#events h3")
        page.get_by_label("Label").select_option(NAME)
        expect(titles).to_have_text([f"crossed {NAME}, out"] + [f"crossed {NAME}, in"] * 49)
        press(page, "Earlier")
        expect(titles).to_have_count(6)
        press(page, "Later")
        expect(titles).to_have_count(PAGE_EVENTS)
        page.get_by_label("Label").select_option("")
        page.get_by_label("Day", exact=True).fill(str(days_ago(2, 12).date()))
        press(page, "Alerts only")
        expect(page.locator("#no-events")).to_contain_text("No alerts on")
        expect(page.locator("#no-events")).to_be_visible()
        press(page, "The day before")
        expect(titles).to_have_text(["fall", "stored data damaged or lost"])
        expect(page.locator('#events [data-type="health"] .tag')).to_have_text("device")
        expect(page.locator("#events img")).to_have_count(0)
        fall = page.locator('#events [data-type="action"]')
        expect(fall).to_contain_text("11:00:00 PM · 5 s · lost from view")
        fall.get_by_role("button", name="I have seen it").click()
        expect(fall.get_by_role("button", name="Seen", exact=True)).to_be_disabled()
        page.get_by_label("Camera", exact=True).select_option("")
        expect(fall).to_contain_text(["back ·", "front ·"])
        assert fits_its_screen(page)
    with serving_page(past) as service, tab(browser, service.page_url, **screen) as page:
        page.get_by_label("Day", exact=True).fill(night)
        expect(page.get_by_role("button", name="Seen", exact=True)).to_be_disabled()


@SCREENS
def test_counts_are_a_chart_and_a_csv_file(browser, past, screen):
    day = str(days_ago(2, 12).date())
    with serving_page(past) as service, tab(browser, service.page_url, **screen) as page:
        expect(page.locator("#events h3").first).to_be_visible()
        press(page, "Counts")
        expect(page.locator("#charts")).to_contain_text("No line was crossed")
        page.get_by_label("Last day").fill(day)
        expect(page.locator("#charts h3")).to_have_text(NAME)
        totals = page.locator("#charts strong")
        expect(totals).to_have_text(["55", "1"])
        chart = page.locator("#charts svg")
        chart.click(position={"x": chart.bounding_box()["width"] * 13.5 / 24, "y": 70})
        expect(totals).to_have_text(["0", "1"])
        page.get_by_label("Period").select_option("day 7")
        expect(totals).to_have_text(["55", "1"])
        with page.expect_download() as download:
            page.get_by_role("link", name="Download CSV").click()
        assert download.value.suggested_filename == f"front_crossing_by-day_{day}.csv"
        rows = csv.reader(io.StringIO(download.value.path().read_text("utf-8-sig")))
        assert list(rows)[1:] == [
            [day, "front", "crossing", f"'{NAME}", "in", "person", "55"],
            [day, "front", "crossing", f"'{NAME}", "out", "vehicle", "1"],
        ]
        assert fits_its_screen(page)


def test_bad_requests_are_refused_in_words(past):
    paths = ["events?day=x", "events?day=0001-01-01", "events?before=nan", "counts?by=week"]
    paths += ["counts?by=day", "counts.csv?by=hour&day=2027-01-01&days=999"]
    with serving_page(past) as service:
        assert [ask(service, f"/api/{path}")[0] for path in paths] == [400] * len(paths)
        assert ask(service, "/api/events/1/seen", "{}")[0] == 404


@pytest.mark.parametrize("has_outbox", [True, False])
def test_evidence_of_the_release_is_reachable_unless_evidence_is_off(state, tmp_path, has_outbox):  # noqa: F811
    for file in () if has_outbox else state.glob(".device/outbox*"):
        file.unlink()
    files = {path.read_bytes() for path in RELEASED.glob("state/front/evidence/*")}

    def reachable(service):
        listed = json.loads(ask(service, "/api/events")[1])["events"]
        paths = [f"/api/events/{e['id']}/{kind}" for e in listed for kind in ("snapshot", "clip")]
        return {body for status, body in (ask(service, path) for path in paths) if status == 200}

    config = configure(tmp_path, {"front": UNPLUGGED})
    with serving_page(config) as service:
        eventually(lambda: reachable(service) == files, "every file")
        service.adopt(load(configure(tmp_path, {"front": UNPLUGGED | {"evidence": "none"}})))
        assert reachable(service) == set()


@pytest.fixture(scope="module")
def rtsp_device(tmp_path_factory):
    """A fall that goes on, on a camera whose packets are copied and on one with a mask."""
    folder = tmp_path_factory.mktemp("rtsp")
    video = write_video(folder / "a.mp4", map(scene, range(60)), options={"g": "15"})
    (cue := folder / "fall.cue").write_text("")
    with pytest.MonkeyPatch.context() as patch, RtspCamera(folder, video) as camera:
        add_cued_detector(patch.setattr, cue)
        copied = {"source": camera.url, "evidence": "clips", "events": ["action"]}
        masked = copied | {"privacy": [[[0, 0], [0.2, 0], [0, 0.2]]]}
        with serving_page(configure(folder, {"copied": copied, "masked": masked})) as service:
            eventually(lambda: all(service.live_view(n) for n in ("copied", "masked")))
            cue.write_text("fall")
            service.cue, service.fell_s = cue, time.time()
            yield service


def test_rtsp_clip_plays_while_its_event_goes_on_and_whole_afterwards(browser, rtsp_device):
    """In one test, since both browsers must look before the event ends, and again after."""
    service = rtsp_device

    def play_in_both(camera):
        url = f"{service.page_url}#camera={camera}"
        with tab(browser, url) as page:
            press(page, "Play clip")
            played = page.evaluate(PLAY_TO_END)
        fox.open(url)
        fox.run("""async () => {
            const button = () => [...document.querySelectorAll("#events button")]
                .find(({ textContent }) => textContent === "Play clip");
            while (!button()) await new Promise((go) => setTimeout(go, 50));
            button().click();
        }""")
        return played, fox.run(PLAY_TO_END)

    with firefox() as fox:
        for camera in ("copied", "masked"):
            for width, seconds in play_in_both(camera):
                assert (width, seconds > 8) == (160, True)
        service.cue.write_text("")
        eventually(lambda: not service.history.still_open(), "the falls to end")
        length_s = time.time() - service.fell_s
        clips = list(service.settings.state_dir.rglob("*.mp4"))
        eventually(lambda: all(b"moof" not in clip.read_bytes() for clip in clips), "whole clips")
        for camera in ("copied", "masked"):
            for _, seconds in play_in_both(camera):
                assert length_s <= seconds <= length_s + 15

    with tab(browser, service.page_url, **PHONE) as page:
        press(page, "Play clip")
        with page.expect_download() as download:
            page.get_by_role("link", name="Download").click()
        with av.open(str(download.value.path())) as clip:
            began = datetime.fromisoformat(clip.metadata["creation_time"].replace("Z", "+00:00"))
        assert -9 < began.timestamp() - service.fell_s < 1
        name = f"copied_fall_{began.astimezone(ZONE):%Y-%m-%d_%H-%M-%S}.mp4"
        assert download.value.suggested_filename == name
        assert fits_its_screen(page)
