"""Streams of training batches."""

from collections.abc import Iterator

import numpy as np


def shuffled(items: np.ndarray, size: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Batches of at most `size`, epoch after epoch."""
    while True:
        yield from in_parts(rng.permutation(items), size)


def in_parts(items: np.ndarray, size: int) -> list[np.ndarray]:
    """Nearly equal parts of at most `size`."""
    return np.array_split(items, min(1 + len(items) // size, len(items))) if len(items) else []


def draw_molecules(
    count: np.ndarray, most: int, most_validating: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """How many of each row's molecules train, and how many validate. A row may stand for many, and serve both."""
    count = rng.binomial(count.astype(np.int64), min(1.0, most / count.sum()))
    validating = rng.binomial(count, min(0.15, most_validating / count.sum()))
    return count - validating, validating
