"""Scores of predictions, and their standard errors where rows come in clusters."""

import numpy as np


def auroc(scores: np.ndarray, positive: np.ndarray, weight: np.ndarray | None = None) -> float:
    """The chance that a positive outscores a negative, with ties counting half."""
    weight = np.ones(len(scores)) if weight is None else weight
    _, rank = np.unique(scores, return_inverse=True)
    positives, negatives = np.bincount(rank, weight * positive), np.bincount(rank, weight * ~positive)
    pairs = positives.sum() * negatives.sum()
    return float(positives @ (np.cumsum(negatives) - negatives / 2) / pairs) if pairs else np.nan


def balanced(labels: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Weights that sum to 1 and give each class the same total."""
    weight = weight / np.bincount(labels, weight)[labels]
    return weight / weight.sum()


def clustered_error(residuals: np.ndarray, clusters: np.ndarray) -> float:
    """The standard error of a sum of weighted residuals. Infinite if there is only one cluster."""
    used = np.count_nonzero(np.bincount(clusters))
    return float(np.sqrt((np.bincount(clusters, residuals) ** 2).sum() * used / (used - 1))) if used > 1 else np.inf


def benjamini_hochberg(p_values: np.ndarray) -> np.ndarray:
    order = np.argsort(-p_values)
    adjusted = np.empty(len(p_values))
    adjusted[order] = np.minimum.accumulate(p_values[order] * len(p_values) / np.arange(len(p_values), 0, -1))
    return adjusted
