"""95% intervals of beta distributions. They are read off a table, since SciPy takes microseconds for each."""

from collections.abc import Callable

import numpy as np
from numba.extending import overload
lazy from scipy import special

from methylume.jit import kernel

_TAIL = 0.025
_LOWEST, _HIGHEST, _STEP = -8.0, 12.0, 0.25
"""The table's logarithms of either shape."""


def interval(alpha: np.ndarray, beta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """With equal tails, and stretched to the mean of a distribution so skewed that this lies outside them."""
    mean, shrunk = alpha / (alpha + beta), np.minimum(np.exp(_HIGHEST) / (alpha + beta), 1)
    first, second = ((np.log(shrunk * shape).clip(_LOWEST) - _LOWEST) / _STEP for shape in (alpha, beta))
    lower, upper = _interpolated(first, second), -_interpolated(second, first)
    return np.minimum(1 / (1 + np.exp(-lower)), mean), np.maximum(1 / (1 + np.exp(-upper)), mean)


def _table() -> np.ndarray:
    """The logit of the lower bound, which is nearly linear in the shapes' logarithms."""
    shapes = np.exp(np.arange(_LOWEST, _HIGHEST + 2 * _STEP, _STEP))
    return special.logit(special.betaincinv(shapes[:, None], shapes, _TAIL).clip(1e-12, 1 - 1e-12))


@overload(_table)
def _table_as_a_constant() -> Callable[[], np.ndarray]:
    """It is then cached with the kernel. Importing SciPy would take a tenth of a short run."""
    table = _table()
    return lambda: table


@kernel
def _interpolated(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    table, values = _table(), np.empty(len(rows))
    for index in range(len(rows)):
        row, column = int(rows[index]), int(columns[index])
        down, across = rows[index] - row, columns[index] - column
        above = (1 - across) * table[row, column] + across * table[row, column + 1]
        below = (1 - across) * table[row + 1, column] + across * table[row + 1, column + 1]
        values[index] = (1 - down) * above + down * below
    return values
