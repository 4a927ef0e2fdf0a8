"""Drawing real fragments into pseudo-bulks."""

import numpy as np

from methylume.genome.reads import Reads


def apportion(shares: np.ndarray, total: int) -> np.ndarray:
    """Whole numbers that add up to `total`, as near to the `shares` of it as can be."""
    numbers = np.floor(shares * total).astype(np.int64)
    numbers[np.argsort(numbers - shares * total, kind="stable")[: total - numbers.sum()]] += 1
    return numbers


def draw(reads: Reads, molecules: int, rng: np.random.Generator) -> Reads:
    """So many molecules, without replacement."""
    chosen = rng.choice(int(reads.count.sum()), molecules, replace=False)
    return reads.with_counts(
        np.bincount(np.searchsorted(np.cumsum(reads.count), chosen, side="right"), minlength=len(reads))
    )
