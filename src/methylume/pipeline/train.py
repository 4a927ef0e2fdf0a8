"""`train`: from labelled references to a model."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from methylume.classifiers import methods
from methylume.classifiers.base import Labelled, TrainingSet
from methylume.classifiers.validation import Fold, Tested, reliability, summarise
from methylume.deconvolution.calibration import Calibration, Check
from methylume.errors import NoReadsError, UsageError
from methylume.formats import files
from methylume.formats.region_table import RegionsLike
from methylume.formats.sheet import Samples
from methylume.genome import contigs
from methylume.genome.evidence import Evidence
from methylume.genome.regions import Regions
from methylume.learning import model_folder
from methylume.options import (
    SEQUENCE_METHODS,
    MarkerOptions,
    Method,
    NetworkOptions,
    ReadOptions,
    StrPath,
    require_choice,
)
from methylume.parallel import Compute, ordered_map, process_rank
from methylume.pipeline.design import Design
from methylume.pipeline.model import Model
from methylume.pipeline.study import Study
from methylume.progress import log, track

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
    network_options: NetworkOptions | None = None,
    marker_options: MarkerOptions | None = None,
    read_options: ReadOptions | None = None,
    seed: int = 0,
    threads: int | None = None,
    device: str | None = None,
) -> Model:
    """Train on a sample sheet or a MethylBERT table. Without `regions`, markers are found first."""
    network = network_options or NetworkOptions()
    check_method(method, network)
    files.check_fresh_folder(out, model_folder.SETTINGS, model_folder.REGIONS)
    study = Study.gather(
        Design.of(samples, regions, within, reference, normal, marker_options, read_options, seed, threads)
    )
    return train_on(study, out, method, network, device)


def check_method(method: Method, network: NetworkOptions) -> None:
    require_choice("method", method, Method)
    if method != "methylbert" and (network.pretrained or network.preset != "small"):
        raise UsageError("--pretrained and --preset belong to --method methylbert.")


def train_on(study: Study, out: StrPath | None, method: Method, network: NetworkOptions, device: str | None) -> Model:
    seed = study.folds.seed
    references, final, with_bases = study.references, study.regions[-1], method in SEQUENCE_METHODS
    everything = study.training_set(study.reads, final, with_bases)
    if missing := set(references.labels) - {references.labels[sample.label] for sample in everything.samples}:
        raise NoReadsError(f"the class '{min(missing)}' has no CpG calls in the {everything.regions:,} regions.")
    folds = list(islice(_folds(study, with_bases), 1 if with_bases else None))  # those networks are slow to train
    fitted = methods.fit(method, everything, folds, network, seed, Compute(references.threads, device))
    used = {contigs.canonical(name) for name in final.table["chrom"].unique()}
    sizes = np.bincount(
        [own.label for own in everything.samples], [own.pieces.count.sum() for own in everything.samples]
    )
    model = Model(
        method,
        references.labels,
        Regions(final.table.filter(_KEPT_COLUMNS)),
        fitted.classifier,
        everything.profiles(),
        _calibrate(folds, fitted.trial, everything, references.threads),
        summarise(fitted.trial),
        study.reads[0].source.axis,
        {name: length for name, length in study.contig_lengths.items() if contigs.canonical(name) in used},
        None if references.normal is None else references.labels[references.normal],
        {"seed": seed, "folds": len(folds), "fragments": sizes.astype(int).tolist(), **fitted.choices}
        | {"reliability": reliability(fitted.trial)},
    )
    if process_rank()[0] == 0:
        _log_validation(model)
        if out is not None:
            _save(model, study, out)
    return model


def _save(model: Model, study: Study, out: StrPath) -> None:
    from methylume.reporting import training  # matplotlib is slow to import

    assert model.validation is not None
    about = f"Method: {model.method}. Regions: {len(model.regions):,}. Classes: {', '.join(model.labels)}."
    labelled = [(sample.label, reads) for sample, reads in zip(study.references.samples, study.reads)]
    with files.new_files(out) as made:
        model_folder.write(model.stored(), made, model_folder.OF_READS)
        training.write(made, model.method, about, model.validation, model.training, labelled)


def _folds(study: Study, with_bases: bool) -> Iterator[Fold]:
    """The folds that have regions, every class to train on, and something held out."""
    for (kept, held), regions in zip(study.folds.divide(study.reads), study.regions):
        if len(regions):
            training, held_out = (study.training_set(reads, regions, with_bases) for reads in (kept, held))
            if held_out.samples and len({sample.label for sample in training.samples}) == training.classes:
                yield Fold(training, held_out.samples)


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


def _log_validation(model: Model) -> None:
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
