"""Who the page of a running service answers, and who it refuses."""

import base64
import http.client
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from appliance.web.auth import MAX_FAILURES_PER_ADDRESS
from tests.support.browser import PHONE, fits_its_screen, tab
from tests.support.hands import press, sign_in
from tests.support.mosquitto import eventually

PASSWORD = "007 pässword"
JSON = {"Content-Type": "application/json"}
CAMERA = "/api/cameras/front"


@pytest.fixture(scope="module")
def plain(start_device):
    with start_device({"front": {}}) as service:
        yield service


@pytest.fixture
def locked(start_device):
    with start_device({"front": {}}, password=PASSWORD, names=["cam.example.com"]) as service:
        yield service


def ask(service, path, body=None, **headers):
    """The path goes as it is typed, which no browser would allow."""
    link = http.client.HTTPConnection(urlsplit(service.page_url).netloc, timeout=60)
    headers = (JSON if body else {}) | {k.replace("_", "-"): v for k, v in headers.items()}
    link.request("POST" if body else "GET", path, body, headers)
    with link.getresponse() as response:
        return response.status, response.read()


def test_a_rebound_name_is_refused(plain, locked):
    hosts = ["localhost:80", "[::1]", "192.0.2.7:8080", "pi.local", "cam.example.com"]
    hosts += ["rebound.example", "localhost.rebound.example", "127.0.0.1.rebound.example", ""]
    assert [ask(plain, "/", Host=host)[0] for host in hosts] == [200] * 2 + [403] * 7
    assert [ask(locked, "/", Host=host)[0] for host in hosts] == [200] * 5 + [403] * 4


@pytest.mark.parametrize(
    "path",
    [
        "/static/../server.py",
        "/static/%2e%2e/server.py",
        "/static/..%2fserver.py",
        "/static/{config}",
        "/static/",
        "/api/events/..%2f..%2fappliance.yaml/snapshot",
        "/api/events/%00/clip",
        "/api/cameras/..%2f.device/marks",
    ],
)
def test_no_path_leads_to_another_file(plain, path):
    config = plain.settings.state_dir.with_name("appliance.yaml")
    assert ask(plain, path.format(config=config))[0] in (403, 404)
    assert ask(plain, "/static/page.js")[0] == 200


@pytest.mark.parametrize(
    ("body", "status"),
    [
        ("[]", 400),
        ("[" * 100_000, 400),
        (b"\xff", 400),
        (" " * 2**20 + "{}", 413),
        ('{"zones": 3}', 422),
        ('{"zones": {"\\ud800": {"polygon": [[0, 0], [1, 0], [1, 1]]}}}', 422),
        ('{"ignore": [[[0, 0], [1, 0], [NaN, 1]]]}', 422),
    ],
    ids=lambda value: str(value)[:12],
)
def test_a_malformed_request_is_refused_with_its_cause(plain, body, status):
    answer = ask(plain, f"{CAMERA}/yaml", body)
    assert (answer[0], bool(answer[1])) == (status, True)


def test_another_site_can_neither_read_nor_post_nor_frame_but_may_link(browser, plain):
    target = plain.page_url
    markup = f"""<a href="{target}">link</a><iframe src="{target}"></iframe>
        <img src="{target}static/icon.svg"><script src="{target}api/device"></script>
        <iframe name="sink"></iframe><form target="sink" method="post" enctype="text/plain"
        action="{target}{CAMERA[1:]}/yaml"><input name='{{"a":"' value='"}}'></form>
        <script>document.forms[0].submit();
        fetch("{target}{CAMERA[1:]}/live", {{mode: "no-cors"}});
        fetch("{target}api/events")</script>"""

    class OtherSite(BaseHTTPRequestHandler):
        def do_GET(self):
            self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Type: text/html\r\n\r\n")
            self.wfile.write(markup.encode())

    with HTTPServer(("127.0.0.1", 0), OtherSite) as site, browser.new_context() as context:
        threading.Thread(target=site.serve_forever, args=(0.01,), daemon=True).start()
        page, statuses = context.new_page(), []
        # The browser hides most of these answers from the page, and so from Playwright's events.
        wire = context.new_cdp_session(page)
        wire.on("Network.responseReceivedExtraInfo", statuses.append)
        wire.send("Network.enable")
        page.goto(f"http://127.0.0.1:{site.server_port}/")

        def answers():
            page.wait_for_timeout(20)
            return [s["statusCode"] for s in statuses if s["headers"].get("Server") == "appliance"]

        eventually(lambda: len(answers()) >= 6, "all six to be answered")
        assert set(answers()) == {403}
        site.shutdown()
        page.get_by_text("link").click()
        expect(page.locator("#state")).to_have_text("Live")


