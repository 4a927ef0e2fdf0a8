"""Many bytes at a time, with the processor's vector instructions, which numba does not find in such short loops.

A *word* is 8 bytes as an integer whose lowest byte is the first. A *block* is 64 bytes. A test of a block gives
*marks*: an integer with a bit for each byte that passes, the lowest for the first. Bytes outside an array read as 0.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import int64, types
from numba.core import cgutils
from numba.extending import intrinsic

from methylume.jit import inlined
from methylume.registers import VectorType, shuffled

BLOCK = 64
_BYTE, _WORD = ir.IntType(8), ir.IntType(64)
_VECTOR = ir.VectorType(_BYTE, BLOCK)
_BLOCK = VectorType(_VECTOR)


def _loader(numba_type: Any, llvm_type: Any, size: int) -> Callable[[np.ndarray, int], Any]:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array, at = context.make_array(signature.args[0])(context, builder, arguments[0]), arguments[1]
        left, start = builder.sub(array.nitems, at), builder.gep(array.data, [at])
        loaded, padded = (cgutils.alloca_once(builder, llvm_type) for _ in range(2))
        inside = builder.icmp_unsigned("<", at, array.nitems)
        with builder.if_else(builder.and_(inside, builder.icmp_signed(">=", left, _WORD(size))), True) as (whole, cut):
            with whole:
                builder.store(builder.load(builder.bitcast(start, llvm_type.as_pointer()), align=1), loaded)
            with cut:
                builder.store(llvm_type(None), padded)
                cgutils.raw_memcpy(builder, padded, start, builder.select(inside, left, _WORD(0)), 1)
                builder.store(builder.load(padded), loaded)
        return builder.load(loaded)

    def typed(typing: Any, data: Any, at: Any) -> tuple[Any, Any] | None:
        return (numba_type(data, int64), generate) if data.is_c_contig and data.dtype == types.uint8 else None

    return intrinsic(typed)


def _test(comparison: str) -> Callable[[Any, int], int]:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        value = builder.insert_element(_VECTOR(None), arguments[1], _WORD(0))
        return builder.bitcast(
            builder.icmp_unsigned(comparison, arguments[0], shuffled(builder, value, value, [0] * BLOCK)), _WORD
        )

    return intrinsic(lambda typing, block, value: (int64(_BLOCK, types.uint8), generate))


def _halves(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    high, low = builder.lshr(arguments[0], _VECTOR([4] * BLOCK)), builder.and_(arguments[0], _VECTOR([15] * BLOCK))
    return shuffled(builder, high, low, [index // 2 + index % 2 * BLOCK for index in range(BLOCK)])


word_at, block_at = _loader(int64, _WORD, 8), _loader(_BLOCK, _VECTOR, BLOCK)
equal, below = _test("=="), _test("<")
halves: Callable[[Any], Any] = intrinsic(lambda typing, block: (_BLOCK(_BLOCK), _halves))
"""A block of the high and the low four bits of each of a block's first 32 bytes, which is how SEQ holds bases."""
count: Callable[[int], int] = intrinsic(
    lambda typing, marks: (int64(int64), lambda context, builder, signature, arguments: builder.ctpop(arguments[0]))
)


@inlined
def lowest(marks: int) -> int:
    """The number of the lowest bit that is set."""
    return count(~marks & (marks - 1))


@inlined
def first_bits(number: int) -> int:
    """An integer with up to 64 of its lowest bits set."""
    return -1 if number >= 64 else (1 << number) - 1


@inlined
def end_of_text(data: np.ndarray, at: int) -> int:
    """Where the next zero byte is, or the end of `data`."""
    while True:
        zeros = equal(block_at(data, at), 0)
        if zeros:
            return at + lowest(zeros)
        at += BLOCK
