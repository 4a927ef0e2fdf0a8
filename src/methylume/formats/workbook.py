"""Excel workbooks, as the tab-separated text that their table would be."""

import csv
import datetime
import io
import warnings
import zipfile
from collections.abc import Collection
from pathlib import Path
from typing import Any

lazy import openpyxl

from methylume.errors import MethylumeError
from methylume.formats.rows import plain

MAGIC = b"PK\3\4"
MAX_BYTES = 200_000_000


def is_workbook(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(MAGIC)) == MAGIC


def as_text(path: Path, header_words: Collection[str]) -> bytes:
    """Of the one visible worksheet that has one of the `header_words`, or else of the only one that has anything."""
    try:
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            if sum(member.file_size for member in zipfile.ZipFile(file).infolist()) > MAX_BYTES:
                raise MethylumeError(f"{path} unpacks to over {MAX_BYTES // 10**6} MB. Save its table as text.")
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
            sheets = {sheet.title: _cells(sheet) for sheet in book.worksheets if sheet.sheet_state == "visible"}
    except (zipfile.BadZipFile, OSError, KeyError, ValueError, TypeError, SyntaxError) as error:
        raise MethylumeError(f"{path} is a zip archive, but not a whole .xlsx workbook. Save it again.") from error
    filled = {title: rows for title, rows in sheets.items() if any(map(any, rows))}
    headed = {
        title: rows
        for title, rows in filled.items()
        if any(plain(cell) in header_words for row in rows[:60] for cell in row)
    }
    if len(tables := headed or filled) > 1:
        raise MethylumeError(
            f"{path} has tables on the worksheets {', '.join(map(repr, tables))}. Save the one that is meant by itself."
        )
    text = io.StringIO()
    csv.writer(text, delimiter="\t", lineterminator="\n").writerows(next(iter(tables.values()), []))
    return text.getvalue().encode()


def _cells(sheet: Any) -> list[list[str]]:
    sheet.reset_dimensions()  # some programs state wrong ones
    return [[_as_typed(value) for value in row] for row in sheet.iter_rows(values_only=True)]


def _as_typed(value: object) -> str:
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    return "" if value is None else " ".join(str(value).replace("\t", " ").splitlines())
