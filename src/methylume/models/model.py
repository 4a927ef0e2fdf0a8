"""A trained model, and its folder."""

from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from methylume import extras
from methylume.formats import files
from methylume.formats.cache import fingerprint
from methylume.formats.results import write_table
from methylume.genome import contigs
from methylume.genome.counts import CALLS_OF_A_LEVEL
from methylume.genome.profiles import Profiles
from methylume.genome.reads import Axis
from methylume.genome.regions import Regions
from methylume.learning import model_folder
from methylume.learning.classifier import Classifier
from methylume.models import migration
from methylume.models.epialleles.model import Epialleles
from methylume.models.population import Population
from methylume.models.scales import as_calls
from methylume.models.states import States
from methylume.names import cancers_among
from methylume.options import SEQUENCE_METHODS, StrPath
from methylume.published.baselines import BASELINES
lazy from methylume.models.transformer.compact import Compact
lazy from methylume.published.sequence_classifier import SequenceClassifier

MARKERS, REFERENCES = "markers.bed", "references.tsv"
FILES = (model_folder.SETTINGS, model_folder.WEIGHTS, model_folder.REGIONS, MARKERS, REFERENCES)
REFERENCE_COLUMNS = ["row", "label", "purity", "held_out_fraction", "detected", "looks_mislabelled"]
_PLAIN_FIELDS = ("method", "axis", "contig_lengths", "normal", "training")
_COUNT = "cpg_count"
"""On disk, `cpgs` are their positions."""


@dataclass(frozen=True)
class Validation:
    """Out-of-fold figures, with every class weighted alike."""

    fragments: int = 0
    accuracy: float | None = None
    auroc: float | None = None
    """The mean over classes of one against the rest."""
    log_loss: float | None = None
    signal: bool = False


