"""The default predictor: boosted trees and a linear model over the DNA's composition. Using it needs only NumPy."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from methylume.jit import kernel
from methylume.parallel import Compute
from methylume.sites import composition
from methylume.sites.windows import Stretch


class Trees(NamedTuple):
    """Full binary trees of one depth, each a row. The children of node n are 2n + 1 and 2n + 2."""

    feature: np.ndarray
    threshold: np.ndarray
    leaf: np.ndarray

    @classmethod
    def of(cls, booster: Any, depth: int) -> Trees:
        """From scikit-learn's histogram booster, less its intercept."""
        grown, inner = [own.nodes for (own,) in booster._predictors], 2**depth - 1
        feature, threshold = np.zeros((len(grown), inner), dtype=np.int32), np.zeros((len(grown), inner))
        leaf = np.zeros((len(grown), inner + 1))
        for tree, nodes in enumerate(grown):
            at = np.zeros(1, dtype=np.int64)
            for level in range(depth):
                own, places = nodes[at], slice(2**level - 1, 2 ** (level + 1) - 1)
                feature[tree, places], threshold[tree, places] = own["feature_idx"], own["num_threshold"]
                children = np.column_stack([own["left"], own["right"]])
                at = np.where(own["is_leaf"][:, None], at[:, None], children).ravel()
            leaf[tree] = nodes[at]["value"]
        return cls(feature, threshold, leaf)

    def __call__(self, features: np.ndarray) -> np.ndarray:
        return _sum_leaves(features, *self)


@dataclass(frozen=True, eq=False)
class Context:
    window: int
    trees: Trees
    weights: np.ndarray
    intercept: np.ndarray

    def probabilities(self, stretch: Stretch, compute: Compute) -> np.ndarray:
        features = composition.features(stretch, self.window)
        odds = self.trees(features) + _weighted_sums(features, self.weights) + self.intercept
        return (1 + np.tanh(odds / 2)) / 2

    def arrays(self) -> dict[str, np.ndarray]:
        return self.trees._asdict() | {"weights": self.weights, "intercept": self.intercept}

    @classmethod
    def restore(cls, window: int, arrays: dict[str, np.ndarray]) -> Context:
        return cls(window, Trees(*(arrays[name] for name in Trees._fields)), arrays["weights"], arrays["intercept"])


@kernel
def _weighted_sums(features: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """A matrix product would copy the features to double precision first."""
    sums = np.empty(len(features))
    for row in range(len(features)):
        total = 0.0
        for column in range(len(weights)):
            total += features[row, column] * weights[column]
        sums[row] = total
    return sums


@kernel
def _sum_leaves(features: np.ndarray, feature: np.ndarray, threshold: np.ndarray, leaf: np.ndarray) -> np.ndarray:
    """Some rows go down each tree side by side and without branches, so that none waits for another."""
    sums, nodes = np.zeros(len(features)), np.empty(32, dtype=np.uint32)
    depth, inner = int(np.log2(leaf.shape[1]) + 0.5), feature.shape[1]
    for first in range(0, len(features), len(nodes)):
        some = features[first : first + len(nodes)]
        for tree in range(len(leaf)):
            nodes[:] = 0
            for _ in range(depth):
                for row in range(len(some)):
                    node = nodes[row]
                    nodes[row] = 2 * node + 1 + (some[row, np.uint32(feature[tree, node])] > threshold[tree, node])
            for row in range(len(some)):
                sums[first + row] += leaf[tree, nodes[row] - inner]
    return sums
