import json
import logging
import signal
from contextlib import closing

import numpy as np
import psutil
import pytest

from appliance.accelerators import coral, open_accelerator, supervisor, tensorrt
from appliance.accelerators import devices as known_answer
from appliance.errors import ApplianceError
from appliance.inference import model
from tests.support import devices
from tests.support.mosquitto import eventually


def children():
    return [
        child
        for child in psutil.Process().children()
        if child.status() != psutil.STATUS_ZOMBIE
        and "appliance.accelerators.supervisor" in child.cmdline()
    ]


@pytest.fixture(autouse=True)
def _leaves_no_process(caplog):
    caplog.set_level(logging.INFO)
    yield
    eventually(lambda: not children(), "the children to end")


@pytest.fixture
def with_coral(tmp_path, monkeypatch):
    devices.attach_coral(tmp_path, monkeypatch)
    return tmp_path


def test_auto_on_a_plain_machine_is_the_cpu_and_says_nothing(tmp_path, caplog):
    assert open_accelerator("auto", tmp_path).name == "cpu"
    assert not caplog.text
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("faster", ["cpu", "coral"])
def test_auto_takes_the_faster(with_coral, monkeypatch, caplog, faster):
    monkeypatch.setattr(known_answer, "pass_time_s", lambda each, _: 1 + (each.name != faster))
    with closing(open_accelerator("auto", with_coral)) as accelerator:
        eventually(lambda: caplog.text)
        assert accelerator.name == faster


def test_auto_passes_over_a_device_that_fails_and_says_why(with_coral, monkeypatch, caplog):
    monkeypatch.setenv("FAKE_EDGETPU_FAULT", "absent")
    with closing(open_accelerator("auto", with_coral)) as accelerator:
        eventually(lambda: "coral is not used, so cpu serves: no Edge TPU" in caplog.text)
        assert accelerator.name == "cpu"


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("absent", "no Edge TPU is attached"),
        ("no library", "install libedgetpu1-std"),
        ("no model", "run scripts/compile-edgetpu"),
        ("damaged model", "compile it again"),
        ("damaged detector", "detector_.*compile it again"),
        ("wrong answers", "gives wrong answers"),
    ],
)
def test_a_named_coral_that_cannot_start_is_an_error(with_coral, monkeypatch, fault, words):
    monkeypatch.setenv("FAKE_EDGETPU_FAULT", fault)
    compiled = coral.compiled_models(with_coral / ".device")["tsm"]
    if fault == "no library":
        compiled.with_name(coral.LIBRARY).unlink()
    elif fault == "no model":
        compiled.unlink()
    elif fault == "damaged model":
        compiled.write_bytes(b"half a file")
    elif fault == "damaged detector":
        compiled.with_name(coral.compiled_name("detector")).write_bytes(b"half a file")
    elif fault == "wrong answers":
        monkeypatch.setattr(known_answer, "error_of", lambda each, _: each.name == "coral")
    with pytest.raises(ApplianceError, match=f"accelerator coral cannot start: .*{words}"):
        open_accelerator("coral", with_coral)


@pytest.mark.parametrize("name", ["coral", "auto"])
def test_a_coral_with_only_the_released_tsm_serves_it_and_says_what_to_do(
    with_coral, monkeypatch, caplog, name
):
    monkeypatch.setattr(known_answer, "pass_time_s", lambda each, _: 1 + (each.name != "coral"))
    (with_coral / ".device" / coral.compiled_name("detector")).unlink()
    assert (with_coral / ".device/tsm_d1277bac2230_edgetpu.tflite").exists()
    with closing(open_accelerator(name, with_coral)) as accelerator:
        eventually(lambda: "run scripts/compile-edgetpu" in caplog.text)
        known_answer.check_known_answer(accelerator)
        assert [accelerator.name_for(network) for network in model.NETWORKS] == ["coral", "cpu"]
    assert coral.compiled_name("detector") in caplog.text


def test_a_crash_in_a_pass_of_the_detector_changes_no_answer(with_coral, caplog):
    (crop,) = model.known_crops(model.describe("detector").crop_px, "detector")
    with closing(open_accelerator("coral", with_coral)) as accelerator:
        before = accelerator.detect(crop)
        assert accelerator.name_for("detector") == "coral"
        children()[0].kill()
        assert all(map(np.array_equal, accelerator.detect(crop), before))
        assert [accelerator.name_for(network) for network in model.NETWORKS] == ["cpu", "cpu"]
    assert "compile-edgetpu" not in caplog.text


def test_pypis_pycoral_is_never_imported(with_coral, monkeypatch):
    devices.install(with_coral, monkeypatch, {"pycoral/__init__.py": "raise SystemExit"})
    with closing(open_accelerator("coral", with_coral)) as accelerator:
        assert accelerator.name == "coral"


def test_a_crash_at_the_start_leaves_the_cpu_and_says_so(with_coral, monkeypatch, caplog):
    monkeypatch.setenv("FAKE_EDGETPU_FAULT", "segfault")
    with closing(open_accelerator("coral", with_coral)) as accelerator:
        assert accelerator.name == "cpu"
        known_answer.check_known_answer(accelerator)
    assert "coral failed, so the model runs on the CPU" in caplog.text
    assert "Segmentation fault" in caplog.text


