"""Fractions by group, as in MethylBERT's Fig. 5C-D."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from methylume.reporting import plots
from methylume.reporting.page import COLOURS, Section, chance, number, percent

_MAX_PANELS = 9


def section(fractions: pd.DataFrame, tests: pd.DataFrame, groups: Sequence[str]) -> Section:
    """`fractions` has a column `group`, and `groups` starts with the control."""
    tests = tests.sort_values("p_value", kind="stable") if tests["cell_type"].nunique() > 1 else tests
    labels = tests["cell_type"].unique()[:_MAX_PANELS]
    table = {
        "Class": tests["cell_type"],
        "Group": tests["group"],
        "Samples": tests["samples"],
        "Median": tests["median"].map(percent),
        f"Median in {groups[0]}": tests["control_median"].map(percent),
        **{name: tests[f"{name}_value"].map(chance) for name in ("p", "q")},
        "AUROC": tests["auroc"].map(number),
    }
    text = (
        f"Each group against {groups[0]}, by a two-sided Mann–Whitney test; q allows for all the tests in the table. "
        "AUROC is the chance that a sample of the group has a higher share than a control."
    )
    if len(labels) < tests["cell_type"].nunique():
        text += f" The {len(labels)} classes with the smallest p are drawn."
    if doubtful := fractions.loc[fractions["status"] != "ok", "sample"].nunique():
        text += f" Samples with a warning are included: {doubtful:,}."
    return Section("Groups compared", text, pd.DataFrame(table), _boxes(fractions, labels, groups))


def _boxes(fractions: pd.DataFrame, labels: Sequence[str], groups: Sequence[str]) -> str:
    across = min(len(labels), 3 if len(groups) <= 6 else 1)
    rows, rng = -(-len(labels) // across), np.random.default_rng(0)
    with plots.figure(min(11.5, across * (3 + 0.9 * len(groups))), 3.3 * rows) as figure:
        for index, label in enumerate(labels, 1):
            own = fractions[fractions["cell_type"] == label]
            values = [100 * own.loc[own["group"] == group, "fraction"].to_numpy() for group in groups]
            axes = figure.add_subplot(rows, across, index, title=label, ylabel="Share of fragments (%)")
            axes.boxplot(values, showfliers=False, widths=0.55, medianprops={"color": COLOURS[5], "linewidth": 2})
            for place, some in enumerate(values, 1):
                axes.plot(place + rng.uniform(-0.18, 0.18, len(some)), some, ".", color=COLOURS[0], alpha=0.6)
            names = [f"{group}\n(n = {len(some)})" for group, some in zip(groups, values)]
            crowded = across * len(groups) * max(map(len, groups)) > 90
            axes.set_xticks(range(1, len(groups) + 1), names, fontsize=9, rotation=60 * crowded)
        return plots.embedded(figure)
