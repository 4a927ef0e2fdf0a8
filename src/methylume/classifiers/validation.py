"""Cross-validation: which variant of a method to keep, and how well its classes separate."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse, special

from methylume.classifiers.base import Classifier, Compute, Labelled, TrainingSet
from methylume.genome import contigs
from methylume.genome.evidence import ErrorRates, Evidence
from methylume.learning import metrics
from methylume.parallel import ordered_map
from methylume.progress import track

_MIN_GAIN, _MIN_LEAD = 1e-3, 0.01
_ENOUGH_TO_GIVE_UP = 2000


class Fold(NamedTuple):
    training: TrainingSet
    held_out: Sequence[Labelled]


class Trial(NamedTuple):
    """One variant's classifier for each fold, and its evidence for each of that fold's held-out samples."""

    classifiers: list[Classifier]
    evidence: list[list[Evidence]]


class Gain(NamedTuple):
    """A fall in out-of-fold log loss."""

    mean: float
    error: float
    in_calls: float = 0.0
    """The rise in the log-likelihood of the calls themselves."""

    @property
    def convincing(self) -> bool:
        """A variant that tells classes apart better while predicting their calls worse has learned their coverage."""
        return self.mean > max(self.error, _MIN_GAIN) and self.in_calls > 0


@dataclass(frozen=True)
class Validation:
    """Out-of-fold figures, with every class weighted alike."""

    fragments: int = 0
    accuracy: float | None = None
    auroc: float | None = None
    """The mean over classes of one against the rest."""
    log_loss: float | None = None
    signal: bool = False


class _Scored:
    """The held-out fragments of some folds, one row each."""

    def __init__(self, folds: Sequence[Fold], evidence: Sequence[Sequence[Evidence]]) -> None:
        pairs = [(fold, *pair) for fold, scored in zip(folds, evidence) for pair in zip(fold.held_out, scored)]
        sizes = [len(sample.pieces) for _, sample, _ in pairs]
        self.label = np.repeat([sample.label for _, sample, _ in pairs], sizes)
        self.donor = np.repeat(np.unique([f"{s.label} {s.donor}" for _, s, _ in pairs], return_inverse=True)[1], sizes)
        self.fold = np.repeat([index for index, scored in enumerate(evidence) for _ in scored], sizes)
        self.count = np.concatenate([sample.pieces.count for _, sample, _ in pairs])
        self.region = np.concatenate([s.pieces.region[s.pieces.first_piece[:-1]] for _, s, _ in pairs])
        self.weight = metrics.balanced(self.label, self.count)
        log_likelihood = np.concatenate([_of_labels(fold.training, scored) for fold, _, scored in pairs])
        self.probability = np.maximum(special.softmax(log_likelihood, axis=1), 1e-13)
        rows = np.arange(len(self.label)), self.label
        self.right, self.own = self.probability[rows].astype(float), log_likelihood[rows].astype(float)

    def error(self, values: np.ndarray) -> tuple[float, float]:
        """Standard errors of the mean of `values`: clustered by region (or fragment), and by donor."""
        means = np.bincount(self.label, self.weight * values) / np.maximum(np.bincount(self.label, self.weight), 1e-300)
        residuals = self.weight * (values - means[self.label])
        by_fragment = float(np.sqrt((residuals**2 / self.count).sum()))
        # Within a region the classes' residuals offset each other, so this alone could be too small.
        by_region = metrics.clustered_error(residuals, self.region) if len(np.unique(self.region)) >= 5 else 0
        return max(by_fragment, by_region), metrics.clustered_error(residuals, self.donor)


def _of_labels(training: TrainingSet, evidence: Evidence) -> np.ndarray:
    """Each label's log-likelihood. An impure label stands for a mixture of its class and the normal one."""
    log_likelihood = evidence.log_likelihood.copy()
    for label in np.flatnonzero(training.class_purity < 1):
        own, normal = np.log([training.class_purity[label], 1 - training.class_purity[label]])
        log_likelihood[:, label] = np.logaddexp(
            own + log_likelihood[:, label], normal + log_likelihood[:, training.normal]
        )
    return log_likelihood


def run_trial(
    name: str,
    fit: Callable[[int], Classifier],
    folds: Sequence[Fold],
    rival: Trial | None,
    compute: Compute,
    at_once: int,
) -> tuple[Trial, Gain]:
    """Fit and score each fold. A variant that is not gaining on its `rival` is given up early."""

    def one(index: int) -> tuple[Classifier, list[Evidence]]:
        classifier = fit(index)
        return classifier, [classifier.score(sample.pieces, ErrorRates(), compute) for sample in folds[index].held_out]

    trial, gain = Trial([], []), Gain(0.0, 0.0)
    for classifier, evidence in track(ordered_map(one, range(len(folds)), at_once), f"validating {name}", len(folds)):
        trial.classifiers.append(classifier)
        trial.evidence.append(evidence)
        if rival:
            ours, theirs = _Scored(folds, trial.evidence), _Scored(folds, rival.evidence[: len(trial.evidence)])
            change = np.log(ours.right / theirs.right)
            gain = Gain(
                float(ours.weight @ change), ours.error(change)[0], float(ours.weight @ (ours.own - theirs.own))
            )
            if min(gain.mean, gain.in_calls) <= 0 and (
                ours.count.sum() >= _ENOUGH_TO_GIVE_UP or len(trial.evidence) > 2
            ):
                break
    return trial, gain


def summarise(folds: Sequence[Fold], trial: Trial) -> Validation:
    if not folds:
        return Validation()
    scored = _Scored(folds, trial.evidence)
    present = np.unique(scored.label)
    if len(present) < 2:
        return Validation()
    best = scored.probability.max(axis=1)
    some = slice(None, None, 1 + len(best) * len(present) // 4_000_000)
    areas = [metrics.auroc(scored.probability[some, c], scored.label[some] == c, scored.weight[some]) for c in present]
    return Validation(
        fragments=int(scored.count.sum()),
        accuracy=float(scored.weight @ ((scored.right >= best) / (scored.probability == best[:, None]).sum(axis=1))),
        auroc=float(np.nanmean(areas)),
        log_loss=float(-scored.weight @ np.log(scored.right)),
        signal=_has_signal(folds, trial),
    )


def _has_signal(folds: Sequence[Fold], trial: Trial) -> bool:
    """Whether fragments get more probability for their own class than the other fragments of their region do.

    Comparing within regions keeps classes that differ only in depth from passing.
    """
    mixed = [index for index, fold in enumerate(folds) if len({sample.label for sample in fold.held_out}) > 1]
    if not mixed:
        return False
    scored = _Scored([folds[index] for index in mixed], [trial.evidence[index] for index in mixed])
    _, stratum = np.unique(contigs.pack(scored.fold, scored.region), return_inverse=True)
    members = sparse.csr_array((scored.weight, (stratum, np.arange(len(stratum)))))
    lead = scored.right - (members @ scored.probability)[stratum, scored.label] / members.sum(axis=1)[stratum]
    (by_fragment, by_donor), classes = scored.error(lead), len(np.unique(scored.label))
    freedom = scored.donor.max() + 1 - classes
    doubt = max(3 * by_fragment, special.stdtrit(freedom, 0.95) * by_donor if freedom else 0, _MIN_LEAD / classes)
    return bool(scored.weight @ lead > doubt)
