"""The fragment store."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from methylume.errors import WrongGenomeError
from methylume.genome import contigs, ragged
from methylume.genome.variants import Variants
from methylume.jit import kernel
from methylume.progress import log

Axis = Literal["bp", "cpg"]
"""Whether positions are base pairs, or CpG numbers as in pat files (1-based, across the genome)."""
MAX_INSERT = 1000
"""Mates that start further apart than this are not merged."""
COMMENT = r"(/[12])?(\s.*|_.:[YN]:.*)$|/[12]$"
"""The end of a name in which mates may differ: the mate's number, and the FASTQ comment."""
NAMES_MOLECULE = np.uint64(1)
"""The bit of `Reads.umi` which says that a program has told the molecules apart, and not only passed a UMI on."""


class Bases(NamedTuple):
    """A stretch of the reference."""

    chrom: str
    start: int
    sequence: str


@dataclass
class Source:
    """What is known of the file behind some reads. Readers fill it in as they go."""

    name: str = "reads"
    format: str = "memory"
    called_from: str | None = None
    """For alignments: what in them gave the calls."""
    axis: Axis = "bp"
    contig_lengths: dict[str, int] = field(default_factory=dict)
    dropped: Counter[str] = field(default_factory=Counter)
    trim: list[int] = field(default_factory=lambda: [0, 0, 0, 0])
    unconverted: float | None = None
    """The share of cytosines outside CpGs that read as methylated."""
    copies_possible: bool = False
    """Whether fragments have their true ends, come from an amplified library, and carry no duplicate flag."""
    bases: list[Bases] = field(default_factory=list)
    doubts: dict[str, str] = field(default_factory=dict)
    """What casts doubt on a result: a word for `status`, and a clause about the sample that names no path."""
    variants: Variants = field(default_factory=Variants, repr=False, compare=False)
    """What is still to be judged. `Reads` that were loaded whole have lost their calls at variants already."""

    def copy(self) -> Source:
        """One that can be filled in further without changing this one."""
        variants = Variants()
        variants.include(self.variants)
        return replace(self, dropped=self.dropped.copy(), doubts=self.doubts.copy(), variants=variants)

    def include(self, lanes: Sequence[Source]) -> None:
        """Take on what was found in each of a sample's files."""
        for lane in lanes:
            self.called_from = self.called_from or lane.called_from
            self.dropped.update(lane.dropped)
            self.trim = list(map(max, self.trim, lane.trim))
            self.bases += lane.bases
            self.doubts |= lane.doubts
            self.variants.include(lane.variants)
        shares = [lane.unconverted for lane in lanes if lane.unconverted is not None]
        self.unconverted = float(np.mean(shares)) if shares else None
        self.copies_possible = all(lane.copies_possible for lane in lanes)

    def drop(self, reason: str, number: int | np.integer) -> None:
        if number:
            self.dropped[reason] += int(number)

    def require_axis(self, axis: Axis, needed_by: str) -> None:
        """Refuse reads whose CpGs are numbered where `needed_by` places them, or the reverse."""
        if self.axis == "cpg" and axis == "bp":
            raise WrongGenomeError(
                f"{self.name} numbers its CpGs, and {needed_by} needs their positions. Give --reference."
            )
        if self.axis == "bp" and axis == "cpg":
            raise WrongGenomeError(
                f"{needed_by} knows CpGs by their pat numbers, and {self.name} by position. "
                "Train again with --reference."
            )

    def summary(self) -> dict[str, object]:
        return {
            name: getattr(self, name) for name in ("format", "called_from", "dropped", "trim", "unconverted", "doubts")
        }

    def warn(self) -> None:
        for word, doubt in self.doubts.items():
            log.warning("%s: %s: %s.", self.name, word, doubt)

    def losses(self) -> str:
        """A sentence on what was dropped, if anything was."""
        reasons = ", ".join(f"{number:,} {reason}" for reason, number in self.dropped.most_common())
        return f" Dropped: {reasons}." if reasons else ""


class Kept(NamedTuple):
    """What a report says of some reads."""

    molecules: int
    source: Source


