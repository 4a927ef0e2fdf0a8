"""`train`: from labelled references to a model."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd

from methylume.classifiers import methods
from methylume.classifiers.base import Compute, Labelled, TrainingSet
from methylume.classifiers.validation import Fold, Tested, summarise
from methylume.deconvolution.calibration import Calibration, Check
from methylume.errors import MethylumeError, NoReadsError, UsageError
from methylume.formats import files, methylbert
from methylume.formats.fasta import Reference
from methylume.formats.read_file import recognise
from methylume.formats.region_table import RegionsLike, read_regions
from methylume.formats.sheet import Sample, Samples, read_samples
from methylume.formats.table import Table
from methylume.genome import contigs
from methylume.genome.evidence import Evidence
from methylume.genome.pieces import Pieces
from methylume.genome.profiles import Profiles
from methylume.genome.reads import Reads
from methylume.genome.regions import Regions
from methylume.learning import model_folder
from methylume.learning.folds import BY_FRAGMENT, Folds
from methylume.options import MarkerOptions, Method, ReadOptions, StrPath, require_choice, require_seed
from methylume.parallel import ordered_map, thread_count
from methylume.pipeline.marker_search import MarkerSearch, has_reads, no_markers
from methylume.pipeline.model import Model
from methylume.pipeline.references import References, require_one_genome
from methylume.progress import log, track

MAX_CELLS = 5_000_000
"""Regions times classes."""
_KEPT_COLUMNS = ["chrom", "start", "end", "name", "target", "start_cpg", "end_cpg"]


def train(
    samples: Samples,
    out: StrPath | None = None,
    *,
    regions: RegionsLike | None = None,
    within: RegionsLike | None = None,
    reference: StrPath | None = None,
    method: Method = "compact",
    normal: str | None = None,
    marker_options: MarkerOptions | None = None,
    read_options: ReadOptions | None = None,
    seed: int = 0,
    threads: int | None = None,
    device: str | None = None,
) -> Model:
    """Train on a sample sheet or a MethylBERT table. Without `regions`, markers are found first."""
    require_choice("method", method, Method)
    require_seed(seed)
    _check_out(out)
    listed, own_regions = _samples(samples)
    references = References(
        listed, Reference.of(reference), read_options or ReadOptions(), thread_count(threads), normal
    )
    _check_references(references)
    folds, panel = references.folds(seed), None if within is None else read_regions(within)
    _describe(references, folds)
    if given := (own_regions if regions is None else read_regions(regions)):
        given = _prepared(given, panel, references)
        reads, region_sets = references.load(given), [given] * (folds.count + 1)
    else:
        reads, region_sets = _with_markers(references, marker_options or MarkerOptions(), panel, folds)
    lengths = require_one_genome([own.source for own in reads])

    everything = _training_set(references, reads, region_sets[-1])
    if missing := set(references.labels) - {references.labels[sample.label] for sample in everything.samples}:
        raise NoReadsError(f"the class '{min(missing)}' has no CpG calls in the {everything.regions:,} regions.")
    splits = [
        Fold(_training_set(references, kept, chosen), _training_set(references, held, chosen).samples)
        for (kept, held), chosen in zip(_divide(reads, folds), region_sets)
        if len(chosen)
    ]
    splits = [
        fold for fold in splits if fold.held_out and len({s.label for s in fold.training.samples}) == everything.classes
    ]
    fitted = methods.fit(method, everything, splits, seed, Compute(references.threads, device))
    by_class = [
        Pieces.concatenate([s.pieces for s in everything.samples if s.label == c]) for c in range(everything.classes)
    ]
    used = {contigs.canonical(name) for name in region_sets[-1].table["chrom"].unique()}
    model = Model(
        method,
        references.labels,
        Regions(region_sets[-1].table.filter(_KEPT_COLUMNS)),
        fitted.classifier,
        Profiles.of(by_class, region_sets[-1].targets_in(references.labels)),
        _calibrate(splits, fitted.trial, everything, references.threads),
        summarise(fitted.trial),
        reads[0].source.axis,
        {name: length for name, length in lengths.items() if contigs.canonical(name) in used},
        None if references.normal is None else references.labels[references.normal],
        {
            "seed": seed,
            "folds": len(splits),
            "fragments": [int(pieces.count.sum()) for pieces in by_class],
            **fitted.choices,
        },
    )
    _report(model)
    if out is not None:
        model.save(out)
    return model


def _check_out(out: StrPath | None) -> None:
    if out is not None:
        files.check_output_folder(out)
        if not (Path(out) / model_folder.SETTINGS).exists() and (Path(out) / model_folder.REGIONS).exists():
            raise UsageError(f"{out} holds a {model_folder.REGIONS} that is not a model's. Choose another folder.")


def _samples(samples: Samples) -> tuple[list[Sample], Regions | None]:
    if isinstance(samples, str) or not isinstance(samples, Sequence | pd.DataFrame):
        format = recognise(files.existing(samples))
        if format == "methylbert":
            return methylbert.read_references(Table(samples))
        if format:
            raise MethylumeError(
                f"{samples} is a read file. `train` takes a sheet that lists such files with their labels."
            )
    return read_samples(samples, labelled=True), None


def _check_references(references: References) -> None:
    references.require_classes()
    for sample, label in zip(references.samples, references.label_of):
        if not has_reads(sample):
            raise MethylumeError(
                f"{sample.path} is not a read file. Site tables serve `markers`, but training needs reads."
            )
        if sample.purity < 1 and references.normal is None:
            raise MethylumeError(
                f"'{sample.name}' is impure, but it is unclear which class the rest is. Name it with --normal."
            )
        if sample.purity < 1 and references.normal == label:
            raise MethylumeError(f"'{sample.name}' is of the normal class, so its purity must be 1 or empty.")


def _describe(references: References, folds: Folds) -> None:
    if alone := sum(not sample.donor for sample in references.samples):
        log.info(
            "%d of the %d samples name no donor, so each of them counts as its own.", alone, len(references.samples)
        )
    if single := sorted(
        {sample.label for sample, fold in zip(references.samples, folds.of_sample) if fold == BY_FRAGMENT}
    ):
        log.info(
            "Too few donors to hold one out: %s. Fragments are held out there instead, so the figures and intervals "
            "cannot show how donors differ.",
            ", ".join(single),
        )


def _prepared(regions: Regions, panel: Regions | None, references: References) -> Regions:
    if references.reference:
        references.reference.check_markers(regions, "the regions")
    if panel is not None:
        names = list(regions.table["chrom"].unique())
        start, end = (contigs.pack(regions.contig_in(names), bound) for bound in regions.bounds("bp"))
        if not (regions := regions.take(np.flatnonzero(panel.overlap(names, "bp", start, end)))):
            raise MethylumeError("none of the regions overlaps the panel given with --within.")
    if len(regions) * len(references.labels) > MAX_CELLS:
        raise MethylumeError(
            f"{len(regions):,} regions times {len(references.labels)} classes is past the limit of {MAX_CELLS:,}."
        )
    return regions


def _divide(reads: Sequence[Reads], folds: Folds) -> Iterator[tuple[list[Reads], list[Reads]]]:
    """For each fold, each sample's molecules that it trains on, and those that it holds out."""
    held = [folds.held_out(index, own) for index, own in enumerate(reads)]
    for fold in range(folds.count):
        kept = [own.with_counts(own.count - out[fold]) for own, out in zip(reads, held)]
        yield kept, [own.with_counts(out[fold]) for own, out in zip(reads, held)]


