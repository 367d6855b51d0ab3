"""The training loop. It resumes from its checkpoint."""

import copy
import io
import math
import time
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from appliance.inference.stream import WARM_SAMPLES
from appliance.storage import write_atomically
from models.training.network import Network
from models.training.recipe import Recipe
from models.training.sampling import Run, Sampler

CHECKPOINT = "checkpoint.pt"
_SAVE_STEPS = 250
_GROUP_WEIGHTS = (0.8, 1.0, 0.6, 0.3)
_SMOOTHING = 0.02
_DROPOUT = 0.15
_AVERAGED_SHARE = 0.08
# Folded layers have no batch statistics to absorb a large step.
_FOLDED_RATE = 0.25
_FROZEN_BLOCKS = 4
_MEASURING_STEPS = 15


def load_network(folder: Path) -> Network:
    """The running average of a run's weights."""
    saved = torch.load(folder / CHECKPOINT)
    network = Network(Recipe(**saved["recipe"]))
    network.load_state_dict(saved["average"])
    return network.eval()


def fit(recipe: Recipe, sampler: Sampler, folder: Path) -> Network:
    torch.manual_seed(recipe.seed)
    network = Network(recipe).to(memory_format=torch.channels_last)
    average = copy.deepcopy(network).eval()
    fresh = {*network.heads.parameters(), *network.blocks[-1].parameters()}
    groups = [
        {"params": [p for p in network.parameters() if (p in fresh) == new], "boost": 1 + 2 * new}
        for new in (False, True)
    ]
    optimizer = torch.optim.AdamW(groups, weight_decay=0.02, fused=True)
    parts = {"network": network, "average": average, "optimizer": optimizer}
    first = 0
    if (folder / CHECKPOINT).exists():
        saved = torch.load(folder / CHECKPOINT)
        if Recipe(**saved["recipe"]) != recipe:
            raise ValueError(f"{folder} was begun with another recipe; remove it")
        first = saved["step"]
        for name, part in parts.items():
            part.load_state_dict(saved[name])
    elif recipe.start_from:
        weights = load_network(folder.parent / recipe.start_from).state_dict()
        for part in (network, average):
            part.load_state_dict(weights)
    else:
        network.start_from_imagenet()
    teacher = load_network(folder.parent / recipe.distil_from) if recipe.distil_from else None

    losses, began_s = [], time.process_time()
    for step in range(first, recipe.steps):
        torch.manual_seed(recipe.seed * recipe.steps + step)
        batch = sampler.batch(np.random.default_rng([recipe.seed, step]))
        _schedule(network, optimizer, step)
        loss = _loss(network, batch, teacher)
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 2.0, foreach=True)
        optimizer.step()
        losses.append(loss.item())
        if step % 5 == 4:
            blend(average, network, max(5 / (_AVERAGED_SHARE * step + 5), 0.005))
        if (step + 1) % _SAVE_STEPS == 0 or step + 1 == recipe.steps:
            content = io.BytesIO()
            states = {name: part.state_dict() for name, part in parts.items()}
            torch.save({"step": step + 1, "recipe": asdict(recipe), **states}, content)
            write_atomically(folder / CHECKPOINT, content.getvalue())
            spent_s = time.process_time() - began_s
            print(f"step {step + 1}: loss {np.mean(losses):.3f}, {spent_s:.0f} s", flush=True)
            losses = []
    return average


def _schedule(network: Network, optimizer: torch.optim.Optimizer, step: int) -> None:
    recipe = network.recipe
    done = step / recipe.steps
    steps_to_rounding = recipe.quantize_after * recipe.steps - step
    is_folded = recipe.quantize_after < 1 and steps_to_rounding <= _MEASURING_STEPS
    network.train(not is_folded)
    if done >= recipe.freeze_after:
        network.blocks[:_FROZEN_BLOCKS].eval().requires_grad_(False)
    network.set_meters(measures=is_folded and steps_to_rounding > 0, rounds=steps_to_rounding <= 0)
    rate = recipe.learning_rate * min((step + 1) / 40, 1) * (1 + math.cos(math.pi * done)) / 2
    for group in optimizer.param_groups:
        group["lr"] = rate * group["boost"] * (_FOLDED_RATE if is_folded else 1)


def label_loss(groups: Sequence[Tensor], labels: Tensor) -> Tensor:
    """How much probability falls outside the answers that each label allows."""
    total = torch.zeros(())
    for number, (logits, weight) in enumerate(zip(groups, _GROUP_WEIGHTS, strict=False)):
        first = WARM_SAMPLES - 1 if number else 0
        logs = logits[:, first:].log_softmax(-1)
        allowed = (labels[:, first:, number, None] >> torch.arange(logs.shape[-1]) & 1).bool()
        missed = -logs.masked_fill(~allowed, -1e4).logsumexp(-1)
        smoothing = -_SMOOTHING * logs.mean(-1) * (allowed.sum(-1) == 1)
        total = total + weight * (missed + smoothing).mean()
    return total


def _loss(network: Network, batch: Run, teacher: Network | None) -> Tensor:
    crops, features, labels = map(torch.from_numpy, batch)
    is_fast = torch.cpu._is_avx512_bf16_supported()
    dtype = torch.bfloat16 if is_fast and not network.meter.rounds else torch.float32
    groups = network.read(functional.dropout(network.embed(crops, dtype), _DROPOUT), features)
    total = label_loss(groups, labels)
    if teacher:
        with torch.no_grad():
            answers = teacher.read(teacher.embed(crops, dtype), features)
        for logits, answer, weight in zip(groups, answers, _GROUP_WEIGHTS, strict=True):
            total = total - weight * (answer.softmax(-1) * logits.log_softmax(-1)).sum(-1).mean()
    return total


@torch.no_grad()
def blend(average: Network, network: Network, share: float) -> None:
    for kept, now in zip(average.state_dict().values(), network.state_dict().values(), strict=True):
        if kept.is_floating_point():
            kept.lerp_(now, share)
