"""Methylation by position in the read, and the trims that it calls for."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from methylume.formats.alignments import records as bam
from methylume.formats.alignments.caller import Called
from methylume.options import Trim

_MAX_TRIM = 60
_TOLERATED = 0.03
"""A departure in methylation up to this is not worth the calls that trimming costs."""
_MIN_Z = 5


def measure_trim(batches: Sequence[Called]) -> Trim:
    """Compare calls near the ends with the same CpGs in the middle of other reads.

    Comparing CpG by CpG matters for amplicons and RRBS, where a position in the read is always the same few CpGs.
    """
    calls = pd.concat([_calls(called) for called in batches], ignore_index=True)
    if calls.empty:
        return Trim()
    # The middle leans away from the 5' end of read 2, where end repair reaches furthest.
    middle = (calls["from_start"] >= np.minimum(0.4 * calls["length"], _MAX_TRIM)) & (
        calls["from_end"] >= np.minimum(0.3 * calls["length"], _MAX_TRIM)
    )
    calls["expected"] = calls["site"].map(calls[middle].groupby("site")["call"].mean())
    ends, level = calls[~middle], calls["call"][middle].mean()
    trims = []
    for second in (False, True):
        for side, opposite in (("from_start", "from_end"), ("from_end", "from_start")):
            near = ends[(ends["second"] == second) & (ends[side] < _MAX_TRIM) & (ends[side] < ends[opposite])]
            trims.append(max(_departure(near.dropna(), side), _filled_in(near, side, level)))
    return Trim(*trims)


def _calls(called: Called) -> pd.DataFrame:
    reads = called.reads
    flag, length = (np.repeat(called.records[name], reads.cpgs) for name in ("flag", "length"))
    from_start = np.where(flag & bam.REVERSE, length - 1 - called.index_in_read, called.index_in_read)
    return pd.DataFrame(
        {
            "site": 2 * reads.sites + np.repeat(reads.strand > 0, reads.cpgs),  # a variant may hit one strand only
            "call": reads.calls,
            "second": flag & (bam.PAIRED | bam.READ2) == bam.PAIRED | bam.READ2,
            "length": length,
            "from_start": from_start,
            "from_end": length - 1 - from_start,
        }
    )


def _departure(calls: pd.DataFrame, side: str) -> int:
    """The trim that removes the most departure beyond what is tolerated, if that departure is beyond doubt."""
    distance, residual = calls[side].to_numpy(), (calls["call"] - calls["expected"]).to_numpy()
    total, number = (np.cumsum(np.bincount(distance, weights, _MAX_TRIM)) for weights in (residual, None))
    excess = np.abs(total) - _TOLERATED * number
    trim = int(np.argmax(excess)) + 1
    # Calls are not independent, so errors are summed over stretches of a read's length before they are squared.
    inside = distance < trim
    clusters = pd.Series(residual[inside]).groupby(calls["site"].to_numpy()[inside] // 200)
    noise = np.sqrt(((clusters.sum() - clusters.size() * total[trim - 1] / max(number[trim - 1], 1)) ** 2).sum())
    return trim if clusters.ngroups >= 10 and excess[trim - 1] > 0 and abs(total[trim - 1]) > _MIN_Z * noise else 0


def _filled_in(calls: pd.DataFrame, side: str, level: float) -> int:
    """RRBS fills in a cytosine at the cut site, which no read has in its middle and which is never methylated."""
    edge = calls[calls[side] < 3].groupby(side).agg(level=("call", "mean"), sites=("site", "nunique"))
    artificial = edge.index[(edge["sites"] >= 100) & (edge["level"] < level / 8) & (level > 0.1)]
    return max(int(artificial.max()) + 1, 2) if len(artificial) else 0
