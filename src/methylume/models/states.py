"""Each region's two states of molecule: the usual one, and the one that marks a class.

The estimator sees a fragment only as its likelihood ratio between the two, and a class as its share of marked
molecules.
"""

from dataclasses import dataclass, replace

import numpy as np

from methylume.genome.evidence import ErrorRates, Evidence
from methylume.genome.pieces import Pieces
from methylume.genome.profiles import Profiles
from methylume.learning.classifier import Classifier, TrainingSet
from methylume.models.epialleles.model import Epialleles
from methylume.parallel import Compute

_CPGS = 6
"""Components are alike if a fragment of this many CpGs hardly tells them apart."""
_CLEAR_DEPARTURE = 2.0
"""About that of a methylation of 60% from one of 40%."""


@dataclass(frozen=True, eq=False)
class States:
    weights: np.ndarray
    """[regions, 2, parts]: each state as a mixture of the epiallele model's components, or of another one's classes."""
    levels: np.ndarray
    """[regions, 2]: each state's methylation."""
    of_components: np.ndarray
    """[1]: which sort of parts they are."""

    @property
    def gains(self) -> np.ndarray:
        return self.levels[:, 1] > self.levels[:, 0]

    def with_levels(self, methylated: np.ndarray, calls: np.ndarray) -> States:
        """As the references' molecules of each state showed them, in [2, regions] calls. No direction changes."""
        levels = (methylated.T + _CPGS * self.levels) / (calls.T + _CPGS)
        agrees = (levels[:, 1] > levels[:, 0]) == self.gains
        return replace(self, levels=np.where(agrees[:, None], levels, self.levels))

    def without_usual(self, share: np.ndarray) -> States:
        """For marked states of which, region by region, this share are usual molecules."""
        weights, levels, share = self.weights.copy(), self.levels.copy(), share[:, None]
        weights[:, 1] = (weights[:, 1] - share * weights[:, 0]) / (1 - share)
        levels[:, 1:] = ((levels[:, 1:] - share * levels[:, :1]) / (1 - share)).clip(0.01, 0.99)
        return replace(self, weights=weights, levels=levels)

    def score(self, classifier: Classifier, pieces: Pieces, errors: ErrorRates, compute: Compute) -> Evidence:
        """The evidence with the usual and the marked state as its two classes."""
        if self.of_components:
            components = classifier.rough()
            assert isinstance(components, Epialleles)
            return replace(components, shares=self.weights).score(pieces, errors, compute)
        evidence = classifier.score(pieces, errors, compute)
        mixed = np.einsum("pc,psc->ps", evidence.piece_likelihood, self.weights[pieces.region])
        top = evidence.piece_log_likelihood.max(axis=1, keepdims=True)
        return evidence.with_columns(np.log(np.maximum(mixed, 1e-6 * mixed.max(axis=1, keepdims=True))) + top)


def of_epialleles(model: Epialleles, normal: np.ndarray) -> tuple[States, np.ndarray]:
    """The states, and [regions, classes] shares of marked molecules. `normal` says which classes are not cancer.

    The marked components are those that the most unusual class has more of than the normal classes. Where no class
    differs, they are the opposite of the usual ones, since a new tumour may alter what the references did not.
    """
    shares, regions = model.shares.astype(float), np.arange(len(model.shares))
    likeness, usual = _likeness(model), np.median(shares[:, normal], axis=1)
    usual /= usual.sum(axis=1, keepdims=True)
    seen = np.einsum("rkl,rl->rk", likeness, usual)
    departure = np.abs(np.einsum("rkl,rcl->rck", likeness, shares) - seen[:, None]).sum(axis=2)
    target = shares[regions, departure.argmax(axis=1)]
    opposite = (1 - seen) ** 4 + 1e-12
    opposite /= opposite.sum(axis=1, keepdims=True)
    # In a study without one clear marker, the opposite would outweigh the little that does tell the classes apart.
    blend = 0.1 * np.clip(departure.max() / _CLEAR_DEPARTURE, 0.1, 1) ** 2
    enrichment = np.einsum("rkl,rl->rk", likeness, (1 - blend) * target + blend * opposite) / seen
    marked = enrichment > np.clip(1, enrichment.min(axis=1), enrichment.max(axis=1) - 1e-9)[:, None]
    weights = np.stack([usual * ~marked, (target + blend / 5 * opposite) * marked], axis=1) + 1e-9
    weights /= weights.sum(axis=2, keepdims=True)
    levels = np.einsum("rsk,rk->rs", weights, model.rates[len(model.sites) :])
    states = States(weights.astype(np.float32), levels, np.array([True]))
    return states, np.einsum("rck,rk->rc", shares, marked)


def _likeness(model: Epialleles) -> np.ndarray:
    """[regions, components, components]: the Bhattacharyya coefficient of their fragments."""
    regions, components = len(model.shares), model.shares.shape[2]
    region = np.append(model.sites >> 32, np.arange(regions))
    angle, logs = np.arcsin(np.sqrt(model.rates.clip(0, 1))), np.zeros((regions, components, components))
    for one in range(components):
        for other in range(one):
            overlap = np.log(np.maximum(np.cos(angle[:, one] - angle[:, other]), 1e-3))
            logs[:, one, other] = logs[:, other, one] = np.bincount(region, overlap) / np.bincount(region)
    return np.exp(_CPGS * logs)


def of_classes(profiles: Profiles, normal: np.ndarray) -> States:
    """For any other classifier: the class that each region marks, against the normal ones."""
    target = profiles.target
    if len(normal) == 2 and not normal.all():
        target = np.full(len(target), normal.argmin())
    marked = np.eye(len(normal))[target]
    usual = (normal + 1e-6) * (1 - marked)
    weights = np.stack([usual / usual.sum(axis=1, keepdims=True), marked], axis=1)
    return States(
        weights, np.einsum("rsc,rc->rs", weights, np.nan_to_num(profiles.methylation, nan=0.5)), np.array([False])
    )


def learn(classifier: Classifier, training: TrainingSet, normal: np.ndarray, compute: Compute) -> States:
    if isinstance(classifier, Epialleles):
        return of_epialleles(classifier, normal)[0]
    # A class with 40% of usual molecules is never less than 0.4 times as likely as the usual state. So the lowest
    # likelihood ratios of a region give that share.
    states, pieces = of_classes(training.profiles(), normal), training.pieces().thinned()
    usual, marked = states.score(classifier, pieces, ErrorRates(), compute).piece_log_likelihood.T
    order, fragments = (
        np.lexsort((marked - usual, pieces.region)),
        np.bincount(pieces.region, pieces.count, training.regions),
    )
    lowest = np.searchsorted(pieces.count[order].cumsum(), fragments.cumsum() - 0.95 * fragments).clip(
        0, len(order) - 1
    )
    return states.without_usual(np.where(fragments > 0, np.exp(np.minimum(marked - usual, -0.1))[order[lowest]], 0))
