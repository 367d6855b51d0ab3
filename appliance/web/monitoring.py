"""`/health` and `/metrics`, for an uptime monitor and for Prometheus."""

import asyncio
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from aiohttp import web

from appliance.service.service import Service

if TYPE_CHECKING:
    from prometheus_client.core import Metric

# For a key of `stats`: the metric's name, the factor to its base unit, and its help.
# A name that ends in _total is a counter's.
_Table = Mapping[str, tuple[str, float, str]]
_DEVICE_METRICS: _Table = {
    "uptime_s": ("uptime_seconds", 1, "Since the service started."),
    "clock_set": ("clock_set", 1, "Whether the wall clock is set."),
    "cpu_percent": ("cpu_ratio", 0.01, "The service's share of one core."),
    "memory_mb": ("memory_bytes", 1e6, "The service's resident memory."),
    "temperature_c": ("temperature_celsius", 1, "Of the hottest thermal zone."),
    "disk_free_mb": ("disk_free_bytes", 1e6, "On the state folder's disk."),
    "inference_ms": ("inference_seconds", 0.001, "One pass of the action model."),
    "detector_ms": ("detector_seconds", 0.001, "One pass of the object detector."),
    "outbox": ("outbox_messages", 1, "Messages that wait for the broker."),
    "outbox_dropped": ("outbox_dropped_total", 1, "Messages lost to overflow or damage."),
}
_CAMERA_METRICS: _Table = {
    "online": ("camera_online", 1, "Whether it gives pictures."),
    "armed": ("camera_armed", 1, "By schedule and command."),
    "fps": ("camera_frames_per_second", 1, "Frames that reach the pipeline."),
    "gated": ("camera_gated_ratio", 1, "The share of frames without motion."),
    "shedding": ("camera_shedding", 1, "Whether it does less, for lack of CPU."),
    "learning": ("camera_learnt_ratio", 1, "How much of the scene is learnt."),
    "dropped_frames": ("camera_dropped_frames_total", 1, "Frames that were not analysed."),
    "inferences": ("camera_inferences_total", 1, "Passes of the action model."),
    "detector_passes": ("camera_detector_passes_total", 1, "Passes of the object detector."),
    "shed_inferences": ("camera_shed_inferences_total", 1, "Passes skipped for lack of time."),
}


class Monitoring:
    """It is also prometheus-client's collector, which is imported at the first scrape."""

    def __init__(self, service: Service) -> None:
        self._service = service

    def routes(self) -> list[web.RouteDef]:
        return [web.get("/health", self._health), web.get("/metrics", self._metrics)]

    def collect(self) -> Iterator["Metric"]:
        stats, problems = self._service.stats, self._service.problems()
        about = {key: stats[key] for key in ("version", "accelerator", "config") if key in stats}
        about["device"] = self._service.settings.device
        yield _family("info", "What runs here.", [(about, 1)])
        yield _family("healthy", "Whether /health answers 200.", [({}, not problems)])
        open_now = [({"label": each.label, "camera": each.camera}, 1) for each in problems]
        yield _family("problem", "One for each that /health lists.", open_now)
        yield from _families(_DEVICE_METRICS, [({}, stats)])
        cameras = [({"camera": name}, each) for name, each in stats.get("cameras", {}).items()]
        yield from _families(_CAMERA_METRICS, cameras)
        totals: Counter[tuple[str, ...]] = Counter()
        for series, total in self._service.history.totals().items():
            if series.is_counted:
                totals[series[:5]] += total
        names = ("camera", "type", "label", "direction", "kind")
        begun = [(dict(zip(names, key, strict=True)), total) for key, total in totals.items()]
        yield _family("events_total", "Events begun, without tests.", begun)

    async def _health(self, _: web.Request) -> web.Response:
        problems = [asdict(problem) for problem in self._service.problems()]
        body = {"device": self._service.settings.device, "ok": not problems, "problems": problems}
        return web.json_response(body, status=503 if problems else 200)

    async def _metrics(self, request: web.Request) -> web.Response:
        return await asyncio.to_thread(self._expose, request.headers.get("Accept", ""))

    def _expose(self, accept: str) -> web.Response:
        from prometheus_client import CollectorRegistry
        from prometheus_client.exposition import choose_encoder

        registry = CollectorRegistry()
        registry.register(self)
        encode, content_type = choose_encoder(accept)
        return web.Response(body=encode(registry), headers={"Content-Type": content_type})


def _families(
    table: _Table, sources: list[tuple[dict[str, str], Mapping[str, Any]]]
) -> Iterator["Metric"]:
    """A figure that is not known has no sample."""
    for key, (name, factor, text) in table.items():
        known = [(labels, stats[key]) for labels, stats in sources if stats.get(key) is not None]
        yield _family(name, text, [(labels, round(value * factor, 6)) for labels, value in known])


def _family(name: str, text: str, samples: list[tuple[dict[str, str], Any]]) -> "Metric":
    from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    family = kind(f"appliance_{name}", text)
    for labels, value in samples:
        family.add_sample(f"appliance_{name}", labels, float(value))
    return family
