"""The count model: a few kinds of molecule in each region, mixed in shares that depend on the class."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import special

from methylume.classifiers import class_patterns, kinds
from methylume.classifiers.base import Labelled, TrainingSet
from methylume.classifiers.shares import SharePrior, donor_discount
from methylume.genome.evidence import ErrorRates, Evidence
from methylume.genome.pieces import Pieces
from methylume.parallel import Compute

_KINDS = 8
_LEARN_EVERY = 4
_MIN_SHARE = 1e-5


@dataclass(frozen=True)
class Shape:
    """How freely the kinds are fitted."""

    name: str
    pseudocalls: float
    """How firmly a kind's rate at a CpG is tied to its level and that CpG's offset."""
    offset_spread: float
    """The prior standard deviation, in logits, of the offset that a CpG gives all kinds."""
    levels: bool = True
    """Whether kinds start as methylation levels, or as random patterns that each lean to one class."""
    rounds: int = 24


SHAPES = (
    Shape("levels", pseudocalls=300, offset_spread=0.4),
    Shape("loose levels", pseudocalls=8, offset_spread=0.6),
    Shape("patterns", pseudocalls=2, offset_spread=0.8, levels=False, rounds=60),
)


@dataclass(frozen=True, eq=False)
class Epialleles:
    sites: np.ndarray
    rates: np.ndarray
    shares: np.ndarray
    normalised = True

    def rows(self, pieces: Pieces) -> np.ndarray:
        return kinds.find_rows(self.sites, pieces.region, pieces.offsets, pieces.positions)

    def kind_likelihoods(self, pieces: Pieces, errors: ErrorRates) -> tuple[np.ndarray, np.ndarray]:
        return kinds.kind_likelihoods(
            kinds.with_errors(self.rates, errors), self.rows(pieces), pieces.calls, pieces.offsets
        )

    def score(self, pieces: Pieces, errors: ErrorRates, compute: Compute) -> Evidence:
        likelihood, log_scale = self.kind_likelihoods(pieces, errors)
        mixed = kinds.mix(likelihood, self.shares, pieces.region)
        np.log(mixed, out=mixed)
        mixed += log_scale.astype(np.float32)[:, None]
        return Evidence(pieces, mixed)

    def rough(self) -> "Epialleles":
        return self

    def with_class(self, samples: Sequence[Labelled]) -> "Epialleles":
        training = TrainingSet([sample._replace(label=0) for sample in samples], len(self.shares), 1)
        likelihood, _ = self.kind_likelihoods(pieces := training.pieces(), ErrorRates())
        fit = _ShareFit(training, pieces, self.shares.mean(axis=1, keepdims=True, dtype=float))
        for _ in range(SHAPES[0].rounds):
            fit.step(likelihood.copy())
        return replace(self, shares=np.concatenate([self.shares, _stored(fit.shares)], axis=1))

    def arrays(self) -> dict[str, np.ndarray]:
        return {"rates": self.rates, "shares": self.shares}


class _ShareFit:
    """The half of EM that fits the shares."""

    def __init__(self, training: TrainingSet, pieces: Pieces, start: np.ndarray) -> None:
        self.shares = start
        donor = training.per_piece(pd.factorize(np.array([sample.donor for sample in training.samples]))[0])
        level = pieces.methylated / pieces.cpgs
        self.cell = pieces.region.astype(np.int64) * training.classes + training.label
        self.weight = pieces.count * donor_discount(pieces.region, training.label, donor, level, pieces.count)
        self._prior: SharePrior | None = None
        self._steps = 0

    def step(self, likelihood: np.ndarray) -> None:
        """One round, which leaves each piece's posterior over kinds in `likelihood`."""
        cells = self.shares.reshape(-1, self.shares.shape[2])
        counts = kinds.assign(likelihood, cells, self.cell, self.weight).reshape(self.shares.shape)
        if self._steps < _LEARN_EVERY:  # the prior would hold on to the starting values
            self.shares = (counts + 0.01) / (counts + 0.01).sum(axis=2, keepdims=True)
        else:
            self._prior = self._prior or SharePrior(counts)
            self.shares = self._prior.shares(counts, learn=self._steps % _LEARN_EVERY == 0)
        self._steps += 1


