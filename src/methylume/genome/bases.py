"""The reference bases under each region, for the methods that read sequence."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from methylume.genome import contigs, ragged
from methylume.genome.reads import Bases
from methylume.genome.regions import Regions

UNKNOWN = 4
CODES = np.full(256, UNKNOWN, dtype=np.uint8)
"""A, C, G and T as 0 to 3."""
CODES[list(b"ACGT")] = range(4)
_MARGIN = 2


class RegionBases(NamedTuple):
    start: np.ndarray
    """[regions]: the position of each one's first base."""
    offsets: np.ndarray
    codes: np.ndarray

    @classmethod
    def of(cls, regions: Regions, stretches: Iterable[Bases]) -> RegionBases:
        """Whatever the `stretches` hold of the regions."""
        start, end = regions.bounds("bp")
        start, end = start - _MARGIN, end + _MARGIN
        offsets, names = ragged.offsets_of(end - start), regions.table["chrom"].map(contigs.canonical)
        codes, on_contig = np.full(offsets[-1], UNKNOWN, dtype=np.uint8), names.groupby(names).indices
        for chrom, first, sequence in set(stretches):
            rows, own = (
                on_contig.get(contigs.canonical(chrom), np.zeros(0, int)),
                CODES[np.frombuffer(sequence.encode(), np.uint8)],
            )
            for row in rows[(start[rows] < first + len(own)) & (end[rows] > first)]:
                low, high = max(start[row], first), min(end[row], first + len(own))
                known = codes[offsets[row] + low - start[row] : offsets[row] + high - start[row]]
                np.minimum(known, own[low - first : high - first], out=known)
        return cls(start, offsets, codes)
