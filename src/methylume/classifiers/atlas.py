"""A fragment-level likelihood from a UXM atlas, which gives only each cell type's share of U fragments.

Molecules come in a few methylation levels. The atlas fixes how many are of the low levels; how they spread over the
levels is learned from the sample, for a few bands of atlas values. Every fragment then counts, however few its CpGs.
"""

from collections.abc import Callable

import numpy as np
from scipy import special

from methylume.classifiers import kinds
from methylume.classifiers.epialleles import Epialleles
from methylume.genome import contigs
from methylume.genome.pieces import Pieces
from methylume.genome.profiles import UXM_MIN_CPGS, ratio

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
_SHRINKAGE = 0.3
_MIN_SHARE = 1e-3


def smoothed(shares: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Atlas values fit for a likelihood.

    Each was counted on few fragments, so a 0 is not certain: values off the marker's target move towards their
    mean. A missing value becomes that mean, or for the target what other markers' targets have.
    """
    own = np.arange(shares.shape[1]) == target[:, None]
    known = np.isfinite(shares)
    values = np.nan_to_num(shares)
    usual = values < values.max(axis=1, keepdims=True) / 2  # a close relative of the target is not background
    background = known & ~own & usual
    mean = np.nan_to_num(ratio((values * background).sum(axis=1), background.sum(axis=1)))[:, None]
    values = np.where(background, values + _SHRINKAGE * (mean - values), values)
    typical = np.median(values[own & known]) if (own & known).any() else 0.5
    return np.clip(np.where(known, values, np.where(own, typical, mean)), _MIN_SHARE, 1 - _MIN_SHARE)


def build(values: np.ndarray, hypermethylated: np.ndarray, spread: np.ndarray = _START) -> Epialleles:
    """The classifier for smoothed atlas `values`. At an M marker the levels are mirrored."""
    rates = np.where(hypermethylated[:, None], 1 - LEVELS, LEVELS)
    return Epialleles(np.zeros(0, dtype=np.int64), rates.astype(np.float32), _shares(values, spread).astype(np.float32))


def _shares(values: np.ndarray, spread: np.ndarray) -> np.ndarray:
    # A molecule of a middle level sometimes passes for U, and one of a low level sometimes does not.
    cpgs = np.arange(UXM_MIN_CPGS, UXM_MIN_CPGS + 4)[:, None]
    passes = special.bdtr(cpgs // 4, cpgs, LEVELS).mean(axis=0)
    band = np.searchsorted(_BANDS, values)
    hit, false = ((spread * side) @ passes for side in (_LOW, ~_LOW))
    low = np.clip((values - false[band]) / (hit - false)[band], values / 4, 1 - _MIN_SHARE)[..., None]
    return spread[band] * np.where(_LOW, low, 1 - low)


def adapt(
    values: np.ndarray,
    hypermethylated: np.ndarray,
    pieces: Pieces,
    solve: Callable[[np.ndarray, np.ndarray], np.ndarray],
) -> Epialleles:
    """Fit the spread over levels to a sample. `solve` turns likelihoods and counts into fractions."""
    marked = np.where(hypermethylated[pieces.region], pieces.cpgs - pieces.methylated, pieces.methylated)
    cpgs = np.minimum(pieces.cpgs, 255)
    summaries, row = np.unique(
        contigs.pack(pieces.region, cpgs * 256 + marked * cpgs // pieces.cpgs), return_inverse=True
    )
    region, rest = contigs.unpack(summaries)
    weight, cpgs, marked = np.bincount(row, pieces.weight), rest[:, None] >> 8, rest[:, None] & 255
    by_level = special.softmax(marked * np.log(LEVELS) + (cpgs - marked) * np.log1p(-LEVELS), axis=1)
    in_band = np.searchsorted(_BANDS, values)[..., None] == np.arange(len(_START))
    spread = _START
    for _ in range(4):
        shares = _shares(values, spread)
        fractions = solve(kinds.mix(by_level, shares.astype(np.float32), region).astype(float), weight)
        for _ in range(5):
            expected = np.einsum("rcb,rck->rbk", in_band * fractions[:, None], _shares(values, spread), optimize=True)
            posterior = by_level * (weight / (by_level * expected.sum(axis=1)[region]).sum(axis=1))[:, None]
            by_region = np.column_stack([np.bincount(region, level, len(values)) for level in posterior.T])
            counts = np.einsum("rbk,rk->bk", expected, by_region) + _PRIOR_FRAGMENTS * _START
            spread = counts / np.where(_LOW, (counts @ _LOW)[:, None], (counts @ ~_LOW)[:, None])
    return build(values, hypermethylated, spread)