def _with_markers(
    references: References, options: MarkerOptions, panel: Regions | None, folds: Folds
) -> tuple[list[Reads], list[Regions]]:
    """Markers for each fold, chosen without what it holds out, and last those of all the references."""
    with MarkerSearch.counted(references, options, panel, folds) as search:
        final = search.candidates()
        if final.empty:
            raise MethylumeError(f"no signal: {no_markers(options)}")
        candidates = [*map(search.candidates, range(folds.count)), final]
        reads = references.load(Regions(pd.concat([table for table in candidates if len(table)])), may_lack=True)
        training = chain((kept for kept, _ in _divide(reads, folds)), [reads])
        chosen = [Regions(search.choose(*pair, folds.seed)) for pair in zip(candidates, training)]
    log.info("Found %d markers.", len(chosen[-1]))
    return reads, [*chosen[:-1], _prepared(chosen[-1], None, references)]


def _training_set(references: References, reads: Sequence[Reads], regions: Regions) -> TrainingSet:
    samples = []
    for own, sample, label in zip(reads, references.samples, references.label_of):
        if len(own) and len(pieces := Pieces.cut(own, regions)[0]):
            samples.append(Labelled(pieces.distinct()[0], label, sample.person, sample.purity))
    return TrainingSet(samples, len(regions), len(references.labels), references.normal)


def _calibrate(folds: Sequence[Fold], trial: Sequence[Tested], everything: TrainingSet, threads: int) -> Calibration:
    def check(pair: tuple[Labelled, Evidence]) -> Check:
        sample, evidence = pair
        truth = np.zeros(everything.classes)
        truth[everything.normal or 0] = 1 - sample.purity
        truth[sample.label] = sample.purity
        # The copy takes with it what the estimate caches.
        return Check.of(replace(evidence), sample.label, sample.donor, truth)

    pairs = [pair for fold, tested in zip(folds, trial) for pair in zip(fold.held_out, tested.evidence)]
    return Calibration.learn(
        list(track(ordered_map(check, pairs, threads), "calibrating", len(pairs))), everything.classes
    )


def _report(model: Model) -> None:
    found = model.validation
    assert found is not None
    if found.fragments:
        log.info(
            "On %s held-out fragments: accuracy %.3f, AUROC %.3f, log loss %.3f (guessing gives %.3f).",
            *(f"{found.fragments:,}", found.accuracy, found.auroc, found.log_loss, np.log(len(model.labels))),
        )
    if added := model.training.get("transformer"):
        log.info(
            "The Transformer lowered the log loss by %.4f (standard error %.4f), and %s.",
            *(added["gain"], added["standard_error"], "is kept" if added["kept"] else "is left out"),
        )
    if not found.signal:
        log.warning(
            "Training found no signal: held-out fragments are not told apart reliably better than by chance. Check "
            "the labels and the regions. Estimates from this model will have the status no_signal."
        )
