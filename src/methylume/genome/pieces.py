"""Fragments cut to the regions that they touch: what the classifiers read."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from methylume.genome import contigs, ragged
from methylume.genome.reads import Reads
from methylume.genome.regions import Regions
from methylume.jit import kernel


@dataclass(frozen=True, eq=False)
class Pieces:
    """A piece is one fragment's calls in one region. A short fragment has one piece, and a long read several."""

    count: np.ndarray
    """float64 [fragments]"""
    first_piece: np.ndarray
    """[fragments + 1]: offsets into the pieces."""
    region: np.ndarray
    """int32 [pieces]"""
    offsets: np.ndarray
    """[pieces + 1]: offsets into the calls."""
    positions: np.ndarray
    calls: np.ndarray
    spans: np.ndarray | None = None
    """[pieces, 4]: the mates' spans, for the methods that read sequence. Fragments then differ if these do."""

    @classmethod
    def cut(cls, reads: Reads, regions: Regions, with_spans: bool = False) -> tuple[Pieces, np.ndarray]:
        """The pieces, and the rows of `reads` that have any."""
        starts, ends, rows = regions.disjoint(reads.contigs, reads.source.axis)
        per_fragment, found = _cut(reads.contig, reads.offsets, reads.positions, starts, ends)
        interval, first, length = found.T
        kept = np.flatnonzero(per_fragment)
        offsets = ragged.offsets_of(length)
        pieces = cls(
            reads.count[kept].astype(np.float64),
            ragged.offsets_of(per_fragment[kept]),
            rows[interval].astype(np.int32),
            offsets,
            ragged.gather(reads.positions, first, offsets),
            ragged.gather(reads.calls, first, offsets),
            np.repeat(reads.spans, per_fragment, axis=0) if with_spans else None,
        )
        return pieces, kept

    @classmethod
    def concatenate(cls, parts: Sequence[Pieces]) -> Pieces:
        return cls(
            first_piece=ragged.offsets_of(np.concatenate([np.diff(part.first_piece) for part in parts])),
            offsets=ragged.offsets_of(np.concatenate([part.cpgs for part in parts])),
            **{
                column: np.concatenate([getattr(part, column) for part in parts])
                for column in ("count", "region", "positions", "calls", "spans")
                if getattr(parts[0], column) is not None
            },
        )

    def __len__(self) -> int:
        """The number of fragments."""
        return len(self.count)

    @cached_property
    def fragment(self) -> np.ndarray:
        """The fragment of each piece."""
        return ragged.rows_of(self.first_piece)

    @cached_property
    def weight(self) -> np.ndarray:
        """The count of each piece."""
        return self.count if len(self) == len(self.region) else self.count[self.fragment]

    @cached_property
    def cpgs(self) -> np.ndarray:
        return np.diff(self.offsets)

    @cached_property
    def methylated(self) -> np.ndarray:
        return np.add.reduceat(self.calls, self.offsets[:-1], dtype=np.int32)

    @property
    def first_region(self) -> np.ndarray:
        """[fragments]: the region that each is clustered with. A long read goes with the first of its own."""
        return self.region[self.first_piece[:-1]]

    @cached_property
    def sites(self) -> np.ndarray:
        """The CpGs that have a call: sorted, each as its region and position packed together."""
        return np.sort(pd.unique(contigs.pack(np.repeat(self.region, self.cpgs), self.positions)))

    def per_fragment(self, values: np.ndarray) -> np.ndarray:
        """Sum the rows of `values` over each fragment's pieces."""
        return values if len(self.region) == len(self) else np.add.reduceat(values, self.first_piece[:-1])

    def pieces_of(self, rows: np.ndarray) -> np.ndarray:
        """The pieces of the given fragments."""
        lengths = self.first_piece[rows + 1] - self.first_piece[rows]
        return ragged.gather(np.arange(len(self.region)), self.first_piece[rows], ragged.offsets_of(lengths))

    def take(self, rows: np.ndarray) -> Pieces:
        pieces = self.pieces_of(rows)
        starts, offsets = self.offsets[pieces], ragged.offsets_of(self.cpgs[pieces])
        return Pieces(
            self.count[rows],
            ragged.offsets_of(np.diff(self.first_piece)[rows]),
            self.region[pieces],
            offsets,
            ragged.gather(self.positions, starts, offsets),
            ragged.gather(self.calls, starts, offsets),
            None if self.spans is None else self.spans[pieces],
        )

    def apart(self) -> Pieces:
        """Each piece as a fragment of its own."""
        return (
            self
            if len(self) == len(self.region)
            else replace(self, count=self.weight, first_piece=np.arange(len(self.region) + 1))
        )

    def thinned(self, most: int = 30_000) -> Pieces:
        """Some pieces, `apart` and in the order of their regions, with no region far deeper than the rest."""
        pieces = self.apart()
        depth = np.bincount(pieces.region, pieces.count)
        chance = np.minimum(3 * np.median(depth[depth > 0]) / np.maximum(depth, 1), 1)[pieces.region]
        chance *= min(most / (chance @ pieces.count), 1)
        kept = np.random.default_rng(0).binomial(pieces.count.astype(np.int64), chance)
        rows = np.flatnonzero(kept)
        return replace(pieces, count=kept.astype(float)).take(rows[np.argsort(pieces.region[rows], kind="stable")])

    def digests(self) -> np.ndarray:
        """[fragments]: equal for identical ones."""
        digests = ragged.hash_calls(self.offsets, self.positions, self.calls)
        for bound in () if self.spans is None else self.spans.T:
            digests = ragged.scramble(digests + bound.astype(np.uint64))
        return self.per_fragment(ragged.scramble(digests + self.region.astype(np.uint64)))

    def distinct(self) -> tuple[Pieces, np.ndarray]:
        """Identical fragments as one row each, ordered by region; and the new row of each old one."""
        pattern, patterns = pd.factorize(self.digests())
        example = np.empty(len(patterns), dtype=np.int64)
        example[pattern] = np.arange(len(self))
        order = np.argsort(self.first_region[example], kind="stable")
        row = np.empty_like(order)
        row[order] = np.arange(len(order))
        count = np.bincount(pattern, self.count)[order]
        return replace(self.take(example[order]), count=count), row[pattern]


@kernel
def _cut(
    contig: np.ndarray, offsets: np.ndarray, positions: np.ndarray, starts: np.ndarray, ends: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The number of pieces in each fragment, and each piece's interval, first call and length."""
    per_fragment = np.zeros(len(contig), dtype=np.int64)
    pieces = np.empty((len(positions), 3), dtype=np.int64)  # pages that stay untouched cost nothing
    size = 0
    for row in range(len(contig)):
        base, call, stop = np.int64(contig[row]) << 32, offsets[row], offsets[row + 1]
        while call < stop:
            interval = np.searchsorted(ends, base + positions[call], side="right")
            if interval == len(ends):
                break
            while call < stop and base + positions[call] < starts[interval]:
                call += 1
            first = call
            while call < stop and base + positions[call] < ends[interval]:
                call += 1
            if call > first:
                pieces[size, 0], pieces[size, 1], pieces[size, 2] = interval, first, call - first
                size += 1
                per_fragment[row] += 1
    return per_fragment, pieces[:size]
