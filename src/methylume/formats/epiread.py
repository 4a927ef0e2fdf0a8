"""BISCUIT's epiread, with every CpG's position listed, with or without two BED columns after the contig."""

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow.compute as pc

from methylume.formats.patterns import Patterns
from methylume.formats.table import Table
from methylume.genome import contigs, ragged
from methylume.genome.reads import Reads, Source


def _name_column(table: Table) -> int | None:
    row = table.head[0] + [""] * 8
    for name in (3, 1):
        if row[name + 2] in ("+", "-") and re.fullmatch(r"[\d,]+\t[CTN-]+", f"{row[name + 3]}\t{row[name + 4]}"):
            return name
    return None


def is_epiread(table: Table) -> bool:
    return _name_column(table) is not None


def read_epiread(table: Table, source: Source) -> Iterator[tuple[Reads, np.ndarray]]:
    """Batches of unmerged reads, and which of them are read 2."""
    name = _name_column(table) or 0
    mate, strand, places, calls = range(name + 1, name + 5)
    for rows in table.batches():
        rows = rows.where(~rows.among(places, "."))
        lists = pc.split_pattern(rows.text(places), ",")
        lengths = pc.list_value_length(lists).to_numpy()
        patterns = Patterns(rows, calls, "T", "C", "N-AG")
        rows.require(
            lengths == np.diff(patterns.bounds), places, "does not give each call's position (biscuit epiread -A)"
        )
        row_of = ragged.rows_of(patterns.bounds)
        listed = replace(rows, columns=[lists.flatten()] * (places + 1), lines=rows.lines[row_of])
        positions = listed.integers(places)
        positions = positions[patterns.called]
        order = np.argsort(
            contigs.pack(row_of[patterns.called], positions), kind="stable"
        )  # a line may hold both mates
        codes, names = rows.contigs(0)
        reads = Reads.from_calls(names, codes, patterns.offsets, positions[order], patterns.calls[order])
        strands = np.where(rows.among(strand, "-"), -1, 1).astype(np.int8)
        yield replace(reads, strand=strands, names=rows.text(name), source=source), rows.among(mate, "2")
