"""What is known around each CpG: the sequence, and the neighbours' reads. All of it is alike on both strands."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from methylume.formats import words
from methylume.formats.fasta import C, G, Genome, N, cpgs_in
from methylume.genome import bases, contigs, ragged
from methylume.genome.sites import SiteCounts, pair_strands
from methylume.jit import kernel
from methylume.sites import composition
from methylume.sites.imputation.smoothing import FADED, SCALES, weighted_sums

_DENSITY_SCALES = 6
_GC_RADII = np.array([10, 50, 250])
_FLANK_STEPS = (1, 2, 3)
_LEVELLING_DEPTH = 6
"""CpGs differ from each other, so one deep neighbour tells less than several shallow ones."""
_PRIOR_READS = 0.3
"""At the sample's mean level. They settle what the neighbours' mean is where there are none."""


class Cpgs(NamedTuple):
    """Some CpGs, in the genome's order."""

    sites: np.ndarray
    methylated: np.ndarray
    total: np.ndarray
    sequence: np.ndarray
    """[sites, features]: CpG densities, shares of G and C, and the flanking bases."""

    def take(self, rows: np.ndarray) -> Cpgs:
        return Cpgs(*(values[rows] for values in self))

    @classmethod
    def joined(cls, parts: Sequence[Cpgs]) -> Cpgs:
        return cls(*map(np.concatenate, zip(*parts)))


class Neighbours(NamedTuple):
    """[sites, scales] each."""

    level: np.ndarray
    reads: np.ndarray


@dataclass(frozen=True, eq=False)
class Methylome:
    """A sample's counts on its genome."""

    reference: Genome
    counts: SiteCounts
    """With the genome's numbers for contigs."""

    @cached_property
    def mean_level(self) -> float:
        return float((self.counts.methylated.sum(dtype=float) + 0.5) / (self.counts.total.sum(dtype=float) + 1))

    def blocks(self, length: int) -> np.ndarray:
        """[blocks, 2]: packed bounds that cover every contig on which the table has a row."""
        found = []
        for name, counts in self.counts.by_contig():
            start = counts.sites[0] >> 32 << 32
            edges = np.arange(start, end := max(start + self.reference.lengths[name], counts.sites[-1] + 1), length)
            found.append(np.column_stack([edges, np.append(edges[1:], end)]))
        return np.concatenate(found)

    def cpgs(self, first: int, stop: int) -> Cpgs:
        """Those of the FASTA between two packed bounds, and the table's where the FASTA has N."""
        margin, (contig, start) = FADED * SCALES[_DENSITY_SCALES - 1], contigs.unpack(np.array(first))
        text = self.reference.fetch(int(contig), int(start) - margin, int(start) + stop - first + margin)
        listed = self.counts.take(slice(*np.searchsorted(self.counts.sites, [first - margin, stop + margin])))
        places = listed.sites - (first - margin)
        unknown = text[places] == N
        places[unknown] = pair_strands(places[unknown])  # without bases, the reader leaves a CpG's strands apart
        at = cpgs_in(text).astype(np.int64)
        if unknown.any():
            at = np.union1d(at, places[unknown])
        inside, row = slice(*np.searchsorted(at, [margin, len(text) - margin])), np.searchsorted(at, places)
        methylated, total = (
            np.bincount(row, values, len(at) + 1)[inside] for values in (listed.methylated, listed.total)
        )
        density = weighted_sums(at, np.ones(len(at)), at := at[inside], 0, 0)[:, :_DENSITY_SCALES]
        flanks = [composition.flank(*bases.CODES[text[[at - step, at + 1 + step]]]) for step in _FLANK_STEPS]
        sequence = np.hstack([np.log1p(density), 4 * _gc_shares(text, at, _GC_RADII), *flanks])
        return Cpgs(at + (first - margin), methylated, total, sequence)

    def neighbours(self, sites: np.ndarray, hidden: np.ndarray | int, origin: np.ndarray | int) -> Neighbours:
        """The reads around some sorted sites. `hidden` and `origin` are as in `weighted_sums`."""
        near = self.counts.take(_rows_around(self.counts.sites, sites, FADED * SCALES[-1]))
        near = near.take(near.total > 0)
        weight = 1 / (1 + (near.total - 1) / _LEVELLING_DEPTH)
        methylated, total = (
            weighted_sums(near.sites, weight * values, sites, hidden, origin)
            for values in (near.methylated, near.total)
        )
        return Neighbours((methylated + _PRIOR_READS * self.mean_level) / (total + _PRIOR_READS), total)


def _rows_around(places: np.ndarray, sites: np.ndarray, margin: int) -> np.ndarray:
    """Which of the `places` lie within the margin of a site. Both are sorted."""
    opens = np.diff(sites, prepend=-2 * margin - 1) > 2 * margin
    first = np.searchsorted(places, sites[opens] - margin)
    offsets = ragged.offsets_of(np.searchsorted(places, sites[np.roll(opens, -1)] + margin) - first)
    return np.arange(offsets[-1]) + np.repeat(first - offsets[:-1], np.diff(offsets))


@kernel
def _gc_shares(text: np.ndarray, at: np.ndarray, radii: np.ndarray) -> np.ndarray:
    """[sites, radii]: of the bases that are not N, and a half where all are."""
    shares = np.empty((len(at), len(radii)), dtype=np.float32)
    for row in range(len(at)):
        for column, radius in enumerate(radii):
            strong, known, stop = 0, 0, at[row] + radius + 2
            for start in range(at[row] - radius, stop, words.BLOCK):
                block, inside = words.block_at(text, start), words.first_bits(stop - start)
                strong += words.count((words.equal(block, C) | words.equal(block, G)) & inside)
                known += words.count(~words.equal(block, N) & inside)
            shares[row, column] = (strong + 0.5) / (known + 1)
    return shares
