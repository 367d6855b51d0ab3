"""Refits the heads' `fall` and `down` outputs on the frozen network, and calibrates them.

A copy of the initial heads is fine-tuned, and ships beside the original, which still gives every
other logit. So the embedding, the kinds and the odds between the other actions do not change.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from appliance.inference.heads import Heads
from appliance.inference.stream import WARM_SAMPLES
from models.training.heads import TemporalHeads
from models.training.initial import cpu, initial_heads
from models.training.labels import GROUPS
from models.training.recipe import Recipe
from models.training.sampler import Sampler
from models.training.tubes import Tube
from models.training.validation import calibration_error

RECIPE = Recipe(steps=500, runs_a_batch=48, learning_rate=1.5e-3, rendered_share=0.4, run_s=3.6)
TRAINING_RUNS, VALIDATION_RUNS = 6000, 1200
_WARM_UP_STEPS = 20
_DROPOUT = 0.15
# The weight of the initial heads' outputs as soft labels. Many samples have no sure label.
_ANCHOR = 0.1
_TEMPERATURES = np.arange(0.8, 2.01, 0.05).tolist()


class Output(NamedTuple):
    """A refitted logit."""

    group: int
    name: str
    rival: str
    """The temperature scales its lead over this class."""
    weight: float
    """In the loss."""
    share: float
    """Of the shipped logit. The rest is the initial heads'."""

    @property
    def place(self) -> int:
        return GROUPS[self.group].index(self.name)

    def column(self, name: str) -> int:
        return sum(map(len, GROUPS[: self.group])) + GROUPS[self.group].index(name)


# No filmed training clip shows anyone lying down on purpose, and the refit alone takes that for a
# fall more often than the initial heads do.
OUTPUTS = Output(1, "fall", "other", 1.0, 0.25), Output(2, "down", "low", 0.5, 1.0)


class Runs(NamedTuple):
    """The first axis is the run, and the second the sample."""

    embeddings: Tensor
    features: Tensor
    labels: Tensor


def embed(tubes: Sequence[Tube], recipe: Recipe, count: int) -> Runs:
    """Augmented runs, through the int8 network that ships."""
    sampler, rows = Sampler(tubes, recipe), []
    for number in range(count):
        run, state, embeddings = sampler.run(np.random.default_rng(number)), None, []
        for crop in run.crops:
            embedding, state = cpu().infer(crop, state)
            embeddings.append(embedding)
        rows.append((np.stack(embeddings), run.features, run.labels))
    return Runs(*(torch.from_numpy(np.stack(part)) for part in zip(*rows, strict=True)))


def refit(runs: Runs, recipe: Recipe) -> Heads:
    torch.manual_seed(recipe.seed)
    tuned = TemporalHeads.of(initial_heads(), recipe)
    with torch.no_grad():
        initial = tuned(runs.embeddings, runs.features)
    optimizer = torch.optim.Adam(tuned.parameters())
    for step in range(recipe.steps):
        share = min((step + 1) / _WARM_UP_STEPS, 1) * (1 - step / recipe.steps)
        optimizer.param_groups[0]["lr"] = recipe.learning_rate * share
        batch = torch.randint(len(runs.labels), (recipe.runs_a_batch,))
        embeddings, features, labels = (part[batch] for part in runs)
        kept = functional.dropout(torch.ones_like(embeddings[:, :1]), _DROPOUT)
        groups, loss = tuned(embeddings * kept, features), torch.zeros(())
        for output in OUTPUTS:
            frozen = initial[output.group][batch]
            is_own = torch.arange(frozen.shape[-1]) == output.place
            logs = _binary(torch.where(is_own, groups[output.group], frozen), output)
            targets = _targets(labels, output) + _ANCHOR * _binary(frozen, output).exp()
            loss = loss - output.weight * (targets * logs).sum(-1).mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    return _side_by_side(initial_heads(), tuned.exported(initial_heads().everyday))


