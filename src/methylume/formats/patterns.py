"""Calls written as strings, one symbol a site: pat, epiread and MethylBERT tables."""

import numpy as np

from methylume.formats.rows import Rows
from methylume.genome import ragged

_UNKNOWN, _ILLEGAL = 2, 3


class Patterns:
    """A column of patterns, decoded."""

    def __init__(self, rows: Rows, column: int, unmethylated: str, methylated: str, unknown: str) -> None:
        meaning = np.full(256, _ILLEGAL, dtype=np.uint8)
        for state, symbols in enumerate((unmethylated, methylated, unknown)):
            meaning[list((symbols + symbols.lower()).encode())] = state
        text, self.bounds = ragged.bytes_of(rows.text(column))
        states = meaning[text]
        if (illegal := states == _ILLEGAL).any():
            symbols = " ".join(unmethylated + methylated + unknown)
            rows.require(ragged.row_sums(illegal, self.bounds) == 0, column, f"has a symbol other than {symbols}")
        self.called = np.flatnonzero(states != _UNKNOWN)
        """Where each call is among all symbols."""
        self.calls = states[self.called]
        self.offsets = ragged.offsets_of(states != _UNKNOWN)[self.bounds]

    def counted_from(self, first: np.ndarray) -> np.ndarray:
        """Each call's position, where a row's symbols lie at consecutive positions from its `first`."""
        return np.repeat(first - self.bounds[:-1], np.diff(self.offsets)) + self.called
