"""CancerDetector's read model (Li et al. 2018, as cfTools implements it)."""

import numpy as np

from methylume.classifiers.base import TrainingSet
from methylume.classifiers.epialleles import Epialleles
from methylume.genome.profiles import call_counts, ratio


def fit(training: TrainingSet) -> Epialleles:
    """One kind of molecule a class, methylated at the mean of its samples' levels.

    The method fits a Beta to those levels, but integrates it CpG by CpG, which leaves only its mean.
    """
    total, samples = np.zeros((2, training.regions, training.classes))
    for sample in training.samples:
        level = ratio(*call_counts(sample.pieces, training.regions))
        total[:, sample.label] += np.nan_to_num(level)
        samples[:, sample.label] += np.isfinite(level)
    rates = np.where((samples > 0).all(axis=1, keepdims=True), ratio(total, samples), 0.5)
    shares = np.tile(np.eye(training.classes, dtype=np.float32), (training.regions, 1, 1))
    return Epialleles(np.zeros(0, dtype=np.int64), rates.astype(np.float32), shares)
