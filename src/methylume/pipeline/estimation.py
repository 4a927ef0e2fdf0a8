"""One sample's pieces to its fractions and status."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from methylume.deconvolution import fit_check, intervals, mixture, published
from methylume.deconvolution.by_region import ByRegion, by_region
from methylume.deconvolution.calibration import ATLAS_STRENGTH
from methylume.deconvolution.error_rates import estimate_errors
from methylume.deconvolution.intervals import Estimate
from methylume.errors import UsageError
from methylume.genome.evidence import ErrorRates, Evidence
from methylume.genome.pieces import Pieces
from methylume.genome.profiles import Profiles
from methylume.options import EstimateOptions
from methylume.parallel import Compute
from methylume.pipeline.controls import Panel
from methylume.pipeline.model import Model

_MIN_COVERED, _ALWAYS_ENOUGH = 0.25, 500
"""A sample has `few_regions` if it covers less than this share of them, and fewer than this number."""


class Estimated(NamedTuple):
    estimate: Estimate
    regions: ByRegion
    status: str
    errors: ErrorRates
    evidence: Evidence


@dataclass(frozen=True, eq=False)
class Estimation:
    model: Model
    classes: np.ndarray
    options: EstimateOptions
    controlled: bool

    def __post_init__(self) -> None:
        name = self.options.estimator
        if self.controlled and name != "mixture":
            raise UsageError(f"--controls needs the default estimator, not '{name}'.")
        if name in ("skewness", "cancerdetector") and len(self.classes) != 2:
            raise UsageError(
                f"the estimator '{name}' compares two classes, not {len(self.classes)}. Choose two with --include."
            )
        if (self.controlled or self.options.unknown) and not self.model.classifier.normalised:
            raise UsageError(
                f"--controls and --unknown need the probability of the calls, and {self.model.method} gives only odds."
            )
        if name == "houseman" and self.model.method == "atlas":
            raise UsageError("the estimator 'houseman' needs methylation levels, which an atlas lacks. Train a model.")

    @cached_property
    def profiles(self) -> Profiles:
        return self.model.profiles.keep(self.classes)

    def __call__(self, pieces: Pieces, panel: Panel, compute: Compute) -> Estimated:
        model, options, pieces = self.model, self.options, pieces.distinct()[0]
        classifier, columns, calibration = panel
        errors = ErrorRates()
        if model.adapt and not self.controlled:
            classifier = model.adapt(pieces)
        elif options.estimator == "mixture" and classifier.normalised:
            errors = estimate_errors(
                lambda some, rates: classifier.rough().score(some, rates, compute).keep(columns), pieces
            )
        evidence = classifier.score(pieces, errors, compute).keep(columns)
        if options.estimator == "mixture":
            evidence = calibration.apply(evidence)
        fractions, target = mixture.solve(evidence.likelihood, pieces.count), self.profiles.target
        fits = calibration.fits(evidence, fractions)
        if options.unknown:
            evidence, calibration = fit_check.with_unknown(evidence, target, adapt=not fits), calibration.with_class([])
            fractions = mixture.solve(evidence.likelihood, pieces.count)
            fits = calibration.fits(evidence, fractions)
        elif fits and evidence.normalised:
            fits = not fit_check.lacks_a_type(evidence, target)
        if options.estimator == "mixture":
            strength = ATLAS_STRENGTH if model.adapt else 0
            estimate = intervals.estimate(
                evidence, fractions, calibration.spread, calibration.scatter, strength=strength
            )
        else:
            estimate = Estimate.bare(self._published(evidence))
        regions = by_region(evidence, estimate.fraction)
        doubts = {
            "no_signal": model.validation is not None and not model.validation.signal,
            "few_regions": len(regions.region) < min(_MIN_COVERED * len(model.regions), _ALWAYS_ENOUGH),
            "poor_fit": not fits,
        }
        status = next((doubt for doubt, holds in doubts.items() if holds), "ok")
        return Estimated(estimate, regions, status, errors, evidence)

    def _published(self, evidence: Evidence) -> np.ndarray:
        name, profiles = self.options.estimator, self.profiles
        if name == "per-type":
            return published.per_type(evidence, profiles)
        if name in ("uxm", "houseman"):
            return (published.uxm if name == "uxm" else published.houseman)(evidence.pieces, profiles)
        labels = [self.model.labels[label] for label in self.classes]
        marked = np.bincount(profiles.target[profiles.target >= 0], minlength=2)
        tumour = 1 - labels.index(self.model.normal) if self.model.normal in labels else int(marked.argmax())
        return (published.skewness if name == "skewness" else published.cancerdetector)(evidence, tumour)
