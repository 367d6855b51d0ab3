"""What the page's scripts ask for. Work that waits on a camera or the disk runs in a thread."""

import asyncio
from typing import TYPE_CHECKING, Any

from aiohttp import web

from appliance.config import Settings
from appliance.errors import ApplianceError
from appliance.service.camera import CameraWorker
from appliance.titles import title
from appliance.web.bodies import json_object
from appliance.web.live import learnt_normal, live_view
from appliance.web.shapes import review, shapes_of

if TYPE_CHECKING:
    from appliance.service.service import Service


class Api:
    def __init__(self, settings: Settings, service: "Service") -> None:
        self._settings = settings
        self._service = service
        self._marked_normal: set[str] = set()

    def routes(self) -> list[web.RouteDef]:
        camera = "/api/cameras/{camera:[^/]+}"
        return [
            web.get("/api/device", self._device),
            web.get(f"{camera}/live", self._live),
            web.get(f"{camera}/normal", self._normal),
            web.post(f"{camera}/yaml", self._yaml),
            web.get(f"{camera}/events", self._events),
            web.get(f"{camera}/events/{{id}}/{{evidence:snapshot|clip}}", self._evidence),
            web.post(f"{camera}/events/{{id}}/normal", self._mark_normal),
        ]

    async def _device(self, _: web.Request) -> web.Response:
        settings = self._settings
        cameras = [
            {"name": name, "shapes": shapes_of(camera), "is_demo": name == "demo"}
            for name, camera in settings.cameras.items()
        ]
        has_password = bool(settings.web and settings.web.password)
        return web.json_response(
            {"name": settings.device, "has_password": has_password, "cameras": cameras}
        )

    async def _live(self, request: web.Request) -> web.Response:
        have = request.query.get("have", "")
        return web.json_response(await asyncio.to_thread(live_view, self._camera(request), have))

    async def _normal(self, request: web.Request) -> web.Response:
        return web.json_response(await asyncio.to_thread(learnt_normal, self._camera(request)))

    async def _yaml(self, request: web.Request) -> web.Response:
        self._camera(request)
        name, drawn = request.match_info["camera"], await json_object(request)
        try:
            return web.json_response(await asyncio.to_thread(review, self._settings, name, drawn))
        except ApplianceError as error:
            raise web.HTTPUnprocessableEntity(text=str(error)) from None

    async def _events(self, request: web.Request) -> web.Response:
        self._camera(request)
        events = await asyncio.to_thread(self._recent, request.match_info["camera"])
        return web.json_response(events)

    async def _evidence(self, request: web.Request) -> web.StreamResponse:
        self._camera(request)
        wanted: Any = request.match_info["evidence"]
        find = self._service.evidence_path
        path = await asyncio.to_thread(find, request.match_info["id"], wanted)
        if path is None:
            raise web.HTTPNotFound(text=f"This event has no {wanted}.")
        return web.FileResponse(path)

    async def _mark_normal(self, request: web.Request) -> web.Response:
        event_id = request.match_info["id"]
        try:
            is_known = await asyncio.to_thread(self._camera(request).mark_normal, event_id)
        except ApplianceError as error:
            raise web.HTTPServiceUnavailable(text=str(error)) from None
        if not is_known:
            raise web.HTTPNotFound(text="The camera no longer remembers this anomaly.")
        recent = await asyncio.to_thread(self._service.recent_events)
        self._marked_normal &= {event["id"] for event in recent}
        self._marked_normal.add(event_id)
        return web.json_response({})

    def _camera(self, request: web.Request) -> CameraWorker:
        camera = self._service.cameras.get(request.match_info["camera"])
        if camera is None:
            raise web.HTTPNotFound(text="There is no such camera.")
        return camera

    def _recent(self, camera: str) -> list[dict[str, Any]]:
        return [
            {
                **event,
                "title": title(event["type"], event["label"], event.get("direction")),
                "has_snapshot": bool(self._service.evidence_path(event["id"], "snapshot")),
                "has_clip": bool(self._service.evidence_path(event["id"], "clip")),
                "marked_normal": event["id"] in self._marked_normal,
            }
            for event in self._service.recent_events()
            if event["camera"] in (camera, "")
        ]
