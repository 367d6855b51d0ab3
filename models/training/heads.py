"""The classifier heads in PyTorch: a projection, a temporal layer and a classifier.

A fall differs from lying down in how the last two seconds went, which is further back than the
temporal shift reaches well, so the temporal layer reads the projections of that time.
"""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from appliance.inference.heads import Heads, Matrix
from appliance.inference.trajectory import FEATURES
from models.training.labels import GROUPS, STANCE_STEPS
from models.training.recipe import HISTORY_S, Recipe

_SHIPPED_SIZES = [len(group) for group in GROUPS[:3]]
_PROJECTION_SIZE = 48
_HIDDEN_SIZE = 96


class TemporalHeads(nn.Module):
    """`Heads.read` for whole runs at once, with auxiliary outputs that shape the embedding."""

    def __init__(self, recipe: Recipe) -> None:
        super().__init__()
        inputs = recipe.embedding_size + len(FEATURES)
        self.history_samples = round(HISTORY_S * recipe.sample_hz)
        self.note = nn.Linear(inputs, _PROJECTION_SIZE)
        self.recall = nn.Linear(self.history_samples * _PROJECTION_SIZE, _HIDDEN_SIZE)
        self.answer = nn.Linear(inputs + _HIDDEN_SIZE, sum(_SHIPPED_SIZES))
        self.activity = nn.Linear(recipe.embedding_size, len(GROUPS[3]))
        self.stance = nn.Linear(recipe.embedding_size, STANCE_STEPS)

    def forward(self, embeddings: Tensor, features: Tensor) -> tuple[Tensor, ...]:
        """Logits for each group of labels, and then for the stance."""
        inputs = torch.cat([embeddings, features], -1)
        projected = functional.pad(self.note(inputs).relu(), (0, 0, self.history_samples - 1, 0))
        recent = projected.unfold(1, self.history_samples, 1).transpose(2, 3).flatten(2)
        logits = self.answer(torch.cat([inputs, self.recall(recent).relu()], -1))
        auxiliary = self.activity(embeddings), self.stance(embeddings)
        return *logits.split(_SHIPPED_SIZES, -1), *auxiliary

    def exported(self, everyday: Matrix) -> Heads:
        note, recall, answer = (
            np.vstack([layer.weight.detach().T.numpy(), layer.bias.detach().numpy()])
            for layer in (self.note, self.recall, self.answer)
        )
        return Heads(note, recall, answer, everyday)
