"""Which of a model's classes a run uses, which of those are cancer, and under what names they are reported."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from methylume.errors import MethylumeError, UsageError
from methylume.formats.type_groups import read_type_groups
from methylume.inference.cell_types import Shares
from methylume.inference.estimator import Estimate
from methylume.inference.status import SIGNIFICANCE
from methylume.models.atlas import Atlas
from methylume.models.model import Model
from methylume.models.population import Population
from methylume.names import cancers_among, find_label
from methylume.options import EstimateOptions, StrPath


@dataclass(frozen=True)
class ReportedClasses:
    columns: np.ndarray
    """The classes in use, among the model's."""
    labels: list[str]
    cancers: list[int]
    groups: list[tuple[int, ...]]
    reported: list[str]
    """The groups' names, and last that of the unknown if it was asked for."""

    @staticmethod
    def wanted(labels: Sequence[str], options: EstimateOptions) -> np.ndarray:
        included = [find_label(name, labels) for name in options.include] or range(len(labels))
        if not len(classes := np.setdiff1d(included, [find_label(name, labels) for name in options.exclude])):
            raise UsageError("--include and --exclude leave no class.")
        return classes.astype(int)

    @classmethod
    def of(
        cls, model: Model | Atlas, options: EstimateOptions, cancer: Sequence[str], merge_types: StrPath | None = None
    ) -> ReportedClasses:
        """An atlas holds only the wanted classes already."""
        columns = cls.wanted(model.labels, options) if isinstance(model, Model) else np.arange(len(model.labels))
        labels = [model.labels[column] for column in columns]
        if isinstance(model, Model) and not cancer:
            cancer = [label for label in model.cancers if label in labels] or ["none"]
        cancers = cancers_among(labels, cancer)
        merged = (
            {}
            if merge_types is None
            else read_type_groups(merge_types, model.all_labels if isinstance(model, Atlas) else model.labels)
        )
        groups: dict[str, list[int]] = {}
        for index, label in enumerate(labels):
            groups.setdefault(merged.get(label, label), []).append(index)
        for name, group in groups.items():
            if len({index in cancers for index in group}) > 1:
                raise MethylumeError(f"the group '{name}' in {merge_types} has both cancer and normal classes.")
        reported = list(groups)
        if options.unknown:
            reported.append("unknown (added)" if "unknown" in reported else "unknown")
        if len(labels) + options.unknown < 2:
            raise UsageError("at least two classes must be left to tell apart.")
        return cls(columns, labels, cancers, list(map(tuple, groups.values())), reported)

    @property
    def cancer_labels(self) -> list[str]:
        """As they are reported."""
        return [name for name, group in zip(self.reported, self.groups) if group[0] in self.cancers]

    def of_population(self, population: Population) -> Population:
        return population.keep(self.columns).with_cancers(self.cancers)

    def as_estimate(self, fractions: np.ndarray) -> Estimate:
        """From each class's bare fraction, and last perhaps the unknown's."""
        classes, unknown = np.split(fractions, [len(self.labels)])
        reported = np.append([classes[list(group)].sum() for group in self.groups], unknown)
        return Estimate(Shares.bare(reported), None, classes, True)

    def detected_class(self, estimate: Estimate) -> str | None:
        """The likeliest cancer class, under the model's own name for it, if a tumour is detected."""
        if estimate.tumour is None or not estimate.tumour.p_value < SIGNIFICANCE:
            return None
        return self.labels[self.cancers[estimate.tumour.origin.argmax()]]

    def tumour_of(self, estimate: Estimate) -> dict[str, Any] | None:
        """A sample's answer, under the names of the columns of summary.tsv."""
        if not self.cancers:
            return None
        found, fractions = estimate.tumour, estimate.classes[self.cancers]
        by_class = dict(zip(self.cancers, fractions if found is None else found.origin))
        origins = [sum(by_class[label] for label in group) for group in self.groups if group[0] in self.cancers]
        answer = {"tumour_fraction": float(fractions.sum()), "origin": self.cancer_labels[int(np.argmax(origins))]}
        if found is not None:
            answer |= {name: float(getattr(found, name)) for name in ("lower", "upper", "p_value", "detection_limit")}
            answer["origin_probability"] = float(max(origins))
        return answer
