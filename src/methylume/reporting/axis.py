"""The axis that shares are drawn on: logarithmic where they are low."""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

_LOW = 0.05
_LOWEST = 1e-5


class ShareAxis(NamedTuple):
    low: float
    """0 for a linear axis. On a log axis, smaller shares and 0 are drawn here."""
    high: float

    @classmethod
    def linear(cls, largest: float) -> ShareAxis:
        return cls(0, min(max(math.ceil(10 * largest), 1) / 10, 1))

    @classmethod
    def logarithmic(cls, smallest: float, largest: float) -> ShareAxis:
        """Whole powers of ten, and at least two. `smallest` stays clear of the floor."""
        low = min(max(10.0 ** math.floor(math.log10(max(smallest / 2, _LOWEST))), _LOWEST), 0.01)
        return cls(low, min(10.0 ** math.ceil(math.log10(max(largest, 99 * low))), 1))

    @classmethod
    def around(cls, usual: float, largest: float) -> ShareAxis:
        """For shares that come without a detection limit. A log axis starts at 0.01%."""
        return cls.logarithmic(0.0005, largest) if usual < _LOW else cls.linear(largest)

    @classmethod
    def of_tumours(cls, summary: pd.DataFrame) -> ShareAxis:
        """For the rows of summary.tsv. It reaches below every detection, and below three estimates in four.

        Estimates under a thirtieth of their detection limit are noise, and do not stretch it.
        """
        fraction = summary["tumour_fraction"]
        largest = np.nanmax(summary[["tumour_fraction", "upper"]].to_numpy(float), initial=0)
        if not (fraction < _LOW).any():
            return cls.linear(largest)
        limit, detected = summary["detection_limit"], summary["detected"].fillna(False)
        usual = np.fmax(fraction, limit / 30)
        lows = np.array([limit.min(), fraction[detected].min(), usual[usual > 0].quantile(0.25)], dtype=float)
        return cls.logarithmic(np.nanmin(lows[lows > 0], initial=_LOW), largest)

    @property
    def is_log(self) -> bool:
        return self.low > 0

    @property
    def ticks(self) -> dict[float, str]:
        if not self.is_log:
            return {share: f"{share:.0%}" for share in (0, self.high / 2, self.high)}
        powers = range(round(math.log10(self.low)), round(math.log10(self.high)) + 1)
        first, *others = (10.0**power for power in powers)
        return {first: f"≤{100 * first:g}%"} | {share: f"{100 * share:g}%" for share in others}

    def placed_ticks(self) -> tuple[tuple[float, str], ...]:
        """From 0 to 1 along the axis, where they are evenly spaced."""
        labels = self.ticks.values()
        return tuple((number / (len(labels) - 1), label) for number, label in enumerate(labels))

    def titled(self, title: str) -> str:
        return f"{title} (log scale)" if self.is_log else title

    def clip(self, shares: ArrayLike) -> np.ndarray:
        return np.asarray(shares, dtype=float).clip(self.low, self.high)

    def place(self, shares: ArrayLike) -> np.ndarray:
        """From 0 to 1 along the axis."""
        if self.is_log:
            return np.log(self.clip(shares) / self.low) / math.log(self.high / self.low)
        return self.clip(shares) / self.high
