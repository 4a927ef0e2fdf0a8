"""The commands that turn read files into other files."""

from pathlib import Path
from typing import Annotated

from typer import Option

import methylume
from methylume.cli.arguments import (
    Device,
    File,
    ModelFolder,
    Normal,
    Reference,
    Regions,
    RegionsFormat,
    Seed,
    Sheet,
    Threads,
    Within,
    grouped,
    regions_in,
)
from methylume.options import (
    MarkerOptions,
    ReadOptions,
)


@grouped
def classify(
    file: File,
    model: ModelFolder,
    out: Annotated[Path, Option(help=".tsv, .tsv.gz, .parquet, or .bam with tags for IGV.")],
    reference: Reference = None,
    threads: Threads = None,
    device: Device = None,
    *,
    read_options: ReadOptions,
) -> None:
    """Give each fragment its class and the probability of every class."""
    methylume.classify(file, model, out, reference=reference, read_options=read_options, threads=threads, device=device)


@grouped
def markers(
    samples: Sheet,
    out: Annotated[Path, Option(help="A BED file.")],
    reference: Reference = None,
    within: Within = None,
    sites_out: Annotated[Path | None, Option(help="Also write the test of every CpG here.")] = None,
    normal: Normal = None,
    seed: Seed = 0,
    threads: Threads = None,
    *,
    options: MarkerOptions,
    read_options: ReadOptions,
) -> None:
    """Find the regions that tell the classes apart, in read files or site tables."""
    methylume.markers(
        samples,
        out,
        reference=reference,
        within=within,
        sites_out=sites_out,
        normal=normal,
        options=options,
        read_options=read_options,
        seed=seed,
        threads=threads,
    )


@grouped
def extract(
    file: File,
    out: Annotated[Path, Option(help="NAME.reads.parquet")],
    regions: Regions = None,
    regions_format: RegionsFormat = "auto",
    reference: Reference = None,
    threads: Threads = None,
    *,
    read_options: ReadOptions,
) -> None:
    """Store a file's fragments and calls in a small file that every command reads."""
    methylume.extract(
        file,
        out,
        regions=regions_in(regions, regions_format),
        reference=reference,
        read_options=read_options,
        threads=threads,
    )


@grouped
def pileup(
    file: File,
    out: Annotated[Path, Option(help="NAME.cov or NAME.cov.gz")],
    regions: Regions = None,
    regions_format: RegionsFormat = "auto",
    reference: Reference = None,
    threads: Threads = None,
    *,
    read_options: ReadOptions,
) -> None:
    """Count methylation per CpG, in Bismark's coverage layout."""
    methylume.pileup(
        file,
        out,
        regions=regions_in(regions, regions_format),
        reference=reference,
        read_options=read_options,
        threads=threads,
    )
