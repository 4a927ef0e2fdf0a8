"""Simulated fragments as the BAM that Bismark would write for them."""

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


def write_bam(reads: Reads, genome: np.ndarray, path: Path, rng: np.random.Generator, paired: bool = True) -> None:
    """A sorted, indexed BAM. Each mate covers two thirds of its fragment, so mates overlap."""
    start = reads.start - rng.integers(_MAX_FLANK, size=len(reads))
    length = reads.end + 1 + rng.integers(_MAX_FLANK, size=len(reads)) - start
    top = rng.random(len(reads)) < 0.5
    offsets = ragged.offsets_of(length)
    bases, on_top = ragged.gather(genome, start, offsets), np.repeat(top, length)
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

    sam = path.with_suffix(".sam")
    with sam.open("wb") as file:
        file.write(f"@HD\tVN:1.6\n@SQ\tSN:{CONTIG}\tLN:{len(genome)}\n@CO\tSimulated reads\n".encode())
        for left in (True, False) if paired else (True,):
            shift = 0 if left else length - size
            flags = ((99, 163) if left else (147, 83)) if paired else (0, 16)
            columns = [
                np.arange(len(reads)),
                np.where(top, *flags),
                CONTIG,
                start + shift + 1,
                42,
                pd.Series(size).astype(str) + "M",
                CONTIG if paired else "*",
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
