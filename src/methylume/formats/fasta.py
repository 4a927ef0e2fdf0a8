"""Reference genomes."""

import re
import threading
from functools import cached_property, lru_cache, partial
from itertools import starmap
from pathlib import Path

import numpy as np
import pysam

from methylume.errors import MethylumeError, WrongGenomeError
from methylume.formats import bgzf, files, index, words
from methylume.genome import contigs
from methylume.genome.reads import Bases
from methylume.genome.regions import Regions
from methylume.jit import kernel
from methylume.options import StrPath
from methylume.progress import log

A, C, G, T, N = b"ACGTN"
_STORED_MARGIN = 500
_MAX_STORED_BASES = 50_000_000
_CONTIGS_CHECKED = 100
_FETCH_GAP = 2000
"""Reading this many bases takes about as long as asking for another stretch."""


class Genome:
    """A FASTA: plain, gzipped or bgzipped, in any case, with or without an index. Safe to share between threads."""

    def __init__(self, path: StrPath) -> None:
        self.path = files.existing(path)
        with files.unzipped(self.path) as file:
            if not file.read(1000).lstrip().startswith(b">"):
                raise MethylumeError(f"{self.path} is not a FASTA file: it does not start with '>'.")
        pysam.set_verbosity(0)
        self.indexed_path = self._indexed()
        try:
            self._fasta = pysam.FastaFile(str(self.indexed_path))
        except (OSError, ValueError) as error:
            raise MethylumeError(
                f"{self.path} cannot be indexed. It is truncated, or its lines differ in length; `seqkit seq` "
                "mends that."
            ) from error
        self.lengths = dict(zip(self._fasta.references, self._fasta.lengths))
        self.contigs = tuple(self.lengths)
        self._lock = threading.Lock()
        self._whole: dict[int, np.ndarray] = {}
        self.cpgs = lru_cache(maxsize=None)(self.find_cpgs)

    @classmethod
    def of(cls, reference: StrPath | Genome | None) -> Genome | None:
        return reference if reference is None or isinstance(reference, Genome) else cls(reference)

    def _indexed(self) -> Path:
        """A name under which htslib finds an index or can write one. The user's folder is never written to."""
        bgzipped = files.is_bgzf(self.path)
        seekable = not files.is_plain_gzip(self.path)
        if seekable and (indexed := index.first_fitting(self.path, (".fai",), partial(_indexed_by, bgzipped=bgzipped))):
            return indexed
        if self.path.stat().st_size > 1e8:
            log.info("%s has no index, so one is made for this run. `samtools faidx` saves that time.", self.path)
        if not seekable:
            return files.unzipped_copy(self.path, self)
        (stand_in := files.scratch_file(self, "reference.fa")).symlink_to(self.path.resolve())
        return stand_in

    def fetch(self, contig: int, start: int, end: int) -> np.ndarray:
        """Upper-case bases as bytes, with N beyond either end of the contig."""
        bases = np.full(end - start, N, dtype=np.uint8)
        name = self.contigs[contig]
        first, stop = max(start, 0), min(end, self.lengths[name])
        if stop > first:
            try:
                with self._lock:
                    text = self._fasta.fetch(name, first, stop)
                np.bitwise_and(np.frombuffer(text.encode(), np.uint8), 0xDF, out=bases[first - start : stop - start])
            except (OSError, ValueError) as error:
                raise MethylumeError(f"{self.path} is truncated, or its index is of another file.") from error
        return bases

    def around(self, contig: np.ndarray, start: np.ndarray, end: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Bases that cover each interval and one more on either side, and where each interval starts in them.

        Intervals on the contig -1 are passed over.
        """
        rows = np.flatnonzero(contig >= 0)
        firsts = contigs.pack(contig, start).take(rows)
        if descents := np.count_nonzero(firsts[1:] < firsts[:-1]):
            rows = rows[np.argsort(firsts, kind="stable")]
        stretches, at = _stretches(rows, *(np.ascontiguousarray(column, np.int32) for column in (contig, start, end)))
        # An unsorted file asks for thousands of places in every batch, which only memory serves fast enough.
        fetch = self._from_memory if len(stretches) > 1000 and descents > 0.1 * len(rows) else self.fetch
        return np.concatenate([np.zeros(0, np.uint8), *starmap(fetch, stretches.tolist())]), at

    def context(self, contig: np.ndarray, position: np.ndarray) -> np.ndarray:
        """[3, places]: the bases before, at and after each place. They are N where the contig is -1."""
        found = np.full((3, len(contig)), N, dtype=np.uint8)
        present = np.flatnonzero(contig >= 0)
        for rows in np.array_split(present, 1 + len(present) // 200_000):
            bases, at = self.around(contig[rows], position[rows], position[rows] + 1)
            found[:, rows] = bases[at - 1], bases[at], bases[at + 1]
        return found

    def _from_memory(self, contig: int, start: int, end: int) -> np.ndarray:
        length = self.lengths[self.contigs[contig]]
        if start < 0 or end > length:
            return self.fetch(contig, start, end)
        if contig not in self._whole:
            self._whole[contig] = self.fetch(contig, 0, length)
        return self._whole[contig][start:end]

    def find_cpgs(self, contig: int, start: int = 0, end: int = contigs.MAX_POSITION) -> np.ndarray:
        """The position of every CpG on a contig, or a part of it. `cpgs` remembers them."""
        step, end = 1 << 20, min(end, self.lengths[self.contigs[contig]])
        found = [
            first + cpgs_in(self.fetch(contig, first, min(first + step, end) + 1)) for first in range(start, end, step)
        ]
        return np.concatenate([np.zeros(0, np.int32), *found], dtype=np.int32)

    @cached_property
    def numbering(self) -> dict[int, int]:
        """The number that wgbstools gives to each main contig's first CpG, in its order of contigs."""
        main = {
            contig: int(name) if name.isdecimal() else 10**9 + "XYM".index(name)
            for contig, name in enumerate(map(contigs.canonical, self.contigs))
            if re.fullmatch(r"\d+|[XYM]", name)
        }
        numbers, following = {}, 1
        for contig in sorted(main, key=main.__getitem__):
            numbers[contig] = following
            following += len(self.cpgs(contig))
        return numbers

    def numbered(self, regions: Regions) -> Regions:
        """The regions with the CpG numbers of this genome. Those that have other numbers already are refused."""
        contig, (start, end) = regions.contig_in(self.contigs), regions.bounds("bp")
        numbers = np.zeros((2, len(regions)), dtype=np.int64)
        for numbered, first in self.numbering.items():
            here = contig == numbered
            numbers[:, here] = first + np.searchsorted(self.cpgs(numbered), [start[here], end[here]])
        if regions.numbered:
            # A marker that was only widened by hand does not have both of its ends moved alike.
            shift = numbers - regions.bounds("cpg")
            if (moved := (numbers[0] > 0) & (shift[0] == shift[1]) & (shift[0] != 0)).any():
                row = int(np.argmax(moved))
                raise WrongGenomeError(
                    f"{self.path} numbers its CpGs otherwise than the markers do: {regions.names.iloc[row]} has the "
                    f"startCpG {numbers[0, row] - shift[0, row]:,}, and in the FASTA it would be {numbers[0, row]:,}. "
                    "A masked base or a missing contig makes it another genome to a pat file. Give the very FASTA "
                    "that the pat file was numbered on, or leave --reference out."
                )
        return Regions(regions.table.assign(start_cpg=numbers[0], end_cpg=numbers[1]))

    def check_markers(self, regions: Regions, owner: str) -> None:
        """Refuse numbered regions that hold another number of CpGs in this genome than they say."""
        if not regions.numbered:
            return
        contig, (start, end), (first, stop) = (
            regions.contig_in(self.contigs),
            regions.bounds("bp"),
            regions.bounds("cpg"),
        )
        agree = []
        for row in np.flatnonzero(contig >= 0)[:: 1 + len(regions) // 500]:
            bases = self.fetch(int(contig[row]), int(start[row]), int(end[row]) + 1)
            if N not in bases:
                agree.append(len(cpgs_in(bases)) == stop[row] - first[row])
        if agree and np.mean(agree) < 0.8:
            raise WrongGenomeError(
                f"{owner} and {self.path} are of different genomes: {1 - np.mean(agree):.0%} of the markers do not "
                "hold endCpG − startCpG CpGs in the FASTA. Use markers and reads of one genome."
            )

    def bases(self, regions: Regions) -> list[Bases]:
        """The sequence in and around the regions, unless they are a large part of a genome."""
        windows = list(regions.windows(self.contigs, "bp", _STORED_MARGIN))
        if sum(end - start for _, start, end in windows) > _MAX_STORED_BASES:
            return []
        return [
            Bases(self.contigs[contig], start, self.fetch(contig, start, end).tobytes().decode().rstrip("N"))
            for contig, start, end in windows
        ]


@kernel
def _stretches(
    rows: np.ndarray, contig: np.ndarray, start: np.ndarray, end: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The contig, start and end of stretches that hold the sorted `rows`, and where each row starts in them all."""
    stretches, at = np.empty((len(rows), 3), dtype=np.int64), np.zeros(len(contig), dtype=np.int64)
    size = bases = 0
    on, first, stop = -1, 0, 0
    for row in rows:
        if contig[row] != on or start[row] > stop + _FETCH_GAP:
            size, bases = size + 1, bases + stop - first
            on, first, stop = contig[row], start[row] - 1, start[row]
        stop, at[row] = max(stop, end[row] + 1), bases + start[row] - first
        stretches[size - 1, 0], stretches[size - 1, 1], stretches[size - 1, 2] = on, first, stop
    return stretches[:size], at


def _indexed_by(fai: Path, bgzipped: bool) -> Path | None:
    """The FASTA beside `fai`, if its contigs start and end where that says. Editing a header moves all later ones."""
    fasta, entries = fai.with_suffix(""), [line.split(b"\t") for line in fai.read_bytes().splitlines()]
    if bgzipped:  # where each block starts, in the file and in its content
        blocks = np.append([0, 0], np.fromfile(f"{fasta}.gzi", "<i8")[1:]).reshape(-1, 2)

    with fasta.open("rb") as file:

        def read(offset: int, size: int) -> bytes:
            if not bgzipped:
                file.seek(offset)
                return file.read(size)
            block, begins = blocks[np.searchsorted(blocks[:, 1], offset, side="right") - 1].tolist()
            return bgzf.read(file, (block << 16) + offset - begins, size)

        for row in {*range(0, len(entries), 1 + len(entries) // _CONTIGS_CHECKED), len(entries) - 1}:
            name, (length, offset, bases, width) = entries[row][0], map(int, entries[row][1:5])
            before = read(max(offset - 4096, 0), min(offset, 4096))
            if not before.endswith(b"\n") or before[:-1].rpartition(b"\n")[2].split()[:1] != [b">" + name]:
                return None
            last = offset + (length - 1) // max(bases, 1) * width + (length - 1) % max(bases, 1)
            following = rb"\Z" if row == len(entries) - 1 else b">"
            if length and not re.match(rb"[^\s>]\s*" + following, read(last, 256)):
                return None
    return fasta


@kernel
def cpgs_in(bases: np.ndarray) -> np.ndarray:
    found, size = np.empty(len(bases) // 2, dtype=np.int32), 0
    for at in range(0, len(bases), words.BLOCK):
        marks = words.equal(words.block_at(bases, at), C) & words.equal(words.block_at(bases, at + 1), G)
        while marks:
            found[size], size, marks = at + words.lowest(marks), size + 1, marks & (marks - 1)
    return found[:size]
