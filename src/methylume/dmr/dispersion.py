"""DSS's shrunken dispersion of each site. It is most of the work on a whole genome.

Some hundreds of sites take each Newton step together, in loops without branches, so that the processor does several
sites with one instruction.
"""

import numpy as np

from methylume.jit import inlined, kernel
from methylume.logarithm import log

_LOG_RANGE = (-5.0, np.log(0.99))
_TOGETHER, _MAX_STEPS = 512, 30


@inlined
def _rising_sums(base: float, terms: float) -> tuple[float, float]:
    """Over i < terms, with q = i / (base + i): the sums of q and of q (1 - q). Past a few terms, as integrals."""
    first = second = 0.0
    for term in range(1, 4):
        share = (term if terms >= term + 1 else 0.0) / (base + term)
        first += share
        second += share * (1 - share)
    more = max(terms - 4, 0.0)
    over_low, over_high = 1 / (base + 3.5), 1 / (base + 3.5 + more)
    inverse = base * (log(1 + more * over_low) + (over_high * over_high - over_low * over_low) / 24)
    return first + more - inverse, second + inverse - base * base * more * over_low * over_high


@inlined
def _add_derivatives(
    size: np.ndarray, mean: np.ndarray, hits: np.ndarray, reads: np.ndarray, sums: np.ndarray, sites: int
) -> None:
    """One replicate's part in the two sums that the likelihood's derivatives are made of."""
    for site in range(sites):
        a = _rising_sums(mean[site] * size[site], hits[site])
        b = _rising_sums((1 - mean[site]) * size[site], reads[site] - hits[site])
        c = _rising_sums(size[site], reads[site])
        sums[2 * site] += a[0] + b[0] - c[0]
        sums[2 * site + 1] += a[1] + b[1] - c[1]


@inlined
def _step(
    value: float, dispersion: float, slope: float, bend: float, low: float, high: float, centre: float, spread: float
) -> tuple[float, float, float]:
    """The next log dispersion, and the bounds that the mode is now known to lie in."""
    bend = (bend + slope * dispersion) / (1 - dispersion) ** 2 - 1 / spread**2
    slope = slope / (1 - dispersion) - (value - centre) / spread**2
    low, high = value if slope > 0 else low, high if slope > 0 else value
    step = -slope / bend if bend < 0 else np.sign(slope)
    tried = max(value + min(max(step, -1.5), 1.5), _LOG_RANGE[0])
    return tried if (low <= tried) & (tried <= high) else (low + high) / 2, low, high


@kernel
def dispersions(
    methylated: np.ndarray, total: np.ndarray, mean: np.ndarray, centre: float, spread: float
) -> np.ndarray:
    """The mode of each site's beta-binomial likelihood times the log-normal prior, by safeguarded Newton steps."""
    out, site, sums = np.empty(len(mean), dtype=np.float32), np.empty(_TOGETHER, np.uint64), np.empty(2 * _TOGETHER)
    work = np.empty((8, _TOGETHER))
    value, dispersion, low, high = work[0], work[1], work[2], work[3]
    size, level, hits, reads = work[4], work[5], work[6], work[7]
    start = min(max(centre, _LOG_RANGE[0]), _LOG_RANGE[1] - 0.5)
    for first in range(0, len(mean), _TOGETHER):
        moving = min(_TOGETHER, len(mean) - first)
        for row in range(moving):
            site[row], value[row], dispersion[row] = first + row, start, np.exp(start)
            low[row], high[row] = _LOG_RANGE
        for _ in range(_MAX_STEPS):
            for row in range(moving):
                size[row], level[row] = 1 / dispersion[row] - 1, mean[site[row]]
                sums[2 * row] = sums[2 * row + 1] = 0.0
            for replicate in range(total.shape[1]):
                for row in range(moving):
                    hits[row], reads[row] = methylated[site[row], replicate], total[site[row], replicate]
                _add_derivatives(size, level, hits, reads, sums, moving)
            rows, moving = moving, 0
            for row in range(rows):
                tried, low[moving], high[moving] = _step(
                    value[row], dispersion[row], sums[2 * row], sums[2 * row + 1], low[row], high[row], centre, spread
                )
                # Newton's next step would be about the square of this one.
                settled = abs(tried - value[row]) < 0.03 * min(1.0, -tried)
                site[moving], value[moving], dispersion[moving] = site[row], tried, np.exp(tried)
                out[site[row]] = dispersion[moving]
                moving += not settled
    return out
