"""What kernels need in order to hold a value in the processor's vector registers."""

from collections.abc import Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import models, register_model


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
    return builder.shuffle_vector(first, second, ir.VectorType(ir.IntType(32), len(order))(list(order)))
