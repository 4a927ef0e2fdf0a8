"""Fitting the default predictor. Its settings, its blend and its calibration all come from held-out blocks."""

from functools import partial
from itertools import islice
from typing import Any

import numpy as np
from scipy import optimize, special
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

from methylume.parallel import ordered_map
from methylume.progress import track
from methylume.sites import composition
from methylume.sites.context import Context, Trees
from methylume.sites.predictor import Fitted, Training
from methylume.sites.split import Fold

_PENALTIES = (3000, 1000, 300, 100, 30)
_DEPTHS = (2, 4)
_TREES = range(25, 301, 25)


def fit(training: Training, window: int, seed: int, threads: int) -> Fitted:
    methylated = training.methylated
    features = training.places.gather(partial(composition.features, window=window), composition.SPAN, threads)
    summary = features[:, : composition.summary_width(features)].copy()
    mean, scale = features.mean(axis=0, dtype=float), features.std(axis=0, dtype=float) + 1e-4
    features -= mean
    features /= scale

    def booster(depth: int, trees: int, rows: np.ndarray | slice) -> Any:
        settings = {"min_samples_leaf": 100, "max_features": 0.15, "max_bins": 32, "early_stopping": False}
        model = HistGradientBoostingClassifier(
            learning_rate=0.05, max_iter=trees, max_depth=depth, random_state=seed % 2**32, **settings
        )
        return model.fit(summary[rows], methylated[rows])

    def staged(model: Any, rows: np.ndarray) -> list[np.ndarray]:
        return list(islice(model.staged_decision_function(summary[rows]), _TREES.start - 1, None, _TREES.step))

    def validate(fold: Fold) -> tuple[np.ndarray, np.ndarray]:
        """The held-out log-odds under each penalty, and under each depth and number of trees."""
        own, linear = features[fold.training], LogisticRegression(warm_start=True, max_iter=1000)
        by_penalty = [
            linear.set_params(alpha=penalty)
            .fit(own, methylated[fold.training])
            .decision_function(features[fold.held_out])
            for penalty in _PENALTIES
        ]
        with threadpool_limits(1, "openmp"):  # that limit is each thread's own
            by_trees = [staged(booster(depth, _TREES[-1], fold.training), fold.held_out) for depth in _DEPTHS]
        return np.array(by_penalty), np.array(by_trees)

    with threadpool_limits(1):
        tested = list(track(ordered_map(validate, training.folds, threads), "validating", len(training.folds)))
        order = np.argsort(np.concatenate([fold.held_out for fold in training.folds]))
        by_penalty, by_trees = (np.concatenate(parts, axis=-1)[..., order] for parts in zip(*tested))
        losses = _log_loss(by_trees, methylated)
        depth, trees = np.unravel_index(losses.argmin(), losses.shape)
        blends = [_blend(np.array([odds, by_trees[depth, trees]]), methylated) for odds in by_penalty]
        penalty = int(np.argmin([_log_loss(odds, methylated) for _, odds in blends]))
        linear = LogisticRegression(alpha=_PENALTIES[penalty], max_iter=1000).fit(features, methylated)
        boosted = booster(_DEPTHS[depth], _TREES[-1], slice(None))
        training_loss = _log_loss(np.array(staged(boosted, np.arange(len(summary)))), methylated)
        grown = Trees.of(boosted, _DEPTHS[depth])
        start = boosted.decision_function(summary[:1]) - grown(summary[:1])
    (of_linear, of_trees, shift), validated = blends[penalty]
    feature, threshold, leaf = (part[: _TREES[trees]] for part in grown)
    weights = of_linear * linear.coef_[0] / scale
    intercept = of_linear * linear.intercept_ - weights @ mean + of_trees * start + shift
    by_tetramer = (weights * scale)[summary.shape[1] :].reshape(-1, len(composition.TETRAMERS)).sum(axis=0)
    return Fitted(
        Context(window, Trees(feature, threshold, of_trees * leaf), weights, intercept),
        special.expit(validated),
        {
            "steps": list(_TREES),
            "training_loss": training_loss.tolist(),
            "validation_loss": losses[depth].tolist(),
            "best_step": _TREES[trees],
        },
        dict(zip(composition.TETRAMERS, by_tetramer.tolist())),
        {
            "penalty": _PENALTIES[penalty],
            "depth": _DEPTHS[depth],
            "trees": _TREES[trees],
            "blend": [of_linear, of_trees],
        },
    )


def _log_loss(odds: np.ndarray, methylated: np.ndarray) -> np.ndarray:
    return -special.log_expit(np.where(methylated, odds, -odds)).mean(axis=-1)


def _blend(odds: np.ndarray, methylated: np.ndarray) -> tuple[list[float], np.ndarray]:
    """Weights for the two models' log-odds and a shift, which calibrate their sum; and that sum.

    Holding out a block lowers its own class in training, so without signal the best weights would be negative.
    """
    design, usual = np.vstack([odds, np.ones(len(methylated))]), np.array([0.5, 0.5, 0])

    def cost(weights: np.ndarray) -> float:
        return _log_loss(weights @ design, methylated) + ((weights - usual) ** 2).sum() / len(methylated)

    weights = optimize.minimize(cost, usual, bounds=[(0, None), (0, None), (None, None)]).x
    return weights.tolist(), weights @ design
