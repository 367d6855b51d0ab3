"""The page's API for looking back: lists of events, their evidence and verdicts, and counts.

Days and times are the device's, whatever the browser's time zone. The disk is read off the event
loop, and evidence is found by an event's id, never by a path from the request.
"""

import asyncio
import io
import math
import re
import time
from collections.abc import Iterable
from dataclasses import replace
from datetime import date, datetime, timedelta
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal
from urllib.parse import quote

from aiohttp import web

from appliance import clock
from appliance.errors import ApplianceError
from appliance.events import ROUTINE_TYPES
from appliance.evidence import images
from appliance.evidence.clip_file import creation_time_s
from appliance.history import tables
from appliance.history.counts import Count, Periods, day_span_s
from appliance.history.record import Filter, Position, Record
from appliance.publish.event_log import DEVICE
from appliance.service.service import Service

PAGE_EVENTS = 50
MAX_COUNTED_DAYS = 366
# A clip that several events share opens this long before the one that was picked.
LEAD_IN_S = 10.0


class HistoryApi:
    def __init__(self, service: Service) -> None:
        self._service = service

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/api/events", self._events),
            web.get("/api/events/{id}/snapshot", self._snapshot),
            web.get("/api/events/{id}/clip", self._clip),
            web.get("/api/events/{id}/cue", self._cue),
            web.post("/api/events/{id}/{verdict:seen|normal}", self._verdict),
            web.get("/api/counts", self._counts),
            web.get("/api/counts.csv", self._counts_csv),
        ]

    async def _events(self, request: web.Request) -> web.Response:
        chosen = _filter(request)
        if chosen.cameras:
            chosen = replace(chosen, cameras=(*chosen.cameras, DEVICE))
        if "day" in request.query:
            since_s, until_s = day_span_s(_day(request), self._service.settings.timezone)
            chosen = replace(chosen, since_s=since_s, until_s=until_s)
        return web.json_response(await asyncio.to_thread(self._list, chosen, _before(request)))

    async def _snapshot(self, request: web.Request) -> web.StreamResponse:
        _, path = await asyncio.to_thread(self._evidence, request, "snapshot")
        return web.FileResponse(path)

    async def _clip(self, request: web.Request) -> web.StreamResponse:
        record, path = await asyncio.to_thread(self._evidence, request, "clip")
        began_s = await asyncio.to_thread(creation_time_s, path) or record.began_s
        moment = datetime.fromtimestamp(began_s, self._service.settings.timezone)
        words = (record.message[name] for name in ("camera", "label"))
        headers = _named([*words, f"{moment:%Y-%m-%d_%H-%M-%S}"], "mp4", "inline")
        return web.FileResponse(path, headers=headers)

    async def _cue(self, request: web.Request) -> web.Response:
        """Where in its clip to begin playing."""
        record, path = await asyncio.to_thread(self._evidence, request, "clip")
        is_own = record.id in path.name
        began_s = None if is_own else await asyncio.to_thread(creation_time_s, path)
        offset_s = record.began_s - began_s - LEAD_IN_S if began_s else 0.0
        return web.json_response({"offset_s": max(round(offset_s, 1), 0.0)})

    async def _verdict(self, request: web.Request) -> web.Response:
        verdict: Any = request.match_info["verdict"]
        try:
            given = self._service.verdicts.give(request.match_info["id"], verdict)
            receipt = await asyncio.wrap_future(given)
        except ApplianceError as error:
            raise web.HTTPServiceUnavailable(text=str(error)) from None
        if not receipt.is_known:
            raise web.HTTPNotFound(text="The device no longer has this event.")
        return web.json_response({"learnt": receipt.is_learnt})

    async def _counts(self, request: web.Request) -> web.Response:
        chosen, periods, counts = await self._count(request)
        starts_s = periods.between(chosen.since_s, chosen.until_s)
        places = {start_s: at for at, start_s in enumerate(starts_s)}
        charts: dict[tuple[str, ...], dict[tuple[str, str], list[int]]] = {}
        for start_s, series, total in counts:
            chart = charts.setdefault((series.camera, series.type, series.label), {})
            totals = chart.setdefault((series.direction, series.kind), [0] * len(starts_s))
            totals[places[start_s]] = total
        return web.json_response(
            {
                "periods": [tables.local_time(each, periods.timezone)[0] for each in starts_s],
                "charts": [
                    {
                        **dict(zip(("camera", "type", "label"), name, strict=True)),
                        "series": [
                            {"direction": direction, "kind": kind, "totals": totals}
                            for (direction, kind), totals in sorted(chart.items())
                        ],
                    }
                    for name, chart in sorted(charts.items())
                ],
            }
        )

    async def _counts_csv(self, request: web.Request) -> web.Response:
        chosen, periods, counts = await self._count(request)
        text, columns = io.StringIO(), tables.count_columns(periods)
        await asyncio.to_thread(tables.write_csv, columns, tables.count_rows(counts, periods), text)
        whose = chosen.cameras or [self._service.settings.device]
        words = [*whose, *chosen.labels, f"by-{periods.unit}", str(_day(request))]
        # Excel reads UTF-8 only after a byte order mark.
        body, headers = text.getvalue().encode("utf-8-sig"), _named(words, "csv", "attachment")
        return web.Response(body=body, content_type="text/csv", charset="utf-8", headers=headers)

    async def _count(self, request: web.Request) -> tuple[Filter, Periods, list[Count]]:
        """Over so many `days`, the last of which is `day`."""
        unit: Any = request.query.get("by")
        days = request.query.get("days", "1")
        if unit not in ("hour", "day") or not re.fullmatch("[0-9]{1,3}", days):
            raise web.HTTPBadRequest(text="Count by hour or by day, over a number of days.")
        if not 1 <= int(days) <= MAX_COUNTED_DAYS:
            raise web.HTTPBadRequest(text=f"Count over 1 to {MAX_COUNTED_DAYS} days.")
        zone, last = self._service.settings.timezone, _day(request)
        since_s = day_span_s(last - timedelta(days=int(days) - 1), zone)[0]
        chosen = replace(_filter(request), since_s=since_s, until_s=day_span_s(last, zone)[1])
        periods = Periods(unit, zone)
        return (
            chosen,
            periods,
            await asyncio.to_thread(self._service.history.count, chosen, periods),
        )

    def _list(self, chosen: Filter, before: Position | None) -> dict[str, Any]:
        settings, history = self._service.settings, self._service.history
        records = history.newest(chosen, before, PAGE_EVENTS + 1)
        stored = history.series()
        now, offset = tables.local_time(time.time(), settings.timezone)
        labels: dict[str, set[str]] = {}
        for series in filter(Filter(cameras=chosen.cameras).takes_series, stored):
            labels.setdefault(series.type, set()).add(series.label)
        has_more = len(records) > PAGE_EVENTS
        return {
            "events": [self._event(record) for record in records[:PAGE_EVENTS]],
            "earlier": "{} {}".format(*records[PAGE_EVENTS - 1].position) if has_more else None,
            "actions": [
                {key: record.message[key] for key in ("camera", "track", "label")}
                for record in history.still_open()
                if record.message["type"] == "action"
            ],
            "cameras": sorted({*settings.cameras, *(each.camera for each in stored)} - {DEVICE}),
            "labels": {name: sorted(each) for name, each in sorted(labels.items())},
            "today": now[:10],
            "utc_offset": offset,
            "kept_days": settings.retention.days,
            "problem": history.error,
        }

    def _event(self, record: Record) -> dict[str, Any]:
        message, find = record.message, self._service.evidence_path
        start, _ = tables.local_time(record.began_s, self._service.settings.timezone)
        return record.as_json() | {
            "title": record.title,
            "local_start": start if clock.is_set(record.began_s) else None,
            "snapshot": _describe_snapshot(find(message, "snapshot")),
            "clip": bool(find(message, "clip")),
            "takes_verdict": message["type"] not in ROUTINE_TYPES,
        }

    def _evidence(
        self, request: web.Request, kind: Literal["snapshot", "clip"]
    ) -> tuple[Record, Path]:
        record = self._service.history.find(request.match_info["id"])
        if not (record and (path := self._service.evidence_path(record.message, kind))):
            raise web.HTTPNotFound(text=f"This event has no {kind}.")
        return record, path


