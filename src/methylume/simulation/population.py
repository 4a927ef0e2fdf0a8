"""A simulated population of healthy donors and tumours, which differ from each other as real ones do."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from methylume.genome import ragged
from methylume.genome.reads import Reads
from methylume.genome.regions import Regions

CONTIG = "chr1"
_STRIDE = 5500  # markers that are closer would be called as one region
_USUAL, _ALTERED = 0.08, 0.8
"""The share of a molecule's CpGs that are in the tumour's state."""
_HEALTHY_ALTERED = 0.004
_SPREAD = 0.7
"""Of the log of a healthy donor's altered share: between markers, and again between donors. That is about fourfold."""


def _scatter(rng: np.random.Generator, size: int) -> np.ndarray:
    return rng.lognormal(-(_SPREAD**2) / 2, _SPREAD, size)


@dataclass(frozen=True, eq=False)
class Population:
    positions: np.ndarray
    """[markers, CpGs]"""
    rates: np.ndarray
    """[markers, kinds, CpGs]: methylation in usual and in altered molecules."""
    background: np.ndarray
    """[markers]: the mean share of altered molecules in healthy donors."""
    altered_markers: float
    altered_molecules: float = 0.9
    covered: tuple[int, int] = (4, 10)
    """The least and the most CpGs in a fragment."""

    @classmethod
    def draw(
        cls, rng: np.random.Generator, markers: int = 100, cpgs: int = 16, altered_markers: float = 0.7
    ) -> Population:
        """A third of the markers lose methylation in tumours, and the rest gain it."""
        positions = _STRIDE * np.arange(1, markers + 1)[:, None] + rng.integers(10, 24, (markers, cpgs)).cumsum(axis=1)
        rates = special.expit(special.logit([[_USUAL], [_ALTERED]]) + rng.normal(0, 0.4, (markers, 2, cpgs)))
        rates[::3] = 1 - rates[::3]
        return cls(positions, rates, _HEALTHY_ALTERED * _scatter(rng, markers), altered_markers)

    @property
    def regions(self) -> Regions:
        return Regions(pd.DataFrame({"chrom": CONTIG, "start": self.positions[:, 0], "end": self.positions[:, -1] + 2}))

    def genome(self, rng: np.random.Generator) -> np.ndarray:
        """Bases whose only CpGs are the markers'."""
        bases = rng.choice(np.frombuffer(b"ACGT", np.uint8), self.positions.max() + _STRIDE)
        bases[1:][(bases[:-1] == ord("C")) & (bases[1:] == ord("G"))] = ord("A")
        bases[self.positions], bases[self.positions + 1] = b"CG"
        return bases

    def healthy(self, rng: np.random.Generator) -> np.ndarray:
        """A new donor's share of altered molecules at each marker."""
        return np.minimum(self.background * _scatter(rng, len(self.background)), 1)

    def tumour(self, rng: np.random.Generator) -> np.ndarray:
        return np.where(
            rng.random(len(self.background)) < self.altered_markers, self.altered_molecules, self.healthy(rng)
        )

    def sample(self, rng: np.random.Generator, fraction: float, fragments: int) -> Reads:
        """A new donor, with this fraction of a new tumour."""
        return self.fragments(rng, (1 - fraction) * self.healthy(rng) + fraction * self.tumour(rng), fragments)

    def fragments(self, rng: np.random.Generator, altered: np.ndarray, number: int) -> Reads:
        """Fragments spread evenly over the markers, each altered with its marker's chance."""
        marker = np.sort(rng.integers(len(self.positions), size=number))
        return self.molecules(rng, marker, (rng.random(number) < altered[marker]).astype(int))

    def molecules(self, rng: np.random.Generator, marker: np.ndarray, kind: np.ndarray) -> Reads:
        length = rng.integers(self.covered[0], self.covered[1] + 1, len(marker))
        offsets, first = ragged.offsets_of(length), rng.integers(self.positions.shape[1] - length + 1)
        row = ragged.rows_of(offsets)
        cpg = np.arange(len(row)) + (first - offsets[:-1])[row]
        calls = rng.random(len(row)) < self.rates[marker[row], kind[row], cpg]
        return Reads.from_calls([CONTIG], np.zeros(len(marker)), offsets, self.positions[marker[row], cpg], calls)

    def log_likelihood(self, reads: Reads) -> np.ndarray:
        """[fragments, kinds], under the true rates."""
        marker, cpg = np.divmod(np.searchsorted(self.positions.ravel(), reads.positions), self.positions.shape[1])
        rates = self.rates[marker, :, cpg]
        return np.add.reduceat(np.log(np.where(reads.calls[:, None], rates, 1 - rates)), reads.offsets[:-1])
