"""Linear layers in three precisions. Weights are laid out for oneDNN once, and not on every call."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch.nn import functional

from methylume.jit import inlined, kernel

_USUAL_ROWS = 1200
_TINY = 1e-20


class Products(NamedTuple):
    """A layer's output, before the last step. The next kernel takes that step with `output`, which saves a pass."""

    raw: np.ndarray
    """[reads, tokens, units]"""
    lowest: np.ndarray
    step: np.ndarray
    """[reads, tokens]: the layer multiplied `(input - lowest) / step`."""
    sums: np.ndarray
    """[units]: of the weights."""
    bias: np.ndarray
    """[tokens, units]"""


Linear = Callable[[np.ndarray], Products]


@inlined
def output(products: Products, read: int, token: int, unit: int) -> np.float32:
    offset = products.lowest[read, token] * products.sums[unit] + products.bias[token, unit]
    return products.raw[read, token, unit] * products.step[read, token] + offset


def available() -> bool:
    return torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")


class FloatLinear:
    def __init__(self, weight: torch.Tensor, bias: torch.Tensor, dtype: torch.dtype = torch.float32) -> None:
        self.weight, self.bias, self.dtype = weight.to(dtype), bias.numpy(), dtype
        # Torch's own product leaves AVX-512 unused on AMD's processors. With AVX2 alone, it is the faster.
        if torch.backends.cpu.get_cpu_capability() == "AVX512":
            self.weight = torch.ops.mkldnn._reorder_linear_weight(self.weight, _USUAL_ROWS)

    def __call__(self, values: np.ndarray) -> Products:
        inputs, zeros = torch.from_numpy(values).to(self.dtype), np.zeros(values.shape[:2], np.float32)
        if self.weight.is_mkldnn:
            raw = torch.ops.mkldnn._linear_pointwise(inputs, self.weight, None, "none", [], "")
        else:
            raw = functional.linear(inputs, self.weight)
        bias = np.tile(self.bias, (values.shape[1], 1))
        return Products(raw.float().numpy(), zeros, zeros + 1, np.zeros_like(self.bias), bias)


class Int8Linear:
    """Only a read's departure from the mean of some `typical` inputs is rounded, which halves the error.

    Each unit's weights and each token's inputs have their own scale, so no read's result depends on another.
    """

    def __init__(self, weight: torch.Tensor, bias: torch.Tensor, typical: np.ndarray) -> None:
        self.mean = typical.mean(axis=0)
        self.bias = functional.linear(torch.from_numpy(self.mean), weight, bias).numpy()
        # An input that varies far more than the others would make the steps coarse. Its weights take half of that.
        variance = np.square(typical - self.mean).mean(axis=(0, 1))
        self.factors = (variance + variance.mean() + _TINY) ** -0.25
        weight = weight / torch.from_numpy(self.factors)
        # Without VNNI, two products are added in 16 bits, which larger weights would overflow.
        self.steps = weight.abs().amax(dim=1).clamp(min=_TINY) / (127 if torch.cpu._is_vnni_supported() else 63)
        levels = weight.div_(self.steps[:, None]).round_()
        self.weight = torch.ops.onednn.qlinear_prepack(levels.to(torch.int8), [_USUAL_ROWS, weight.shape[1]])
        self.sums, self.zeros = (levels.sum(dim=1) * self.steps).numpy(), torch.zeros(len(weight), dtype=torch.int64)

    def __call__(self, values: np.ndarray) -> Products:
        levels, lowest, step = _in_bytes(values, self.mean, self.factors)
        inputs, weights = (torch.from_numpy(levels), 1.0, 0), (self.weight, self.steps, self.zeros, None)
        raw = torch.ops.onednn.qlinear_pointwise(*inputs, *weights, 1.0, 0, torch.float32, "none", [], "")
        return Products(raw.numpy(), lowest, step, self.sums, self.bias)


@kernel
def _in_bytes(values: np.ndarray, mean: np.ndarray, factors: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The departures as levels from 0 to 255, and each token's lowest departure and step. Its range takes in 0."""
    reads, tokens, width = values.shape
    levels, departure = np.empty(values.shape, np.uint8), np.empty(width, np.float32)
    lowest, steps = np.empty((reads, tokens), np.float32), np.empty((reads, tokens), np.float32)
    for token in range(tokens):
        for read in range(reads):
            # The extremes of integers are found many at a time, and those of floats are not. Bits sort as sizes do.
            positive, negative = np.int32(0), np.float32(-0.0).view(np.uint32)
            for at in range(width):
                departure[at] = value = (values[read, token, at] - mean[token, at]) * factors[at]
                positive = max(positive, np.float32(value).view(np.int32))
                negative = max(negative, np.float32(value).view(np.uint32))
            low, high = np.uint32(negative).view(np.float32), np.int32(positive).view(np.float32)
            step = max(high - low, np.float32(_TINY)) / np.float32(255)
            for at in range(width):
                levels[read, token, at] = np.int32((departure[at] - low) / step + np.float32(0.5))
            lowest[read, token], steps[read, token] = low, step
    return levels, lowest, steps
