"""The JSON API of the set-up page.

It reads a camera only through its `CameraView` and `LiveView`. Whatever may block
runs off the event loop.
"""

import asyncio
import base64
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from aiohttp import web

from appliance.anomaly.thresholds import Overlay
from appliance.config import Settings
from appliance.errors import ApplianceError
from appliance.frame import Image
from appliance.observation import Track
from appliance.service.health import CameraView
from appliance.service.live_view import LiveView
from appliance.service.service import Service
from appliance.state.mark_store import list_marks, undo_mark
from appliance.web.auth import json_object
from appliance.web.history import HistoryApi
from appliance.web.monitoring import Monitoring
from appliance.web.saving import ConflictError, Saver
from appliance.web.shapes import ShapeError, review, shapes_of

MIN_ACTION_SCORE = 0.5
"""An action less likely than this is not written on a track."""


def _history_colours() -> Image:
    """BGRA by level of the motion history image: yellow for new motion, through red to clear."""
    stops = (0, 100, 200, 255)
    channels = ((90, 60, 40, 90), (20, 60, 150, 225), (200, 255, 255, 255), (0, 70, 120, 140))
    levels = [np.interp(np.arange(256), stops, channel) for channel in channels]
    return np.stack(levels, axis=1).astype(np.uint8)


_HISTORY_COLOURS = _history_colours()


def _overlay_json(overlay: Overlay | None) -> dict[str, Any]:
    if overlay is None:
        return {"activity": [], "heading": []}
    return {
        "activity": overlay.activity.astype(float).round(2).tolist(),
        "heading": overlay.heading.astype(float).round(2).tolist(),
    }


def _frame(live: LiveView) -> dict[str, Any]:
    _, history = cv2.imencode(".png", _HISTORY_COLOURS[live.motion_history])
    return {
        "stamp": live.stamp,
        "aspect": live.aspect,
        "motion": live.has_motion,
        "picture": _data_url("jpeg", live.jpeg),
        "history": _data_url("png", history.tobytes()),
        "tracks": [_track(live, track) for track in live.tracks],
    }


def _track(live: LiveView, track: Track) -> dict[str, Any]:
    # A hidden track is seldom sampled, so its prediction may be long out of date.
    is_shown = track.kind == "person" and not track.hidden
    actions = live.actions.get(track.id, {}) if is_shown else {}
    likely = [
        label for label, score in actions.items() if score >= MIN_ACTION_SCORE and label != "other"
    ]
    return {
        "id": track.id,
        "box": track.box.as_list(),
        "hidden": bool(track.hidden),
        "kind": track.kind,
        "action": max(likely, key=actions.__getitem__, default=None),
    }


def _data_url(extension: str, content: bytes) -> str:
    return f"data:image/{extension};base64,{base64.b64encode(content).decode()}"


async def _answer(work: Callable[[], dict[str, Any]]) -> web.Response:
    """Of a request about shapes. A fault in one comes with its place, for the form."""
    try:
        return web.json_response(await asyncio.to_thread(work))
    except ShapeError as error:
        return web.json_response({"message": str(error), "place": error.place}, status=422)
    except ConflictError as error:
        raise web.HTTPConflict(text=str(error)) from None
    except ApplianceError as error:
        raise web.HTTPServiceUnavailable(text=str(error)) from None


class Api:
    def __init__(self, service: Service, saver: Saver) -> None:
        self._service, self._saver = service, saver

    @property
    def _settings(self) -> Settings:
        return self._service.settings

    def routes(self) -> list[web.RouteDef]:
        camera = "/api/cameras/{camera:[^/]+}"
        return [
            web.get("/api/device", self._device),
            web.get(f"{camera}/live", self._live),
            web.get(f"{camera}/normal", self._normal),
            web.post(f"{camera}/yaml", self._yaml),
            web.post(f"{camera}/save", self._save),
            web.post(f"{camera}/undo", self._undo_save),
            web.get(f"{camera}/marks", self._marks),
            web.post(f"{camera}/marks/{{id}}/undo", self._undo_mark),
            *HistoryApi(self._service).routes(),
            *Monitoring(self._service).routes(),
        ]

    async def _device(self, _: web.Request) -> web.Response:
        return web.json_response(await asyncio.to_thread(self._describe_device))

    def _describe_device(self) -> dict[str, Any]:
        settings, saver = self._settings, self._saver
        cameras = [
            {
                "name": name,
                "online": bool((view := self._service.camera_view(name)) and view.status.is_online),
                "shapes": shapes_of(camera),
                "can_undo": saver.can_undo(name, camera),
            }
            for name, camera in settings.cameras.items()
        ]
        return {
            "name": settings.device,
            "has_password": bool(settings.web and settings.web.password),
            "cannot_save": saver.refusal(settings),
            "cameras": cameras,
        }

    async def _live(self, request: web.Request) -> web.Response:
        camera, name = self._camera(request), request.match_info["camera"]
        stamp = request.query.get("have", "")
        return web.json_response(await asyncio.to_thread(self._live_json, name, camera, stamp))

    def _live_json(self, name: str, camera: CameraView, shown_stamp: str) -> dict[str, Any]:
        """`shown_stamp` is that of the frame that the browser shows already."""
        live = self._service.live_view(name, shown_stamp)
        return {
            "online": camera.status.is_online,
            "armed": camera.status.is_armed,
            "error": camera.last_error,
            "learning": camera.learning_progress,
            "frame": _frame(live) if live else None,
        }

    async def _normal(self, request: web.Request) -> web.Response:
        self._camera(request)
        name = request.match_info["camera"]
        overlay = await asyncio.to_thread(self._service.learnt_overlay, name)
        return web.json_response(_overlay_json(overlay))

    async def _yaml(self, request: web.Request) -> web.Response:
        self._camera(request)
        name, drawn = request.match_info["camera"], await json_object(request)
        return await _answer(lambda: review(self._settings, name, drawn, self._saver.indent(name)))

    async def _save(self, request: web.Request) -> web.Response:
        name, drawn = request.match_info["camera"], await json_object(request)
        return await self._write(
            request, lambda: self._saver.save(self._service, name, drawn, drawn.get("base"))
        )

    async def _undo_save(self, request: web.Request) -> web.Response:
        name = request.match_info["camera"]
        return await self._write(request, lambda: self._saver.undo(self._service, name))

    async def _write(self, request: web.Request, write: Callable[[], bool]) -> web.Response:
        self._camera(request)
        if refusal := self._saver.refusal(self._settings):
            raise web.HTTPForbidden(text=refusal)
        return await _answer(
            lambda: {"has_other_edits": write(), "device": self._describe_device()}
        )

    async def _marks(self, request: web.Request) -> web.Response:
        marks = await asyncio.to_thread(list_marks, self._state_folder(request))
        return web.json_response([asdict(mark) for mark in marks])

    async def _undo_mark(self, request: web.Request) -> web.Response:
        folder, event_id = self._state_folder(request), request.match_info["id"]
        try:
            was_marked = await asyncio.to_thread(undo_mark, folder, event_id)
        except ApplianceError as error:
            raise web.HTTPServiceUnavailable(text=str(error)) from None
        if not was_marked:
            raise web.HTTPNotFound(text="There is no such mark.")
        self._service.verdicts.forget(event_id)
        return web.json_response({})

    def _state_folder(self, request: web.Request) -> Path:
        self._camera(request)
        return self._settings.state_dir / request.match_info["camera"]

    def _camera(self, request: web.Request) -> CameraView:
        camera = self._service.camera_view(request.match_info["camera"])
        if camera is None:
            raise web.HTTPNotFound(text="There is no such camera.")
        return camera
