import json
import os
import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

from appliance.accelerators import open_accelerator
from appliance.errors import ApplianceError
from appliance.inference import custom_actions
from appliance.inference.custom_actions import Example
from appliance.inference.heads import TaughtHead
from appliance.state.teaching import load_heads
from tests.support.damage import flips_and_cuts

HEAD = TaughtHead(("wave",), np.ones((256, 2), np.float32), np.zeros(2, np.float32))


@pytest.fixture
def path(tmp_path):
    custom_actions.save(tmp_path, HEAD, [Example("wave", 1.0, [0.0], [b"no JPEG"])])
    return tmp_path / custom_actions.TAUGHT_FILE


def test_every_flipped_bit_and_cut_is_refused_or_harmless(path):
    content = path.read_bytes()
    # One checksum covers the weights between, so a few of their bytes stand for all.
    places = [*range(150), *range(len(content) - 300, len(content))]
    for damaged in flips_and_cuts(content, places):
        path.write_bytes(damaged)
        with suppress(ApplianceError):
            head = load_heads(path.parent, None).taught
            assert head.labels == HEAD.labels
            assert (head.weights == HEAD.weights).all()
        custom_actions.refuse_newer(path)


@pytest.mark.parametrize(
    "change",
    [
        {"weights": [[float("nan")] * 2] * 256},
        {"weights": [[1e38] * 2] * 256},
        {"weights": [[1, 1]] * 255},
        {"bias": [0]},
        {"bias": None},
        {"labels": []},
        {"labels": [7]},
        {"labels": ["fall"]},
        {"labels": "w"},
        {"version": "1"},
        {"model": "older"},
        {"model": "older", "clips": []},
        {"model": "older", "clips": [3]},
    ],
    ids=lambda change: str(change)[:40],
)
def test_impossible_content_with_good_checksums_is_refused(path, change):
    with zipfile.ZipFile(path) as archive:
        index = json.loads(archive.read("index.json"))
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("index.json", json.dumps(index | change))
        archive.writestr("0/0.jpg", b"no JPEG")
    with pytest.raises(ApplianceError, match="run appliance teach again"):
        load_heads(path.parent, open_accelerator("cpu"))


@pytest.mark.parametrize("make", [Path.mkdir, os.mkfifo, lambda path: path.symlink_to(path)])
def test_anything_else_in_its_place_is_refused(tmp_path, make):
    make(tmp_path / custom_actions.TAUGHT_FILE)
    with pytest.raises(ApplianceError, match="not a file"):
        load_heads(tmp_path, None)


@pytest.mark.parametrize("frames", [1, 2, 25])
def test_lead_in_plays_to_and_fro_and_ends_as_filmed(frames):
    jpegs = [bytes([n]) for n in range(frames)]
    longer = Example("wave", 1.0, [3 + n / 10 for n in range(frames)], jpegs).with_lead_in(4)
    assert longer.jpegs[-frames:] == jpegs
    assert longer.times_s == pytest.approx([n / 10 for n in range(len(longer.jpegs))])
    assert (np.abs(np.diff([jpeg[0] for jpeg in longer.jpegs])) == 1).all()
    assert len(longer.jpegs) == {1: 1, 2: 10, 25: 73}[frames]
