"""The count model: a few kinds of molecule in each region, mixed in shares that depend on the class."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import sparse, special

from methylume.classifiers import kinds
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
    """Whether kinds start as methylation levels, or as patterns that each lean to one class."""
    noise: float = 0.0
    """How far the patterns start from each other. Without any, a class's kinds stay one pattern."""
    rounds: int = 24
    local_spread: float = 0.0
    """The prior standard deviation, in logits, of how far a kind's level in one region lies from its usual one."""


SHAPES = (
    Shape("levels", pseudocalls=300, offset_spread=0.4),
    Shape("loose levels", pseudocalls=8, offset_spread=0.6),
    Shape("one level a class", pseudocalls=1000, offset_spread=0.2, levels=False, rounds=12, local_spread=2),
    Shape("one pattern a class", pseudocalls=2, offset_spread=0.8, levels=False, rounds=12),
    Shape("patterns", pseudocalls=2, offset_spread=0.8, levels=False, noise=0.15, rounds=60),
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
        rates = np.random.default_rng(seed).uniform(0.5 - shape.noise, 0.5 + shape.noise, rates.shape)
        start += 9 * (np.arange(training.classes)[:, None] % _KINDS == np.arange(_KINDS) % training.classes)
    local, region = np.zeros((training.regions, _KINDS)), sites >> 32
    by_region = sparse.csr_array((np.ones(len(sites)), (region, np.arange(len(sites)))), (len(local), len(sites)))
    shares = _ShareFit(training, pieces, start / start.sum(axis=2, keepdims=True))
    for _ in range(shape.rounds):
        posterior, _ = kinds.kind_likelihoods(
            kinds.with_errors(rates, ErrorRates()), rows, pieces.calls, pieces.offsets
        )
        shares.step(posterior)
        counts = kinds.count_calls(posterior, pieces.count, rows, pieces.calls, pieces.offsets, len(sites))
        methylated, total = counts[:, 1], counts[:, 0] + counts[:, 1]
        expected = special.expit(levels + local[region] + offsets[:, None])
        if shape.local_spread:
            local += _newton(lambda x: by_region @ x, methylated, total, expected, local, shape.local_spread**-2)
            expected = special.expit(levels + local[region] + offsets[:, None])
        offsets += _newton(lambda x: x.sum(axis=1), methylated, total, expected, offsets, shape.offset_spread**-2)
        expected = special.expit(levels + local[region] + offsets[:, None])
        if shape.levels:
            levels = np.clip(levels + _newton(lambda x: x.sum(axis=0), methylated, total, expected, 0, 5), -6, 6)
        rates = (methylated + shape.pseudocalls * expected) / (total + shape.pseudocalls)
    # A CpG that training never saw gets its region's mean rates.
    unseen = np.tile(special.expit(levels), (training.regions, 1))
    unseen = (unseen + by_region @ rates) / (1 + by_region.sum(axis=1))[:, None]
    return Epialleles(sites, np.concatenate([rates, unseen]).astype(np.float32), _stored(_purified(shares, training)))


def _newton(
    pool: Callable[[np.ndarray], np.ndarray],
    methylated: np.ndarray,
    total: np.ndarray,
    expected: np.ndarray,
    current: np.ndarray | float,
    precision: float,
) -> np.ndarray:
    """A step for the logits that `pool` gathers the counts of, under a normal prior around 0."""
    slope = pool(methylated - total * expected) - precision * current
    return np.clip(slope / (pool(total * expected * (1 - expected)) + precision), -1, 1)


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
