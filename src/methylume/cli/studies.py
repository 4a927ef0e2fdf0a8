"""The commands that lead from references to fractions."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import methylume
from methylume.cli.arguments import (
    Classifier,
    ControlGroup,
    Controls,
    Device,
    EstimatorName,
    Groups,
    Normal,
    Reference,
    Regions,
    RegionsFormat,
    Seed,
    Sheet,
    Threads,
    Unknown,
    Within,
    grouped,
    names_in,
    regions_in,
)
from methylume.cli.printing import print_fractions, print_table
from methylume.options import (
    EstimateOptions,
    MarkerOptions,
    NetworkOptions,
    ReadOptions,
)


def demo(
    out: Annotated[Path | None, Option(help="Keep the BAMs, the model and the results in this folder.")] = None,
    seed: Seed = 0,
    threads: Threads = None,
) -> None:
    """Simulate a cohort, train, deconvolve, and print the truth beside each estimate."""
    print_table(methylume.demo(out, seed=seed, threads=threads))


@grouped
def train(
    samples: Sheet,
    out: Annotated[Path, Option(help="The model's folder.")],
    regions: Regions = None,
    regions_format: RegionsFormat = "auto",
    within: Within = None,
    reference: Reference = None,
    method: Classifier = "compact",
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
        regions=regions_in(regions, regions_format),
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


@grouped
def deconvolve(
    files: Annotated[list[Path], Argument(help="Read files, or a sheet of them.", metavar="FILE...")],
    out: Annotated[
        Path, Option(help="The folder for report.html and the tables. Finished samples there are not redone.")
    ],
    model: Annotated[Path | None, Option(help="A folder that train wrote.")] = None,
    atlas: Annotated[Path | None, Option(help="A UXM atlas, in place of a model.")] = None,
    controls: Controls = None,
    estimator: EstimatorName = "mixture",
    include: Annotated[list[str] | None, Option(help="Only these classes, separated by commas.")] = None,
    exclude: Annotated[list[str] | None, Option(help="Not these classes.")] = None,
    unknown: Unknown = False,
    sex_chromosomes: Annotated[bool, Option("--sex-chromosomes", help="Use an atlas's markers on X and Y.")] = False,
    reference: Reference = None,
    threads: Threads = None,
    device: Device = None,
    *,
    read_options: ReadOptions,
) -> None:
    """Estimate each sample's tumour fraction or cell-type make-up, with intervals."""
    options = EstimateOptions(estimator, names_in(include), names_in(exclude), unknown, sex_chromosomes)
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
    print_fractions(result)


def report(
    runs: Annotated[list[Path], Argument(help="Folders that deconvolve wrote.", metavar="DIR...")],
    out: Annotated[Path, Option(help="The folder for report.html and the joined tables.")],
    groups: Groups = None,
    control_group: ControlGroup = None,
) -> None:
    """Join runs into one report, and compare groups of samples."""
    tests = methylume.report(runs, out, groups=groups, control_group=control_group).comparisons
    if tests is not None:
        print_table(tests[["cell_type", "group", "control", "samples", "auroc", "p_value"]].round({"auroc": 3}))


@grouped
def workflow(
    samples: Sheet,
    cohort: Annotated[Path, Option(help="A sheet of the samples to deconvolve.")],
    out: Annotated[Path, Option(help="The folder for the model, the results and the jobs' files.")],
    regions: Regions = None,
    within: Within = None,
    reference: Reference = None,
    method: Classifier = "compact",
    normal: Normal = None,
    controls: Controls = None,
    estimator: EstimatorName = "mixture",
    unknown: Unknown = False,
    groups: Groups = None,
    control_group: ControlGroup = None,
    slurm: Annotated[bool, Option("--slurm", help="Submit the jobs to SLURM.")] = False,
    profile: Annotated[Path | None, Option(help="A Snakemake profile: your executor, partition, account.")] = None,
    jobs: Annotated[int | None, Option(help="The most at once on a cluster. With --slurm, 100 by default.")] = None,
    seed: Seed = 0,
    threads: Threads = None,
    device: Device = None,
    *,
    network_options: NetworkOptions,
    marker_options: MarkerOptions,
    read_options: ReadOptions,
) -> None:
    """Run a whole study through Snakemake, here or on a cluster. Repeat the command to finish a killed run."""
    result = methylume.workflow(
        samples,
        cohort,
        out,
        regions=regions,
        within=within,
        reference=reference,
        method=method,
        normal=normal,
        controls=controls,
        groups=groups,
        control_group=control_group,
        network_options=network_options,
        marker_options=marker_options,
        read_options=read_options,
        options=EstimateOptions(estimator, unknown=unknown),
        seed=seed,
        threads=threads,
        device=device,
        slurm=slurm,
        profile=profile,
        jobs=jobs,
    )
    print_fractions(result)


def workflow_step(output: str, threads: int) -> None:
    """One job of a workflow."""
    from methylume.pipeline.workflow import steps

    steps.run(output, threads)