def test_a_browser_too_old_to_name_its_site_cannot_post_either(plain):
    assert ask(plain, f"{CAMERA}/yaml", "{}")[0] == 200
    assert ask(plain, f"{CAMERA}/yaml", "{}", Content_Type="text/plain")[0] == 415
    assert ask(plain, f"{CAMERA}/yaml", "{}", Origin="http://other.example")[0] == 403
    assert ask(plain, f"{CAMERA}/yaml", "{}", Origin="null")[0] == 403


def test_nothing_is_shown_before_the_password_or_after_signing_out(browser, locked):
    port = urlsplit(locked.page_url).port
    for path in ("/api/device", f"{CAMERA}/live", "/api/events", "/api/events/1/clip"):
        assert ask(locked, path, Cookie=f"appliance_session_{port}=guess")[0] == 401
    assert ask(locked, "/api/events/1/normal", "{}")[0] == 401
    with tab(browser, locked.page_url, **PHONE) as page:
        assert fits_its_screen(page)
        page.get_by_label("Password").fill("wrong")
        page.keyboard.press("Enter")
        expect(page.get_by_role("alert")).to_have_text("That is not the password.")
        page.get_by_label("Password").fill(PASSWORD)
        page.keyboard.press("Enter")
        expect(page.locator("#state")).to_have_text("Live")
        [cookie] = page.context.cookies()
        assert (cookie["httpOnly"], cookie["sameSite"]) == (True, "Lax")
        session = f"{cookie['name']}={cookie['value']}"
        assert ask(locked, "/api/device", Cookie=session)[0] == 200
        press(page, "Sign out")
        expect(page.get_by_label("Password")).to_be_visible()
        assert ask(locked, "/api/device", Cookie=session)[0] == 401


def test_signing_out_works_while_the_device_is_away_and_from_one_device_alone(
    browser, start_device, locked
):
    with (
        start_device({"front": {}}, password="other") as other,
        tab(browser, other.page_url) as first,
    ):
        sign_in(first, "other")
        page = first.context.new_page()
        page.goto(locked.page_url)
        sign_in(page, PASSWORD)
        sessions = "; ".join(f"{each['name']}={each['value']}" for each in page.context.cookies())
        page.route("**/*", lambda route: route.abort())
        press(page, "Sign out")
        expect(page.locator("#picture")).to_be_hidden()
        expect(page.get_by_text("Signed out")).to_be_visible()
        assert ask(locked, "/api/device", Cookie=sessions)[0] == 200
        page.unroute("**/*")
        expect(page.get_by_label("Password")).to_be_visible()
        assert ask(locked, "/api/device", Cookie=sessions)[0] == 401
        assert ask(other, "/api/device", Cookie=sessions)[0] == 200
        sign_in(page, PASSWORD)


def test_a_scraper_sends_the_password_itself_and_gets_nothing_else(locked):
    basic = "Basic " + base64.b64encode(f"any:{PASSWORD}".encode()).decode()
    assert ask(locked, "/metrics", Authorization=basic)[0] == 200
    bearer = f"Bearer {PASSWORD}".encode()
    eventually(lambda: ask(locked, "/health", Authorization=bearer)[0] == 200, "good health")
    assert ask(locked, "/api/device", Authorization=basic)[0] == 401
    assert ask(locked, "/metrics", Authorization="Basic ?")[0] == 401
    guesses = [ask(locked, "/metrics", Authorization=f"Bearer {n}")[0] for n in range(6)]
    assert guesses == [401] * MAX_FAILURES_PER_ADDRESS + [429]


def test_guessing_is_stopped_even_at_the_right_password(locked):
    guesses = [*map(str, range(MAX_FAILURES_PER_ADDRESS)), PASSWORD]
    statuses = [
        ask(locked, "/login", json.dumps({"password": guess}), X_Forwarded_For=guess[0])[0]
        for guess in guesses
    ]
    assert statuses == [403] * MAX_FAILURES_PER_ADDRESS + [429]
