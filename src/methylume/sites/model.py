"""A trained predictor of sites."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from methylume import extras
from methylume.formats import files
from methylume.genome.regions import Regions
from methylume.learning import model_folder
from methylume.options import SiteOptions, StrPath
from methylume.parallel import Compute
from methylume.sites import composition
from methylume.sites.context import Context
from methylume.sites.predictor import Predictor
from methylume.sites.windows import Places, Stretch
lazy from methylume.sites.unet.published import Published

_PLAIN_FIELDS = ("method", "contig_lengths", "training")


def span_of(method: str, options: SiteOptions) -> int:
    """How many bases around a CpG a method reads."""
    return max(options.window, composition.SPAN if method == "context" else 0)


@dataclass(frozen=True, eq=False)
class SiteModel:
    method: str
    options: SiteOptions
    predictor: Predictor = field(repr=False)
    blocks: Regions = field(repr=False)
    """Where it was trained."""
    contig_lengths: dict[str, int] = field(repr=False)
    training: dict[str, Any] = field(repr=False)
    """The seed, the baselines, the scores on validation sites, what they chose, learning curves and motifs."""

    def probabilities(self, places: Places, compute: Compute) -> Iterator[np.ndarray]:
        """In order, some sites at a time. NaN where the window has an N or runs off the contig."""

        def some(stretch: Stretch) -> np.ndarray:
            complete = stretch.complete(self.options.window)
            found = np.full(len(complete), np.nan, dtype=np.float32)
            if complete.any():
                found[complete] = self.predictor.probabilities(Stretch(stretch.codes, stretch.at[complete]), compute)
            return found

        return places.each(some, span_of(self.method, self.options), compute.threads)

    def save(self, folder: StrPath) -> None:
        settings = {name: getattr(self, name) for name in _PLAIN_FIELDS} | {"options": asdict(self.options)}
        stored = model_folder.Stored(settings, self.predictor.arrays(), self.blocks.table)
        with files.OutputFolder("sites train", folder, model_folder.FILES).writing() as made:
            model_folder.write(stored, made, model_folder.OF_SITES)

    @classmethod
    def load(cls, folder: StrPath) -> SiteModel:
        with model_folder.opened(Path(folder), model_folder.OF_SITES) as (settings, arrays, table):
            options = SiteOptions(**settings["options"])
            if settings["method"] == "context":
                predictor: Predictor = Context.restore(options.window, arrays)
            else:
                extras.require("networks", f"the model {folder} has a neural network, so it")

                predictor = Published.restore(settings["method"], options.window, arrays)
            plain = {name: settings[name] for name in _PLAIN_FIELDS}
            return cls(options=options, predictor=predictor, blocks=Regions(table), **plain)

    @classmethod
    def of(cls, model: SiteModel | StrPath) -> SiteModel:
        return model if isinstance(model, SiteModel) else cls.load(model)
