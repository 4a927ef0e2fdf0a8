"""BERT's attention on a CPU, in full precision. On reads this short, torch's can take three times as long."""

import math
from typing import Any

import numpy as np
import torch
from numba import float32

from methylume.jit import inlined, kernel
from methylume.published.methylbert.cpu.linear import Products, output
from methylume.registers import Vectors

_ROWS, _COLUMNS = 8, 32 if torch.backends.cpu.get_cpu_capability() == "AVX512" else 8
"""Of the block of a product that is summed in registers. It takes half of them."""
_load, _store, _filled, _, _plus, _times = Vectors.of(float32, _COLUMNS)
_CACHE_LINE = 64
_SERIES = tuple(np.float32(math.log(2) ** power / math.factorial(power)) for power in range(6, -1, -1))
_BIAS, _MANTISSA_BITS = 127, 23
_NEGLIGIBLE = np.float32(-60)
"""As a power of two. Much smaller weights would give subnormal products, which are slow."""


@kernel
def attend(projected: Products, heads: int) -> np.ndarray:
    """From [reads, tokens, (query, key, value) * heads * width] to [reads, tokens, heads * width]."""
    reads, tokens, units = projected.raw.shape
    out, width = np.empty((reads, tokens, units // 3), np.float32), units // 3 // heads
    queries, keys, values = _blocks(tokens, width), _blocks(tokens, width), _blocks(tokens, width)
    # The queries run along the rows, so that the softmax takes many of them at once.
    transposed, weights, sums = _blocks(width, tokens), _blocks(tokens, tokens), _blocks(tokens, width)
    scale = np.float32(width**-0.5 / math.log(2))
    for read in range(reads):
        for head in range(heads):
            for part, copy in enumerate((queries, keys, values)):
                _copy(projected, read, (part * heads + head) * width, width, copy)
            for unit in range(width):
                for token in range(tokens):
                    transposed[unit, token] = queries[token, unit] * scale
            _multiply(keys, transposed, weights, width)
            totals = _exponentiate(weights[:tokens])
            _multiply(weights.T, values, sums, tokens)
            for token in range(tokens):
                attended, total = out[read, token, head * width :], totals[token]
                for unit in range(width):
                    attended[unit] = sums[token, unit] / total
    return out


@kernel
def _blocks(rows: int, columns: int) -> np.ndarray:
    """Zeros in whole blocks, from the start of a cache line."""
    rows, columns = -(-rows // _ROWS) * _ROWS, -(-columns // _COLUMNS) * _COLUMNS
    memory = np.zeros(rows * columns + _CACHE_LINE, np.float32)
    start = -np.int64(memory.ctypes.data) % _CACHE_LINE // memory.itemsize
    return memory[start : start + rows * columns].reshape(rows, columns)


@inlined
def _copy(products: Products, read: int, first: int, units: int, out: np.ndarray) -> None:
    for token in range(products.raw.shape[1]):
        for unit in range(units):  # unsigned, or numba would test each index for a minus sign
            out[token, unit] = output(products, read, token, np.uint64(first + unit))


@inlined
def _multiply(left: np.ndarray, right: np.ndarray, out: np.ndarray, terms: int) -> None:
    """`out = left[:, :terms] @ right[:terms]`"""
    vectors, zero = right.shape[1] // _COLUMNS, _filled(np.float32(0))
    for vector in range(vectors):
        for row in range(0, len(out), _ROWS):
            upper = lower = (zero, zero, zero, zero)
            for term in range(terms):
                factor = _load(right, term * vectors + vector)
                upper, lower = _added(upper, left, row, term, factor), _added(lower, left, row + 4, term, factor)
            for offset, total in enumerate(upper + lower):
                _store(out, (row + offset) * vectors + vector, total)


@inlined
def _added(sums: Any, left: np.ndarray, row: int, term: int, factor: Any) -> Any:
    """The sums of four rows, each with one more term."""
    return (
        _plus(sums[0], _times(_filled(left[np.uint64(row), term]), factor)),
        _plus(sums[1], _times(_filled(left[np.uint64(row + 1), term]), factor)),
        _plus(sums[2], _times(_filled(left[np.uint64(row + 2), term]), factor)),
        _plus(sums[3], _times(_filled(left[np.uint64(row + 3), term]), factor)),
    )


@kernel
def _exponentiate(scores: np.ndarray) -> np.ndarray:
    """In place, 2 to the power of each score less its column's highest. Returns the columns' sums."""
    highest, sums = scores[0].copy(), np.zeros(scores.shape[1], np.float32)
    for row in range(len(scores)):
        for column in range(scores.shape[1]):
            highest[column] = max(highest[column], scores[row, column])
    for row in range(len(scores)):
        for column in range(scores.shape[1]):
            weight = _two_to_the(max(scores[row, column] - highest[column], _NEGLIGIBLE))
            scores[row, column] = weight
            sums[column] += weight
    return sums


@inlined
def _two_to_the(power: np.float32) -> np.float32:
    """The C library's takes one number at a time."""
    whole, series = np.rint(power), np.float32(0)
    for coefficient in _SERIES:
        series = series * (power - whole) + coefficient
    return series * np.int32((np.int32(whole) + _BIAS) << _MANTISSA_BITS).view(np.float32)
