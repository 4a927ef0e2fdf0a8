"""Kernels over components of molecules. Within a component, CpGs are independent, each with its own rate.

`rates` is [sites + regions, components]: a row for each known CpG, then one a region for CpGs that training never saw.
`shares` is [regions, classes, components]. `rows` gives each call's row in `rates`.
"""

import numpy as np

from methylume.genome.evidence import ErrorRates
from methylume.jit import kernel


def with_errors(rates: np.ndarray, errors: ErrorRates) -> np.ndarray:
    """[rows, 2, components]: the chance of each call."""
    seen = errors.applied_to(rates)
    return np.stack([1 - seen, seen], axis=1)


@kernel
def find_rows(sites: np.ndarray, region: np.ndarray, offsets: np.ndarray, positions: np.ndarray) -> np.ndarray:
    rows = np.empty(len(positions), dtype=np.int32)
    first = stop = np.intp(0)
    for piece in range(len(region)):
        base = np.int64(region[piece]) << 32
        if piece == 0 or region[piece] != region[piece - 1]:
            first, stop = np.searchsorted(sites, base), np.searchsorted(sites, base + (1 << 32))
        row, left = first, stop - first
        while left > 1:  # a bisection without branches, which would be mispredicted
            row += left // 2 * (sites[np.uint64(row + left // 2)] <= base + positions[offsets[piece]])
            left -= left // 2
        for call in range(offsets[piece], offsets[piece + 1]):
            site = base + positions[call]
            while row < stop and sites[row] < site:
                row += 1
            known = row < stop and sites[row] == site
            rows[call] = row if known else len(sites) + region[piece]
            row += known
    return rows


@kernel
def component_likelihoods(
    probabilities: np.ndarray, rows: np.ndarray, calls: np.ndarray, offsets: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """[pieces, components] likelihoods that sum to 1 along a row, and the log of what each row was divided by."""
    components = probabilities.shape[2]
    likelihood = np.ones((len(offsets) - 1, components))
    log_scale = np.zeros(len(offsets) - 1)
    for piece in range(len(likelihood)):
        for start in range(offsets[piece], offsets[piece + 1], 32):  # rescaled before anything can underflow
            for call in range(start, min(start + 32, offsets[piece + 1])):
                row, state = rows[call], calls[call]
                for component in range(components):
                    likelihood[piece, component] *= probabilities[row, state, component]
            total = 0.0
            for component in range(components):
                total += likelihood[piece, component]
            for component in range(components):
                likelihood[piece, component] = likelihood[piece, component] / total + 1e-100
            log_scale[piece] += np.log(total)
    return likelihood, log_scale


@kernel
def mix(likelihood: np.ndarray, shares: np.ndarray, region: np.ndarray) -> np.ndarray:
    """[pieces, classes]"""
    mixed = np.empty((len(region), shares.shape[1]), dtype=np.float32)
    for piece in range(len(region)):
        for label in range(shares.shape[1]):
            total = 1e-37
            for component in range(shares.shape[2]):
                total += shares[region[piece], label, component] * likelihood[piece, component]
            mixed[piece, label] = total
    return mixed


@kernel
def next_call_probabilities(
    probabilities: np.ndarray,
    shares: np.ndarray,
    region: np.ndarray,
    rows: np.ndarray,
    calls: np.ndarray,
    offsets: np.ndarray,
) -> np.ndarray:
    """[calls, classes]: the chance that each CpG is methylated, given the piece's calls before it.

    Here `shares` is [regions, components, classes].
    """
    components, classes = shares.shape[1:]
    out = np.empty((len(calls), classes), dtype=np.float32)
    so_far = np.empty(components)
    methylated, either = np.empty(classes, np.float32), np.empty(classes, np.float32)
    for piece in range(len(region)):
        so_far[:] = 1
        for call in range(offsets[piece], offsets[piece + 1]):
            methylated[:], either[:], total = 0, 0, 0.0
            for component in range(components):
                before, rate = np.float32(so_far[component]), np.float32(probabilities[rows[call], 1, component])
                for label in range(classes):
                    mass = before * shares[region[piece], component, label]
                    either[label] += mass
                    methylated[label] += mass * rate
                so_far[component] *= probabilities[rows[call], calls[call], component]
                total += so_far[component]
            for component in range(components):
                so_far[component] = so_far[component] / total + 1e-20
            for label in range(classes):
                out[call, label] = methylated[label] / either[label]
    return out
