import json
import subprocess
import sys

from prometheus_client.parser import text_string_to_metric_families

from appliance.web import monitoring
from tests.support.mosquitto import eventually
from tests.web.test_guard import ask

LINE = 'a "gate"'


def samples(service):
    families = text_string_to_metric_families(ask(service, "/metrics")[1].decode())
    return [sample for family in families for sample in family.samples]


def test_health_names_what_stops_the_device_from_doing_its_job(start_device):
    with start_device({"front": {}}) as service:
        eventually(lambda: ask(service, "/health")[0] == 200)
        service.report_reload("refused")
        status, body = ask(service, "/health")
        problem = {"label": "config", "camera": "", "reason": "refused"}
        assert status == 503
        assert json.loads(body) == {"device": "porch", "ok": False, "problems": [problem]}
        assert ask(service, "/health", Host="rebound.example")[0] == 403


def test_metrics_hold_the_stats_the_problems_and_the_events(start_device):
    lines = {LINE: {"from": [0.4, 0], "to": [0.4, 1], "kinds": ["person", "vehicle", "other"]}}
    gone = {"source": "/dev/v4l/absent", "loop": False}
    with start_device({"front": {"lines": lines}, "gone": gone}) as service:
        eventually(lambda: any(s.labels.get("label") == LINE for s in samples(service)))
        stats = eventually(lambda: "front" in service.stats.get("cameras", ()) and service.stats)
        found = {(s.name, s.labels.get("camera")): s.value for s in samples(service)}
    assert monitoring._DEVICE_METRICS.keys() <= stats.keys()
    assert monitoring._CAMERA_METRICS.keys() <= stats["cameras"]["front"].keys()
    assert found["appliance_healthy", None] == found["appliance_camera_online", "gone"] == 0
    assert found["appliance_problem", "gone"] == 1
    assert found["appliance_events_total", "front"] >= 1
    assert 1e7 < found["appliance_memory_bytes", None] < 1e10


def test_prometheus_client_is_not_loaded_before_a_scrape():
    code = "import sys, appliance.web.server; sys.exit('prometheus_client' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
