"""Fitting the epiallele model by expectation-maximisation, in four variants."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from methylume.learning.classifier import TrainingSet
from methylume.models.epialleles import class_patterns
from methylume.models.epialleles.model import Epialleles
from methylume.models.epialleles.shares import LEARN_EVERY, ROUNDS, ShareFit, stored
from methylume.models.epialleles.vectors import COMPONENTS


@dataclass(frozen=True)
class Hyperparameters:
    """How freely the components are fitted."""

    name: str
    pseudocalls: float
    """How firmly a component's rate at a CpG is tied to its level and that CpG's offset."""
    offset_deviation: float
    """The prior standard deviation, in logits, of the offset that a CpG gives all components."""
    levels: bool = True
    """Whether components start as methylation levels, or as random patterns that each lean to one class."""
    rounds: int = ROUNDS


VARIANTS = (
    Hyperparameters("levels", pseudocalls=300, offset_deviation=0.4),
    Hyperparameters("loose levels", pseudocalls=8, offset_deviation=0.6),
    Hyperparameters("patterns", pseudocalls=2, offset_deviation=0.8, levels=False, rounds=60),
)


def fit(training: TrainingSet, hyperparameters: Hyperparameters, seed: int) -> Epialleles:
    """Expectation-maximisation for all regions at once."""
    shares = ShareFit(training)
    levels, offsets = np.linspace(-4, 4, COMPONENTS), np.zeros(len(shares.sites))
    start = np.ones((training.regions, training.classes, COMPONENTS))
    rates = special.expit(levels + offsets[:, None])
    if not hyperparameters.levels:
        levels = np.zeros(COMPONENTS)
        rates = np.random.default_rng(seed).uniform(0.35, 0.65, rates.shape)
        start += 9 * (np.arange(training.classes)[:, None] % COMPONENTS == np.arange(COMPONENTS) % training.classes)
    shares.shares = start / start.sum(axis=2, keepdims=True)
    for _ in range(hyperparameters.rounds):
        molecules, counts = shares.expected(rates)
        shares.step(molecules)
        methylated, total = counts[:, 1], counts[:, 0] + counts[:, 1]
        expected = special.expit(levels + offsets[:, None])
        residual, information = methylated - total * expected, total * expected * (1 - expected)
        precision = hyperparameters.offset_deviation**-2
        offsets += np.clip((residual.sum(axis=1) - precision * offsets) / (information.sum(axis=1) + precision), -1, 1)
        expected = special.expit(levels + offsets[:, None])
        if hyperparameters.levels:
            step = (methylated - total * expected).sum(axis=0) / ((total * expected * (1 - expected)).sum(axis=0) + 5)
            levels = np.clip(levels + np.clip(step, -1, 1), -6, 6)
        rates = (methylated + hyperparameters.pseudocalls * expected) / (total + hyperparameters.pseudocalls)
    return _finished(training, rates, levels, shares)


def can_be_patterns(training: TrainingSet) -> bool:
    return training.classes <= COMPONENTS and all(sample.purity == 1 for sample in training.samples)


def fit_patterns(training: TrainingSet) -> Epialleles:
    """One component for each class. Those left over are plain levels, for the odd molecule."""
    shares, classes = ShareFit(training), training.classes
    sites = shares.sites
    shares.shares = np.tile(np.eye(classes, COMPONENTS), (training.regions, 1, 1))
    counts = shares.expected(np.full((len(sites), COMPONENTS), 0.5))[1][..., :classes]
    levels = np.append(np.zeros(classes), np.linspace(-3, 3, COMPONENTS - classes))
    rates = np.tile(special.expit(levels), (len(sites), 1))
    rates[:, :classes] = class_patterns.rates(sites >> 32, counts[:, 1].astype(float), counts.sum(axis=1, dtype=float))
    start = np.tile(np.eye(classes, COMPONENTS) + 1e-3, (training.regions, 1, 1))
    shares.shares = start / start.sum(axis=2, keepdims=True)
    for _ in range(LEARN_EVERY):
        shares.step(shares.expected(rates)[0])
    return _finished(training, rates, levels, shares)


def _finished(training: TrainingSet, rates: np.ndarray, levels: np.ndarray, shares: ShareFit) -> Epialleles:
    """A CpG that training never saw gets its region's mean rates."""
    sites, unseen = shares.sites, np.tile(special.expit(levels), (training.regions, 1))
    np.add.at(unseen, sites >> 32, rates)
    unseen /= 1 + np.bincount(sites >> 32, minlength=training.regions)[:, None]
    return Epialleles(sites, np.concatenate([rates, unseen]).astype(np.float32), stored(_purified(shares, training)))


def _purified(fit: ShareFit, training: TrainingSet) -> np.ndarray:
    """Take the normal molecules out of impure classes. Shares mix linearly, so this is a subtraction."""
    if training.normal is None or (training.class_purity == 1).all():
        return fit.shares
    weighted, total = np.zeros((2, training.regions, training.classes))
    for sample, discount in zip(training.samples, fit.discounts):
        weight = discount * np.bincount(sample.pieces.region, sample.pieces.weight, training.regions)
        total[:, sample.label] += weight
        weighted[:, sample.label] += sample.purity * weight
    purity = ((weighted + training.class_purity) / (total + 1))[:, :, None]
    return (fit.shares - (1 - purity) * fit.shares[:, [training.normal]]) / purity
