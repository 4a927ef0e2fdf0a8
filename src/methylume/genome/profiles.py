"""Per-region summaries of fragments: what the estimators that ignore single fragments work on."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from methylume.genome.pieces import Pieces

UXM_MIN_CPGS = 4


def uxm_counts(pieces: Pieces, regions: int, min_cpgs: int = UXM_MIN_CPGS) -> np.ndarray:
    """[3, regions]: U fragments, M fragments, and all that have `min_cpgs` calls, with UXM's rounded thresholds."""
    weight, level = pieces.weight * (pieces.cpgs >= min_cpgs), pieces.methylated / pieces.cpgs
    kinds = (level < round(1 / min_cpgs, 3) + 0.001, level >= round(1 - 1 / min_cpgs, 3), 1)
    return np.array([np.bincount(pieces.region, weight * kind, regions) for kind in kinds])


def call_counts(pieces: Pieces, regions: int) -> np.ndarray:
    """[2, regions]: methylated calls, and all calls."""
    return np.array([np.bincount(pieces.region, pieces.weight * n, regions) for n in (pieces.methylated, pieces.cpgs)])


def ratio(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """NaN where there is nothing to divide by."""
    return np.divide(part, whole, out=np.full(np.broadcast(part, whole).shape, np.nan), where=whole > 0)


@dataclass(frozen=True, eq=False)
class Profiles:
    """The references, region by region. NaN marks a class without reads there."""

    target: np.ndarray
    """[regions]: the class that each region marks."""
    hypermethylated: np.ndarray
    """[regions]: whether `share` counts M fragments instead of U."""
    share: np.ndarray
    """[regions, classes]"""
    methylation: np.ndarray
    """[regions, classes]. An atlas of U shares has none."""
    calls: np.ndarray
    """[regions, classes]: what `methylation` was counted on."""

    @classmethod
    def of(cls, by_class: Iterable[Pieces], stated_target: np.ndarray) -> Profiles:
        """A region whose stated target is -1 marks the class that lies furthest from the others."""
        regions = len(stated_target)
        counts = [(uxm_counts(pieces, regions), call_counts(pieces, regions)) for pieces in by_class]
        uxm, (methylated, calls) = (np.stack(kind, axis=-1) for kind in zip(*counts))
        methylation = ratio(methylated, calls)
        mean = ratio(np.nansum(methylation, axis=1), np.isfinite(methylation).sum(axis=1))
        departure = np.nan_to_num(methylation - mean[:, None])
        # Two classes are equally far apart; the less methylated one then takes the region, as in UXM's atlases.
        target = np.where(stated_target >= 0, stated_target, (np.abs(departure) - 1e-6 * departure).argmax(axis=1))
        hyper = (departure[np.arange(regions), target] > 0) & (len(counts) > 2)  # of two, one is always the U class
        return cls(target, hyper, ratio(np.where(hyper[:, None], uxm[1], uxm[0]), uxm[2]), methylation, calls)

    def keep(self, classes: np.ndarray) -> Profiles:
        """Only these classes. The other classes' regions mark none (-1)."""
        renumbered = np.full(self.share.shape[1] + 1, -1)
        renumbered[classes] = np.arange(len(classes))
        return Profiles(
            renumbered[self.target],
            self.hypermethylated,
            self.share[:, classes],
            self.methylation[:, classes],
            self.calls[:, classes],
        )
