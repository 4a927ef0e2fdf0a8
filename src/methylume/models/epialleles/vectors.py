"""A number for each component, as one value that kernels keep in the processor's vector registers.

numba unrolls a loop over eight numbers and then takes them one at a time.
"""

from numba import float64

from methylume.registers import Vectors

COMPONENTS = 8
load, store, filled, total, plus, times = Vectors.of(float64, COMPONENTS)
