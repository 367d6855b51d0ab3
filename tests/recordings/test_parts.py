"""The sharing of work, with a job that only records what it is given."""

import os
from datetime import datetime, timezone
from functools import partial

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from appliance.capture.pictures import UPRIGHT
from appliance.recordings.batch import Batch
from appliance.recordings.parts import MAX_PARTS, USUAL_PARTS, split
from appliance.recordings.playlist import Recording, probe
from tests.support.videos import scene, write_video

START = datetime(2027, 3, 1, 8, tzinfo=timezone.utc)
FRAMES = 16


class Recorder:
    def __init__(self, busy):
        self.busy = busy

    def step(self, frame, location):
        self.second = round(location.unix_s - START.timestamp())
        yield self.second, os.getpid()

    def finish(self):
        yield "end", os.getpid()

    def hand_over(self, later, later_began_s):
        return None if self.second in self.busy else ("handover", os.getpid())


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """One frame a second. The second size is another view."""
    folder = tmp_path_factory.mktemp("parts")
    return [
        str(write_video(folder / f"{size[0]}.mp4", [scene(None, size)] * FRAMES, rate=1))
        for size in ((64, 48), (48, 48))
    ]


def run(files, busy, jobs):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("APPLIANCE_JOBS", str(jobs))
        batch = Batch(probe(files, START, timezone.utc), UPRIGHT)
        return list(batch.run(partial(Recorder, busy), "Recorder"))


@settings(max_examples=25)
@given(
    st.lists(st.sampled_from([0, 0, 0, 1]), min_size=1, max_size=10),
    st.integers(0, 160),
    st.integers(0, 160),
)
def test_every_frame_counts_once_wherever_the_handovers_fall(files, views, busy_from, busy_for):
    chosen, busy = [files[view] for view in views], range(busy_from, busy_from + busy_for)
    alone, shared = ([recorded for recorded, _ in run(chosen, busy, jobs)] for jobs in (1, 3))
    expected = []
    for index, view in enumerate(views):
        expected += range(index * FRAMES, (index + 1) * FRAMES)
        expected += ["end"] if views[index + 1 : index + 2] != [view] else []
    assert alone == shared
    assert [recorded for recorded in alone if recorded != "handover"] == expected


def test_one_stream_is_handed_from_part_to_part_by_workers(files):
    results = run([files[0]] * 8, (), 2)
    assert [recorded for recorded, _ in results].count("handover") == 3
    assert os.getpid() not in {pid for _, pid in results}


def test_a_day_of_minutes_is_cut_into_few_parts():
    parts = split([Recording(f"{n}.mp4", 60.0 * n, 60.0) for n in range(1440)])
    assert MAX_PARTS / 2 < len(parts) <= MAX_PARTS


def test_an_hour_of_minutes_pays_for_few_overlaps_or_for_none():
    hour = [Recording(f"{n}.mp4", 60.0 * n, 60.0) for n in range(60)]
    assert USUAL_PARTS / 2 < len(split(hour)) <= USUAL_PARTS
    assert split([*hour, *hour], may_cut_streams=False) == [range(60), range(60, 120)]
