"""A number for each component, as one value that kernels keep in the processor's vector registers.

numba unrolls a loop over eight numbers and then takes them one at a time. Vectors are loaded from the rows of a
C-ordered float64 array, which are counted through all its axes but the last.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import float64, int64, types
from numba.extending import intrinsic

from methylume.registers import VectorType, shuffled

COMPONENTS = 8
_LLVM_TYPE, _PLACE = ir.VectorType(ir.DoubleType(), COMPONENTS), ir.IntType(32)
_VECTOR = VectorType(_LLVM_TYPE)


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    table = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.gep(builder.bitcast(table.data, _LLVM_TYPE.as_pointer()), [arguments[1]])


def _load(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.load(_address(context, builder, signature, arguments), align=8)


def _store(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
    builder.store(arguments[2], _address(context, builder, signature, arguments), align=8)


def _holds_vectors(table: Any) -> bool:
    return bool(table.is_c_contig and table.dtype == float64)


def _filled(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    value = builder.insert_element(_LLVM_TYPE(None), arguments[0], _PLACE(0))
    return shuffled(builder, value, value, [0] * COMPONENTS)


def _total(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    sums = arguments[0]
    while half := sums.type.count // 2:
        sums = builder.fadd(*(shuffled(builder, sums, sums, range(first, first + half)) for first in (0, half)))
    return builder.extract_element(sums, _PLACE(0))


def _arithmetic(name: str) -> Callable[[Any, Any], Any]:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return getattr(builder, name)(*arguments, flags=("contract",))

    return intrinsic(lambda typing, one, other: (_VECTOR(_VECTOR, _VECTOR), generate))


load: Callable[[np.ndarray, int], Any] = intrinsic(
    lambda typing, table, row: (_VECTOR(table, int64), _load) if _holds_vectors(table) else None
)
store: Callable[[np.ndarray, int, Any], None] = intrinsic(
    lambda typing, table, row, vector: (types.none(table, int64, _VECTOR), _store) if _holds_vectors(table) else None
)
filled: Callable[[float], Any] = intrinsic(lambda typing, value: (_VECTOR(float64), _filled))
total: Callable[[Any], float] = intrinsic(lambda typing, vector: (float64(_VECTOR), _total))
plus, times = _arithmetic("fadd"), _arithmetic("fmul")
