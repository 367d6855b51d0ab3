"""The detector in PyTorch: MobileNetV2, a top-down feature pyramid, and a head at stride 8.

As the TSM does, it works on crops turned by 180 degrees, so that it pads as TensorFlow does.
"""

from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn import functional

from appliance.inference.object_detector import CROP_PX
from appliance.observation import CLASSES
from models import graph
from models.training.network import Block, Layer, Meter, Network
from models.training.recipe import Recipe

_LOGITS = len(CLASSES) + 1
_STAGES = 6
_PYRAMID_CHANNELS = 96
# The blocks that end strides 8, 16 and 32, counting the stem.
_TAPS = (6, 13, 16)
# Those that read strides 1 to 4 keep ImageNet's weights. Training them doubles a step's cost.
_FROZEN_BLOCKS = 5
_PRIOR_LOGIT = -4.0
_PRIOR_LOG_DISTANCE = 1.0
# Scores from 0.001 to 0.999, and distances from an eighth of a cell to 20 cells.
_LOGIT_LIMITS = (-7.0, 7.0)
_LOG_DISTANCE_LIMITS = (-2.0, 3.0)


def _separable() -> list[Layer]:
    return [Layer(1, _PYRAMID_CHANNELS, 3), Layer(_PYRAMID_CHANNELS, _PYRAMID_CHANNELS, 1)]


def _through(block: Block, values: Tensor) -> Tensor:
    if block.is_residual:
        return block(values, 1)
    for layer in block.layers:
        # In bfloat16, the CPU takes twenty times as long over a strided depthwise gradient.
        is_slow = layer.stride > 1 and layer.training
        values = layer(values.float() if is_slow else values).to(values.dtype)
    return values


class _Level(nn.Module):
    """One stride of the pyramid."""

    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.lateral = Layer(inputs, _PYRAMID_CHANNELS, 1, relu6=False)
        self.meter, self.block = Meter(), Block(_separable())

    def forward(self, tapped: Tensor, coarser: Tensor | None) -> Tensor:
        values = self.lateral(tapped)
        if coarser is not None:
            values = values + functional.interpolate(coarser, scale_factor=2.0)
        return self.block(self.meter(values), 1)


class Detector(nn.Module):
    def __init__(self, pretrained: bool = False) -> None:
        super().__init__()
        backbone = Network(Recipe(stages=_STAGES, shift_share=0))
        if pretrained:
            backbone.start_from_imagenet()
        self.blocks = backbone.blocks[:-1]
        self.blocks[:_FROZEN_BLOCKS].requires_grad_(False)
        self.levels = nn.ModuleList(_Level(len(self.blocks[n].layers[-1].weight)) for n in _TAPS)
        self.head = Block(_separable())
        self.output = nn.Conv2d(_PYRAMID_CHANNELS, _LOGITS + 4, 1)
        with torch.no_grad():
            self.output.weight.mul_(0.2)
            self.output.bias[:_LOGITS] = _PRIOR_LOGIT
            self.output.bias[_LOGITS:] = _PRIOR_LOG_DISTANCE

    def train(self, mode: bool = True) -> "Detector":
        super().train(mode)
        self.blocks[:_FROZEN_BLOCKS].eval()
        return self

    def forward(self, crops: Tensor, dtype: torch.dtype = torch.float32) -> tuple[Tensor, Tensor]:
        """From uint8 crops of shape (batch, height, width): logits and log distances."""
        luma = (crops.flip(1, 2).to(dtype) - 128) * graph.INPUT_SCALE
        # The stem's first channel is for luma, and the others are dropped on export.
        values = functional.pad(luma[..., None], (0, 2)).permute(0, 3, 1, 2)
        features = [values := _through(block, values) for block in self.blocks]
        merged = None
        for level, tap in zip(self.levels[::-1], _TAPS[::-1], strict=True):
            merged = level(features[tap], merged)
        hidden = self.head(merged, 1).permute(0, 2, 3, 1).float()
        maps = functional.linear(hidden, self.output.weight.flatten(1), self.output.bias).flip(1, 2)
        return maps[..., :_LOGITS], maps[..., _LOGITS:]

    @torch.no_grad()
    def exported(self, calibration: list[Tensor]) -> graph.DetectorGraph:
        """The batches of crops set the int8 ranges."""
        meters = [module for module in self.eval().modules() if isinstance(module, Meter)]
        for meter in meters:
            meter.measures = True
        for crops in calibration:
            self(crops)
        for meter in meters:
            meter.measures = False
        blocks = [block.exported() for block in self.blocks]
        (stem,) = blocks[0].convs
        blocks[0] = graph.Block([replace(stem, weights=stem.weights[:, :1].copy(), is_stem=True)])
        levels = [
            graph.Level(tap, level.lateral.exported(), level.meter.range, level.block.exported())
            for tap, level in zip(_TAPS, self.levels, strict=True)
        ]
        weights, bias = (tensor.detach().numpy() for tensor in self.output.parameters())
        return graph.DetectorGraph(
            CROP_PX,
            blocks,
            levels[::-1],
            self.head.exported(),
            graph.Conv(weights[:_LOGITS], bias[:_LOGITS], 1, False, _LOGIT_LIMITS),
            graph.Conv(weights[_LOGITS:], bias[_LOGITS:], 1, False, _LOG_DISTANCE_LIMITS),
        )
