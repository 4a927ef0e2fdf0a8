"""A simulated genome whose methylation follows its sequence."""

from typing import NamedTuple

import numpy as np
from scipy import special

from methylume.genome.sites import SiteCounts
from methylume.simulation.population import CONTIG

_TILE = 2000


class SequenceMethylome(NamedTuple):
    genome: np.ndarray
    counts: SiteCounts
    chance: np.ndarray
    """[sites]: of being methylated."""

    @classmethod
    def draw(cls, rng: np.random.Generator, length: int) -> SequenceMethylome:
        """Each tile has its own share of G and C, and of CpGs kept. Both lower methylation."""
        rich, kept = rng.normal(size=(2, -(-length // _TILE))).repeat(_TILE, axis=1)[:, :length]
        strong = rng.random(length) < special.expit(0.3 * rich - 0.3)
        genome = np.frombuffer(b"ATCG", np.uint8)[2 * strong + rng.integers(2, size=length)]
        cpgs = np.flatnonzero((genome[:-1] == ord("C")) & (genome[1:] == ord("G")))
        lost = rng.random(len(cpgs)) > special.expit(0.7 * kept[cpgs] - 2)
        genome[cpgs[lost]], cpgs = ord("T"), cpgs[~lost]
        chance, total = special.expit(2 - 2 * rich[cpgs] - kept[cpgs]), 1 + rng.poisson(20, len(cpgs))
        methylated = rng.binomial(total, np.where(rng.random(len(cpgs)) < chance, 0.9, 0.05))
        return cls(genome, SiteCounts.summed([CONTIG], cpgs, methylated, total), chance)
