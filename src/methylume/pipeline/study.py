"""References read, divided into folds, and given their regions: what `train` and `benchmark` start from."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import pandas as pd

from methylume.classifiers.base import Labelled, TrainingSet
from methylume.errors import MethylumeError
from methylume.genome.bases import UNKNOWN, RegionBases
from methylume.genome.pieces import Pieces
from methylume.genome.reads import Reads
from methylume.genome.regions import Regions
from methylume.learning.folds import Folds
from methylume.pipeline.design import Design, prepared
from methylume.pipeline.marker_search import MarkerSearch, choose
from methylume.pipeline.references import References, require_one_genome
from methylume.progress import log


@dataclass(frozen=True, eq=False)
class Study:
    references: References
    folds: Folds
    reads: list[Reads]
    regions: list[Regions]
    """Those of each fold, and last those of all the references."""
    contig_lengths: dict[str, int]

    @classmethod
    def gather(cls, design: Design) -> "Study":
        references, candidates = design.references, []
        design.describe()
        if not design.given:
            with MarkerSearch.counted(references, design.marker_options, design.panel, design.folds) as search:
                candidates = design.candidates(search)
        return cls.of(design, candidates, references.load(design.wanted(candidates), may_lack=not design.given))

    @classmethod
    def of(cls, design: Design, candidates: Sequence[pd.DataFrame], reads: list[Reads]) -> "Study":
        """Each fold's markers are chosen among its candidates, without the reads that it holds out."""
        references, folds, lengths = design.references, design.folds, require_one_genome([own.source for own in reads])
        if design.given:
            return cls(references, folds, reads, [design.given] * (folds.count + 1), lengths)
        training = chain((kept for kept, _ in folds.divide(reads)), [reads])
        *chosen, final = (
            Regions(choose(references, design.marker_options, *pair, folds.seed)) for pair in zip(candidates, training)
        )
        log.info("Found %d markers.", len(final))
        return cls(references, folds, reads, [*chosen, prepared(final, None, references)], lengths)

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
