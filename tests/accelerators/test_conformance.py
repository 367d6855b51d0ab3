"""What every accelerator must do."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from appliance.accelerators import devices as known_answer
from appliance.accelerators import open_accelerator
from appliance.accelerators.cpu import Cpu
from appliance.errors import AcceleratorError
from appliance.inference import model
from appliance.inference.object_detector import CROP_PX, STRIDE_PX
from tests.support import devices
from tests.support.mosquitto import eventually

TFLITE_RUNTIME = Path(__file__).parents[2] / ".cache/tflite-runtime"


@pytest.fixture(scope="module", params=["cpu", "coral", "pycoral", "tensorrt"])
def accelerator(request, tmp_path_factory):
    folder, name = tmp_path_factory.mktemp("state"), request.param.removeprefix("py")
    with pytest.MonkeyPatch.context() as monkeypatch:
        if name == "coral":
            devices.attach_coral(folder, monkeypatch)
        if request.param == "pycoral":
            devices.install_pycoral(folder, monkeypatch)
        if name == "tensorrt":
            devices.attach_gpu(folder, monkeypatch)
        opened = open_accelerator(name, folder, parallel=2)
    with closing(opened):
        eventually(lambda: opened.name == name)
        assert (folder / "pycoral/utils/used").exists() == (request.param == "pycoral")
        yield opened
        assert opened.name == name


def run(accelerator, crops, state=None):
    for crop in crops:
        embedding, state = accelerator.infer(crop, state)
    return embedding, state


@pytest.fixture
def crops():
    return model.known_crops(model.describe().crop_px)


def test_accelerator_gives_the_known_answer(accelerator, crops):
    embedding, _ = run(accelerator, crops)
    assert (embedding.dtype, embedding.shape) == (np.float32, (model.describe().embedding_size,))
    for network in model.NETWORKS:
        assert known_answer.error_of(accelerator, network) <= known_answer.MAX_ERRORS[network]
        assert accelerator.name_for(network) == accelerator.name


def test_detections_on_several_threads_are_float_maps_and_do_not_mix(accelerator):
    (figure,) = model.known_crops(CROP_PX, "detector")
    crops = [figure, figure[:, ::-1], figure[::-1]] * 2
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(accelerator.detect, crops))
    for crop, maps in zip(crops, together, strict=True):
        assert all(map(np.array_equal, maps, accelerator.detect(crop)))
    logits, log_distances = together[0]
    assert logits.dtype == log_distances.dtype == np.float32
    assert log_distances.shape == (*logits.shape[:2], 4) == (*[CROP_PX // STRIDE_PX] * 2, 4)
    assert not np.array_equal(logits, together[1][0])


def test_earlier_crops_change_the_embedding(accelerator, crops):
    assert not np.array_equal(run(accelerator, crops)[0], run(accelerator, crops[-1:])[0])


def test_results_and_states_are_the_callers_to_keep(accelerator, crops):
    embedding, state = run(accelerator, crops[:2])
    kept, first = embedding.copy(), run(accelerator, crops[2:], state)[0]
    assert np.array_equal(run(accelerator, crops[2:], state)[0], first)
    assert np.array_equal(embedding, kept)


def test_a_crop_may_be_a_read_only_view(accelerator, crops):
    view = np.ascontiguousarray(crops[0].transpose(2, 0, 1)).transpose(1, 2, 0)
    view.flags.writeable = False
    assert np.array_equal(run(accelerator, [view])[0], run(accelerator, crops[:1])[0])


def test_tracks_on_several_threads_do_not_mix(accelerator, crops):
    tracks = [crops[start:] + crops[:start] for start in range(4)] * 3
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda track: run(accelerator, track)[0], tracks))
    assert np.array_equal(together, [run(accelerator, track)[0] for track in tracks])


FAULTS = {
    "zeros": lambda output: output * 0,
    "not a number": lambda output: output * np.nan,
    "half the channels": lambda output: output[..., ::2],
    "only the bias": lambda output: output * 0 + output.mean((0, 1)),
    "transposed": lambda output: output.swapaxes(0, 1),
}


@pytest.mark.parametrize(
    ("broken", "fault"),
    [
        *(("tsm", fault) for fault in ("forgets", "zeros", "not a number")),
        *(("detector", fault) for fault in FAULTS),
    ],
)
def test_the_check_catches_a_broken_accelerator(broken, fault):
    class Broken(Cpu):
        name = "broken"

        def run(self, network, crop, state):
            if fault == "forgets":
                return super().run(network, crop, None)
            outputs, state = super().run(network, crop, state)
            return list(map(FAULTS[fault], outputs)) if network == broken else outputs, state

    with pytest.raises(AcceleratorError, match=rf"broken gives wrong answers \({broken}"):
        known_answer.check_known_answer(Broken())


def test_the_model_runs_on_tflite_runtime_where_that_is_all_there_is():
    if not TFLITE_RUNTIME.is_dir():
        pytest.skip("needs `pip install --target .cache/tflite-runtime tflite-runtime 'numpy<2'`")
    script = (
        "import sys; sys.modules['ai_edge_litert'] = None\n"
        "from appliance.accelerators import open_accelerator\n"
        "print(open_accelerator('cpu').name, 'tflite_runtime.interpreter' in sys.modules)"
    )
    environment = os.environ | {"PYTHONPATH": str(TFLITE_RUNTIME)}
    result = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True)
    assert (result.stdout, result.stderr) == (b"cpu True\n", b"")