def test_a_hang_at_the_start_leaves_the_cpu_too(with_coral, monkeypatch, caplog):
    monkeypatch.setenv("FAKE_EDGETPU_FAULT", "hang")
    monkeypatch.setattr(supervisor, "START_TIMEOUT_S", 1.0)
    with closing(open_accelerator("coral", with_coral)) as accelerator:
        assert accelerator.name == "cpu"
    assert "it hung" in caplog.text


@pytest.mark.parametrize("death", [signal.SIGABRT, signal.SIGSTOP])
def test_a_crash_in_the_middle_of_a_track_changes_no_answer(with_coral, monkeypatch, caplog, death):
    monkeypatch.setattr(supervisor, "FIRST_RETRY_S", 0.2)
    size = model.describe().crop_px
    crops = np.random.default_rng(0).integers(0, 256, (30, size, size, 3), np.uint8)
    cpu, expected_state, state, names = open_accelerator("cpu"), None, None, []
    with closing(open_accelerator("coral", with_coral)) as accelerator:
        for index, crop in enumerate(crops):
            with monkeypatch.context() as patch:
                if index == 12:
                    patch.setattr(supervisor, "PASS_TIMEOUT_S", 0.3)
                    children()[0].send_signal(death)
                if index == 24:
                    eventually(lambda: accelerator.name == "coral", "the Coral to be tried again")
                embedding, state = accelerator.infer(crop, state)
            names.append(accelerator.name)
            expected, expected_state = cpu.infer(crop, expected_state)
            assert np.array_equal(embedding, expected)
    assert (names[11], names[12], names[24]) == ("coral", "cpu", "coral")
    assert caplog.text.count("coral failed") == 1


@pytest.mark.parametrize(("recovered_s", "is_reset"), [(0, True), (600, False)])
def test_the_back_off_starts_afresh_only_after_a_recovery(
    with_coral, monkeypatch, caplog, recovered_s, is_reset
):
    monkeypatch.setattr(supervisor, "FIRST_RETRY_S", 0.2)
    monkeypatch.setattr(supervisor, "RECOVERED_S", recovered_s)
    crop = np.zeros((model.describe().crop_px,) * 2 + (3,), np.uint8)
    with closing(open_accelerator("coral", with_coral)) as accelerator:
        for _ in range(3):
            eventually(lambda: accelerator.name == "coral", "the Coral to be tried again")
            children()[0].kill()
            accelerator.infer(crop, None)
    *_, last = (record for record in caplog.records if "tried again" in record.msg)
    assert (last.args[1] <= 0.2) == is_reset


def test_coral_devices_are_found_on_usb_and_pcie(tmp_path, monkeypatch):
    monkeypatch.setattr(coral, "USB_DEVICES", tmp_path)
    monkeypatch.setattr(coral, "DEVICES", tmp_path)
    assert not coral.is_present(None)
    (tmp_path / "apex_0").touch()
    for port, values in {"2-1": "1a6e 089a 2 5", "2-2": "046d 0825 2 6"}.items():
        (tmp_path / port).mkdir()
        for field, value in zip(
            ("idVendor", "idProduct", "busnum", "devnum"), values.split(), strict=True
        ):
            (tmp_path / port / field).write_text(f"{value}\n")
    assert coral.device_nodes() == [tmp_path / "apex_0", tmp_path / "bus/usb/002/005"]


def test_the_cpu_serves_while_an_engine_builds_and_a_damaged_one_is_rebuilt(tmp_path, monkeypatch):
    devices.attach_gpu(tmp_path, monkeypatch)
    stale = tmp_path / ".device/tensorrt/of-another-model"
    stale.mkdir(parents=True)
    (tmp_path / "building").touch()
    with closing(open_accelerator("tensorrt", tmp_path)) as accelerator:
        known_answer.check_known_answer(accelerator)
        assert accelerator.name == "cpu"
        (tmp_path / "building").unlink()
        eventually(lambda: accelerator.name == "tensorrt")
    engine, other = sorted(tmp_path.glob(".device/tensorrt/*/*.engine"))
    assert (engine.stem, other.stem) == ("detector", "tsm")
    assert not stale.exists()
    engine.write_text("half an engine")
    with closing(open_accelerator("tensorrt", tmp_path)) as accelerator:
        eventually(lambda: accelerator.name == "tensorrt")
    assert json.loads(engine.read_text())["trt_fp16_enable"]


def test_a_build_does_not_hold_up_the_end(tmp_path, monkeypatch, caplog):
    devices.attach_gpu(tmp_path, monkeypatch)
    (tmp_path / "building").touch()
    open_accelerator("tensorrt", tmp_path).close()
    assert not children()
    assert "failed" not in caplog.text


def test_a_provider_that_does_not_load_is_an_error_and_no_fallback(tmp_path, monkeypatch):
    pytest.importorskip("onnxruntime")
    with pytest.raises(ApplianceError, match="built without TensorRT"):
        open_accelerator("tensorrt", tmp_path)
    devices.attach_gpu(tmp_path, monkeypatch)
    monkeypatch.setenv("FAKE_TENSORRT_FAULT", "1")
    with pytest.raises(ApplianceError, match=f"cannot load {tensorrt.PROVIDER}"):
        open_accelerator("tensorrt", tmp_path)
