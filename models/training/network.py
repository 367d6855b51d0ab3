"""A causal TSM-MobileNetV2 in PyTorch.

It works on crops turned by 180 degrees. PyTorch's padding on a turned picture equals TensorFlow's
`SAME` on the upright one, so the exported graph needs no padding operator.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from models import graph
from models.training.heads import TemporalHeads
from models.training.recipe import Recipe

PRETRAINED = "timm/mobilenetv2_100.ra_in1k"
_ALL = slice(None)


class Meter(nn.Module):
    """Notes a tensor's range when asked to, for quantization."""

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("limits", torch.zeros(2))
        self.measures = False

    def forward(self, values: Tensor) -> Tensor:
        if self.measures:
            now = torch.stack(values.detach().float().aminmax())
            self.limits.lerp_(now, 0.2 if self.limits.any() else 1.0)
        return values

    @property
    def range(self) -> tuple[float, float]:
        return self.limits[0].item(), self.limits[1].item()


class Layer(nn.Module):
    """A convolution, a batch norm and perhaps ReLU6. Outside training mode the norm is folded."""

    def __init__(self, inputs: int, outputs: int, kernel: int, stride: int = 1, relu6: bool = True):
        super().__init__()
        self.weight = nn.Parameter(torch.randn(outputs, inputs, kernel, kernel) / inputs**0.5 / 3)
        self.norm, self.meter = nn.BatchNorm2d(outputs), Meter()
        self.stride, self.relu6 = stride, relu6

    def folded(self) -> tuple[Tensor, Tensor]:
        gain = self.norm.weight * torch.rsqrt(self.norm.running_var + self.norm.eps)
        return self.weight * gain.view(-1, 1, 1, 1), self.norm.bias - gain * self.norm.running_mean

    def forward(self, values: Tensor) -> Tensor:
        weights, bias = (self.weight, None) if self.training else self.folded()
        weights, bias = weights.to(values.dtype), bias if bias is None else bias.to(values.dtype)
        groups = len(weights) if weights.shape[1] == 1 else 1
        padding = weights.shape[2] // 2
        values = functional.conv2d(values, weights, bias, self.stride, padding, 1, groups)
        values = self.norm(values) if self.training else values
        return self.meter(functional.relu6(values, inplace=True) if self.relu6 else values)

    def exported(self) -> graph.Conv:
        weights, bias = (tensor.detach() for tensor in self.folded())
        upright = weights.flip(2, 3).contiguous().numpy()
        return graph.Conv(upright, bias.numpy(), self.stride, self.relu6, self.meter.range)


class Block(nn.Module):
    def __init__(self, layers: list[Layer], is_residual: bool = False, shifted: int = 0) -> None:
        super().__init__()
        self.layers, self.meter = nn.Sequential(*layers), Meter()
        self.is_residual, self.shifted = is_residual, shifted

    def forward(self, values: Tensor, samples: int) -> Tensor:
        branch = values
        if self.shifted:
            runs = values.permute(0, 2, 3, 1).unflatten(0, (-1, samples))
            earlier = functional.pad(runs[:, :-1, ..., : self.shifted], (0, 0) * 3 + (1, 0))
            branch = torch.cat([earlier, runs[..., self.shifted :]], -1)
            branch = branch.flatten(0, 1).permute(0, 3, 1, 2)
        branch = self.layers(branch)
        return self.meter(values + branch) if self.is_residual else branch

    def exported(self) -> graph.Block:
        limits = self.meter.range if self.is_residual else None
        return graph.Block([layer.exported() for layer in self.layers], limits, self.shifted)


class Network(nn.Module):
    def __init__(self, recipe: Recipe) -> None:
        super().__init__()
        self.recipe = recipe
        self.blocks = nn.ModuleList([Block([Layer(3, graph.STEM_CHANNELS, 3, 2)])])
        for shape in graph.block_shapes(recipe.stages, recipe.width):
            layers = [Layer(shape.inputs, shape.hidden, 1)] if shape.hidden > shape.inputs else []
            layers.append(Layer(1, shape.hidden, 3, shape.stride))
            layers.append(Layer(shape.hidden, shape.outputs, 1, relu6=False))
            shifted = int(shape.inputs * recipe.shift_share) * shape.is_residual
            self.blocks.append(Block(layers, shape.is_residual, shifted))
        self.blocks.append(Block([Layer(shape.outputs, recipe.embedding_size, 1)]))
        self.meter = Meter()
        self.heads = TemporalHeads(recipe)

    def embed(self, crops: Tensor, dtype: torch.dtype = torch.float32) -> Tensor:
        """From uint8 crops of shape (runs, samples, height, width, 3)."""
        values = (crops.flatten(0, 1).flip(1, 2).to(dtype) - 128) * graph.INPUT_SCALE
        values = values.permute(0, 3, 1, 2)
        for block in self.blocks:
            values = block(values, crops.shape[1])
        # Pooled in this order, the gradient keeps the fast channels-last layout.
        pooled = values.permute(0, 2, 3, 1).flatten(1, 2).float().mean(1)
        return self.meter(pooled).unflatten(0, crops.shape[:2])

    def set_meters(self, *, measures: bool) -> None:
        for meter in self.modules():
            if isinstance(meter, Meter):
                meter.measures = measures

    def exported(self) -> graph.Graph:
        blocks = [block.exported() for block in self.blocks]
        return graph.Graph(self.recipe.crop_px, blocks, self.meter.range[1])

    @torch.no_grad()
    def start_from_imagenet(self) -> None:
        from huggingface_hub import hf_hub_download
        from safetensors.torch import load_file

        known = load_file(hf_hub_download(PRETRAINED, "model.safetensors"))
        stem = self.blocks[0].layers[0]
        _copy(stem, known, "conv_stem", "bn1")
        shapes = graph.block_shapes(self.recipe.stages, self.recipe.width)
        for block, shape in zip(self.blocks[1:], shapes, strict=False):
            convs = ("pw", "dw", "pwl") if shape.hidden > shape.inputs else ("dw", "pw")
            names = [
                (f"{shape.name}.conv_{c}", f"{shape.name}.bn{n}") for n, c in enumerate(convs, 1)
            ]
            # A narrower block keeps the channels that count for most, and a wider one repeats them.
            last = known[f"{names[-1][0]}.weight"]
            uses = last.norm(dim=0).flatten() * known[f"{names[-2][1]}.weight"].abs()
            kept = uses.argsort(descending=True).repeat(2)[: shape.hidden].sort().values
            for layer, name in zip(block.layers[:-1], names, strict=False):
                _copy(layer, known, *name, kept)
            known[f"{names[-1][0]}.weight"] = last[:, kept] / kept.bincount()[kept].view(-1, 1, 1)
            _copy(block.layers[-1], known, *names[-1])
        # Filters for brightness go on seeing luma. Those for colour would see nothing in grey,
        # so they get the two motion channels in place of the two colour differences.
        red, green, blue = stem.weight.unbind(1)
        opponents = [red + green + blue, (red - green) * 0.7, (blue - (red + green) / 2) * 0.5]
        stem.weight.copy_(torch.stack(opponents, 1))


def _copy(
    layer: Layer, known: dict[str, Tensor], conv: str, norm: str, kept: Tensor | slice = _ALL
) -> None:
    layer.weight.copy_(known[f"{conv}.weight"][kept].flip(2, 3))
    for name in ("weight", "bias", "running_mean", "running_var"):
        getattr(layer.norm, name).copy_(known[f"{norm}.{name}"][kept])
