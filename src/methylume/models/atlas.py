"""A fragment-level likelihood from a UXM atlas, which gives only each cell type's share of U fragments.

Molecules come in a few methylation levels. The atlas fixes how many are of the low levels; how they spread over the
levels is learned from the sample, for a few bands of atlas values. Every fragment then counts, however few its CpGs.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse, special

from methylume.errors import MethylumeError
from methylume.formats.cache import fingerprint
from methylume.formats.region_table import AtlasTable
from methylume.genome import contigs
from methylume.genome.pieces import Pieces
from methylume.genome.profiles import Profiles
from methylume.genome.regions import Regions
from methylume.models.epialleles.model import Epialleles
from methylume.models.population import Population, background_of
from methylume.models.scales import as_calls
from methylume.models.states import States

LEVELS = np.array([0.02, 0.15, 0.45, 0.7, 0.88, 0.98])
_LOW = LEVELS < 0.25
_BANDS = np.array([0.02, 0.1, 0.4])
_START = np.array(
    [
        [0.7, 0.3, 0.02, 0.08, 0.4, 0.5],
        [0.7, 0.3, 0.08, 0.2, 0.4, 0.32],
        [0.7, 0.3, 0.25, 0.25, 0.25, 0.25],
        [0.7, 0.3, 0.35, 0.2, 0.2, 0.25],
    ]
)
"""For each band, the spread over the low levels and over the others, before the sample is seen."""
_PRIOR_FRAGMENTS = 30
_FRAGMENTS = 100
"""What each of an atlas's values is taken to have been counted on."""
_SHRINKAGE = 0.3
_MIN_SHARE = 1e-3


