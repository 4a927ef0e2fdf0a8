"""The commands for trying methods out."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import methylume
from methylume.cli.arguments import (
    Device,
    Normal,
    Reference,
    Regions,
    RegionsFormat,
    Seed,
    Sheet,
    Threads,
    grouped,
    names_in,
    regions_in,
)
from methylume.cli.printing import print_table
from methylume.errors import UsageError
from methylume.options import (
    MarkerOptions,
    NetworkOptions,
    Preset,
    ReadOptions,
)


def pretrain(
    fasta: Annotated[Path, Argument(help="Any genome.", metavar="FASTA")],
    out: Annotated[Path, Option(help="The folder for the encoder. Repeat the command to resume a killed run.")],
    preset: Annotated[Preset, Option(help="small trains on a laptop; the others are the paper's.")] = "small",
    steps: Annotated[int | None, Option(help="Defaults to 2,000 for small, and the paper's 120,000 otherwise.")] = None,
    seed: Seed = 0,
    threads: Threads = None,
    device: Device = None,
) -> None:
    """Pre-train MethylBERT's encoder on a genome, for train --method methylbert --pretrained."""
    methylume.pretrain(fasta, out, preset=preset, steps=steps, seed=seed, threads=threads, device=device)


@grouped
def benchmark(
    samples: Sheet,
    out: Annotated[Path, Option(help="The folder for report.html and the tables.")],
    regions: Regions = None,
    regions_format: RegionsFormat = "auto",
    reference: Reference = None,
    methods: Annotated[list[str] | None, Option(help="Separated by commas. Defaults to all that can run.")] = None,
    fragments: Annotated[int, Option(help="The most in a mixture.")] = 10_000,
    normal: Normal = None,
    seed: Seed = 0,
    threads: Threads = None,
    device: Device = None,
    *,
    network_options: NetworkOptions,
    marker_options: MarkerOptions,
    read_options: ReadOptions,
) -> None:
    """Compare the methods on your own references, leaving donors out."""
    named: Any = names_in(methods)
    result = methylume.benchmark(
        samples,
        out,
        regions=regions_in(regions, regions_format),
        reference=reference,
        methods=named,
        fragments=fragments,
        normal=normal,
        network_options=network_options,
        marker_options=marker_options,
        read_options=read_options,
        seed=seed,
        threads=threads,
        device=device,
    )
    print_table(result.summary.round(4))


def reads(
    fasta: Annotated[Path, Argument(help="Any genome.", metavar="FASTA")],
    out: Annotated[Path, Option(help="The folder for the BAMs, samples.tsv and regions.bed.")],
    alpha: Annotated[float, Option(help="The paper has 0.1, 1, 2 and 3; higher is harder.")] = 1.0,
    read_length: int = 150,
    coverage: Annotated[float, Option(help="Of each class.")] = 100,
    cpg_specific: Annotated[
        bool, Option("--cpg-specific", help="Classes differ only in which CpGs are methylated.")
    ] = False,
    islands: Annotated[int, Option(help="How many of those with the most CpGs.")] = 100,
    seed: Seed = 0,
) -> None:
    """Simulate the MethylBERT paper's tumour and normal reads on a genome's CpG islands."""
    methylume.simulate_reads(
        fasta,
        out,
        alpha=alpha,
        read_length=read_length,
        coverage=coverage,
        cpg_specific=cpg_specific,
        islands=islands,
        seed=seed,
    )


def _fractions(text: str) -> dict[str, float]:
    try:
        return {name.strip(): float(share) for name, share in (part.rsplit("=", 1) for part in text.split(","))}
    except ValueError as error:
        raise UsageError(f"--fractions '{text}' should look like tumour=0.05,normal=0.95.") from error


@grouped
def mixture(
    samples: Sheet,
    out: Annotated[Path, Option(help="The folder for the mixtures, samples.tsv and truth.tsv.")],
    fractions: Annotated[
        list[str], Option(help="Such as tumour=0.05; other classes share the rest. Repeat for more mixtures.")
    ],
    fragments: Annotated[int, Option(help="In each mixture.")] = 10_000,
    replicates: Annotated[int, Option(help="Of each set of fractions.")] = 1,
    regions: Regions = None,
    regions_format: RegionsFormat = "auto",
    reference: Reference = None,
    seed: Seed = 0,
    threads: Threads = None,
    *,
    read_options: ReadOptions,
) -> None:
    """Mix the fragments of real files at given fractions."""
    methylume.simulate_mixture(
        samples,
        out,
        [_fractions(text) for text in fractions],
        fragments=fragments,
        replicates=replicates,
        regions=regions_in(regions, regions_format),
        reference=reference,
        read_options=read_options,
        seed=seed,
        threads=threads,
    )
