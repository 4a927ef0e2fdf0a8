"""The MethylBERT paper's simulation (Eq. 14-16): reads on a genome's CpG islands."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from methylume.errors import MethylumeError
from methylume.formats.fasta import C, G, Genome
from methylume.genome import contigs, ragged
from methylume.genome.reads import Reads
from methylume.genome.regions import Regions

LABELS = ("normal", "tumour")
_TILE = 100
_OUTSIDE = 0.5
"""The methylation of both classes outside the islands."""


def find_islands(reference: Genome, number: int) -> Regions:
    """The islands with the most CpGs: runs of 200 bp with over half G and C, and over 0.6 of the expected CpGs."""
    found = []
    for contig, (name, length) in enumerate(reference.lengths.items()):
        tiles = reference.fetch(contig, 0, (length // _TILE + 2) * _TILE).reshape(-1, _TILE)
        cpgs = np.bincount(reference.cpgs(contig) // _TILE, minlength=len(tiles))
        c, g, both = (counts[:-1] + counts[1:] for counts in ((tiles == C).sum(axis=1), (tiles == G).sum(axis=1), cpgs))
        rich = (c + g > _TILE) & (both * 2 * _TILE > 0.6 * c * g) & (both > 0)
        inside = np.append(rich, False) | np.append(False, rich)
        runs = ragged.run_offsets(inside)
        table = pd.DataFrame({"chrom": name, "start": runs[:-1] * _TILE, "end": np.minimum(runs[1:] * _TILE, length)})
        found.append(table.assign(cpgs=ragged.row_sums(cpgs, runs))[inside[runs[:-1]]])
    if (islands := pd.concat(found, ignore_index=True)).empty:
        raise MethylumeError(f"{reference.path} has no CpG island.")
    return Regions(islands.nlargest(number, "cpgs").sort_index().reset_index(drop=True).drop(columns="cpgs"))


@dataclass(frozen=True, eq=False)
class Islands:
    reference: Genome
    regions: Regions
    level: np.ndarray
    """[regions]: the tumour's methylation. The normal's is 1 less that."""
    cpg_specific: bool
    """Whether the two levels swap at every second CpG, which leaves both classes half methylated."""

    @classmethod
    def draw(
        cls, reference: Genome, regions: Regions, alpha: float, cpg_specific: bool, rng: np.random.Generator
    ) -> Islands:
        return cls(reference, regions, rng.beta(alpha, 5, len(regions)), cpg_specific)

    def _cpgs(self) -> np.ndarray:
        used = np.unique(self.regions.contig_in(self.reference.contigs)).tolist()
        return np.concatenate([contigs.pack(np.array(contig), self.reference.cpgs(contig)) for contig in used])

    def rates(self, sites: np.ndarray) -> np.ndarray:
        """[sites, classes]"""
        region = self.regions.locate(self.reference.contigs, sites)
        swapped = self.cpg_specific & (np.searchsorted(self._cpgs(), sites) % 2 == 1)
        tumour = np.where(region < 0, _OUTSIDE, np.where(swapped, 1 - self.level[region], self.level[region]))
        return np.column_stack([1 - tumour, tumour])

    def reads(self, label: int, coverage: float, length: int, rng: np.random.Generator) -> Reads:
        """Single-end reads whose middles lie in the islands, and which have a call."""
        (low, high), names = self.regions.bounds("bp"), self.reference.contigs
        region = np.repeat(np.arange(len(low)), np.ceil(coverage * (high - low) / length).astype(int))
        contig = self.regions.contig_in(names)[region]
        room = np.array(list(self.reference.lengths.values()))[contig]
        start = np.maximum(np.minimum(rng.integers(low[region], high[region]) - length // 2, room - length), 0)
        end, bottom, cpgs = np.minimum(start + length, room), rng.integers(2, size=len(start)), self._cpgs()
        first, stop = (np.searchsorted(cpgs, contigs.pack(contig, bound) - bottom) for bound in (start, end))
        sites = ragged.gather(cpgs, first, offsets := ragged.offsets_of(stop - first))
        calls = rng.random(len(sites)) < self.rates(sites)[:, label]
        reads = Reads.from_calls(names, contig, offsets, contigs.unpack(sites)[1], calls)
        reads.spans[:, 0], reads.spans[:, 1] = start, end
        return replace(reads, strand=(1 - 2 * bottom).astype(np.int8)).take(stop > first)

    def log_likelihood(self, reads: Reads) -> np.ndarray:
        """[fragments, classes], under the true levels."""
        rates = np.clip(self.rates(reads.sites), 1e-12, 1 - 1e-12)
        return np.add.reduceat(np.log(np.where(reads.calls[:, None], rates, 1 - rates)), reads.offsets[:-1])
