"""CpGs with the bases around them, and counts of k-mers in windows that slide from one to the next."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from methylume.formats.fasta import Genome
from methylume.genome import bases, contigs, ragged
from methylume.jit import kernel
from methylume.parallel import ordered_map

_BASES_AT_ONCE, _SITES_AT_ONCE = 2_000_000, 4000
_LONGEST_BRIDGED_GAP = 2000
"""A genome fetches the bases between two windows that are closer than this."""


def halves(window: int) -> tuple[int, int]:
    """How far a window reaches before a CpG's C, and from it. 500 is the CpG with 249 bases on either side."""
    return (window - 1) // 2, window - (window - 1) // 2


@dataclass(frozen=True, eq=False)
class Stretch:
    codes: np.ndarray
    at: np.ndarray
    """Where each site's C lies in `codes`, rising."""
    _kmers: dict[int, np.ndarray] = field(default_factory=dict, init=False)

    def kmers(self, k: int) -> np.ndarray:
        """The k-mer that starts at each base, numbered alphabetically. One with an unknown base is 4**k."""
        if k not in self._kmers:
            self._kmers[k] = _kmers(self.codes, k)
        return self._kmers[k]

    def counts(self, before: int, after: int, k: int, column: np.ndarray) -> np.ndarray:
        """[sites, columns]: the k-mers that lie wholly in each window. `column` has each one's place, or -1."""
        slots = np.append(column + 1, 0).astype(np.int32)
        return _slide(self.kmers(k), slots, self.at - before, max(before + after - k + 1, 0))

    def complete(self, window: int) -> np.ndarray:
        """Whether each window is free of N and on its contig."""
        unknown, (before, after) = self.codes == bases.UNKNOWN, halves(window)
        edges = np.flatnonzero(unknown[1:] != unknown[:-1])
        crossed = np.searchsorted(edges, self.at + after - 1) > np.searchsorted(edges, self.at - before)
        return ~(crossed | unknown[self.at])


@dataclass(frozen=True, eq=False)
class Places:
    genome: Genome
    sites: np.ndarray
    """Sorted and packed, with the genome's numbers for contigs."""

    def __len__(self) -> int:
        return len(self.sites)

    def take(self, rows: np.ndarray) -> Places:
        return replace(self, sites=self.sites[rows])

    def each(self, function: Callable[[Stretch], np.ndarray], span: int, threads: int) -> Iterator[np.ndarray]:
        """Call `function` on the sites in order, some at a time, with a window of `span` bases around each."""
        before, after = halves(span)

        def one(sites: np.ndarray) -> np.ndarray:
            contig, position = contigs.unpack(sites)
            text, first = self.genome.around(contig, position - before, position + after)
            return function(Stretch(bases.CODES[text], first + before))

        gaps = np.diff(self.sites, prepend=self.sites[:1])
        cost = np.clip(gaps, _BASES_AT_ONCE // _SITES_AT_ONCE, span + _LONGEST_BRIDGED_GAP)
        return ordered_map(
            one, np.split(self.sites, ragged.run_offsets(cost.cumsum() // _BASES_AT_ONCE)[1:-1]), threads
        )

    def gather(self, function: Callable[[Stretch], np.ndarray], span: int, threads: int) -> np.ndarray:
        return np.concatenate(list(self.each(function, span, threads)))


@kernel
def _kmers(codes: np.ndarray, k: int) -> np.ndarray:
    kmers = np.empty(len(codes), dtype=np.int32)
    value = known = 0
    for index in range(len(codes) - 1, -1, -1):
        known = known + 1 if codes[index] < 4 else 0
        value = (value >> 2) | ((codes[index] & 3) << (2 * k - 2))
        kmers[index] = value if known >= k else 1 << (2 * k)
    return kmers


@kernel
def _slide(kmers: np.ndarray, slots: np.ndarray, starts: np.ndarray, width: int) -> np.ndarray:
    """Each window's counts are the last one's, with what entered added and what left taken away."""
    running = np.zeros(slots.max() + 1, dtype=np.int32)
    counts = np.empty((len(starts), len(running) - 1), dtype=np.float32)
    low = high = 0
    for row in range(len(starts)):
        if starts[row] >= high:
            running[:] = 0
            low = high = starts[row]
        # Unsigned indexes spare the test for negative ones.
        for index in range(np.uint64(high), np.uint64(starts[row] + width)):
            running[np.uint32(slots[np.uint32(kmers[index])])] += 1
        for index in range(np.uint64(low), np.uint64(starts[row])):
            running[np.uint32(slots[np.uint32(kmers[index])])] -= 1
        low, high = starts[row], starts[row] + width
        for column in range(len(running) - 1):
            counts[row, column] = running[column + 1]
    return counts
