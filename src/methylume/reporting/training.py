"""The report on a trained model."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pandas as pd

from methylume.classifiers.validation import Validation
from methylume.genome.reads import Reads
from methylume.reporting import page, plots
from methylume.reporting.page import Section, counted, number


def write(
    folder: Path,
    name: str,
    about: str,
    found: Validation,
    training: dict[str, Any],
    references: Sequence[tuple[str, Reads]],
) -> None:
    """The page travels with the model, so it shows no sample's name and no fragment."""
    seen: Counter[str] = Counter()
    dropped = {}
    for label, reads in references:
        seen[label] += 1
        dropped[f"{label} {seen[label]}"] = dict(reads.source.dropped)
    answer = [about, "The classes are told apart better than by chance." if found.signal else _NO_SIGNAL]
    sections = []
    if found.fragments:
        answer[1] += (
            f" Of {found.fragments:,} held-out fragments, {found.accuracy:.1%} get their own class (guessing: "
            f"{1 / len(seen):.1%}). AUROC is {number(found.auroc)}, and log loss {found.log_loss:.3f} (guessing: "
            f"{math.log(len(seen)):.3f})."
        )
        sections.append(
            Section(
                "Training and calibration", _CURVES.format(counted(training["folds"], "fold")), image=_curves(training)
            )
        )
    if variants := training.get("variants"):
        table = pd.DataFrame(variants).set_axis(["Variant", "Fall in log loss", "Standard error", "Outcome"], axis=1)
        table = table.map(
            lambda x: (
                ("taken" if x else "left") if isinstance(x, bool) else number(x, ".4f") if isinstance(x, float) else x
            )
        )
        sections.append(Section("Variants tried", "Each against the best before it, on held-out fragments.", table))
    sections.append(
        page.dropped_reads(
            dropped, [reads.count.sum() for _, reads in references], "Reference, by its order in the sheet"
        )
    )
    page.write_page(folder, "The trained model", answer, sections)
    page.write_multiqc(folder, "training", "training", pd.DataFrame(asdict(found), pd.Index([name], name="Model")))


_NO_SIGNAL = (
    "Warning: training found no signal, so this model's estimates mean little. Check the labels and the regions."
)
_CURVES = (
    "Measured in {}, with every class weighted alike. A calibrated model's points lie on the dashed line: of the "
    "fragments to which it gives 80% for a class, 80% are of that class."
)


def _curves(training: dict[str, Any]) -> str:
    history = training.get("history")
    with plots.figure(9.5 if history else 4.6, 3.6) as figure:
        axes = figure.subplots(1, 2 if history else 1, squeeze=False)[0]
        plots.calibration(axes[0], **training["reliability"], of="of the class")
        if history:
            title = "The Transformer's change in loss, first fold" if "transformer" in training else "Training curves"
            plots.learning_curves(axes[1], history, title)
        return plots.embedded(figure)
