"""A CpG's level before its own reads are seen: a beta distribution, which a small perceptron learns from the sample."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from methylume.jit import kernel
from methylume.sites.imputation.smoothing import SCALES
from methylume.sites.imputation.surroundings import Neighbours

_HIDDEN = 32
_BATCH, _EPOCHS, _MIN_STEPS = 256, 3, 300
_LEARNING_RATE = 0.01
_WEIGHT_VARIANCE = 0.03
"""Of the normal prior on each weight. It keeps a sample of few sites near the neighbours' plain mean."""
_MOST_READS = 40
"""Of one CpG, in training. More would cost time and tell little."""
_LOGIT_RANGE, _LOG_CONCENTRATION_RANGE = (-8, 8), (-3, 7)


class Beta(NamedTuple):
    alpha: np.ndarray
    beta: np.ndarray

    @property
    def mean(self) -> np.ndarray:
        return self.alpha / (self.alpha + self.beta)

    @property
    def variance(self) -> np.ndarray:
        return self.mean * (1 - self.mean) / (self.alpha + self.beta + 1)

    def given(self, methylated: np.ndarray, total: np.ndarray) -> Beta:
        return Beta(self.alpha + methylated, self.beta + (total - methylated))


def features(sequence: np.ndarray, neighbours: Neighbours) -> np.ndarray:
    """[sites, features], with the logits of the neighbours' levels first. All vary by about 1."""
    level = neighbours.level.clip(1e-3, 1 - 1e-3)
    return np.hstack([np.log(level / (1 - level)), np.log1p(neighbours.reads), sequence])


@dataclass(frozen=True, eq=False)
class Prior:
    centre: np.ndarray
    weights: np.ndarray
    """All in one array, so that a step of training is a few operations. `_layers` has the layout."""

    def __call__(self, features: np.ndarray) -> Beta:
        _, outputs = _forward(self.weights, features - self.centre, _starting_logit(features))
        return Beta(*_shapes(outputs))

    @classmethod
    def fit(cls, features: np.ndarray, methylated: np.ndarray, total: np.ndarray, rng: np.random.Generator) -> Prior:
        """The weights under which the counts, as beta-binomial, are likeliest; by Adam."""
        centre, width = features.mean(axis=0, dtype=float).astype(np.float32), features.shape[1]
        weights = np.zeros((width + 1) * _HIDDEN + (_HIDDEN + 1) * 2, dtype=np.float32)
        _layers(weights, width)[0][:] = rng.normal(0, (2 * width) ** -0.5, (width, _HIDDEN))
        centred, start = features - centre, _starting_logit(features)
        methylated, total = _at_most(methylated.astype(np.int64), total.astype(np.int64), rng)
        steps = max(_EPOCHS * len(total) // _BATCH, _MIN_STEPS)
        order = np.resize(rng.permutation(len(total)), (steps, _BATCH))
        gradient, mean, square = np.zeros((3, len(weights)), dtype=np.float32)
        last, slopes = _layers(weights, width)[2], _layers(gradient, width)
        for step, rows in enumerate(order, 1):
            inputs = centred.take(rows, axis=0)
            hidden, outputs = _forward(weights, inputs, start[rows])
            of_outputs = _slopes(outputs, methylated[rows], total[rows]) / _BATCH
            of_hidden = of_outputs @ last.T * (hidden > 0)
            slopes[0][:], slopes[1][:] = inputs.T @ of_hidden, of_hidden.sum(axis=0)
            slopes[2][:], slopes[3][:] = hidden.T @ of_outputs, of_outputs.sum(axis=0)
            gradient += weights / (_WEIGHT_VARIANCE * len(total))
            mean += 0.1 * (gradient - mean)
            square += (gradient**2 - square) / min(step, 100)
            weights -= _LEARNING_RATE * (1 - step / steps) * mean / (np.sqrt(square) + 1e-6)
        return cls(centre, weights)


def _layers(weights: np.ndarray, width: int) -> list[np.ndarray]:
    """Views of the first layer and its bias, and of the last and its bias."""
    first, last = weights[: (width + 1) * _HIDDEN].reshape(-1, _HIDDEN), weights[(width + 1) * _HIDDEN :].reshape(-1, 2)
    return [first[:-1], first[-1], last[:-1], last[-1]]


def _starting_logit(features: np.ndarray) -> np.ndarray:
    """What the perceptron adds to: the neighbours' mean, over all scales."""
    return features[:, : len(SCALES)] @ np.full(len(SCALES), 1 / len(SCALES), dtype=np.float32)


def _forward(weights: np.ndarray, centred: np.ndarray, start: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The hidden layer, and [sites, 2]: the logit of the mean and the logarithm of the concentration."""
    first, first_bias, last, last_bias = _layers(weights, centred.shape[1])
    hidden = centred @ first
    hidden += first_bias
    outputs = np.maximum(hidden, 0, out=hidden) @ last + last_bias
    outputs[:, 0] += start
    return hidden, outputs


def _at_most(methylated: np.ndarray, total: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    deep = total > _MOST_READS
    methylated[deep] = rng.hypergeometric(methylated[deep], (total - methylated)[deep], _MOST_READS)
    return methylated, np.minimum(total, _MOST_READS)


@kernel
def _shapes(outputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    alpha, beta = np.empty(len(outputs)), np.empty(len(outputs))
    for row in range(len(outputs)):
        odds = np.exp(min(max(outputs[row, 0], _LOGIT_RANGE[0]), _LOGIT_RANGE[1]))
        concentration = np.exp(min(max(outputs[row, 1], _LOG_CONCENTRATION_RANGE[0]), _LOG_CONCENTRATION_RANGE[1]))
        beta[row] = concentration / (1 + odds)
        alpha[row] = odds * beta[row]
    return alpha, beta


@kernel
def _slopes(outputs: np.ndarray, methylated: np.ndarray, total: np.ndarray) -> np.ndarray:
    """Of the negative log-likelihood, by each output. The likelihood is a product of one factor a read."""
    slopes, (alphas, betas) = np.empty_like(outputs), _shapes(outputs)
    for row in range(len(outputs)):
        alpha, beta = alphas[row], betas[row]
        by_alpha = by_beta = by_both = 0.0
        for read in range(methylated[row]):
            by_alpha += alpha / (alpha + read)
        for read in range(total[row] - methylated[row]):
            by_beta += beta / (beta + read)
        for read in range(total[row]):
            by_both += (alpha + beta) / (alpha + beta + read)
        slopes[row, 0] = (by_beta * alpha - by_alpha * beta) / (alpha + beta)
        slopes[row, 1] = by_both - by_alpha - by_beta
    return slopes
