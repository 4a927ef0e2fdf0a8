"""Finding each alignment's mate, in files of any order."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from methylume.formats.alignments import records as bam
from methylume.formats.alignments.caller import MAX_INSERT, Called
from methylume.genome import contigs, ragged
from methylume.genome.reads import Reads, Source

_STATE = np.dtype(
    [
        ("molecule", np.uint64),
        ("mate", np.int64),
        ("waits", bool),
        ("second", bool),
        ("usable", bool),
        ("unconverted", bool),
    ]
)


def merge_mates(
    batches: Iterable[Called], source: Source, by_position: bool, max_unconverted: int | None
) -> Iterator[Reads]:
    """Fragments, as soon as they are whole. Only the alignments whose mates are still to come are held."""
    parts: list[Reads] = []
    states: list[np.ndarray] = []
    passed = -1
    for called in batches:
        source.dropped.update(called.dropped)
        if not len(called.reads):
            continue
        places = contigs.pack(called.records["contig"], called.records["start"])
        by_position = by_position and places[0] >= passed and bool((np.diff(places) >= 0).all())  # headers can be wrong
        passed = places[-1]
        parts.append(called.reads)
        states.append(_state(called, max_unconverted))
        # In a shuffled file most alignments wait. Looking again only when they have doubled keeps the work linear.
        if len(parts) == 1 or sum(map(len, parts[1:])) >= len(parts[0]):
            fragments, waiting, state = _settle(parts, states, source, passed if by_position else -1)
            parts, states = [waiting], [state]
            yield fragments
    if parts:
        yield _settle(parts, states, source, np.iinfo(np.int64).max)[0]


def _state(called: Called, max_unconverted: int | None) -> np.ndarray:
    records, state = called.records, np.zeros(len(called.records), dtype=_STATE)
    placed = records["mate_contig"] >= 0
    near = (records["mate_contig"] == records["contig"]) & (
        np.abs(records["mate_start"] - records["start"]) <= MAX_INSERT
    )
    state["molecule"] = called.reads.name_digests() + records["contig"].astype(np.uint64)
    state["mate"] = contigs.pack(
        records["contig"], np.where(placed, records["mate_start"], records["start"] + MAX_INSERT)
    )
    state["waits"] = (records["flag"] & (bam.PAIRED | bam.MATE_UNMAPPED) == bam.PAIRED) & (near | ~placed)
    state["second"] = records["flag"] & bam.READ2 > 0
    state["usable"] = called.usable
    if max_unconverted is not None:
        state["unconverted"][called.usable] = called.tallies["unconverted"] > max_unconverted
    return state


def _settle(
    parts: list[Reads], states: list[np.ndarray], source: Source, passed: int
) -> tuple[Reads, Reads, np.ndarray]:
    """The whole fragments, and the alignments that go on waiting. A mate due before `passed` will not come."""
    reads, state = Reads.concatenate(parts), np.concatenate(states)
    waits = np.flatnonzero(state["waits"])
    molecule, _ = pd.factorize(state["molecule"][waits])
    order = np.argsort(molecule, kind="stable")
    rows, runs = waits[order], ragged.run_offsets(molecule[order])
    later = np.flatnonzero((np.arange(len(rows)) - np.repeat(runs[:-1], np.diff(runs))) % 2)
    mate = np.full(len(reads), -1)
    mate[rows[later - 1]], mate[rows[later]] = rows[later], rows[later - 1]
    waiting = state["waits"] & (mate < 0) & (state["mate"] >= passed)

    leads = np.flatnonzero(~waiting & ((mate < 0) | (mate > np.arange(len(mate)))))
    pairs = np.column_stack([leads, mate[leads]])
    swapped = state["second"][leads] & (pairs[:, 1] >= 0)
    pairs[swapped] = pairs[swapped, ::-1]
    present = (pairs >= 0) & state["usable"][pairs]
    unconverted = (present & state["unconverted"][pairs]).any(axis=1)
    source.drop("unconverted", present[unconverted].sum())
    present[unconverted] = False
    sizes = present.sum(axis=1)
    fragments = reads.merge(pairs[present], ragged.offsets_of(sizes[sizes > 0]))
    return replace(fragments, source=source), reads.take(waiting), state[waiting]
