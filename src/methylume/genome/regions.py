"""Marker regions. A CpG belongs to a region if its C does."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from methylume.errors import MethylumeError
from methylume.genome import contigs
from methylume.genome.reads import Axis
from methylume.names import folded

Window = tuple[int, int, int]
"""A contig's index, a start and an end."""

_BOUNDS = {"bp": ("start", "end"), "cpg": ("start_cpg", "end_cpg")}


@dataclass(frozen=True, eq=False)
class Regions:
    table: pd.DataFrame
    """`chrom`, `start` and `end`; where they are known, `name`, `target`, `start_cpg` and `end_cpg`.

    An array's regions also have their `probe`. One that no manifest has placed has an empty `chrom`.
    """

    def __len__(self) -> int:
        return len(self.table)

    @cached_property
    def _contigs(self) -> tuple[np.ndarray, list[str]]:
        codes, names = pd.factorize(self.table["chrom"])
        return codes, list(names)

    @property
    def numbered(self) -> bool:
        """Whether the regions can be placed among the CpG numbers of a pat file."""
        return "start_cpg" in self.table

    @property
    def of_probes(self) -> bool:
        return "probe" in self.table

    @cached_property
    def placed(self) -> np.ndarray:
        return (self.table["chrom"] != "").to_numpy()

    @cached_property
    def names(self) -> pd.Series:
        table = self.table
        places = table["chrom"] + ":" + table["start"].astype(str) + "-" + table["end"].astype(str)
        if self.of_probes:
            places = table["probe"].where(table["probe"] != "", places)
        return table["name"].where(table["name"] != "", places) if "name" in table else places

    def take(self, rows: np.ndarray) -> Regions:
        return Regions(self.table.iloc[rows].reset_index(drop=True))

    @classmethod
    def joined(cls, parts: Sequence[Regions]) -> Regions:
        """CpG numbers are kept only if all have them."""
        table = pd.concat([part.table for part in parts if len(part)], ignore_index=True)
        if not all(part.numbered for part in parts if len(part)):
            table = table.drop(columns=list(_BOUNDS["cpg"]), errors="ignore")
        return cls(table.fillna(dict.fromkeys(("name", "probe", "target"), "")))

    def touched_by(self, others: Regions) -> np.ndarray:
        """Whether each region overlaps one of the `others`, or is one of their probes."""
        names = list(self.table["chrom"].unique())
        start, end = (contigs.pack(self.contig_in(names), bound) for bound in self.bounds("bp"))
        return (others.overlap(names, "bp", start, end) & self.placed) | (others.holding(self) >= 0)

    def on_genome(self) -> Regions:
        """Those that reads can be found in."""
        if self.placed.all():
            return self
        if not self.placed.any():
            raise MethylumeError(
                "the markers are Illumina probes, and reads have only places. Give --manifest, a table of the probes' "
                "positions on the reads' genome."
            )
        return self.take(np.flatnonzero(self.placed))

    def contig_in(self, names: Sequence[str]) -> np.ndarray:
        """Each region's contig as an index into `names`, or -1."""
        codes, own = self._contigs
        return contigs.match(own, names)[codes]

    def targets_in(self, labels: Sequence[str]) -> np.ndarray:
        """Each region's target as an index into `labels`, or -1."""
        if "target" not in self.table:
            return np.full(len(self), -1)
        index = {folded(label): number for number, label in enumerate(labels)}
        return (
            self.table["target"].astype(str).map(folded, na_action="ignore").map(index).fillna(-1).to_numpy(dtype=int)
        )

    def on_sex_chromosomes(self) -> np.ndarray:
        return self.table["chrom"].map(contigs.is_sex_chromosome).to_numpy(dtype=bool)

    def bounds(self, axis: Axis) -> tuple[np.ndarray, np.ndarray]:
        if axis == "cpg" and not self.numbered:
            raise MethylumeError(
                "pat files number their CpGs, and these regions are in base pairs. "
                "Give --reference, or regions with startCpG and endCpG columns."
            )
        start, end = _BOUNDS[axis]
        return self.table[start].to_numpy(dtype=np.int64), self.table[end].to_numpy(dtype=np.int64)

    def disjoint(self, names: Sequence[str], axis: Axis) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Sorted packed starts and ends on the contigs `names`, and the row of each.

        Where regions overlap, the shared stretch goes to the one that starts first, so no CpG counts twice.
        """
        # Every batch of a file asks again.
        if (found := self._last_disjoint.get(key := (tuple(names), axis))) is None:
            self._last_disjoint.clear()
            found = self._last_disjoint[key] = self._disjoint(names, axis)
        return found

    @cached_property
    def _last_disjoint(self) -> dict[tuple[tuple[str, ...], Axis], tuple[np.ndarray, np.ndarray, np.ndarray]]:
        return {}

    def _disjoint(self, names: Sequence[str], axis: Axis) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        contig = self.contig_in(names)
        starts, ends = (contigs.pack(contig, bound) for bound in self.bounds(axis))
        rows = np.lexsort((ends, starts))
        rows = rows[contig[rows] >= 0]
        starts, ends = starts[rows], ends[rows]
        starts[1:] = np.maximum(starts[1:], np.maximum.accumulate(ends)[:-1])
        kept = starts < ends
        return starts[kept], ends[kept], rows[kept]

    def locate(self, names: Sequence[str], sites: np.ndarray, axis: Axis = "bp") -> np.ndarray:
        """The region of each packed site, or -1."""
        starts, ends, rows = self.disjoint(names, axis)
        if not len(rows):
            return np.full(len(sites), -1)
        nearest = np.searchsorted(starts, sites, side="right") - 1
        return np.where((nearest >= 0) & (sites < ends[nearest]), rows[nearest], -1)

    def holding(self, rows: Regions) -> np.ndarray:
        """For each of `rows`, the region that is the same probe or stretch, or else has most of it; or -1."""
        names = list(rows.table["chrom"][rows.placed].unique())
        contig, (start, end), (first, stop) = rows.contig_in(names), rows.bounds("bp"), self.bounds("bp")
        found = np.where(rows.placed, self.locate(names, contigs.pack(contig, (start + end - 1) // 2)), -1)
        found[2 * (np.minimum(end, stop[found]) - np.maximum(start, first[found])) < end - start] = -1
        # Regions may overlap, and then the middle of one may belong to another.
        ours, theirs = (
            pd.MultiIndex.from_arrays([contigs.pack(regions.contig_in(names), low), high])
            for regions, low, high in ((self, first, stop), (rows, start, end))
        )
        found = _where_same(ours, theirs, rows.placed, found)
        if self.of_probes and rows.of_probes:
            found = _where_same(
                pd.Index(self.table["probe"]),
                pd.Index(rows.table["probe"]),
                rows.table["probe"].to_numpy() != "",
                found,
            )
        return found

    def overlap(self, names: Sequence[str], axis: Axis, first: np.ndarray, stop: np.ndarray) -> np.ndarray:
        """Whether each packed interval `[first, stop)` touches a region."""
        starts, ends, _ = self.disjoint(names, axis)
        following = np.append(starts, np.iinfo(np.int64).max)[np.searchsorted(ends, first, side="right")]
        return following < stop

    def windows(self, names: Sequence[str], axis: Axis, margin: int, gap: int = 0) -> Iterator[Window]:
        """The regions widened by `margin`, in order, joined where they come within `gap`."""
        starts, ends, _ = self.disjoint(names, axis)
        if len(starts):
            breaks = np.flatnonzero(starts[1:] - ends[:-1] > 2 * margin + gap)
            contig, start = contigs.unpack(starts[np.append(0, breaks + 1)])
            _, end = contigs.unpack(ends[np.append(breaks, -1)])
            yield from zip(contig.tolist(), np.maximum(start - margin, 0).tolist(), (end + margin).tolist())


def _where_same(ours: pd.Index, theirs: pd.Index, usable: np.ndarray | bool, otherwise: np.ndarray) -> np.ndarray:
    firsts = np.flatnonzero(~ours.duplicated())
    same = ours[firsts].get_indexer(theirs)
    return np.where(usable & (same >= 0), firsts[same], otherwise)
