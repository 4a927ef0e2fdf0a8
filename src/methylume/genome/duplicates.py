"""PCR copies that nobody has flagged.

Fragments with the same ends and strand form a stack. A stack is one molecule in an amplified library of sheared
DNA, but many molecules in amplicons, in RRBS and wherever depth alone makes ends coincide. Copies have the same
calls, which tells the two apart.
"""

import numpy as np
import pandas as pd

from methylume.genome import contigs, ragged
from methylume.genome.reads import Reads
from methylume.options import Duplicates

_AMPLICON_DEPTH = 50
"""Where most fragments lie in stacks this deep, the assay fixes their ends."""
_COPY_DISAGREEMENT = 0.03
"""Sequencing errors make copies differ at fewer calls than this."""
_NEIGHBOURS = 21


def remove_copies(reads: Reads, rule: Duplicates) -> Reads:
    """Keep one fragment of each stack that `rule` takes for copies. The calls never decide which one."""
    wanted = rule == "ends" or (rule == "auto" and reads.source.copies_possible)
    if not wanted or reads.names is None or not len(reads):
        return reads
    place = contigs.pack(reads.contig, reads.start)
    shape = 3 * reads.end.astype(np.int64) + reads.strand
    order = np.lexsort((shape, place))
    stacks = ragged.run_offsets(ragged.scramble(place[order].astype(np.uint64)) + shape[order].astype(np.uint64))
    sizes = np.diff(stacks)
    copies = sizes > 1
    if rule == "auto" and copies.any():
        copies &= _are_copies(reads, order, stacks)
    if not copies.any():
        return reads
    digests = reads.name_digests()[order]
    chosen = digests == np.repeat(np.minimum.reduceat(digests, stacks[:-1]), sizes)
    kept = np.empty(len(reads), dtype=bool)
    kept[order] = chosen | ~np.repeat(copies, sizes)
    reads.source.drop("unflagged_duplicate", (~kept).sum())
    return reads.take(kept)


def _are_copies(reads: Reads, order: np.ndarray, stacks: np.ndarray) -> np.ndarray:
    sizes, firsts = np.diff(stacks), stacks[:-1]
    if sizes[sizes >= _AMPLICON_DEPTH].sum() > len(reads) / 2:
        return np.zeros(len(sizes), dtype=bool)
    stacked = firsts[sizes > 1][:: 1 + len(firsts) // 50_000]
    beside = firsts[1:][:: 1 + len(firsts) // 50_000]
    within = _disagreement(reads, order[stacked], order[stacked + 1])
    between = _disagreement(reads, order[beside - 1], order[beside])
    if within < _COPY_DISAGREEMENT and not within > between / 2:
        return np.ones(len(sizes), dtype=bool)
    # Most stacks are separate molecules, but one that towers over its neighbours with one pattern is not.
    usual = pd.Series(sizes).rolling(_NEIGHBOURS, center=True, min_periods=1).median().to_numpy()
    towering = np.flatnonzero((sizes > 3 * usual + 2) & (sizes.sum() < 3 * len(sizes)))
    digests = reads.pattern_digests()
    copies = np.zeros(len(sizes), dtype=bool)
    for stack in towering:
        _, alike = np.unique(digests[order[stacks[stack] : stacks[stack + 1]]], return_counts=True)
        copies[stack] = alike.max() > sizes[stack] / 2
    return copies


def _disagreement(reads: Reads, these: np.ndarray, those: np.ndarray) -> float:
    """The share of differing calls, among the CpGs that paired rows both call. NaN if there are none."""
    one, other = reads.take(these), reads.take(those)
    keys = [contigs.pack(ragged.rows_of(side.offsets), side.positions) for side in (one, other)]
    _, in_one, in_other = np.intersect1d(keys[0], keys[1], assume_unique=True, return_indices=True)
    return float(np.mean(one.calls[in_one] != other.calls[in_other])) if len(in_one) else np.nan
