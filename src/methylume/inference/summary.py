"""All that the estimator keeps of a sample: for each region, the likelihood of its share of marked molecules."""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from scipy import special

from methylume.genome.evidence import Evidence

STEP = 1 / 6
LOGITS = STEP * np.arange(-66, 67)
"""The grid of shares, as logits."""
SHARES = special.expit(LOGITS)
LOG_SPREADS = np.log(0.004) + 1.1 * np.arange(11)
"""The grid of a prior's width: the log of its variance over (mean × (1 − mean))²."""

_RATIO_STEP = 0.5
_LOG_RATIOS = _RATIO_STEP * np.arange(-28, 29)
_MARKED = special.expit(_LOG_RATIOS)
_LOG_LIKELIHOOD = np.log(np.outer(_MARKED, SHARES) + np.outer(1 - _MARKED, 1 - SHARES))
_MAX_INFORMATION = 100
"""About a logit. A likelihood that is narrower than the grid would jump from point to point."""
_FLOOR = 1e-15
"""The product of two such is still a normal single-precision number, and so is quick."""


@dataclass(frozen=True, eq=False)
class Summary:
    region: np.ndarray
    """The regions that the sample covers."""
    histogram: np.ndarray
    """[covered regions, bins]: molecules by their log-likelihood ratio of the marked state to the usual one."""
    clumping: float = 0.0
    """For counts: how much more they scatter than independent calls would, because a molecule has several."""

    @classmethod
    def of(cls, states: Evidence) -> Summary:
        pieces, (usual, marked) = states.pieces, states.piece_log_likelihood.T
        # The regions that one long read crosses are not independent, so they share that one molecule.
        weight = (pieces.count / np.diff(pieces.first_piece))[pieces.fragment]
        place = np.clip((marked - usual - _LOG_RATIOS[0]) / _RATIO_STEP, 0, len(_LOG_RATIOS) - 1.001).astype(float)
        covered = np.bincount(pieces.region) > 0
        bins, size = (covered.cumsum() - 1)[pieces.region] * len(_LOG_RATIOS) + place.astype(int), covered.sum()
        upper = weight * (place % 1)
        histogram = np.bincount(bins, weight - upper, size * len(_LOG_RATIOS))
        histogram += np.bincount(bins + 1, upper, size * len(_LOG_RATIOS))
        return cls(np.flatnonzero(covered), histogram.reshape(size, -1))

    @staticmethod
    def binned(log_ratios: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """[rows of `weights`, bins]: histograms of molecules with these ratios."""
        nearest = np.abs(log_ratios[:, None] - _LOG_RATIOS).argmin(axis=1)
        return weights @ np.eye(len(_LOG_RATIOS))[nearest]

    @classmethod
    def of_counts(cls, region: np.ndarray, marked: np.ndarray, total: np.ndarray, clumping: float = 0.0) -> Summary:
        """Of molecules whose state is plain."""
        histogram = np.zeros((len(region), len(_LOG_RATIOS)))
        histogram[:, 0], histogram[:, -1] = total - marked, marked
        return cls(region, histogram, clumping)

    @classmethod
    def pooled(cls, parts: list[Summary]) -> Summary:
        region, row = np.unique(np.concatenate([part.region for part in parts]), return_inverse=True)
        histogram = np.zeros((len(region), len(_LOG_RATIOS)))
        np.add.at(histogram, row, np.concatenate([part.histogram for part in parts]))
        return cls(region, histogram, parts[0].clumping)

    def take(self, rows: np.ndarray) -> Summary:
        return Summary(self.region[rows], self.histogram[rows], self.clumping)

    def within(self, regions: np.ndarray) -> Summary:
        """As `Population.within`, for `regions` in rising order."""
        kept = np.isin(self.region, regions)
        return Summary(np.searchsorted(regions, self.region[kept]), self.histogram[kept], self.clumping)

    @cached_property
    def depth(self) -> np.ndarray:
        """How many molecules of plain state would tell as much."""
        return self.histogram @ (2 * _MARKED - 1) ** 2 + 1e-9

    @cached_property
    def share(self) -> np.ndarray:
        """Each region's own estimate."""
        logs, rows = self.histogram @ _LOG_LIKELIHOOD, np.arange(len(self.region))
        top = logs.argmax(axis=1).clip(1, len(SHARES) - 2)
        below, above = (logs[rows, top] - logs[rows, top + side] for side in (-1, 1))
        shift = (below - above) / np.maximum(2 * (below + above), 1e-12)  # to the top of a parabola
        return special.expit(LOGITS[top] + STEP * shift.clip(-1, 1))

    def likelihood(self) -> np.ndarray:
        """[covered regions, shares], with a largest value of 1 in each row."""
        logs = self.histogram @ _LOG_LIKELIHOOD
        share = SHARES[logs.argmax(axis=1)]
        logs -= logs.max(axis=1, keepdims=True)
        logs /= 1 + (self.depth * share * (1 - share) / _MAX_INFORMATION)[:, None]
        return np.exp(np.maximum(logs, np.log(_FLOOR)), dtype=np.float32)

    def tables(self) -> tuple[np.ndarray, np.ndarray]:
        """The likelihood averaged over priors.

        That is [covered regions, means, spreads] for the logit-normal ones, and [covered regions] for the one under
        which the share may be anything.
        """
        likelihood = self.likelihood()
        table = (likelihood @ _priors()).reshape(len(self.region), len(SHARES), len(LOG_SPREADS))
        return table, likelihood @ _ANYTHING

    def table_at(self, means: np.ndarray, spread: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """As `tables`, at only each region's own row of `means` and its one `spread`."""
        likelihood, values = self.likelihood(), np.empty(means.shape)
        priors = _priors().reshape(len(SHARES), len(SHARES), len(LOG_SPREADS))
        for index in np.unique(spread):
            rows = spread == index
            values[rows] = np.take_along_axis(likelihood[rows] @ priors[..., index].copy(), means[rows], axis=1)
        return values, likelihood @ _ANYTHING


def _anything() -> np.ndarray:
    """Half uniform in the share, and half uniform in its logit from 0.1 to 99.9%."""
    flat, wide = SHARES * (1 - SHARES), np.abs(LOGITS) < 7
    return (flat / flat.sum() + wide / wide.sum()) / 2


_ANYTHING = _anything()


@cache
def _priors() -> np.ndarray:
    """[shares, means by spreads]: logit-normal distributions, each placed so that it has its mean."""
    edges = np.concatenate([[-np.inf], LOGITS[1:] - STEP / 2, [np.inf]])[:, None]
    centres, priors = np.arange(-16, 16, 0.1), []
    for deviation in np.sqrt(np.log1p(np.exp(LOG_SPREADS))):
        mass = np.diff(special.ndtr((edges - centres) / deviation), axis=0)
        centre = np.interp(LOGITS, np.log(SHARES @ mass / ((1 - SHARES) @ mass)) + 1e-9 * centres, centres)
        priors.append(np.diff(special.ndtr((edges - centre) / deviation), axis=0))
    return np.maximum(np.stack(priors, axis=2), _FLOOR).reshape(len(SHARES), -1).astype(np.float32)
