"""The E step of the epiallele model.

Most of a region's pieces have the same calls as some other, so the work on calls is done once for each pattern.
"""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from methylume.genome import ragged
from methylume.genome.pieces import Pieces
from methylume.jit import inlined, kernel
from methylume.learning.classifier import TrainingSet
from methylume.models.epialleles import components
from methylume.models.epialleles.vectors import COMPONENTS, filled, load, plus, store, times, total


class Pooled(NamedTuple):
    """The references' pieces, region by region, as `expect` reads them. Pieces with the same calls share a pattern."""

    sites: np.ndarray
    first_pattern: np.ndarray
    """[regions + 1]"""
    offsets: np.ndarray
    """[patterns + 1]: into the cells."""
    cells: np.ndarray
    """Twice each call's row, plus the call."""
    first_piece: np.ndarray
    """[regions + 1]"""
    pattern: np.ndarray
    """[pieces], like all that follow."""
    label: np.ndarray
    copies: np.ndarray
    weight: np.ndarray
    """The copies, less what one donor's pieces have in common."""


def pool(training: TrainingSet, discounts: np.ndarray) -> Pooled:
    """`discounts` is [samples, regions], as `donor_discount` gives them."""
    apart = [sample.pieces.apart() for sample in training.samples]
    pattern, of_patterns = _patterns(apart, training.regions)
    region = np.concatenate([pieces.region for pieces in apart])
    first_piece, order = _first_of_each(region, training.regions), np.argsort(region, kind="stable")
    del region
    pattern = pattern.take(order)
    labels = np.array([sample.label for sample in training.samples], np.int16)
    weights = ((one.count * discount[one.region]).astype(np.float32) for one, discount in zip(apart, discounts))
    return Pooled(
        *of_patterns,
        first_piece,
        pattern,
        np.repeat(labels, [len(pieces) for pieces in apart]).take(order),
        np.concatenate([pieces.count for pieces in apart], dtype=np.float32).take(order),
        np.concatenate(list(weights)).take(order),
    )


def _patterns(
    apart: list[Pieces], regions: int
) -> tuple[np.ndarray, tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]]:
    """Each piece's pattern, and the fields of `Pooled` that describe the patterns."""
    pattern, _ = pd.factorize(np.concatenate([pieces.digests() for pieces in apart]), size_hint=1 << 16)
    pattern = pattern.astype(np.int32)
    # Patterns are numbered as they first come, so those places are in the order of the patterns.
    is_first = np.diff(np.maximum.accumulate(pattern), prepend=np.int32(-1)) > 0
    firsts = np.split(is_first, np.cumsum([len(pieces) for pieces in apart])[:-1])
    sites = np.unique(np.concatenate([pieces.sites for pieces in apart]))
    parts = []
    for pieces, first in zip(apart, firsts):
        new = pieces.take(np.flatnonzero(first))
        rows = components.find_rows(sites, new.region, new.offsets, new.positions)
        parts.append((new.region, new.cpgs, 2 * rows + new.calls))
    region, size, cells = map(np.concatenate, zip(*parts))
    del parts
    order = np.lexsort((size, region))  # by size, the processor can foresee the ends of their loops
    offsets = ragged.offsets_of(size[order])
    cells = ragged.gather(cells, ragged.offsets_of(size)[order], offsets).view(np.uint32)
    return np.argsort(order).astype(np.int32)[pattern], (sites, _first_of_each(region, regions), offsets, cells)


def _first_of_each(region: np.ndarray, regions: int) -> np.ndarray:
    return ragged.offsets_of(np.bincount(region, minlength=regions))


@inlined
def _add(table: np.ndarray, row: int, vector: Any) -> None:
    store(table, row, plus(load(table, row), vector))


@kernel
def expect(probabilities: np.ndarray, shares: np.ndarray, pooled: Pooled) -> tuple[np.ndarray, np.ndarray]:
    """The E step: the pieces' posteriors over the components, summed as molecules and as calls.

    The sums have the shapes of `shares` and of `probabilities`.
    """
    _, first_pattern, offsets, cells, first_piece, pattern, label, copies, weight = pooled
    molecules, calls, most = np.zeros(shares.shape), np.zeros(probabilities.shape), 0
    for region in range(len(shares)):
        most = max(most, first_pattern[region + 1] - first_pattern[region])
    likelihood, posteriors = np.empty((most, COMPONENTS)), np.empty((most, COMPONENTS))
    for region in range(len(shares)):
        first, stop = first_pattern[region], first_pattern[region + 1]
        for row in range(first, stop):
            product = filled(1.0)
            for start in range(offsets[row], offsets[row + 1], 32):  # rescaled before anything can underflow
                for call in range(start, min(start + 32, offsets[row + 1])):
                    product = times(product, load(probabilities, cells[np.uint64(call)]))
                product = plus(times(product, filled(1 / total(product))), filled(1e-100))
            store(likelihood, row - first, product)
            store(posteriors, row - first, filled(0.0))
        for piece in range(np.uint64(first_piece[region]), np.uint64(first_piece[region + 1])):
            row, region_class = pattern[piece] - first, region * shares.shape[1] + label[piece]
            joint = times(load(likelihood, row), load(shares, region_class))
            inverse = 1 / total(joint)
            _add(molecules, region_class, times(joint, filled(weight[piece] * inverse)))
            _add(posteriors, row, times(joint, filled(copies[piece] * inverse)))
        for row in range(first, stop):
            posterior = load(posteriors, row - first)
            for call in range(offsets[row], offsets[row + 1]):
                _add(calls, cells[np.uint64(call)], posterior)
    return molecules, calls
