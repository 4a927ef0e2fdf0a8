"""Scoring samples with one model, several at once, and only those that are not finished."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from methylume.cohorts.classes import ReportedClasses
from methylume.cohorts.controls import Controls, MeasuredControl
from methylume.cohorts.failures import attempted
from methylume.cohorts.reading import Observed, observe
from methylume.cohorts.results import Deconvolution, Outcome
from methylume.errors import MethylumeError, UsageError
from methylume.formats.cache import ResultCache, fingerprint, of_sample
from methylume.formats.count_file import CountFiles, has_reads
from methylume.formats.fasta import Genome
from methylume.formats.manifest import Manifest
from methylume.formats.region_table import read_atlas
from methylume.formats.sheet import Sample
from methylume.genome.evidence import ErrorRates
from methylume.genome.profiles import UXM_MIN_CPGS
from methylume.genome.reads import Reads
from methylume.inference import status
from methylume.inference.by_region import by_region
from methylume.inference.estimator import Estimate, Estimator
from methylume.inference.measuring import Measured, identity, measure_for, summary_of
from methylume.inference.summary import Summary
from methylume.models.atlas import Atlas
from methylume.models.levels import model_of_atlas
from methylume.models.model import Model
from methylume.models.population import Population
from methylume.names import cancers_among
from methylume.options import ESTIMATORS_OF_COUNTS, EstimateOptions, ReadOptions, StrPath
from methylume.parallel import Compute, one_blas_thread, ordered_map, share_threads
from methylume.progress import log, track
from methylume.published import estimators
from methylume.reporting import details

_MAX_REGION_ROWS = 10_000
"""For one sample. Past this, a region has a row only for the class that it marks."""

Published = Callable[[Observed, Compute], np.ndarray]
"""An estimator that gives only fractions."""


def choose_model(
    model: Model | StrPath | None,
    atlas: StrPath | None,
    *,
    options: EstimateOptions,
    cancer: Sequence[str] = (),
    manifest: Manifest | None = None,
) -> Model | Atlas:
    if (atlas is None) == (model is None):
        raise UsageError("give either --model or --atlas.")
    if atlas is None:
        assert model is not None
        return Model.of(model)
    table = read_atlas(atlas, manifest)
    cancers = cancers_among(table.labels, cancer)
    if table.measure == "levels":
        return model_of_atlas(table, cancers, options.sex_chromosomes)
    return Atlas.of(table, ReportedClasses.wanted(table.labels, options), cancers, options.sex_chromosomes)


class Scoring:
    """A model and everything else that is the same for all samples of a run.

    A sample is scored by its molecules if it and all controls have reads, and otherwise by its calls.
    """

    def __init__(
        self,
        model: Model | Atlas,
        *,
        cancer: Sequence[str] = (),
        controls: Sequence[Sample] = (),
        reference: StrPath | None,
        manifest: Manifest | None = None,
        merge_types: StrPath | None = None,
        options: EstimateOptions,
        reading: ReadOptions,
        compute: Compute,
    ) -> None:
        self._files = CountFiles(Genome.of(reference), manifest, options.site_format)
        if manifest and isinstance(model, Model):
            model = replace(model, regions=manifest.place(model.regions))
        self._model, self._options, self._reading, self._compute = model, options, reading, compute
        self._classes, self._control_samples = ReportedClasses.of(model, options, cancer, merge_types), controls
        if options.estimator != "mixture":
            if controls:
                raise UsageError(f"--controls needs the default estimator, not '{options.estimator}'.")
            estimators.require_fit(options.estimator, len(self._classes.columns), isinstance(model, Atlas))
        by_numbers = isinstance(model, Model) and model.axis == "cpg"
        if (genome := self._files.genome) and model.regions.placed.any() and not by_numbers:
            genome.check_markers(model.regions.on_genome(), "the atlas" if model.method == "atlas" else "the model")
        self._settings: dict[str, Any] = {"method": model.method, "model": model.digest(), **asdict(options)}
        self._settings |= {
            "cancers": self._classes.cancer_labels,
            "classes": self._classes.reported,
            "controls": bool(controls),
            "reading": asdict(reading),
        }
        self._inputs: list[object] = [
            self._settings,
            self._classes,
            reference and Path(reference),
            manifest and manifest.path,
        ]
        self._inputs += map(of_sample, controls)

    @one_blas_thread()
    def outcomes(
        self, samples: Sequence[Sample], finished: ResultCache, measured: Sequence[MeasuredControl] | None = None
    ) -> dict[str, Outcome | MethylumeError]:
        """The controls are read only if they have not been `measured` already."""
        on_disk = not any(isinstance(sample.path, Reads) for sample in (*samples, *self._control_samples))
        by_cohort = self._options.estimator == "metdecode" and self._options.unknown
        shared = fingerprint(*self._inputs, *map(of_sample, samples if by_cohort else ()))
        keys = {sample.name: fingerprint(shared, of_sample(sample)) if on_disk else None for sample in samples}
        outcomes: dict[str, Outcome | MethylumeError] = {
            name: Outcome.of(entry) for name, key in keys.items() if (entry := finished.get(key))
        }
        if outcomes:
            log.info("%d of the %d samples are finished already.", len(outcomes), len(samples))
        missing = [sample for sample in samples if sample.name not in outcomes]
        at_once, each = share_threads(self._compute.threads, len(missing))
        controls = self._controls(measured) if missing and self._control_samples else None
        published = self._published(samples) if missing and self._options.estimator != "mixture" else None

        def attempt(sample: Sample) -> Outcome | MethylumeError:
            compute = self._compute._replace(threads=each)
            outcome = attempted(lambda: self._score(sample, controls, published, compute), sample.path)
            if isinstance(outcome, Outcome):
                finished.put(keys[sample.name], outcome.as_entry())
            return outcome

        scored = track(ordered_map(attempt, missing, at_once), "deconvolving", len(missing))
        outcomes |= {sample.name: outcome for outcome, sample in zip(scored, missing)}
        return {name: outcomes[name] for name in keys}

    def result(self, samples: Sequence[Sample], outcomes: dict[str, Outcome | MethylumeError]) -> Deconvolution:
        rows, classes = {}, self._classes
        for sample in samples:
            outcome = outcomes[sample.name]
            if isinstance(outcome, MethylumeError):
                outcome = Outcome.failed(outcome, len(classes.reported))
            for doubt, sentence in outcome.about.get("doubts", {}).items():
                log.warning("%s: %s: %s.", sample.name, doubt, sentence)
            rows[sample.name] = outcome._replace(about=outcome.about | {"sheet": sample.extra})
        return Deconvolution(rows, classes.reported, classes.labels, self._model.regions, self._settings)

    @cached_property
    def _of_molecules(self) -> Population:
        model = self._model
        return self._classes.of_population(model.population if isinstance(model, Model) else model.fitted_to(None)[1])

    @cached_property
    def _of_calls(self) -> Population:
        return self._classes.of_population(self._model.of_calls)

    @cached_property
    def _controls_have_reads(self) -> bool:
        return all(map(has_reads, self._control_samples))

    def _observe(self, sample: Sample, threads: int) -> Observed:
        return observe(self._model, sample, files=self._files, options=self._reading, threads=threads)

    def _measure(self, observed: Observed, compute: Compute) -> tuple[Measured, Population]:
        model, pieces = self._model, observed.pieces
        if pieces is None or not self._controls_have_reads:
            return Measured(summary_of(observed.counts, self._of_calls.gains), None), self._of_calls
        if isinstance(model, Model):
            return measure_for(model, pieces, compute), self._of_molecules
        # Controls and sample must be measured alike. Otherwise the sample's own molecules refine the atlas's.
        states, fitted = model.fitted_to(None if self._control_samples else pieces)
        evidence = states.score(model.classifier, pieces, ErrorRates(), compute)
        return Measured(Summary.of(evidence), evidence), self._classes.of_population(fitted)

    def measure_control(self, control: Sample, threads: int = 1) -> MeasuredControl:
        observed = self._observe(control, threads)
        of_molecules = self._measure(observed, self._compute._replace(threads=threads))[0].summary
        return MeasuredControl(of_molecules, summary_of(observed.counts, self._of_calls.gains))

    def _controls(self, measured: Sequence[MeasuredControl] | None) -> tuple[Controls, Controls]:
        """For samples that are scored by their molecules, and by their calls."""
        samples = self._control_samples
        if measured is None:
            reading = ordered_map(self.measure_control, samples, self._compute.threads)
            measured = list(track(reading, "reading controls", len(samples)))
        of_molecules, of_calls = zip(*measured)
        return Controls(samples, of_molecules, self._of_molecules), Controls(samples, of_calls, self._of_calls)

    def _score(
        self, sample: Sample, controls: tuple[Controls, Controls] | None, published: Published | None, compute: Compute
    ) -> Outcome:
        observed, classes = self._observe(sample, compute.threads), self._classes
        measured, population = self._measure(observed, compute)
        if controls:
            population = controls[measured.evidence is None].population_for(sample)
        if published:
            estimate = classes.as_estimate(published(observed, compute))
        else:
            other = measured.other if self._has_other_molecules(measured) else 0.0
            estimate = Estimator(population, classes.groups, self._options.unknown)(measured.summary, other)
        every_class = (
            self._options.full_regions or len(measured.summary.region) * len(classes.labels) <= _MAX_REGION_ROWS
        )
        regions = by_region(
            measured, population, estimate.classes, labels=np.arange(len(classes.labels)) if every_class else None
        )
        source = observed.source
        doubts = {name: status.DOUBTS[name] for name in self._doubts(measured, estimate, observed)} | source.doubts
        about: dict[str, Any] = {"status": next(iter(doubts), "ok"), **source.summary(), "doubts": doubts}
        about |= {"error_rates": measured.errors._asdict(), "tumour": classes.tumour_of(estimate)}
        detail = details.of(measured, population, estimate.classes, classes.labels, self._model.regions.names)
        fragments = None if observed.pieces is None else int(observed.pieces.count.sum())
        return Outcome(about, estimate.shares, regions, fragments, len(measured.summary.region), detail)

    def _published(self, samples: Sequence[Sample]) -> Published:
        model, classes, name = self._model, self._classes, self._options.estimator
        profiles = model.profiles.keep(classes.columns)
        if name in ESTIMATORS_OF_COUNTS:
            of_counts = estimators.of_counts(name, profiles, self._counts(samples) if self._options.unknown else None)
            return lambda observed, _: of_counts(observed.counts)

        def of_reads(observed: Observed, compute: Compute) -> np.ndarray:
            if observed.pieces is None:
                raise MethylumeError(f"the estimator '{name}' needs reads, and {observed.source.name} has only counts.")
            evidence = model.classifier.score(observed.pieces, ErrorRates(), compute).keep(classes.columns)
            min_cpgs = model.min_cpgs if isinstance(model, Atlas) else UXM_MIN_CPGS
            return estimators.of_reads(name, evidence, profiles, classes.cancers, min_cpgs)

        return of_reads

    def _counts(self, samples: Sequence[Sample]) -> Iterator[np.ndarray]:
        for sample in samples:
            with suppress(MethylumeError, OSError):  # its own turn will say why
                yield self._observe(sample, self._compute.threads).counts

    def _has_other_molecules(self, measured: Measured) -> bool:
        training = self._model.training if isinstance(self._model, Model) else {}
        return status.has_other_molecules(measured.misfit, training.get("misfit", 0.05))

    def _doubts(self, measured: Measured, estimate: Estimate, observed: Observed) -> list[str]:
        model, labels = self._model, self._classes.labels
        training = model.training if isinstance(model, Model) else {}
        holds = {
            "no_signal": isinstance(model, Model) and not model.validation.signal,
            "thin_reference": any(label in labels for label in training.get("thin", ())),
            "few_regions": status.has_few_regions(len(measured.summary.region), len(model.regions)),
            "poor_fit": not estimate.fits or (self._has_other_molecules(measured) and not self._options.unknown),
            "may_be_organ": self._classes.detected_class(estimate) in training.get("like_organ", ()),
            "was_reference": identity(observed.counts) in training.get("identities", ()),
        }
        return [doubt for doubt in status.DOUBTS if holds[doubt]]
