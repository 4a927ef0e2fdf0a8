"""A table's cells, and their conversion to numbers as tools and people write them."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from methylume.errors import MethylumeError
from methylume.genome.contigs import MAX_POSITION

MISSING = ("", "na", "nan", "n/a", "#n/a", "<na>", "null", ".", "-")
CONTIG_TITLES = ("chr", "chrom", "chromosome", "seqnames", "seqname", "contig")
START_TITLES = ("start", "chromstart", "begin")
END_TITLES = ("end", "chromend", "stop")

TEXT, WORD, INTEGER, REAL = pa.large_string(), pa.dictionary(pa.int32(), pa.string()), pa.int64(), pa.float64()
"""The types of a schema. A `WORD` is text of few values."""
Schema = dict[int, pa.DataType]
"""The columns that a reader needs, by number."""
_THOUSANDS = r"^[1-9]\d{0,2}[.,]\d{3}$"
_DECIMALS_OR_THOUSANDS = "could have decimals or thousands; save it without the separator"


@lru_cache(1 << 16)  # a matrix has thousands of titles, and they are searched often
def plain(name: str) -> str:
    """A column's name without its case and punctuation."""
    return re.sub(r"[\W_]", "", name).lower()


def find_column(header: Sequence[str], names: Sequence[str]) -> int | None:
    """The column with the first of the plain `names` that the header has."""
    titles = [plain(title) for title in header]
    return next((titles.index(name) for name in names if name in titles), None)