@dataclass(frozen=True, eq=False)
class Reads:
    """Fragments and their CpG calls, as ragged arrays."""

    contigs: tuple[str, ...]
    contig: np.ndarray
    """int32 [fragments]: an index into `contigs`."""
    spans: np.ndarray
    """int32 [fragments, 4]: start and end of read 1, then of read 2 (-1 if there is none)."""
    strand: np.ndarray
    """int8 [fragments]: 1 for the top strand, -1 for the bottom, 0 where the format loses it."""
    count: np.ndarray
    """int32 [fragments]: how many identical molecules a row stands for."""
    offsets: np.ndarray
    positions: np.ndarray
    """int32 [calls]: each CpG's top-strand C, rising within a fragment."""
    calls: np.ndarray
    """uint8 [calls]: 1 for methylated."""
    names: pa.Array | None = None
    source: Source = field(default_factory=Source)
    umi: np.ndarray | None = None
    """uint64 [fragments]: a digest of each one's UMI, or of the molecule that its tag MI names. 0 if it has neither."""

    @classmethod
    def from_calls(
        cls,
        contig_names: Sequence[str],
        contig: np.ndarray,
        offsets: np.ndarray,
        positions: np.ndarray,
        calls: np.ndarray,
        count: np.ndarray | None = None,
    ) -> Reads:
        """Fragments that are known by their calls alone. Each spans its first to its last call."""
        offsets, positions = np.ascontiguousarray(offsets, np.int64), np.require(positions, np.int32, ["C", "W"])
        return cls(
            tuple(contig_names),
            contig.astype(np.int32),
            _spans(offsets, positions),
            np.zeros(len(contig), dtype=np.int8),
            np.ones(len(contig), dtype=np.int32) if count is None else count.astype(np.int32),
            offsets,
            positions,
            calls.astype(np.uint8, copy=False),
        )

    @classmethod
    def empty(cls, source: Source) -> Reads:
        nothing = np.zeros(0)
        return replace(cls.from_calls((), nothing, np.zeros(1, dtype=np.int64), nothing, nothing), source=source)

    @classmethod
    def concatenate(cls, parts: Sequence[Reads]) -> Reads:
        """All of `parts`, with the source of the first."""
        source = parts[0].source
        parts = [part for part in parts if len(part)] or parts[:1]
        if len(parts) == 1:
            return replace(parts[0], source=source)
        names, contig = parts[0].contigs, [part.contig for part in parts]
        if any(part.contigs != names for part in parts):
            names = contigs.union(part.contigs for part in parts)
            contig = [contigs.match(part.contigs, names)[part.contig] for part in parts]
        columns = {
            column: np.concatenate([getattr(part, column) for part in parts])
            for column in ("spans", "strand", "count", "positions", "calls")
        }
        named = all(part.names is not None for part in parts)
        if any(part.umi is not None for part in parts):
            columns["umi"] = np.concatenate([np.zeros(len(p), np.uint64) if p.umi is None else p.umi for p in parts])
        return cls(
            names,
            np.concatenate(contig),
            offsets=ragged.offsets_of(np.concatenate([part.cpgs for part in parts])),
            names=pa.concat_arrays([part.names for part in parts]) if named else None,
            source=source,
            **columns,
        )

    def __len__(self) -> int:
        return len(self.contig)

    @property
    def kept(self) -> Kept:
        return Kept(int(self.count.sum()), self.source)

    @cached_property
    def cpgs(self) -> np.ndarray:
        return np.diff(self.offsets)

    @property
    def start(self) -> np.ndarray:
        return np.where(self.spans[:, 2] < 0, self.spans[:, 0], np.minimum(self.spans[:, 0], self.spans[:, 2]))

    @property
    def end(self) -> np.ndarray:
        return np.maximum(self.spans[:, 1], self.spans[:, 3])

    @property
    def sites(self) -> np.ndarray:
        """Each call's place, as `contigs.pack` gives it."""
        return contigs.pack(np.repeat(self.contig, self.cpgs), self.positions)

    def to_frame(self) -> pd.DataFrame:
        """One row a fragment, or `count` identical ones. Its `positions` and `calls` are arrays, with 1 for methylated.

        Positions are 0-based, or CpG numbers for a pat file that was read without a genome.
        """

        def lists(values: np.ndarray) -> np.ndarray:
            return pa.LargeListArray.from_arrays(self.offsets, values).to_numpy(zero_copy_only=False)

        names = pa.nulls(len(self), pa.string()) if self.names is None else self.names
        return pd.DataFrame(
            {
                "name": pd.array(names, dtype="str"),
                "chrom": pd.Index(self.contigs, dtype="str")[self.contig],
                "start": self.start,
                "end": self.end,
                "strand": np.array([".", "+", "-"])[self.strand],
                "count": self.count,
                "cpgs": self.cpgs,
                "methylated": np.diff(ragged.offsets_of(self.calls)[self.offsets]),
                "positions": lists(self.positions),
                "calls": lists(self.calls),
            }
        )

    def take(self, rows: np.ndarray) -> Reads:
        """The fragments that an array of indexes, or a mask, picks."""
        if rows.dtype == bool:
            if rows.all():
                return self
            rows = np.flatnonzero(rows)
        starts, offsets = self.offsets[rows], ragged.offsets_of(self.cpgs[rows])
        return Reads(
            self.contigs,
            self.contig[rows],
            self.spans.take(rows, axis=0),
            self.strand[rows],
            self.count[rows],
            offsets,
            ragged.gather(self.positions, starts, offsets),
            ragged.gather(self.calls, starts, offsets),
            None if self.names is None else self.names.take(rows),
            self.source,
            None if self.umi is None else self.umi[rows],
        )

    def without_calls(self, lost: np.ndarray) -> Reads:
        """The same fragments, less the calls that a mask picks."""
        offsets = ragged.offsets_of(~lost)[self.offsets]
        return replace(self, offsets=offsets, positions=self.positions[~lost], calls=self.calls[~lost])

    def with_counts(self, count: np.ndarray) -> Reads:
        """The same patterns in other numbers. Those that get none are gone."""
        return replace(self, count=count.astype(np.int32)).take(count > 0)

    def name_digests(self) -> np.ndarray:
        assert self.names is not None
        return ragged.hash_text(*ragged.bytes_of(self.names))

    def pattern_digests(self) -> np.ndarray:
        return ragged.hash_calls(self.offsets, self.positions, self.calls)

    def merge(self, rows: np.ndarray, groups: np.ndarray) -> Reads:
        """One fragment from each `rows[groups[i]:groups[i + 1]]`, whose first two rows are the mates.

        A CpG that is called more than once counts once if the calls agree, and is dropped if they do not.
        """
        first = rows.take(groups[:-1])
        offsets, positions, calls = _merge_calls(rows, groups, self.offsets, self.positions, self.calls)
        return Reads(
            self.contigs,
            self.contig[first],
            _merge_spans(rows, groups, self.spans),
            self.strand[first],
            self.count[first],
            offsets,
            positions,
            calls,
            None if self.names is None else self.names.take(first),
            self.source,
            None if self.umi is None else self.umi[first],
        )

    def merge_by_name(self, second: np.ndarray) -> Reads:
        """Merge the rows that share a name and lie near each other. `second` marks the rows that are read 2."""
        assert self.names is not None
        bare = pc.replace_substring_regex(self.names, COMMENT, "")
        name, place = ragged.hash_text(*ragged.bytes_of(bare)), contigs.pack(self.contig, self.start)
        order = np.lexsort((place, name))
        gap = place[order][1:] - contigs.pack(self.contig, self.end)[order][:-1]
        opens = np.append(True, (name[order][1:] != name[order][:-1]) | (gap > MAX_INSERT))[: len(self)]
        first_row = np.empty(len(self), dtype=np.int64)
        first_row[order] = np.minimum.reduceat(order, np.flatnonzero(opens))[np.cumsum(opens) - 1]
        rows = np.lexsort((second, first_row))
        return self.merge(rows, ragged.run_offsets(first_row[rows]))


