"""`deconvolve`: what share of each sample is of each class."""

import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from importlib.metadata import version
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from methylume.classifiers.base import Compute
from methylume.deconvolution.intervals import Estimate
from methylume.errors import MethylumeError, UsageError
from methylume.formats import files, results, sheet
from methylume.formats.fasta import Reference
from methylume.formats.region_table import read_atlas
from methylume.formats.sheet import Sample, Samples
from methylume.genome.pieces import Pieces
from methylume.genome.reads import Reads, Source
from methylume.genome.regions import Regions
from methylume.learning.metrics import benjamini_hochberg
from methylume.options import EstimateOptions, ReadOptions, StrPath
from methylume.parallel import ordered_map, share_threads, thread_count
from methylume.pipeline.controls import Controls, Panel
from methylume.pipeline.estimation import Estimated, Estimation
from methylume.pipeline.model import Model
from methylume.pipeline.references import find_label
from methylume.pipeline.sample_reading import read_for
from methylume.progress import log, track

Input = StrPath | Reads | Sample
_DOUBTS = {
    "no_signal": "the model found no signal in training, so these numbers mean little",
    "few_regions": "it covers under a quarter of the regions",
    "poor_fit": "no mixture of the classes explains it. See --controls and --unknown",
}


@dataclass(frozen=True, eq=False)
class Deconvolution:
    fractions: pd.DataFrame
    regions: pd.DataFrame
    run: dict[str, Any]
    """The version, the settings, and for each sample how it was read."""
    failures: dict[str, str]
    """Why each sample that has no numbers has none."""

    def save(self, folder: StrPath) -> None:
        with files.new_files(folder) as made:
            results.write_table([self.fractions], made / "fractions.tsv")
            results.write_table([self.regions], made / "regions.tsv")
            results.write_json(self.run, made / "run.json")


class _Done(NamedTuple):
    source: Source
    fragments: int
    estimated: Estimated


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
    """
    options, reading, cores = options or EstimateOptions(), read_options or ReadOptions(), thread_count(threads)
    listed = _listed(samples)
    files.check_output_folder(out)
    scorer, classes = _scorer(model, atlas, options)
    estimation, fasta = Estimation(scorer, classes, options, controls is not None), Reference.of(reference)
    if fasta and scorer.axis != "cpg":
        fasta.check_markers(scorer.regions, f"the {'atlas' if atlas else 'model'}")
    labels = [scorer.labels[label] for label in classes]
    for added in ["background"] * (controls is not None) + ["unknown"] * options.unknown:
        labels.append(added if added not in labels else f"{added} (added)")
    if len(labels) < 2:
        raise UsageError("at least two classes must be left to tell apart.")

    def read(sample: Sample, threads: int) -> tuple[Source, Pieces]:
        reads, pieces = read_for(scorer, sample.path, fasta, sample.options(reading), threads)
        return reads.source, pieces

    panel, background = Panel(scorer.classifier, classes, scorer.calibration.keep(classes)), None
    if controls is not None:
        healthy = _listed(controls)
        pieces = list(track(ordered_map(lambda own: read(own, 1)[1], healthy, cores), "reading controls", len(healthy)))
        background = Controls(healthy, pieces, panel, cores)
    at_once, each = share_threads(cores, len(listed))

    def attempt(sample: Sample) -> _Done | MethylumeError:
        try:
            source, pieces = read(sample, each)
            estimated = estimation(pieces, background.panel_for(sample) if background else panel, Compute(each, device))
        except UsageError:
            raise
        except MethylumeError as error:
            return error
        except OSError as error:
            return MethylumeError(f"cannot read {sample.path}: {error.strerror}.")
        return _Done(source, int(pieces.count.sum()), estimated)

    outcomes = list(track(ordered_map(attempt, listed, at_once), "deconvolving", len(listed)))
    settings = {
        "method": scorer.method,
        **asdict(options),
        "controls": controls is not None,
        "reading": asdict(reading),
    }
    result = _collect(dict(zip((sample.name for sample in listed), outcomes)), labels, scorer.regions, settings)
    if out is not None:
        result.save(out)
    return result


def _listed(samples: Input | Sequence[Input] | pd.DataFrame) -> list[Sample]:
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


def _scorer(model: Model | StrPath | None, atlas: StrPath | None, options: EstimateOptions) -> tuple[Model, np.ndarray]:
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


def _collect(
    outcomes: dict[str, _Done | MethylumeError], labels: list[str], regions: Regions, settings: dict[str, Any]
) -> Deconvolution:
    failures = {name: outcome for name, outcome in outcomes.items() if isinstance(outcome, MethylumeError)}
    if len(failures) == len(outcomes):
        first, *others = failures.values()
        for error in others:
            log.error("%s", error)
        raise first
    fractions, by_region = [], []
    about: dict[str, dict[str, object]] = {}
    places = regions.table[["chrom", "start", "end"]].assign(region=regions.names)[["region", "chrom", "start", "end"]]
    places = places.astype({"region": "category", "chrom": "category"})
    names = pd.CategoricalDtype(list(outcomes))
    for name, outcome in outcomes.items():
        if isinstance(outcome, MethylumeError):
            log.error("%s: %s", name, outcome)
            nothing = Estimate.bare(np.full(len(labels), np.nan))
            fractions.append(_fraction_rows(name, labels, nothing, None, None, outcome.status))
            about[name] = {"status": outcome.status, "error": str(outcome)}
            continue
        source, fragments, (estimate, found, status, errors) = outcome
        if status in _DOUBTS:
            log.warning("%s: %s: %s.", name, status, _DOUBTS[status])
        fractions.append(_fraction_rows(name, labels, estimate, fragments, len(found.region), status))
        rows = places.iloc[np.repeat(found.region, len(labels))].assign(
            cell_type=pd.Categorical.from_codes(np.tile(np.arange(len(labels)), len(found.region)), labels),
            **{column: getattr(found, column).ravel() for column in ("fraction", "fisher_information", "methylation")},
            fragments=np.repeat(found.fragments, len(labels)).astype(np.int64),
        )
        rows.insert(0, "sample", pd.Series(name, rows.index, names))
        by_region.append(rows)
        about[name] = {"status": status, **source.summary(), "error_rates": errors._asdict()}
    run = {"version": version("methylume"), "settings": settings, "samples": about}
    overall, local = (pd.concat(parts, ignore_index=True) for parts in (fractions, by_region))
    return Deconvolution(overall, local, run, {name: str(error) for name, error in failures.items()})


def _fraction_rows(
    name: str, labels: list[str], estimate: Estimate, fragments: int | None, regions: int | None, status: str
) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "sample": name,
            "cell_type": labels,
            **{column: getattr(estimate, column) for column in ("fraction", "lower", "upper", "p_value")},
            "q_value": benjamini_hochberg(estimate.p_value),
            "detection_limit": estimate.detection_limit,
            "fisher_information": estimate.fisher_information,
            "fragments": pd.array([fragments] * len(labels), "Int64"),
            "regions": pd.array([regions] * len(labels), "Int64"),
            "status": status,
        }
    )
