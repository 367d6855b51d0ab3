"""The detector's training, export and scoring, on drawn shapes and random weights."""

import hashlib
import os
import subprocess
import sys
import zipfile
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from appliance.geometry import Box
from appliance.inference.crops import Window
from appliance.inference.model import CROP, LOG_DISTANCES, LOGITS
from appliance.inference.object_detector import CROP_PX, decode
from appliance.observation import CLASSES
from models import splits
from tests.support import edgetpu

torch = pytest.importorskip("torch", reason="needs PyTorch; install the train extra")
pytest.importorskip("onnx", reason="needs onnx; install the train extra")

from models.detector import exporting, photos, sampling, scoring, teacher, training  # noqa: E402
from models.detector.network import Detector  # noqa: E402
from models.detector.photos import (  # noqa: E402
    ANIMAL,
    BED,
    PERSON,
    ROOMS,
    VEHICLE,
    Photo,
    as_objects,
)

torch.set_num_threads(1)
WHOLE = Window(0.5, 0.5, 1.0)


def bar():
    """A bright upright bar, labelled as a person."""
    luma = np.full((160, 200), 40, np.uint8)
    luma[30:110, 120:150] = 220
    return Photo(luma, as_objects([[120, 30, 150, 110, PERSON, 1]]))


def room(seed=0):
    luma = np.random.default_rng(seed).integers(0, 256, (8, 10), np.uint8)
    return Photo(cv2.resize(luma, (200, 160)), as_objects([]))


def sampler():
    return sampling.Sampler({"flickr8k": [bar()], "lspet": [bar()], ROOMS: [room()]})


def trainer():
    torch.manual_seed(0)
    detector = Detector()
    # Random residual branches at full strength amplify rounding, as trained ones do not.
    for block in detector.blocks:
        block.layers[-1].norm.weight.data.fill_(0.1 if block.is_residual else 1)
    # Frozen layers need statistics that suit their random weights, or nothing gets through them.
    for module in torch.nn.Module.train(detector).modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = None
    with torch.no_grad():
        detector(torch.from_numpy(sampler().batch(np.random.default_rng(0), 8).crops))
    return training.Trainer(detector, sampler(), torch.float32, batch_crops=6)


@pytest.fixture(scope="module")
def trained():
    made = trainer()
    return made, [made.step() for _ in range(70)]


@pytest.fixture(scope="module")
def exported(trained, tmp_path_factory):
    exporting.export(trained[0].detector, sampler(), folder := tmp_path_factory.mktemp("detector"))
    return folder


@pytest.fixture(scope="module")
def answers(trained, exported):
    """Some crops, and PyTorch's two maps for them."""
    crops = sampler().batch(np.random.default_rng(99), 4).crops
    with torch.no_grad():
        return crops[..., None], [m.numpy() for m in trained[0].detector(torch.from_numpy(crops))]


def test_training_lowers_both_losses(trained):
    losses = np.array(trained[1])
    assert (losses[-10:].mean(0) < 0.9 * losses[:10].mean(0)).all()


def test_a_run_ends_its_schedule_in_its_time_and_resumes_from_its_checkpoint(tmp_path):
    first, second = trainer(), trainer()
    (line,) = first.run(tmp_path, seconds=1e-6)
    assert line.startswith("100.0%, step 1:")
    second.resume(tmp_path)
    assert (second.steps, second.progress) == (1, 1)
    assert list(second.run(tmp_path, seconds=60)) == []
    for loaded, saved in (
        (second.detector, first.detector),
        (training.load_detector(tmp_path), first.average),
    ):
        torch.testing.assert_close(loaded.state_dict(), saved.state_dict())


def test_the_onnx_file_answers_as_pytorch_does(exported, answers):
    session = pytest.importorskip("onnxruntime").InferenceSession(exported / exporting.ONNX)
    for crop, *wanted in zip(answers[0], *answers[1], strict=True):
        found = session.run([LOGITS, LOG_DISTANCES], {CROP: crop[None].astype(np.float32)})
        for one, other in zip(found, wanted, strict=True):
            np.testing.assert_allclose(one[0], other, atol=5e-3)


def test_the_int8_file_answers_nearly_as_pytorch_does(exported, answers):
    model = exporting.Int8Detector(exported / exporting.TFLITE)
    for found, wanted in zip(zip(*map(model, answers[0]), strict=True), answers[1], strict=True):
        assert np.abs(np.stack(found) - wanted).mean() < 0.3 * wanted.std((0, 1, 2)).mean()


