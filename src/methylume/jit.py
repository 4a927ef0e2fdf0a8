"""The one way that hot loops are compiled."""

from collections.abc import Callable
from typing import Any

import numba

# Sums may be reordered, which lets them vectorise. Infinities and NaN keep their meaning.
_SETTINGS = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract", "arcp", "nsz"}}


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile on first use. Kernels release the GIL, so threads run them in parallel."""
    try:
        return numba.njit(cache=True, **_SETTINGS)(function)
    except RuntimeError:  # neither the install folder nor the user's cache folder is writable
        return numba.njit(**_SETTINGS)(function)
