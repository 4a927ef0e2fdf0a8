"""Methylation by position in the read, and the trims that it calls for."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from methylume.formats.alignments import records as bam
from methylume.formats.alignments.caller import Called
from methylume.genome.profiles import ratio
from methylume.options import Trim

_MAX_TRIM = 60
_TOLERATED = 0.03
"""A departure in methylation up to this is not worth the calls that trimming costs."""
_MIN_Z = 5


class _Near(NamedTuple):
    """The calls near one end of one mate."""

    distance: np.ndarray
    call: np.ndarray
    site: np.ndarray
    """An index into the distinct sites."""


def measure_trim(batches: Sequence[Called]) -> Trim:
    """Compare calls near the ends with the same CpGs in the middle of other reads.

    Comparing CpG by CpG matters for amplicons and RRBS, where a position in the read is always the same few CpGs.
    """
    places, call, second, length, from_start = map(np.concatenate, zip(*map(_calls, batches)))
    if not len(call):
        return Trim()
    (site, sites), from_end = pd.factorize(places), length - 1 - from_start
    # The middle leans away from the 5' end of read 2, where end repair reaches furthest.
    middle = (from_start >= np.minimum(0.4 * length, _MAX_TRIM)) & (from_end >= np.minimum(0.3 * length, _MAX_TRIM))
    methylated, total = np.bincount(site, call & middle), np.bincount(site, middle)
    expected, level = ratio(methylated, total), methylated.sum() / max(total.sum(), 1)
    # Calls are not independent, so errors are summed over stretches of a read's length before they are squared.
    stretch, trims = pd.factorize(sites // 200)[0], []
    for mate in (~second & ~middle, second & ~middle):
        for side, opposite in ((from_start, from_end), (from_end, from_start)):
            rows = np.flatnonzero(mate & (side < _MAX_TRIM) & (side < opposite))
            near = _Near(side[rows], call[rows], site[rows])
            trims.append(max(_departure(near, expected, stretch), _filled_in(near, level)))
    return Trim(*trims)


def _calls(called: Called) -> tuple[np.ndarray, ...]:
    """Each call's site and state, whether it is of read 2, its read's length, and how far into that it lies."""
    reads = called.reads
    flag, length = (np.repeat(called.records[name], reads.cpgs) for name in ("flag", "length"))
    site = 2 * reads.sites + np.repeat(reads.strand > 0, reads.cpgs)  # a variant may hit one strand only
    from_start = np.where(flag & bam.REVERSE, length - 1 - called.index_in_read, called.index_in_read)
    return site, reads.calls, flag & (bam.PAIRED | bam.READ2) == bam.PAIRED | bam.READ2, length, from_start


def _departure(near: _Near, expected: np.ndarray, stretch: np.ndarray) -> int:
    """The trim that removes the most departure beyond what is tolerated, if that departure is beyond doubt."""
    known = ~np.isnan(residual := near.call - expected[near.site])
    distance, residual, stretch = near.distance[known], residual[known], stretch[near.site[known]]
    total, number = (np.cumsum(np.bincount(distance, weights, _MAX_TRIM)) for weights in (residual, None))
    excess = np.abs(total) - _TOLERATED * number
    trim = int(np.argmax(excess)) + 1
    inside = distance < trim
    sums, sizes = np.bincount(stretch[inside], residual[inside]), np.bincount(stretch[inside])
    noise = np.sqrt(((sums - sizes * total[trim - 1] / max(number[trim - 1], 1)) ** 2).sum())
    return (
        trim if np.count_nonzero(sizes) >= 10 and excess[trim - 1] > 0 and abs(total[trim - 1]) > _MIN_Z * noise else 0
    )


def _filled_in(near: _Near, level: float) -> int:
    """RRBS fills in a cytosine at the cut site, which no read has in its middle and which is never methylated."""
    for distance in (2, 1, 0) if level > 0.1 else ():
        here = near.distance == distance
        if np.count_nonzero(np.bincount(near.site[here])) >= 100 and near.call[here].mean() < level / 8:
            return max(distance + 1, 2)
    return 0