def test_the_int8_file_keeps_to_the_edge_tpus_rules(exported):
    edgetpu.assert_maps_whole(edgetpu.parse(exported / exporting.TFLITE))


def test_the_device_runs_an_export_and_gets_its_known_answer(exported):
    script = (
        "from appliance.accelerators import open_accelerator\n"
        "from appliance.inference.model import describe\n"
        "print(open_accelerator('cpu').name, describe('detector').hash)"
    )
    environment = os.environ | {"APPLIANCE_MODEL": str(exported)}
    result = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True)
    digest = hashlib.sha256((exported / exporting.TFLITE).read_bytes()).hexdigest()
    assert (result.stdout.decode(), result.stderr) == (f"cpu {digest[:16]}\n", b"")


def test_targets_decode_to_the_boxes_that_made_them():
    rows = [
        [10, 20, 40, 100, PERSON, 1],
        [50, 70, 120, 110, VEHICLE, 1],
        [70, 9, 90, 25, ANIMAL, 1],
    ]
    heat, _, distances, _ = sampling.targets(as_objects(rows), CROP_PX)
    found = decode(12 * heat - 6, np.log(distances), WHOLE, 1.0)
    found.sort(key=lambda one: CLASSES.index(one.label))
    boxes = [[one.box.left, one.box.top, one.box.right, one.box.bottom] for one in found]
    np.testing.assert_allclose(np.array(boxes) * CROP_PX, np.array(rows)[:, :4], atol=0.01)


def test_an_unsure_object_is_neither_asked_for_nor_held_against_its_class():
    heat, counted, _, box_weights = sampling.targets(as_objects([[8, 8, 40, 72, PERSON, 0]]), 96)
    assert not heat.any()
    assert not box_weights.any()
    assert not counted[1:9, 1:5, PERSON].any()
    assert (counted == 0).sum() == 8 * 4


@pytest.mark.parametrize("angle", [0, np.pi / 2, np.pi])
def test_boxes_follow_the_picture_as_it_is_turned_and_mirrored(angle):
    placement = sampling.Placement("lspet", bar(), (125, 75), 0.9, angle)
    for seed in range(4):
        rng = np.random.default_rng(seed)
        crop, ((*box, _, is_sure),), _ = sampling.cut(rng, placement, CROP_PX)
        left, top, width, height = cv2.boundingRect((crop > 130).astype(np.uint8))
        assert box == pytest.approx([left, top, left + width, top + height], abs=1)
        assert is_sure


def test_a_crop_that_fooled_the_network_is_drawn_again():
    def repeats(false_score):
        mining = sampling.Sampler({ROOMS: [room()]})
        first = mining.placements(rng := np.random.default_rng(0), 200, CROP_PX)
        mining.mine(first, [false_score] * len(first))
        centres = {placement.centre for placement in first}
        return sum(one.centre in centres for one in mining.placements(rng, 200, CROP_PX))

    assert repeats(0.05) == 0
    assert repeats(0.9) > 10


def test_stills_are_split_and_a_teachers_doubts_in_an_empty_room_are_background(tmp_path):
    with zipfile.ZipFile(archive := tmp_path / f"{ROOMS}.zip", "w") as files:
        for number in range(200):
            picture = np.full((8, 8), number, np.uint8)
            files.writestr(f"{number:04}.webp", cv2.imencode(".webp", picture)[1].tobytes())
        rows = ["person,1,1,2,2,0.6", "vehicle,1,2,3,4,0.95", "sofa,0,0,5,5,0.99"]
        lines = ["file,class,x,y,w,h,score,by", *(f"0000.webp,{row},model" for row in rows)]
        files.writestr("boxes.csv", "\n".join(lines))
    parts = [photos.stills(archive, split) for split in ("train", "validation", "test")]
    assert [len(part) for part in parts] == [140, 20, 40]
    assert len({int(photo.luma[0, 0]) for part in parts for photo in part}) == 200
    assert parts[0][0].objects.tolist() == [[1, 2, 4, 6, VEHICLE, 1]]


def test_rendered_scenes_show_every_class():
    objects = np.vstack([photo.objects for photo in photos.rendered(0, 20, [room()])])
    assert set(objects[:, 4]) == {PERSON, VEHICLE, ANIMAL}


