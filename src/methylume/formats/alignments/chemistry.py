"""Where a file's calls are, and which way round: its tags, its bases and `--chemistry`, reconciled.

Almost no cytosine outside CpGs is methylated, so a reading that makes most of them so is the wrong way round.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from methylume.errors import MethylumeError, NoReadsError
from methylume.formats.alignments import records as bam
from methylume.formats.alignments.caller import Called, Caller, describe
from methylume.formats.alignments.calling import FROM_BASES, FROM_MM, FROM_XM
from methylume.formats.alignments.stream import Chunk
from methylume.genome import contigs, ragged
from methylume.genome.reads import Source

_ENOUGH = 20
"""Calls, or cytosines outside CpGs, to judge a file by."""
_LONG_READ = 1000
_NOT_BISULFITE = 0.85
_POOR_CONVERSION = 0.1
_NATIVE_CPGS = 0.02
"""Variants and sequencing errors make up to this share of CpGs read as TpG in DNA that was never converted."""
_LOST_TAGS = "Nanopore or PacBio reads may have lost their MM/ML tags in alignment; `minimap2 -y` keeps them."
_NAME_IT = "For TAPS or 5-Base, give --chemistry taps or --chemistry 5-base."


class _Counts(NamedTuple):
    """What one way of reading makes of some records."""

    calls: int
    methylated: int
    outside: int
    """Cytosines outside CpGs."""
    outside_methylated: int

    @classmethod
    def of(cls, batches: Sequence[Called]) -> _Counts:
        calls = np.concatenate([called.reads.calls for called in batches])
        no, yes = (sum(int(b.tallies[name].sum()) for b in batches) for name in ("converted", "unconverted"))
        return cls(len(calls), int(calls.sum()), no + yes, yes)

    @property
    def outside_level(self) -> float:
        return self.outside_methylated / max(self.outside, 1)

    @property
    def one_sided(self) -> bool:
        return self.methylated in (0, self.calls)

    def cpgs_stand_out(self) -> bool:
        """Whether more CpGs read as methylated than the errors outside CpGs account for."""
        expected = self.calls * self.outside_level
        return self.methylated > expected + 2 * np.sqrt(expected)


class _Tags(NamedTuple):
    """XM's letters beside the bases that they stand on."""

    contrary: bool
    """Whether they go against bisulfite's rule that a C is methylated and a T is not."""
    methylated_on_t: bool
    converted: bool
    """Whether a good part of the CpGs read as T, so that SEQ is as the chemistry left it."""


class Reading(NamedTuple):
    method: int
    inverted: bool = False
    tags_knew: bool = False
    """Whether the tags were written for their chemistry, and do not merely repeat the bases."""


def choose(caller: Caller, probe: Chunk) -> Reading:
    """How to call a file, from a `probe` of its primary alignments."""
    path, options, records = caller.stream.path, caller.options, describe(caller.stream, probe)
    with_xm = records[(records["xm_at"] > 0) & (records["strand"] != 0)]
    tags = _compare_xm(probe.data, with_xm) if len(with_xm) else None
    if records["mm_at"].any() and _mm_serves(caller, probe, records, tags):
        return Reading(FROM_MM, tags_knew=True)
    if options.chemistry == "modbam" and (caller.reference or tags or not records["mm_at"].any()):
        found = "its bases are converted, so that its MM/ML tags cannot hold every call"
        raise MethylumeError(
            f"{path} is not a modBAM: {found if records['mm_at'].any() else 'its reads have no MM/ML tags'}. "
            f"Leave --chemistry out. {_LOST_TAGS}"
        )
    if tags and tags.contrary:
        if tags.methylated_on_t and options.chemistry in ("bisulfite", "em-seq"):
            raise MethylumeError(
                f"{path} is not {options.chemistry}: its XM tags call a cytosine methylated where it reads as T, as "
                "for TAPS or 5-Base. Leave --chemistry out."
            )
        return Reading(FROM_XM, tags_knew=True)
    if caller.reference or tags:
        return Reading(FROM_BASES if caller.reference else FROM_XM, options.inverted)
    if not len(records):
        raise NoReadsError(f"{path} has no aligned reads.")
    if records["mm_at"].any():
        raise MethylumeError(
            f"{path} needs --reference: its MM/ML tags hold calls of one state only, as they would if its bases were "
            "converted, and only the FASTA can tell."
        )
    if records["xm_at"].any():
        why = "its reads have XM tags, but not the XG tag that tells their strand. Such reads"
    else:
        why = "reads without XM or MM tags"
    raise MethylumeError(f"{path} needs --reference: {why} are called against the FASTA that they were aligned to.")


