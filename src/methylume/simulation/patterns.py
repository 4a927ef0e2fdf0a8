"""Two classes whose exact likelihoods are known, so that a classifier can be held against the Bayes optimum."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from methylume.genome.reads import Reads
from methylume.simulation.population import Population


@dataclass(frozen=True, eq=False)
class Scenario:
    population: Population
    shares: np.ndarray
    """[classes, kinds]"""

    @classmethod
    def of(cls, rng: np.random.Generator, rates: np.ndarray, shares: list[list[float]]) -> Scenario:
        """`rates` is [markers, kinds, CpGs]."""
        layout = Population.draw(rng, rates.shape[0], rates.shape[2])
        return cls(Population(layout.positions, rates, layout.background, 0), np.array(shares))

    @classmethod
    def which_cpgs(cls, rng: np.random.Generator, markers: int) -> Scenario:
        """Each class methylates half of a region's CpGs: the half that the other does not."""
        half = rng.permuted(np.tile(np.arange(16) % 2, (markers, 1)), axis=1)
        return cls.of(rng, np.where(np.stack([half, 1 - half], axis=1), 0.72, 0.28), [[1, 0], [0, 1]])

    @classmethod
    def which_together(cls, rng: np.random.Generator, markers: int) -> Scenario:
        """Every CpG is half methylated in both classes. Each has a pattern of its own, and that pattern's opposite."""
        pattern = rng.permuted(np.tile(np.arange(16) % 2, (markers, 2, 1)), axis=2)
        rates = np.where(np.concatenate([pattern, 1 - pattern], axis=1), 0.9, 0.1)
        return cls.of(rng, rates, [[0.5, 0, 0.5, 0], [0, 0.5, 0, 0.5]])

    def sample(self, rng: np.random.Generator, label: int, fragments: int) -> Reads:
        marker = np.sort(rng.integers(len(self.population.positions), size=fragments))
        return self.population.molecules(rng, marker, rng.choice(self.shares.shape[1], fragments, p=self.shares[label]))

    def log_likelihood(self, reads: Reads) -> np.ndarray:
        """[fragments, classes]"""
        return special.logsumexp(self.population.log_likelihood(reads)[:, None], b=self.shares, axis=2)


def parity(rng: np.random.Generator, population: Population, label: int, fragments: int, noise: float = 0.1) -> Reads:
    """A rule that no few kinds of molecule can express: each call is the parity of the two before, or its opposite."""
    reads = population.fragments(rng, population.background, fragments)
    step = np.arange(len(reads.calls)) - np.repeat(reads.offsets[:-1], reads.cpgs)
    reads.calls[:] = rng.integers(2, size=len(step))
    for index in range(2, step.max() + 1):
        at = np.flatnonzero(step == index)
        reads.calls[at] = reads.calls[at - 1] ^ reads.calls[at - 2] ^ label ^ (rng.random(len(at)) < noise)
    return reads


def parity_log_odds(reads: Reads) -> np.ndarray:
    """Of class 1 against class 0, up to a positive factor."""
    step = np.arange(len(reads.calls)) - np.repeat(reads.offsets[:-1], reads.cpgs)
    odd = reads.calls ^ np.roll(reads.calls, 1) ^ np.roll(reads.calls, 2)
    return np.add.reduceat((2.0 * odd - 1) * (step >= 2), reads.offsets[:-1])
