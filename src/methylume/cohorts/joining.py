"""The folders that `deconvolve` wrote, read back and joined."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from methylume.cohorts.folder import (
    COMPARISONS,
    DETECTION,
    REGIONS,
    Run,
    join_tables,
    read_run,
    summary_of,
    write_cohort,
)
from methylume.cohorts.groups import compare_groups
from methylume.errors import MethylumeError
from methylume.formats import files, results
from methylume.formats.groups import Names, read_groups
from methylume.options import StrPath
from methylume.progress import log
from methylume.reporting.answers import has_tumours
from methylume.reporting.compared import Compared
lazy from methylume.reporting import groups


def _joined(runs: Sequence[Run]) -> tuple[pd.DataFrame, dict[str, Any]]:
    first, samples, folder_of = runs[0], {}, dict[str, Path]()
    for run in runs:
        if differing := set(run.fractions["cell_type"]) ^ set(first.fractions["cell_type"]):
            raise MethylumeError(
                f"{first.folder} and {run.folder} have different classes: only one has '{min(differing)}'. "
                "Deconvolve them with the same model and options."
            )
        for name, about in run.about["samples"].items():
            if folder_of.setdefault(name, run.folder) != run.folder:
                raise MethylumeError(f"{folder_of[name]} and {run.folder} both have a sample named '{name}'.")
            samples[name] = about
    settings = first.about["settings"]
    # Files of several chemistries are read differently as a matter of course.
    unlike = {key for run in runs for key, value in run.about["settings"].items() if settings.get(key, value) != value}
    if unlike := {*unlike, *(key for run in runs for key in run.about.get("unlike", ()))} - {"reading"}:
        log.warning("The runs differ in: %s. That alone can make their samples differ.", ", ".join(sorted(unlike)))
    about = first.about | {"samples": samples} | ({"unlike": sorted(unlike)} if unlike else {})
    return pd.concat([run.fractions for run in runs], ignore_index=True), about


@dataclass(frozen=True, eq=False)
class Report:
    fractions: pd.DataFrame
    summary: pd.DataFrame
    run: dict[str, Any] = field(repr=False)
    groups: Compared | None = field(repr=False)
    """What the plots of groups draw."""

    @property
    def comparisons(self) -> pd.DataFrame | None:
        """Each group against the control, and cancer against the groups without."""
        return None if self.groups is None else self.groups.tests

    @property
    def detection(self) -> pd.DataFrame | None:
        """How many are detected in each group and stage."""
        return None if self.groups is None else self.groups.detection


def join_runs(
    folders: Sequence[Path],
    out: files.OutputFolder | None,
    groups: StrPath | None = None,
    control_group: Names = None,
    cancer_groups: Names = None,
) -> Report:
    runs = [read_run(folder) for folder in folders]
    fractions, about = _joined(runs)
    summary, compared = summary_of(fractions, about), None
    if groups is not None:
        grouping = read_groups(groups, summary["sample"].tolist(), control_group, cancer_groups, has_tumours(summary))
        compared = compare_groups(fractions, summary, grouping, about["settings"].get("cancers", []))
    report = Report(fractions, summary, about, compared)
    if out is not None:
        with out.writing() as made:
            _write(report, runs, made)
    return report


def _write(report: Report, runs: Sequence[Run], folder: Path) -> None:
    join_tables([run.folder / REGIONS for run in runs], folder / REGIONS)
    for name, table in ((COMPARISONS, report.comparisons), (DETECTION, report.detection)):
        if table is not None:
            results.write_table([table], folder / name)
    details = {name: detail for run in runs for name, detail in run.details.items()}
    if report.groups is None:
        write_cohort(folder, report.fractions, report.run, details)
        return

    sections, grouped = groups.sections(report.groups, folder), groups.grouped(report.groups)
    write_cohort(folder, report.fractions, report.run, details, sections, grouped)
