"""`extract` and `read`: a file's fragments, on disk or in memory."""

from collections.abc import Iterator
from pathlib import Path

from methylume.errors import UsageError
from methylume.formats import files
from methylume.formats.fasta import Reference
from methylume.formats.read_file import ReadFile
from methylume.formats.region_table import RegionsLike, read_regions
from methylume.formats.store import write_store
from methylume.genome.reads import Reads, Source
from methylume.options import ReadOptions, StrPath
from methylume.parallel import thread_count
from methylume.progress import log


def open_reads(
    file: StrPath | Reads,
    regions: RegionsLike | None,
    reference: StrPath | None,
    options: ReadOptions | None,
    threads: int | None,
) -> ReadFile:
    wanted, fasta = None if regions is None else read_regions(regions), Reference.of(reference)
    if fasta and wanted:
        fasta.check_markers(wanted, "the regions")
    return ReadFile(file, wanted, fasta, options, thread_count(threads))


def read(
    file: StrPath,
    *,
    regions: RegionsLike | None = None,
    reference: StrPath | None = None,
    read_options: ReadOptions | None = None,
    threads: int | None = None,
) -> Reads:
    """The fragments of any read file that have a CpG call and overlap the regions, without PCR copies."""
    return open_reads(file, regions, reference, read_options, threads).load()


def extract(
    file: StrPath | Reads,
    out: StrPath,
    *,
    regions: RegionsLike | None = None,
    reference: StrPath | None = None,
    read_options: ReadOptions | None = None,
    threads: int | None = None,
) -> Source:
    """Write a file's fragments as `NAME.reads.parquet`, which every command reads, and say how they were read."""
    if Path(out).suffix.lower() != ".parquet":
        raise UsageError(f"the output is Parquet, so name it NAME.reads.parquet, not {Path(out).name}.")
    files.check_output(out, [file, regions, reference])
    reads = open_reads(file, regions, reference, read_options, threads)

    def batches() -> Iterator[Reads]:
        yield from reads.batches()
        if reads.reference and reads.regions:
            reads.source.bases = reads.reference.bases(reads.regions)

    written = write_store(batches(), reads.source, out)
    log.info("Wrote %s fragments to %s.%s", f"{written:,}", out, reads.source.losses())
    return reads.source