def _binary(logits: Tensor, output: Output) -> Tensor:
    """The log probabilities of the class and of all the others, for the warm samples."""
    logs = logits[:, WARM_SAMPLES - 1 :].log_softmax(-1)
    others = logs[..., torch.arange(logs.shape[-1]) != output.place].logsumexp(-1)
    return torch.stack([logs[..., output.place], others], -1)


def _targets(labels: Tensor, output: Output) -> Tensor:
    """Whether it is surely the class, and surely not. A vague label is neither."""
    allowed, own = labels[:, WARM_SAMPLES - 1 :, output.group], 1 << output.place
    return torch.stack([allowed == own, allowed & own == 0], -1).float()


def _side_by_side(initial: Heads, tuned: Heads) -> Heads:
    """One set of heads, twice as wide, whose halves meet only in the classifier."""
    inputs, width = initial.projection[:-1].shape
    hidden = initial.temporal.shape[1]
    halves = [heads.temporal[:-1].reshape(-1, width, hidden) for heads in (initial, tuned)]
    nothing = np.zeros_like(halves[0])
    temporal = np.block([[halves[0], nothing], [nothing, halves[1]]]).reshape(-1, 2 * hidden)
    classifier = np.insert(initial.classifier, [inputs + hidden] * hidden, 0, axis=0)
    columns = [output.column(output.name) for output in OUTPUTS]
    classifier[:, columns] = np.insert(tuned.classifier, [inputs] * hidden, 0, axis=0)[:, columns]
    return Heads(
        np.hstack([initial.projection, tuned.projection]),
        np.vstack([temporal, np.hstack([initial.temporal[-1], tuned.temporal[-1]])]),
        classifier,
        initial.everyday,
    )


def with_temperature(heads: Heads, output: Output, temperature: float) -> Heads:
    classifier = heads.classifier.copy()
    own, rival = (classifier[:, output.column(name)] for name in (output.name, output.rival))
    own[:] = rival + (own - rival) / temperature
    return replace(heads, classifier=classifier)


def blended(heads: Heads, output: Output) -> Heads:
    """An ensemble of the refitted logit and the initial one."""
    initial, classifier = initial_heads(), heads.classifier.copy()
    column, rows = output.column(output.name), len(initial.classifier) - 1
    before = np.insert(initial.classifier[:, column], [rows] * initial.temporal.shape[1], 0)
    classifier[:, column] = output.share * classifier[:, column] + (1 - output.share) * before
    return replace(heads, classifier=classifier)


def best_temperature(heads: Heads, output: Output, runs: Runs) -> float:
    """Temperature scaling: the one with the least log loss."""
    logits = _logits(heads, output, runs)
    rival = logits[..., GROUPS[output.group].index(output.rival)]
    lead, targets = logits[..., output.place] - rival, _targets(runs.labels, output)

    def loss(temperature: float) -> float:
        logits[..., output.place] = rival + lead / temperature
        return -(targets * _binary(logits, output)).sum().item()

    return float(min(_TEMPERATURES, key=loss))


def scores(heads: Heads, output: Output, runs: Runs) -> dict[str, float]:
    """Over the samples that have a sure label."""
    targets = _targets(runs.labels, output)
    is_sure = targets.sum(-1) > 0
    logs, targets = _binary(_logits(heads, output, runs), output)[is_sure], targets[is_sure]
    said, is_so = logs[:, 0].exp().numpy(), targets[:, 0].numpy() > 0
    ranked = is_so[np.argsort(-said)]
    precisions = ranked.cumsum() / np.arange(1, len(ranked) + 1)
    return {
        "log loss": -(targets * logs).sum(-1).mean().item(),
        "calibration error": calibration_error(said, is_so),
        "average precision": float(precisions[ranked].mean()),
    }


@torch.no_grad()
def _logits(heads: Heads, output: Output, runs: Runs) -> Tensor:
    return TemporalHeads.of(heads, RECIPE)(runs.embeddings, runs.features)[output.group].clone()
