"""A table's cells, and their conversion to numbers as tools and people write them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from methylume.errors import MethylumeError
from methylume.genome.contigs import MAX_POSITION

MISSING = ("", "na", "nan", "n/a", "#n/a", "null", ".", "-")


def plain(name: str) -> str:
    """A column's name without its case and punctuation."""
    return re.sub(r"[\W_]", "", name).lower()


def find_column(header: Sequence[str], names: Sequence[str]) -> int | None:
    """The column with the first of the plain `names` that the header has."""
    titles = [plain(title) for title in header]
    return next((titles.index(name) for name in names if name in titles), None)


@dataclass(frozen=True)
class Rows:
    """Some rows of a table, as text. Conversions name the line of whatever they cannot convert."""

    path: Path
    header: list[str]
    columns: list[pa.Array]
    lines: np.ndarray

    def __len__(self) -> int:
        return len(self.lines)

    def error(self, row: int, problem: str) -> MethylumeError:
        line = f", line {self.lines[row]}" if self.lines[row] else ""
        return MethylumeError(f"{self.path}{line}: {problem}")

    def require(self, good: np.ndarray, column: int, problem: str) -> None:
        """Raise at the first row that is not `good`, quoting its `column`."""
        if not good.all():
            row = int(np.argmin(good))
            value = self.columns[column][row].as_py()[:60]
            title = f"'{self.header[column]}'" if column < len(self.header) else column + 1
            raise self.error(row, f"'{value}' in column {title} {problem}.")

    def find(self, *names: str) -> int | None:
        return find_column(self.header, names)

    def column(self, *names: str) -> int:
        if (column := self.find(*names)) is None:
            raise MethylumeError(
                f"{self.path} has no column '{names[0]}'. It has: {', '.join(self.header) or 'no header'}."
            )
        return column

    def where(self, kept: np.ndarray) -> "Rows":
        return replace(self, columns=[column.filter(kept) for column in self.columns], lines=self.lines[kept])

    def text(self, column: int) -> pa.Array:
        return pc.utf8_trim_whitespace(self.columns[column])

    def codes(self, column: int) -> tuple[np.ndarray, list[str]]:
        """For a column of few values: each row's index into them, and the values."""
        encoded = self.text(column).dictionary_encode()
        return encoded.indices.to_numpy(), encoded.dictionary.to_pylist()

    def contigs(self, column: int) -> tuple[np.ndarray, list[str]]:
        codes, names = self.codes(column)
        self.require(np.array([bool(name) for name in names], dtype=bool)[codes], column, "is not a contig's name")
        return codes, names

    def among(self, column: int, *values: str) -> np.ndarray:
        """Which rows hold one of the lower-case `values`, in any case."""
        codes, found = self.codes(column)
        return np.array([value.lower() in values for value in found], dtype=bool)[codes]

    def numbers(self, column: int) -> np.ndarray:
        """Floats, with NaN for missing values."""
        try:
            return self.columns[column].cast(pa.float64()).to_numpy()
        except pa.ArrowInvalid:
            return self._typed_numbers(column, self.text(column).to_pandas().str.replace(",", "."))

    def _typed_numbers(self, column: int, text: pd.Series) -> np.ndarray:
        values = pd.to_numeric(text.str.rstrip("% \u00a0"), errors="coerce").to_numpy(dtype=float)
        self.require(~np.isnan(values) | text.str.lower().isin(MISSING).to_numpy(), column, "is not a number")
        return values

    def integers(self, column: int, low: int = 0, high: int = MAX_POSITION) -> np.ndarray:
        try:
            values = self.columns[column].cast(pa.int64()).to_numpy()
        except pa.ArrowInvalid:
            values = self._typed_integers(column)
        self.require((values >= low) & (values <= high), column, f"is not between {low} and {high:,}")
        return values.astype(np.int64, copy=False)

    def _typed_integers(self, column: int) -> np.ndarray:
        text = self.text(column).to_pandas()
        scientific = text.str.fullmatch(r"\d[.,]\d+E\+\d\d").to_numpy()
        rounded = scientific.copy()
        rounded[scientific] = text[scientific].str.len() - len("1.E+00") < text[scientific].str[-2:].astype(int)
        self.require(~rounded, column, "has lost digits in a spreadsheet; format the column as whole numbers")
        unclear = text.str.fullmatch(r"[1-9]\d{0,2}[.,]000").to_numpy()
        if unclear.any() and text.str.fullmatch(r"\d+[.,]000").all():
            self.require(~unclear, column, "could have decimals or thousands; save it without the separator")
        text = text.str.replace(r"^(.+\D\d{3})[.,]0{1,2}$", r"\1", regex=True)
        grouped = text.str.fullmatch("[1-9]\\d{0,2}([.,' \u00a0\u202f]\\d{3})+")
        values = self._typed_numbers(
            column, text.str.replace(",", ".").mask(grouped, text.str.replace(r"\D", "", regex=True))
        )
        self.require(values == np.round(values), column, "is not a whole number")
        return values
