"""Methylation calls from alignments: the kernel."""

from typing import NamedTuple

import numpy as np

from methylume.formats.alignments import modifications
from methylume.formats.alignments.records import (
    BASE_C,
    BASE_G,
    MOVES_READ,
    MOVES_REFERENCE,
    PAIRED,
    READ2,
    REVERSE,
    base_at,
    int32_at,
)
from methylume.formats.fasta import A, C, G, N, T
from methylume.jit import kernel

FROM_XM, FROM_BASES, FROM_MM = range(3)

TALLY = np.dtype(
    [(name, np.int32) for name in ("converted", "unconverted", "matches", "mismatches", "beyond", "bad_tags")]
)
"""For each record: cytosines outside CpGs that read as T and as C; reference A and T that the read agrees and
disagrees with; bases where the FASTA has no sequence; and whether its MM and ML are malformed."""

_NONE = 2
_XM_CALL = np.full(256, _NONE, dtype=np.uint8)
_XM_CALL[list(b"zZ")] = 0, 1
_XM_OTHER = np.full(256, _NONE, dtype=np.uint8)
_XM_OTHER[list(b"xhXH")] = 0, 0, 1, 1
_LETTERS = np.frombuffer(b"=ACMGRSVTWYHKDBN", np.uint8)
_SAME = ord("=")


class Rules(NamedTuple):
    method: int
    inverted: bool
    min_quality: int
    trim: tuple[int, int, int, int]