@dataclass(frozen=True, eq=False)
class Atlas:
    labels: tuple[str, ...]
    regions: Regions
    profiles: Profiles
    values: np.ndarray
    """[markers, classes]: the atlas's shares, fit for a likelihood."""
    lost_in_cancer: np.ndarray
    """[markers]: those that most normal classes have and no cancer class. There the other molecules are the marked."""
    min_cpgs: int
    all_labels: tuple[str, ...]
    """Also those of the classes that were left out."""
    method = "atlas"
    normal = None

    @classmethod
    def of(cls, table: AtlasTable, classes: np.ndarray, cancers: list[int], sex_chromosomes: bool) -> Atlas:
        """The markers of the given classes, for those classes."""
        stated = table.regions.targets_in(table.labels)
        target = np.where(stated >= 0, stated, np.nan_to_num(table.shares).argmax(axis=1))
        counted = np.nan_to_num(table.shares).any(axis=1)  # a row of zeros had no fragment long enough to count
        rows = np.flatnonzero(
            counted & np.isin(target, classes) & (sex_chromosomes | ~table.regions.on_sex_chromosomes())
        )
        if not len(rows):
            raise MethylumeError(
                "the atlas has no marker for these classes. X and Y count only with --sex-chromosomes."
            )
        shares = table.shares[rows]
        profiles = Profiles(target[rows], table.methylated[rows], shares, shares * np.nan, np.zeros(shares.shape))
        labels = tuple(table.labels[label] for label in classes)
        values, normal = smoothed(shares, target[rows])[:, classes], ~np.isin(classes, cancers)
        lost = np.zeros(len(rows), dtype=bool)
        if normal.any() and not normal.all():
            lost = values[:, ~normal].max(axis=1) < background_of(values[:, normal]) - 0.5
        return cls(labels, table.regions.take(rows), profiles.keep(classes), values, lost, table.min_cpgs, table.labels)

    @cached_property
    def _band(self) -> np.ndarray:
        return np.searchsorted(_BANDS, self.values)

    @cached_property
    def classifier(self) -> Epialleles:
        """At an M marker the levels are mirrored."""
        rates = np.where(self.profiles.hypermethylated[:, None], 1 - LEVELS, LEVELS).astype(np.float32)
        low = self._low(_START)[..., None]
        shares = _START[self._band] * np.where(_LOW, low, 1 - low)
        return Epialleles(np.zeros(0, dtype=np.int64), rates, shares.astype(np.float32))

    def fitted_to(self, pieces: Pieces | None) -> tuple[States, Population]:
        """With the levels of molecules that a sample's `pieces` show, or without any, the usual ones."""
        spread, fractions = (_START, np.ones(len(self.labels))) if pieces is None else self._adapted(pieces)
        low = self._low(spread)
        weights = (self._by_band(low, fractions + 1e-3) * spread).sum(axis=1)[:, None] * [~_LOW, _LOW]
        weights /= weights.sum(axis=2, keepdims=True)
        weights[self.lost_in_cancer] = weights[self.lost_in_cancer, ::-1]
        levels = np.einsum("rsk,rk->rs", weights, self.classifier.rates)
        states = States(weights.astype(np.float32), levels, np.array([True]))
        population = Population.with_means(low, _FRAGMENTS, self.profiles.hypermethylated)
        return states, population.flipped(self.lost_in_cancer)

    @cached_property
    def of_calls(self) -> Population:
        return as_calls(*self.fitted_to(None), self.profiles.methylation)

    def _low(self, spread: np.ndarray) -> np.ndarray:
        """[markers, classes]: the share of molecules of the low levels.

        A molecule of a middle level sometimes passes for U, and one of a low level sometimes does not.
        """
        cpgs = np.arange(self.min_cpgs, self.min_cpgs + 4)[:, None]
        passes = special.bdtr(cpgs // self.min_cpgs, cpgs, LEVELS).mean(axis=0)
        hit, false = ((spread * side) @ passes for side in (_LOW, ~_LOW))
        low = (self.values - false[self._band]) / (hit - false)[self._band]
        return np.clip(low, self.values / 4, 1 - _MIN_SHARE)

    def _by_band(self, low: np.ndarray, fractions: np.ndarray) -> np.ndarray:
        """[markers, bands, levels]: the share of a mixture's molecules that is of each band and on the level's side."""
        place = (len(_START) * np.arange(len(low))[:, None] + self._band).ravel()
        lows, highs = (
            np.bincount(place, (side * fractions).ravel(), len(low) * len(_START)).reshape(len(low), -1, 1)
            for side in (low, 1 - low)
        )
        return np.where(_LOW, lows, highs)

    def _adapted(self, pieces: Pieces) -> tuple[np.ndarray, np.ndarray]:
        """The spread over levels that fits a sample, and rough fractions."""
        region, weight, by_level = _by_level(pieces, self.profiles.hypermethylated)
        members = sparse.csr_array((weight, (region, np.arange(len(region)))), (len(self.values), len(region)))
        spread, fractions = _START, np.full(len(self.labels), 1 / len(self.labels))
        for _ in range(3):
            low = self._low(spread)
            for _ in range(10):
                sides = self._by_band(low, fractions)
                expected = np.einsum("rbk,bk->rk", sides, spread)
                by_region = members @ (by_level / np.einsum("pk,pk->p", by_level, expected[region])[:, None])
                of_low, of_high = ((by_region @ (spread * side).T).ravel() for side in (_LOW, ~_LOW))
                place = len(_START) * np.arange(len(low))[:, None] + self._band
                step = (low * of_low[place] + (1 - low) * of_high[place]).sum(axis=0) / weight.sum()
                fractions = fractions * step**1.8  # EM, over-relaxed: any power under 2 converges
                fractions /= fractions.sum()
                counts = spread * np.einsum("rbk,rk->bk", sides, by_region) + _PRIOR_FRAGMENTS * _START
                spread = counts / np.where(_LOW, (counts @ _LOW)[:, None], (counts @ ~_LOW)[:, None])
        return spread, fractions

    def digest(self) -> str:
        return fingerprint(self.labels, self.regions.table, self.values, self.min_cpgs, *vars(self.profiles).values())


def smoothed(shares: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Atlas values fit for a likelihood.

    Each was counted on few fragments of few donors, so a 0 is not certain. A value off the marker's target moves
    towards the class's mean at all markers of that target. A missing value becomes that mean.
    """
    on_target = np.arange(shares.shape[1]) == target[:, None]
    typical = np.where(on_target, 0.5, _MIN_SHARE)
    means = pd.DataFrame(shares).groupby(target).transform("mean").to_numpy()
    means = np.where(np.isnan(means), typical, means)
    values = np.where(on_target, shares, shares + _SHRINKAGE * (means - shares))
    return np.where(np.isnan(values), means, values).clip(_MIN_SHARE, 1 - _MIN_SHARE)


def _by_level(pieces: Pieces, hypermethylated: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For pieces that are alike in region and counts: the region, their weight, and each level's likelihood."""
    marked = np.where(hypermethylated[pieces.region], pieces.cpgs - pieces.methylated, pieces.methylated)
    cpgs = np.minimum(pieces.cpgs, 255)
    alike, row = np.unique(contigs.pack(pieces.region, cpgs * 256 + marked * cpgs // pieces.cpgs), return_inverse=True)
    region, rest = contigs.unpack(alike)
    cpgs, marked = rest[:, None] >> 8, rest[:, None] & 255
    logs = marked * np.log(LEVELS) + (cpgs - marked) * np.log1p(-LEVELS)
    return region, np.bincount(row, pieces.weight), special.softmax(logs, axis=1)
