"""Promoters, from genes in BED, GTF or GFF3."""

import numpy as np
import pandas as pd

from methylume.errors import MethylumeError
from methylume.formats.region_table import MAX_REGIONS, read_regions
from methylume.formats.rows import Rows
from methylume.formats.table import Table, is_number
from methylume.genome.regions import Regions
from methylume.options import StrPath

FLANK = 1000
_REVERSE = ("-", "−")
_STRANDS = ("+", ".", "?", *_REVERSE)


def read_promoters(path: StrPath) -> Regions:
    """The bases within 1 kb of each gene's start. Regions without a strand are promoters as they stand."""
    table = Table(path)
    row = table.head[0]
    if len(row) >= 9 and row[6] in _STRANDS and all(map(is_number, row[3:5])) and not is_number(row[2]):
        genes = _annotated(table)
    else:
        genes, rows = read_regions(path).table, table.read(MAX_REGIONS)
        strand = table.find("strand") if table.header else 5 if table.width > 5 else None
        if not table.header and table.width > 3:
            genes = genes.assign(name=rows.text(3).to_pandas())
        elif (column := table.find("genename", "gene", "symbol")) is not None:
            genes = genes.assign(name=rows.text(column).to_pandas())
        if strand is None or rows.among(strand, ".").all():
            return Regions(genes.filter(["chrom", "start", "end", "name"]))
        genes = genes.assign(reverse=_reverse(rows, strand))
    first = genes["start"].mask(genes["reverse"], genes["end"] - 1)
    promoters = genes.assign(start=(first - FLANK).clip(lower=0), end=first + FLANK + 1)
    return Regions(promoters.filter(["chrom", "start", "end", "name"]).drop_duplicates(ignore_index=True))


def _reverse(rows: Rows, column: int) -> np.ndarray:
    rows.require(rows.among(column, *_STRANDS), column, "is not a strand")
    return rows.among(column, *_REVERSE)


def _annotated(table: Table) -> pd.DataFrame:
    """The genes, or in a file that lists none, the transcripts."""
    parts = []
    for rows in table.batches():
        rows = rows.where(rows.among(2, "gene", "transcript", "mrna"))
        attributes, name = rows.text(8).to_pandas(), pd.Series(index=range(len(rows)), dtype=str)
        for key in ("gene_name", "Name", "gene_id", "ID"):
            name = name.fillna(attributes.str.extract(rf'\b{key}[ =]"?([^";]+)')[0])
        genes = {"chrom": rows.text(0).to_pandas(), "start": rows.integers(3, low=1) - 1, "end": rows.integers(4)}
        kinds = {"reverse": _reverse(rows, 6), "gene": rows.among(2, "gene")}
        parts.append(pd.DataFrame(genes | kinds | {"name": name.fillna("")}))
    if (found := pd.concat(parts, ignore_index=True)).empty:
        raise MethylumeError(f"{table.path} has no row of the type gene, transcript or mRNA.")
    return found[found["gene"]] if found["gene"].any() else found
