"""Methylation counted per CpG."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from methylume.genome import contigs, ragged


@dataclass(frozen=True, eq=False)
class SiteCounts:
    """One row a CpG, sorted by contig and position."""

    contigs: tuple[str, ...]
    sites: np.ndarray
    """int64: the top-strand C, as `contigs.pack` gives it."""
    methylated: np.ndarray
    """float32. Where `counted` is false, a level between 0 and 1."""
    total: np.ndarray
    counted: bool = True

    def __len__(self) -> int:
        return len(self.sites)

    @classmethod
    def summed(cls, names: Sequence[str], sites: np.ndarray, methylated: np.ndarray, total: np.ndarray) -> SiteCounts:
        """Counts from rows in any order, adding those of one site."""
        methylated, total = methylated.astype(np.float32, copy=False), total.astype(np.float32, copy=False)
        if (sites[1:] < sites[:-1]).any():
            order = np.argsort(sites, kind="stable")
            sites, methylated, total = sites[order], methylated[order], total[order]
        firsts = ragged.run_offsets(sites)[:-1]
        if len(firsts) < len(sites):
            sites, methylated, total = (
                sites[firsts],
                np.add.reduceat(methylated, firsts),
                np.add.reduceat(total, firsts),
            )
        return cls(tuple(names), sites, methylated, total)

    @classmethod
    def added(cls, parts: list[SiteCounts]) -> SiteCounts:
        names = contigs.union(part.contigs for part in parts)
        return cls.summed(
            names,
            np.concatenate([part._sites_on(names) for part in parts]),
            np.concatenate([part.methylated for part in parts]),
            np.concatenate([part.total for part in parts]),
        )

    def _sites_on(self, names: tuple[str, ...]) -> np.ndarray:
        if names[: len(self.contigs)] == self.contigs:
            return self.sites
        return contigs.renumbered(self.sites, self.contigs, names)

    def take(self, rows: np.ndarray | slice) -> SiteCounts:
        return SiteCounts(self.contigs, self.sites[rows], self.methylated[rows], self.total[rows], self.counted)

    def as_levels(self) -> SiteCounts:
        """For sums of levels, where `total` says how many were added: their means."""
        levels = self.methylated / np.maximum(self.total, 1)
        return SiteCounts(self.contigs, self.sites, levels, np.minimum(self.total, 1), counted=False)

    def on(self, names: tuple[str, ...]) -> SiteCounts:
        """Numbered and sorted by other contigs, which include all that have sites."""
        return replace(self.summed(names, self._sites_on(names), self.methylated, self.total), counted=self.counted)

    def by_contig(self) -> Iterable[tuple[str, SiteCounts]]:
        bounds = np.searchsorted(self.sites, np.arange(len(self.contigs) + 1) << 32)
        for name, first, stop in zip(self.contigs, bounds, bounds[1:]):
            if stop > first:
                yield name, self.take(slice(first, stop))


class SiteSum:
    """A running sum of counts, in memory that follows the number of distinct sites."""

    def __init__(self) -> None:
        self._parts = [SiteCounts((), np.zeros(0, np.int64), np.zeros(0, np.float32), np.zeros(0, np.float32))]
        self._waiting = 0

    def add(self, part: SiteCounts) -> None:
        self._parts.append(part)
        self._waiting += len(part)
        if self._waiting > len(self._parts[0]) + 4_000_000:
            self.total()

    def total(self) -> SiteCounts:
        self._parts, self._waiting = [SiteCounts.added(self._parts)], 0
        return self._parts[0]


def pair_strands(sites: np.ndarray) -> np.ndarray:
    """Move the second of two adjacent sites onto the first; `sites` are sorted and distinct.

    No two CpGs start on adjacent bases, so such rows are the two strands of one. Longer runs are paired from
    their left end, which is all that can be done without the sequence.
    """
    if not (np.diff(sites) == 1).any():
        return sites
    runs = ragged.run_offsets(sites - np.arange(len(sites)))
    return sites - (np.arange(len(sites)) - np.repeat(runs[:-1], np.diff(runs))) % 2
