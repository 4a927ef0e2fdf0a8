"""Each class's shares of the kinds of molecule, region by region, shrunk by empirical Bayes.

The prior is a mixture of Dirichlet distributions. Its parts are profiles that recur across regions, such as
"nearly all unmethylated, with a rare methylated molecule". A class follows one alone, or together with the
region's other classes, so that a class with few reads somewhere does not differ from the others by accident.
"""

import numpy as np
from scipy import special

from methylume.genome import contigs
from methylume.jit import kernel

_MAX_PROFILES = 10
_CELLS_A_PROFILE = 10
_CELLS_TO_LEARN_FROM = 3000
_MAX_BORROWED = 300
"""The most fragments that the other classes can be worth to a class that is like them."""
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
        self._weights = np.full((counts.shape[1], profiles, profiles), 1 / profiles)
        """For each class, the chance of each profile given the one that the other classes follow."""
        self._tied = np.full(counts.shape[1], 0.5 if counts.shape[1] > 1 else 1e-9)
        """For each class, the chance that in a region it is like the others."""
        self._membership = np.zeros((2, 0, profiles))

    def learn(self, counts: np.ndarray) -> None:
        """Improve the prior on `counts`, and decide anew which part each cell belongs to."""
        classes, kinds = counts.shape[1:]
        cells, others = counts.reshape(-1, kinds), _other_classes(counts)
        label = np.arange(len(cells)) % classes
        sample, sample_others, of_class = (
            cells[self._sample],
            others[self._sample],
            np.eye(classes)[label[self._sample]],
        )
        for _ in range(3):
            (alone, tied), theirs = self._members(sample, sample_others, label[self._sample])
            pairs = np.einsum("nc,nh,ng->chg", of_class, theirs, alone, optimize=True)
            pooled = pairs.sum(axis=0) + 0.01
            pairs += 0.02 + pooled / pooled.sum(axis=1, keepdims=True)
            self._weights = pairs / pairs.sum(axis=2, keepdims=True)
            if classes > 1:
                self._tied = (of_class.T @ tied.sum(axis=1) + 0.5) / (of_class.sum(axis=0) + 1)
            self._alpha = np.array(
                [_refit(alpha, sample, weight) for alpha, weight in zip(self._alpha, (alone + tied).T)]
            )
        self._membership, _ = self._members(cells, others, label)

    def _members(self, cells: np.ndarray, others: np.ndarray, label: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """[2, cells, profiles]: the chance of each profile, followed alone or together with the other classes.

        Also [cells, profiles]: the chance of each for the other classes.
        """
        before, tied = _log_evidence(others, self._alpha), self._tied[label, None]
        theirs = special.log_softmax(before, axis=1)
        weights = np.exp(theirs)
        for value, table in enumerate(self._weights):
            weights[label == value] = weights[label == value] @ table
        alone = np.log((1 - tied) * weights) + _log_evidence(cells, self._alpha)
        together = np.log(tied) + theirs + _log_evidence(cells + others, self._alpha) - before
        return special.softmax([alone, together], axis=(0, 2)), np.exp(theirs)

    def shares(self, counts: np.ndarray) -> np.ndarray:
        """Posterior means, [regions, classes, kinds]."""
        cells, shares = counts.reshape(-1, counts.shape[2]), 0.0
        for membership, seen in zip(self._membership, (cells, cells + _other_classes(counts))):
            weight = membership / (seen.sum(axis=1, keepdims=True) + self._alpha.sum(axis=1))
            shares = shares + weight.sum(axis=1, keepdims=True) * seen + weight @ self._alpha
        return np.reshape(shares, counts.shape)


def _other_classes(counts: np.ndarray) -> np.ndarray:
    others = np.maximum(counts.sum(axis=1, keepdims=True) - counts, 0).reshape(-1, counts.shape[2])
    return others / (1 + others.sum(axis=1, keepdims=True) / _MAX_BORROWED)


@kernel
def _log_gamma(value: float) -> float:
    """Stirling's series after four steps up: good to 1e-6, and several times as fast as the exact function."""
    shifted = value + 4
    series = (1 / 12 - 1 / (360 * shifted * shifted)) / shifted
    steps = value * (value + 1) * (value + 2) * (value + 3)
    return (shifted - 0.5) * np.log(shifted) - shifted + 0.9189385332 + series - np.log(steps)


@kernel
def _log_evidence(cells: np.ndarray, alphas: np.ndarray) -> np.ndarray:
    """[cells, alphas]: the Dirichlet-multinomial probability of each cell's counts, less their coefficient."""
    out = np.empty((len(cells), len(alphas)))
    for part in range(len(alphas)):
        concentration = constant = 0.0
        for alpha in alphas[part]:
            concentration += alpha
            constant -= _log_gamma(alpha)
        constant += _log_gamma(concentration)
        for cell in range(len(cells)):
            value, total = constant, concentration
            for kind in range(cells.shape[1]):
                value += _log_gamma(cells[cell, kind] + alphas[part, kind])
                total += cells[cell, kind]
            out[cell, part] = value - _log_gamma(total)
    return out


def _refit(alpha: np.ndarray, cells: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """A profile's mean by moments, and a step for its concentration.

    The likelihood would do for whole counts, but on the fractions of EM it inflates rare kinds.
    """
    cells, weight = cells[weight > 1e-3], weight[weight > 1e-3]
    if not len(cells):
        return alpha
    sizes = cells.sum(axis=1)
    mean = (weight / (1 + sizes / alpha.sum())) @ cells + 0.01
    # A profile that few cells follow could fit them exactly, so its concentration is held down.
    options = np.minimum(alpha.sum() * np.array([0.6, 1, 1.6]), min(_MAX_CONCENTRATION, 2 + weight @ sizes / 5))
    candidates = np.maximum(np.outer(options, mean / mean.sum()), _MIN_ALPHA)
    return candidates[np.argmax(weight @ _log_evidence(cells, candidates))]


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
