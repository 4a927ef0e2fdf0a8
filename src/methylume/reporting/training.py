"""The report on a trained model."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pandas as pd

from methylume.formats.sheet import Sample
from methylume.genome.reads import Kept
from methylume.models.model import Model
from methylume.reporting import markers, page, plots
from methylume.reporting.page import Section, counted, number, percent


def write(folder: Path, model: Model, samples: Sequence[Sample], references: Sequence[Kept]) -> None:
    """The page travels with the model, so it shows no sample's name and no fragment."""
    name, found, training = model.method, model.validation, model.training
    about = f"Method: {name}. Regions: {len(model.regions):,}. Classes: {', '.join(model.labels)}."
    seen: Counter[str] = Counter()
    dropped, kept = {}, []
    for label, (molecules, source) in zip((sample.label for sample in samples), references):
        seen[label] += 1
        if molecules or source.dropped:  # one of counts has neither
            dropped[f"{label} {seen[label]}"] = dict(source.dropped)
            kept.append(molecules)
    answer = [about, "The classes are told apart better than by chance." if found.signal else _NO_SIGNAL]
    text = _MARKERS + (
        f" Of the markers, {markers.MAX_MARKERS:,} are drawn, evenly spaced."
        if len(model.regions) > markers.MAX_MARKERS
        else ""
    )
    sections = [
        Section("Markers by reference", text, image=plots.embedded(markers.heatmap(model), folder / "markers.svg"))
    ]
    if found.fragments:
        answer[1] += (
            f" Of {found.fragments:,} held-out fragments, {found.accuracy:.1%} get their own class (guessing: "
            f"{1 / len(seen):.1%}). AUROC is {number(found.auroc)}, and log loss {found.log_loss:.3f} (guessing: "
            f"{math.log(len(seen)):.3f})."
        )
        sections.append(
            Section(
                "Training and calibration",
                _CURVES.format(counted(training["folds"], "fold")),
                image=_curves(training, folder / "calibration.svg"),
            )
        )
    if model.cancers and (limit := training.get("detection_limit")):
        healthy = model.references.query("label not in @model.cancers")["detected"].dropna()
        answer.append(
            f"Tumour was detected in {healthy.sum()} of {counted(len(healthy), 'held-out normal reference')}. In a "
            f"sample as deep as those, expect to detect {100 * limit:.3g}% of tumour."
        )
    if rows := model.references.query("looks_mislabelled")["row"].tolist():
        answer.append(f"Warning: these rows of the sheet do not look like their labels: {', '.join(map(str, rows))}.")
    sections.append(Section("References", _REFERENCES, _references(model)))
    if variants := training.get("variants"):
        table = pd.DataFrame(variants).set_axis(["Variant", "Fall in log loss", "Standard error", "Outcome"], axis=1)
        table["Outcome"] = table["Outcome"].map({True: "taken", False: "left"})
        for column in ("Fall in log loss", "Standard error"):
            table[column] = table[column].map(lambda value: number(value, ".4f"))
        sections.append(Section("Variants tried", "Each against the best before it, on held-out fragments.", table))
    if dropped:
        sections.append(page.dropped_reads(dropped, kept, "Reference, by its order in the sheet"))
    page.write_page(folder, "The trained model", answer, sections)
    scores = pd.DataFrame(asdict(found), pd.Index([f"{name} {model.digest()[:6]}"], name="Model"))
    page.write_multiqc(folder, "training", "training", scores)


_NO_SIGNAL = (
    "Warning: training found no signal, so this model's estimates mean little. Check the labels and the regions."
)
_MARKERS = (
    "Each row is a reference, or an atlas's type. A class's markers should stand out in its own rows alone. An impure "
    "tumour is paler there, and a row that looks like another class may be mislabelled."
)
_REFERENCES = (
    "Each was estimated as a new sample would be, by a model that had not learned from it. With a cancer class the "
    "held-out fraction is the tumour's, and should be near the purity, or near 0 for a normal reference. "
    "Otherwise it is that of the row's own class."
)
_CURVES = (
    "Measured in {}, with every class weighted alike. A calibrated model's points lie on the dashed line: of the "
    "fragments to which it gives 80% for a class, 80% are of that class."
)


def _references(model: Model) -> pd.DataFrame:
    table = model.references[["row", "label", "purity", "held_out_fraction"]]
    if model.cancers:  # a normal reference has a purity of 0, which would read as a fault
        is_cancer = table["label"].isin(model.cancers)
        table = pd.concat([table[is_cancer], table[~is_cancer].assign(purity=math.nan)])
    shown = {name: table[name].map(percent) for name in table.columns[2:]}
    return table.assign(**shown).set_axis(["Row of the sheet", "Label", "Purity", "Held-out fraction"], axis=1)


def _curves(training: dict[str, Any], also: Path) -> str:
    history = training.get("history")
    with plots.figure(9.5 if history else 4.6, 3.6) as figure:
        axes = figure.subplots(1, 2 if history else 1, squeeze=False)[0]
        plots.calibration(axes[0], **training["reliability"], of="of the class")
        if history:
            title = "The Transformer's change in loss, first fold" if "transformer" in training else "Training curves"
            plots.learning_curves(axes[1], history, title)
        return plots.embedded(figure, also)
