"""`benchmark`: every method on a lab's own references."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, get_args

import numpy as np
import pandas as pd

from methylume.errors import MethylumeError, UsageError
from methylume.formats import files
from methylume.formats.region_table import RegionsLike
from methylume.formats.results import write_table
from methylume.formats.sheet import Samples
from methylume.genome.reads import Reads
from methylume.genome.regions import Regions
from methylume.models.model import Model
from methylume.options import (
    NETWORK_METHODS,
    SEQUENCE_METHODS,
    EstimateOptions,
    Estimator,
    MarkerOptions,
    Method,
    NetworkOptions,
    ReadOptions,
    StrPath,
    TrainSettings,
    names_of,
)
from methylume.pipeline.classify import classify
from methylume.pipeline.deconvolve import deconvolve
from methylume.pipeline.train import train
from methylume.progress import quiet, track
from methylume.reporting import comparison
from methylume.reporting.page import OF_BENCHMARK
from methylume.training import trials
from methylume.training.fitting import fit_model
from methylume.training.study import Study

_OUTPUTS = ("benchmark.tsv", "mixtures.tsv", *OF_BENCHMARK)
_WITHOUT_NETWORKS = [method for method in get_args(Method) if method not in NETWORK_METHODS]
_WITHOUT_CLASSIFIER: tuple[Estimator, ...] = ("uxm", "houseman", "celfie", "metdecode")
_AS_GIVEN = ReadOptions(duplicates="flagged")  # copies went when the files were read


@dataclass(frozen=True, eq=False)
class Benchmark:
    summary: pd.DataFrame
    """One row a method."""
    mixtures: pd.DataFrame
    """Each estimate beside its truth."""


def benchmark(
    samples: Samples,
    out: StrPath | None = None,
    *,
    regions: RegionsLike | None = None,
    reference: StrPath | None = None,
    atlas: StrPath | None = None,
    manifest: StrPath | None = None,
    methods: Sequence[Method] = (),
    fragments: int = 10_000,
    normal: str | None = None,
    cancer: str | Sequence[str] | None = None,
    network_options: NetworkOptions | None = None,
    marker_options: MarkerOptions | None = None,
    read_options: ReadOptions | None = None,
    seed: int = 0,
    threads: int | None = None,
    device: str | None = None,
) -> Benchmark:
    """In each fold, train the `methods` (by default all but the neural networks) and test them on the held-out donors.

    Their reads are classified, and mixed into samples of up to `fragments`. Of counts, their levels are mixed.
    """
    for method in methods:
        TrainSettings(method=method)  # it refuses what cannot run
    if fragments < 1:
        raise UsageError("a mixture needs at least one fragment.")
    output = None if out is None else files.OutputFolder("benchmark", out, _OUTPUTS, [samples, regions])
    settings = TrainSettings(
        regions=regions,
        reference=reference,
        atlas=atlas,
        manifest=manifest,
        normal=normal,
        cancer=names_of(cancer),
        markers=marker_options or MarkerOptions(),
        reading=read_options or ReadOptions(),
        seed=seed,
        threads=threads,
        device=device,
    )
    study = Study.of(samples, settings)
    reads, regions_of_folds = study.read()
    study, runs, estimates = _with_purities(study, reads, regions_of_folds), [], []
    methods = methods or (["epialleles"] if study.of_counts else _WITHOUT_NETWORKS)
    compute: dict[str, Any] = {"threads": threads, "device": device}
    with files.scratch_folder() as scratch:
        if all(study.references.with_reads):
            folds = trials.of_reads(study, reads, regions_of_folds, fragments)
        else:
            folds = trials.of_counts(study, reads, regions_of_folds, scratch)
        for trial, method in track(product(folds, methods), "comparing", study.folds.count * len(methods)):
            with quiet():  # every fold and method would repeat the same notes
                started = time.perf_counter()
                model = train(
                    trial.training,
                    regions=trial.regions,
                    reference=reference,
                    atlas=atlas,
                    manifest=manifest,
                    method=method,
                    normal=normal,
                    cancer=cancer,
                    seed=seed,
                    network_options=network_options if method in SEQUENCE_METHODS else None,
                    marker_options=marker_options,
                    read_options=_AS_GIVEN if trial.pools else read_options,
                    **compute,
                )
                run = {
                    "train_seconds": time.perf_counter() - started,
                    "read_accuracy": _accuracy(model, trial, compute),
                }
                for name, estimator in _estimators(method, method == methods[0], len(model.labels)).items():
                    if not trial.pools and estimator == "uxm":
                        continue
                    started, options = time.perf_counter(), EstimateOptions(estimator)
                    try:
                        found = deconvolve(
                            trial.mixtures, model=model, options=options, read_options=_AS_GIVEN, **compute
                        )
                    except MethylumeError:
                        if name == method:
                            raise
                        continue  # such as UXM on fragments that are too short for it
                    seconds = (time.perf_counter() - started) / len(trial.mixtures)
                    runs.append({"method": name, "deconvolve_seconds": seconds} | (run if name == method else {}))
                    known = found.fractions.join(trial.truth, on=["sample", "cell_type"], how="inner")
                    estimates.append(known.assign(method=name, fold=trial.fold + 1))
    if not runs:
        raise MethylumeError("no fold holds out enough classes to mix. More donors or reads are needed.")
    result = _summarise(pd.DataFrame(runs), pd.concat(estimates, ignore_index=True))
    if output:
        with output.writing() as made:
            write_table([result.summary], made / "benchmark.tsv")
            write_table([result.mixtures], made / "mixtures.tsv")
            comparison.write(made, result.summary, result.mixtures)
    return result


def _with_purities(study: Study, reads: list[Reads], regions: list[Regions]) -> Study:
    """A mixture's truth needs each tumour's purity. Where the sheet has none, all methods are given the estimate."""
    references = study.references
    lacking = [
        sample.purity is None and label in references.cancers
        for sample, label in zip(references.samples, references.label_of)
    ]
    if not any(lacking):
        return study
    with quiet():
        estimates = fit_model(study, reads.copy(), regions).references["purity"].fillna(1)
    samples = [
        replace(sample, purity=estimate) if lacks else sample
        for sample, estimate, lacks in zip(references.samples, estimates, lacking)
    ]
    return replace(study, references=replace(references, samples=samples))


def _estimators(method: Method, first: bool, classes: int) -> dict[str, Estimator]:
    """Each method's own estimator. Those that need no classifier ride along with the first."""
    own: Estimator = "cancerdetector" if method == "cancerdetector" and classes == 2 else "mixture"
    extra: dict[str, Estimator] = {name: name for name in _WITHOUT_CLASSIFIER} if first else {}
    # Its removal of markers is made for low fractions, and at high ones can go on until few are left.
    plain: dict[str, Estimator] = {"cancerdetector, all markers": "mixture"} if own == "cancerdetector" else {}
    return {method: own, **plain, **extra}


