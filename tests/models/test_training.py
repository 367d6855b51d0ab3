"""The training code, on a few rendered scenes and on the shipped weights."""

import json
from dataclasses import replace

import numpy as np
import pytest

from appliance.accelerators.backend import Graphs
from appliance.accelerators.cpu import Cpu, TfliteGraph, runtime
from appliance.inference import model
from models.synthetic.figures.skeleton import joints
from tests.support import figures

torch = pytest.importorskip("torch", reason="needs PyTorch; install the train extra")
onnx = pytest.importorskip("onnx", reason="needs onnx; install the train extra")

from models.synthetic.people import Puppet  # noqa: E402
from models.synthetic.scenes import rendered  # noqa: E402
from models.training import store, trainer  # noqa: E402
from models.training.cutting import Run, run_of  # noqa: E402
from models.training.export import export  # noqa: E402
from models.training.heads import TemporalHeads  # noqa: E402
from models.training.labels import FALL, UNKNOWN, label  # noqa: E402
from models.training.network import Layer, Network  # noqa: E402
from models.training.recipe import Recipe  # noqa: E402
from models.training.sampler import Sampler  # noqa: E402
from models.training.tubes import tubes_of  # noqa: E402
from models.training.validation import calibration_error  # noqa: E402

torch.set_num_threads(1)
CUTOUT = np.full((96, 28, 2), (30, 255), np.uint8)


@pytest.fixture(scope="module")
def network():
    """The training model with the shipped weights, which the ONNX file holds unrounded."""
    graph = onnx.load(model.ONNX).graph
    arrays = {one.name: onnx.numpy_helper.to_array(one) for one in graph.initializer}
    convs = [node for node in graph.node if node.op_type == "Conv"]
    built = Network(Recipe()).eval().requires_grad_(False)
    layers = [module for module in built.modules() if isinstance(module, Layer)]
    for layer, conv in zip(layers, convs, strict=True):
        layer.weight.copy_(torch.tensor(arrays[conv.input[1]]).flip(2, 3))
        layer.norm.bias.copy_(torch.tensor(arrays[conv.input[2]]))
        layer.norm.running_var.fill_(1 - layer.norm.eps)
    return built


@pytest.fixture(scope="module")
def clips():
    routines = figures.fallen(1, lying_s=1), figures.fallen(2, "slump", 1), figures.enter(3).walk(2)
    return np.stack([figures.crops(figures.film(routine))[4:24] for routine in routines])


def error(embeddings, expected):
    return np.linalg.norm(embeddings - expected) / np.linalg.norm(expected)


def test_int8_frame_by_frame_agrees_with_the_training_model_on_whole_clips(network, clips):
    cpu = Cpu()
    for clip, whole in zip(clips, network.embed(torch.from_numpy(clips)).numpy(), strict=True):
        streamed = figures.streamed(cpu, clip)
        stateless = np.stack([cpu.infer(crop, None)[0] for crop in clip])
        assert error(streamed, whole) < 0.15 < error(stateless, whole)
        assert np.abs(figures.actions(streamed) - figures.actions(whole)).mean() < 0.02


def test_a_fresh_export_agrees_with_its_network(network, clips, tmp_path):
    export(network, [Run(clips, None, None)], tmp_path)
    interpreter = runtime().Interpreter(model_path=str(tmp_path / model.TFLITE.name))
    int8 = Graphs("cpu", {"tsm": TfliteGraph(interpreter, "tsm")})
    whole = network.embed(torch.from_numpy(clips)).numpy()
    assert error(figures.streamed(int8, clips[0]), whole[0]) < 0.15
    side = json.loads((tmp_path / model.SIDE_FILE.name).read_text())
    known = figures.streamed(int8, model.known_crops(side["crop_px"]))[-1]
    assert known == pytest.approx(side["known_answer"], abs=1e-3)


def test_the_network_never_looks_ahead(network, clips):
    whole = network.embed(torch.from_numpy(clips[:1]))
    assert torch.allclose(network.embed(torch.from_numpy(clips[:1, :9])), whole[:, :9], atol=1e-3)


