"""One self-contained page, and the MultiQC file beside it."""

import html
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import pandas as pd

import methylume
from methylume.formats.results import write_json

PAGE, MULTIQC = "report.html", "methylume_mqc.json"
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#000000", "#999999")
"""Okabe and Ito's, which do not depend on telling red from green."""
_MULTIQC_STYLE = {"format": "{:,.6g}", "scale": False}  # its colour scales fail on numbers such as 1e-20
_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("methylume.reporting"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


class Section(NamedTuple):
    title: str
    text: str = ""
    table: pd.DataFrame | None = None
    """Of text, ready to show."""
    image: str = ""
    """As `plots.embedded` gives it."""


def write_page(
    folder: Path, title: str, answer: Sequence[str], sections: Sequence[Section], template: str = "page", **more: Any
) -> None:
    content = {"title": title, "answer": answer, "sections": sections, "version": methylume.__version__, **more}
    with (folder / PAGE).open("w", encoding="utf-8") as file:
        file.writelines(_TEMPLATES.get_template(f"{template}.html").generate(content))


def write_multiqc(folder: Path, name: str, title: str, table: pd.DataFrame) -> None:
    """A table of custom content, with a row for each entry of the index. MultiQC shows its text as HTML."""

    def cell(value: Any) -> Any:
        return html.escape(value) if isinstance(value, str) else value

    columns = [f"column{number}" for number in range(table.shape[1])]
    rows = zip(table.index, table.astype(object).to_numpy().tolist())
    content = {
        "id": f"methylume_{name}",
        "section_name": f"methylume: {title}",
        "description": "For research use only.",
        "plot_type": "table",
        "pconfig": {"id": f"methylume_{name}_table", "title": title, "col1_header": table.index.name},
        "headers": {key: {"title": cell(column), **_MULTIQC_STYLE} for key, column in zip(columns, table.columns)},
        "data": {cell(row): {key: cell(x) for key, x in zip(columns, values) if pd.notna(x)} for row, values in rows},
    }
    write_json(content, folder / MULTIQC)


def percent(share: float) -> str:
    """With the digits that its size warrants. Only exact ends read as 0% and 100%."""
    if pd.isna(share):
        return ""
    nearest = min(share, 1 - share)
    if 0 < nearest < 5e-5:
        return "<0.01%" if share < 0.5 else ">99.99%"
    return f"{share:.{0 if nearest <= 0 else 2 if nearest < 0.01 else 1}%}"


def number(value: Any, style: str = ".3f") -> str:
    return "" if pd.isna(value) else format(value, style)


def chance(value: float) -> str:
    """A p-value. Below the range of floats it is stored as 0."""
    return "<1e-300" if value < 1e-300 else number(value, ".2g")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def dropped_reads(dropped: dict[str, dict[str, int]], kept: Sequence[float], what: str) -> Section:
    table = pd.DataFrame(list(dropped.values()), index=list(dropped)).fillna(0)
    table = table[table.sum().sort_values(ascending=False).index].rename(columns=lambda name: name.replace("_", " "))
    text = "Records left out of each file, by reason." if table.shape[1] else "No record was left out."
    table.insert(0, "Fragments used", kept)
    return Section("Reads used and dropped", text, table.map(number, style=",.0f").reset_index(names=what))
