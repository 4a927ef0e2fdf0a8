"""What kernels need in order to hold a value in the processor's vector registers."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import float32, float64, int64, types
from numba.extending import intrinsic, models, register_model

_PLACE = ir.IntType(32)


class VectorType(types.Type):
    """numba's name for one of LLVM's vector types."""

    def __init__(self, llvm_type: Any) -> None:
        super().__init__(str(llvm_type))
        self.llvm_type = llvm_type


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: VectorType) -> None:
        super().__init__(manager, numba_type, numba_type.llvm_type)


def shuffled(builder: Any, first: Any, second: Any, order: Sequence[int]) -> Any:
    """The elements that `order` picks from the two vectors, laid end to end."""
    return builder.shuffle_vector(first, second, ir.VectorType(_PLACE, len(order))(list(order)))


class Vectors(NamedTuple):
    """Operations on vectors of floats. A C-ordered array is taken as a run of vectors, counted through all its axes."""

    load: Callable[[np.ndarray, int], Any]
    store: Callable[[np.ndarray, int, Any], None]
    filled: Callable[[float | np.floating], Any]
    total: Callable[[Any], float]
    plus: Callable[[Any, Any], Any]
    times: Callable[[Any, Any], Any]

    @classmethod
    def of(cls, element: Any, count: int) -> Vectors:
        llvm_type = ir.VectorType({float32: ir.FloatType(), float64: ir.DoubleType()}[element], count)
        vector, alignment = VectorType(llvm_type), element.bitwidth // 8

        def holds_vectors(table: Any) -> bool:
            return bool(table.is_c_contig and table.dtype == element)

        def address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            table = context.make_array(signature.args[0])(context, builder, arguments[0])
            return builder.gep(builder.bitcast(table.data, llvm_type.as_pointer()), [arguments[1]])

        def load(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return builder.load(address(context, builder, signature, arguments), align=alignment)

        def store(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
            builder.store(arguments[2], address(context, builder, signature, arguments), align=alignment)

        def filled(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            value = builder.insert_element(llvm_type(None), arguments[0], _PLACE(0))
            return shuffled(builder, value, value, [0] * count)

        def arithmetic(name: str) -> Any:
            def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
                return getattr(builder, name)(*arguments, flags=("contract",))

            return intrinsic(lambda typing, one, other: (vector(vector, vector), generate))

        return cls(
            intrinsic(lambda typing, table, at: (vector(table, int64), load) if holds_vectors(table) else None),
            intrinsic(
                lambda typing, table, at, _: (types.none(table, int64, vector), store) if holds_vectors(table) else None
            ),
            intrinsic(lambda typing, value: (vector(element), filled)),
            intrinsic(lambda typing, values: (element(vector), _total)),
            arithmetic("fadd"),
            arithmetic("fmul"),
        )


def _total(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    sums = arguments[0]
    while half := sums.type.count // 2:
        sums = builder.fadd(*(shuffled(builder, sums, sums, range(first, first + half)) for first in (0, half)))
    return builder.extract_element(sums, _PLACE(0))
