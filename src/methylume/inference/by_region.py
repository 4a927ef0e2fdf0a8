"""Each region on its own."""

from typing import NamedTuple

import numpy as np

from methylume.genome.profiles import ratio
from methylume.inference.measuring import Measured
from methylume.models.population import Population

_LEAST_CONTRAST = 0.01


class ByRegion(NamedTuple):
    """A row for each class in each covered region, or only for the class that the region marks."""

    region: np.ndarray
    label: np.ndarray
    fraction: np.ndarray
    """The class against the others, which are mixed as in the whole sample."""
    fisher_information: np.ndarray
    methylation: np.ndarray
    """Of the fragments, each weighted by its probability of being of the class."""
    fragments: np.ndarray

    @classmethod
    def none(cls) -> ByRegion:
        return cls(*np.zeros((2, 0), np.int32), *np.zeros((4, 0), np.float32))


def by_region(
    measured: Measured,
    population: Population,
    fractions: np.ndarray,
    *,
    rows: np.ndarray | None = None,
    labels: np.ndarray | None,
) -> ByRegion:
    """For the summary's `rows`, or all; and for the classes `labels`, or each region's target."""
    summary = measured.summary
    row = np.arange(len(summary.region)) if rows is None else rows
    label = population.target[summary.region[row]]
    if labels is not None:
        row, label = np.repeat(row, len(labels)), np.tile(labels, len(row))
    region, weights = summary.region[row], fractions + 1e-9
    share, mixed = population.share[region, label], (population.share[summary.region] @ weights)[row]
    rest = (mixed - weights[label] * share) / (weights.sum() - weights[label] + 1e-15)
    contrast, observed, depth = share - rest, summary.share[row], summary.depth[row] / (1 + summary.clumping)
    fraction = ratio(
        (observed - rest) * np.sign(contrast), np.where(np.abs(contrast) > _LEAST_CONTRAST, np.abs(contrast), 0)
    )
    information = depth * contrast**2 / (observed * (1 - observed) + 0.5 / (depth + 1))
    methylated, calls, fragments = by_state(measured, population.gains)
    of_state = weights[label] * np.array([(1 - share) / (1 - mixed.clip(max=1 - 1e-9)), share / mixed])
    methylated, calls = ((values[:, row] * of_state).sum(axis=0) for values in (methylated, calls))
    values = (
        fraction.clip(0, 1),
        information,
        np.where(calls >= 0.5, ratio(methylated, calls), np.nan),
        fragments[row],
    )
    return ByRegion(region.astype(np.int32), label.astype(np.int32), *np.array(values, dtype=np.float32))


def marked_probability(measured: Measured) -> np.ndarray:
    """For each piece, given its region's own share."""
    assert measured.evidence is not None
    summary, (usual, marked) = measured.summary, measured.evidence.piece_likelihood.T
    share = summary.share[np.searchsorted(summary.region, measured.evidence.pieces.region)]
    return share * marked / (usual + share * (marked - usual))


def by_state(measured: Measured, gains: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """[2, covered regions]: the methylated calls and all calls of each state. And each region's fragments."""
    summary = measured.summary
    if measured.evidence is None:
        calls, gains = np.array([1 - summary.share, summary.share]) * summary.depth, gains[summary.region]
        return calls * [~gains, gains], calls, np.full(len(gains), np.nan)
    pieces, marked = measured.evidence.pieces, marked_probability(measured)
    methylated, calls = (
        np.array(
            [np.bincount(pieces.region, pieces.weight * side * values)[summary.region] for side in (1 - marked, marked)]
        )
        for values in (pieces.methylated, pieces.cpgs)
    )
    return methylated, calls, np.bincount(pieces.region, pieces.weight)[summary.region]
