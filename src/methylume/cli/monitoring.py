"""The commands that follow patients and plan a study."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import methylume
from methylume.cli.arguments import COMPUTE, REGIONS, ModelFolder, takes
from methylume.cli.printing import print_report
from methylume.options import ReadOptions
lazy from methylume.reporting import planning, terminal


@takes(*REGIONS, "controls", "reference", "manifest", *COMPUTE, read_options=ReadOptions)
def monitor(
    sheet: Annotated[
        Path,
        Argument(help="A sheet with path, donor, time and role: tumour, normal, baseline or plasma.", metavar="SHEET"),
    ],
    out: Annotated[Path, Option(help="The folder for report.html and the tables. Unchanged patients are not redone.")],
    model: Annotated[Path | None, Option(help="A folder that train wrote, in place of --regions.")] = None,
    **keywords: Any,
) -> None:
    """Follow patients over time, each against their own tumour and their own disease-free blood."""
    result = methylume.monitor(sheet, out, model=model, **keywords)
    print(terminal.samples(result.summary, result.summary[:0]))
    print_report(out)
    if result.failures:
        raise typer.Exit(1)


@takes("controls", "reference", "manifest", "seed", *COMPUTE, read_options=ReadOptions)
def plan(
    model: ModelFolder,
    out: Annotated[Path, Option(help="The folder for report.html, plan.tsv and panel.bed.")],
    fragments: Annotated[
        list[int] | None, Option(help="A sample's fragments in the whole panel. Give it once for each depth to try.")
    ] = None,
    markers: Annotated[list[int] | None, Option(help="A panel's size. Give it once for each size to try.")] = None,
    **keywords: Any,
) -> None:
    """Give the detection limit for numbers of markers and fragments, say what sets it, and choose the best panel."""
    result = methylume.plan(model, out, fragments=fragments, markers=markers, **keywords)
    print(planning.table(result.limits).to_string(index=False), *planning.answer(result.limits, result.about), sep="\n")
    print_report(out)
