"""Site counts of two classes, with planted regions."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from methylume.genome import ragged
from methylume.genome.regions import Regions

_SITES_A_BLOCK = 25


@dataclass(frozen=True, eq=False)
class Methylome:
    """Blocks of CpGs, dense or sparse, each with a level of its own."""

    chrom: pd.Categorical
    position: np.ndarray
    levels: np.ndarray
    """[2, sites]: normal, then tumour."""
    planted: Regions

    @classmethod
    def draw(cls, rng: np.random.Generator, sites: int, contigs: int = 1, planted_share: float = 0.02) -> Methylome:
        blocks = sites // _SITES_A_BLOCK
        contig = np.arange(blocks) * contigs // blocks
        dense = rng.random(blocks) < 0.3
        gaps = 2 + rng.exponential(np.where(dense, 15, 130)[:, None], (blocks, _SITES_A_BLOCK)).astype(np.int64)
        gaps[:, 0] += 600
        position = gaps.cumsum().reshape(gaps.shape)
        runs = ragged.run_offsets(contig)
        position -= np.repeat(position[runs[:-1], 0] - 100, np.diff(runs))[:, None]
        level = np.where(
            rng.random(blocks) < np.where(dense, 0.6, 0.1), rng.beta(2, 20, blocks), rng.beta(16, 4, blocks)
        )
        changed = rng.random(blocks) < planted_share
        shift = changed * rng.uniform(0.25, 0.6, blocks) * np.where(level < 0.5, 1, -1)
        normal = level[:, None] + rng.normal(0, 0.04, gaps.shape)
        names = np.array([f"chr{number + 1}" for number in range(contigs)])
        planted = pd.DataFrame({"chrom": names[contig], "start": position[:, 0], "end": position[:, -1] + 2})[changed]
        levels = np.clip([normal.ravel(), (normal + shift[:, None]).ravel()], 0.01, 0.99)
        chrom = pd.Categorical.from_codes(np.repeat(contig, _SITES_A_BLOCK), names)
        return cls(chrom, position.ravel(), levels, Regions(planted.reset_index(drop=True)))

    def samples(
        self, rng: np.random.Generator, replicates: int, depth: float = 20
    ) -> Iterator[tuple[str, pd.DataFrame]]:
        """Each sample's label, and its counts in DSS's layout."""
        for label, level in zip(("normal", "tumour"), self.levels):
            for _ in range(replicates):
                total = rng.poisson(depth, len(level))
                methylated = rng.binomial(total, rng.beta(15 * level, 15 * (1 - level)))
                table = pd.DataFrame({"chr": self.chrom, "pos": self.position + 1, "N": total, "X": methylated})
                yield label, table[total > 0]
