"""The results that the plot functions are given."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol

import pandas as pd

from methylume.cohorts.joining import Report, join_runs
from methylume.errors import UsageError
from methylume.options import StrPath
from methylume.reporting.compared import Compared


class Result(Protocol):
    """What `deconvolve`, `report` and `workflow` return."""

    @property
    def summary(self) -> pd.DataFrame: ...
    @property
    def fractions(self) -> pd.DataFrame: ...
    @property
    def run(self) -> dict[str, Any]: ...


type ResultLike = Result | StrPath


def result_of(given: ResultLike) -> Result:
    if isinstance(given, str | os.PathLike):
        return join_runs([Path(given)], None)
    if not hasattr(given, "run"):
        raise UsageError("give what `deconvolve` or `report` returned, or the folder that it wrote.")
    return given


def of_samples(table: pd.DataFrame, samples: Sequence[str] | None) -> pd.DataFrame:
    """The rows of these, in their order."""
    if samples is None:
        return table
    names = [samples] if isinstance(samples, str) else list(dict.fromkeys(samples))
    if lacking := set(names) - set(table["sample"]):
        raise UsageError(f"the result has no sample named '{min(lacking)}'.")
    return table.set_index("sample").loc[names].reset_index()


def groups_of(report: Report) -> Compared:
    if not isinstance(report, Report) or report.groups is None:
        raise UsageError("this figure is of groups. Give what `methylume.report(..., groups=...)` returned.")
    return report.groups