def test_a_vague_label_is_content_with_any_answer_it_allows():
    def loss(known, action):
        groups = [torch.zeros(1, 4, size) for size in map(int.bit_length, UNKNOWN[:4])]
        groups[1][..., action] = 20
        return trainer.label_loss(groups, torch.tensor([[known] * 4])).item()

    walk, run, fall = range(3)
    assert loss(UNKNOWN, fall) == pytest.approx(0, abs=1e-3)
    assert loss(label(action="walk run"), walk) == pytest.approx(0, abs=1e-3)
    assert loss(label(action="walk run"), run) == pytest.approx(0, abs=1e-3)
    assert loss(label(action="walk run"), fall) > 10


@pytest.fixture(scope="module")
def tubes(tmp_path_factory):
    shard = tmp_path_factory.mktemp("footage") / "scenes"
    clips = store.write_shard(shard, rendered(0, 8, [figures.room()], [CUTOUT]))
    return [tube for clip in clips for tube in tubes_of(clip)]


def test_interrupted_training_ends_with_the_same_weights(tubes, tmp_path, monkeypatch):
    monkeypatch.setattr(Network, "start_from_imagenet", lambda _: None)
    monkeypatch.setattr(trainer, "_SAVE_STEPS", 5)
    recipe = Recipe(steps=10, crop_px=32, stages=3, runs_a_batch=1)
    sampler, drawn = Sampler(tubes, recipe), []

    class Interrupted:
        def batch(self, rng):
            drawn.append(rng)
            if len(drawn) == 8:
                raise KeyboardInterrupt
            return sampler.batch(rng)

    with pytest.raises(KeyboardInterrupt):
        trainer.fit(recipe, Interrupted(), tmp_path / "cut")
    resumed = trainer.fit(recipe, Interrupted(), tmp_path / "cut").state_dict()
    unbroken = trainer.fit(recipe, sampler, tmp_path / "whole", workers=1).state_dict()
    assert len(drawn) == 8 + 5
    assert all(torch.equal(resumed[name], unbroken[name]) for name in unbroken)
    with pytest.raises(ValueError, match="another recipe"):
        trainer.fit(replace(recipe, steps=20), sampler, tmp_path / "cut")


def test_a_run_that_starts_after_the_landing_is_no_fall(tubes):
    tube = next(tube for tube in tubes if tube.clip.label == "fall" and not tube.is_tracked)
    shown, missed = (
        run_of(tube, tube.clip.fell_s + late_s, 10, Recipe()).labels[:, 1] for late_s in (-1, 0.6)
    )
    assert FALL in shown
    assert not (missed & FALL).any()


def test_a_fall_played_backwards_is_labelled_harmless(tubes):
    tube = next(tube for tube in tubes if any(known[1] == FALL for known in tube.labels))
    assert tube.backwards().clip.pictures()[0].tobytes() == tube.clip.pictures()[-1].tobytes()
    assert not any(known[1] & FALL for known in tube.backwards().labels)


def test_a_puppet_stands_tall_and_lies_flat():
    routine = figures.fallen(1)
    puppet = Puppet.of(routine.rng, CUTOUT, joints(routine.poses))
    canvas = figures.room().copy()
    standing, lying = (puppet.paint(canvas, figures.VIEW, s) for s in (1.5, routine.duration_s))
    assert standing.height > 1.5 * lying.height
    assert (canvas != figures.room()).any()


def test_the_heads_sample_by_sample_agree_with_their_training_on_whole_runs():
    torch.manual_seed(0)
    heads = TemporalHeads(Recipe())
    torch.nn.init.normal_(heads.classifier.weight, std=0.3)
    embeddings, features = torch.randn(1, 25, Recipe().embedding_size), torch.randn(1, 25, 6)
    whole = heads(embeddings, features)[1][0].softmax(-1).detach().numpy()
    run = heads.exported(None).predict_run(embeddings[0].numpy(), features[0].numpy())
    assert np.array([one.actions for one in run]) == pytest.approx(whole, abs=1e-4)


def test_calibration_is_judged_at_each_level_of_confidence():
    said = np.repeat([0.6, 1.0], 5)
    assert calibration_error(said, np.arange(10) >= 2) == pytest.approx(0)
    assert calibration_error(said, np.arange(10) < 8) == pytest.approx(0.4)
