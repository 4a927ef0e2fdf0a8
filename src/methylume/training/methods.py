"""Fitting a method, with its choices made by cross-validation."""

from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import partial
from typing import Any, NamedTuple

from methylume.learning.classifier import Classifier, TrainingSet
from methylume.models.epialleles import fitting
from methylume.models.epialleles.model import Epialleles
from methylume.options import SEQUENCE_METHODS, Method, TrainSettings
from methylume.parallel import Compute, ordered_map, thread_count
from methylume.progress import track
from methylume.published.baselines import BASELINES
from methylume.training.cross_validation import Fold, FoldResult, Gain, cross_validate
lazy from methylume.models.transformer import compact
lazy from methylume.published import sequence_classifier

_FRAGMENTS_TO_CHOOSE_ON = 250_000
"""A study with three times as many chooses its variant in some of its regions."""


class Fitted(NamedTuple):
    classifier: Classifier
    results: list[FoldResult]
    choices: dict[str, Any]


def fit(everything: TrainingSet, folds: Sequence[Fold], settings: TrainSettings) -> Fitted:
    method, network, seed = settings.method, settings.network, settings.seed
    compute = Compute(thread_count(settings.threads), settings.device)
    if method in ("compact", "epialleles"):
        return _fit_ours(method, everything, folds, seed, compute)

    def one(training: TrainingSet) -> tuple[Classifier, dict[str, Any]]:
        if method in SEQUENCE_METHODS:
            return sequence_classifier.fit(method, training, network, seed, compute)
        return BASELINES[method].fit(training), {}

    results, _ = cross_validate(method, lambda index: one(folds[index].training)[0], folds, compute=compute)
    classifier, choices = one(everything)
    return Fitted(classifier, results, choices)


def _fit_ours(method: Method, everything: TrainingSet, folds: Sequence[Fold], seed: int, compute: Compute) -> Fitted:
    fitters: dict[str, Callable[[TrainingSet], Epialleles]] = {
        variant.name: partial(fitting.fit, hyperparameters=variant, seed=seed) for variant in fitting.VARIANTS
    }
    if fitting.can_be_patterns(everything):
        fitters["one pattern a class"] = fitting.fit_patterns

    def tried(name: str, folds: Sequence[Fold], rival: list[FoldResult] | None) -> tuple[list[FoldResult], Gain]:
        def fit_fold(index: int) -> Epialleles:
            return fitters[name](folds[index].training)

        return cross_validate(name, fit_fold, folds, rival=rival, compute=compute, at_once=compute.threads)

    large = sum(len(sample.pieces) for sample in everything.samples) > 3 * _FRAGMENTS_TO_CHOOSE_ON
    to_choose_on = [fold.in_some_regions(_FRAGMENTS_TO_CHOOSE_ON) for fold in folds] if large else folds
    (chosen, *others), variants = fitters, []
    best, _ = tried(chosen, to_choose_on, None)
    for name in others:
        results, gain = tried(name, to_choose_on, best)
        variants.append((name, gain.mean, gain.error, gain.preferable))
        if gain.preferable:
            best, chosen = results, name
    again = [fold.training for fold in folds] if large else []
    fitted = ordered_map(fitters[chosen], [everything, *again], compute.threads)
    base, *of_folds = track(fitted, "fitting the model", 1 + len(again))
    if large:
        best, _ = cross_validate(chosen, of_folds.__getitem__, folds, compute=compute, at_once=compute.threads)
    choices: dict[str, Any] = {"kinds": chosen, "variants": variants}
    if method == "epialleles":
        return Fitted(base, best, choices)

    bases: list[Any] = [result.classifier for result in best]
    histories: list[Any] = []
    results, gain = cross_validate(
        "the Transformer",
        lambda index: compact.fit(folds[index].training, bases[index], seed, compute, histories),
        folds,
        rival=best,
        compute=compute,
    )
    classifier = compact.fit(everything, base, seed, compute, histories) if gain.convincing else base
    kept = classifier is not base
    transformer = {"gain": gain.mean, "standard_error": gain.error, "kept": kept}
    variants.append(("the Transformer", gain.mean, gain.error, kept))
    history = asdict(histories[0]) if histories else None
    return Fitted(classifier, results if kept else best, {**choices, "transformer": transformer, "history": history})
