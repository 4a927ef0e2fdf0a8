"""The index beside a BAM, a CRAM or a tabix table, and whether it is that file's.

htslib trusts any index, and one of an earlier file loses reads without a word. Files' times cannot tell, since copying
changes them. So an index is used only if the file's records start and end where it says.
"""

import struct
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from methylume.errors import MethylumeError
from methylume.formats import bgzf, files
from methylume.genome import ragged
from methylume.jit import kernel
from methylume.progress import log

OF_ALIGNMENTS = (".csi", ".bai", ".crai")
ENDINGS = (*OF_ALIGNMENTS, ".tbi", ".fai", ".gzi")
_MAX_SIZE = 1 << 30
_CONTIGS_CHECKED = 30
_CRAM_SLACK = 150
"""Bytes that a container's header and the closing container may take. One more container with reads takes more."""


def beside(path: Path, ending: str) -> list[Path]:
    """The files that could be an index of `path`: beside it and, if it is a link, beside what it points to."""
    names = []
    for file in (path.absolute(), path.resolve()) if path.is_symlink() else (path.absolute(),):
        names.append(Path(f"{file}{ending}"))
        if file.suffix in (".bam", ".cram"):
            names.append(file.with_suffix(ending))
    return [name for name in dict.fromkeys(names) if files.is_file(name)]


def first_fitting[Found](path: Path, endings: tuple[str, ...], fitted: Callable[[Path], Found | None]) -> Found | None:
    """What `fitted` makes of the first index that it takes for the file's. A damaged one is no worse than none."""
    candidates = [index for ending in endings for index in beside(path, ending)]
    for index in candidates:
        try:
            if (found := fitted(index)) is not None:
                return found
        except (MethylumeError, OSError, ValueError, IndexError, OverflowError, *bgzf.DAMAGE):
            continue
    if candidates:
        log.warning("%s is not the index of %s as it now is, so it is not used. Index it again.", candidates[0], path)
    return None


class Chunks(NamedTuple):
    """What a BAI, CSI or TBI index lists: stretches of the file, each with the positions that its records lie in."""

    names: list[str]
    """Of a table's contigs. A BAM's are in its header."""
    contig: np.ndarray
    start: np.ndarray
    end: np.ndarray
    first: np.ndarray
    """A virtual offset, as is `stop`."""
    stop: np.ndarray

    @classmethod
    def read(cls, path: Path) -> Chunks:
        with files.unzipped(path) as file:
            data = file.read(_MAX_SIZE)
        magic, shift, depth, names = data[:4], 14, 5, b""
        if magic == b"CSI\1":
            shift, depth, size = struct.unpack_from("<3I", data, 4)
            names, at = data[44 : 16 + size], 20 + size
            (contigs,) = struct.unpack_from("<I", data, at - 4)
        elif magic == b"TBI\1":
            contigs, size = struct.unpack_from("<I24xI", data, 4)
            names, at = data[36 : 36 + size], 36 + size
        elif magic == b"BAI\1":
            (contigs,), at = struct.unpack_from("<I", data, 4), 8
        else:
            raise ValueError("not an index")
        words = np.frombuffer(data, "<u4", (len(data) - at) // 4, at).astype(np.int64)
        listed, whole = _list_chunks(words, contigs, magic == b"CSI\1")
        if not whole or shift + 3 * depth > 60:
            raise ValueError("the index is cut short")
        # Bins are numbered level by level, each level eight times as fine. A bin past the last holds statistics.
        level_starts = (8 ** np.arange(depth + 2) - 1) // 7
        contig, number, first, stop = listed[listed[:, 1] < level_starts[-1]].T
        level = np.searchsorted(level_starts, number, side="right") - 1
        width = 1 << (shift + 3 * (depth - level))
        start = (number - level_starts[level]) * width
        return cls(names.decode().split("\0")[:-1], contig, start, start + width, first, stop)

    def openings(self) -> list[tuple[int, int]]:
        """Some contigs, each with the offset of its first record."""
        runs = ragged.run_offsets(self.contig)[:-1]
        found = list(zip(self.contig[runs].tolist(), np.minimum.reduceat(self.first, runs).tolist()))
        return found[:: 1 + len(found) // _CONTIGS_CHECKED]


@kernel
def _list_chunks(words: np.ndarray, contigs: int, is_csi: bool) -> tuple[np.ndarray, bool]:
    """Each chunk's contig, bin and two offsets; and whether the index is whole."""
    listed = np.empty((len(words) // 4, 4), dtype=np.int64)
    at = size = 0
    for contig in range(contigs):
        if at >= len(words):
            return listed[:0], False
        at += 1
        for _ in range(words[at - 1]):
            number_at, at = at, at + (4 if is_csi else 2)
            if at > len(words) or at + 4 * words[at - 1] > len(words):
                return listed[:0], False
            for _ in range(words[at - 1]):
                listed[size, 0], listed[size, 1] = contig, words[number_at]
                listed[size, 2], listed[size, 3] = words[at] | words[at + 1] << 32, words[at + 2] | words[at + 3] << 32
                at, size = at + 4, size + 1
        if not is_csi:  # the linear index
            if at >= len(words):
                return listed[:0], False
            at += 1 + 2 * words[at]
    return listed[:size], at <= len(words)


def of_bam(path: Path, first_record: int) -> Path | None:
    def fitted(index: Path) -> Path | None:
        chunks = Chunks.read(index)
        with path.open("rb") as file:

            def contig_at(offset: int) -> int | None:
                record = bgzf.read(file, offset, 8)
                return struct.unpack("<4xi", record)[0] if record else None

            if not len(chunks.contig):
                return index if contig_at(first_record) in (None, -1) else None
            fits = (
                bgzf.read(file, int(chunks.first.min()), 64) == bgzf.read(file, first_record, 64)
                and all(contig_at(offset) == contig for contig, offset in chunks.openings())
                and _is_inside(path, last := int(chunks.stop.max()))
                and contig_at(last) in (None, -1)  # unplaced reads come last
            )
        return index if fits else None

    return first_fitting(path, (".csi", ".bai"), fitted)


def _is_inside(path: Path, offset: int) -> bool:
    return offset >> 16 <= path.stat().st_size


def of_cram(path: Path) -> Path | None:
    def fitted(index: Path) -> Path | None:
        with files.unzipped(index) as file:
            slices = [[int(cell) for cell in line.split()[3:6]] for line in file]
        container, offset, size = max(slices)
        with path.open("rb") as file:
            file.seek(container)
            (length,) = struct.unpack("<i", file.read(4))
        return index if length == offset + size and path.stat().st_size - container - length < _CRAM_SLACK else None

    return first_fitting(path, (".crai",), fitted)


def of_table(path: Path) -> Chunks | None:
    """For a table whose lines start with their contig."""

    def fitted(index: Path) -> Chunks | None:
        chunks = Chunks.read(index)
        with path.open("rb") as file:
            for contig, offset in chunks.openings():
                if bgzf.read(file, offset, len(name := f"{chunks.names[contig]}\t".encode())) != name:
                    return None
            last = int(chunks.stop.max())
            return chunks if _is_inside(path, last) and not bgzf.read(file, last, 1) else None

    return first_fitting(path, (".csi", ".tbi"), fitted)
