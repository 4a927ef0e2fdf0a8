"""A logarithm that kernels can take of several numbers at once."""

import numpy as np

from methylume.jit import inlined

_ROOT_OF_HALF = np.float64(0.5**0.5).view(np.int64)
_MANTISSA_BITS = 52


@inlined
def log(value: float) -> float:
    """The C library's takes one number at a time. This is as exact, for positive numbers of ordinary size."""
    bits = np.float64(value).view(np.int64)
    exponent = (bits - _ROOT_OF_HALF) >> _MANTISSA_BITS
    near_one = np.int64(bits - (exponent << _MANTISSA_BITS)).view(np.float64)
    ratio, series = (near_one - 1) / (near_one + 1), 0.0
    for power in range(19, 0, -2):
        series = series * ratio * ratio + 1 / power
    return 2 * ratio * series + np.int32(exponent) * np.log(2.0)
