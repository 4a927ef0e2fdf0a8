"""Reading a sample for a model, and refusing one of another genome."""

import numpy as np
import pandas as pd

from methylume.errors import NoReadsError, WrongGenomeError
from methylume.formats.fasta import Reference
from methylume.formats.read_file import ReadFile
from methylume.genome import contigs
from methylume.genome.pieces import Pieces
from methylume.genome.reads import Reads, Source
from methylume.options import SEQUENCE_METHODS, ReadOptions, StrPath
from methylume.pipeline.model import Model

_ENOUGH_CALLS, _ENOUGH_MARKERS = 100, 10
_READ_LENGTH = 150


def read_for(
    model: Model, path: StrPath | Reads, reference: Reference | None, options: ReadOptions, threads: int
) -> tuple[Reads, Pieces]:
    """The fragments that have calls in the model's regions, and their pieces."""
    file = ReadFile(
        path,
        model.regions,
        None if model.axis == "cpg" else reference,
        options,
        threads,
        lambda source: _check_source(model, source),
    )
    reads = file.load()
    pieces, rows = Pieces.cut(reads, model.regions, with_spans=model.method in SEQUENCE_METHODS)
    file.source.drop("no_cpg_call", reads.count.sum() - int(pieces.count.sum()))
    if reads.source.axis == "bp":
        _check_sites(model, reads, pieces)
    if not len(pieces):
        raise NoReadsError(
            f"{file.source.name} has no CpG calls in the {len(model.regions):,} regions.{file.source.losses()}"
        )
    return reads.take(rows), pieces


def _check_source(model: Model, source: Source) -> None:
    if model.axis == "cpg" and source.axis == "bp":
        raise WrongGenomeError(
            f"the model knows CpGs by their pat numbers, and {source.name} by position. Train again with --reference."
        )
    if model.axis == "bp" and source.axis == "cpg":
        raise WrongGenomeError(
            f"{source.name} numbers its CpGs, and the model knows them by position. Give --reference."
        )
    if conflict := contigs.length_conflict(source.contig_lengths, model.contig_lengths, "the model's"):
        raise WrongGenomeError(
            f"{source.name} is of another genome than the model. {conflict} Align to the same genome, or "
            "train on this one."
        )


def _check_sites(model: Model, reads: Reads, pieces: Pieces) -> None:
    """On another genome, the same coordinates hold other CpGs."""
    if len(known := model.classifier.sites):
        some = np.arange(0, len(pieces.calls), 1 + len(pieces.calls) // 50_000)
        sites = contigs.pack(
            pieces.region[np.searchsorted(pieces.offsets, some, side="right") - 1], pieces.positions[some]
        )
        after = np.searchsorted(known, sites).clip(max=len(known) - 1)
        hit, before = known[after] == sites, known[np.maximum(after - 1, 0)]
        # A call tells only where the references had reads: on one of their CpGs, or between two that are close.
        telling = hit | ((before < sites) & (sites < known[after]) & (known[after] - before < _READ_LENGTH))
        if telling.sum() >= _ENOUGH_CALLS and (share := hit.sum() / telling.sum()) < 0.4:
            raise WrongGenomeError(
                f"{reads.source.name} seems to be of another genome than the model: only {share:.0%} of its calls "
                "in the regions are on the model's CpGs. Align to the same genome, or train on this one."
            )
    elif model.regions.numbered:  # wgbstools markers start on a CpG
        start = contigs.pack(model.regions.contig_in(reads.contigs), model.regions.bounds("bp")[0])
        first, stop = (np.sort(contigs.pack(reads.contig, ends)) for ends in (reads.start, reads.end))
        spanned = np.searchsorted(first, start, side="right") > np.searchsorted(stop, start + 1, side="right")
        called = pd.Index(start[spanned]).isin(reads.sites)
        if len(called) >= _ENOUGH_MARKERS and called.mean() < 0.4:
            raise WrongGenomeError(
                f"{reads.source.name} seems to be of another genome than the atlas: it has a CpG at the start of only "
                f"{called.mean():.0%} of the markers that it covers. Use the atlas for its genome."
            )
