"""Muon (Jordan et al., 2024): momentum, with every direction of a matrix given the same step.

PyTorch's own works in bfloat16, which on a CPU takes as long as the rest of a training step.
"""

from collections.abc import Iterable

import torch
from torch import Tensor

_MOMENTUM = 0.95
_NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)
_ITERATIONS = 5
# The root mean square of AdamW's steps, so that the two can share a learning rate.
_STEP_SIZE = 0.2


def orthogonalized(matrix: Tensor) -> Tensor:
    """The same singular vectors, with every singular value near one."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalized(matrix.T).T
    first, third, fifth = _NEWTON_SCHULZ
    matrix = matrix / (matrix.norm() + 1e-12)
    for _ in range(_ITERATIONS):
        gram = matrix @ matrix.T
        matrix = first * matrix + (third * gram + fifth * gram @ gram) @ matrix
    return matrix


class Muon(torch.optim.Optimizer):
    def __init__(self, weights: Iterable[Tensor], weight_decay: float) -> None:
        super().__init__(weights, {"lr": 0.0, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: None = None) -> None:
        (group,) = self.param_groups
        for weight in group["params"]:
            if weight.grad is None:
                continue
            if weight not in self.state:
                self.state[weight]["momentum"] = torch.zeros_like(weight)
            momentum = self.state[weight]["momentum"]
            momentum.lerp_(weight.grad, 1 - _MOMENTUM)
            direction = orthogonalized(weight.grad.lerp(momentum, _MOMENTUM).flatten(1))
            size = _STEP_SIZE * max(direction.shape) ** 0.5
            weight.mul_(1 - group["lr"] * group["weight_decay"])
            weight.sub_(direction.reshape(weight.shape), alpha=group["lr"] * size)
