"""The fields and tags of raw BAM records (SAM specification, section 4.2).

Here and in the kernels that build on it, an index is made unsigned where that spares a hot loop the test for a
negative one.
"""

import numpy as np

from methylume.formats import words
from methylume.genome import ragged
from methylume.jit import inlined, kernel

CONTIG_AT, START_AT = 4, 8
PAIRED, UNMAPPED, MATE_UNMAPPED, REVERSE, READ2 = 0x1, 0x4, 0x8, 0x10, 0x80
SECONDARY, QC_FAIL, DUPLICATE, SUPPLEMENTARY = 0x100, 0x200, 0x400, 0x800
SOFT_CLIP, HARD_CLIP = 4, 5
# Bit i says whether CIGAR operation i (MIDNSHP=X) moves along the read, or along the reference.
MOVES_READ, MOVES_REFERENCE = 0b110010011, 0b110001101
BASE_A, BASE_C, BASE_G, BASE_T = 1, 2, 4, 8

_FIELDS = "contig start end flag mapq length mate_contig mate_start insert operations probabilities strand"
_NAMES = "name_length bare_length group umi_length family_length duplex"
_PLACES = "name_at cigar_at bases_at xm_at mm_at ml_at umi_at family_at"
RECORD = np.dtype([(name, np.int32) for name in f"{_FIELDS} {_NAMES} {_PLACES} tagged stale malformed".split()])
"""One record. `*_at` are offsets into the chunk, and 0 for an absent tag. `strand` is 1 where the calls are at C,
-1 where they are at G, and 0 where no tag says. `tagged` marks a bisulfite aligner's tag, `stale` an MM tag that no
longer fits the bases. `bare_length` is the name's without a FASTQ comment, `group` a digest of the read group, `umi`
the tag RX, `family` the tag MI, and `duplex` the tag dx."""


def tag_code(name: str) -> int:
    """Its two bytes, as the start of a word."""
    return ord(name[0]) | ord(name[1]) << 8


_TAGS = list(map(tag_code, ["XG", "XM", "YD", "ZS", "MM", "ML", "MN", "Mm", "Ml", "CG", "RG", "RX", "MI", "dx"]))
_XG, _XM, _YD, _ZS, _MM, _ML, _MN, _OLD_MM, _OLD_ML, _CG, _RG, _RX, _MI, _DX = _TAGS
_NOTED = np.zeros(1 << 16, dtype=np.bool_)
_NOTED[_TAGS] = True
_SIZES = np.zeros(256, dtype=np.int64)
_SIZES[list(b"AcCsSiIf")] = 1, 1, 1, 2, 2, 4, 4, 4
_TEXT, _HEX, _ARRAY = b"ZHB"
_C, _G, _T, _A, _FORWARD, _REVERSE, _PLUS, _MINUS, _SLASH = b"CGTAfr+-/"
_SPACE, _UNDERSCORE, _COLON, _ONE, _TWO, _YES, _NO = b" _:12YN"


@inlined
def int32_at(data: np.ndarray, at: int) -> np.int64:
    return np.int64(np.int32(words.word_at(data, at)))


@inlined
def operation_of(data: np.ndarray, record: np.record, number: int) -> tuple[int, int]:
    """How far an operation of the CIGAR moves along the read, and along the reference."""
    word = int32_at(data, record.cigar_at + 4 * number) & 0xFFFFFFFF
    return (word >> 4) * (MOVES_READ >> (word & 15) & 1), (word >> 4) * (MOVES_REFERENCE >> (word & 15) & 1)


@inlined
def base_at(data: np.ndarray, bases_at: int, index: int) -> int:
    return (data[np.uint64(bases_at + (index >> 1))] >> (4 - 4 * (index & 1))) & 15


@kernel
def describe(data: np.ndarray, offsets: np.ndarray, contigs: int) -> np.ndarray:
    """A `RECORD` for each record. Whatever it points to lies inside the record unless it is `malformed`."""
    records = np.zeros(len(offsets) - 1, dtype=RECORD)
    for index in range(len(records)):
        record, at, stop = records[index], offsets[index], offsets[index + 1]
        record.contig, record.start = int32_at(data, at + CONTIG_AT), int32_at(data, at + START_AT)
        name_size, record.mapq = np.int64(data[at + 12]), data[at + 13]
        packed = int32_at(data, at + 16)
        record.operations, record.flag = packed & 0xFFFF, (packed >> 16) & 0xFFFF
        record.length, record.insert = int32_at(data, at + 20), int32_at(data, at + 32)
        record.mate_contig, record.mate_start = int32_at(data, at + 24), int32_at(data, at + 28)
        record.name_at = at + 36
        record.cigar_at = record.name_at + name_size
        record.bases_at = record.cigar_at + 4 * record.operations
        tags_at = start_of_tags(record)
        if record.length < 0 or name_size < 1 or tags_at > stop or record.contig >= contigs:
            record.malformed = 1
            continue
        _measure_name(data, name_size - 1, record)
        tagged_length = _read_tags(data, tags_at, stop, record)
        covered, spanned, hard_clipped = 0, 0, False
        for operation in range(record.operations):
            in_read, in_reference = operation_of(data, record, operation)
            covered, spanned = covered + in_read, spanned + in_reference
            hard_clipped |= int32_at(data, record.cigar_at + 4 * operation) & 15 == HARD_CLIP
        record.end = record.start + spanned
        if record.contig < 0 or record.start < 0 or not record.operations:
            record.flag |= UNMAPPED
        elif (record.length and covered != record.length and not record.flag & UNMAPPED) or record.end < record.start:
            record.malformed = 1
        record.stale = tagged_length != record.length if tagged_length >= 0 else hard_clipped
    return records


