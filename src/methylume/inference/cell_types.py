"""Intervals and tests for the shares of the normal types, and of groups of them.

A share is uncertain by the sample's depth, by how donors differ region by region, and by what moves all of a type's
markers at once: how strongly this donor's cells show them, and how much they read as a related type. All of these
depend on the share itself, so distances are measured in standard errors along the way.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from methylume.inference import problem as parameter
from methylume.inference.likelihood import derivatives, evaluate
from methylume.inference.optimiser import Point
from methylume.inference.problem import Problem
from methylume.models.population import STRENGTH_DEVIATION

_GRID = np.sin(np.linspace(0, np.pi / 2, 400)) ** 2
_DEGREES_OF_FREEDOM = 4
"""Of what moves all markers at once. It is usually small, and now and then large."""


class Shares(NamedTuple):
    """One value for each group in each field; NaN where an estimator gives none."""

    fraction: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    p_value: np.ndarray
    detection_limit: np.ndarray
    fisher_information: np.ndarray

    @classmethod
    def bare(cls, fractions: np.ndarray) -> Shares:
        return cls(fractions, *np.full((5, len(fractions)), np.nan))


def shares_of(problem: Problem, point: Point, groups: np.ndarray, cross_assignment: np.ndarray) -> Shares:
    """`groups` is [groups, types], and says which types each has. Shares are of the types that are in any."""
    if len(groups) == 1:
        return Shares(*np.array([[1.0], [1], [1], [0], [0], [np.inf]]))
    weights, counted = point.parameters[parameter.TYPES :][: groups.shape[1]], groups.any(axis=0)
    weights = np.where(weights < 1e-8, 0, weights)
    total, mixture = weights @ counted + 1e-12, evaluate(problem, point.fraction, point.parameters)
    share = groups @ weights / total
    inside, outside = (
        (weights + 1e-9) * side / (side @ (weights + 1e-9))[:, None] for side in (groups, ~groups & counted)
    )
    at_estimate = _variances(problem, point, weights, (groups - share[:, None] * counted) / total, groups)
    # How the variance changes with the share is taken from the group's information while all else is fixed.
    nodes = np.column_stack(
        [0 * share, share / 3, share, share + 0.01 * (1 - share), share + 0.1 * (1 - share), 1 + 0 * share]
    )
    trusted, along = mixture.of_bands / mixture.likelihood, np.empty(nodes.shape)
    contrast, per_molecule = ((inside - outside) @ problem.share) ** 2, 1 / problem.depth + mixture.healthy.clumping
    for column, node in enumerate(nodes.T[..., None]):
        mixed = total * (node * inside + (1 - node) * outside) + weights * ~counted
        mean = mixed @ problem.share
        variance = (
            np.exp(point.parameters[parameter.SPREAD]) * mixed**2 @ problem.variance + mean * (1 - mean) * per_molecule
        )
        along[:, column] = 1 / (contrast / variance @ trusted + 1e-12)
    sampling = np.array([np.interp(_GRID, *pair) for pair in zip(nodes, along * (at_estimate / along[:, 2])[:, None])])
    of_donor = (
        np.outer((inside**2 @ cross_assignment * ~groups).sum(axis=1), _GRID**2)
        + np.outer((outside**2 @ cross_assignment * groups).sum(axis=1), (1 - _GRID) ** 2)
        + np.outer((inside**2 + outside**2).sum(axis=1), (STRENGTH_DEVIATION * _GRID * (1 - _GRID)) ** 2)
    )
    lower, upper, p_value, limit = _inferred(share, sampling, of_donor)
    return Shares(share, lower, upper, p_value, limit, 1 / at_estimate)


def _variances(
    problem: Problem, point: Point, weights: np.ndarray, slopes: np.ndarray, groups: np.ndarray
) -> np.ndarray:
    """Of functions of the weights that have these `slopes`, while all else that moves the mean is free."""
    block = slice(parameter.SHIFT_OF_LOSSES, parameter.TYPES + len(weights))
    mixture = evaluate(problem, point.fraction, point.parameters)
    gradient, information = derivatives(problem, point.fraction, point.parameters, mixture)
    gradient, information, others = gradient[block], information[block, block], parameter.TYPES - block.start
    is_type = np.arange(len(gradient)) >= others
    # A type at 0 still widens the others' intervals if the data hardly push it there.
    free = (gradient**2 < information.diagonal() / 4) | np.append(np.ones(others, bool), weights > 0)
    if (free & is_type).sum() < 2:
        free[:] = True
    information = information + np.outer(is_type, is_type) * 1e3 * (
        1 + information.diagonal()[is_type].max()
    )  # the sum
    information += np.diag(1e-12 * information.diagonal() + 1)
    variances = []
    for slope, members in zip(np.pad(slopes, [(0, 0), (others, 0)]), np.pad(groups, [(0, 0), (others, 0)])):
        moving = free | members
        variances.append(slope[moving] @ np.linalg.solve(information[np.ix_(moving, moving)], slope[moving]))
    return np.maximum(variances, 1e-14)


def _inferred(share: np.ndarray, sampling: np.ndarray, of_donor: np.ndarray) -> tuple[np.ndarray, ...]:
    """Intervals, p-values against 0 and limits of detection, from the variances at each share of the grid."""
    deviation, rows = np.sqrt(sampling + of_donor), np.arange(len(share))
    distance = np.pad(np.cumsum(2 * np.diff(_GRID) / (deviation[:, 1:] + deviation[:, :-1]), axis=1), [(0, 0), (1, 0)])
    here = np.array([np.interp(value, _GRID, row) for value, row in zip(share, distance)])
    freedom = _DEGREES_OF_FREEDOM / np.maximum(of_donor / deviation**2, 0.05) ** 2
    reach = special.stdtrit(freedom[rows, np.searchsorted(_GRID, share).clip(max=len(_GRID) - 1)], 0.975)
    wanted = np.column_stack([here - reach, here + reach, special.stdtrit(freedom[:, 0], 0.95) + 1.645])
    lower, upper, limit = np.array([np.interp(values, row, _GRID) for values, row in zip(wanted, distance)]).T
    return lower, upper, np.where(share > 0, special.stdtr(freedom[:, 0], -here), 1.0), limit
