"""Tables of results."""

import csv
import json
import re
from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from isal import igzip
lazy from pyarrow import parquet

from methylume.formats import files
from methylume.options import StrPath
from methylume.parallel import ordered_map

_ROWS_AT_ONCE = 100_000
_BREAKS = r"[\t\r\n]"
_FORMULA = '[=+@"-].'


def write_table(parts: Iterable[pd.DataFrame], path: StrPath, header: bool = True, threads: int = 1) -> None:
    """Write Parquet, or tab-separated text with or without gzip, as the name's ending says."""
    tables = (pa.Table.from_pandas(part, preserve_index=False) for part in parts)
    with files.new_file(path) as temporary:
        if temporary.suffix.lower() == ".parquet":
            first = next(tables)
            with parquet.ParquetWriter(temporary, first.schema, compression="zstd") as writer:
                for table in chain([first], tables):
                    writer.write_table(table)
            return
        with igzip.open(temporary, "wb") if temporary.suffix.lower() == ".gz" else temporary.open("wb") as file:
            for table in tables:
                if header:
                    file.write(("\t".join(_as_text(pa.array(table.column_names)).to_pylist()) + "\n").encode())
                    header = False
                for text in ordered_map(tab_separated, table.combine_chunks().to_batches(_ROWS_AT_ONCE), threads):
                    file.write(text)


def tab_separated(batch: pa.RecordBatch) -> bytes:
    cells = [_as_text(column).cast(pa.large_string()).fill_null("") for column in batch.columns]
    tab, newline, nothing = (pa.scalar(text, pa.large_string()) for text in ("\t", "\n", ""))
    lines = pc.binary_join_element_wise(pc.binary_join_element_wise(*cells, tab), nothing, newline)
    return lines.buffers()[2][: pc.sum(pc.binary_length(lines)).as_py() or 0] if len(lines) else b""


def _as_text(column: pa.Array) -> pa.Array:
    """Numbers at single precision, and text that a spreadsheet or a TSV reader takes for nothing but text."""
    if pa.types.is_dictionary(column.type):
        return _as_text(column.dictionary).take(column.indices)
    if pa.types.is_floating(column.type):
        short = column.cast(pa.float32(), safe=False)
        vanished = pc.and_(pc.less(pc.abs(short), 1e-37), pc.not_equal(column, 0))  # such as a very small p-value
        return (
            pc.if_else(vanished, column.cast(pa.string()), short.cast(pa.string()))
            if pc.any(vanished).as_py()
            else short
        )
    if not (pa.types.is_string(column.type) or pa.types.is_large_string(column.type)):
        return column
    if not pc.any(pc.match_substring_regex(column, f"^{_FORMULA}|{_BREAKS}")).as_py():
        return column
    return pc.replace_substring_regex(pc.replace_substring_regex(column, _BREAKS, " "), f"^({_FORMULA})", r"'\1")


def one_line(text: str) -> str:
    """As a table holds it."""
    return re.sub(_BREAKS, " ", text)


def cell(text: str) -> bytes:
    """As a table's file has it."""
    return str(_as_text(pa.array([text]))[0].as_py()).encode()


def read_table(path: Path, text: Sequence[str]) -> pd.DataFrame:
    """A table that `write_table` wrote, with its `text` columns as they were given."""
    table = pd.read_csv(
        path, sep="\t", dtype=dict.fromkeys(text, str), keep_default_na=False, na_values=[""], quoting=csv.QUOTE_NONE
    )
    return table.assign(**{name: table[name].str.replace(f"^'({_FORMULA})", r"\1", regex=True) for name in text})


def write_json(content: Any, path: Path, indent: int | None = 2) -> None:
    path.write_text(json.dumps(content, indent=indent, ensure_ascii=False) + "\n", encoding="utf-8")
