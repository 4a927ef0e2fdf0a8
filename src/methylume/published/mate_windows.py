"""Mates as windows of bases and calls: the input of the networks that read sequence."""

from typing import NamedTuple

import numpy as np

from methylume.genome import bases, contigs, ragged
from methylume.genome.bases import RegionBases
from methylume.genome.pieces import Pieces
from methylume.jit import kernel

NO_CALL = 2
"""The state of every base that is not a called CpG. MethylBERT takes the states as its token types."""


class Cutting(NamedTuple):
    width: int
    min_calls: int = 1
    only_from: int | None = None
    """If set, a mate gives one window, from this base on. Otherwise a long mate is split into several."""
    flanks_yield: bool = False
    """Whether a mate that fits one window only without the base on either side goes without, and is not split."""


class Windows(NamedTuple):
    codes: np.ndarray
    """[windows, width]"""
    states: np.ndarray
    length: np.ndarray
    region: np.ndarray

    @classmethod
    def drawn(cls, genome: RegionBases, count: int, width: int, rng: np.random.Generator) -> Windows:
        """Around CpGs of the regions, each with its own level of methylation."""
        is_cpg = _is_cpg(genome.codes)
        middle = rng.choice(np.flatnonzero(is_cpg) if is_cpg.any() else len(genome.codes), count)
        region = np.searchsorted(genome.offsets, middle, "right") - 1
        start = np.maximum(middle - width // 2, genome.offsets[region])
        length = np.minimum(middle - width // 2 + width, genome.offsets[region + 1]) - start
        codes = _codes(genome, start, length, width)
        calls = rng.random(codes.shape) < rng.random((count, 1))
        return cls(codes, np.where(_is_cpg(codes), calls, NO_CALL), length, region)

    def with_gaps(self, rng: np.random.Generator) -> Windows:
        """With the bases unknown from some place to one end, in a quarter of the windows."""
        rows, width = self.codes.shape
        edge, from_start = rng.integers(width + 1, size=(rows, 1)), rng.random((rows, 1)) < 0.5
        hidden = ((np.arange(width) < edge) == from_start) & (rng.random((rows, 1)) < 0.25)
        return self._replace(codes=np.where(hidden, np.uint8(bases.UNKNOWN), self.codes))


class MateWindows:
    """The windows of each piece's mates, inside its region. Their contents are made batch by batch."""

    def __init__(self, pieces: Pieces, genome: RegionBases, cutting: Cutting) -> None:
        assert pieces.spans is not None
        self._pieces, self._genome, self._width = pieces, genome, cutting.width
        piece = np.repeat(np.arange(len(pieces.region)), 2)
        low, region = genome.start[pieces.region[piece]], pieces.region[piece]
        spans = pieces.spans.reshape(-1, 2).astype(np.int64)
        start = np.maximum(spans[:, 0] - 1, low)  # one base more, so that a CpG at the very edge has its 3-mer
        end = np.minimum(spans[:, 1] + 1, low + np.diff(genome.offsets)[region])
        if cutting.flanks_yield:
            excess = np.where(end - start <= cutting.width + 2, end - start - cutting.width, 0)
            start, end = start + (excess == 2), end - (excess > 0)
        if cutting.only_from is not None:
            start += cutting.only_from + 1
            end = np.minimum(end, start + cutting.width)
        inner = np.where(spans[:, 0] >= 0, np.maximum(end - start - 2, 0), 0)
        parts = -(-inner // (cutting.width - 2))
        offsets = ragged.offsets_of(parts)
        mate = ragged.rows_of(offsets)
        number = np.arange(len(mate)) - offsets[mate]
        first, stop = (start[mate] + inner[mate] * (number + step) // parts[mate] for step in (0, 1))
        sites = (ragged.rows_of(pieces.offsets) << 32) + pieces.positions
        calls = np.diff(np.searchsorted(sites, (piece[mate] << 32) + [first + 1, stop + 1]), axis=0)[0]
        kept = calls >= cutting.min_calls
        self.piece, self._start, self._length = piece[mate][kept], first[kept], (stop + 2 - first)[kept]

    def __len__(self) -> int:
        return len(self.piece)

    @property
    def place(self) -> np.ndarray:
        """Keys that sort by region, and then by start."""
        return contigs.pack(self._pieces.region[self.piece], self._start)

    def __getitem__(self, rows: np.ndarray) -> Windows:
        pieces, genome, piece = self._pieces, self._genome, self.piece[rows]
        region, start, length = pieces.region[piece], self._start[rows], self._length[rows]
        codes = _codes(genome, genome.offsets[region] + start - genome.start[region], length, self._width)
        states = _states(piece, start, length, pieces.offsets, pieces.positions, pieces.calls, self._width)
        return Windows(codes, states, length, region.astype(np.int64))


def _codes(genome: RegionBases, first: np.ndarray, length: np.ndarray, width: int) -> np.ndarray:
    steps = np.arange(width)
    codes = genome.codes.take(first[:, None] + steps, mode="clip")
    return np.where(steps < length[:, None], codes, bases.UNKNOWN).astype(np.uint8)


def _is_cpg(codes: np.ndarray) -> np.ndarray:
    following = np.roll(codes, -1, axis=-1)
    following[..., -1] = bases.UNKNOWN
    return (codes == bases.CODES[ord("C")]) & (following == bases.CODES[ord("G")])


@kernel
def _states(
    piece: np.ndarray,
    start: np.ndarray,
    length: np.ndarray,
    offsets: np.ndarray,
    positions: np.ndarray,
    calls: np.ndarray,
    width: int,
) -> np.ndarray:
    states = np.full((len(piece), width), NO_CALL, dtype=np.int64)
    for row in range(len(piece)):
        first, stop = offsets[piece[row]], offsets[piece[row] + 1]
        for call in range(first + np.searchsorted(positions[first:stop], start[row] + 1), stop):
            if positions[call] - start[row] >= length[row] - 1:
                break
            states[row, positions[call] - start[row]] = calls[call]
    return states
