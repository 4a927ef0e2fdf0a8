"""Illumina's probes, and the manifests that place them on a genome."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from methylume.errors import MethylumeError
from methylume.formats.rows import MISSING, TEXT, plain
from methylume.formats.table import Table
from methylume.genome.regions import Regions
from methylume.options import StrPath

MAX_PROBES = 2_000_000
_PROBE = r"(?i)^(cg\d{8})(?:_\w+)?$"
"""EPIC v2 adds the design to the name, as in cg25324105_BC11."""
_OTHER_PROBE = re.compile(r"(?i)ch\.\w+\.\w+|rs\d+(_\w+)?|nv-.*")
_CONTIGS = ("chr", "chrom", "chromosome", "seqnames", "cpgchr", "cpgchrm")
_POSITIONS = {"mapinfo": 1, "pos": 1, "position": 1, "cpgposition": 1, "cpgbeg": 0, "start": 0, "chromstart": 0}
"""Each title, and what it numbers a contig's first base."""


def probe_column(table: Table) -> int | None:
    """The first column that names probes."""
    for column in range(table.width):
        cells = [cell for row in table.head for cell in row[column : column + 1]]
        if 2 * sum(bool(re.match(_PROBE, cell) or _OTHER_PROBE.fullmatch(cell)) for cell in cells) > len(table.head):
            return column
    return None


def probe_names(cells: pd.Series) -> pd.Series:
    """Missing for what is no CpG's probe."""
    return cells.str.lower().str.replace(r"_\w+$", "", regex=True).where(cells.str.match(_PROBE))


@dataclass(frozen=True, eq=False)
class Manifest:
    path: Path
    places: pd.DataFrame
    """`chrom` and `start` by probe."""

    @classmethod
    def of(cls, path: StrPath | None) -> Manifest | None:
        if path is None:
            return None
        table = Table(path, frozenset({*_CONTIGS, *_POSITIONS}))
        probe, chrom, position = probe_column(table), table.find(*_CONTIGS), table.find(*_POSITIONS)
        if probe is None or chrom is None or position is None:
            raise MethylumeError(
                f"{table.path} is not a manifest. It needs a column of probes such as cg08169020, and a header with "
                "'chr' and 'pos' (or Illumina's CHR and MAPINFO)."
            )
        rows = table.read(MAX_PROBES, dict.fromkeys({probe, chrom, position}, TEXT))
        names = probe_names(rows.text(probe).to_pandas())
        kept = names.notna().to_numpy() & ~rows.among(chrom, "0", "chr0", "*", *MISSING)
        rows, title = rows.where(kept), plain(table.header[position])
        origin = 1 if table.find("seqnames") is not None else _POSITIONS[title]
        places = {"chrom": rows.text(chrom).to_pylist(), "start": rows.integers(position, low=origin) - origin}
        frame = pd.DataFrame(places, pd.Index(names[kept]))
        return cls(Path(path), frame[~frame.index.duplicated()])

    def place(self, regions: Regions) -> Regions:
        """Probes that it has become their CpG. Other regions stay as they are."""
        if not regions.of_probes:
            return regions
        row, table = self.places.index.get_indexer(regions.table["probe"]), regions.table
        if not (row >= 0).any():
            raise MethylumeError(f"the manifest has none of the {len(regions):,} probes, such as {regions.names[0]}.")
        chrom, start = (self.places[name].to_numpy()[row] for name in ("chrom", "start"))
        found = {"chrom": chrom, "start": start, "end": start + 2}
        return Regions(table.assign(**{name: np.where(row >= 0, new, table[name]) for name, new in found.items()}))
