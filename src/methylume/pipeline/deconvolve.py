"""`deconvolve`: what share of each sample is of each class."""

import os
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pandas as pd

from methylume.errors import MethylumeError, UsageError
from methylume.formats import files, sheet
from methylume.formats.fasta import Reference
from methylume.formats.region_table import read_atlas
from methylume.formats.sheet import Sample, Samples
from methylume.genome.pieces import Pieces
from methylume.genome.reads import Reads, Source
from methylume.options import EstimateOptions, ReadOptions, StrPath
from methylume.parallel import Compute, ordered_map, share_threads, thread_count
from methylume.pipeline.controls import Controls, Panel
from methylume.pipeline.estimation import Estimation
from methylume.pipeline.model import Model
from methylume.pipeline.outcomes import OUTPUTS, Deconvolution, Outcome
from methylume.pipeline.references import find_label
from methylume.pipeline.resume import Finished, fingerprint, of_sample
from methylume.pipeline.sample_reading import read_for
from methylume.progress import log, track
from methylume.reporting import details
from methylume.reporting.samples import ADDED, DOUBTS, focus_of

Input = StrPath | Reads | Sample


def deconvolve(
    samples: Input | Sequence[Input] | pd.DataFrame,
    out: StrPath | None = None,
    *,
    model: Model | StrPath | None = None,
    atlas: StrPath | None = None,
    controls: Samples | None = None,
    reference: StrPath | None = None,
    options: EstimateOptions | None = None,
    read_options: ReadOptions | None = None,
    threads: int | None = None,
    device: str | None = None,
) -> Deconvolution:
    """Estimate fractions for read files, or the files of a sheet, with a trained `model` or a UXM `atlas`.

    A sample that cannot be scored gets a status and no numbers. If none can, the first one's error is raised.
    With `out`, a run that is repeated does only the samples that are missing or have changed.
    """
    listed, healthy = list_samples(samples), [] if controls is None else list_samples(controls)
    files.check_outputs(out, OUTPUTS, [*(samples if isinstance(samples, list) else [samples]), controls, atlas])
    options, compute = options or EstimateOptions(), Compute(thread_count(threads), device)
    scoring = Scoring(
        *choose_model(model, atlas, options), healthy, reference, options, read_options or ReadOptions(), compute
    )
    outcomes = scoring.outcomes(listed, finished := Finished(out, "deconvolve"))
    errors = {name: outcome for name, outcome in outcomes.items() if isinstance(outcome, MethylumeError)}
    for name, error in list(errors.items())[len(errors) == len(outcomes) :]:
        log.error("%s: %s", name, error)
    if len(errors) == len(outcomes):
        raise next(iter(errors.values()))
    result = scoring.result(outcomes)
    if out is not None:
        result.save(out)
        finished.forget_others()
    return result


