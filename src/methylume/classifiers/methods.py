"""The methods by name: fitting one, with its choices made by cross-validation, and restoring one."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from methylume.classifiers import cancerdetector, epialleles
from methylume.classifiers.base import Classifier, Compute, TrainingSet
from methylume.classifiers.epialleles import Epialleles, Shape
from methylume.classifiers.validation import Fold, Tested, run_trial
from methylume.options import Method


class Fitted(NamedTuple):
    classifier: Classifier
    trial: list[Tested]
    choices: dict[str, Any]


def fit(method: Method, everything: TrainingSet, folds: Sequence[Fold], seed: int, compute: Compute) -> Fitted:
    if method == "cancerdetector":
        trial, _ = run_trial(method, lambda index: cancerdetector.fit(folds[index].training), folds, None, compute, 1)
        return Fitted(cancerdetector.fit(everything), trial, {})

    def count_model(shape: Shape, index: int) -> Epialleles:
        return epialleles.fit(folds[index].training, shape, seed)

    best: list[Tested] | None = None
    for shape in epialleles.SHAPES:
        trial, gain = run_trial(shape.name, partial(count_model, shape), folds, best, compute, compute.threads)
        if best is None or gain.convincing:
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


def restore(sites: np.ndarray, arrays: dict[str, np.ndarray]) -> Classifier:
    base = Epialleles(sites, arrays["rates"], arrays["shares"])
    if not any(name.startswith("network.") for name in arrays):
        return base
    from methylume.classifiers.compact import Compact

    return Compact.restore(base, arrays)
