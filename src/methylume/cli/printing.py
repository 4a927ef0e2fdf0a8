"""Results on the terminal."""

from typing import Any

import typer

_MAX_PRINTED_ROWS = 60


def print_table(table: Any) -> None:
    formats = dict.fromkeys(("truth", "fraction", "lower", "upper"), "{:.4f}".format) | {"p_value": "{:.2g}".format}
    print(table.to_string(index=False, formatters=formats, na_rep="", max_rows=_MAX_PRINTED_ROWS))


def print_fractions(result: Any) -> None:
    """A sample without numbers makes the exit status 1."""
    print_table(result.fractions[["sample", "cell_type", "fraction", "lower", "upper", "p_value", "status"]])
    if result.failures:
        raise typer.Exit(1)
