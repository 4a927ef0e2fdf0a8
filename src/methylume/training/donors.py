"""How donors differ: learned from all the references, and checked on those that each fold held out."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from methylume.inference.by_region import by_state
from methylume.inference.estimator import Estimator
from methylume.inference.measuring import Measured, measure
from methylume.inference.summary import Summary
from methylume.learning.classifier import Classifier, LabelledSample, TrainingSet
from methylume.models import states
from methylume.models.population import Population
from methylume.models.states import States
from methylume.parallel import Compute, ordered_map
from methylume.progress import track
from methylume.training import held_out
from methylume.training.cross_validation import Fold
from methylume.training.folds import BY_FRAGMENT
from methylume.training.held_out import HeldOutEstimate
from methylume.training.methods import Fitted
from methylume.training.population import Classes, Summarised, learn_population
from methylume.training.study import Study

_ENOUGH_FRAGMENTS, _ENOUGH_COVERED = 200, 0.25
"""A class is thin with fewer fragments than this, or in a smaller share of the regions than the best-covered class."""


class Learned(NamedTuple):
    states: States
    population: Population
    about: dict[str, Any]
    """For `Model.training`."""
    finds_new_tumours: bool


def learn_donors(study: Study, everything: TrainingSet, fitted: Fitted, folds: Sequence[Fold]) -> Learned:
    references, threads = study.references, study.references.threads
    classes = Classes(everything.classes, references.cancers, references.normal)
    normal, compute = ~np.isin(np.arange(classes.number), classes.cancers), Compute(1, study.settings.device)

    def summarised(sample: LabelledSample, summary: Summary) -> Summarised:
        # Only components tell an impure tumour from one that the classifier knows poorly.
        purity = references.samples[sample.row].purity or (None if final.of_components else 1.0)
        return Summarised(summary, sample.label, sample.donor, purity)

    final = states.learn(fitted.classifier, everything, normal, compute)
    measured: dict[int, Measured] = {}
    calls_by_state = np.zeros((2, 2, everything.regions))
    for sample, found in zip(
        everything.samples,
        ordered_map(lambda one: measure(fitted.classifier, final, one.pieces, compute), everything.samples, threads),
    ):
        measured[sample.row] = found._replace(evidence=None)
        calls_by_state[..., found.summary.region] += by_state(found, final.gains)[:2]
    final = final.with_levels(*calls_by_state)
    summaries = [summarised(sample, measured[sample.row].summary) for sample in everything.samples]
    population, purity = learn_population(summaries, classes, final.gains, threads)

    pairs = [(fold, result.classifier) for fold, result in zip(folds, fitted.results)]
    if set(study.folds.of_sample) == {BY_FRAGMENT}:  # further folds would only show the same donors again
        pairs = pairs[:1]
    at_once, each = (threads, 1) if len(pairs) >= classes.number else (1, threads)

    def validate(pair: tuple[Fold, Classifier]) -> list[HeldOutEstimate]:
        fold, classifier = pair
        of_fold = states.learn(classifier, fold.training, normal, compute)

        def summary(sample: LabelledSample) -> Summary:
            return Summary.of(of_fold.score(classifier, sample.pieces, measured[sample.row].errors, compute))

        def estimate(sample: LabelledSample) -> HeldOutEstimate:
            is_new_donor = study.folds.of_sample[sample.row] != BY_FRAGMENT
            return HeldOutEstimate(sample.row, sample.label, estimator(summary(sample)), is_new_donor)

        training = list(map(summarised, fold.training.samples, ordered_map(summary, fold.training.samples, each)))
        estimator = Estimator(learn_population(training, classes, of_fold.gains, each)[0])
        return list(ordered_map(estimate, fold.held_out, each))

    estimates = [
        held for some in track(ordered_map(validate, pairs, at_once), "validating samples", len(pairs)) for held in some
    ]
    purities = dict(zip(measured, purity.tolist()))
    population, about = held_out.assess(population, estimates, references, purities)
    about["misfit"] = max(0.0, *(found.misfit for found in measured.values()))
    about["thin"] = [references.labels[label] for label in thin_classes(summaries, classes.number)]
    return Learned(final, population, about, held_out.finds_new_tumours(estimates, population))


def thin_classes(references: Sequence[Summarised], classes: int) -> list[int]:
    pooled = [Summary.pooled([one.summary for one in references if one.label == label]) for label in range(classes)]
    most = max(len(summary.region) for summary in pooled)
    return [
        label
        for label, summary in enumerate(pooled)
        if summary.histogram.sum() < _ENOUGH_FRAGMENTS or len(summary.region) < _ENOUGH_COVERED * most
    ]
