"""The half of EM that fits each class's shares of the components."""

import numpy as np

from methylume.genome.evidence import ErrorRates
from methylume.learning.classifier import TrainingSet
from methylume.models.epialleles import components, expectation
from methylume.models.epialleles.share_prior import SharePrior, donor_discount
from methylume.models.epialleles.vectors import COMPONENTS

LEARN_EVERY = 4
ROUNDS = 24
_MIN_SHARE = 1e-5


class ShareFit:
    """The E step, and the half of the M step that fits the shares."""

    def __init__(self, training: TrainingSet) -> None:
        self.discounts = np.empty((len(training.samples), training.regions))
        for label in range(training.classes):
            rows = [row for row, sample in enumerate(training.samples) if sample.label == label]
            self.discounts[rows] = donor_discount([training.samples[row] for row in rows], training.regions)
        self._pooled = expectation.pool(training, self.discounts)
        self.sites = self._pooled.sites
        self.shares = np.full((training.regions, training.classes, COMPONENTS), 1 / COMPONENTS)
        self._prior: SharePrior | None = None
        self._steps = 0

    def expected(self, rates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each component's molecules, [regions, classes, components], and calls, [sites, 2, components]."""
        return expectation.expect(components.with_errors(rates, ErrorRates()), self.shares, self._pooled)

    def step(self, counts: np.ndarray) -> None:
        """From the expected molecules."""
        if self._steps < LEARN_EVERY:  # the prior would hold on to the starting values
            self.shares = (counts + 0.01) / (counts + 0.01).sum(axis=2, keepdims=True)
        else:
            self._prior = self._prior or SharePrior(counts)
            self.shares = self._prior.shares(counts, learn=self._steps % LEARN_EVERY == 0)
        self._steps += 1


def stored(shares: np.ndarray) -> np.ndarray:
    shares = np.maximum(shares, _MIN_SHARE)
    return (shares / shares.sum(axis=2, keepdims=True)).astype(np.float32)