@dataclass(frozen=True)
class Rows:
    """Some rows of a table, typed or as text. Conversions name the line of whatever they cannot convert."""

    path: Path | str
    header: list[str]
    columns: dict[int, pa.Array]
    lines: np.ndarray
    """0 where it is not known."""
    strict: bool = False
    """Whether a program wrote them, so that a number has one spelling."""

    def __len__(self) -> int:
        return len(self.lines)

    def error(self, row: int, problem: str) -> MethylumeError:
        unit = "line" if isinstance(self.path, Path) else "row"
        line = f", {unit} {self.lines[row]}" if self.lines[row] else ""
        return MethylumeError(f"{self.path}{line}: {problem}")

    def require(self, good: np.ndarray, column: int, problem: str) -> None:
        """Raise at the first row that is not `good`, quoting its `column`."""
        if not good.all():
            row = int(np.argmin(good))
            value = self.columns[column].slice(row, 1).cast(TEXT).fill_null("")[0].as_py()[:60]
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

    def where(self, kept: np.ndarray) -> Rows:
        if kept.all():
            return self
        columns = {number: column.filter(kept) for number, column in self.columns.items()}
        return replace(self, columns=columns, lines=self.lines[kept])

    def text(self, column: int) -> pa.Array:
        return pc.utf8_trim_whitespace(self.columns[column].cast(TEXT))

    def codes(self, column: int) -> tuple[np.ndarray, list[str]]:
        """For a column of few values: each row's index into them, and the values."""
        encoded = self.columns[column].dictionary_encode()
        trimmed = pc.utf8_trim_whitespace(encoded.dictionary).dictionary_encode()
        return trimmed.indices.to_numpy()[encoded.indices.to_numpy()], trimmed.dictionary.to_pylist()

    def contigs(self, column: int) -> tuple[np.ndarray, list[str]]:
        codes, names = self.codes(column)
        if any(unnamed := [name.lower() in MISSING for name in names]):
            self.require(~np.array(unnamed)[codes], column, "is not a contig's name")
        return codes, names

    def among(self, column: int, *values: str) -> np.ndarray:
        """Which rows hold one of the lower-case `values`, in any case."""
        codes, found = self.codes(column)
        return np.array([value.lower() in values for value in found], dtype=bool)[codes]

    def numbers(self, column: int) -> np.ndarray:
        """Floats, with NaN for missing values. A percent sign is passed over."""
        try:
            return self.columns[column].cast(REAL).to_numpy(zero_copy_only=False)
        except pa.ArrowInvalid:
            return self._typed_numbers(column, self.text(column).to_pandas().str.replace(",", "."))

    def percent_signs(self, column: int) -> np.ndarray:
        if self.columns[column].type != TEXT:
            return np.zeros(len(self), dtype=bool)
        return pc.ends_with(self.text(column), "%").to_numpy(zero_copy_only=False)

    def shares(self, column: int) -> np.ndarray:
        """As `numbers`, with 60% as 0.6."""
        return self.numbers(column) / np.where(self.percent_signs(column), 100, 1)

    def _typed_numbers(self, column: int, text: pd.Series) -> np.ndarray:
        values = pd.to_numeric(text.str.rstrip("% \u00a0"), errors="coerce").to_numpy(dtype=float)
        self.require(~np.isnan(values) | text.str.lower().isin(MISSING).to_numpy(), column, "is not a number")
        return values

    def integers(self, column: int, low: int = 0, high: int = MAX_POSITION) -> np.ndarray:
        """For what cannot have decimals, such as a coordinate, so that 1.500 is 1500."""
        try:
            values = self.columns[column].cast(INTEGER).to_numpy()
        except pa.ArrowInvalid:
            values = self._typed_integers(column)
        self.require((values >= low) & (values <= high), column, f"is not between {low} and {high:,}")
        return values.astype(np.int64, copy=False)

    def counts(self, column: int, high: int = MAX_POSITION) -> np.ndarray:
        """As `integers`. Some tools write fractional counts, so 1.500 may be either."""
        if self.columns[column].type == TEXT and not self.strict:
            self.require(~self._matching(column, _THOUSANDS), column, _DECIMALS_OR_THOUSANDS)
        return self.integers(column, high=high)

    def fractional_counts(self, column: int) -> np.ndarray:
        """As `numbers`, of a column of text. Other decimals in it show that 1.500 has decimals too."""
        with suppress(pa.ArrowInvalid):
            return self.columns[column].cast(INTEGER).to_numpy().astype(float)
        unclear = self._matching(column, _THOUSANDS)
        if not (self._matching(column, r"\d[.,]\d") & ~unclear).any():
            self.require(~unclear, column, _DECIMALS_OR_THOUSANDS)
        return self.numbers(column)

    def _matching(self, column: int, pattern: str) -> np.ndarray:
        return pc.match_substring_regex(self.text(column), pattern).to_numpy(zero_copy_only=False)

    def _typed_integers(self, column: int) -> np.ndarray:
        text = self.text(column).to_pandas()
        if self.strict:
            self.require(text.str.fullmatch(r"-?\d+(\.0)?").to_numpy(), column, "is not a whole number")
            return text.astype(float).to_numpy()
        scientific = text.str.fullmatch(r"\d[.,]\d+E\+\d\d").to_numpy()
        rounded = scientific.copy()
        rounded[scientific] = text[scientific].str.len() - len("1.E+00") < text[scientific].str[-2:].astype(int)
        self.require(~rounded, column, "has lost digits in a spreadsheet; format the column as whole numbers")
        unclear = text.str.fullmatch(r"[1-9]\d{0,2}[.,]000").to_numpy()
        if unclear.any() and text.str.fullmatch(r"\d+[.,]000").all():
            self.require(~unclear, column, _DECIMALS_OR_THOUSANDS)
        text = text.str.replace(r"^(.+\D\d{3})[.,]0{1,2}$", r"\1", regex=True)
        grouped = text.str.fullmatch("[1-9]\\d{0,2}([.,' \u00a0\u202f]\\d{3})+")
        values = self._typed_numbers(
            column, text.str.replace(",", ".").mask(grouped, text.str.replace(r"\D", "", regex=True))
        )
        self.require(values == np.round(values), column, "is not a whole number")
        return values
