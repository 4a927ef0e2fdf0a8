"""Results as lines of text."""

import re
from collections.abc import Iterable, Mapping

import pandas as pd

from methylume.reporting import answers
from methylume.reporting.page import chance, interval, percent

_CONTROL_CHARACTERS = re.compile("[\x00-\x1f\x7f-\x9f]")
_MAX_COMPARISONS = 40


def samples(summary: pd.DataFrame, fractions: pd.DataFrame) -> str:
    """One line a sample, however many there are."""
    rows = list(summary.itertuples())
    columns = {"sample": summary["sample"]}
    if answers.has_tumours(summary):
        columns["tumour fraction"] = map(percent, summary["tumour_fraction"])
        columns["95% interval"] = map(interval, summary["lower"], summary["upper"])
        columns["detection limit"] = map(percent, summary["detection_limit"])
        columns["result"] = map(answers.verdict, rows)
        if answers.has_origins(summary):
            columns["origin (probability)"] = map(answers.origin, rows)
    else:
        columns["largest classes"] = (
            ", ".join(map(answers.share_of, answers.largest(classes))) or answers.NO_RESULT
            for classes in answers.classes_by_size(fractions).values()
        )
    return _aligned(columns | {"status": summary["status"]})


def beside_the_truth(found: pd.DataFrame) -> str:
    """What `demo` returns."""
    columns = {
        "sample": found["sample"],
        "truth": map(percent, found["truth"]),
        "estimate": map(percent, found["fraction"]),
        "95% interval": map(interval, found["lower"], found["upper"]),
        "result": map(answers.verdict, found.assign(tumour_fraction=found["fraction"]).itertuples()),
        "command": found["command"],
    }
    return _aligned(columns)


def comparisons(tests: pd.DataFrame) -> str:
    """Of many classes, those that differ most."""
    several = tests["cell_type"].nunique() > 1
    shown = tests.nsmallest(_MAX_COMPARISONS, "p_value") if several else tests
    lines = _aligned(({"class": shown["cell_type"]} if several else {}) | comparison_columns(shown))
    return lines if len(shown) == len(tests) else f"{lines}\ncomparisons.tsv has all {len(tests):,} comparisons."


def comparison_columns(tests: pd.DataFrame) -> dict[str, list[str]]:
    rows = list(tests.itertuples())
    return {
        "group": [f"{row.group} ({row.samples:,})" for row in rows],
        "against": [f"{row.control} ({row.control_samples:,})" for row in rows],
        "AUROC (95% interval)": [f"{row.auroc:.2f} ({row.auroc_lower:.2f} to {row.auroc_upper:.2f})" for row in rows],
        "sensitivity at 95% specificity": [f"{row.sensitivity_95:.0%}" for row in rows],
        "at 98%": [f"{row.sensitivity_98:.0%}" for row in rows],
        "p": [chance(row.p_value) for row in rows],
    }


def _aligned(columns: Mapping[str, Iterable[str]]) -> str:
    """A column that is empty is left out."""
    table = [[title, *(_CONTROL_CHARACTERS.sub(" ", cell) for cell in cells)] for title, cells in columns.items()]
    table = [cells for cells in table if any(cells[1:])]
    widths = [max(map(len, cells)) for cells in table]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in zip(*table))