@pytest.mark.usefixtures("footage")
def test_the_teacher_labels_nothing_that_the_pipeline_is_measured_on():
    paths = {
        video.path
        for source in teacher.SOURCES
        for split in ("train", "validation")
        for video, _ in teacher.videos(source, split)
    }
    assert "badminton" in {path.stem for path in paths}
    assert not paths & {scene.path for scene in splits.scenes("test")}
    assert not {path.stem for path in paths} & {"traffic", "CAVIAR1", "getin", "movecam"}
    assert not any(path.stem.startswith("one-by-one") for path in paths)
    folders = {part for path in paths for part in path.parts[-3:-1]}
    assert not folders & {"animals", "tracking", "upcam", "le2i", "mpfdd", "urfd"}


@pytest.mark.parametrize(("index", "precision"), [(PERSON, 1), (ANIMAL, 0)])
def test_scoring_credits_the_right_class_only(index, precision):
    def model(crop):
        left, top, width, height = cv2.boundingRect((crop > 190).astype(np.uint8))
        row = [left, top, left + width, top + height, index, 1]
        heat, _, distances, _ = sampling.targets(as_objects([row]), CROP_PX)
        return 12 * heat - 6, np.log(distances)

    scoring.score_objects(model, [bar()] * 3, scores := scoring.Scores())
    assert scores.average_precision(PERSON) == precision
    assert np.argmax(scores.named[PERSON], axis=1).tolist() == [index] * 3


def test_a_bed_is_the_ellipse_in_its_box_and_the_corners_are_unknown():
    mask = sampling.bed_mask(as_objects([[16, 32, 112, 96, BED, 1]]), CROP_PX)
    assert (mask[6:10, 5:11] == 1).all()
    assert mask[[4, 4, 11, 11], [2, 13, 2, 13]].tolist() == [-1] * 4
    assert np.count_nonzero(mask[4:12, 2:14]) == np.count_nonzero(mask) == 8 * 12


def test_an_unsure_seat_is_unknown_and_hides_no_bed_whichever_comes_first():
    bed, chair = [16, 32, 112, 96, BED, 1], [-40, -40, 200, 200, BED, 0]
    assert (sampling.bed_mask(as_objects([chair]), CROP_PX) == -1).all()
    alone = sampling.bed_mask(as_objects([bed]), CROP_PX)
    for rows in ([bed, chair], [chair, bed]):
        assert np.array_equal(sampling.bed_mask(as_objects(rows), CROP_PX) == 1, alone == 1)


def test_the_bed_loss_favours_beds_and_ignores_unknown_cells():
    batch = SimpleNamespace(beds=np.array([[[1, 0, -1]]], np.float32))
    logits = torch.zeros(1, 1, 3, requires_grad=True)
    training.bed_loss(logits, batch).backward()
    on, off, unknown = logits.grad.ravel().tolist()
    assert on < -off < unknown == 0
    assert training.bed_loss(torch.tensor([[[12.0, -12, 12]]]), batch) < 1e-4


@pytest.mark.parametrize(("sign", "found", "false"), [(1, 1, 0), (-1, 0, 1)])
def test_the_bed_score_compares_each_cell_with_the_label_under_it(sign, found, false):
    def model(crop):
        cells = cv2.resize(crop, (16, 16), interpolation=cv2.INTER_AREA)
        logits = np.zeros((16, 16, BED + 1), np.float32)
        logits[..., BED] = sign * (cells - (int(crop.min()) + int(crop.max())) / 2)
        return logits, None

    photo = Photo(bar().luma, as_objects([]), as_objects([[120, 30, 150, 110, BED, 1]]))
    regions = [Box(0, 0, 1, 1), Box(0.55, 0.2, 0.2, 0.4)]
    on, off = scoring.score_beds(model, [(photo, region) for region in regions])
    assert ((on > 0.5).mean(), (off > 0.5).mean()) == pytest.approx((found, false), abs=0.01)


def test_what_moves_in_a_road_scene_is_never_background():
    road, car = np.full((160, 200), 40, np.uint8), bar().luma
    doubted = as_objects([[120, 30, 150, 110, VEHICLE, 0], [10, 10, 40, 40, VEHICLE, 0]])
    frames = [Photo(car, doubted), Photo(car, as_objects([])), *[Photo(road, as_objects([]))] * 3]
    confirmed, missed, empty, *_ = teacher.with_foreground(frames, VEHICLE)
    assert confirmed.objects[:, 5].tolist() == [1, 0]
    assert missed.objects.tolist() == [pytest.approx([120, 30, 150, 110, VEHICLE, 0], abs=2)]
    assert missed.objects[0, 4:].tolist() == [VEHICLE, 0]
    assert not len(empty.objects)
