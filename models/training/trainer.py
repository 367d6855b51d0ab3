"""The training loop: Muon and AdamW, cosine decay after a warm-up, and a running weight average.

It trains a new network and its heads together, and resumes from its checkpoint.
"""

import copy
import gc
import io
import math
import time
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.optim import Optimizer
from torch.utils.data import DataLoader, Dataset

from appliance.inference.stream import WARM_SAMPLES
from appliance.storage import write_atomically
from models.training.labels import STANCE_STEPS
from models.training.muon import Muon
from models.training.network import Network
from models.training.recipe import Recipe
from models.training.sampler import Sampler

CHECKPOINT = "checkpoint.pt"
_SAVE_STEPS = 500
_GROUP_WEIGHTS = (0.7, 1.3, 0.6, 0.3)
_LABEL_SMOOTHING = 0.02
_DROPOUT = 0.15
_WEIGHT_DECAY = 0.05
_AVERAGED_SHARE = 0.08
_FROZEN_BLOCKS = 4


class _Batches(Dataset[tuple[Tensor, ...]]):
    """A step's batch depends on its number alone, whichever process draws it."""

    def __init__(self, sampler: Sampler, seed: int) -> None:
        self._sampler, self._seed = sampler, seed

    def __getitem__(self, step: int) -> tuple[Tensor, ...]:
        batch = self._sampler.batch(np.random.default_rng([self._seed, step]))
        return tuple(map(torch.from_numpy, batch))


def fit(recipe: Recipe, sampler: Sampler, folder: Path, workers: int = 0) -> Network:
    """On a GPU if there is one. `workers` is how many other processes draw batches."""
    device = "cuda" if torch.cuda.is_available() else "cpu"
    torch.backends.cudnn.benchmark = True
    torch.manual_seed(recipe.seed)
    network = Network(recipe)
    network.start_from_imagenet()
    network.to(device)
    average = copy.deepcopy(network).eval()
    optimizers = _optimizers(network)
    parts = {"network": network, "average": average, **optimizers}
    first = 0
    if (folder / CHECKPOINT).exists():
        saved = torch.load(folder / CHECKPOINT, "cpu")
        if Recipe(**saved["recipe"]) != recipe:
            raise ValueError(f"{folder} was begun with another recipe; remove it")
        first = saved["step"]
        for name, part in parts.items():
            part.load_state_dict(saved[name])

    # Otherwise each worker's collector would touch, and so copy, every tube.
    gc.freeze()
    steps, batches = range(first, recipe.steps), _Batches(sampler, recipe.seed)
    loader = DataLoader(
        batches, None, sampler=steps, num_workers=workers, pin_memory=device != "cpu"
    )
    losses, began_s = [], time.monotonic()
    for step, batch in enumerate(loader, first):
        torch.manual_seed(recipe.seed * recipe.steps + step)
        _schedule(network, optimizers.values(), step)
        loss = _loss(network, *(part.to(device, non_blocking=True) for part in batch))
        network.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 2.0, foreach=True)
        for optimizer in optimizers.values():
            optimizer.step()
        losses.append(loss.detach())
        if step % 5 == 4:
            _update_average(average, network, 5 / (_AVERAGED_SHARE * step + 5))
        if (step + 1) % _SAVE_STEPS == 0 or step + 1 == recipe.steps:
            content = io.BytesIO()
            states = {name: part.state_dict() for name, part in parts.items()}
            torch.save({"step": step + 1, "recipe": asdict(recipe), **states}, content)
            write_atomically(folder / CHECKPOINT, content.getvalue())
            mean, spent_s = torch.stack(losses).mean().item(), time.monotonic() - began_s
            print(f"{folder.name}, step {step + 1}: loss {mean:.3f}, {spent_s:.0f} s", flush=True)
            losses = []
    return average.cpu()


def _optimizers(network: Network) -> dict[str, Optimizer]:
    """Muon for the hidden matrices, and AdamW for filters, norms and classifiers."""
    heads = network.heads
    mixing = [w for w in network.blocks.parameters() if w.shape[2:] == (1, 1)]
    matrices = [*mixing, heads.projection.weight, heads.temporal.weight]
    taken = set(matrices)
    rest = [w for w in network.parameters() if w not in taken]
    return {
        "muon": Muon(matrices, _WEIGHT_DECAY),
        "adam": torch.optim.AdamW(rest, weight_decay=_WEIGHT_DECAY, fused=True),
    }


def _schedule(network: Network, optimizers: Iterable[Optimizer], step: int) -> None:
    recipe = network.recipe
    done = step / recipe.steps
    network.train()
    if done >= recipe.freeze_after:
        network.blocks[:_FROZEN_BLOCKS].eval().requires_grad_(False)
    rate = recipe.learning_rate * min((step + 1) / 40, 1) * (1 + math.cos(math.pi * done)) / 2
    for optimizer in optimizers:
        optimizer.param_groups[0]["lr"] = rate


def label_loss(groups: Sequence[Tensor], labels: Tensor) -> Tensor:
    """Partial-label cross-entropy: minus the log probability of the classes a label allows."""
    total = labels.new_zeros((), dtype=torch.float32)
    for number, (logits, weight) in enumerate(zip(groups, _GROUP_WEIGHTS, strict=False)):
        first = WARM_SAMPLES - 1 if number else 0
        logs = logits[:, first:].log_softmax(-1)
        allowed = _bits(labels[:, first:, number], logs.shape[-1]).bool()
        missed = -logs.masked_fill(~allowed, -1e4).logsumexp(-1)
        smoothing = -_LABEL_SMOOTHING * logs.mean(-1) * (allowed.sum(-1) == 1)
        total = total + weight * (missed + smoothing).mean()
    return total


def _bits(values: Tensor, count: int) -> Tensor:
    return values[..., None] >> torch.arange(count, device=values.device) & 1


def _stance_loss(logits: Tensor, labels: Tensor) -> Tensor:
    stances = labels[..., -1]
    passed, is_known = _bits(stances, STANCE_STEPS).float(), (stances > 0).float()
    return functional.binary_cross_entropy_with_logits(logits, passed, is_known[..., None])


def _loss(network: Network, crops: Tensor, features: Tensor, labels: Tensor) -> Tensor:
    dtype = torch.bfloat16 if crops.is_cuda else torch.float32
    embeddings = network.embed(crops, dtype)
    # Whole channels are dropped for a run, or the heads would average the loss away.
    kept = functional.dropout(torch.ones_like(embeddings[:, :1]), _DROPOUT)
    *groups, stance = network.heads(embeddings * kept, features)
    return label_loss(groups, labels) + network.recipe.stance_weight * _stance_loss(stance, labels)


@torch.no_grad()
def _update_average(average: Network, network: Network, share: float) -> None:
    for kept, now in zip(average.state_dict().values(), network.state_dict().values(), strict=True):
        if kept.is_floating_point():
            kept.lerp_(now, share)