@kernel
def _spans(offsets: np.ndarray, positions: np.ndarray) -> np.ndarray:
    spans = np.full((len(offsets) - 1, 4), -1, dtype=np.int32)
    for row in range(len(spans)):
        if offsets[row + 1] > offsets[row]:
            spans[row, 0], spans[row, 1] = positions[offsets[row]], positions[offsets[row + 1] - 1] + 1
    return spans


@kernel
def _merge_spans(rows: np.ndarray, groups: np.ndarray, spans: np.ndarray) -> np.ndarray:
    merged = np.empty((len(groups) - 1, 4), dtype=np.int32)
    for group in range(len(merged)):
        first, paired = rows[groups[group]], groups[group + 1] - groups[group] > 1
        second, column = (rows[groups[group] + 1], 0) if paired else (first, 2)
        merged[group, 0], merged[group, 1] = spans[first, 0], spans[first, 1]
        merged[group, 2], merged[group, 3] = spans[second, column], spans[second, column + 1]
    return merged


@kernel
def _merge_calls(
    rows: np.ndarray, groups: np.ndarray, offsets: np.ndarray, positions: np.ndarray, calls: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    new_offsets = np.zeros(len(groups), dtype=np.int64)
    new_positions, new_calls = np.empty_like(positions), np.empty_like(calls)
    cursor = offsets[:-1].copy()
    size = 0
    for group in range(len(groups) - 1):
        while True:
            lowest = np.int64(1 << 40)
            for member in range(groups[group], groups[group + 1]):
                row = rows[member]
                if cursor[row] < offsets[row + 1]:
                    lowest = min(lowest, positions[cursor[row]])
            if lowest == 1 << 40:
                break
            states = 0
            for member in range(groups[group], groups[group + 1]):
                row = rows[member]
                while cursor[row] < offsets[row + 1] and positions[cursor[row]] == lowest:
                    states |= 1 << calls[cursor[row]]
                    cursor[row] += 1
            if states != 3:
                new_positions[size], new_calls[size] = lowest, states - 1
                size += 1
        new_offsets[group + 1] = size
    return new_offsets, new_positions[:size], new_calls[:size]
