"""Each class's shares of the kinds of molecule, region by region, shrunk by empirical Bayes.

The prior is a mixture of Dirichlet distributions. Most of its parts are profiles that recur across regions, such as
"nearly all unmethylated, with a rare methylated molecule". The rest say "as the other classes are in this region",
so that a class with few reads somewhere does not differ from the others by accident.
"""

import numpy as np
from scipy import special

from methylume.genome import contigs

_MAX_PROFILES = 10
_CELLS_A_PROFILE = 10
_CELLS_TO_LEARN_FROM = 3000
_LIKE_OTHERS = np.array([30.0, 1000.0])
"""The concentrations of the parts that follow the other classes."""
_MIN_ALPHA, _MAX_CONCENTRATION = 2e-3, 1000.0


class SharePrior:
    def __init__(self, counts: np.ndarray) -> None:
        """`counts` is [regions, classes, kinds]. Profiles start as groups of cells with a like mean kind."""
        cells = counts.reshape(-1, counts.shape[2])
        seen = np.flatnonzero(cells.sum(axis=1) > 0)
        self._sample = seen[np.random.default_rng(0).permutation(len(seen))[:_CELLS_TO_LEARN_FROM]]
        shares = cells[self._sample] / cells[self._sample].sum(axis=1, keepdims=True)
        position = shares @ np.linspace(0, 1, cells.shape[1])
        profiles = int(np.clip(len(seen) // _CELLS_A_PROFILE, 2, _MAX_PROFILES))
        # Half evenly spaced and half at quantiles, so that a rare sort of cell gets a profile too.
        spaced = np.linspace(position.min(), position.max(), (profiles + 3) // 2)
        centres = np.append(spaced, np.quantile(position, np.linspace(0, 1, profiles - len(spaced) + 2)[1:-1]))
        nearness = special.softmax(-(((position - centres[:, None]) / 0.1) ** 2), axis=1)
        self._alpha = 10 * nearness @ shares + 0.02
        self._others = _LIKE_OTHERS if counts.shape[1] > 1 else _LIKE_OTHERS[:0]
        parts = profiles + len(self._others)
        self._log_weights = np.full((counts.shape[1], parts), -np.log(parts))
        self._membership = np.zeros((0, parts))

    def learn(self, counts: np.ndarray) -> None:
        """Improve the prior on `counts`, and decide anew which part each cell belongs to."""
        classes, kinds = counts.shape[1:]
        cells, others = counts.reshape(-1, kinds), _other_classes(counts)
        label = np.arange(len(cells)) % classes
        sample = cells[self._sample]
        for _ in range(2):
            membership = self._members(sample, others[self._sample], label[self._sample])
            by_class = np.zeros_like(self._log_weights)
            np.add.at(by_class, label[self._sample], membership)
            by_class += 0.05 + 2 * membership.mean(axis=0)
            self._log_weights = np.log(by_class / by_class.sum(axis=1, keepdims=True))
            self._alpha = np.array(
                [_refit(alpha, sample, weight) for alpha, weight in zip(self._alpha, membership.T)]
            )
        self._membership = self._members(cells, others, label)

    def _members(self, cells: np.ndarray, others: np.ndarray, label: np.ndarray) -> np.ndarray:
        alphas = [*self._alpha, *(concentration * others for concentration in self._others)]
        evidence = np.column_stack([_log_evidence(cells, alpha) for alpha in alphas])
        return special.softmax(evidence + self._log_weights[label], axis=1)

    def shares(self, counts: np.ndarray) -> np.ndarray:
        """Posterior means, [regions, classes, kinds]."""
        cells, profiles = counts.reshape(-1, counts.shape[2]), len(self._alpha)
        weight = self._membership / (
            cells.sum(axis=1, keepdims=True) + np.append(self._alpha.sum(axis=1), self._others)
        )
        shares = weight.sum(axis=1, keepdims=True) * cells + weight[:, :profiles] @ self._alpha
        shares += (weight[:, profiles:] @ self._others)[:, None] * _other_classes(counts)
        return shares.reshape(counts.shape)


def _other_classes(counts: np.ndarray) -> np.ndarray:
    others = np.maximum(counts.sum(axis=1, keepdims=True) - counts, 0).reshape(-1, counts.shape[2]) + 0.1
    return others / others.sum(axis=1, keepdims=True)


def _log_evidence(cells: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    total = alpha.sum(axis=-1)
    by_kind = (special.gammaln(cells + alpha) - special.gammaln(alpha)).sum(axis=1)
    return by_kind + special.gammaln(total) - special.gammaln(total + cells.sum(axis=1))


def _refit(alpha: np.ndarray, cells: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """A step for the mean (Minka's fixed point) and one for the concentration, which that alone moves too slowly."""
    cells, weight = cells[weight > 1e-3], weight[weight > 1e-3]
    if not len(cells):
        return alpha
    pull = alpha * (weight @ (special.digamma(cells + alpha) - special.digamma(alpha))) + 0.02
    # A profile that few cells follow could fit them exactly, so its concentration is held down.
    options = np.minimum(
        alpha.sum() * np.array([0.6, 1, 1.6]), min(_MAX_CONCENTRATION, 2 + 2 * weight @ cells.sum(axis=1) / 10)
    )
    candidates = [np.maximum(concentration * pull / pull.sum(), _MIN_ALPHA) for concentration in options]
    return max(candidates, key=lambda candidate: weight @ _log_evidence(cells, candidate))


def donor_discount(
    region: np.ndarray, label: np.ndarray, donor: np.ndarray, level: np.ndarray, weight: np.ndarray
) -> np.ndarray:
    """What each piece is worth as evidence about its class, given that one donor's pieces resemble each other.

    This is one over the design effect, with each class's intraclass correlation of `level` pooled over regions.
    """
    discount = np.ones(len(region))
    for rows in (np.flatnonzero(label == value) for value in np.unique(label)):
        groups, group = np.unique(contigs.pack(region[rows], donor[rows]), return_inverse=True)
        _, place = np.unique(groups >> 32, return_inverse=True)
        size, total = np.bincount(group, weight[rows]), np.bincount(group, (weight * level)[rows])
        place_size = np.bincount(place, size)
        if len(groups) == len(place_size) or size.sum() <= len(groups):
            continue
        explained = (total**2 / size).sum()
        within = max((weight * level**2)[rows].sum() - explained, 0) / (size.sum() - len(groups))
        between = (
            explained - (np.bincount(place, total) ** 2 / place_size).sum() - within * (len(groups) - len(place_size))
        )
        between = max(between, 0) / (size.sum() - (np.bincount(place, size**2) / place_size).sum())
        discount[rows] = 1 / (1 + between / (between + within + 1e-9) * (size[group] - 1))
    return discount
