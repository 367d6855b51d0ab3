"""Fits the shipped heads on long runs of the finished int8 network.

A fall differs from lying down in how the last two seconds went, which is further back than the
shift reaches well. Long runs would be slow to train the network on, but are cheap for the heads.
"""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from appliance.inference.heads import ACTIONS, KINDS, POSTURES, Heads, Matrix
from appliance.inference.stream import SUMMARY_SAMPLES, WARM_SAMPLES
from models.training.exporting import Int8
from models.training.fitting import label_loss
from models.training.network import Network
from models.training.sampling import Sampler

_SIZES = len(KINDS), len(ACTIONS), len(POSTURES)
_RUN_SAMPLES = 14
_RECALLED_SAMPLES = 10
_NOTE_SIZE = 48
_HIDDEN_SIZE = 96
_EPOCHS = 12
_RUNS_A_STEP = 64
_DROPOUT = 0.25
_EVERYDAY_RUNS = 400


class Recall(nn.Module):
    """`Heads.read`, for whole runs at once."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self.note = nn.Linear(linear.in_features, _NOTE_SIZE)
        self.recall = nn.Linear(_RECALLED_SAMPLES * _NOTE_SIZE, _HIDDEN_SIZE)
        self.answer = nn.Linear(linear.in_features + _HIDDEN_SIZE, sum(_SIZES))
        self.answer.weight.data = functional.pad(
            linear.weight.data[: sum(_SIZES)], (0, _HIDDEN_SIZE)
        )
        self.answer.bias.data = linear.bias.data[: sum(_SIZES)].clone()

    def forward(self, inputs: Tensor) -> tuple[Tensor, ...]:
        notes = functional.pad(self.note(inputs).relu(), (0, 0, _RECALLED_SAMPLES - 1, 0))
        recent = notes.unfold(1, _RECALLED_SAMPLES, 1).transpose(2, 3).flatten(2)
        return self.answer(torch.cat([inputs, self.recall(recent).relu()], -1)).split(_SIZES, -1)

    def exported(self, everyday: Matrix) -> Heads:
        note, recall, answer = (
            np.vstack([layer.weight.detach().T.numpy(), layer.bias.detach().numpy()])
            for layer in (self.note, self.recall, self.answer)
        )
        return Heads(note, recall, answer, everyday)


def long_runs(network: Network, int8: Int8, sampler: Sampler) -> tuple[Tensor, Tensor]:
    """Embeddings with their course's features, and labels."""
    recipe = network.recipe
    sampler = sampler.for_heads(_RUN_SAMPLES)
    rng, inputs, labels = np.random.default_rng(recipe.seed), [], []
    for _ in range(recipe.head_runs // recipe.runs_a_batch):
        batch = sampler.batch(rng)
        inputs.append(np.dstack([np.stack([*map(int8.embed, batch.crops)]), batch.features]))
        labels.append(batch.labels)
    return torch.from_numpy(np.concatenate(inputs)), torch.from_numpy(np.concatenate(labels))


def fit_heads(network: Network, inputs: Tensor, labels: Tensor) -> Heads:
    torch.manual_seed(network.recipe.seed)
    heads, size = Recall(network.heads), network.recipe.embedding_size
    optimizer = torch.optim.AdamW(heads.parameters(), weight_decay=0.1)
    steps = _EPOCHS * len(inputs) // _RUNS_A_STEP
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 3e-3, total_steps=steps)
    for _ in range(steps):
        picks = torch.randint(len(inputs), (_RUNS_A_STEP,))
        # Whole channels are dropped for a run, or the heads would average the loss away.
        kept = functional.dropout(torch.ones(_RUNS_A_STEP, 1, inputs.shape[2]), _DROPOUT)
        kept[..., size:] = 1
        optimizer.zero_grad()
        label_loss(heads(inputs[picks] * kept), labels[picks]).backward()
        optimizer.step()
        schedule.step()
    everyday = inputs[:_EVERYDAY_RUNS, WARM_SAMPLES:][:, :SUMMARY_SAMPLES, :size].mean(1)
    return heads.exported(everyday.half().numpy())
