"""Whether any mixture of the classes explains a sample, and a class for what none does.

Both ask how much better each fragment is predicted once its region may also hold molecules of any plain methylation
level, in shares learned from the region's other fragments.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from methylume.deconvolution import mixture
from methylume.genome.evidence import Evidence
from methylume.genome.pieces import Pieces

_LEVELS = np.array([0.03, 0.2, 0.5, 0.8, 0.97])
_MAX_LOG_RATIO = 8.0
"""So that a few very long or odd fragments cannot decide."""
_MAX_PIECES = 100_000
_MARGIN = 1.4
"""How far past the references' own misfit a sample may go."""


class Misfit(NamedTuple):
    """The gain in log-likelihood per fragment."""

    mean: float
    error: float

    def exceeds(self, usual: float, slack: float) -> bool:
        return self.mean > _MARGIN * usual + slack + 3 * self.error


def _level_log_likelihood(pieces: Pieces) -> np.ndarray:
    return np.outer(pieces.methylated, np.log(_LEVELS)) + np.outer(
        pieces.cpgs - pieces.methylated, np.log1p(-_LEVELS)
    )


def _members(region: np.ndarray, weight: np.ndarray) -> sparse.csr_array:
    return sparse.csr_array((weight, (region, np.arange(len(region)))))


def misfit(evidence: Evidence, fractions: np.ndarray) -> Misfit:
    pieces = evidence.pieces
    rows = np.flatnonzero(
        np.unique(pieces.region, return_inverse=True)[1] % (1 + len(pieces.region) // _MAX_PIECES) == 0
    )
    region, weight = pieces.region[rows], pieces.weight[rows]
    log_ratio = _level_log_likelihood(pieces)[rows] - evidence.log_mixture(fractions)[rows, None]
    ratios = np.exp(np.clip(np.column_stack([np.zeros(len(rows)), log_ratio]), -30, _MAX_LOG_RATIO))
    prior, members = np.append(2.0, np.full(len(_LEVELS), 0.05)), _members(region, weight)
    shares = np.tile(np.append(0.5, np.full(len(_LEVELS), 0.1)), (len(rows), 1))
    for _ in range(15):
        posterior = shares * ratios
        posterior /= (posterior @ np.ones(len(prior)))[:, None]
        shares = (members @ posterior + prior)[region] - posterior
    gain = np.log((shares * ratios).sum(axis=1) / shares.sum(axis=1))
    mean = weight @ gain / weight.sum()
    return Misfit(float(mean), float(np.sqrt(weight @ (gain - mean) ** 2) / weight.sum()))


def with_unknown(evidence: Evidence, adapt: bool) -> Evidence:
    """The evidence with one more class, which has every level alike unless it may `adapt` to each region.

    Left free in a sample that fits, it would take the place of whichever class varies most between donors.
    """
    pieces, levels = evidence.pieces, _level_log_likelihood(evidence.pieces)
    top = levels.max(axis=1)
    likelihood, members = np.exp(levels - top[:, None]), _members(pieces.region, pieces.weight)
    shares, fractions = np.full(levels.shape, 1 / len(_LEVELS)), None
    for _ in range(25 if adapt else 1):
        by_level = shares * likelihood
        unknown = np.log(by_level.sum(axis=1)) + top
        widened = evidence.with_columns(np.column_stack([evidence.piece_log_likelihood, unknown.astype(np.float32)]))
        if adapt:
            fractions = mixture.solve(widened.likelihood, pieces.count, fractions)
            fractions = 0.98 * fractions + 0.02 * np.eye(len(fractions))[-1]  # so that it can always grow
            posterior = by_level * (fractions[-1] * np.exp(top - widened.log_mixture(fractions)))[:, None]
            shares = (members @ posterior + 0.1)[pieces.region] - posterior
            shares /= shares.sum(axis=1, keepdims=True)
    return widened
