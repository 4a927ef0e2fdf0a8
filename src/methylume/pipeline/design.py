"""A study before any read is loaded: its references, its folds, and where its regions will come from."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from methylume.dmr.cohort import Cohort
from methylume.errors import MethylumeError
from methylume.formats import files, methylbert
from methylume.formats.fasta import Reference
from methylume.formats.read_file import recognise
from methylume.formats.region_table import RegionsLike, read_regions
from methylume.formats.sheet import Sample, Samples, read_samples
from methylume.formats.table import Table
from methylume.genome import contigs
from methylume.genome.regions import Regions
from methylume.learning.folds import BY_FRAGMENT, Folds
from methylume.options import MarkerOptions, ReadOptions, StrPath, require_seed
from methylume.parallel import thread_count
from methylume.pipeline.marker_search import MarkerSearch, has_reads, no_markers
from methylume.pipeline.references import References
from methylume.progress import log

MAX_CELLS = 5_000_000
"""Regions times classes."""


@dataclass(frozen=True, eq=False)
class Design:
    references: References
    folds: Folds
    given: Regions | None
    """Without these, markers are sought."""
    panel: Regions | None
    marker_options: MarkerOptions

    @classmethod
    def of(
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
    ) -> "Design":
        require_seed(seed)
        listed, own_regions = _samples(samples)
        references = References(
            listed, Reference.of(reference), read_options or ReadOptions(), thread_count(threads), normal
        )
        _check_references(references)
        panel = None if within is None else read_regions(within)
        given = own_regions if regions is None else read_regions(regions)
        given = prepared(given, panel, references) if given else None
        return cls(references, references.folds(seed), given, panel, marker_options or MarkerOptions())

    def search(self, cohort: Cohort) -> MarkerSearch:
        return MarkerSearch(self.references, self.marker_options, self.panel, self.folds, cohort)

    def candidates(self, search: MarkerSearch) -> list[pd.DataFrame]:
        """For each fold, found without what it holds out, and last those of all the references."""
        if (final := search.candidates()).empty:
            raise MethylumeError(f"no signal: {no_markers(self.marker_options)}")
        return [*map(search.candidates, range(self.folds.count)), final]

    def wanted(self, candidates: Sequence[pd.DataFrame]) -> Regions:
        """Where reads are needed."""
        return self.given or Regions(pd.concat([table for table in candidates if len(table)]))

    def describe(self) -> None:
        references, folds = self.references, self.folds
        if alone := sum(not sample.donor for sample in references.samples):
            log.info(
                "%d of the %d samples name no donor, so each of them counts as its own.", alone, len(references.samples)
            )
        if single := sorted(
            {sample.label for sample, fold in zip(references.samples, folds.of_sample) if fold == BY_FRAGMENT}
        ):
            log.info(
                "Too few donors to hold one out: %s. Fragments are held out there instead, so the figures and "
                "intervals cannot show how donors differ.",
                ", ".join(single),
            )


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


def prepared(regions: Regions, panel: Regions | None, references: References) -> Regions:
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