def _read(caller: Caller, probe: Chunk, method: int, inverted: bool = False) -> Called:
    return replace(caller, rules=caller.rules._replace(method=method, inverted=inverted))(probe)


def _mm_serves(caller: Caller, probe: Chunk, records: np.ndarray, tags: _Tags | None) -> bool:
    """MM describes the cytosines in SEQ. Where some read as T, it can hold the calls of one state only."""
    if tags and tags.converted:
        return False
    called = _read(caller, probe, FROM_MM)
    counts = _Counts.of([called])
    if tags and tags.contrary:
        _require_agreement(caller, called, _read(caller, probe, FROM_XM))
    if not counts.one_sided and np.mean(records["mm_at"] > 0) >= 0.5:
        return True
    if caller.reference:
        bases = _Counts.of([_read(caller, probe, FROM_BASES, inverted=True)])
        # After TAPS every C that is left is unmethylated. Beside methylated calls, CpGs that read as T are variants.
        may_be_taps = not (counts.methylated and counts.one_sided)
        return not (bases.outside_level > 0.5 or (may_be_taps and bases.cpgs_stand_out() and bases.methylated >= 3))
    if tags and not counts.calls:
        return False
    if not counts.one_sided or not counts.calls:
        return True
    if counts.calls < _ENOUGH and len(records) < _ENOUGH / 2:
        return True
    if counts.methylated:
        return _keeps_cytosines(probe.data, records)
    # Nothing is methylated. That is how TAPS or 5-Base would look, and only the FASTA or XM could rule it out.
    long_reads = (records["length"] > _LONG_READ).any() or records["duplex"].any()
    return tags is not None or (bool(long_reads) and caller.options.chemistry in ("auto", "modbam"))


def _bases(data: np.ndarray, records: np.ndarray) -> np.ndarray:
    """The codes of the records' bases, one after the other."""
    offsets = ragged.offsets_of(records["length"])
    index = np.arange(offsets[-1]) - np.repeat(offsets[:-1], records["length"])
    return data[np.repeat(records["bases_at"], records["length"]) + (index >> 1)] >> (4 - 4 * (index & 1)) & 15


def _keeps_cytosines(data: np.ndarray, records: np.ndarray) -> bool:
    """Whether reads have cytosines outside CpGs on the strand that was sequenced. Bisulfite leaves next to none."""
    bases = _bases(data, records)
    by_flags = (records["flag"] & bam.REVERSE > 0) == (records["flag"] & bam.READ2 > 0)
    top = np.repeat(np.where(records["strand"] == 0, by_flags, records["strand"] > 0), records["length"])
    c, g = bases == bam.BASE_C, bases == bam.BASE_G
    return bool(np.where(top, c & ~np.roll(g, -1), g & ~np.roll(c, 1)).mean() > 0.08)


