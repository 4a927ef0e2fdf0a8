"""Groups of samples against the controls, and cancer against the groups without."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
lazy from scipy import stats

from methylume.cohorts import roc
from methylume.errors import MethylumeError
from methylume.formats.groups import Groups, in_natural_order
from methylume.learning.metrics import benjamini_hochberg
from methylume.progress import log
from methylume.reporting.answers import has_tumours, tumour_label
from methylume.reporting.axis import ShareAxis
from methylume.reporting.compared import SPECIFICITIES, Compared

_NO_STAGE = "not given"


class _Pool(NamedTuple):
    name: str
    groups: list[str]

    def rows(self, table: pd.DataFrame) -> pd.DataFrame:
        return table[table["group"].isin(self.groups)]


def compare_groups(fractions: pd.DataFrame, summary: pd.DataFrame, groups: Groups, cancers: Sequence[str]) -> Compared:
    """By the tumour fraction where there is one, and otherwise class by class. `cancers` are the model's classes."""
    if of_tumours := has_tumours(summary):
        columns = ["sample", "tumour_fraction", "detected", "origin", "status"]
        fractions = summary[columns].assign(cell_type=tumour_label(cancers), fraction=summary["tumour_fraction"])
    table = fractions.assign(group=fractions["sample"].map(groups.of_sample)).dropna(subset=["group", "fraction"])
    control, with_results = " + ".join(groups.of_kind("control")), set(table["group"])
    groups = groups._replace(kinds={name: kind for name, kind in groups.kinds.items() if name in with_results})
    if not 0 < len(groups.of_kind("control")) < len(groups.kinds):
        raise MethylumeError(f"both the control group '{control}' and another group need a sample that has a result.")
    controls, cancer = _Pool(control, groups.of_kind("control")), _cancer(groups)
    unclear = groups.of_kind("unclear")
    if unclear and (of_tumours or cancer) and len(groups.kinds) - len(controls.groups) > 1:
        log.warning(
            "These groups are pooled with no others, as their names do not tell whether they are cancer: %s. Name "
            "those that are with --cancer-groups.",
            ", ".join(unclear),
        )
    tests, curves = _tested(table, _pairs(groups, controls, cancer))
    detection = None
    if of_tumours and table["detected"].notna().all():
        detection = _detection(table, groups, controls, cancer, len(cancers) > 1)
    return Compared(
        table[["sample", "group", "cell_type", "fraction", "status"]].reset_index(drop=True),
        groups.kinds,
        cancer.name if cancer else None,
        tests,
        curves,
        detection,
        ShareAxis.of_tumours(summary) if of_tumours else None,
    )


def _cancer(groups: Groups) -> _Pool | None:
    members = groups.of_kind("cancer")
    if not members:
        return None
    return _Pool("all cancer" if len(members) > 1 else members[0], members)


def _pairs(groups: Groups, controls: _Pool, cancer: _Pool | None) -> list[tuple[_Pool, _Pool]]:
    pairs = [(_Pool(name, [name]), controls) for name in groups.kinds if name not in controls.groups]
    if cancer and len(cancer.groups) > 1:
        pairs.append((cancer, controls))
    if cancer and (benign := groups.of_kind("non-cancer")):
        pairs += [(cancer, _Pool(name, [name])) for name in benign]
        pairs.append((cancer, _Pool("all non-cancer", controls.groups + benign)))
    return pairs


def _tested(table: pd.DataFrame, pairs: list[tuple[_Pool, _Pool]]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The tests, and their ROC curves."""
    rows, curves = [], []
    for label, shares in table.groupby("cell_type", sort=False):
        for group, control in pairs:
            cases, controls = (pool.rows(shares)["fraction"].to_numpy() for pool in (group, control))
            names = {"cell_type": label, "group": group.name, "control": control.name}
            area, (u, p_value) = roc.auroc(cases, controls), stats.mannwhitneyu(cases, controls)
            row = names | {"samples": len(cases), "control_samples": len(controls)}
            row |= {"median": np.median(cases), "control_median": np.median(controls)}
            row |= {
                "auroc": area.auroc,
                "u": u,
                "p_value": p_value,
                "auroc_lower": area.lower,
                "auroc_upper": area.upper,
            }
            for specificity in SPECIFICITIES:
                cut_off = roc.cut_off(controls, specificity)
                row |= {f"sensitivity_{specificity}": np.mean(cases > cut_off), f"cut_off_{specificity}": cut_off}
            rows.append(row)
            curves.append(pd.DataFrame(names | roc.curve(cases, controls)))
    tests = pd.DataFrame(rows).fillna({"p_value": 1})  # where all are tied
    tests.insert(tests.columns.get_loc("p_value") + 1, "q_value", benjamini_hochberg(tests["p_value"].to_numpy()))
    return tests, pd.concat(curves, ignore_index=True)


def _detection(
    table: pd.DataFrame, groups: Groups, controls: _Pool, cancer: _Pool | None, several: bool
) -> pd.DataFrame:
    """For each group, for all cancer, and for each stage of that. Origins are counted if the model knows `several`."""
    of_controls = controls.rows(table)["fraction"].to_numpy()

    def counted(group: str, stage: str, samples: pd.DataFrame) -> dict[str, Any]:
        detected = int(samples["detected"].sum())
        lower, upper = stats.binomtest(detected, len(samples)).proportion_ci(method="wilson")
        row = {"group": group, "stage": stage, "samples": len(samples), "detected": detected}
        row |= {"share": detected / len(samples), "lower": lower, "upper": upper}
        for specificity in SPECIFICITIES:
            row[f"above_{specificity}"] = int((samples["fraction"] > roc.cut_off(of_controls, specificity)).sum())
        origins = samples.loc[samples["detected"], "origin"].value_counts() if several else {}
        return row | {"origins": ", ".join(f"{origin} {count}" for origin, count in origins.items())}

    rows = [counted(name, "", table[table["group"] == name]) for name in groups.kinds]
    if cancer:
        patients = cancer.rows(table)
        if len(cancer.groups) > 1:
            rows.append(counted(cancer.name, "", patients))
        if (stages := patients["sample"].map(groups.stage_of)).notna().any():
            rows += [counted(cancer.name, name, patients[stages == name]) for name in in_natural_order(stages.dropna())]
            if stages.isna().any():
                rows.append(counted(cancer.name, _NO_STAGE, patients[stages.isna()]))
    return pd.DataFrame(rows)
