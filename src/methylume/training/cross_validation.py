"""Cross-validation: which variant of a method to keep, and how well its classes separate."""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse, special

from methylume.genome.evidence import ErrorRates
from methylume.learning import metrics
from methylume.learning.classifier import Classifier, LabelledSample, TrainingSet
from methylume.models.model import Validation
from methylume.parallel import Compute, ordered_map
from methylume.progress import track

_MIN_GAIN, _MIN_LEAD = 1e-3, 0.01
_ENOUGH_TO_GIVE_UP = 2000
_VALUES_FOR_AUROC = 1_000_000
_VALUES_TO_TEST = 2_000_000
"""Fragments times classes, in one fold. More would only add digits."""


class Fold(NamedTuple):
    training: TrainingSet
    held_out: Sequence[LabelledSample]

    def in_some_regions(self, most: int) -> Fold:
        """In few enough of its regions to have about `most` fragments."""
        size = sum(len(sample.pieces) for sample in (*self.training.samples, *self.held_out))
        kept = np.random.default_rng(0).permutation(self.training.regions) <= self.training.regions * most / size

        def within(samples: Sequence[LabelledSample]) -> list[LabelledSample]:
            parts = (sample.pieces.take(np.flatnonzero(kept[sample.pieces.first_region])) for sample in samples)
            return [sample._replace(pieces=pieces) for sample, pieces in zip(samples, parts) if len(pieces)]

        fold = Fold(replace(self.training, samples=within(self.training.samples)), within(self.held_out))
        complete = fold.held_out and len({sample.label for sample in fold.training.samples}) == self.training.classes
        return fold if complete else self


class FoldResult(NamedTuple):
    """One variant on one fold."""

    classifier: Classifier
    rows: pd.DataFrame
    """For each held-out fragment: what `_test` lists."""
    some_probabilities: np.ndarray
    """Of the rows marked `some`."""


class Gain(NamedTuple):
    """A fall in out-of-fold log loss."""

    mean: float
    error: float
    in_calls: float
    """The rise in the log-likelihood of the calls themselves."""
    in_calls_error: float

    @property
    def convincing(self) -> bool:
        """A variant that tells classes apart better while predicting their calls worse has learned their coverage."""
        return self.mean > max(self.error, _MIN_GAIN) and self.in_calls > 0

    @property
    def preferable(self) -> bool:
        """Between count models, which cost alike, clearly better predictions of the calls back up a doubtful gain."""
        return self.convincing or (self.mean > _MIN_GAIN and self.in_calls > 2 * self.in_calls_error)