@dataclass(frozen=True, eq=False)
class Model:
    method: str
    labels: tuple[str, ...]
    regions: Regions
    classifier: Classifier = field(repr=False)
    profiles: Profiles = field(repr=False)
    states: States = field(repr=False)
    population: Population = field(repr=False)
    validation: Validation
    axis: Axis | None
    """None for one that knows no single CpG, and so works on either."""
    contig_lengths: dict[str, int] = field(default_factory=dict, repr=False)
    normal: str | None = None
    training: dict[str, Any] = field(default_factory=dict)
    """The seed, what cross-validation chose, and how much of each class there was."""
    reference_levels: np.ndarray | None = field(default=None, repr=False)
    """[references, regions]: their methylation, for the training report. It is of single people, and is not stored."""
    calls: Population | None = field(default=None, repr=False)
    """Where it was learned from counts or levels: the population on their scale."""

    @cached_property
    def of_calls(self) -> Population:
        return self.calls or as_calls(self.states, self.population, self.profiles.methylation)

    @property
    def cancers(self) -> tuple[str, ...]:
        return tuple(self.labels[label] for label in sorted(self.population.tumours))

    @property
    def references(self) -> pd.DataFrame:
        """Each reference's row in the sheet, label and purity, and what a fold that held it out made of it."""
        return pd.DataFrame(self.training.get("references", []), columns=REFERENCE_COLUMNS)

    @property
    def markers(self) -> pd.DataFrame:
        """The regions, with the columns that `markers` gives them."""
        table, target, levels = self.regions.table, self.population.target, self.profiles.methylation
        of_target = np.arange(len(self.labels)) == target[:, None]
        region = contigs.unpack(self.classifier.sites)[0]
        measured = {
            "target": pd.Index(self.labels)[target],
            "cpgs": np.bincount(region, minlength=len(table)) if len(region) else np.nan,
            "mean_target": levels[of_target],
            "mean_other": pd.DataFrame(levels).mask(of_target).mean(axis=1),
            "area_stat": np.nan,
        }
        columns = {name: table.get(name, value) for name, value in measured.items()}
        return table[["chrom", "start", "end"]].assign(**columns, **table.filter(["probe"]))

    def write(self, folder: Path) -> None:
        settings = {name: getattr(self, name) for name in _PLAIN_FIELDS}
        settings |= {"labels": self.labels, "validation": asdict(self.validation)}
        region, position = contigs.unpack(self.classifier.sites)
        cpgs = np.split(position, np.searchsorted(region, np.arange(1, len(self.regions))))
        stored = model_folder.Stored(
            settings, self._arrays(), self.regions.table.rename(columns={"cpgs": _COUNT}).assign(cpgs=cpgs)
        )
        model_folder.write(stored, folder, model_folder.OF_READS)
        write_table([self.markers.rename(columns={"chrom": "#chrom"})], folder / MARKERS)
        write_table([self.references], folder / REFERENCES)

    def _arrays(self) -> dict[str, np.ndarray]:
        arrays = self.classifier.arrays()
        for part, named in (
            ("profiles", vars(self.profiles)),
            ("states", vars(self.states)),
            ("population", self.population.arrays()),
            ("calls", self.calls.arrays() if self.calls else {}),
        ):
            arrays |= {f"{part}.{name}": values for name, values in named.items()}
        return arrays

    def digest(self) -> str:
        """The same for the same model, wherever it is stored."""
        arrays = [values for _, values in sorted(self._arrays().items())]
        return fingerprint(
            self.labels,
            self.validation.signal,
            self.regions.table[["chrom", "start", "end"]],
            self.classifier.sites,
            *arrays,
        )

    def save(self, folder: StrPath) -> None:
        with files.OutputFolder("train", folder, FILES).writing() as made:
            self.write(made)

    @classmethod
    def load(cls, folder: StrPath) -> Model:
        with model_folder.opened(Path(folder), model_folder.OF_READS) as (settings, arrays, table):
            cpgs = table.pop("cpgs")
            region = np.repeat(np.arange(len(table)), cpgs.map(len))
            sites = contigs.pack(region, np.concatenate(cpgs.to_list()).astype(np.int32))

            def part(prefix: str) -> dict[str, np.ndarray]:
                return {name.removeprefix(prefix): values for name, values in arrays.items() if name.startswith(prefix)}

            classifier = _restored(settings["method"], sites, arrays, folder)
            if settings["version"] == 1:
                profiles = Profiles(
                    **part("profiles."), calls=CALLS_OF_A_LEVEL * np.isfinite(arrays["profiles.methylation"])
                )
                cancers = cancers_among(settings["labels"])
                states, population = migration.from_averages(
                    classifier, profiles, settings["training"]["fragments"], cancers
                )
            else:
                profiles, states = Profiles(**part("profiles.")), States(**part("states."))
                population = Population.restore(part("population."))
            return cls(
                labels=tuple(settings["labels"]),
                regions=Regions(table.rename(columns={_COUNT: "cpgs"})),
                classifier=classifier,
                profiles=profiles,
                states=states,
                population=population,
                validation=Validation(**settings["validation"]),
                calls=Population.restore(calls) if (calls := part("calls.")) else None,
                **{name: settings[name] for name in _PLAIN_FIELDS},
            )

    @classmethod
    def of(cls, model: Model | StrPath) -> Model:
        return model if isinstance(model, Model) else cls.load(model)


def _restored(method: str, sites: np.ndarray, arrays: dict[str, np.ndarray], folder: StrPath) -> Classifier:
    if method in BASELINES:
        return BASELINES[method](sites, arrays[BASELINES[method].stored_as])
    if not any(name.startswith("network.") for name in arrays):
        return Epialleles(sites, arrays["rates"], arrays["shares"])
    extras.require("networks", f"the model {folder} has a neural network, so it")
    if method in SEQUENCE_METHODS:
        return SequenceClassifier.restore(sites, arrays)

    return Compact.restore(Epialleles(sites, arrays["rates"], arrays["shares"]), arrays)
