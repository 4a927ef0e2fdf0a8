"""The CpGs that a file asks for: those that it lists, those in its regions, or all of a genome's."""

import re
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

import numpy as np

from methylume.errors import MethylumeError, WrongGenomeError
from methylume.formats import files
from methylume.formats.fasta import Genome
from methylume.formats.region_table import read_regions
from methylume.formats.rows import CONTIG_TITLES, END_TITLES, START_TITLES
from methylume.formats.site_layouts import POSITION_TITLES, layout_of
from methylume.formats.site_table import MAX_ROWS, is_beta, place_on_cpgs, read_sites
from methylume.formats.table import Table, vcf_refusal
from methylume.genome import contigs, ragged
from methylume.genome.regions import Regions
from methylume.genome.sites import SiteCounts
from methylume.options import SiteFormat, StrPath
from methylume.progress import log

_POSITION = (*START_TITLES, *POSITION_TITLES)


def wanted_cpgs(
    file: StrPath | None, reference: Genome, chosen: np.ndarray, format: SiteFormat
) -> Iterator[np.ndarray]:
    """Packed sites on the `chosen` contigs, each once, in the genome's order."""
    if file is None or (path := files.existing(file)).samefile(reference.path):
        return (contigs.pack(np.array(contig), reference.find_cpgs(contig)) for contig in chosen.tolist())
    if format != "auto" or is_beta(path):
        counts = read_sites(path, reference, format, listed=True)
    elif _has_alleles(table := Table(path)):
        raise vcf_refusal(path)
    elif (widest := _widest(table)) is not None and widest > 2:
        return _in_regions(path, read_regions(path), reference, chosen)
    elif layout_of(table):
        counts = read_sites(path, reference, listed=True)
    else:
        counts = _bare_sites(table if table.header else Table(path, frozenset(_POSITION)), reference)
    sites = counts.on(reference.contigs).sites
    return iter([sites[np.isin(contigs.unpack(sites)[0], chosen)]])


def _has_alleles(table: Table) -> bool:
    """As a VCF without its first line has, or a table that was cut from one."""
    table = table if table.header else Table(table.path, frozenset(_POSITION))
    if table.find("ref", "refallele") is not None and table.find("alt", "altallele") is not None:
        return True
    alleles = re.compile(r"\t[ACGTN]+\t[ACGTN]+(,[ACGTN]+)*(\t|$)")
    return not table.header and all(alleles.search("\t".join(row[:5])) for row in table.head)


def _widest(table: Table) -> int | None:
    """The longest of the first intervals, or None where the rows are not intervals."""
    try:
        rows = table.first_rows()
        start, end = (table.find(*names) for names in (START_TITLES, END_TITLES))
        widths = rows.integers(2 if end is None else end) - rows.integers(1 if start is None else start)
    except MethylumeError, KeyError:
        return None
    return int(widths.max()) if widths.min() >= 0 else None


def _bare_sites(table: Table, reference: Genome) -> SiteCounts:
    """A contig and a position. One base later lies the same CpG's G, so positions may count from 0 or from 1."""
    if table.width < 2:
        raise MethylumeError(f"{table.path} lists neither sites nor regions: each line needs a contig and a position.")
    rows = table.read(MAX_ROWS)
    chrom, position = (table.find(*names) for names in (CONTIG_TITLES, _POSITION))
    codes, names = rows.contigs(chrom or 0)
    sites = contigs.pack(codes, rows.integers(1 if position is None else position))
    counts = SiteCounts.summed(names, sites, *np.zeros((2, len(sites))))
    return place_on_cpgs(counts, reference, table.path, placed=False, doubt_bottom=False, listed=True)


def _in_regions(path: Path, regions: Regions, reference: Genome, chosen: np.ndarray) -> Iterator[np.ndarray]:
    reference.check_markers(regions, "the regions")
    if (absent := regions.contig_in(reference.contigs) < 0).all():
        raise WrongGenomeError(f"none of the regions in {path} lies on a contig of {reference.path}.")
    if absent.any():
        log.warning("%s: %s regions lie on contigs that the FASTA lacks.", path, f"{absent.sum():,}")
    starts, ends, _ = regions.disjoint(reference.contigs, "bp")
    contig, runs = contigs.unpack(starts)[0], ragged.run_offsets(starts >> 32)
    for first, stop in pairwise(runs):
        if contig[first] in chosen:
            low, high = contigs.unpack(np.array([starts[first], ends[stop - 1]]))[1].tolist()
            cpgs = contigs.pack(contig[first : first + 1], reference.find_cpgs(int(contig[first]), low, high))
            yield cpgs[cpgs < ends[np.searchsorted(starts, cpgs, side="right") - 1]]