def _filter(request: web.Request) -> Filter:
    cameras, labels = (tuple(request.query.getall(name, [])) for name in ("camera", "label"))
    return Filter(cameras=cameras, labels=labels, alarms_only="alarms" in request.query)


def _day(request: web.Request) -> date:
    try:
        day = date.fromisoformat(request.query.get("day", ""))
    except ValueError:
        day = date.min
    if not 1970 <= day.year < 9999:
        raise web.HTTPBadRequest(text="Give a day from 1970 on, such as 2027-01-31.")
    return day


def _before(request: web.Request) -> Position | None:
    if "before" not in request.query:
        return None
    text, _, event_id = request.query["before"].partition(" ")
    try:
        began_s = float(text)
    except ValueError:
        began_s = math.nan
    if not math.isfinite(began_s):
        raise web.HTTPBadRequest(text="`before` takes what a list gave as `earlier`.")
    return began_s, event_id


def _named(words: Iterable[str], extension: str, disposition: str) -> dict[str, str]:
    """The header that names a download, in characters that any file system takes."""
    stem = "_".join(filter(None, (re.sub(r"[^\w-]+", "-", word).strip("-") for word in words)))
    return {"Content-Disposition": f"{disposition}; filename*=UTF-8''{quote(stem)}.{extension}"}


def _describe_snapshot(path: Path | None) -> dict[str, Any] | None:
    """`version` changes when a better view replaces it."""
    try:
        return _read_snapshot(path, path.stat().st_mtime_ns) if path else None
    except OSError:
        return None


@lru_cache(maxsize=10 * PAGE_EVENTS)
def _read_snapshot(path: Path, written_ns: int) -> dict[str, Any]:
    with path.open("rb") as file:
        box = images.subject_listed_in(file.read(images.MAX_COMMENTS_BYTES))
    return {"version": str(written_ns), "box": box}
