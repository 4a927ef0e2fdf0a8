"""Kernels over kinds of molecule. Within a kind, CpGs are independent, each with its own rate.

`rates` is [sites + regions, kinds]: a row for each known CpG, then one a region for CpGs that training never saw.
`shares` is [regions, classes, kinds]. `rows` gives each call's row in `rates`.
"""

import numpy as np

from methylume.genome.evidence import ErrorRates
from methylume.jit import kernel

_MIN_RATE = 1e-3


def with_errors(rates: np.ndarray, errors: ErrorRates) -> np.ndarray:
    """[rows, 2, kinds]: the chance of each call."""
    seen = np.clip(errors.false_methylated + rates * np.float64(1 - sum(errors)), _MIN_RATE, 1 - _MIN_RATE)
    return np.stack([1 - seen, seen], axis=1)


@kernel
def find_rows(sites: np.ndarray, region: np.ndarray, offsets: np.ndarray, positions: np.ndarray) -> np.ndarray:
    rows = np.empty(len(positions), dtype=np.int32)
    for piece in range(len(region)):
        base = np.int64(region[piece]) << 32
        row = np.searchsorted(sites, base + positions[offsets[piece]])
        for call in range(offsets[piece], offsets[piece + 1]):
            site = base + positions[call]
            while row < len(sites) and sites[row] < site:
                row += 1
            rows[call] = row if row < len(sites) and sites[row] == site else len(sites) + region[piece]
    return rows


@kernel
def kind_likelihoods(
    chances: np.ndarray, rows: np.ndarray, calls: np.ndarray, offsets: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """[pieces, kinds] likelihoods that sum to 1 along a row, and the log of what each row was divided by."""
    kinds = chances.shape[2]
    likelihood = np.ones((len(offsets) - 1, kinds))
    log_scale = np.zeros(len(offsets) - 1)
    for piece in range(len(likelihood)):
        for start in range(offsets[piece], offsets[piece + 1], 32):  # rescaled before anything can underflow
            for call in range(start, min(start + 32, offsets[piece + 1])):
                row, state = rows[call], calls[call]
                for kind in range(kinds):
                    likelihood[piece, kind] *= chances[row, state, kind]
            total = 0.0
            for kind in range(kinds):
                total += likelihood[piece, kind]
            for kind in range(kinds):
                likelihood[piece, kind] = likelihood[piece, kind] / total + 1e-100
            log_scale[piece] += np.log(total)
    return likelihood, log_scale


@kernel
def mix(likelihood: np.ndarray, shares: np.ndarray, region: np.ndarray) -> np.ndarray:
    """[pieces, classes]"""
    mixed = np.empty((len(region), shares.shape[1]), dtype=np.float32)
    for piece in range(len(region)):
        for label in range(shares.shape[1]):
            total = 1e-37
            for kind in range(shares.shape[2]):
                total += shares[region[piece], label, kind] * likelihood[piece, kind]
            mixed[piece, label] = total
    return mixed


@kernel
def assign(likelihood: np.ndarray, shares: np.ndarray, cell: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Turn `likelihood` into each piece's posterior over kinds, in place, and return their weighted sums by cell.

    A cell is one class in one region, and `shares` is [cells, kinds].
    """
    counts = np.zeros(shares.shape)
    for piece in range(len(cell)):
        total = 0.0
        for kind in range(shares.shape[1]):
            likelihood[piece, kind] *= shares[cell[piece], kind]
            total += likelihood[piece, kind]
        for kind in range(shares.shape[1]):
            likelihood[piece, kind] /= total
            counts[cell[piece], kind] += weight[piece] * likelihood[piece, kind]
    return counts


@kernel
def count_calls(
    posterior: np.ndarray, weight: np.ndarray, rows: np.ndarray, calls: np.ndarray, offsets: np.ndarray, sites: int
) -> np.ndarray:
    """[sites, 2, kinds]: the expected number of each call."""
    counts = np.zeros((sites, 2, posterior.shape[1]))
    for piece in range(len(weight)):
        for call in range(offsets[piece], offsets[piece + 1]):
            row, state = rows[call], calls[call]
            for kind in range(posterior.shape[1]):
                counts[row, state, kind] += weight[piece] * posterior[piece, kind]
    return counts


@kernel
def next_call_chances(
    chances: np.ndarray,
    shares: np.ndarray,
    region: np.ndarray,
    rows: np.ndarray,
    calls: np.ndarray,
    offsets: np.ndarray,
) -> np.ndarray:
    """[calls, classes]: the chance that each CpG is methylated, given the piece's calls before it.

    Here `shares` is [regions, kinds, classes].
    """
    kinds, classes = shares.shape[1:]
    out = np.empty((len(calls), classes), dtype=np.float32)
    so_far = np.empty(kinds)
    methylated, either = np.empty(classes, np.float32), np.empty(classes, np.float32)
    for piece in range(len(region)):
        so_far[:] = 1
        for call in range(offsets[piece], offsets[piece + 1]):
            methylated[:], either[:], total = 0, 0, 0.0
            for kind in range(kinds):
                before, rate = np.float32(so_far[kind]), np.float32(chances[rows[call], 1, kind])
                for label in range(classes):
                    mass = before * shares[region[piece], kind, label]
                    either[label] += mass
                    methylated[label] += mass * rate
                so_far[kind] *= chances[rows[call], calls[call], kind]
                total += so_far[kind]
            for kind in range(kinds):
                so_far[kind] = so_far[kind] / total + 1e-20
            for label in range(classes):
                out[call, label] = methylated[label] / either[label]
    return out
