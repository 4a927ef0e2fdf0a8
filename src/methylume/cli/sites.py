"""`methylume sites`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import methylume
from methylume.cli.arguments import (
    Device,
    ModelFolder,
    NeededReference,
    Seed,
    Threads,
    grouped,
    names_in,
)
from methylume.cli.printing import print_table
from methylume.errors import UsageError
from methylume.options import (
    SiteFilter,
    SiteFormat,
    SiteMethod,
    SiteOptions,
)

Tables = Annotated[list[Path], Argument(help="Site tables of any layout. Several are replicates.", metavar="TABLE...")]


@grouped
def train(
    tables: Tables,
    reference: NeededReference,
    out: Annotated[Path, Option(help="The model's folder.")],
    method: Annotated[SiteMethod, Option(help="Ours, or the UNet paper's CLASSIFIER-SELECTOR.")] = "context",
    seed: Seed = 0,
    threads: Threads = None,
    device: Device = None,
    *,
    options: SiteOptions,
    site_filter: SiteFilter,
) -> None:
    """Learn which CpGs are methylated from the DNA around them."""
    methylume.train_sites(
        tables,
        out,
        reference=reference,
        method=method,
        options=options,
        site_filter=site_filter,
        seed=seed,
        threads=threads,
        device=device,
    )


def predict(
    model: ModelFolder,
    reference: NeededReference,
    out: Annotated[Path, Option(help=".tsv or .bedGraph, also with .gz, or .parquet.")],
    file: Annotated[
        Path | None, Argument(help="Sites or regions. Without it, the whole genome.", metavar="[FILE]")
    ] = None,
    contigs: Annotated[str, Option(help="Only these, separated by commas.")] = "",
    site_format: Annotated[SiteFormat, Option("--format", help="The layout of a site table.")] = "auto",
    threads: Threads = None,
    device: Device = None,
) -> None:
    """Give CpGs their probability of being methylated."""
    methylume.write_predicted_sites(
        file, model, out, reference=reference, contigs=contigs, site_format=site_format, threads=threads, device=device
    )


@grouped
def evaluate(
    tables: Tables,
    model: ModelFolder,
    reference: NeededReference,
    out: Annotated[Path, Option(help="The folder for report.html, the tables and the plots.")],
    promoters: Annotated[Path | None, Option(help="Genes as BED, GTF or GFF3, to report each promoter.")] = None,
    threads: Threads = None,
    device: Device = None,
    *,
    site_filter: SiteFilter,
) -> None:
    """Score a model on sites outside its training blocks, beside two baselines."""
    scores = methylume.evaluate_sites(
        tables,
        model,
        out,
        reference=reference,
        promoters=promoters,
        site_filter=site_filter,
        threads=threads,
        device=device,
    ).metrics
    shown = scores[scores["metric"].isin(["auroc", "accuracy", "mcc"])]
    print_table(shown.round(4))


@grouped
def compare(
    tables: Tables,
    reference: NeededReference,
    out: Annotated[Path, Option(help="The folder for comparison.tsv. Finished rows there are not redone.")],
    methods: Annotated[list[str] | None, Option(help="Separated by commas. Defaults to all 13.")] = None,
    windows: Annotated[list[str] | None, Option("--windows", "--window", help="Defaults to 250,500,750.")] = None,
    seed: Seed = 0,
    threads: Threads = None,
    device: Device = None,
    *,
    options: SiteOptions,
    site_filter: SiteFilter,
) -> None:
    """Train and evaluate every selector, classifier and window."""
    named: Any = names_in(methods)
    if not all(map(str.isdecimal, sizes := names_in(windows))):
        raise UsageError(f"--windows '{','.join(sizes)}' should look like 250,500,750.")
    table = methylume.compare_sites(
        tables,
        out,
        reference=reference,
        methods=named,
        windows=list(map(int, sizes)),
        options=options,
        site_filter=site_filter,
        seed=seed,
        threads=threads,
        device=device,
    )
    print_table(table[["method", "window", "validation_auroc", "auroc", "accuracy", "mcc", "train_seconds"]].round(3))
