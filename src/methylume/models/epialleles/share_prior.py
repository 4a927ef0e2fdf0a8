"""The prior on each class's shares of the components, learned by empirical Bayes.

For one class in one region (a `region_class`), it is a mixture of Dirichlet distributions: profiles that recur across
regions, such as "nearly all unmethylated, with a rare methylated molecule". A class follows a profile alone, or
together with the region's other classes, so that a class with few reads does not differ from them by accident.
"""

from collections.abc import Sequence

import numpy as np
from scipy import special

from methylume.jit import inlined, kernel
from methylume.learning.classifier import LabelledSample
from methylume.logarithm import log

_CONTEXTS = np.array([1 / 3, 2 / 3])
"""Profiles are learned apart for regions whose other classes are little, half and much methylated. Otherwise a class
would be shrunk, at its few markers, towards the many regions where it is merely background."""
_MAX_PROFILES = 5
_REGION_CLASSES_A_PROFILE = 10
_REGION_CLASSES_TO_LEARN_FROM = 5000
_MAX_BORROWED = 300
"""The most fragments that the other classes can be worth to a class that is like them."""
_MIN_ALPHA, _MAX_CONCENTRATION = 2e-3, 1000.0


def _level(counts: np.ndarray) -> np.ndarray:
    """The mean component, from 0 for the first to 1 for the last."""
    return (counts + 1e-9) @ np.linspace(0, 1, counts.shape[-1]) / (counts + 1e-9).sum(axis=-1)


class SharePrior:
    """Counts are [regions, classes, components] throughout."""

    def __init__(self, counts: np.ndarray) -> None:
        level, classes = _level(counts), counts.shape[1]
        seen = counts.sum(axis=2) > 0
        # The class that a region marks is no guide to the rest.
        median = np.ma.median(np.ma.array(level, mask=~seen), axis=1, keepdims=True).filled(0.5)
        self._typical = ((np.abs(level - median) < 0.25) | (classes <= 2))[..., None]
        context = np.searchsorted(_CONTEXTS, _level(self._others(counts)))
        groups = [np.flatnonzero(context == value) for value in range(len(_CONTEXTS) + 1)]
        region_classes = counts.reshape(len(context), -1)
        self._groups = [
            (rows, _Profiles(region_classes[rows], rows % classes, classes)) for rows in groups if len(rows)
        ]

    def _others(self, counts: np.ndarray) -> np.ndarray:
        typical = counts * self._typical
        others = np.maximum(typical.sum(axis=1, keepdims=True) - typical, 0).reshape(-1, counts.shape[2])
        return others / (1 + others.sum(axis=1, keepdims=True) / _MAX_BORROWED)

    def shares(self, counts: np.ndarray, learn: bool) -> np.ndarray:
        """Posterior means. With `learn`, the prior is first improved on these counts."""
        region_classes, others = counts.reshape(-1, counts.shape[2]), self._others(counts)
        shares = np.empty_like(region_classes)
        for rows, profiles in self._groups:
            alone, theirs = region_classes.take(rows, axis=0), others.take(rows, axis=0)
            if learn:
                profiles.learn(alone, theirs)
            shares[rows] = profiles.shares(alone, theirs)
        return shares.reshape(counts.shape)