class Scoring:
    """A model and everything else that is the same for all samples of a run."""

    def __init__(
        self,
        model: Model,
        classes: np.ndarray,
        controls: Sequence[Sample],
        reference: StrPath | None,
        options: EstimateOptions,
        reading: ReadOptions,
        compute: Compute,
    ) -> None:
        self._model, self._controls, self._reading, self._compute = model, controls, reading, compute
        self._estimation, self._fasta = Estimation(model, classes, options, bool(controls)), Reference.of(reference)
        if self._fasta and model.axis != "cpg":
            self._fasta.check_markers(model.regions, f"the {'atlas' if model.adapt else 'model'}")
        self._panel = Panel(model.classifier, classes, model.calibration.keep(classes))
        self._labels = [model.labels[label] for label in classes]
        for added, wanted in zip(ADDED, (controls, options.unknown)):
            self._labels += [added if added not in self._labels else f"{added} (added)"] * bool(wanted)
        if len(self._labels) < 2:
            raise UsageError("at least two classes must be left to tell apart.")
        self._settings = {
            **{"method": model.method, "model": model.digest(), "normal": model.normal, **asdict(options)},
            **{"controls": bool(controls), "reading": asdict(reading)},
        }
        self._inputs = [self._settings, reference and Path(reference), *map(of_sample, controls)]

    def outcomes(self, samples: Sequence[Sample], finished: Finished) -> dict[str, Outcome | MethylumeError]:
        on_disk = not any(isinstance(sample.path, Reads) for sample in (*samples, *self._controls))
        shared = fingerprint(*self._inputs)
        keys = {sample.name: fingerprint(shared, of_sample(sample)) if on_disk else None for sample in samples}
        outcomes: dict[str, Outcome | MethylumeError] = {
            name: Outcome.of(work) for name, key in keys.items() if (work := finished.get(key))
        }
        if outcomes:
            log.info("%d of the %d samples are finished already.", len(outcomes), len(samples))
        missing = [sample for sample in samples if sample.name not in outcomes]
        at_once, each = share_threads(self._compute.threads, len(missing))
        background = self._background() if missing and self._controls else None

        def attempt(sample: Sample) -> Outcome | MethylumeError:
            try:
                outcome = self._score(sample, background, self._compute._replace(threads=each))
            except UsageError:
                raise
            except MethylumeError as error:
                return error.with_traceback(None)  # its frames hold the sample's reads
            except OSError as error:
                return MethylumeError(f"cannot read {sample.path}: {error.strerror}.")
            finished.put(keys[sample.name], outcome.as_work())
            return outcome

        scored = track(ordered_map(attempt, missing, at_once), "deconvolving", len(missing))
        outcomes |= {sample.name: outcome for outcome, sample in zip(scored, missing)}
        return {name: outcomes[name] for name in keys}

    def result(self, outcomes: dict[str, Outcome | MethylumeError]) -> Deconvolution:
        rows = {
            name: Outcome.failed(own, len(self._labels)) if isinstance(own, MethylumeError) else own
            for name, own in outcomes.items()
        }
        for name, own in rows.items():
            if (status := own.about["status"]) in DOUBTS:
                advice = " See --controls and --unknown." * (status == "poor_fit")
                log.warning("%s: %s: %s.%s", name, status, DOUBTS[status], advice)
        return Deconvolution(rows, self._labels, self._model.regions, self._settings)

    def _read(self, sample: Sample, threads: int) -> tuple[Source, Pieces]:
        reads, pieces = read_for(self._model, sample.path, self._fasta, sample.options(self._reading), threads)
        return reads.source, pieces

    def _background(self) -> Controls:
        pieces = ordered_map(lambda control: self._read(control, 1)[1], self._controls, self._compute.threads)
        read = list(track(pieces, "reading controls", len(self._controls)))
        return Controls(self._controls, read, self._panel, self._compute.threads)

    def _score(self, sample: Sample, background: Controls | None, compute: Compute) -> Outcome:
        source, pieces = self._read(sample, compute.threads)
        found = self._estimation(pieces, background.panel_for(sample) if background else self._panel, compute)
        focus = focus_of(self._labels, self._model.normal)
        detail = details.of(
            found.evidence, found.estimate.fraction, found.regions, self._labels, focus, self._model.regions.names
        )
        about = {"status": found.status, **source.summary(), "error_rates": found.errors._asdict()}
        return Outcome(about, found.estimate, found.regions, int(pieces.count.sum()), detail)


def list_samples(samples: Input | Sequence[Input] | pd.DataFrame) -> list[Sample]:
    if isinstance(samples, pd.DataFrame):
        return sheet.read_samples(samples, labelled=False)
    listed: list[Sample] = []
    for number, item in enumerate([samples] if isinstance(samples, str | os.PathLike | Reads | Sample) else samples, 1):
        if isinstance(item, Sample):
            listed.append(item)
        elif isinstance(item, Reads):
            listed.append(Sample(item, sample=f"sample{number}" if item.source.format == "memory" else ""))
        else:
            listed += sheet.read_samples(item, labelled=False) if sheet.is_sheet(item) else [Sample(item)]
    return sheet.read_samples(listed, labelled=False)


def choose_model(
    model: Model | StrPath | None, atlas: StrPath | None, options: EstimateOptions
) -> tuple[Model, np.ndarray]:
    """The model, and which of its classes are wanted."""

    def wanted(labels: Sequence[str]) -> np.ndarray:
        included = [find_label(name, labels) for name in options.include] or range(len(labels))
        if not len(classes := np.setdiff1d(included, [find_label(name, labels) for name in options.exclude])):
            raise UsageError("--include and --exclude leave no class.")
        return classes.astype(int)

    if atlas is not None and model is None:
        table = read_atlas(atlas)
        model = Model.from_atlas(table, wanted(table.labels), options.sex_chromosomes)
        return model, np.arange(len(model.labels))
    if atlas is not None or model is None:
        raise UsageError("give either --model or --atlas.")
    model = Model.of(model)
    return model, wanted(model.labels)
