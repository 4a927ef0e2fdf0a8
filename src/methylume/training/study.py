"""References divided into folds, and where their regions come from: what `train` and `benchmark` start from."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
import pandas as pd

from methylume.dmr.stored_counts import StoredCounts
from methylume.errors import MethylumeError, UsageError
from methylume.formats import files, methylbert
from methylume.formats.count_file import CountFiles
from methylume.formats.fasta import Genome
from methylume.formats.manifest import Manifest
from methylume.formats.read_file import recognise
from methylume.formats.region_table import read_regions
from methylume.formats.sheet import Sample, Samples, read_samples
from methylume.formats.table import Table
from methylume.genome.bases import UNKNOWN, RegionBases
from methylume.genome.pieces import Pieces
from methylume.genome.reads import Reads
from methylume.genome.regions import Regions
from methylume.learning.classifier import LabelledSample, TrainingSet
from methylume.models.levels import AtlasLevels
from methylume.options import SEQUENCE_METHODS, TrainSettings
from methylume.parallel import thread_count
from methylume.progress import log
from methylume.training import background
from methylume.training.folds import BY_FRAGMENT, Folds
from methylume.training.marker_search import MarkerSearch, choose, no_markers
from methylume.training.references import References

MAX_REGION_CLASSES = 5_000_000
"""Regions times classes."""


@dataclass(frozen=True, eq=False)
class Study:
    references: References
    settings: TrainSettings
    folds: Folds
    given: Regions | None
    """Without these, markers are sought."""
    panel: Regions | None
    atlas: AtlasLevels | None = None
    """The normal classes that the references lack."""

    @classmethod
    def of(cls, samples: Samples, settings: TrainSettings) -> Study:
        """No read is loaded yet."""
        listed, given = _samples(samples)
        genome, manifest = Genome.of(settings.reference), Manifest.of(settings.manifest)
        references = References(
            listed,
            genome,
            settings.reading,
            thread_count(settings.threads),
            stated_normal=settings.normal,
            stated_cancers=settings.cancer,
            count_files=CountFiles(genome, manifest, settings.markers.site_format),
            on_atlas=settings.atlas is not None,
        )
        _check_references(references, settings)
        panel = None if settings.within is None else read_regions(settings.within)
        atlas = background.of(settings, references, panel)
        if settings.regions is not None:
            given = read_regions(settings.regions)
            given = manifest.place(given) if manifest else given
        elif rows := references.own_regions:
            given = rows.take(np.flatnonzero(settings.markers.sex_chromosomes | ~rows.on_sex_chromosomes()))
        elif atlas and len(references.labels) in (1, len(references.cancers)) and not given:
            given = atlas.regions  # without a normal class of their own, new markers would have nothing to differ from
        given = _checked(given, panel, references) if given else None
        return cls(references, settings, references.folds(settings.seed), given, panel, atlas)

    @property
    def of_counts(self) -> bool:
        """Whether some class is known only by its counts or levels."""
        return self.atlas is not None or not all(self.references.with_reads)

    @property
    def search(self) -> MarkerSearch:
        return MarkerSearch(self.references, self.settings.markers, self.panel, self.folds)

    def read(self) -> tuple[list[Reads], list[Regions]]:
        """Each reference's reads, and the `regions` of the folds."""
        self.describe()
        candidates = []
        if not self.given:
            with self.search.counted() as counts:
                candidates = self.candidates(counts)
        reads = self.references.load(self.wanted(candidates), may_lack=not self.given)
        return reads, self.regions(candidates, reads)

    def candidates(self, counts: StoredCounts) -> list[pd.DataFrame]:
        """For each fold, found without what it holds out, and last those of all the references."""
        if (final := self.search.candidates(counts)).empty and not self.atlas:
            raise MethylumeError(f"no signal: {no_markers(self.settings.markers)}")
        return [*(self.search.candidates(counts, fold) for fold in range(self.folds.count)), final]

    def wanted(self, candidates: Sequence[pd.DataFrame]) -> Regions:
        """Where reads are needed."""
        own = [self.given] if self.given else [Regions(table.drop(columns="target")) for table in candidates]
        return Regions.joined([*own, self.atlas.regions] if self.atlas else own)

    def regions(self, candidates: Sequence[pd.DataFrame], reads: list[Reads]) -> list[Regions]:
        """Those of each fold, chosen without the reads that it holds out, and last those of all the references."""
        if self.given:
            return [background.beside(self.atlas, self.given)] * (self.folds.count + 1)
        training = chain((kept for kept, _ in self.folds.divide(reads)), [reads])
        *of_folds, final = (
            Regions(choose(self.references, self.settings.markers, table, kept, self.settings.seed))
            for table, kept in zip(candidates, training)
        )
        log.info("Found %d markers.", len(final))
        *of_folds, final = (background.beside(self.atlas, regions) for regions in (*of_folds, final))
        return [*of_folds, _checked(final, None, self.references)]

    def training_set(
        self, reads: Sequence[Reads], regions: Regions, cut: dict[tuple[Reads, Regions], Pieces] | None = None
    ) -> TrainingSet:
        """Sets that are given one `cut` share the pieces that they have in common."""
        references, with_bases, samples = self.references, self.settings.method in SEQUENCE_METHODS, []
        cut = {} if cut is None else cut
        for index, (fragments, sample, label) in enumerate(zip(reads, references.samples, references.label_of)):
            if len(fragments) and (fragments, regions) not in cut:
                cut[fragments, regions] = Pieces.cut(fragments, regions, with_bases)[0].distinct()[0]
            if len(fragments) and len(pieces := cut[fragments, regions]):
                purity = 1.0 if references.normal is None else sample.purity or 1.0
                samples.append(LabelledSample(pieces, label, sample.person, purity, index))
        targets, bases = regions.targets_in(references.labels), self._bases(reads, regions) if with_bases else None
        return TrainingSet(samples, len(regions), len(references.labels), references.normal, targets, bases)

    def _bases(self, reads: Sequence[Reads], regions: Regions) -> RegionBases:
        if genome := self.references.genome:
            bases = RegionBases.of(regions, genome.bases(regions))
        else:
            bases = RegionBases.of(regions, (stretch for sample in reads for stretch in sample.source.bases))
        if (bases.codes == UNKNOWN).all():
            raise MethylumeError(
                "this method reads DNA sequence, and has no bases for the regions. Give --reference, and "
                "regions of under 50 Mb in all."
            )
        return bases

    def describe(self) -> None:
        references, folds = self.references, self.folds
        if alone := sum(not sample.donor for sample in references.samples):
            log.info(
                "%d of the %d samples name no donor, so each of them counts as its own.", alone, len(references.samples)
            )
        if references.cancers:
            log.info("Cancer: %s.", ", ".join(references.labels[label] for label in references.cancers))
        elif references.normal is not None:
            log.warning("No label says that it is cancer, so there will be no tumour fraction. Name one with --cancer.")
        if not self.of_counts and (
            single := sorted(
                {sample.label for sample, fold in zip(references.samples, folds.of_sample) if fold == BY_FRAGMENT}
            )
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


def _check_references(references: References, settings: TrainSettings) -> None:
    references.require_classes()
    if settings.method != "epialleles" and (settings.atlas or not all(references.with_reads)):
        raise UsageError(f"the method {settings.method} learns from reads alone, not from counts, levels or an atlas.")
    for sample, label in zip(references.samples, references.label_of):
        if sample.impure and references.normal is None and label not in references.cancers:
            raise MethylumeError(
                f"'{sample.name}' is impure, but it is unclear which class the rest is. Name it with --normal."
            )
        if sample.impure and references.normal == label:
            raise MethylumeError(f"'{sample.name}' is of the normal class, so its purity must be 1 or empty.")


def _checked(regions: Regions, panel: Regions | None, references: References) -> Regions:
    if references.genome and regions.placed.any():
        references.genome.check_markers(regions.on_genome(), "the regions")
    if panel is not None and not (regions := regions.take(np.flatnonzero(regions.touched_by(panel)))):
        raise MethylumeError("none of the regions overlaps the panel given with --within.")
    if len(regions) * len(references.labels) > MAX_REGION_CLASSES and not references.own_regions:
        raise MethylumeError(
            f"{len(regions):,} regions times {len(references.labels)} classes is past the limit "
            f"of {MAX_REGION_CLASSES:,}."
        )
    return regions
