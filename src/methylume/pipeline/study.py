"""References read, divided into folds, and given their regions: what `train` and `benchmark` start from."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
import pandas as pd

from methylume.classifiers.base import Labelled, TrainingSet
from methylume.errors import MethylumeError
from methylume.formats import files, methylbert
from methylume.formats.fasta import Reference
from methylume.formats.read_file import recognise
from methylume.formats.region_table import RegionsLike, read_regions
from methylume.formats.sheet import Sample, Samples, read_samples
from methylume.formats.table import Table
from methylume.genome import contigs
from methylume.genome.bases import UNKNOWN, RegionBases
from methylume.genome.pieces import Pieces
from methylume.genome.reads import Reads
from methylume.genome.regions import Regions
from methylume.learning.folds import BY_FRAGMENT, Folds
from methylume.options import MarkerOptions, ReadOptions, StrPath, require_seed
from methylume.parallel import thread_count
from methylume.pipeline.marker_search import MarkerSearch, has_reads, no_markers
from methylume.pipeline.references import References, require_one_genome
from methylume.progress import log

MAX_CELLS = 5_000_000
"""Regions times classes."""


@dataclass(frozen=True, eq=False)
class Study:
    references: References
    folds: Folds
    reads: list[Reads]
    regions: list[Regions]
    """Those of each fold, and last those of all the references."""
    contig_lengths: dict[str, int]

    @classmethod
    def gather(
        cls,
        samples: Samples,
        regions: RegionsLike | None,
        within: RegionsLike | None,
        reference: StrPath | None,
        normal: str | None,
        marker_options: MarkerOptions | None,
        read_options: ReadOptions | None,
        seed: int,
        threads: int | None,
    ) -> "Study":
        require_seed(seed)
        listed, own_regions = _samples(samples)
        references = References(
            listed, Reference.of(reference), read_options or ReadOptions(), thread_count(threads), normal
        )
        _check_references(references)
        folds, panel = references.folds(seed), None if within is None else read_regions(within)
        _describe(references, folds)
        if given := (own_regions if regions is None else read_regions(regions)):
            given = _prepared(given, panel, references)
            reads, chosen = references.load(given), [given] * (folds.count + 1)
        else:
            reads, chosen = _with_markers(references, marker_options or MarkerOptions(), panel, folds)
        return cls(references, folds, reads, chosen, require_one_genome([own.source for own in reads]))

    def training_set(self, reads: Sequence[Reads], regions: Regions, with_bases: bool) -> TrainingSet:
        references, samples = self.references, []
        for own, sample, label in zip(reads, references.samples, references.label_of):
            if len(own) and len(pieces := Pieces.cut(own, regions, with_bases)[0]):
                samples.append(Labelled(pieces.distinct()[0], label, sample.person, sample.purity))
        targets, bases = regions.targets_in(references.labels), self._bases(regions) if with_bases else None
        return TrainingSet(samples, len(regions), len(references.labels), references.normal, targets, bases)

    def _bases(self, regions: Regions) -> RegionBases:
        fasta = self.references.reference
        bases = RegionBases.of(
            regions, fasta.bases(regions) if fasta else (one for own in self.reads for one in own.source.bases)
        )
        if (bases.codes == UNKNOWN).all():
            raise MethylumeError(
                "this method reads DNA sequence, and has no bases for the regions. Give --reference, and "
                "regions of under 50 Mb in all."
            )
        return bases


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
        training = chain((kept for kept, _ in folds.divide(reads)), [reads])
        chosen = [Regions(search.choose(*pair, folds.seed)) for pair in zip(candidates, training)]
    log.info("Found %d markers.", len(chosen[-1]))
    return reads, [*chosen[:-1], _prepared(chosen[-1], None, references)]
