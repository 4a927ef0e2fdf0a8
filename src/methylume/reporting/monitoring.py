"""The report on patients who are followed over time."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import dates
from matplotlib.figure import Figure

from methylume.inference.status import SIGNIFICANCE
from methylume.reporting import answers, page, plots
from methylume.reporting.answers import DETECTED, NOT_DETECTED
from methylume.reporting.axis import ShareAxis
from methylume.reporting.overview import VERDICT_COLOURS
from methylume.reporting.page import Section, chance, counted, interval, percent

_MAX_NAMED_DRAWS = 12
_SOURCES = {"baselines": "baseline draw", "normals": "normal sample", "controls": "control"}
_HOW_TO_READ = (
    "A draw is detected if its p-value is under 0.05, so up to one disease-free draw in twenty may be. Confirm a lone "
    "weak detection in the next draw. Not detected does not mean free of disease: a fraction below the detection "
    "limit is often missed, and one at the limit is found about 95 times in 100. A change is named if its p-value is "
    "under 0.05."
)


def write(folder: Path, figures: Path, summary: pd.DataFrame, changes: pd.DataFrame, run: dict[str, Any]) -> None:
    figures.mkdir()
    summary, sections, rows = summary.assign(verdict=list(map(answers.verdict, summary.itertuples()))), [], []
    reliable = set(summary["sample"][summary["status"] == "ok"])
    change_of = {row.sample: _change(row) for row in changes.itertuples() if {row.sample, row.previous} <= reliable}
    donors = np.array([about["donor"] for about in run["samples"].values()], dtype=object)
    for place, (donor, draws) in enumerate(summary.groupby(donors, sort=False), 1):
        about, image = [run["samples"][name] for name in draws["sample"]], ""
        if answers.has_tumours(draws):
            file = figures / f"{place}-{re.sub(r'[^A-Za-z0-9]+', '-', str(donor))[:40].strip('-')}.svg"
            image = plots.embedded(time_course(draws, run), file)
        text = " ".join([_basis(run["patients"][donor], run["settings"]), *_troubles(draws, about, run)])
        sections.append(Section(str(donor), text, _draws(draws, about, change_of), image))
        rows.append([donor, len(draws), (draws["verdict"] == DETECTED).sum(), _latest(draws, change_of)])
    if len(rows) == 1:
        answer = [f"Tumour is detected in {rows[0][2]} of {counted(len(summary), 'draw')}. Latest draw: {rows[0][3]}."]
    else:
        latest = (summary.groupby(donors)["verdict"].last() == DETECTED).sum()
        answer = [f"Tumour is detected in the latest draw of {latest} of {len(rows):,} patients."]
        table = pd.DataFrame(rows, columns=["Patient", "Draws", "Detected", "Latest draw"])
        sections.insert(0, Section("Patients", table=table))
    if doubted := (summary["status"] != "ok").sum():
        answer.append(f"Warning: {doubted} of the {counted(len(summary), 'draw')} gave no reliable result. See below.")
    page.write_page(folder, "Tumour fraction over time", answer, [*sections, Section("How to read this", _HOW_TO_READ)])
    shown = summary.set_index("sample").rename_axis("Draw")[["tumour_fraction", "detection_limit", "verdict"]]
    page.write_multiqc(
        folder, "monitoring", "monitoring", shown.set_axis(["Tumour fraction", "Limit", "Result"], axis=1)
    )


def time_course(draws: pd.DataFrame, run: dict[str, Any]) -> Figure:
    """One patient's rows of summary.tsv."""
    draws = draws[draws["tumour_fraction"].notna()]
    about, verdicts = (
        [run["samples"][name] for name in draws["sample"]],
        np.array(list(map(answers.verdict, draws.itertuples()))),
    )
    axis = ShareAxis.logarithmic(
        np.fmin(draws["detection_limit"] / 2, draws["tumour_fraction"].where(draws["detected"])).min(),
        draws[["upper", "detection_limit"]].max(axis=None),
    )
    estimate, lower, upper, limit = (
        axis.clip(draws[column]) for column in ("tumour_fraction", "lower", "upper", "detection_limit")
    )
    times = [draw["time"] for draw in about]
    dated, timed = isinstance(times[0], str), times[0] is not None
    x = dates.date2num(np.array(times, "datetime64[s]")) if dated else np.array(times if timed else range(len(times)))
    margin = 0.05 * (np.ptp(x) or 20)
    with plots.figure(9, 4) as figure:
        axes = figure.add_subplot(xlim=(x[0] - margin, x[-1] + margin))
        across, limits = np.r_[x[0] - margin, x, x[-1] + margin], np.r_[limit[0], limit, limit[-1]]
        axes.fill_between(across, axis.low / 2, limits, color="black", alpha=0.05, linewidth=0)
        axes.plot(across, limits, "--", color="black", linewidth=1, label="detection limit")
        axes.plot(x, estimate, color="#bbbbbb", linewidth=1)
        for verdict, colour in VERDICT_COLOURS.items():
            if (rows := verdicts == verdict).any():
                face = colour if verdict == DETECTED else "white"
                axes.vlines(x[rows], lower[rows], upper[rows], color=colour, linewidth=1.5)
                axes.plot(x[rows], estimate[rows], "o", color=colour, markerfacecolor=face, ms=7, label=verdict)
        plots.shares_up(axes, axis, "Tumour fraction")
        if dated:
            axes.xaxis.set_major_locator(locator := dates.AutoDateLocator())
            axes.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))
        elif not timed and len(x) <= _MAX_NAMED_DRAWS:
            axes.set_xticks(x, draws["sample"], rotation=30, horizontalalignment="right")
        axes.set_xlabel("Date" if dated else "Time, as in the sheet" if timed else "Draws, in the sheet's order")
        figure.legend(loc="outside upper center", ncols=4, frameon=False, title="Bars are 95% intervals")
        return figure