@inlined
def _measure_name(data: np.ndarray, size: int, record: np.record) -> None:
    """Some pipelines leave the FASTQ comment in a name, after a space or an underscore, or leave /1 and /2 on it."""
    at, whole, bare = record.name_at, size, size
    for step in range(1, size, words.BLOCK):
        block = words.block_at(data, at + step)
        marks = (words.below(block, _SPACE + 1) | words.equal(block, _UNDERSCORE)) & words.first_bits(size - step)
        while marks:
            index, marks = step + words.lowest(marks), marks & (marks - 1)
            if data[at + index] <= _SPACE:
                whole, bare = min(whole, index), min(bare, index)
            elif index + 4 < size:  # as in _1:N:0:ACGT
                first, second = data[at + index + 2], data[at + index + 4]
                if first == _COLON and second == _COLON and data[at + index + 3] in (_YES, _NO):
                    bare = min(bare, index)
    if bare > 2 and data[at + bare - 2] == _SLASH and data[at + bare - 1] in (_ONE, _TWO):
        whole, bare = (bare - 2 if whole == bare else whole), bare - 2
    record.name_length, record.bare_length = (whole if record.flag & PAIRED else size), bare


@kernel
def group_digest(name: np.ndarray) -> np.int32:
    return np.int32(ragged.hash_bytes(name) >> np.uint64(33))


@inlined
def _clips_everything(data: np.ndarray, record: np.record) -> bool:
    """Whether the CIGAR only stands in for one of over 65,535 operations, which is in the tag CG."""
    return record.operations > 0 and int32_at(data, record.cigar_at) == (record.length << 4 | SOFT_CLIP)


@inlined
def start_of_tags(record: np.record) -> int:
    return record.bases_at + (record.length + 1) // 2 + record.length


@inlined
def end_of_tag(data: np.ndarray, at: int, stop: int) -> int:
    """For the tag at `at` in a record that ends at `stop`. One of no known type seems to have no value."""
    word, value = words.word_at(data, at), at + 3
    kind = word >> 16 & 0xFF
    if kind in (_TEXT, _HEX):
        return words.end_of_text(data, value) + 1
    if kind == _ARRAY and value + 5 <= stop:
        return value + 5 + _SIZES[word >> 24 & 0xFF] * (word >> 32 & 0xFFFFFFFF)
    return value + _SIZES[kind]


@inlined
def _read_tags(data: np.ndarray, at: int, stop: int, record: np.record) -> int:
    """Note the tags that matter in `record`, and return MN or -1. Values are checked, since tag names clash."""
    tagged_length = -1
    while at + 3 < stop:
        word = words.word_at(data, at)
        tag, kind, first, value = word & 0xFFFF, word >> 16 & 0xFF, word >> 24 & 0xFF, at + 3
        at = end_of_tag(data, at, stop)
        if at == value or at > stop:
            record.malformed = 1
            break
        if not _NOTED[np.uint64(tag)]:
            continue
        size = at - value
        if tag == _XG and size == 3 and (first, data[value + 1]) in ((_C, _T), (_G, _A)):
            # Bismark swaps the mate bits on complementary strands, so only XG tells which base carries the call.
            record.strand, record.tagged = 1 if first == _C else -1, 1
        elif tag == _YD and size <= 2 and not record.strand:
            record.strand, record.tagged = (first == _FORWARD) - (first == _REVERSE), 1
        elif tag == _ZS and kind == _TEXT and size == 3 and first in (_PLUS, _MINUS):
            record.strand, record.tagged = 1 if first == _PLUS else -1, 1
        elif tag == _XM and kind == _TEXT and size == record.length + 1:
            record.xm_at = value
        elif tag in (_MM, _OLD_MM) and kind == _TEXT:
            record.mm_at = value
        elif tag in (_ML, _OLD_ML) and kind == _ARRAY and _SIZES[first] == 1:
            record.ml_at, record.probabilities = value + 5, size - 5
        elif tag == _MN and _SIZES[kind]:
            tagged_length = 0
            for byte in range(size):
                tagged_length |= int(data[value + byte]) << 8 * byte
        elif tag == _RG and kind == _TEXT:
            record.group = group_digest(data[value : at - 1])
        elif tag == _RX and kind == _TEXT:
            record.umi_at, record.umi_length = value, size - 1
        elif tag == _MI and kind != _ARRAY:
            # The two strands of one molecule are 7/A and 7/B.
            stranded = kind == _TEXT and size > 3 and data[at - 3] == _SLASH
            record.family_at, record.family_length = value, size - (3 if stranded else kind == _TEXT)
        elif tag == _DX and _SIZES[kind]:
            record.duplex = np.int8(first)
        elif tag == _CG and kind == _ARRAY and _SIZES[first] == 4 and _clips_everything(data, record):
            record.cigar_at, record.operations = value + 5, (size - 5) // 4
    return tagged_length
