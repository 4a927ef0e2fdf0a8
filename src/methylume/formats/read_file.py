"""Any read file, recognised by its content."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from methylume.errors import MethylumeError, NoReadsError, WrongGenomeError
from methylume.formats import bismark, epiread, files, methylbert, mhap, pat, placing, store
from methylume.formats.alignments.reader import Surveys, read_alignments
from methylume.formats.fasta import Genome
from methylume.formats.lanes import lanes_of
from methylume.formats.recognition import recognise, refusal
from methylume.formats.region_table import RegionsLike, read_regions
from methylume.formats.table import Table
from methylume.genome import contigs, losses
from methylume.genome.duplicates import remove_copies
from methylume.genome.reads import MAX_INSERT, Reads, Source
from methylume.genome.regions import Regions
from methylume.genome.tally import Tally
from methylume.genome.variants import Variants
from methylume.options import ReadOptions, StrPath
from methylume.parallel import thread_count
from methylume.progress import log, track

ALIGNMENTS = ("bam", "cram", "sam")


def _source_of(file: StrPath | Reads) -> Source:
    if isinstance(file, Reads):
        return file.source.copy()
    if format := recognise(files.existing(file)):
        return Source(str(file), format)
    raise refusal(Path(file))


class ReadFile:
    """The fragments that have a call and overlap the regions: of a file, a sample's lanes, or `Reads` in memory."""

    def __init__(
        self,
        file: StrPath | Reads,
        *,
        regions: Regions | None = None,
        reference: Genome | None = None,
        options: ReadOptions | None = None,
        threads: int = 1,
        check: Callable[[Source], None] = lambda source: None,
        surveys: Surveys | None = None,
    ) -> None:
        """`check` may refuse the file as soon as its axis and contig lengths are known."""
        self._check, self.regions, self.reference = check, regions, reference
        self._options, self._threads = options or ReadOptions(), threads
        self._surveys = {} if surveys is None else surveys
        self._lanes = [(lane, _source_of(lane)) for lane in ([file] if isinstance(file, Reads) else lanes_of(file))]
        first = self._lanes[0][1]
        self.source = first if len(self._lanes) == 1 else Source(first.name, first.format)

    @classmethod
    def of(
        cls,
        file: StrPath | Reads,
        *,
        regions: RegionsLike | None,
        reference: StrPath | None,
        options: ReadOptions | None,
        threads: int | None,
    ) -> ReadFile:
        """From arguments as the public functions take them."""
        wanted, genome = None if regions is None else read_regions(regions), Genome.of(reference)
        if genome and wanted:
            genome.check_markers(wanted, "the regions")
        return cls(file, regions=wanted, reference=genome, options=options, threads=thread_count(threads))

    def batches(self) -> Iterator[Reads]:
        """Batches in bounded memory. Unflagged PCR copies stay in unless `duplicates` is "ends".

        So do the calls at variants, which only the whole file shows: see `drop_variants`.
        """
        if self._options.duplicates == "ends":
            yield self.load()
        else:
            yield from self._chosen()

    def tally(self, needed_by: str, shares: Callable[[Reads], np.ndarray] | None = None) -> Tally:
        """The calls of all batches at each CpG. `shares` divides a batch as `Tally.add` asks."""
        tally = Tally()
        for reads in self.batches():
            self.source.require_axis("bp", needed_by)
            tally.add(reads, shares(reads) if shares else None)
        return tally

    def drop_variants(self, tally: Tally) -> None:
        """Take the CpGs that the donor lacks out of the count of all batches."""
        suspects = self.source.variants.suspects_on(tally.contigs)
        variants = suspects[self.source.variants.among(tally.contigs, suspects, tally.depth(suspects))]
        self.source.drop("variant_cpgs", len(variants))
        if len(variants):
            tally.keep(lambda sites: variants.take(np.searchsorted(variants, sites), mode="clip") != sites)

    def load(self) -> Reads:
        """Everything at once, without PCR copies and without calls at variants."""
        reads, source = Reads.concatenate(list(self._chosen())), self.source
        if source.variants:
            sites = reads.sites
            lost = source.variants.among(reads.contigs, sites, np.repeat(reads.count, reads.cpgs))
            source.drop("variant_cpgs", len(np.unique(sites[lost])))
            if not len(reads := self._with_calls(reads.without_calls(lost))):
                raise NoReadsError(f"{source.name} has no CpG calls but at variants.{source.losses()}")
        source.variants = Variants()
        return remove_copies(reads, self._options.duplicates)

    def _with_calls(self, reads: Reads) -> Reads:
        self.source.drop("no_cpg_call", reads.count[reads.cpgs == 0].sum())
        return reads.take(reads.cpgs > 0)

    def _chosen(self) -> Iterator[Reads]:
        source, regions = self.source, self.regions
        found = False
        for reads in self._of_lanes():
            if regions is not None:
                reads = reads.take(self._near(reads, regions, 0))
            if len(reads := self._with_calls(reads)):
                found = True
                yield reads
        lacking = ""
        if (
            regions is not None
            and source.contig_lengths
            and (absent := regions.contig_in(list(source.contig_lengths)) < 0).any()
        ):
            example = regions.table["chrom"][absent].iloc[0]
            lacking = f" {absent.sum():,} of the regions are on contigs that it lacks, such as {example}."
            source.dropped["regions_on_absent_contigs"] = int(absent.sum())
            losses.judge_contigs(source, len(regions), int(absent.sum()))
        if not found:
            where = "" if regions is None else f" in the {len(regions):,} regions"
            raise NoReadsError(f"{source.name} has no reads with a CpG call{where}.{lacking}{source.losses()}")
        if lacking:
            log.warning("%s:%s", source.name, lacking)

    def _near(self, reads: Reads, regions: Regions, margin: int) -> np.ndarray:
        # A read that starts on a CpG's G calls the C before it.
        first = contigs.pack(reads.contig, np.maximum(reads.start - margin, 0))
        called = reads.cpgs > 0
        first[called] = np.minimum(
            first[called], contigs.pack(reads.contig[called], reads.positions[reads.offsets[:-1][called]])
        )
        return regions.overlap(reads.contigs, self.source.axis, first, contigs.pack(reads.contig, reads.end + margin))

    def _of_lanes(self) -> Iterator[Reads]:
        if len(self._lanes) == 1:
            yield from self._checked(*self._lanes[0])
            return
        pooled = self.source
        read: list[Source] = []
        for file, source in self._lanes:
            try:
                batches = self._checked(file, source)
            except NoReadsError:  # the other lanes may have some
                pooled.drop("lanes_without_reads", 1)
                continue
            if read and (
                conflict := contigs.length_conflict(source.contig_lengths, pooled.contig_lengths, "an earlier lane's")
            ):
                raise WrongGenomeError(f"{source.name} is of another genome than the sample's other lanes. {conflict}")
            if read and source.axis != pooled.axis:
                raise MethylumeError(
                    f"{source.name} and {read[0].name} are lanes of one sample. Give --reference to pool them."
                )
            pooled.axis, pooled.contig_lengths = source.axis, source.contig_lengths | pooled.contig_lengths
            yield from (replace(reads, source=pooled) for reads in batches)
            read.append(source)
        pooled.include(read)

    def _checked(self, file: StrPath | Reads, source: Source) -> Iterator[Reads]:
        unfiltered = self._unfiltered(file, source)
        self._check(source)
        return track(unfiltered, f"reading {Path(source.name).name}")

    def _unfiltered(self, file: StrPath | Reads, source: Source) -> Iterator[Reads]:
        if isinstance(file, Reads):
            return iter([replace(file, source=source)])
        path, regions, reference = Path(file), self.regions, self.reference
        if source.format in ALIGNMENTS:
            return read_alignments(path, source, regions, reference, self._options, self._threads, self._surveys)
        if source.format == "parquet":
            stored = store.read_store(path, source)
            if source.axis == "bp" or not reference:
                return stored
            source.axis = "bp"
            if regions:
                reference.numbered(regions)  # it refuses markers that were numbered on another FASTA
            return map(partial(pat.place, reference=reference), stored)
        if source.format == "pat":
            source.axis = "bp" if reference else "cpg"
            return _judged(pat.read_pat(Table(path), source, regions, reference), source)
        if source.format == "mhap":
            return _judged(mhap.read_mhap(Table(path), source, reference), source)
        if source.format == "methylbert":
            return self._with_mates_merged(methylbert.read_methylbert(Table(path), source), source, None)
        if source.format == "epiread":
            lines = epiread.read_epiread(Table(path), source)
        elif source.format == "epibed":
            lines = epiread.read_epibed(Table(path), source, bool(reference))
        else:
            lines = bismark.read_bismark(path, source, bool(reference))
        return _judged(self._with_mates_merged(lines, source, reference), source)

    def _with_mates_merged(
        self, batches: Iterable[tuple[Reads, np.ndarray]], source: Source, reference: Genome | None
    ) -> Iterator[Reads]:
        """For tables that list each mate on a line of its own, in any order."""
        parts, seconds = [Reads.empty(source)], [np.zeros(0, dtype=bool)]
        for reads, second in batches:
            near = np.ones(len(reads), bool) if self.regions is None else self._near(reads, self.regions, MAX_INSERT)
            parts.append(reads.take(near))
            seconds.append(second[near])
        reads, second = Reads.concatenate(parts), np.concatenate(seconds)
        if reference:
            in_fasta = contigs.match(reads.contigs, reference.contigs)[reads.contig] >= 0
            source.drop("outside_reference", np.count_nonzero(~in_fasta))
            reads, second = placing.on_cpgs(reads.take(in_fasta), reference), second[in_fasta]
        yield reads if reads.names is None or not len(reads) else reads.merge_by_name(second)


def _judged(batches: Iterable[Reads], source: Source) -> Iterator[Reads]:
    """Pass a table's batches through, and note if the FASTA had no place for many."""
    kept = 0
    for reads in batches:
        kept += int(reads.count.sum())
        yield reads
    losses.judge_filters(source, kept + source.dropped["outside_reference"] + source.dropped["off_cpgs"])
