"""`report`: several runs as one, and groups compared."""

import json
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from methylume.errors import MethylumeError, UsageError
from methylume.formats import files, results
from methylume.formats.groups import Groups, read_groups
from methylume.learning.metrics import benjamini_hochberg
from methylume.options import StrPath
from methylume.pipeline.outcomes import COMPARISONS, DETAILS, FRACTIONS, OUTDATED, OUTPUTS, REGIONS, RUN, write_cohort
from methylume.progress import log
from methylume.reporting.page import Section
from methylume.reporting.samples import focus_of

_NUMBERS = dict.fromkeys(("fraction", "lower", "upper", "p_value", "q_value", "detection_limit"), float)


@dataclass(frozen=True, eq=False)
class Report:
    fractions: pd.DataFrame
    comparisons: pd.DataFrame | None
    """Each group against the control, for each class."""


class _Run(NamedTuple):
    folder: Path
    fractions: pd.DataFrame
    about: dict[str, Any]
    details: dict[str, Any]


def report(
    runs: StrPath | Sequence[StrPath],
    out: StrPath | None = None,
    *,
    groups: StrPath | None = None,
    control_group: str | None = None,
) -> Report:
    """Join the folders that `deconvolve` wrote. `groups` is a table of `sample` and `group`."""
    folders = list(dict.fromkeys(Path(run).resolve() for run in files.one_or_more(runs, "folder of results")))
    if out is not None and len(folders) > 1 and Path(out).resolve() in folders:
        raise UsageError(f"the output {out} is also one of the runs. Choose another folder.")
    files.check_outputs(out, OUTPUTS, [groups])
    read = [_read(folder) for folder in folders]
    fractions, about = _joined(read)
    tests, sections = None, []
    if groups is not None:
        grouping = read_groups(groups, fractions["sample"].unique().tolist(), control_group)
        tests, section = _compared(fractions, grouping, about["settings"].get("normal"))
        sections.append(section)
    if out is not None:
        with files.new_files(out, OUTDATED) as made:
            _join_tables([run.folder / REGIONS for run in read], made / REGIONS)
            if tests is not None:
                results.write_table([tests], made / COMPARISONS)
            write_cohort(
                made, fractions, about, {name: own for run in read for name, own in run.details.items()}, sections
            )
    return Report(fractions, tests)


def _read(folder: Path) -> _Run:
    if missing := [name for name in (FRACTIONS, REGIONS, RUN) if not (folder / name).is_file()]:
        raise MethylumeError(f"{folder} is not a folder that `methylume deconvolve` wrote: it has no {missing[0]}.")
    try:
        fractions = results.read_table(folder / FRACTIONS, ["sample", "cell_type", "status"])
        fractions = fractions.astype(_NUMBERS | {"fragments": "Int64", "regions": "Int64"})
        about = json.loads((folder / RUN).read_bytes())
        details = json.loads((folder / DETAILS).read_bytes()) if (folder / DETAILS).exists() else {}
        if set(map(results.one_line, about["samples"])) != set(fractions["sample"]) or not about["settings"]["method"]:
            raise ValueError("the files are of different runs")
    except (ValueError, KeyError, TypeError) as error:
        raise MethylumeError(
            f"the results in {folder} are damaged or were edited. Run `methylume deconvolve` again."
        ) from error
    return _Run(folder, fractions, about, details)


def _joined(runs: Sequence[_Run]) -> tuple[pd.DataFrame, dict[str, Any]]:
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


def _join_tables(paths: Sequence[Path], out: Path) -> None:
    with out.open("wb") as joined:
        for number, path in enumerate(paths):
            with path.open("rb") as table:
                if number:
                    table.readline()
                shutil.copyfileobj(table, joined)


def _compared(fractions: pd.DataFrame, groups: Groups, normal: str | None) -> tuple[pd.DataFrame, Section]:
    from scipy import stats  # both are slow to import

    from methylume.reporting.groups import section

    focus = focus_of(fractions["cell_type"].unique(), normal)
    table = fractions.assign(group=fractions["sample"].map(groups.of_sample)).dropna(subset=["group", "fraction"])
    table = table if focus is None else table[table["cell_type"] == focus]
    control, *others = groups.names
    if not (table["group"] == control).any() or not (
        others := [name for name in others if (table["group"] == name).any()]
    ):
        raise MethylumeError(f"both the control group '{control}' and another group need a sample that has a result.")
    cases = {name: [name] for name in others} | ({f"all but {control}": others} if len(others) > 1 else {})
    rows = []
    for label, own in table.groupby("cell_type", sort=False):
        controls = own.loc[own["group"] == control, "fraction"]
        for name, members in cases.items():
            values = own.loc[own["group"].isin(members), "fraction"]
            u, p_value = stats.mannwhitneyu(values, controls)
            rows.append(
                {"cell_type": label, "group": name, "control": control, "samples": len(values)}
                | {"control_samples": len(controls), "median": values.median(), "control_median": controls.median()}
                | {"auroc": u / len(values) / len(controls), "u": u, "p_value": p_value}
            )
    tests = pd.DataFrame(rows).fillna({"p_value": 1})  # where all are tied
    tests["q_value"] = benjamini_hochberg(tests["p_value"].to_numpy())
    return tests, section(table, tests, [control, *others])
