"""A trained model, or an atlas in the same clothes."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from methylume.classifiers import atlas, methods
from methylume.classifiers.base import Classifier
from methylume.classifiers.validation import Validation
from methylume.deconvolution import mixture
from methylume.deconvolution.calibration import Calibration
from methylume.errors import MethylumeError
from methylume.formats import files
from methylume.formats.region_table import Atlas
from methylume.genome import contigs
from methylume.genome.pieces import Pieces
from methylume.genome.profiles import Profiles
from methylume.genome.reads import Axis
from methylume.genome.regions import Regions
from methylume.learning import model_folder
from methylume.options import StrPath
from methylume.pipeline.resume import fingerprint

_PLAIN_FIELDS = ("method", "axis", "contig_lengths", "normal", "training")


@dataclass(frozen=True, eq=False)
class Model:
    method: str
    labels: tuple[str, ...]
    regions: Regions
    classifier: Classifier = field(repr=False)
    profiles: Profiles = field(repr=False)
    calibration: Calibration = field(repr=False)
    validation: Validation | None = None
    axis: Axis | None = None
    """An atlas works on either."""
    contig_lengths: dict[str, int] = field(default_factory=dict, repr=False)
    normal: str | None = None
    training: dict[str, Any] = field(default_factory=dict)
    """The seed, what cross-validation chose, and how much of each class there was."""
    adapt: Callable[[Pieces], Classifier] | None = field(default=None, repr=False)
    """For an atlas: the classifier, fitted to one sample."""

    def stored(self) -> model_folder.Stored:
        if self.validation is None:
            raise MethylumeError("an atlas is used as it is, and cannot be saved as a model.")
        settings = {name: getattr(self, name) for name in _PLAIN_FIELDS}
        settings |= {"labels": self.labels, "validation": asdict(self.validation)}
        region, position = contigs.unpack(self.classifier.sites)
        cpgs = np.split(position, np.searchsorted(region, np.arange(1, len(self.regions))))
        return model_folder.Stored(settings, self._arrays(), self.regions.table.assign(cpgs=cpgs))

    def _arrays(self) -> dict[str, np.ndarray]:
        arrays = self.classifier.arrays()
        for part in ("profiles", "calibration"):
            arrays |= {f"{part}.{name}": values for name, values in vars(getattr(self, part)).items()}
        return arrays

    def digest(self) -> str:
        """The same for the same model, wherever it is stored."""
        arrays = [values for _, values in sorted(self._arrays().items())]
        signal = self.validation and self.validation.signal
        return fingerprint(self.labels, signal, self.regions.table, self.classifier.sites, *arrays)

    def save(self, folder: StrPath) -> None:
        with files.new_files(folder) as made:
            model_folder.write(self.stored(), made, model_folder.OF_READS)

    @classmethod
    def load(cls, folder: StrPath) -> "Model":
        with model_folder.opened(Path(folder), model_folder.OF_READS) as (settings, arrays, table):
            cpgs = table.pop("cpgs")
            region = np.repeat(np.arange(len(table)), cpgs.map(len))
            sites = contigs.pack(region, np.concatenate(cpgs.to_list()).astype(np.int32))

            def part(prefix: str) -> dict[str, np.ndarray]:
                return {name.removeprefix(prefix): values for name, values in arrays.items() if name.startswith(prefix)}

            return cls(
                labels=tuple(settings["labels"]),
                regions=Regions(table),
                classifier=methods.restore(settings["method"], sites, arrays),
                profiles=Profiles(**part("profiles.")),
                calibration=Calibration(**part("calibration.")),
                validation=Validation(**settings["validation"]),
                **{name: settings[name] for name in _PLAIN_FIELDS},
            )

    @classmethod
    def of(cls, model: "Model | StrPath") -> "Model":
        return model if isinstance(model, Model) else cls.load(model)

    @classmethod
    def from_atlas(cls, table: Atlas, classes: np.ndarray, sex_chromosomes: bool) -> "Model":
        """The markers of the given classes, for those classes."""
        stated = table.regions.targets_in(table.labels)
        target = np.where(stated >= 0, stated, np.nan_to_num(table.shares).argmax(axis=1))
        rows = np.flatnonzero(np.isin(target, classes) & (sex_chromosomes | ~table.regions.on_sex_chromosomes()))
        if not len(rows):
            raise MethylumeError(
                "the atlas has no marker for these classes. X and Y count only with --sex-chromosomes."
            )
        shares, hyper = table.shares[rows], table.methylated[rows]
        values = atlas.smoothed(shares, target[rows])[:, classes]
        return cls(
            "atlas",
            tuple(pd.Index(table.labels)[classes]),
            table.regions.take(rows),
            atlas.build(values, hyper),
            Profiles(target[rows], hyper, shares, np.full(shares.shape, np.nan)).keep(classes),
            Calibration.for_atlas(len(classes)),
            adapt=lambda pieces: atlas.adapt(values, hyper, pieces, mixture.solve),
        )
