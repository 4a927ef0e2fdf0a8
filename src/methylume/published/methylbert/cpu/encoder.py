"""BERT's layers, with all that lies between two matrix products done in one pass, and in full precision."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from methylume.jit import inlined, kernel
from methylume.published.methylbert.cpu.attention import attend
from methylume.published.methylbert.cpu.linear import FloatLinear, Int8Linear, Linear, Products, output

_ERFC = tuple(map(np.float32, (0.0000430638, 0.0002765672, 0.0001520143, 0.0092705272, 0.0422820123, 0.0705230784, 1)))
"""This polynomial to the power of -16 is erfc within 3e-7 (Abramowitz and Stegun, 7.1.28)."""
_NO_TAIL = np.float32(8)
"""In standard deviations. Much further out, that power would overflow."""


class Layer:
    """One of a BertModel's, with its four `linear` layers in the order of `_weights`."""

    def __init__(self, layer: Any, linear: Sequence[Linear]) -> None:
        self.heads, (self.project, self.mix, self.widen, self.narrow) = layer.attention.self.num_attention_heads, linear
        self.first_norm, self.second_norm = (
            (norm.weight.detach().numpy(), norm.bias.detach().numpy(), norm.eps)
            for norm in (layer.attention.output.LayerNorm, layer.output.LayerNorm)
        )

    def __call__(self, state: np.ndarray) -> np.ndarray:
        """[reads, tokens, width]"""
        state = _add_and_normalise(self.mix(attend(self.project(state), self.heads)), state, *self.first_norm)
        return _add_and_normalise(self.narrow(_gelu(self.widen(state))), state, *self.second_norm)


def in_floats(layers: Sequence[Any], dtype: torch.dtype) -> list[Layer]:
    return [Layer(layer, [FloatLinear(*weights, dtype) for weights in _weights(layer)]) for layer in layers]


def in_int8(layers: Sequence[Any], typical: np.ndarray) -> list[Layer]:
    """`typical` is what some reads bring to the first layer. Each linear layer is made as they reach it."""
    made: list[Linear] = []

    def making(weight: torch.Tensor, bias: torch.Tensor) -> Linear:
        def make(values: np.ndarray) -> Products:
            made.append(Int8Linear(weight, bias, values))
            return made[-1](values)

        return make

    for layer in layers:
        typical = Layer(layer, [making(*weights) for weights in _weights(layer)])(typical)
    return [Layer(layer, made[4 * number : 4 * number + 4]) for number, layer in enumerate(layers)]


@torch.no_grad()
def _weights(layer: Any) -> list[tuple[torch.Tensor, torch.Tensor]]:
    """With their biases. The query, key and value are one product."""
    attention = layer.attention.self
    groups = [[attention.query, attention.key, attention.value]]
    groups += [[part.dense] for part in (layer.attention.output, layer.intermediate, layer.output)]
    return [(torch.cat([one.weight for one in group]), torch.cat([one.bias for one in group])) for group in groups]


@kernel
def _add_and_normalise(
    products: Products, state: np.ndarray, gain: np.ndarray, shift: np.ndarray, epsilon: float
) -> np.ndarray:
    """Overwrites the products."""
    reads, tokens, width = state.shape
    added = np.empty(width, np.float32)
    for read in range(reads):
        for token in range(tokens):
            total = squares = np.float32(0)
            for unit in range(width):
                added[unit] = output(products, read, token, unit) + state[read, token, unit]
                total += added[unit]
            mean = total / np.float32(width)
            for unit in range(width):
                squares += (added[unit] - mean) * (added[unit] - mean)
            scale = np.float32(1 / np.sqrt(squares / width + epsilon))
            for unit in range(width):
                products.raw[read, token, unit] = (added[unit] - mean) * scale * gain[unit] + shift[unit]
    return products.raw


@kernel
def _gelu(products: Products) -> np.ndarray:
    """Overwrites the products."""
    reads, tokens, width = products.raw.shape
    for token in range(tokens):
        for read in range(reads):
            for unit in range(width):
                value = output(products, read, token, unit)
                size = min(abs(value), _NO_TAIL)
                products.raw[read, token, unit] = max(value, np.float32(0)) - size * _normal_tail(size)
    return products.raw


@inlined
def _normal_tail(value: np.float32) -> np.float32:
    argument, series = value * np.float32(0.5**0.5), np.float32(0)
    for coefficient in _ERFC:
        series = series * argument + coefficient
    for _ in range(4):
        series *= series
    return np.float32(0.5) / series
