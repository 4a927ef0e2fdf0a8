"""Site tables as CpGs of two classes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from methylume.errors import MethylumeError, UsageError, suggestion
from methylume.formats import files
from methylume.formats.fasta import Genome
from methylume.formats.site_table import read_sites
from methylume.genome import contigs
from methylume.genome.sites import SiteCounts, SiteSum
from methylume.options import SiteFilter, SiteFormat, StrPath
from methylume.progress import log
from methylume.sites import motifs
from methylume.sites.windows import Places

type Tables = StrPath | Sequence[StrPath]


def listed(tables: Tables) -> list[StrPath]:
    return files.one_or_more(tables, "site table")


def wanted_contigs(names: str, reference: Genome) -> np.ndarray:
    """The FASTA's numbers for the contigs in a list with commas; all of them if it is empty."""
    given = names.replace(",", " ").split()
    numbers = contigs.match(given, reference.contigs)
    if (numbers < 0).any():
        absent = given[numbers.argmin()]
        raise UsageError(f"{reference.path} has no contig '{absent}'.{suggestion(absent, reference.contigs)}")
    return np.unique(numbers) if given else np.arange(len(reference.contigs))


def pooled(tables: Tables, reference: Genome, layout: SiteFormat, every_row: bool = False) -> SiteCounts:
    """Replicates' counts added up, or where they have none their levels, with the genome's numbers for contigs.

    `every_row` keeps the sites without reads or sequence too.
    """
    summed, counted = SiteSum(), set()
    for table in listed(tables):
        summed.add(counts := read_sites(table, reference, layout, listed=every_row))
        counted.add(counts.counted)
    if len(counted) > 1:
        raise MethylumeError("some of the tables have counts and others only levels, so they cannot be pooled.")
    return replace(summed.total().on(reference.contigs), counted=all(counted))


@dataclass(frozen=True, eq=False)
class Observed:
    reference: Genome
    sites: np.ndarray
    methylated: np.ndarray

    @classmethod
    def read(cls, tables: Tables, reference: Genome, wanted: SiteFilter) -> Observed:
        chosen = wanted_contigs(wanted.contigs, reference)
        counts = pooled(tables, reference, wanted.site_format)
        everything = cls(reference, counts.sites, 2 * counts.methylated >= counts.total)
        covered = counts.total >= (wanted.min_coverage if counts.counted else 0)
        kept = everything.take(covered & np.isin(contigs.unpack(counts.sites)[0], chosen))
        filters = []
        if counts.counted:
            filters.append(f"coverage of at least {wanted.min_coverage}")
        if wanted.contigs:
            filters.append("the contigs")
        log.info("Read %s.", everything.balance())
        if filters:
            log.info("With %s: %s.", " and ".join(filters), kept.balance())
        if not len(kept.sites):
            raise MethylumeError(f"no site is left with {' and '.join(filters)}. See --min-coverage and --contigs.")
        return kept

    @property
    def places(self) -> Places:
        return Places(self.reference, self.sites)

    def take(self, rows: np.ndarray) -> Observed:
        return replace(self, sites=self.sites[rows], methylated=self.methylated[rows])

    def cpg_counts(self, window: int, threads: int) -> np.ndarray:
        """What the baseline reads."""
        return self.places.gather(motifs.Counter(["CG"], window), window, threads)[:, 0]

    def balance(self) -> str:
        share = f", {self.methylated.mean():.1%} of them methylated" if len(self.sites) else ""
        return f"{len(self.sites):,} sites{share}"

    def has_both_classes(self) -> bool:
        return bool(self.methylated.any() and not self.methylated.all())

    def with_whole_windows(self, window: int, threads: int) -> Observed:
        kept = self.take(self.places.gather(lambda stretch: stretch.complete(window), window, threads))
        if lost := len(self.sites) - len(kept.sites):
            log.info("%s windows have an N or run off their contig, which leaves %s.", f"{lost:,}", kept.balance())
        if not len(kept.sites):
            raise MethylumeError(
                f"every window of {window} bp has an N or runs off its contig. Try a smaller --window."
            )
        if not kept.has_both_classes():
            raise MethylumeError(
                f"the sites are of one class only: all {len(kept.sites):,} are {'' if kept.methylated[0] else 'un'}"
                "methylated. Sites both below 50% and from 50% up are needed."
            )
        return kept
