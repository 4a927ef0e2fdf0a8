"""A sample that is known only by its methylation in CpGs, probes or regions."""

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
import pandas as pd

from methylume.errors import MethylumeError
from methylume.genome import contigs
from methylume.genome.reads import Source
from methylume.genome.regions import Regions
from methylume.genome.sites import SiteCounts

CALLS_OF_A_LEVEL = 200.0
"""What a region's level counts for where no depth is given. How much a sample really scatters is then fitted."""


@dataclass(frozen=True, eq=False)
class Counts:
    rows: Regions
    methylated: np.ndarray
    """Where `counted` is false, a level."""
    total: np.ndarray
    """Where `counted` is false, 1 for a row that has a level."""
    counted: bool
    source: Source

    @classmethod
    def of_sites(cls, sites: SiteCounts, source: Source) -> Counts:
        contig, position = contigs.unpack(sites.sites)
        rows = pd.DataFrame({"chrom": pd.Index(sites.contigs)[contig], "start": position, "end": position + 2})
        return cls(Regions(rows), sites.methylated, sites.total, sites.counted, source)

    def as_sites(self) -> SiteCounts:
        """For rows that are single CpGs."""
        kept = self.rows.placed & (self.total > 0)
        contig, names = pd.factorize(self.rows.table["chrom"][kept])
        sites = contigs.pack(contig, self.rows.bounds("bp")[0][kept])
        summed = SiteCounts.summed(list(names), sites, self.methylated[kept], self.total[kept])
        return summed if self.counted else replace(summed, counted=False).as_levels()

    def summed(self, regions: Regions) -> np.ndarray:
        """[2, regions]: methylated calls, and all calls."""
        if not (self.rows.of_probes and regions.of_probes) and not (self.rows.placed.any() and regions.placed.any()):
            raise MethylumeError(
                f"{self.source.name} and the markers cannot be matched: one names Illumina probes, and the other "
                "places. Give --manifest, a table of the probes' positions on the same genome."
            )
        region = _holding(regions, self.rows)
        sums = np.array([np.bincount(region + 1, row, len(regions) + 1)[1:] for row in (self.methylated, self.total)])
        return sums if self.counted else sums * CALLS_OF_A_LEVEL / np.maximum(sums[1], 1)


_holding = lru_cache(8)(Regions.holding)  # a matrix's samples share their rows
