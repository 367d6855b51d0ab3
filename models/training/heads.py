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
    """`Heads.predict` for whole runs at once, with auxiliary outputs that shape the embedding."""

    def __init__(
        self, recipe: Recipe, width: int = _PROJECTION_SIZE, hidden: int = _HIDDEN_SIZE
    ) -> None:
        super().__init__()
        inputs = recipe.embedding_size + len(FEATURES)
        self.history_samples = round(HISTORY_S * recipe.sample_hz)
        self.projection = nn.Linear(inputs, width)
        self.temporal = nn.Linear(self.history_samples * width, hidden)
        self.classifier = nn.Linear(inputs + hidden, sum(_SHIPPED_SIZES))
        self.activity = nn.Linear(recipe.embedding_size, len(GROUPS[3]))
        self.stance = nn.Linear(recipe.embedding_size, STANCE_STEPS)

    @classmethod
    def of(cls, heads: Heads, recipe: Recipe) -> "TemporalHeads":
        module = cls(recipe, heads.projection.shape[1], heads.temporal.shape[1])
        for name in ("projection", "temporal", "classifier"):
            matrix = torch.tensor(getattr(heads, name))
            getattr(module, name).load_state_dict({"weight": matrix[:-1].T, "bias": matrix[-1]})
        return module

    def forward(self, embeddings: Tensor, features: Tensor) -> tuple[Tensor, ...]:
        """Logits for each group of labels, and then for the stance."""
        inputs = torch.cat([embeddings, features], -1)
        projected = functional.pad(
            self.projection(inputs).relu(), (0, 0, self.history_samples - 1, 0)
        )
        recent = projected.unfold(1, self.history_samples, 1).transpose(2, 3).flatten(2)
        logits = self.classifier(torch.cat([inputs, self.temporal(recent).relu()], -1))
        auxiliary = self.activity(embeddings), self.stance(embeddings)
        return *logits.split(_SHIPPED_SIZES, -1), *auxiliary

    def exported(self, everyday: Matrix) -> Heads:
        projection, temporal, classifier = (
            np.vstack([layer.weight.detach().T.numpy(), layer.bias.detach().numpy()])
            for layer in (self.projection, self.temporal, self.classifier)
        )
        return Heads(projection, temporal, classifier, everyday)
