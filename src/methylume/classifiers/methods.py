"""The methods by name: fitting one, with its choices made by cross-validation, and restoring one."""

from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from methylume.classifiers import cancerdetector, epialleles
from methylume.classifiers.base import Classifier, TrainingSet
from methylume.classifiers.betabinomial import BetaBinomial
from methylume.classifiers.epialleles import Epialleles
from methylume.classifiers.hmm import HiddenMarkov
from methylume.classifiers.per_region import PerRegion
from methylume.classifiers.validation import Fold, Tested, run_trial
from methylume.options import SEQUENCE_METHODS, Method, NetworkOptions
from methylume.parallel import Compute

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
    fitters: dict[str, Callable[[TrainingSet], Epialleles]] = {
        shape.name: partial(epialleles.fit, shape=shape, seed=seed) for shape in epialleles.SHAPES
    }
    if epialleles.can_be_patterns(everything):
        fitters["one pattern a class"] = epialleles.fit_patterns

    def count_model(name: str, index: int) -> Epialleles:
        return fitters[name](folds[index].training)

    best: list[Tested] | None = None
    variants = []
    for name in fitters:
        trial, gain = run_trial(name, partial(count_model, name), folds, best, compute, compute.threads)
        variants += [(name, gain.mean, gain.error, gain.preferable)] if best else []
        if best is None or gain.preferable:
            best, chosen = trial, name
    assert best is not None
    base, choices = fitters[chosen](everything), {"kinds": chosen, "variants": variants}
    if method == "epialleles":
        return Fitted(base, best, choices)

    from methylume.classifiers import compact  # torch is slow to import

    bases: list[Any] = [tested.classifier for tested in best]
    histories: list[Any] = []
    trial, gain = run_trial(
        "the Transformer",
        lambda index: compact.fit(folds[index].training, bases[index], seed, compute, histories),
        folds,
        best,
        compute,
        1,
    )
    classifier = compact.fit(everything, base, seed, compute, histories) if gain.convincing else base
    kept = classifier is not base
    transformer = {"gain": gain.mean, "standard_error": gain.error, "kept": kept}
    variants.append(("the Transformer", gain.mean, gain.error, kept))
    history = asdict(histories[0]) if histories else None
    return Fitted(classifier, trial if kept else best, {**choices, "transformer": transformer, "history": history})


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
