"""The page behind nginx, which adds TLS as docs/page.md says."""

import re
import subprocess
from contextlib import contextmanager
from urllib.parse import urlsplit

from playwright.sync_api import expect

from appliance.config import load
from tests.support.browser import tab
from tests.support.certificates import Authority
from tests.support.device import ROOT
from tests.support.hands import Mouse, press, sign_in
from tests.support.mediamtx import program
from tests.support.mosquitto import eventually, free_port

NAME = "cam.localhost"
"""Chromium takes it for loopback, and the page for a public name."""


@contextmanager
def nginx(folder, upstream):
    port, (cert, key) = free_port(), Authority(folder / "ca").issue("proxy")
    guide = (ROOT / "docs/page.md").read_text()
    location = re.search(r"```nginx\n(.*?)```", guide, re.DOTALL)[1]
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    (folder / "nginx.conf").write_text(f"""
        daemon off; master_process off; pid nginx.pid; events {{}}
        http {{
            access_log off; {" ".join(f"{kind}_temp_path {kind};" for kind in kinds)}
            server {{
                listen 127.0.0.1:{port} ssl; ssl_certificate {cert}; ssl_certificate_key {key};
                {location.replace("127.0.0.1:8080", urlsplit(upstream).netloc)}
            }}
        }}""")
    command = [program("nginx"), "-p", folder, "-c", "nginx.conf", "-e", "stderr"]
    with subprocess.Popen(command) as process:
        try:
            eventually((folder / "nginx.pid").exists, "nginx to listen")
            yield f"https://{NAME}:{port}/"
        finally:
            process.terminate()


def test_signing_in_saving_and_signing_out_work_through_tls(browser, start_device, tmp_path):
    with (
        start_device({"front": {}}, password="hush", edit=True, names=[NAME]) as service,
        nginx(tmp_path, service.page_url) as url,
        tab(browser, url, ignore_https_errors=True) as page,
    ):
        sign_in(page, "hush")
        [cookie] = page.context.cookies()
        assert (cookie["domain"], cookie["secure"], cookie["httpOnly"]) == (NAME, True, True)
        pointer = Mouse(page)
        press(page, "Zone")
        pointer.drag((0.2, 0.2), (0.6, 0.6))
        press(page, "Save")
        expect(page.locator("#save-status")).to_contain_text("Saved")
        assert list(load(service.config).cameras["front"].zones) == ["zone1"]
        press(page, "Sign out")
        expect(page.get_by_label("Password")).to_be_visible()
        assert all(asked.startswith((url, "data:")) for asked in page.asked)
