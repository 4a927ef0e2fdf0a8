"""Where classifiers and estimators meet."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from methylume.genome.pieces import Pieces

_MIN_RATE = 1e-3
_FLOOR = -30.0
"""No fragment rules a class out altogether."""


class ErrorRates(NamedTuple):
    """A sample's wrong calls, beyond those that the references had."""

    false_methylated: float = 0.0
    false_unmethylated: float = 0.0

    def applied_to(self, rates: np.ndarray) -> np.ndarray:
        """The rates of methylation that are seen. None is ever certain."""
        return np.clip(self.false_methylated + rates * np.float64(1 - sum(self)), _MIN_RATE, 1 - _MIN_RATE)


@dataclass(frozen=True, eq=False)
class Evidence:
    pieces: Pieces
    """The fragments' counts, the regions that they touch and their calls there."""
    piece_log_likelihood: np.ndarray
    """[pieces, classes]"""
    normalised: bool = True
    """Whether these are probabilities of the calls, and not only ratios between classes."""

    @property
    def log_likelihood(self) -> np.ndarray:
        """[fragments, classes]. Given its class, a molecule's regions are taken as independent."""
        return self.pieces.per_fragment(self.piece_log_likelihood)

    @cached_property
    def likelihood(self) -> np.ndarray:
        """[fragments, classes], with each row scaled to a largest value of 1."""
        return scaled(self.log_likelihood)

    @property
    def piece_likelihood(self) -> np.ndarray:
        return self.likelihood if len(self.pieces.region) == len(self.pieces) else scaled(self.piece_log_likelihood)

    @property
    def probabilities(self) -> np.ndarray:
        """[fragments, classes], under equal priors."""
        return self.likelihood / self.likelihood.sum(axis=1, keepdims=True)

    def log_mixture(self, fractions: np.ndarray) -> np.ndarray:
        """[pieces]: the log-likelihood of each piece under a mixture of the classes."""
        return np.log(self.piece_likelihood @ fractions) + row_max(self.piece_log_likelihood)

    def keep(self, classes: np.ndarray) -> Evidence:
        everything = np.array_equal(classes, np.arange(self.piece_log_likelihood.shape[1]))
        return self if everything else self.with_columns(self.piece_log_likelihood[:, classes])

    def with_columns(self, piece_log_likelihood: np.ndarray) -> Evidence:
        return replace(self, piece_log_likelihood=piece_log_likelihood)


def row_max(values: np.ndarray) -> np.ndarray:
    if values.shape[1] > 8:
        return values.max(axis=1)
    return np.maximum.reduce(list(values.T))  # NumPy is slow on short rows


def scaled(log_likelihood: np.ndarray) -> np.ndarray:
    values = np.subtract(log_likelihood, row_max(log_likelihood)[:, None], dtype=np.float64)
    return np.exp(np.maximum(values, _FLOOR, out=values), out=values)
