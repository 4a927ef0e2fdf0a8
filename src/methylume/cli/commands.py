"""The commands: each a few lines around one public function."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import methylume
from methylume.cli.arguments import (
    Device,
    File,
    Normal,
    Reference,
    Regions,
    RegionsFormat,
    Seed,
    Sheet,
    Threads,
    Within,
    grouped,
)
from methylume.errors import UsageError
from methylume.options import (
    EstimateOptions,
    Estimator,
    MarkerOptions,
    Method,
    NetworkOptions,
    Preset,
    ReadOptions,
    RegionFormat,
)

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
simulate = typer.Typer(no_args_is_help=True, help="Make samples whose truth is known.")
app.add_typer(simulate, name="simulate")

_MAX_PRINTED_ROWS = 60


def _print_version(asked: bool) -> None:
    if asked:
        print(f"methylume {methylume.__version__}")
        raise typer.Exit


@app.callback()
def _main(
    version: Annotated[bool, Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Tell which cell type each DNA fragment came from, and what share of a sample is tumour."""


def _regions(path: Path | None, format: RegionFormat) -> Any:
    return path if path is None or format == "auto" else methylume.read_regions(path, format)


def _print(table: Any) -> None:
    formats = dict.fromkeys(("truth", "fraction", "lower", "upper"), "{:.4f}".format) | {"p_value": "{:.2g}".format}
    print(table.to_string(index=False, formatters=formats, na_rep="", max_rows=_MAX_PRINTED_ROWS))


def _names(given: list[str] | None) -> tuple[str, ...]:
    return tuple(name.strip() for names in given or () for name in names.split(","))


@app.command()
def demo(
    out: Annotated[Path | None, Option(help="Keep the BAMs, the model and the results in this folder.")] = None,
    seed: Seed = 0,
    threads: Threads = None,
) -> None:
    """Simulate a cohort, train, deconvolve, and print the truth beside each estimate."""
    _print(methylume.demo(out, seed=seed, threads=threads))


@app.command()
@grouped
def train(
    samples: Sheet,
    out: Annotated[Path, Option(help="The model's folder.")],
    regions: Regions = None,
    regions_format: RegionsFormat = "auto",
    within: Within = None,
    reference: Reference = None,
    method: Annotated[Method, Option(help="The classifier.")] = "compact",
    normal: Normal = None,
    seed: Seed = 0,
    threads: Threads = None,
    device: Device = None,
    *,
    network_options: NetworkOptions,
    marker_options: MarkerOptions,
    read_options: ReadOptions,
) -> None:
    """Train a model on labelled references, or on a MethylBERT table. Without --regions, markers are found first."""
    methylume.train(
        samples,
        out,
        regions=_regions(regions, regions_format),
        within=within,
        reference=reference,
        method=method,
        normal=normal,
        network_options=network_options,
        marker_options=marker_options,
        read_options=read_options,
        seed=seed,
        threads=threads,
        device=device,
    )


@app.command()
@grouped
def deconvolve(
    files: Annotated[list[Path], Argument(help="Read files, or a sheet of them.", metavar="FILE...")],
    out: Annotated[Path, Option(help="The folder for fractions.tsv, regions.tsv and run.json.")],
    model: Annotated[Path | None, Option(help="A folder that train wrote.")] = None,
    atlas: Annotated[Path | None, Option(help="A UXM atlas, in place of a model.")] = None,
    controls: Annotated[Path | None, Option(help="A sheet of healthy samples of the same assay.")] = None,
    estimator: Annotated[Estimator, Option(help="Ours, or a published one, which gives no intervals.")] = "mixture",
    include: Annotated[list[str] | None, Option(help="Only these classes, separated by commas.")] = None,
    exclude: Annotated[list[str] | None, Option(help="Not these classes.")] = None,
    unknown: Annotated[bool, Option("--unknown", help="Add a class for cell types that the references lack.")] = False,
    sex_chromosomes: Annotated[bool, Option("--sex-chromosomes", help="Use an atlas's markers on X and Y.")] = False,
    reference: Reference = None,
    threads: Threads = None,
    device: Device = None,
    *,
    read_options: ReadOptions,
) -> None:
    """Estimate each sample's tumour fraction or cell-type make-up, with intervals."""
    options = EstimateOptions(estimator, _names(include), _names(exclude), unknown, sex_chromosomes)
    result = methylume.deconvolve(
        files,
        out,
        model=model,
        atlas=atlas,
        controls=controls,
        reference=reference,
        options=options,
        read_options=read_options,
        threads=threads,
        device=device,
    )
    _print(result.fractions[["sample", "cell_type", "fraction", "lower", "upper", "p_value", "status"]])
    if result.failures:
        raise typer.Exit(1)


@app.command()
@grouped
def classify(
    file: File,
    model: Annotated[Path, Option(help="A folder that train wrote.")],
    out: Annotated[Path, Option(help=".tsv, .tsv.gz, .parquet, or .bam with tags for IGV.")],
    reference: Reference = None,
    threads: Threads = None,
    device: Device = None,
    *,
    read_options: ReadOptions,
) -> None:
    """Give each fragment its class and the probability of every class."""
    methylume.classify(file, model, out, reference=reference, read_options=read_options, threads=threads, device=device)


@app.command()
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


@app.command()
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
        regions=_regions(regions, regions_format),
        reference=reference,
        read_options=read_options,
        threads=threads,
    )


@app.command()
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
        regions=_regions(regions, regions_format),
        reference=reference,
        read_options=read_options,
        threads=threads,
    )


@app.command()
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


@app.command()
@grouped
def benchmark(
    samples: Sheet,
    out: Annotated[Path, Option(help="The folder for benchmark.tsv, benchmark.png and mixtures.tsv.")],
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
    named: Any = _names(methods)
    result = methylume.benchmark(
        samples,
        out,
        regions=_regions(regions, regions_format),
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
    _print(result.summary.round(4))


@simulate.command()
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


@simulate.command()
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
        regions=_regions(regions, regions_format),
        reference=reference,
        read_options=read_options,
        seed=seed,
        threads=threads,
    )
