"""The commands that lead from references to fractions."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import methylume
from methylume.cli.arguments import (
    COMPUTE,
    GROUPS,
    REGIONS,
    TRAINING,
    Sheet,
    takes,
)
from methylume.cli.printing import print_fractions, print_joined, print_report
from methylume.options import (
    EstimateOptions,
    ReadOptions,
)
lazy from methylume.reporting import terminal
lazy from methylume.workflows import jobs


@takes("seed", "threads")
def demo(
    out: Annotated[Path | None, Option(help="Keep the BAMs, the model and the results in this folder.")] = None,
    **keywords: Any,
) -> None:
    """Simulate a study, train, deconvolve and monitor, and print the truth beside each estimate."""
    print(terminal.beside_the_truth(methylume.demo(out, **keywords)))
    if out is not None:
        print_report(out)
        print_report(out / "monitoring")


@takes(*REGIONS, "within", "reference", "atlas", "manifest", "method", "normal", "cancer", "seed", *COMPUTE, **TRAINING)
def train(samples: Sheet, out: Annotated[Path, Option(help="The model's folder.")], **keywords: Any) -> None:
    """Train a model on labelled references, or on a MethylBERT table. Without --regions, markers are found first."""
    methylume.train(samples, out, **keywords)
    print_report(out)


@takes(
    "cancer",
    "controls",
    "merge_types",
    "reference",
    "manifest",
    *COMPUTE,
    options=EstimateOptions,
    read_options=ReadOptions,
)
def deconvolve(
    files: Annotated[list[Path], Argument(help="Read files, site tables, matrices, or a sheet.", metavar="FILE...")],
    out: Annotated[
        Path, Option(help="The folder for report.html and the tables. Finished samples there are not redone.")
    ],
    model: Annotated[Path | None, Option(help="A folder that train wrote.")] = None,
    atlas: Annotated[Path | None, Option(help="An atlas of U shares, levels or counts, in place of a model.")] = None,
    **keywords: Any,
) -> None:
    """Estimate each sample's tumour fraction or cell-type make-up, with intervals."""
    print_fractions(methylume.deconvolve(files, out, model=model, atlas=atlas, **keywords), out)


@takes(*GROUPS)
def report(
    runs: Annotated[list[Path], Argument(help="Folders that deconvolve wrote.", metavar="DIR...")],
    out: Annotated[Path, Option(help="The folder for report.html and the joined tables.")],
    **keywords: Any,
) -> None:
    """Join runs into one report, and compare groups of samples."""
    print_joined(methylume.report(runs, out, **keywords), out)


@takes(
    "regions",
    "within",
    "reference",
    "atlas",
    "manifest",
    "merge_types",
    "method",
    "normal",
    "cancer",
    "controls",
    *GROUPS,
    "seed",
    *COMPUTE,
    **TRAINING,
    options=EstimateOptions,
)
def workflow(
    samples: Sheet,
    cohort: Annotated[Path, Option(help="A sheet of the samples to deconvolve.")],
    out: Annotated[Path, Option(help="The folder for the model, the results and the jobs' files.")],
    slurm: Annotated[bool, Option("--slurm", help="Submit the jobs to SLURM.")] = False,
    profile: Annotated[Path | None, Option(help="A Snakemake profile: your executor, partition, account.")] = None,
    jobs: Annotated[int | None, Option(help="The most at once on a cluster. With --slurm, 100 by default.")] = None,
    **keywords: Any,
) -> None:
    """Run a whole study through Snakemake, here or on a cluster. Repeat the command to finish a killed run."""
    print_fractions(methylume.workflow(samples, cohort, out, slurm=slurm, profile=profile, jobs=jobs, **keywords), out)


def workflow_job(rule: str, key: str, threads: int) -> None:
    """One job of a workflow."""
    jobs.run(rule, key, threads)
