"""Scores of predictions of two classes, with intervals from resampling whole blocks."""

import numpy as np
import pandas as pd
from scipy import sparse, special

from methylume.learning.metrics import auroc_of_counts

RESAMPLES = 1000
_MAX_LEVELS = 1000


def of_confusion(tp: np.ndarray, fn: np.ndarray, fp: np.ndarray, tn: np.ndarray) -> dict[str, np.ndarray]:
    """Undefined ratios are NaN, but a prediction of one class alone has no association: MCC and χ² are 0."""
    tp, fn, fp, tn = (np.asarray(count, dtype=float) for count in (tp, fn, fp, tn))
    total, determinant = tp + fn + fp + tn, tp * tn - fp * fn
    margins = np.maximum((tp + fp) * (tp + fn) * (tn + fp) * (tn + fn), 1)
    chi_squared = total * np.maximum(np.abs(determinant) - total / 2, 0) ** 2 / margins  # with Yates's correction
    with np.errstate(invalid="ignore", divide="ignore"):
        return {
            "accuracy": (tp + tn) / total,
            "balanced_accuracy": (tp / (tp + fn) + tn / (tn + fp)) / 2,
            "sensitivity": tp / (tp + fn),
            "specificity": tn / (tn + fp),
            "precision": tp / (tp + fp),
            "f1": tp / (tp + (fp + fn) / 2),
            "mcc": determinant / np.sqrt(margins),
            "kappa": 2 * determinant / ((tp + fp) * (fp + tn) + (tp + fn) * (fn + tn)),
            "chi_squared": chi_squared,
            "chi_squared_p": special.chdtrc(1, chi_squared),
        }


def _of_levels(levels: np.ndarray, positives: np.ndarray, negatives: np.ndarray) -> dict[str, np.ndarray]:
    """From how many of each class have each of the rising probabilities `levels`, along the last axis."""
    called = levels >= 0.5
    scores = of_confusion(positives @ called, positives @ ~called, negatives @ called, negatives @ ~called)
    found, taken = (np.flip(np.flip(counts, -1).cumsum(-1), -1) for counts in (positives, positives + negatives))
    with np.errstate(invalid="ignore"):
        auprc = (positives * found / np.maximum(taken, 1)).sum(axis=-1) / found[..., 0]
    return scores | {"auroc": auroc_of_counts(positives, negatives), "auprc": auprc}


def resampled(probability: np.ndarray, positive: np.ndarray, block: np.ndarray) -> pd.DataFrame:
    """A row of scores for each resample. The same blocks are always resampled alike, so rows can be paired."""
    some = np.sort(probability[:: 1 + len(probability) // _MAX_LEVELS])
    levels = np.unique([0, 0.5, *some])
    level, block = np.searchsorted(levels, probability, side="right") - 1, np.unique(block, return_inverse=True)[1]
    blocks = block.max() + 1
    times = np.random.default_rng(0).multinomial(blocks, np.full(blocks, 1 / blocks), RESAMPLES).astype(float)
    counts = [
        times @ sparse.coo_array((side.astype(float), (block, level)), (blocks, len(levels))).toarray()
        for side in (positive, ~positive)
    ]
    return pd.DataFrame(_of_levels(levels, *counts))


def scores(probability: np.ndarray, positive: np.ndarray, block: np.ndarray) -> pd.DataFrame:
    """Each metric's value and 95% interval. One block alone gives no interval."""
    levels, level = np.unique(probability, return_inverse=True)
    values = pd.Series(_of_levels(levels, np.bincount(level, positive), np.bincount(level, ~positive)), dtype=float)
    bounds = resampled(probability, positive, block).quantile([0.025, 0.975]).T * (1 if np.ptp(block) else np.nan)
    table = pd.DataFrame({"value": values, "lower": bounds[0.025], "upper": bounds[0.975]})
    return table.reset_index(names="metric")
