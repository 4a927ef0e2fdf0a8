"""Alignments as runs of raw BAM records, which kernels read without a Python object for each.

pysam opens every file, reads headers and indexes, and decodes CRAM and SAM. A BAM's own blocks are inflated
directly, in parallel, because that is several times faster than asking pysam for each record's fields.
"""

import os
import re
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
import pysam

from methylume.errors import MethylumeError
from methylume.formats import bgzf, files, index
from methylume.formats.alignments.records import CONTIG_AT, START_AT, group_digest, int32_at
from methylume.formats.fasta import Genome
from methylume.genome.regions import Window
from methylume.jit import kernel
from methylume.parallel import ordered_map

MAX_RECORD = 1 << 26
_CHUNK = 1 << 22
_MAX_BLOCKS = 24


class Chunk(NamedTuple):
    data: np.ndarray
    offsets: np.ndarray
    """Where each record starts in `data`, and where the last ends."""
    blocks: Sequence[bytes] = ()
    """The file's compressed blocks, where they hold just these records."""


class _Block(NamedTuple):
    compressed: bytes
    content: bytearray


class AlignmentStream:
    def __init__(self, path: Path, reference: Genome | None, threads: int) -> None:
        self.path, self._reference, self._threads = path, reference, threads
        self._index: Path | None = None
        self._readable = self._safe_to_open()
        with self.opened() as file:
            try:
                self.lengths, header = dict(zip(file.references, file.lengths)), str(file.header)
            except UnicodeDecodeError as error:
                raise MethylumeError(f"the header of {path} is damaged, or is not UTF-8 text.") from error
            self.contigs = tuple(self.lengths)
            if len(self.contigs) < file.nreferences:
                raise MethylumeError(f"the header of {path} names a contig twice.")
            # pysam's own parser refuses the odd lines that some tools write.
            self.by_position = bool(re.search(r"^@HD\t.*\bSO:coordinate\b", header, re.MULTILINE))
            self._libraries = _libraries(header)
            self._first_record = file.tell() if file.is_bam and file.compression == "BGZF" else None
            if not self.contigs:
                raise self._without_contigs(file.is_sam)
            if file.is_cram:
                self._index = index.of_cram(path)
            elif self._first_record is not None and files.is_bgzf(path):
                self._index = index.of_bam(path, self._first_record)

    def _safe_to_open(self) -> Path:
        if files.is_plain_gzip(self.path):
            with files.unzipped(self.path) as file:
                if file.read(3) == b"BAM":  # pysam cannot open a BAM that it cannot seek in
                    return files.unzipped_copy(self.path, self)
        if not any(index.beside(self.path, ending) for ending in index.OF_ALIGNMENTS):
            return self.path.absolute()
        # htslib loads whatever index lies beside a file, and one that is cut short can crash it.
        with files.scratch_room():
            (link := files.scratch_file(self, "alignments")).symlink_to(self.path.absolute())
        return link

    def _without_contigs(self, is_sam: bool) -> MethylumeError:
        with files.unzipped(self.path) as file:
            placed = is_sam and re.search(rb"^[^@\t]+\t\d+\t[^*\t]", file.read(1 << 20), re.MULTILINE)
        if placed:
            return MethylumeError(
                f"{self.path} has aligned reads but no header that names their contigs (@SQ lines). Write it with "
                "`samtools view -h`, or add the header with `samtools view -h -t genome.fa.fai`."
            )
        return MethylumeError(
            f"{self.path} names no contigs in its header, so its reads are not aligned. Align them first."
        )

    def libraries(self, records: np.ndarray) -> np.ndarray:
        """A digest of each record's library. A read group that names none is one of its own."""
        library = records["group"].copy()
        if records["family_length"].any():  # nothing else needs it
            for group, digest in self._libraries.items():
                library[records["group"] == group] = digest
        return library

    @contextmanager
    def opened(self) -> Iterator[pysam.AlignmentFile]:
        pysam.set_verbosity(0)
        if "://" in os.environ.get("REF_PATH", ""):
            del os.environ["REF_PATH"]  # htslib would ask that server for a CRAM's reference
        fasta = str(self._reference.indexed_path) if self._reference else None
        try:
            file = pysam.AlignmentFile(
                str(self._readable),
                check_sq=False,
                reference_filename=fasta,
                index_filename=str(self._index) if self._index else None,
            )
        except (OSError, ValueError) as error:
            raise self.damaged() from error
        with file:
            yield file

    def damaged(self) -> MethylumeError:
        return MethylumeError(f"{self.path} is truncated or damaged. Copy it again.")

    def decoded(
        self, file: pysam.AlignmentFile, records: Iterable[pysam.AlignedSegment]
    ) -> Iterator[pysam.AlignedSegment]:
        """Pass `records` through, putting htslib's failures into words."""
        try:
            yield from records
        except (OSError, ValueError) as error:
            if file.is_cram:
                raise MethylumeError(
                    f"{self.path} cannot be decoded. A CRAM needs --reference with the very FASTA that it was written "
                    "with; if that was given, the file is damaged."
                ) from error
            raise self.damaged() from error

    def chunks(self, windows: Iterable[Window] | None = None) -> Iterator[Chunk]:
        """The records in file order. With an index, only those in or near the sorted `windows`."""
        if windows is not None and self._index:
            return _gathered(self._in_windows(windows))
        if self._first_record is not None:
            return _gathered(self._raw(self._readable, self._first_record, self._threads, _CHUNK))
        return _gathered(self._converted())

    def _converted(self) -> Iterator[Chunk]:
        with self.opened() as file:
            yield from self._encoded(file, file.fetch(until_eof=True))

    def _encoded(self, file: pysam.AlignmentFile, records: Iterable[pysam.AlignedSegment]) -> Iterator[Chunk]:
        """Records that pysam has decoded, as raw BAM."""
        records = self.decoded(file, records)
        with files.scratch_folder() as folder:
            path = folder / "batch.bam"
            while True:
                size = 0
                with pysam.AlignmentFile(str(path), "wbu", template=file) as batch:
                    for record in records:
                        if (size := size + batch.write(record)) > _CHUNK:
                            break
                if not size:
                    return
                with pysam.AlignmentFile(str(path), check_sq=False) as batch:
                    yield from self._raw(path, batch.tell(), 1)

    def _in_windows(self, windows: Iterable[Window]) -> Iterator[Chunk]:
        def fresh(file: pysam.AlignmentFile) -> Iterator[tuple[Window, Iterator[pysam.AlignedSegment]]]:
            """Each window's records, less the long ones that an earlier window has had."""
            previous = (-1, 0, 0)
            for window in windows:
                contig, start, end = window
                floor = previous[2] if previous[0] == contig else 0
                yield window, _from(file.fetch(tid=contig, start=start, stop=end), floor)
                previous = window

        with self.opened() as file:
            if self._first_record is None:
                yield from self._encoded(file, (record for _, records in fresh(file) for record in records))
                return
            # pysam tells where a record ends, not where it starts, so each window's first record comes from pysam.
            openings = (
                (window, record, file.tell())
                for window, records in fresh(file)
                for record in islice(self.decoded(file, records), 1)
            )
            while found := list(islice(openings, 500)):
                encoded = list(self._encoded(file, (record for _, record, _ in found)))
                firsts = (Chunk(data[a:b], np.array([0, b - a])) for data, at, _ in encoded for a, b in pairwise(at))
                for ((contig, _, end), _, offset), first in zip(found, firsts):
                    yield first
                    yield from self._until(offset, contig, end)

    def _until(self, offset: int, contig: int, end: int) -> Iterator[Chunk]:
        with closing(self._raw(self._readable, offset, self._threads)) as chunks:
            for data, offsets, _ in chunks:
                inside = _count_before(data, offsets, contig, end)
                yield Chunk(data[: offsets[inside]], offsets[: inside + 1])
                if inside < len(offsets) - 1:
                    return

    def _raw(self, path: Path, virtual_offset: int, threads: int, least: int = 0) -> Generator[Chunk]:
        """The records from an offset, `least` bytes or more at a time."""
        skip, rest = virtual_offset & 0xFFFF, b""
        try:
            with path.open("rb", buffering=max(least // 8, 1 << 15)) as file:
                file.seek(virtual_offset >> 16)
                groups = _block_groups(file)
                # Most windows end within the first few blocks, where threads would only read past the end.
                inflated = chain(map(_inflate, islice(groups, 12)), ordered_map(_inflate, groups, threads))
                for blocks in _at_least(least, inflated, skip):
                    data = np.frombuffer(bytearray().join([rest, *(block.content for block in blocks)]), np.uint8)[
                        skip:
                    ]
                    offsets = _find_records(data)
                    if offsets[-1] < 0:
                        raise self.damaged()
                    exact = not (skip or rest) and offsets[-1] == len(data)
                    skip, rest = 0, data[offsets[-1] :].tobytes()
                    compressed = [block.compressed for block in blocks if exact and block.content]
                    yield Chunk(data[: offsets[-1]], offsets, compressed)
        except bgzf.DAMAGE as error:
            raise self.damaged() from error
        if rest:
            raise self.damaged()


def _libraries(header: str) -> dict[int, int]:
    """For the digest of each read group that names a library, a digest of that."""
    found = {}
    for line in re.findall(r"^@RG\t(.*)", header, re.MULTILINE):
        fields = {field[:2]: np.frombuffer(bytearray(field[3:].encode()), np.uint8) for field in line.split("\t")}
        if "ID" in fields and "LB" in fields:
            found[group_digest(fields["ID"])] = group_digest(fields["LB"])
    return found


def _from(records: Iterable[pysam.AlignedSegment], floor: int) -> Iterator[pysam.AlignedSegment]:
    return (record for record in records if record.reference_start >= floor)


def _block_groups(file: BinaryIO) -> Iterator[list[bytes]]:
    """BGZF blocks, in groups that start small and grow."""
    group: list[bytes] = []
    for seen, block in enumerate(bgzf.blocks(file), 1):
        group.append(block)
        if len(group) >= min(seen // 4, _MAX_BLOCKS):
            yield group
            group = []
    yield group


def _inflate(blocks: list[bytes]) -> list[_Block]:
    return [_Block(block, bgzf.inflate(block)) for block in blocks]


def _at_least(size: int, groups: Iterable[list[_Block]], skipped: int) -> Iterator[list[_Block]]:
    held: list[_Block] = []
    for group in groups:
        held += group
        if sum(len(block.content) for block in held) - skipped >= size:
            yield held
            held, skipped = [], 0
    yield held


def _gathered(chunks: Iterable[Chunk]) -> Iterator[Chunk]:
    """Small chunks joined into ones that are worth a kernel's call."""

    def joined(parts: list[Chunk]) -> Chunk:
        if len(parts) == 1:
            return parts[0]
        shifts = np.cumsum([0] + [len(part.data) for part in parts])
        starts = [part.offsets[:-1] + shift for part, shift in zip(parts, shifts)]
        return Chunk(np.concatenate([part.data for part in parts]), np.concatenate([*starts, shifts[-1:]]))

    held: list[Chunk] = []
    size = 0
    for chunk in chunks:
        held.append(chunk)
        if (size := size + len(chunk.data)) >= _CHUNK:
            yield joined(held)
            held, size = [], 0
    if size:
        yield joined(held)


@kernel
def _find_records(data: np.ndarray) -> np.ndarray:
    """The offsets of the whole records in `data`. The last is -1 after a size that no record can have."""
    offsets = np.empty(len(data) // 36 + 2, dtype=np.int64)
    offsets[0] = at = found = 0
    while at + 4 <= len(data):
        size = int32_at(data, at)
        if size < 32 or size > MAX_RECORD:
            offsets[found] = -1
            break
        if at + 4 + size > len(data):
            break
        at += 4 + size
        found += 1
        offsets[found] = at
    return offsets[: found + 1]


@kernel
def _count_before(data: np.ndarray, offsets: np.ndarray, contig: int, end: int) -> int:
    for record in range(len(offsets) - 1):
        if int32_at(data, offsets[record] + CONTIG_AT) != contig or int32_at(data, offsets[record] + START_AT) >= end:
            return record
    return len(offsets) - 1
