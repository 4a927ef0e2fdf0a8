"""From a study's reads to a validated model."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np
import pyarrow as pa

from methylume.errors import NoReadsError
from methylume.genome import contigs
from methylume.genome.pieces import Pieces
from methylume.genome.profiles import call_counts, ratio
from methylume.genome.reads import Reads
from methylume.genome.regions import Regions
from methylume.inference.measuring import identity
from methylume.models.model import Model
from methylume.options import SEQUENCE_METHODS
from methylume.parallel import one_blas_thread, process_rank
from methylume.progress import log
from methylume.training import methods
from methylume.training.cross_validation import Fold, reliability, summarise
from methylume.training.donors import learn_donors
from methylume.training.of_counts import fit_counts
from methylume.training.references import require_one_genome
from methylume.training.study import Study

_KEPT_COLUMNS = [
    "chrom",
    "start",
    "end",
    "name",
    "target",
    "start_cpg",
    "end_cpg",
    "cpgs",
    "mean_target",
    "mean_other",
    "area_stat",
]


@one_blas_thread()
def fit_model(study: Study, reads: list[Reads], regions: list[Regions]) -> Model:
    """`reads` and `regions` are as `Study.read` gives them. The list of reads may be emptied, to free their memory."""
    lengths = require_one_genome([sample.source for sample in reads if len(sample)])
    model = fit_counts(study, reads, regions) if study.of_counts else _fit_reads(study, reads, regions, lengths)
    if process_rank()[0] == 0:
        _log_validation(model)
    return model


def _fit_reads(study: Study, reads: list[Reads], regions: list[Regions], lengths: dict[str, int]) -> Model:
    references, settings, final = study.references, study.settings, regions[-1]
    cut: dict[tuple[Reads, Regions], Pieces] = {}
    everything = study.training_set(reads, final, cut)
    if missing := set(references.labels) - {references.labels[sample.label] for sample in everything.samples}:
        raise NoReadsError(f"the class '{min(missing)}' has no CpG calls in the {everything.regions:,} regions.")
    most = 1 if settings.method in SEQUENCE_METHODS else None  # those networks are slow to train
    folds = list(islice(_folds(study, reads, regions, cut), most))
    axis = reads[0].source.axis
    cut.clear()
    reads.clear()
    pa.system_memory_pool().release_unused()  # or the C library would keep what they took, unused
    fitted = methods.fit(everything, folds, settings)
    learned = learn_donors(study, everything, fitted, folds)
    validation = summarise(fitted.results)
    used = {contigs.canonical(name) for name in final.table["chrom"].unique()}
    sizes = np.bincount(
        [sample.label for sample in everything.samples], [sample.pieces.count.sum() for sample in everything.samples]
    )
    levels = np.full((len(references.samples), len(final)), np.nan, np.float32)
    identities = []
    for sample in everything.samples:
        counts = call_counts(sample.pieces, len(final))
        levels[sample.row] = ratio(*counts)
        identities.append(identity(counts))
    return Model(
        method=settings.method,
        labels=references.labels,
        regions=Regions(final.table.filter(_KEPT_COLUMNS)),
        classifier=fitted.classifier,
        profiles=everything.profiles(),
        states=learned.states,
        population=learned.population,
        validation=replace(validation, signal=validation.signal or learned.finds_new_tumours),
        axis=axis,
        contig_lengths={name: length for name, length in lengths.items() if contigs.canonical(name) in used},
        normal=None if references.normal is None else references.labels[references.normal],
        training={"seed": settings.seed, "folds": len(folds), "fragments": sizes.astype(int).tolist(), **fitted.choices}
        | {"reliability": reliability(fitted.results), "identities": sorted(identities), **learned.about},
        reference_levels=levels,
    )


def _folds(
    study: Study, reads: list[Reads], regions: list[Regions], cut: dict[tuple[Reads, Regions], Pieces]
) -> Iterator[Fold]:
    """The folds that have regions, every class to train on, and something held out."""
    for (kept, held), markers in zip(study.folds.divide(reads), regions):
        if len(markers):
            training, held_out = study.training_set(kept, markers, cut), study.training_set(held, markers, cut)
            if held_out.samples and len({sample.label for sample in training.samples}) == training.classes:
                yield Fold(training, held_out.samples)


def _log_validation(model: Model) -> None:
    found = model.validation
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
    references = model.references
    if model.cancers and len(tumours := references[references["label"].isin(model.cancers)]):
        healthy = references.drop(tumours.index)["detected"].dropna()
        if tumours["purity"].min() < 1:
            log.info("The reference tumours are %.0f to %.0f%% pure.", *100 * tumours["purity"].agg(["min", "max"]))
        if limit := model.training["detection_limit"]:
            log.info(
                "Tumour is detected in %d of %d held-out normals. At their depth, expect to detect %.3g%%.",
                *(healthy.sum(), len(healthy), 100 * limit),
            )
    for row in references[references["looks_mislabelled"].astype(bool)].itertuples():
        log.warning(
            "Row %d of the sheet does not look like its label, '%s'. Check it, and train again.", row.row, row.label
        )
    if not found.signal:
        log.warning(
            "Training found no signal: what was held out is not told apart reliably better than by chance. Check "
            "the labels and the regions. Estimates from this model will have the status no_signal."
        )
