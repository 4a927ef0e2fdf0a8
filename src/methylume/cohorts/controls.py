"""The controls that a sample is scored against: all but those of its own donor."""

from collections.abc import Sequence
from dataclasses import asdict
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from methylume.errors import MethylumeError
from methylume.formats.sheet import Sample
from methylume.genome.reads import Reads
from methylume.inference.controls import with_controls
from methylume.inference.summary import Summary
from methylume.models.population import Population
from methylume.names import folded


class MeasuredControl(NamedTuple):
    of_molecules: Summary
    of_calls: Summary

    def save(self, folder: Path) -> None:
        for name, summary in self._asdict().items():
            np.savez(folder / f"{name}.npz", **asdict(summary))

    @classmethod
    def load(cls, folder: Path) -> MeasuredControl:
        def summary(name: str) -> Summary:
            with np.load(folder / f"{name}.npz") as stored:
                return Summary(stored["region"], stored["histogram"], float(stored["clumping"]))

        return cls(*map(summary, cls._fields))


class Controls:
    def __init__(self, samples: Sequence[Sample], summaries: Sequence[Summary], population: Population) -> None:
        self._samples, by_donor = samples, dict[str, list[Summary]]()
        for sample, summary in zip(samples, summaries):
            by_donor.setdefault(sample.person, []).append(summary)
        self._donors = {donor: Summary.pooled(parts) for donor, parts in by_donor.items()}
        self._without = lru_cache(4)(
            lambda left_out: with_controls(
                population, [one for donor, one in self._donors.items() if donor not in left_out]
            )
        )

    def population_for(self, sample: Sample) -> Population:
        left_out = frozenset(control.person for control in self._samples if same_donor(sample, control))
        if len(left_out) == len(self._donors):
            raise MethylumeError(
                f"'{sample.name}' is of the only control donor, so no background is left to score it against. "
                "To follow one patient against their own baseline, use `methylume monitor`."
            )
        return self._without(left_out)


def same_donor(sample: Sample, control: Sample) -> bool:
    if isinstance(sample.path, Reads) or isinstance(control.path, Reads):
        same_file = sample.path is control.path
    else:
        same_file = Path(sample.path).resolve() == Path(control.path).resolve()
    return (
        (same_file and sample.column == control.column)
        or sample.name == control.name
        or folded(sample.person) == folded(control.person)
    )