def _compare_xm(data: np.ndarray, records: np.ndarray) -> _Tags:
    letters = ragged.gather(data, records["xm_at"], ragged.offsets_of(records["length"]))
    seen = np.bincount(16 * letters.astype(np.int64) + _bases(data, records), minlength=4096).reshape(256, 16)
    on_c, on_t = seen[:, bam.BASE_C] + seen[:, bam.BASE_G], seen[:, bam.BASE_T] + seen[:, bam.BASE_A]
    methylated, unmethylated, cpg = list(b"ZXH"), list(b"zxh"), list(b"Zz")
    against = on_t[methylated].sum() + on_c[unmethylated].sum()
    return _Tags(
        contrary=against > 0.1 * (on_c + on_t)[methylated + unmethylated].sum(),
        methylated_on_t=on_t[methylated].sum() > on_c[methylated].sum(),
        converted=on_t[cpg].sum() > 0.001 * on_c[cpg].sum() or on_t[list(b"xh")].sum() > on_c[list(b"xhXH")].sum(),
    )


def _require_agreement(caller: Caller, one: Called, other: Called) -> None:
    keys = [contigs.pack(ragged.rows_of(side.reads.offsets), side.reads.positions) for side in (one, other)]
    _, in_one, in_other = np.intersect1d(keys[0], keys[1], return_indices=True)
    if len(in_one) >= _ENOUGH and (share := np.mean(one.reads.calls[in_one] != other.reads.calls[in_other])) > 0.25:
        raise MethylumeError(
            f"the XM and MM/ML tags of {caller.stream.path} contradict each other at {share:.0%} of their calls. "
            "Remove the wrong ones with `samtools view --remove-tag`."
        )


def check(caller: Caller, reading: Reading, batches: Sequence[Called], source: Source) -> None:
    """Refuse a reading that the file's cytosines show to be wrong, and note one that they cast doubt on."""
    path, chemistry, counts = caller.stream.path, caller.options.chemistry, _Counts.of(batches)
    if reading.method == FROM_MM and counts.calls >= 5 * _ENOUGH and not counts.methylated:
        source.doubts["no_methylation"] = "not one call in its MM/ML tags is methylated, so they may be incomplete"
    if counts.outside < _ENOUGH or not counts.calls:
        return
    source.unconverted = share = counts.outside_level
    if reading.tags_knew and share > 0.5:
        raise MethylumeError(
            f"the XM tags of {path} call {share:.0%} of its cytosines outside CpGs methylated, so they were written "
            "for another chemistry. Remove them with `samtools view --remove-tag XM`, and give --reference."
        )
    if reading.inverted and share > 0.5:
        raise MethylumeError(
            f"{path} is not {chemistry}: {share:.0%} of its cytosines outside CpGs read as T, as after bisulfite or "
            "EM-seq. Leave --chemistry out."
        )
    if share > _NOT_BISULFITE:
        finding = (
            f"{share:.0%} of the cytosines outside CpGs in {path} are unconverted, so it is not bisulfite or EM-seq"
        )
        as_taps = _Counts(
            counts.calls, counts.calls - counts.methylated, counts.outside, counts.outside - counts.outside_methylated
        )
        if as_taps.cpgs_stand_out() and as_taps.methylated > _NATIVE_CPGS * counts.calls:
            raise MethylumeError(f"{finding}. {_NAME_IT}")
        raise MethylumeError(f"{finding}, and its CpGs are not converted either. {_LOST_TAGS} {_NAME_IT}")
    if reading.inverted and counts.calls >= _ENOUGH and not counts.cpgs_stand_out():
        raise MethylumeError(
            f"{path} is not {chemistry}: it shows no conversion, as its CpGs read as T no more often than its other "
            f"cytosines do. {_LOST_TAGS}"
        )
    if reading.inverted and counts.calls >= _ENOUGH and counts.methylated < _NATIVE_CPGS * counts.calls:
        source.doubts["no_methylation"] = (
            f"only {counts.methylated / counts.calls:.1%} of its CpGs read as methylated, as if it were unconverted"
        )
    if share > _POOR_CONVERSION:
        source.doubts["poor_conversion"] = (
            f"{share:.0%} of its cytosines outside CpGs read as methylated, so its methylation is overstated"
        )
