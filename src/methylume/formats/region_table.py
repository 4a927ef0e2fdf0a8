"""Region tables: BED, DSS, metilene, dmrseq, wgbstools markers and UXM atlases."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from methylume.errors import MethylumeError, UsageError
from methylume.formats import atlas_values, files
from methylume.formats.manifest import Manifest
from methylume.formats.matrix import Matrix, read_matrix
from methylume.formats.matrix_layouts import layout_of
from methylume.formats.rows import CONTIG_TITLES, END_TITLES, START_TITLES, Rows, find_column
from methylume.formats.table import Table, is_number
from methylume.genome.contigs import MAX_POSITION
from methylume.genome.profiles import ratio
from methylume.genome.regions import Regions
from methylume.learning import model_folder
from methylume.options import RegionFormat, StrPath, require_choice

MAX_REGIONS = 2_000_000
MAX_CLASSES, MAX_REGION_CLASSES = 200, 5_000_000

type RegionsLike = StrPath | Sequence[str] | Regions | pd.DataFrame
_PLACE = re.compile(r"\s*([^\s/\\]+):\s*([0-9][0-9,]*)\s*[-–]\s*([0-9][0-9,]*)\s*")

# What turns a layout's start and end into a half-open interval that holds its first C and its last G.
_SHIFTS = {"bed": (0, 0), "metilene": (0, 0), "dss": (-1, 1), "dmrseq": (-1, 1), "wgbstools": (-1, 0)}


@dataclass(frozen=True, eq=False)
class AtlasTable:
    """A value for each marker and cell type."""

    regions: Regions
    labels: tuple[str, ...]
    shares: np.ndarray
    """[markers, cell types], with NaN where the atlas has no value."""
    methylated: np.ndarray
    """[markers]: which are M markers."""
    measure: atlas_values.Measure = "u_shares"
    """What the `shares` are: of fragments that are unmethylated (at an M marker, methylated), or methylation levels."""
    min_cpgs: int = 4
    """The least number of calls in a fragment that U shares were counted on."""
    calls: np.ndarray | None = None
    """[markers, cell types]: what levels were counted on, where the atlas says."""


def read_regions(regions: RegionsLike, format: RegionFormat = "auto") -> Regions:
    """Regions from a table in any of the layouts, or from a model's folder.

    They may also be a DataFrame, a place such as "chr1:600-900", or a list of places, all with BED's coordinates.
    """
    if isinstance(regions, Regions):
        return regions
    if isinstance(regions, pd.DataFrame):
        titles = [str(title) for title in regions.columns]
        chrom, start, end = (find_column(titles, names) for names in (CONTIG_TITLES, START_TITLES, END_TITLES))
        if chrom is None or start is None or end is None:
            raise UsageError("a table of regions needs the columns 'chrom', 'start' and 'end'.")
        frame = regions.assign(
            chrom=regions.iloc[:, chrom].astype(str), start=regions.iloc[:, start], end=regions.iloc[:, end]
        )
        return Regions(frame.filter(["chrom", "start", "end", "name", "target"]).reset_index(drop=True))
    require_choice("format", format, RegionFormat)
    if not isinstance(regions, str | os.PathLike):
        return _of_places(list(regions))
    if places := places_in(regions):
        return _of_places(places)
    if Path(regions).is_dir():
        return _of_model(Path(regions))
    return _regions(table := Table(regions), table.read(MAX_REGIONS), format)


def places_in(regions: StrPath | Sequence[str] | None) -> list[str]:
    """Empty if `regions` names a file. A file that is there wins, even with a name such as chr1:600-900."""
    if not isinstance(regions, str | os.PathLike):
        return list(regions or ())
    name = Path(regions).name
    is_place = name == str(regions) and re.search(r":\s*\d", name) and not files.has_format_suffix(name)
    return [name] if is_place and not os.path.lexists(name) else []


def _of_places(places: list[str]) -> Regions:
    if not 0 < len(places) <= MAX_REGIONS:
        raise UsageError(f"a list of regions must have 1 to {MAX_REGIONS:,}, and this has {len(places):,}.")
    rows = []
    for place in places:
        if not (found := _PLACE.fullmatch(str(place))):
            raise UsageError(f"'{place}' is not a region such as chr1:600-900.")
        start, end = (int(digits.replace(",", "")) for digits in found.groups()[1:])
        if not start < end <= MAX_POSITION:
            raise UsageError(f"the region '{place}' must end after its start, and by {MAX_POSITION:,}.")
        rows.append((found[1], start, end))
    return Regions(pd.DataFrame(rows, columns=["chrom", "start", "end"]))


def _of_model(folder: Path) -> Regions:
    with model_folder.opened(folder, model_folder.OF_READS) as stored:
        return Regions(
            stored.regions.filter(["chrom", "start", "end", "name", "target", "start_cpg", "end_cpg", "probe"])
        )


def _layout(table: Table, rows: Rows) -> str:
    if table.find("startcpg") is not None:
        return "wgbstools"
    if table.find("ncg") is not None and table.find("areastat") is not None:
        return "dss"
    if table.find("seqnames") is not None:  # any GRanges; dmrseq's hold single-base CpG positions
        return "dmrseq"
    first = table.head[0]
    if table.header or len(first) < 5 or not all(map(is_number, first[1:5])):
        return "bed"
    try:
        start, end, fourth, fifth = (rows.integers(column) for column in range(1, 5))
    except MethylumeError:  # decimals, as metilene has there
        return "bed"
    if len(first) >= 9 and (end - start + 1 == fourth).all():
        return "dss"
    has_strand = table.width > 5 and rows.among(5, "+", "-", ".").all()
    return "wgbstools" if not has_strand and _numbers_cpgs(rows.contigs(0)[0], start, end, fourth, fifth) else "bed"


def _numbers_cpgs(contig: np.ndarray, start: np.ndarray, end: np.ndarray, first: np.ndarray, stop: np.ndarray) -> bool:
    """Whether two columns rise as startCpG and endCpG do: with the position, and at most once in two bases."""
    order = np.lexsort((start, contig))
    contig, start, end, first, stop = (values[order] for values in (contig, start, end, first, stop))
    fits = (first > 0) & (stop > first) & (2 * (stop - first) <= end - start + 2)
    rises = (np.diff(first) >= 0) & (2 * np.diff(first) <= np.diff(start) + 1)
    follows = (first[1:] >= stop[:-1]) | (start[1:] < end[:-1])
    return bool(fits.all() and ((rises & follows) | (np.diff(contig) != 0)).all())


def _regions(table: Table, rows: Rows, format: str) -> Regions:
    layout = _layout(table, rows) if format == "auto" else format
    named = [table.find(*names) for names in (CONTIG_TITLES, START_TITLES, END_TITLES)]
    if table.width < 3:
        raise MethylumeError(f"{table.path} is not a region table: it needs a contig, a start and an end on each line.")
    chrom, first, last = (0, 1, 2) if None in named else (column or 0 for column in named)
    shift_start, shift_end = _SHIFTS[layout]
    start, end = rows.integers(first, low=-shift_start) + shift_start, rows.integers(last) + shift_end
    rows.require(end > start, last, "is not after the region's start")
    codes, names = rows.contigs(chrom)
    regions = pd.DataFrame({"chrom": pd.Index(names)[codes], "start": start, "end": end})
    target = table.find("target", "ctype", "celltype")
    name = table.find("name", "region", "dmrid", "id", "amplicon")
    if not table.header and table.width > 3 and layout == "bed" and not any(map(is_number, table.head[0][3:4])):
        # BED's fourth column names the region if it is unique, and otherwise its cell type.
        unique = len(rows.codes(3)[1]) == len(rows)
        name, target = (3, None) if unique else (None, 3)
    if not table.header and layout == "wgbstools" and table.width > 5 and not any(map(is_number, table.head[0][5:6])):
        target = 5
    for title, column in (("name", name), ("target", target)):
        if column is not None:
            regions[title] = rows.text(column).to_pandas()
    if layout == "wgbstools":
        columns = (rows.column("startcpg"), rows.column("endcpg")) if table.header else (3, 4)
        if table.width < 5:
            raise MethylumeError(f"{table.path} lacks the startCpG and endCpG columns of wgbstools.")
        regions["start_cpg"], regions["end_cpg"] = (rows.integers(column, low=1) for column in columns)
    return Regions(regions)


def read_atlas(path: StrPath, manifest: Manifest | None = None) -> AtlasTable:
    """An atlas of U shares, of methylation levels, or of counts, which become levels."""
    table = Table(path)
    layout = layout_of(table, references=True)
    if layout and (layout.places.chrom is None or any(len(columns) > 1 for columns in layout.samples.values())):
        return _of_matrix(read_matrix(path, manifest, references=True))
    classes = atlas_values.classes_of(table)
    if len(classes) > MAX_CLASSES:
        raise MethylumeError(f"{table.path} has {len(classes):,} cell types, and the limit is {MAX_CLASSES}.")
    rows = table.read(min(MAX_REGIONS, MAX_REGION_CLASSES // len(classes)))
    regions, values = _regions(table, rows, "auto"), atlas_values.values_of(rows, classes)
    target, methylated = regions.targets_in(list(classes)), atlas_values.m_rows(rows)
    kept = atlas_values.one_row_a_marker(regions, values, target, methylated)
    regions, values, target, methylated = regions.take(kept), values[kept], target[kept], methylated[kept]
    measure = atlas_values.measure_of(rows, values, target, methylated)
    return AtlasTable(
        regions, tuple(classes), values, methylated, measure, atlas_values.min_cpgs(table.path, regions, values)
    )


def _of_matrix(matrix: Matrix) -> AtlasTable:
    """One of counts or of probes."""
    classes, calls = len(matrix.names), None if matrix.total is None else matrix.total.T
    if not 2 <= classes <= MAX_CLASSES or classes * len(matrix.rows) > MAX_REGION_CLASSES:
        raise MethylumeError(
            f"{matrix.path} has {classes:,} cell types in {len(matrix.rows):,} rows. An atlas may have 2 to "
            f"{MAX_CLASSES}, and {MAX_REGION_CLASSES:,} values. `methylume train` picks markers from larger tables."
        )
    levels = matrix.methylated.T.astype(float) if calls is None else ratio(matrix.methylated.T, calls)
    for label in np.array(matrix.names)[np.isnan(levels).all(axis=0)]:
        raise MethylumeError(f"{matrix.path} has no value in its column '{label}'. Remove that column.")
    return AtlasTable(matrix.rows, matrix.names, levels, np.zeros(len(levels), bool), "levels", calls=calls)
