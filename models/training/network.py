"""A causal TSM-MobileNetV2 in PyTorch.

It works on crops turned by 180 degrees. PyTorch's padding on a turned picture equals TensorFlow's
`SAME` on the upright one, so the exported graph needs no padding operator.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from appliance.inference.course import FEATURES
from models import graph
from models.tflite import grid
from models.training.labels import GROUPS
from models.training.recipe import Recipe

PRETRAINED = "timm/mobilenetv2_100.ra_in1k"


class _StridedDepthwise(torch.autograd.Function):
    """oneDNN's bfloat16 gradient for this layer's input is thirty times slower than float32's."""

    @staticmethod
    def forward(context: Any, inputs: Tensor, weights: Tensor, bias: Tensor | None) -> Tensor:
        context.save_for_backward(inputs, weights)
        return functional.conv2d(inputs, weights, bias, 2, 1, 1, len(weights))

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor | None]:
        inputs, weights = context.saved_tensors
        layer = [len(weights)], [2, 2], [1, 1], [1, 1], False, [0, 0], len(weights)
        back, has_bias = torch.ops.aten.convolution_backward, context.needs_input_grad[2]
        _, for_weights, for_bias = back(gradient, inputs, weights, *layer, [False, True, has_bias])
        blank = torch.empty_like(inputs, dtype=torch.float32)
        for_inputs = back(gradient.float(), blank, weights.float(), *layer, [True, False, False])[0]
        return for_inputs.to(inputs.dtype), for_weights, for_bias


class Meter(nn.Module):
    """Notes a tensor's range, and rounds it to int8 within that range, each when asked to."""

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("limits", torch.zeros(2))
        self.measures = self.rounds = False

    def forward(self, values: Tensor) -> Tensor:
        if self.measures:
            now = torch.stack(values.detach().float().aminmax())
            self.limits.lerp_(now, 0.2 if self.limits.any() else 1.0)
        if not self.rounds:
            return values
        return torch.fake_quantize_per_tensor_affine(values, *grid(self.range), -128, 127)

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
        if self.meter.rounds:
            step = weights.detach().abs().amax((1, 2, 3), keepdim=True) / 127 + 1e-12
            weights = weights + ((weights / step).round() * step - weights).detach()
        weights, bias = weights.to(values.dtype), bias if bias is None else bias.to(values.dtype)
        groups = len(weights) if weights.shape[1] == 1 else 1
        if groups > 1 and self.stride == 2:
            values = _StridedDepthwise.apply(values, weights, bias)
        else:
            padding = weights.shape[2] // 2
            values = functional.conv2d(values, weights, bias, self.stride, padding, 1, groups)
        values = self.norm(values) if self.training else values
        return self.meter(_Relu6.apply(values) if self.relu6 else values)

    def exported(self) -> graph.Conv:
        weights, bias = (tensor.detach() for tensor in self.folded())
        upright = weights.flip(2, 3).contiguous().numpy()
        return graph.Conv(upright, bias.numpy(), self.stride, self.relu6, self.meter.range)


class _Relu6(torch.autograd.Function):
    """In place. PyTorch's own copies its input first, and memory traffic is the cost here."""

    @staticmethod
    def forward(context: Any, values: Tensor) -> Tensor:
        context.mark_dirty(values.clamp_(0, 6))
        context.save_for_backward(values)
        return values

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        return torch.ops.aten.hardtanh_backward(gradient, context.saved_tensors[0], 0, 6)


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
        for shape in graph.block_shapes(recipe.stages):
            layers = [Layer(shape.inputs, shape.hidden, 1)] if shape.hidden > shape.inputs else []
            layers.append(Layer(1, shape.hidden, 3, shape.stride))
            layers.append(Layer(shape.hidden, shape.outputs, 1, relu6=False))
            shifted = int(shape.inputs * recipe.shift_share) * shape.is_residual
            self.blocks.append(Block(layers, shape.is_residual, shifted))
        self.blocks.append(Block([Layer(shape.outputs, recipe.embedding_size, 1)]))
        self.meter = Meter()
        self.heads = nn.Linear(recipe.embedding_size + len(FEATURES), sum(map(len, GROUPS)))

    def embed(self, crops: Tensor, dtype: torch.dtype = torch.float32) -> Tensor:
        """From uint8 crops of shape (runs, samples, height, width, 3)."""
        values = (crops.flatten(0, 1).flip(1, 2).to(dtype) - 128) * graph.INPUT_SCALE
        values = values.permute(0, 3, 1, 2)
        for block in self.blocks:
            values = block(values, crops.shape[1])
        # Pooled in this order, the gradient keeps the fast channels-last layout.
        pooled = values.permute(0, 2, 3, 1).flatten(1, 2).float().mean(1)
        return self.meter(pooled).unflatten(0, crops.shape[:2])

    def read(self, embeddings: Tensor, features: Tensor) -> tuple[Tensor, ...]:
        """Logits for each group of labels."""
        logits = self.heads(torch.cat([embeddings, features], -1))
        return logits.split([len(group) for group in GROUPS], -1)

    def set_meters(self, *, measures: bool, rounds: bool) -> None:
        for meter in self.modules():
            if isinstance(meter, Meter):
                meter.measures, meter.rounds = measures, rounds

    def exported(self) -> graph.Graph:
        blocks = [block.exported() for block in self.blocks]
        return graph.Graph(self.recipe.crop_px, blocks, self.meter.range[1])

    @torch.no_grad()
    def start_from_imagenet(self) -> None:
        from huggingface_hub import hf_hub_download
        from safetensors.torch import load_file

        known = load_file(hf_hub_download(PRETRAINED, "model.safetensors"))
        names = [("conv_stem", "bn1")]
        for shape in graph.block_shapes(self.recipe.stages):
            convs = ("pw", "dw", "pwl") if shape.hidden > shape.inputs else ("dw", "pw")
            names += [
                (f"{shape.name}.conv_{c}", f"{shape.name}.bn{n}") for n, c in enumerate(convs, 1)
            ]
        layers = [layer for block in self.blocks[:-1] for layer in block.layers]
        for layer, (conv, norm) in zip(layers, names, strict=True):
            layer.weight.copy_(known[f"{conv}.weight"].flip(2, 3))
            layer.norm.load_state_dict({k: known[f"{norm}.{k}"] for k in layer.norm.state_dict()})
        # Filters for brightness go on seeing luma. Those for colour would see nothing in grey,
        # so they get the two motion channels in place of the two colour differences.
        red, green, blue = layers[0].weight.unbind(1)
        opponents = [red + green + blue, (red - green) * 0.7, (blue - (red + green) / 2) * 0.5]
        layers[0].weight.copy_(torch.stack(opponents, 1))