def _basis(patient: dict[str, Any], settings: dict[str, Any]) -> str:
    if "error" in patient:
        return f"No result: {patient['error']}"
    sources = [counted(patient[name], noun) for name, noun in _SOURCES.items() if patient[name]]
    sources += ["the model"] if settings["model"] else []
    text = f"The healthy background is learned from {' and '.join(sources)}."
    if not (patient["baselines"] or patient["controls"]):
        text += " With no baseline and no controls, blood that resembles the tumour at many markers could count as it."
    if not settings["model"]:
        text += " With no model, a trace of DNA from the tumour's healthy organ could count as tumour."
    if patient["purity"] is not None:
        return (
            f"The patient's tumour sample is {patient['purity']:.0%} pure, and alters {patient['altered_markers']:,} "
            f"of the {patient['markers']:,} markers in use. {text}"
        )
    return f"{text} No tumour of the patient's tells which of the {patient['markers']:,} markers to expect."


def _troubles(draws: pd.DataFrame, about: list[dict[str, Any]], run: dict[str, Any]) -> list[str]:
    """One sentence for each, however many draws have it."""
    if "error" in run["patients"][about[0]["donor"]]:
        return []
    names: dict[str, list[str]] = {}
    for name, draw in zip(draws["sample"], about):
        for trouble in [draw["error"].rstrip(".")] if "error" in draw else draw["doubts"].values():
            names.setdefault(trouble, []).append(name)
    return [f"Warning for {', '.join(those)}: {trouble}." for trouble, those in names.items()]


def _draws(draws: pd.DataFrame, about: list[dict[str, Any]], change_of: dict[str, str]) -> pd.DataFrame:
    columns = {
        "Draw": draws["sample"],
        "Time": [_time(draw["time"]) for draw in about],
        "Result": draws["verdict"],
        "Tumour fraction": draws["tumour_fraction"].map(percent),
        "95% interval": list(map(interval, draws["lower"], draws["upper"])),
        "p-value": draws["p_value"].map(chance),
        "Detection limit": draws["detection_limit"].map(percent),
        "Since the draw before": [change_of.get(name, "") for name in draws["sample"]],
    }
    return pd.DataFrame({title: cells for title, cells in columns.items() if any(cells)})


def _time(time: str | float | None) -> str:
    return time.removesuffix("T00:00:00") if isinstance(time, str) else page.number(time, ".10g")


def _change(row: Any) -> str:
    """Where one of the draws may be free of tumour, only a bound on the ratio means anything."""
    if row.p_value >= SIGNIFICANCE:
        return "no clear change"
    word, ratios = (
        ("up", (row.lower, row.ratio, row.upper)) if row.lower >= 1 else ("down", (row.upper, row.ratio, row.lower))
    )
    with np.errstate(divide="ignore"):
        least, likeliest, most = np.array(ratios) ** (1 if word == "up" else -1)
    if np.isinf(most):
        return f"{word} at least {_fold(least)}-fold"
    return f"{word} {_fold(likeliest)}-fold ({_fold(least)} to {_fold(most)})"


def _fold(ratio: float) -> str:
    return f"{ratio:,.{1 if ratio < 10 else 0}f}"


def _latest(draws: pd.DataFrame, change_of: dict[str, str]) -> str:
    draw = draws.iloc[-1]
    if draw["verdict"] == NOT_DETECTED:
        return f"not detected, with a detection limit of {percent(draw['detection_limit'])}"
    if draw["verdict"] != DETECTED:
        return str(draw["verdict"])
    found = f"detected at {percent(draw['tumour_fraction'])} (95% interval {interval(draw['lower'], draw['upper'])})"
    return f"{found}, {change_of[draw['sample']]} since the draw before" if draw["sample"] in change_of else found