def _accuracy(model: Model, trial: trials.Trial, compute: dict[str, Any]) -> float:
    """With every class weighted alike."""
    if not trial.pools:
        return np.nan
    tables = (classify(pool, model, **compute) for pool in trial.pools)
    return float(
        np.mean(
            [
                np.average(table["cell_type"] == label, weights=table["count"])
                for table, label in zip(tables, model.labels)
            ]
        )
    )


def _summarise(runs: pd.DataFrame, estimates: pd.DataFrame) -> Benchmark:
    truth = estimates["truth"]
    errors = estimates[["method"]].assign(
        fraction_error=(estimates["fraction"] - truth).abs(),
        interval_coverage=truth.between(estimates["lower"], estimates["upper"])
        .astype(float)
        .where(estimates["lower"].notna()),
        interval_width=estimates["upper"] - estimates["lower"],
    )
    summary = runs.groupby("method", sort=False).mean().join(errors.groupby("method").mean()).reset_index()
    columns = [
        "method",
        "read_accuracy",
        "fraction_error",
        "interval_coverage",
        "interval_width",
        "train_seconds",
        "deconvolve_seconds",
    ]
    return Benchmark(
        summary[columns],
        estimates[["method", "fold", "sample", "cell_type", "truth", "fraction", "lower", "upper", "status"]],
    )
