"""Results on the terminal."""

from pathlib import Path
from typing import Any

import typer

lazy from methylume.reporting import terminal
lazy from methylume.reporting.page import PAGE

_MAX_PRINTED_ROWS = 60


def print_table(table: Any) -> None:
    formats = dict.fromkeys(("truth", "fraction", "lower", "upper"), "{:.4f}".format) | {"p_value": "{:.2g}".format}
    print(table.to_string(index=False, formatters=formats, na_rep="", max_rows=_MAX_PRINTED_ROWS))


def print_report(out: Path) -> None:
    print(f"Report: {out / PAGE}")


def print_fractions(result: Any, out: Path | None = None) -> None:
    """One line a sample, and where the report is. A sample without numbers makes the exit status 1."""
    print(terminal.samples(result.summary, result.fractions))
    if out is not None:
        print_report(out)
    if result.failures:
        raise typer.Exit(1)


def print_joined(result: Any, out: Path) -> None:
    """The groups if there are any, and otherwise the samples."""
    if result.comparisons is None:
        print(terminal.samples(result.summary, result.fractions))
    else:
        print(terminal.comparisons(result.comparisons))
    print_report(out)
