"""The labelled samples that `train` and `markers` start from."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from methylume.errors import MethylumeError, NoReadsError
from methylume.formats.alignments.reader import Surveys
from methylume.formats.count_file import CountFiles, has_reads
from methylume.formats.fasta import Genome
from methylume.formats.read_file import ReadFile
from methylume.formats.sheet import Sample
from methylume.genome import contigs
from methylume.genome.pieces import Pieces
from methylume.genome.profiles import call_counts
from methylume.genome.reads import Reads, Source
from methylume.genome.regions import Regions
from methylume.names import NORMAL_NAMES, cancers_among, find_label, folded
from methylume.options import ReadOptions
from methylume.parallel import ordered_map, share_threads
from methylume.progress import track
from methylume.training.folds import Folds

MAX_CLASSES = 200


def require_one_genome(sources: Sequence[Source]) -> dict[str, int]:
    """The contig lengths that the files' headers give, which must agree."""
    lengths: dict[str, int] = {}
    placed = [source for source in sources if source.axis == "bp"]
    for source in sources:
        if placed:
            source.require_axis("bp", f"the comparison with {placed[0].name}")
        if conflict := contigs.length_conflict(source.contig_lengths, lengths, "that of an earlier sample"):
            raise MethylumeError(f"{source.name} is aligned to another genome. {conflict}")
        lengths = source.contig_lengths | lengths
    return lengths


@dataclass(frozen=True, eq=False)
class References:
    samples: Sequence[Sample]
    genome: Genome | None
    options: ReadOptions
    threads: int
    stated_normal: str | None = None
    stated_cancers: Sequence[str] = ()
    count_files: CountFiles = field(default_factory=CountFiles)
    on_atlas: bool = False
    """Whether an atlas adds normal classes to theirs."""
    surveys: Surveys = field(default_factory=dict)

    @cached_property
    def with_reads(self) -> list[bool]:
        return [has_reads(sample) for sample in self.samples]

    @cached_property
    def own_regions(self) -> Regions | None:
        """Those of the first matrix of regions or probes."""
        matrices = (self.count_files.matrix_of(sample) for sample in self.samples)
        return next((matrix.rows for matrix in matrices if matrix and not matrix.of_cpgs), None)

    @cached_property
    def labels(self) -> tuple[str, ...]:
        """In alphabetical order, so that the order of a sheet's rows does not matter."""
        return tuple(sorted({sample.label for sample in self.samples}))

    @cached_property
    def label_of(self) -> list[int]:
        return [self.labels.index(sample.label) for sample in self.samples]

    def require_classes(self) -> None:
        if len(self.labels) < 2 and not self.on_atlas:
            raise MethylumeError(f"every sample has the label '{self.labels[0]}'. At least two classes are needed.")
        if len(self.labels) > MAX_CLASSES:
            raise MethylumeError(f"the samples have {len(self.labels):,} labels, and the limit is {MAX_CLASSES}.")

    @cached_property
    def cancers(self) -> list[int]:
        return cancers_among((*self.labels, "the atlas's") if self.on_atlas else self.labels, self.stated_cancers)

    @cached_property
    def normal(self) -> int | None:
        """The class that the others are compared with, if that can be told."""
        if self.stated_normal:
            return find_label(self.stated_normal, self.labels)
        impure = Counter(label for label, sample in zip(self.label_of, self.samples) if sample.impure)
        names = [folded(label) for label in self.labels]
        for found in (
            [label for label, name in enumerate(names) if name in NORMAL_NAMES],
            [label for label in range(len(names)) if impure and label not in impure],
            [label for label in range(len(names)) if label not in self.cancers],
        ):
            if len(found) == 1:
                return found[0]
        return None

    def pooled(self, reads: Sequence[Reads]) -> list[Reads]:
        """Each class's share of the samples' `reads`."""
        return [
            Reads.concatenate([fragments for fragments, label in zip(reads, self.label_of) if label == wanted])
            for wanted in range(len(self.labels))
        ]

    def folds(self, seed: int) -> Folds:
        return Folds.assign([sample.label for sample in self.samples], [sample.person for sample in self.samples], seed)

    def open(self, sample: Sample, regions: Regions | None, threads: int) -> ReadFile:
        options, surveys = sample.options(self.options), self.surveys
        return ReadFile(
            sample.path, regions=regions, reference=self.genome, options=options, threads=threads, surveys=surveys
        )

    def each[Result](
        self, function: Callable[[int, int], Result], doing: str, most: int | None = None
    ) -> Iterator[Result]:
        """Call `function` with each sample's index and its share of the threads, `most` at once."""
        at_once, threads = share_threads(self.threads, min(len(self.samples), most or len(self.samples)))
        results = ordered_map(lambda index: function(index, threads), range(len(self.samples)), at_once)
        return track(results, doing, len(self.samples))

    def load(self, regions: Regions | None, may_lack: bool = False) -> list[Reads]:
        """Every sample's reads in the regions."""
        return list(
            self.each(lambda index, threads: self.load_one(index, regions, threads, may_lack), "reading references")
        )

    def counts(self, reads: Sequence[Reads], region_sets: Sequence[Regions]) -> list[np.ndarray]:
        """For each set of regions, [samples, 2, regions]: methylated calls, and all calls."""
        distinct = list(dict.fromkeys(region_sets))
        wanted = distinct[0] if len(distinct) == 1 else Regions.joined(distinct)

        def of_sample(index: int, _: int) -> list[np.ndarray]:
            if self.with_reads[index]:
                return [call_counts(Pieces.cut(reads[index], regions)[0], len(regions)) for regions in distinct]
            counts = self.count_files.counts(self.samples[index], wanted)
            return [counts.summed(regions) for regions in distinct]

        by_set = [np.array(counts, np.float32) for counts in zip(*self.each(of_sample, "reading counts"))]
        return [by_set[distinct.index(regions)] for regions in region_sets]

    def load_one(self, index: int, regions: Regions | None, threads: int, may_lack: bool) -> Reads:
        """A sample of counts has none."""
        if not self.with_reads[index]:
            return Reads.empty(Source(str(self.samples[index].path)))
        file = self.open(self.samples[index], regions and regions.on_genome(), threads)
        try:
            return file.load()
        except NoReadsError:
            if not may_lack:
                raise
            return Reads.empty(file.source)
