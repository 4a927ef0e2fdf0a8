"""Simulated fragments as the BAM that Bismark would write for them."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pysam

from methylume.formats.fasta import A, C, G, T
from methylume.formats.results import tab_separated
from methylume.genome import ragged
from methylume.genome.reads import Reads
from methylume.simulation.population import CONTIG

_MAX_FLANK = 8
"""Less than the distance between simulated CpGs, so that a fragment covers only its own."""


def write_fasta(genome: np.ndarray, path: Path) -> None:
    path.write_bytes(f">{CONTIG}\n".encode() + genome.tobytes() + b"\n")


def write_bam(reads: Reads, genome: np.ndarray, path: Path, rng: np.random.Generator) -> None:
    """A `Population`'s fragments, given ends and strands, as pairs."""
    start = reads.start - rng.integers(_MAX_FLANK, size=len(reads))
    end = reads.end + 1 + rng.integers(_MAX_FLANK, size=len(reads))
    strand = np.where(rng.random(len(reads)) < 0.5, 1, -1)
    reads = replace(reads, spans=np.column_stack([start, end, reads.spans[:, 2:]]), strand=strand)
    write_alignments(
        reads, ragged.gather(genome, start, ragged.offsets_of(end - start)), {CONTIG: len(genome)}, path, True
    )


def write_alignments(reads: Reads, bases: np.ndarray, lengths: dict[str, int], path: Path, paired: bool) -> None:
    """A sorted, indexed BAM. `bases` are the reference's under each fragment, of which a mate covers two thirds."""
    start, length, top = reads.start, reads.end - reads.start, reads.strand > 0
    offsets, on_top = ragged.offsets_of(length), np.repeat(top, length)
    chrom = pd.Categorical.from_codes(reads.contig, list(reads.contigs))
    cytosine = bases == np.where(on_top, C, G)
    bases[cytosine] = np.where(on_top[cytosine], T, A)
    context = np.where(cytosine, ord("h"), ord(".")).astype(np.uint8)
    at = reads.positions + np.repeat(offsets[:-1] - start + ~top, reads.cpgs)
    context[at] = np.where(reads.calls, ord("Z"), ord("z"))
    bases[at[reads.calls > 0]] = np.where(on_top[at[reads.calls > 0]], C, G)

    size = (2 * length + 2) // 3 if paired else length
    bounds = ragged.offsets_of(size)

    def text(values: np.ndarray) -> pd.Series:
        return pa.LargeStringArray.from_buffers(len(size), pa.py_buffer(bounds), pa.py_buffer(values)).to_pandas()

    sequences = "".join(f"@SQ\tSN:{name}\tLN:{size}\n" for name, size in lengths.items())
    sam = path.with_suffix(".sam")
    with sam.open("wb") as file:
        file.write(f"@HD\tVN:1.6\n{sequences}@CO\tSimulated reads\n".encode())
        for left in (True, False) if paired else (True,):
            shift = 0 if left else length - size
            flags = ((99, 163) if left else (147, 83)) if paired else (0, 16)
            columns = [
                np.arange(len(reads)),
                np.where(top, *flags),
                chrom,
                start + shift + 1,
                42,
                pd.Series(size).astype(str) + "M",
                "=" if paired else "*",
                (start + length - size - shift + 1) * paired,
                length * paired * (1 if left else -1),
                text(ragged.gather(bases, offsets[:-1] + shift, bounds)),
                text(np.full(bounds[-1], ord("F"), np.uint8)),
                "XM:Z:" + text(ragged.gather(context, offsets[:-1] + shift, bounds)),
                np.where((top == left) | (not paired), "XR:Z:CT", "XR:Z:GA"),
                np.where(top, "XG:Z:CT", "XG:Z:GA"),
            ]
            table = pa.Table.from_pandas(pd.DataFrame({str(index): column for index, column in enumerate(columns)}))
            file.writelines(map(tab_separated, table.to_batches(100_000)))
    pysam.sort("--no-PG", "-l", "1", "-o", str(path), str(sam))
    sam.unlink()
    pysam.index(str(path))