def _test(classifier: Classifier, fold: Fold, compute: Compute) -> FoldResult:
    values = fold.training.classes * sum(len(sample.pieces) for sample in fold.held_out)
    if (step := 1 + values // _VALUES_TO_TEST) > 1:
        parts = (sample.pieces.take(np.arange(0, len(sample.pieces), step)) for sample in fold.held_out)
        fold = fold._replace(held_out=[sample._replace(pieces=part) for sample, part in zip(fold.held_out, parts)])
    evidence = [classifier.score(sample.pieces, ErrorRates(), compute) for sample in fold.held_out]
    sizes = [len(sample.pieces) for sample in fold.held_out]
    label = np.repeat([sample.label for sample in fold.held_out], sizes)
    count = np.concatenate([sample.pieces.count for sample in fold.held_out])
    region = np.concatenate([sample.pieces.first_region for sample in fold.held_out])
    log_likelihood = _of_labels(fold.training, np.concatenate([sample.log_likelihood for sample in evidence]))
    probability = np.maximum(special.softmax(log_likelihood, axis=1), 1e-13)
    of_label, best = (np.arange(len(label)), label), probability.max(axis=1, keepdims=True)
    members = sparse.csr_array((metrics.balanced(label, count).astype(np.float32), (region, of_label[0])))
    # Comparing within regions keeps classes that differ only in depth from passing for different.
    lead = probability[of_label] - (members @ probability)[region, label] / members.sum(axis=1)[region]
    some = of_label[0] % (1 + probability.size // _VALUES_FOR_AUROC) == 0
    rows = {
        "label": label.astype(np.int16),
        "donor": np.repeat([zlib.crc32(sample.donor.encode()) for sample in fold.held_out], sizes),
        "count": count,
        "region": region,
        "log_likelihood": log_likelihood[of_label],
        "log_probability": np.log(probability[of_label]),
        "hit": (probability[of_label] >= best[:, 0]) / (probability == best).sum(axis=1, dtype=np.float32),
        "lead": lead if label.min() < label.max() else np.nan,
        "some": some,
    }
    return FoldResult(classifier, pd.DataFrame(rows), probability[some])


def _of_labels(training: TrainingSet, log_likelihood: np.ndarray) -> np.ndarray:
    """From classes to labels, in place. An impure label stands for a mixture of its class and the normal one."""
    for label in np.flatnonzero(training.class_purity < 1):
        pure, normal = np.log([training.class_purity[label], 1 - training.class_purity[label]])
        log_likelihood[:, label] = np.logaddexp(
            pure + log_likelihood[:, label], normal + log_likelihood[:, training.normal]
        )
    return log_likelihood


def _pooled(results: Sequence[FoldResult]) -> pd.DataFrame:
    return pd.concat([result.rows for result in results], ignore_index=True)


def _mean(rows: pd.DataFrame, values: pd.Series) -> tuple[float, float, float]:
    """The mean with classes weighted alike, and its standard errors: by region (or fragment), and by donor."""
    label, count = rows["label"].to_numpy(), rows["count"].to_numpy()
    weight = metrics.balanced(label, count)
    weighted = weight * values.to_numpy()
    residuals = weighted - weight * np.bincount(label, weighted)[label] / np.bincount(label, weight)[label]
    # Within a region the classes' residuals offset each other, so that error alone could be too small.
    by_region = metrics.clustered_error(residuals, rows["region"].to_numpy()) if rows["region"].nunique() >= 5 else 0
    by_donor = metrics.clustered_error(residuals, rows.groupby(["label", "donor"]).ngroup().to_numpy())
    return float(weighted.sum()), max(float(np.sqrt((residuals**2 / count).sum())), by_region), by_donor


def cross_validate(
    name: str,
    fit: Callable[[int], Classifier],
    folds: Sequence[Fold],
    *,
    rival: Sequence[FoldResult] | None = None,
    compute: Compute,
    at_once: int = 1,
) -> tuple[list[FoldResult], Gain]:
    """Fit and test each fold. A variant that is not gaining on its `rival` is given up early."""
    results, gain = [], Gain(0.0, 0.0, 0.0, 0.0)
    finished = ordered_map(lambda index: _test(fit(index), folds[index], compute), range(len(folds)), at_once)
    for result in track(finished, f"validating {name}", len(folds)):
        results.append(result)
        if rival:
            ours, theirs = _pooled(results), _pooled(rival[: len(results)])
            classes, calls = (_mean(ours, ours[name] - theirs[name]) for name in ("log_probability", "log_likelihood"))
            gain = Gain(*classes[:2], *calls[:2])
            if min(gain.mean, gain.in_calls) <= 0 and (ours["count"].sum() >= _ENOUGH_TO_GIVE_UP or len(results) > 2):
                break
    return results, gain


def summarise(results: Sequence[FoldResult]) -> Validation:
    if not results or (rows := _pooled(results))["label"].nunique() < 2:
        return Validation()
    probability, some = np.concatenate([result.some_probabilities for result in results]), rows[rows["some"]]
    label = some["label"].to_numpy()
    weight = metrics.balanced(label, some["count"].to_numpy())
    return Validation(
        fragments=int(rows["count"].sum()),
        accuracy=_mean(rows, rows["hit"])[0],
        auroc=float(
            np.mean([metrics.auroc(probability[:, target], label == target, weight) for target in np.unique(label)])
        ),
        log_loss=-_mean(rows, rows["log_probability"])[0],
        signal=_has_signal(rows.dropna()),
    )


def reliability(results: Sequence[FoldResult]) -> dict[str, list[float]]:
    """Of every class's probability for the held-out fragments."""
    if not results:
        return {"said": [], "found": []}
    probability, rows = (
        np.concatenate([result.some_probabilities for result in results]),
        _pooled(results).query("some"),
    )
    label, classes = rows["label"].to_numpy(), probability.shape[1]
    weight = np.repeat(metrics.balanced(label, rows["count"].to_numpy()), classes)
    return metrics.reliability(probability.ravel(), (label[:, None] == np.arange(classes)).ravel(), weight)


def _has_signal(rows: pd.DataFrame) -> bool:
    """Whether fragments get more probability for their own class than the other fragments of their region do."""
    if rows.empty:
        return False
    (lead, by_fragment, by_donor), classes = _mean(rows, rows["lead"]), rows["label"].nunique()
    freedom = rows.groupby(["label", "donor"]).ngroups - classes
    doubt = special.stdtrit(freedom, 0.95) * by_donor if freedom else 0
    return bool(lead > max(3 * by_fragment, doubt, _MIN_LEAD / classes))