@kernel
def call(
    data: np.ndarray,
    records: np.ndarray,
    genome: np.ndarray,
    genome_at: np.ndarray,
    rules: Rules,
    confidence: float | None,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Offsets into the calls; each call's position, state and index in SEQ; and a `TALLY` for each record.

    `genome_at` is where each record starts in `genome`, which is empty without a reference. Records whose strand
    no tag gave get one. `confidence` is None unless calls come from MM, which spares compiling that parser.
    """
    offsets = np.zeros(len(records) + 1, dtype=np.int64)
    tallies = np.zeros(len(records), dtype=TALLY)
    calls = np.empty((records["length"].sum(), 3), dtype=np.int32)
    longest = records["length"].max() if len(records) else 0
    places, chances = np.empty(longest, dtype=np.int32), np.empty(longest, dtype=np.int16)
    size = 0
    for index in range(len(records)):
        record, tally = records[index], tallies[index]
        _align(data, record, places)
        bases = genome[genome_at[index] - 1 :] if len(genome) else genome  # bases[place + 1] is under a read's base
        guess = _compare(data, record, places, bases, tally) if len(genome) else 0
        if guess and rules.method == FROM_BASES and not rules.inverted:
            record.strand = guess  # this overrules the tag: bwa-meth puts non-directional reads on the wrong strand
        elif not record.strand:
            record.strand = 1 if (record.flag & REVERSE != 0) == (record.flag & READ2 != 0) else -1
        found = 0
        if rules.method == FROM_XM:
            found = _from_xm(data, record, places, tally, calls[size:])
        elif rules.method == FROM_BASES:
            found = _from_bases(data, record, places, bases, rules.inverted, tally, calls[size:])
        elif confidence is not None:
            tally.bad_tags = not modifications.methylation(data, record, chances)
            if not tally.bad_tags:
                found = _from_chances(data, record, places, bases, chances, confidence, calls[size:])
        size += _keep_trusted(data, record, places, rules, calls[size : size + found])
        offsets[index + 1] = size
    return offsets, calls[:size], tallies


@kernel
def _align(data: np.ndarray, record: np.record, places: np.ndarray) -> None:
    """Each base's distance from the alignment's start on the reference, or -1 if it is not aligned."""
    index = place = 0
    for operation in range(record.operations):
        word = int32_at(data, record.cigar_at + 4 * operation) & 0xFFFFFFFF
        length, in_reference = word >> 4, MOVES_REFERENCE >> (word & 15) & 1
        if MOVES_READ >> (word & 15) & 1:
            for step in range(length):
                places[index + step] = place + step if in_reference else -1
            index += length
        place += length * in_reference


@kernel
def _letter(data: np.ndarray, record: np.record, index: int, under: int) -> int:
    letter = _LETTERS[base_at(data, record.bases_at, index)]
    return under if letter == _SAME else letter


@kernel
def _compare(data: np.ndarray, record: np.record, places: np.ndarray, bases: np.ndarray, tally: np.record) -> int:
    """Tally how the read fits the reference, and return the strand that its conversions clearly show, or 0."""
    top = bottom = plain = matches = beyond = 0
    for index in range(record.length):
        if places[index] >= 0:
            under = bases[places[index] + 1]
            letter = _letter(data, record, index, under)
            top += (under == C) & (letter == T)
            bottom += (under == G) & (letter == A)
            unconvertible = ((under == A) | (under == T)) & (letter != N)
            plain += unconvertible
            matches += unconvertible & (letter == under)
            beyond += under == N
    tally.matches, tally.mismatches, tally.beyond = matches, plain - matches, beyond
    return (top > 2 * bottom + 2) - (bottom > 2 * top + 2)


@kernel
def _from_xm(data: np.ndarray, record: np.record, places: np.ndarray, tally: np.record, out: np.ndarray) -> int:
    found = converted = unconverted = 0
    for index in range(record.length):
        symbol = data[record.xm_at + index]
        converted += _XM_OTHER[symbol] == 0
        unconverted += _XM_OTHER[symbol] == 1
        if _XM_CALL[symbol] != _NONE and places[index] >= 0:
            out[found, 0], out[found, 1], out[found, 2] = places[index] - (record.strand < 0), _XM_CALL[symbol], index
            found += 1
    tally.converted, tally.unconverted = converted, unconverted
    return found


@kernel
def _from_bases(
    data: np.ndarray,
    record: np.record,
    places: np.ndarray,
    bases: np.ndarray,
    inverted: bool,
    tally: np.record,
    out: np.ndarray,
) -> int:
    cytosine, changed, partner = (C, T, G) if record.strand > 0 else (G, A, C)
    found = converted = unconverted = 0
    for index in range(record.length):
        place = places[index]
        if place >= 0:
            under, beside = bases[place + 1], bases[place + 1 + record.strand]
            letter = _letter(data, record, index, under)
            elsewhere = (under == cytosine) & (beside != partner) & (beside != N)
            converted += elsewhere & (letter == changed)
            unconverted += elsewhere & (letter == cytosine)
            if (under == cytosine) & (beside == partner) & ((letter == cytosine) | (letter == changed)):
                out[found, 0], out[found, 2] = place - (record.strand < 0), index
                out[found, 1] = (letter == cytosine) != inverted
                found += 1
    tally.converted, tally.unconverted = converted, unconverted
    return found


@kernel
def _from_chances(
    data: np.ndarray,
    record: np.record,
    places: np.ndarray,
    bases: np.ndarray,
    chances: np.ndarray,
    min_confidence: float,
    out: np.ndarray,
) -> int:
    found = 0
    for index in range(record.length):
        if chances[index] == modifications.UNKNOWN or places[index] < 0:
            continue
        bottom = np.int64(base_at(data, record.bases_at, index) == BASE_G)
        place, first = places[index] - bottom, index - bottom
        if len(bases):
            in_cpg = bases[place + 1] == C and bases[place + 2] == G
        else:
            in_cpg = 0 <= first < record.length - 1 and (
                base_at(data, record.bases_at, first) == BASE_C and base_at(data, record.bases_at, first + 1) == BASE_G
            )
        chance = chances[index] / modifications.CERTAIN
        if in_cpg and max(chance, 1 - chance) >= min_confidence:
            out[found, 0], out[found, 1], out[found, 2] = place, chance > 0.5, index
            found += 1
    return found


@kernel
def _keep_trusted(data: np.ndarray, record: np.record, places: np.ndarray, rules: Rules, calls: np.ndarray) -> int:
    """Move the calls that pass the quality filter and the trims to the front, at their true positions."""
    own, other = (2, 0) if record.flag & PAIRED and record.flag & READ2 else (0, 2)
    backwards = record.flag & REVERSE != 0
    left, right = (rules.trim[own + 1], rules.trim[own]) if backwards else (rules.trim[own], rules.trim[own + 1])
    # The start of the other mate is an end of the molecule, so it is trimmed from this mate too.
    low, high = -1, np.int64(1 << 40)
    if record.flag & PAIRED and rules.trim[other] and record.insert and record.mate_contig == record.contig:
        if backwards:
            low = record.mate_start - record.start + rules.trim[other]
        else:
            high = abs(np.int64(record.insert)) - rules.trim[other]
    qualities_at = record.bases_at + (record.length + 1) // 2
    kept = 0
    for call in range(len(calls)):
        position, state, index = record.start + calls[call, 0], calls[call, 1], calls[call, 2]
        sure = rules.method == FROM_MM or data[qualities_at + index] >= rules.min_quality
        if sure and position >= 0 and left <= index < record.length - right and low <= places[index] < high:
            calls[kept, 0], calls[kept, 1], calls[kept, 2] = position, state, index
            kept += 1
    return kept
