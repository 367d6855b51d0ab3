"""What `doze` misses and how late it makes events, against the same camera awake.

Only `run` dozes, and it keeps real time. So the camera's own receiver and the pipeline are
driven here as the service drives them, on packets that need not be waited for.
"""

import math
import statistics
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import timezone
from itertools import chain, islice, repeat
from pathlib import Path

import numpy as np

from appliance.accelerators import open_accelerator
from appliance.camera_pipeline import CameraPipeline
from appliance.capture import packets
from appliance.capture.camera import Receiver
from appliance.capture.file import VideoFile
from appliance.capture.packets import Codec, Packet
from appliance.config.camera import CameraSettings
from appliance.events import Event
from appliance.frame import Image
from models.footage import ACTIONS, SCENES
from models.synthetic.nuisances.clips import write_video
from tests.accuracy.figure import Figure

KEY_INTERVAL_S = 2
# Each clip's first frame is shown this long, plus a share of the interval, so that it dozes.
STILL_S = 8
MAX_S = 150
SCENE_CLIPS = (
    "sbi2015/HallAndMonitor",
    "sbi2015/CAVIAR2",
    "sbi2015/CAVIAR1",
    "sbi2015/Candela_m1.10",
    "intel/car-detection",
    "intel/one-by-one-person-detection",
    "cdnet2014/office",
    "cdnet2014/canoe",
    "pets2001/clouds",
    "wallflower/WavingTrees",
)
VISITS_S = (0.5, 1.0, 1.5, 2.0, 3.0)
SAME_EVENT_S = 3.0


@dataclass
class Playback:
    events: list[tuple[Event, float]]
    """Each that started, with the arrival time of the packet that decided it."""
    saw_motion: bool


def measure(quick: bool) -> list[Figure]:
    clips = [SCENES / f"{name}.mp4" for name in SCENE_CLIPS[: 2 if quick else None]]
    clips += sorted(ACTIONS.glob("urfd/fall-*-cam0.mp4"))[: 2 if quick else None]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "clip.mp4")
        figures = _events(clips, path)
        for visit_s in (1.0, 3.0) if quick else VISITS_S:
            figures.append(_brief_visits(visit_s, 4 if quick else 20, path))
    return figures


def _events(clips: list[Path], path: Path) -> list[Figure]:
    awake_events = dozing_events = 0
    shifts_s, delays_s, missed = [], [], []
    for index, clip in enumerate(clips):
        _record(path, *_after_stillness(clip, STILL_S + KEY_INTERVAL_S * (index * 0.618 % 1)))
        awake, unmatched = _play(path, doze=False).events, _play(path, doze=True).events
        awake_events, dozing_events = awake_events + len(awake), dozing_events + len(unmatched)
        for event, known_s in awake:
            match = next((each for each in unmatched if _is_same(event, each[0])), None)
            if match is None:
                missed.append(f"{event.label} in {clip.stem}")
                continue
            unmatched.remove(match)
            shifts_s.append(abs(match[0].start_s - event.start_s))
            delays_s.append(match[1] - known_s)
    kept = len(shifts_s)
    detail = (
        f"{kept} of {awake_events} in {len(clips)} clips; missed: {', '.join(missed) or 'none'}"
    )
    return [
        Figure("doze: events kept", kept / awake_events, detail=detail),
        Figure("doze: events added", dozing_events - kept),
        Figure("doze: median shift of an event's start, s", statistics.median(shifts_s)),
        Figure("doze: median delay of an alert, s", statistics.median(delays_s)),
        Figure("doze: longest delay of an alert, s", max(delays_s)),
    ]


def _is_same(one: Event, other: Event) -> bool:
    is_near = abs(one.start_s - other.start_s) < SAME_EVENT_S
    return is_near and (one.type, one.label) == (other.type, other.label)


def _brief_visits(visit_s: float, trials: int, path: Path, fps: int = 10) -> Figure:
    """A real walker is cut into an empty scene for a moment, at evenly spread phases."""
    with VideoFile(SCENES / "sbi2015/HallAndMonitor.mp4") as video:
        pictures = [np.array(frame.luma[::2, ::2]) for frame in video]
    visit = [pictures[30 + round(25 * tick / fps)] for tick in range(round(visit_s * fps))]
    seen = {False: 0, True: 0}
    for trial in range(trials):
        before = round((STILL_S + KEY_INTERVAL_S * trial / trials) * fps)
        after = (KEY_INTERVAL_S + 1) * fps
        _record(path, chain(repeat(pictures[0], before), visit, repeat(pictures[0], after)), fps)
        for doze in seen:
            seen[doze] += _play(path, doze).saw_motion
    return Figure(
        f"doze: visits of {visit_s:g} s seen",
        seen[True] / trials,
        detail=f"{seen[True]} of {trials}; awake, {seen[False]}",
    )


def _after_stillness(clip: Path, still_s: float) -> tuple[Iterator[Image], int]:
    with VideoFile(clip) as video:
        first, second = islice(video, 2)
    fps = round(1 / (second.time_s - first.time_s))

    def pictures() -> Iterator[Image]:
        yield from repeat(first.luma, round(still_s * fps))
        with VideoFile(clip) as video:
            for frame in islice(video, MAX_S * fps):
                yield frame.luma
        yield from repeat(frame.luma, 4 * fps)

    return pictures(), fps


def _record(path: Path, pictures: Iterable[Image], fps: int) -> None:
    """As an IP camera codes it: regular key frames, and no reordering."""
    options = {
        "preset": "superfast",
        "g": str(KEY_INTERVAL_S * fps),
        "sc_threshold": "0",
        "bf": "0",
    }
    write_video(path, pictures, fps, options)


def _play(path: Path, doze: bool) -> Playback:
    settings = CameraSettings.model_validate({"source": path, "doze": doze})
    pipeline = CameraPipeline(settings, open_accelerator("cpu"), timezone.utc, None).pipeline
    playback, is_busy = Playback([], False), False
    receiver = Receiver(settings, lambda: is_busy, lambda: None)
    with packets.open_file(path) as container:
        stream = packets.video_stream(container)
        coding, step_s = Codec(stream), 1 / float(stream.average_rate or 1)
        for index, data in enumerate(packets.video_packets(stream)):
            for frame in receiver.frames(Packet(data, coding, index * step_s, math.inf)):
                begun = [event for event in pipeline.step(frame).events if event.phase != "end"]
                assert pipeline.observation
                is_open = pipeline.observation.motion.is_open
                is_busy = is_open or bool(pipeline.observation.tracks)
                playback.events += [(event, index * step_s) for event in begun]
                playback.saw_motion |= is_open
    return playback
