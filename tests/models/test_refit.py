"""The recipe of the shipped heads, and that what ships came from it."""

from dataclasses import replace

import numpy as np
import pytest

from appliance.inference.heads import ACTIONS, POSTURES, Heads

torch = pytest.importorskip("torch", reason="needs PyTorch; install the train extra")

from models.training import refit  # noqa: E402
from models.training.initial import initial_heads  # noqa: E402
from models.training.labels import UNKNOWN, label  # noqa: E402

torch.set_num_threads(1)
FALL, DOWN = refit.OUTPUTS
QUICK = replace(refit.RECIPE, steps=60, runs_a_batch=8, learning_rate=1e-2)


def made_up_runs(seed, wrong_share=0.0):
    """Everyday embeddings, of which those with a high first feature are labelled falls."""
    rng = np.random.default_rng(seed)
    embeddings = rng.choice(initial_heads().everyday, (60, 1)).repeat(6, axis=1)
    is_fall = rng.random(60) < 0.5
    features = np.zeros((60, 6, 6), np.float32)
    features[is_fall, :, 0] = 2
    is_fall ^= rng.random(60) < wrong_share
    known = label(action="fall", posture="down"), label(action="other walk", posture="low")
    labels = np.where(is_fall[:, None], *known)[:, None].repeat(6, axis=1)
    return refit.Runs(*map(torch.from_numpy, (embeddings, features, labels)))


@pytest.fixture(scope="module")
def refitted():
    return refit.refit(made_up_runs(0), QUICK)


def odds(heads):
    """Of every class that is not refitted, against the rest of those in its group."""
    rng = np.random.default_rng(0)
    run = heads.predict_run(initial_heads().everyday[:14], rng.random((14, 6), np.float32))
    kinds, actions, postures = map(np.array, zip(*(one[:3] for one in run), strict=True))
    others = np.delete(actions, ACTIONS.index("fall"), 1), np.delete(postures, DOWN.place, 1)
    return np.hstack([group / group.sum(1, keepdims=True) for group in (kinds, *others)])


def test_a_refit_learns_falls_and_leaves_the_other_outputs_alone(refitted):
    unseen = made_up_runs(1)
    before, after = (refit.scores(heads, FALL, unseen) for heads in (initial_heads(), refitted))
    assert before["average precision"] < 0.8 < 0.95 < after["average precision"]
    assert odds(refitted) == pytest.approx(odds(initial_heads()), abs=1e-4)


def test_the_shipped_heads_are_a_refit_of_the_initial_ones():
    shipped, initial = Heads.shipped(), initial_heads()
    assert POSTURES[DOWN.place] == "down"
    assert odds(shipped) == pytest.approx(odds(initial), abs=1e-4)
    assert np.array_equal(shipped.everyday, initial.everyday)
    assert shipped.projection.shape[1] == 2 * initial.projection.shape[1]


@pytest.mark.parametrize("share", [0.0, 1.0])
def test_a_blend_runs_from_the_initial_heads_to_the_refit(refitted, share):
    runs, heads = made_up_runs(1), refitted
    for output in refit.OUTPUTS:
        heads = refit.blended(heads, output._replace(share=share))
    expected = refit.scores(refitted if share else initial_heads(), FALL, runs)
    assert refit.scores(heads, FALL, runs) == pytest.approx(expected, abs=1e-3)


def test_a_refit_is_repeatable(refitted):
    assert np.array_equal(refit.refit(made_up_runs(0), QUICK).classifier, refitted.classifier)


def test_vague_labels_keep_the_initial_answers():
    runs = made_up_runs(0)
    vague = runs._replace(labels=torch.tensor(UNKNOWN).expand_as(runs.labels))
    kept = refit.refit(vague, replace(QUICK, learning_rate=1e-3))
    before, after = (refit.scores(heads, FALL, runs) for heads in (initial_heads(), kept))
    assert after["log loss"] == pytest.approx(before["log loss"], rel=0.2)


def test_heads_that_are_too_sure_get_a_higher_temperature(refitted):
    noisy = made_up_runs(2, wrong_share=0.25)
    temperature = refit.best_temperature(refitted, FALL, noisy)
    assert temperature > refit.best_temperature(refitted, FALL, made_up_runs(2))
    cooled = refit.with_temperature(refitted, FALL, temperature)
    assert refit.best_temperature(cooled, FALL, noisy) < temperature
    assert odds(cooled) == pytest.approx(odds(refitted), abs=1e-4)