class _Profiles:
    """The prior of one group of region_classes."""

    def __init__(self, region_classes: np.ndarray, label: np.ndarray, classes: int) -> None:
        seen = np.flatnonzero(region_classes.sum(axis=1) > 0)
        self._label, self._sample = label, np.random.default_rng(0).permutation(seen)[:_REGION_CLASSES_TO_LEARN_FROM]
        start = region_classes[self._sample] + 1e-9 if len(seen) else np.ones((1, region_classes.shape[1]))
        level, profiles = _level(start), int(np.clip(len(seen) // _REGION_CLASSES_A_PROFILE, 2, _MAX_PROFILES))
        # Some evenly spaced, so that a rare level gets a profile too, and the rest where most regions are.
        spaced = np.linspace(level.min(), level.max(), (profiles + 2) // 2)
        centres = np.append(spaced, np.quantile(level, np.linspace(0, 1, profiles - len(spaced) + 2)[1:-1]))
        nearness = special.softmax(-(((level - centres[:, None]) / 0.1) ** 2), axis=1)
        self._alpha = 10 * nearness @ (start / start.sum(axis=1, keepdims=True)) + 0.02
        self._weights = np.full((classes, profiles), 1 / profiles)
        self._tied = np.full(classes, 0.5 if classes > 1 else 1e-9)
        """For each class, the chance that in a region it is like the others."""
        self._membership = np.zeros((2, len(region_classes), profiles))

    def learn(self, region_classes: np.ndarray, others: np.ndarray) -> None:
        sample, label = region_classes[self._sample], self._label[self._sample]
        of_class = np.eye(len(self._tied))[label]
        for _ in range(4 if len(sample) else 0):
            alone, tied = self._members(sample, others[self._sample], label)
            by_class = of_class.T @ (alone + tied) + 0.05 + 2 * (alone + tied).mean(axis=0)
            self._weights = by_class / by_class.sum(axis=1, keepdims=True)
            if len(self._tied) > 1:
                self._tied = (of_class.T @ tied.sum(axis=1) + 0.5) / (of_class.sum(axis=0) + 1)
            self._alpha = np.array(
                [_refit(alpha, sample, weight) for alpha, weight in zip(self._alpha, (alone + tied).T)]
            )
        self._membership = self._members(region_classes, others, self._label)

    def _members(self, region_classes: np.ndarray, others: np.ndarray, label: np.ndarray) -> np.ndarray:
        """[2, region_classes, profiles]: the probability of each profile, followed alone or with the others."""
        before, tied, weights = (
            _log_evidence(others, self._alpha),
            self._tied[label, None],
            np.log(self._weights)[label],
        )
        alone = np.log1p(-tied) + weights + _log_evidence(region_classes, self._alpha)
        together = np.log(tied) + special.log_softmax(weights + before, axis=1) - before
        return special.softmax([alone, together + _log_evidence(region_classes + others, self._alpha)], axis=(0, 2))

    def shares(self, region_classes: np.ndarray, others: np.ndarray) -> np.ndarray:
        shares = np.zeros_like(region_classes)
        for membership, seen in zip(self._membership, (region_classes, region_classes + others)):
            weight = membership / (seen.sum(axis=1, keepdims=True) + self._alpha.sum(axis=1))
            shares += weight.sum(axis=1, keepdims=True) * seen + weight @ self._alpha
        return shares


@inlined
def _log_gamma(value: float) -> float:
    """Stirling's series after four steps up: good to 1e-6. Unlike `math.lgamma`, it vectorises.

    Learning the prior spends most of its time here.
    """
    shifted = value + 4
    series = (1 / 12 - 1 / (360 * shifted * shifted)) / shifted
    steps = value * (value + 1) * (value + 2) * (value + 3)
    return (shifted - 0.5) * log(shifted) - shifted + 0.9189385332 + series - log(steps)


def _log_evidence(region_classes: np.ndarray, alphas: np.ndarray) -> np.ndarray:
    """[region_classes, alphas]: the Dirichlet-multinomial probability of the counts, less their coefficient."""
    constant = special.gammaln(alphas.sum(axis=1)) - special.gammaln(alphas).sum(axis=1)
    return _log_beta(np.ascontiguousarray(region_classes.T), alphas).T + constant


@kernel
def _log_beta(counts: np.ndarray, alphas: np.ndarray) -> np.ndarray:
    """[alphas, region_classes]: the log Beta function of each alpha plus each column of `counts`."""
    out, total = np.zeros((len(alphas), counts.shape[1])), np.empty(counts.shape[1])
    for part in range(len(alphas)):
        logs, total[:] = out[part], 0
        for component in range(len(counts)):
            row, alpha = counts[component], alphas[part, component]
            for column in range(len(row)):
                logs[column] += _log_gamma(row[column] + alpha)
                total[column] += row[column] + alpha
        for column in range(len(total)):
            logs[column] -= _log_gamma(total[column])
    return out


def _refit(alpha: np.ndarray, region_classes: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """A profile's mean by moments, and a step for its concentration.

    The likelihood would do for whole counts, but on the fractions of EM it inflates rare components.
    """
    region_classes, weight = region_classes[weight > 1e-3], weight[weight > 1e-3]
    if not len(region_classes):
        return alpha
    sizes = region_classes.sum(axis=1)
    mean = (weight / (1 + sizes / alpha.sum())) @ region_classes + 0.01
    # A profile that few region_classes follow could fit them exactly, so its concentration is held down.
    options = np.minimum(alpha.sum() * np.array([0.6, 1, 1.6]), min(_MAX_CONCENTRATION, 2 + weight @ sizes / 5))
    candidates = np.maximum(np.outer(options, mean / mean.sum()), _MIN_ALPHA)
    # EM splits fragments evenly between components that are alike, so those seem never to vary. That must not hide how
    # much the balance of the two halves varies, on which a low fraction depends.
    halves = np.repeat(np.eye(2), len(alpha) // 2, axis=0)
    return candidates[
        min(
            np.argmax(weight @ _log_evidence(region_classes @ view, candidates @ view))
            for view in (np.eye(len(alpha)), halves)
        )
    ]


def donor_discount(samples: Sequence[LabelledSample], regions: int) -> np.ndarray:
    """[samples, regions]: what a piece is worth as evidence about the samples' class, since a donor's are alike.

    This is one over the design effect, with the intraclass correlation of the pieces' levels pooled over regions.
    """
    donors, donor = np.unique([sample.donor for sample in samples], return_inverse=True)
    (size, total), squares = np.zeros((2, len(donors), regions)), 0.0
    for row, pieces in zip(donor, (sample.pieces for sample in samples)):
        level = pieces.methylated / pieces.cpgs
        size[row] += np.bincount(pieces.region, pieces.weight, regions)
        total[row] += np.bincount(pieces.region, pieces.weight * level, regions)
        squares += pieces.weight @ level**2
    region_size = np.maximum(size.sum(axis=0), 1e-9)
    groups, covered = np.count_nonzero(size), np.count_nonzero(size.any(axis=0))
    if groups == covered or size.sum() <= groups:
        return np.ones((len(samples), regions))
    explained = (total**2 / np.maximum(size, 1e-9)).sum()
    within = max(squares - explained, 0) / (size.sum() - groups)
    between = explained - (total.sum(axis=0) ** 2 / region_size).sum() - within * (groups - covered)
    between = max(between, 0) / (size.sum() - (size**2 / region_size).sum())
    return 1 / (1 + between / (between + within + 1e-9) * np.maximum(size[donor] - 1, 0))
