"""Models of classes that are known by their counts or levels, and not by their molecules."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from methylume.errors import MethylumeError
from methylume.formats.region_table import AtlasTable
from methylume.genome.counts import CALLS_OF_A_LEVEL
from methylume.genome.profiles import Profiles
from methylume.genome.regions import Regions
from methylume.models import scales
from methylume.models.atlas import Atlas
from methylume.models.model import Model, Validation
from methylume.models.population import Population
from methylume.models.states import States


def model_of(
    calls: Population, states: States, molecules: Population, *, levels: np.ndarray, counted: np.ndarray, **fields: Any
) -> Model:
    """`levels` are [regions, classes], each `counted` on so many calls."""
    return Model(
        classifier=scales.classifier_of(states, molecules.share),
        profiles=Profiles(calls.target, calls.gains, molecules.share, levels, counted),
        states=states,
        population=molecules,
        calls=calls,
        axis=None,
        **fields,
    )


class AtlasLevels(NamedTuple):
    """Any atlas's usable markers. The arrays are [markers, cell types], with NaN where it has no value."""

    regions: Regions
    labels: tuple[str, ...]
    levels: np.ndarray
    calls: np.ndarray
    """What the levels were counted on."""
    methylated_molecules: np.ndarray
    """The share of molecules that are of the more methylated state. Only an atlas of U shares has it."""

    @classmethod
    def of(cls, table: AtlasTable, sex_chromosomes: bool) -> AtlasLevels:
        if table.measure == "u_shares":
            atlas = Atlas.of(table, np.arange(len(table.labels)), [], sex_chromosomes)
            levels, molecules = (
                np.where(np.isnan(atlas.profiles.share), np.nan, scales.marked(population.share, population.gains))
                for population in (atlas.of_calls, atlas.fitted_to(None)[1])
            )
            return cls(atlas.regions, table.labels, levels, CALLS_OF_A_LEVEL * np.isfinite(levels), molecules)
        known = ~np.isnan(table.shares).all(axis=1)
        rows = np.flatnonzero(known & (sex_chromosomes | ~table.regions.on_sex_chromosomes()))
        if not len(rows):
            raise MethylumeError("the atlas has no marker with a value. X and Y count only with --sex-chromosomes.")
        levels = table.shares[rows]
        calls = CALLS_OF_A_LEVEL * np.isfinite(levels) if table.calls is None else table.calls[rows].astype(float)
        return cls(table.regions.take(rows), table.labels, levels, calls, np.full(levels.shape, np.nan))

    def take(self, rows: np.ndarray, types: np.ndarray) -> AtlasLevels:
        arrays = (values[np.ix_(rows, types)] for values in (self.levels, self.calls, self.methylated_molecules))
        return AtlasLevels(self.regions.take(rows), tuple(self.labels[column] for column in types), *arrays)


def model_of_atlas(table: AtlasTable, cancers: list[int], sex_chromosomes: bool) -> Model:
    atlas = AtlasLevels.of(table, sex_chromosomes)
    calls = scales.of_levels(filled(atlas.levels), atlas.calls, cancers)
    return model_of(
        calls,
        *scales.as_molecules(calls),
        levels=atlas.levels,
        counted=atlas.calls,
        method="atlas",
        labels=atlas.labels,
        regions=atlas.regions,
        validation=Validation(signal=True),
    )


def filled(values: np.ndarray) -> np.ndarray:
    """[regions, classes], with the region's median where a class has no value."""
    usual = pd.DataFrame(values).median(axis=1).fillna(0.5).to_numpy()
    return np.where(np.isnan(values), usual[:, None], values)
