"""Each frame is of one grey, so a snapshot tells which it is."""

from dataclasses import replace
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from appliance.capture.packets import PacketRing
from appliance.config import CameraSettings
from appliance.config.settings import RetentionSettings
from appliance.evidence import images
from appliance.evidence.recorder import EvidenceRecorder
from appliance.evidence.store import EvidenceStore
from appliance.frame import Frame
from appliance.geometry import Box
from appliance.observation import Track
from tests.support.device import event
from tests.support.mosquitto import TIMEOUT_S

SLIVER, WHOLE, NEARER = Box(0, 0.3, 0.04, 0.5), Box(0.2, 0.3, 0.15, 0.5), Box(0.6, 0.2, 0.3, 0.7)
RIGHT = [[0.5, 0], [1, 0], [1, 1], [0.5, 1]]


@pytest.fixture
def snapshot(tmp_path):
    """Of an event in the first of some views, a second apart: its index, and the listed box."""

    def take(views, event_type="intrusion", reload=None, **settings):
        store = EvidenceStore(tmp_path, RetentionSettings())
        camera = CameraSettings(source="webcam", **settings)
        recorder = EvidenceRecorder("front", camera, PacketRing(), store)
        start = event("door", event_type, track=7, box=views[0]["box"])
        for index, view in enumerate(views):
            time_s, picture = start.time_s + index, np.full((48, 64, 3), 20 * index + 20, np.uint8)
            frame = Frame(picture[..., 0], time_s, lambda picture=picture: picture)
            track = Track(7, WHOLE, (0, 0), 0, 0, 0, WHOLE, detected_s=time_s)
            seen = SimpleNamespace(frame=frame, time_s=time_s, tracks=[replace(track, **view)])
            if not index:
                evidence = recorder.record([start], frame)[start.id]
                evidence.pending_snapshot.result(TIMEOUT_S)
            recorder.follow(seen, time_s, [] if index else [start])
        if reload:
            recorder.configure(CameraSettings(source="webcam", **reload))
        recorder.close()
        content = (tmp_path / evidence.fields["snapshot"]).read_bytes()
        picture = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_GRAYSCALE)
        if images.masks_listed_in(content):
            assert picture[:, 36:].max() < 10
        index = round(picture[24, 8] / 20) - 1
        assert images.subject_listed_in(content) == views[index]["box"].as_list()
        return index, bool(images.masks_listed_in(content))

    return take


def test_someone_who_steps_into_view_replaces_the_empty_doorway(snapshot):
    views = [{"box": SLIVER}, {"box": WHOLE}, {"box": NEARER, "hidden": True}]
    views += [{"box": NEARER, "detected_s": 0}, {"box": SLIVER}, {"box": NEARER}]
    assert snapshot(views) == (1, False)


def test_deciding_frame_stays_if_it_is_about_as_good(snapshot):
    assert snapshot([{"box": WHOLE}, {"box": replace(WHOLE, width=0.17)}]) == (0, False)


def test_action_keeps_the_moment_that_decided_it(snapshot):
    assert snapshot([{"box": SLIVER}, {"box": WHOLE}], "action") == (0, False)


def test_view_behind_a_mask_is_passed_over(snapshot):
    views = [{"box": SLIVER}, {"box": WHOLE}, {"box": NEARER}]
    assert snapshot(views, privacy=[RIGHT]) == (1, True)


@pytest.mark.parametrize(
    ("reload", "kept"), [({"privacy": [RIGHT]}, (1, True)), ({"evidence": "none"}, (0, False))]
)
def test_better_view_obeys_the_settings_of_when_it_is_written(snapshot, reload, kept):
    assert snapshot([{"box": SLIVER}, {"box": WHOLE}], reload=reload) == kept
