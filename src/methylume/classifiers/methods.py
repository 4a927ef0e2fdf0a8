"""The methods by name: fitting one, with its choices made by cross-validation, and restoring one."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from methylume.classifiers import cancerdetector, epialleles
from methylume.classifiers.base import Classifier, Compute, TrainingSet
from methylume.classifiers.betabinomial import BetaBinomial
from methylume.classifiers.epialleles import Epialleles, Shape
from methylume.classifiers.hmm import HiddenMarkov
from methylume.classifiers.per_region import PerRegion
from methylume.classifiers.validation import Fold, Tested, run_trial
from methylume.options import SEQUENCE_METHODS, Method, NetworkOptions

_PER_REGION: dict[str, type[PerRegion]] = {"hmm": HiddenMarkov, "betabinomial": BetaBinomial}


class Fitted(NamedTuple):
    classifier: Classifier
    trial: list[Tested]
    choices: dict[str, Any]


def fit(
    method: Method, everything: TrainingSet, folds: Sequence[Fold], network: NetworkOptions, seed: int, compute: Compute
) -> Fitted:
    if method in ("compact", "epialleles"):
        return _fit_ours(method, everything, folds, seed, compute)

    def one(training: TrainingSet) -> tuple[Classifier, dict[str, Any]]:
        if method in SEQUENCE_METHODS:
            from methylume.classifiers import sequence

            return sequence.fit(method, training, network, seed, compute)
        return (_PER_REGION[method].fit if method in _PER_REGION else cancerdetector.fit)(training), {}

    trial, _ = run_trial(method, lambda index: one(folds[index].training)[0], folds, None, compute, 1)
    classifier, choices = one(everything)
    return Fitted(classifier, trial, choices)


def _fit_ours(method: Method, everything: TrainingSet, folds: Sequence[Fold], seed: int, compute: Compute) -> Fitted:
    def count_model(shape: Shape, index: int) -> Epialleles:
        return epialleles.fit(folds[index].training, shape, seed)

    best: list[Tested] | None = None
    for shape in epialleles.SHAPES:
        trial, gain = run_trial(shape.name, partial(count_model, shape), folds, best, compute, compute.threads)
        if best is None or gain.preferable:
            best, chosen = trial, shape
    assert best is not None
    base, choices = epialleles.fit(everything, chosen, seed), {"kinds": chosen.name}
    if method == "epialleles":
        return Fitted(base, best, choices)

    from methylume.classifiers import compact  # torch is slow to import

    bases: list[Any] = [tested.classifier for tested in best]
    trial, gain = run_trial(
        "the Transformer",
        lambda index: compact.fit(folds[index].training, bases[index], seed, compute),
        folds,
        best,
        compute,
        1,
    )
    classifier = compact.fit(everything, base, seed, compute) if gain.convincing else base
    kept = classifier is not base
    transformer = {"gain": gain.mean, "standard_error": gain.error, "kept": kept}
    return Fitted(classifier, trial if kept else best, choices | {"transformer": transformer})


def restore(method: str, sites: np.ndarray, arrays: dict[str, np.ndarray]) -> Classifier:
    if method in _PER_REGION:
        return _PER_REGION[method](sites, arrays["parameters"])
    if method in SEQUENCE_METHODS:
        from methylume.classifiers.sequence import SequenceClassifier

        return SequenceClassifier.restore(sites, arrays)
    base = Epialleles(sites, arrays["rates"], arrays["shares"])
    if not any(name.startswith("network.") for name in arrays):
        return base
    from methylume.classifiers.compact import Compact

    return Compact.restore(base, arrays)