def fit(training: TrainingSet, shape: Shape, seed: int) -> Epialleles:
    """Expectation-maximisation for all regions at once."""
    pieces = training.pieces()
    sites = pieces.sites()
    rows = kinds.find_rows(sites, pieces.region, pieces.offsets, pieces.positions)
    levels, offsets = np.linspace(-4, 4, _KINDS), np.zeros(len(sites))
    start = np.ones((training.regions, training.classes, _KINDS))
    rates = special.expit(levels + offsets[:, None])
    if not shape.levels:
        levels = np.zeros(_KINDS)
        rates = np.random.default_rng(seed).uniform(0.35, 0.65, rates.shape)
        start += 9 * (np.arange(training.classes)[:, None] % _KINDS == np.arange(_KINDS) % training.classes)
    shares = _ShareFit(training, pieces, start / start.sum(axis=2, keepdims=True))
    for _ in range(shape.rounds):
        posterior, _ = kinds.kind_likelihoods(
            kinds.with_errors(rates, ErrorRates()), rows, pieces.calls, pieces.offsets
        )
        shares.step(posterior)
        counts = kinds.count_calls(posterior, pieces.count, rows, pieces.calls, pieces.offsets, len(sites))
        methylated, total = counts[:, 1], counts[:, 0] + counts[:, 1]
        expected = special.expit(levels + offsets[:, None])
        residual, information = methylated - total * expected, total * expected * (1 - expected)
        precision = shape.offset_spread**-2
        offsets += np.clip((residual.sum(axis=1) - precision * offsets) / (information.sum(axis=1) + precision), -1, 1)
        expected = special.expit(levels + offsets[:, None])
        if shape.levels:
            step = (methylated - total * expected).sum(axis=0) / ((total * expected * (1 - expected)).sum(axis=0) + 5)
            levels = np.clip(levels + np.clip(step, -1, 1), -6, 6)
        rates = (methylated + shape.pseudocalls * expected) / (total + shape.pseudocalls)
    return _finished(training, sites, rates, levels, shares)


def can_be_patterns(training: TrainingSet) -> bool:
    return training.classes <= _KINDS and all(sample.purity == 1 for sample in training.samples)


def fit_patterns(training: TrainingSet) -> Epialleles:
    """One kind for each class. The kinds left over are plain levels, for the odd molecule and for controls."""
    pieces, classes = training.pieces(), training.classes
    sites = pieces.sites()
    rows = kinds.find_rows(sites, pieces.region, pieces.offsets, pieces.positions)
    own = np.eye(_KINDS, dtype=np.float32)[training.label]
    counts = kinds.count_calls(own, pieces.count, rows, pieces.calls, pieces.offsets, len(sites))[..., :classes]
    levels = np.append(np.zeros(classes), np.linspace(-3, 3, _KINDS - classes))
    rates = np.tile(special.expit(levels), (len(sites), 1))
    rates[:, :classes] = class_patterns.rates(sites >> 32, counts[:, 1].astype(float), counts.sum(axis=1, dtype=float))
    start = np.tile(np.eye(classes, _KINDS) + 1e-3, (training.regions, 1, 1))
    shares = _ShareFit(training, pieces, start / start.sum(axis=2, keepdims=True))
    likelihood, _ = kinds.kind_likelihoods(kinds.with_errors(rates, ErrorRates()), rows, pieces.calls, pieces.offsets)
    for _ in range(_LEARN_EVERY):
        shares.step(likelihood.copy())
    return _finished(training, sites, rates, levels, shares)


def _finished(
    training: TrainingSet, sites: np.ndarray, rates: np.ndarray, levels: np.ndarray, shares: _ShareFit
) -> Epialleles:
    """A CpG that training never saw gets its region's mean rates."""
    unseen = np.tile(special.expit(levels), (training.regions, 1))
    np.add.at(unseen, sites >> 32, rates)
    unseen /= 1 + np.bincount(sites >> 32, minlength=training.regions)[:, None]
    return Epialleles(sites, np.concatenate([rates, unseen]).astype(np.float32), _stored(_purified(shares, training)))


def _purified(fit: _ShareFit, training: TrainingSet) -> np.ndarray:
    """Take the normal molecules out of impure classes. Shares mix linearly, so this is a subtraction."""
    if training.normal is None or (training.purity == 1).all():
        return fit.shares
    cells = training.regions * training.classes
    weighted, total = (
        np.bincount(fit.cell, fit.weight * x, cells).reshape(-1, training.classes) for x in (training.purity, 1)
    )
    purity = ((weighted + training.class_purity) / (total + 1))[:, :, None]
    return (fit.shares - (1 - purity) * fit.shares[:, [training.normal]]) / purity


def _stored(shares: np.ndarray) -> np.ndarray:
    shares = np.maximum(shares, _MIN_SHARE)
    return (shares / shares.sum(axis=2, keepdims=True)).astype(np.float32)
