"""CpGs that the donor does not have.

After bisulfite, a C>T variant reads as an unmethylated cytosine. Only the reads of the other strand, whose own call
lies on the G, show the T for what it is. They may come anywhere in a file, so they are counted as it is read, and the
sites are judged once their depth is known.
"""

import zlib
from collections.abc import Sequence

import numpy as np
import pandas as pd

from methylume.genome import contigs, ragged

_MIN_MOLECULES, _MIN_CALLS = 3, 4
_MIN_SHARE = 0.1
"""Of all the calls at a site. A heterozygous variant shows in a quarter of them: half of one strand's."""


class Variants:
    """For each CpG, the molecules that have another base at one of its two positions."""

    def __init__(self) -> None:
        self._contigs: tuple[str, ...] = ()
        self._sites, self._molecules = [np.zeros(0, np.int64)], [np.zeros(0, np.uint64)]

    def add(self, names: Sequence[str], sites: np.ndarray, molecules: np.ndarray) -> None:
        """Note packed `sites`, each with a digest of the molecule that shows it. Mates that both do count once."""
        if len(sites):
            if tuple(names) != self._contigs:
                self._contigs = contigs.union([self._contigs, names])
                sites = contigs.renumbered(sites, names, self._contigs)
            self._sites.append(sites)
            self._molecules.append(molecules)

    def include(self, other: Variants) -> None:
        self.add(other._contigs, np.concatenate(other._sites), np.concatenate(other._molecules))

    def _suspects(self) -> tuple[np.ndarray, np.ndarray]:
        """The sites that enough molecules show, and how many do."""
        sites = np.concatenate(self._sites)
        _, distinct = np.unique(
            ragged.scramble(sites.astype(np.uint64)) + np.concatenate(self._molecules), return_index=True
        )
        sites, molecules = np.unique(sites[distinct], return_counts=True)
        return sites[molecules >= _MIN_MOLECULES], molecules[molecules >= _MIN_MOLECULES]

    def __bool__(self) -> bool:
        return bool(len(self._suspects()[0]))

    def suspects_on(self, names: Sequence[str]) -> np.ndarray:
        """The sorted, packed sites that may be variants."""
        suspects = contigs.renumbered(self._suspects()[0], self._contigs, names)
        return np.sort(suspects[suspects >= 0])

    def among(self, names: Sequence[str], sites: np.ndarray, calls: np.ndarray) -> np.ndarray:
        """Which of the packed `sites` are variants. They may repeat, and stand for all of a sample's `calls`."""
        suspects, reads = self._suspects()
        suspects = contigs.renumbered(suspects, self._contigs, names)
        shown, known = reads[suspects >= 0], pd.Index(suspects[suspects >= 0])
        row = known.get_indexer(sites)
        rows = np.flatnonzero(row >= 0)
        depth = np.bincount(row[rows], calls[rows], len(known))
        found = np.zeros(len(sites), dtype=bool)
        found[rows] = ((shown >= _MIN_SHARE * depth) & (depth >= _MIN_CALLS))[row[rows]]
        return found

    def as_json(self) -> dict[str, list[list[int]]]:
        """For each contig, the positions that may be variants and their numbers of molecules."""
        sites, reads = self._suspects()
        contig, position = contigs.unpack(sites)
        return {
            self._contigs[number]: [position[contig == number].tolist(), reads[contig == number].tolist()]
            for number in np.unique(contig)
        }

    @classmethod
    def from_json(cls, stored: dict[str, list[list[int]]], origin: str) -> Variants:
        # Another file's molecules are not these, should the two be lanes of one sample.
        variants, salt = cls(), np.uint64(zlib.crc32(origin.encode()) << 32)
        for name, (positions, reads) in stored.items():
            sites = np.repeat(np.array(positions, dtype=np.int64), reads)
            variants.add([name], sites, np.arange(len(sites), dtype=np.uint64) + salt)
        return variants
