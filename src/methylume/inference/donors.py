"""What a few donors say of the next one: a class's share in each region, and how people differ, by empirical Bayes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from methylume.inference.summary import LOG_SPREADS, LOGITS, SHARES, STEP, Summary
from methylume.jit import kernel
from methylume.models.population import MIN_SHARE, PERSON_DEVIATION, prior_deviation

_POINTS = len(LOGITS)
_SHIFTS = np.arange(-12, 13)
"""Of a person's whole background, in steps of the grid."""
_BAND = np.searchsorted([-4.5, -2, 2], LOGITS)
"""Donors differ more at some shares than at others, so each of these ranges has its own prior on that."""
_STRAY = 0.003
_PRIOR_REGIONS = 10
"""What the weak prior on how donors differ is worth."""
_ROUNDS, _MAX_REGIONS_TO_LEARN_FROM = 20, 1000
_REGIONS_AT_ONCE = 4000
_SMOOTHING = special.softmax(-(np.arange(-4, 5) ** 2) / 2)
"""A Gaussian of one step. `scipy.ndimage` has it too, but every `deconvolve` would have to import that."""


class Learned(NamedTuple):
    share: np.ndarray
    variance: np.ndarray
    """Of a new donor's share."""
    shifts: np.ndarray
    """[donors, shifts]: the log-likelihood of each donor's shift."""


def learn(
    donors: Sequence[Summary], expected: np.ndarray, group: np.ndarray | None = None, scatter: float = 1.0
) -> Learned:
    """`expected` is [donors, regions], or [regions] for all: the shares from which the class departs.

    How far it departs is learned across the regions, apart for each `group` of them. `scatter` is how much the
    `donors` are expected to differ, beside how much people do.
    """
    logits = np.broadcast_to(special.logit(expected.clip(MIN_SHARE, 1 - MIN_SHARE)), (len(donors), expected.shape[-1]))
    centre = logits.mean(axis=0)
    moves = np.round((logits - centre) / STEP).astype(int)
    centre = np.round((centre - LOGITS[0]) / STEP).astype(int)
    group = np.zeros(len(centre), dtype=int) if group is None else group
    share, variance = _by_group(donors, centre, moves, group, scatter)
    shifts = np.array([_shifts(donor, share, variance, move) for donor, move in zip(donors, moves)])
    if len(donors) > 1:
        weights = special.softmax(shifts - (STEP * _SHIFTS / PERSON_DEVIATION) ** 2 / 2, axis=1)
        if (usual := np.round(weights @ _SHIFTS - (weights @ _SHIFTS).mean()).astype(int)).any():
            share, variance = _by_group(donors, centre, moves + usual[:, None], group, scatter)
    return Learned(share, variance, shifts)


def person_deviation(shifts: Sequence[np.ndarray], scatter: float = 1.0) -> float:
    """Of a new person's shift from the references' mean. `shifts` has each class's, whose means are their own."""
    usual = scatter * PERSON_DEVIATION
    deviations = usual * np.exp(np.linspace(-1.2, 1.5, 10))
    steps = STEP * _SHIFTS
    around = special.softmax(-(((steps[:, None, None] - steps[:, None]) / deviations) ** 2) / 2, axis=0)
    posterior, uncertainty = -((np.log(deviations / usual) / 0.6) ** 2) / 2, []
    for logs in shifts:
        by_mean = np.log(np.tensordot(special.softmax(logs, axis=1), around, 1) + 1e-300).sum(axis=0)
        posterior += special.logsumexp(by_mean, axis=0)
        uncertainty.append(steps**2 @ special.softmax(by_mean, axis=0))
    return float(np.sqrt(special.softmax(posterior) @ (deviations**2 + np.mean(uncertainty, axis=0))))


def _tempered(donor: Summary) -> Summary:
    return Summary(donor.region, donor.histogram / (1 + donor.clumping))


def _log_table(donor: Summary) -> np.ndarray:
    table, anything = _tempered(donor).tables()
    table += (_STRAY * anything[:, None, None]).astype(np.float32)
    return np.log(table, out=table)


def _shifts(donor: Summary, share: np.ndarray, variance: np.ndarray, move: np.ndarray) -> np.ndarray:
    donor = donor.take(np.flatnonzero(share[donor.region] < 0.3)[:_REGIONS_AT_ONCE])
    share, variance = share[donor.region], variance[donor.region]
    column = np.round((special.logit(share) - LOGITS[0]) / STEP).astype(int) + move[donor.region]
    row = np.searchsorted(LOG_SPREADS[:-1] + 0.5, np.log(variance / (share * (1 - share)) ** 2))
    columns = (column[:, None] + _SHIFTS).clip(0, _POINTS - 1)
    values, anything = _tempered(donor).table_at(columns, row)
    return np.log(values + _STRAY * anything[:, None]).sum(axis=0)


def _by_group(
    donors: Sequence[Summary], centre: np.ndarray, moves: np.ndarray, group: np.ndarray, scatter: float
) -> tuple[np.ndarray, np.ndarray]:
    share, spread = np.zeros((2, len(centre)))
    for regions in (np.flatnonzero(group == value) for value in np.unique(group)):
        prior = None
        parts = -(-len(regions) // _REGIONS_AT_ONCE)
        for some in (regions[first::parts] for first in range(parts)):
            joint, offset = _joint(donors, some, moves), np.arange(_POINTS) - centre[some, None] + _POINTS - 1
            if prior is None:
                every = 1 + len(some) // _MAX_REGIONS_TO_LEARN_FROM
                prior = _prior(joint[::every], offset[::every], len(donors) > 1, scatter)
            by_offset, by_spread = prior[0][offset], prior[1][_BAND]
            posterior = by_offset * _over_spreads(joint, by_spread)
            total = posterior.sum(axis=1)
            share[some] = mean = posterior @ SHARES / total
            between = (by_offset * _over_spreads(joint, by_spread * np.log1p(np.exp(LOG_SPREADS)))).sum(axis=1) / total
            uncertain = (posterior @ SHARES**2 / total - mean**2) / (mean * (1 - mean)) ** 2
            spread[some] = np.exp(between) * (1 + np.maximum(uncertain, 0)) - 1
    share = share.clip(MIN_SHARE, 1 - MIN_SHARE)
    return share, np.minimum(spread * share * (1 - share), 0.9) * share * (1 - share)


def _over_spreads(joint: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """[regions, means]: the sum with [means, spreads] `weights`."""
    return np.einsum("rsm,sm->rm", joint, weights.T.astype(np.float32, order="C"))


def _joint(donors: Sequence[Summary], regions: np.ndarray, moves: np.ndarray) -> np.ndarray:
    """[regions, spreads, means]: the likelihood of all the donors."""
    logs = np.zeros((len(regions), _POINTS, len(LOG_SPREADS)), dtype=np.float32)
    for donor, move in zip(donors, moves):
        donor = donor.take(np.isin(donor.region, regions))
        table, move = _log_table(donor), move[donor.region]
        if move.any():
            table = table[np.arange(len(move))[:, None], (np.arange(_POINTS) + move[:, None]).clip(0, _POINTS - 1)]
        logs[np.searchsorted(regions, donor.region)] += table
    logs -= logs.max(axis=(1, 2), keepdims=True)
    return np.ascontiguousarray(np.exp(np.maximum(logs, -40, out=logs), out=logs).transpose(0, 2, 1))


def _prior(joint: np.ndarray, offset: np.ndarray, learn_spread: bool, scatter: float) -> tuple[np.ndarray, np.ndarray]:
    """Over the mean's offset from what was expected, and over the spread in each band, by smoothed EM."""
    offsets = STEP * np.arange(1 - _POINTS, _POINTS)
    wide = special.softmax(-np.abs(offsets) / 2.5)
    usual = np.log(np.expm1((scatter * prior_deviation(np.array([0.003, 0.04, 0.5, 0.95]))) ** 2))
    weak = special.softmax(-((LOG_SPREADS - usual[:, None]) ** 2) / 2, axis=1)
    by_offset, by_spread = wide, weak
    joint, first = np.ascontiguousarray(joint), offset[:, 0].copy()
    for _ in range(_ROUNDS):
        at_offsets, at_spreads = _expected(joint, first, by_offset, by_spread[_BAND].T.astype(np.float32, order="C"))
        by_offset = (np.convolve(np.pad(at_offsets, 4, "symmetric"), _SMOOTHING, "valid") + wide) / (len(offset) + 1)
        if learn_spread:
            by_spread = np.eye(len(weak))[_BAND].T @ at_spreads.T + _PRIOR_REGIONS * weak
            by_spread /= by_spread.sum(axis=1, keepdims=True)
    return by_offset, by_spread


@kernel
def _expected(
    joint: np.ndarray, first: np.ndarray, by_offset: np.ndarray, by_spread: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The regions' posteriors, summed by offset and as [spreads, means]. Each one's offsets run on from `first`."""
    regions, spreads, means = joint.shape
    at_offsets, at_spreads = np.zeros(len(by_offset)), np.zeros((spreads, means), np.float32)
    marginal, weight = np.empty(means, np.float32), np.empty(means, np.float32)
    for region in range(regions):
        prior, counts, total = by_offset[first[region] :], at_offsets[first[region] :], 0.0
        marginal[:] = 0
        for spread in range(spreads):
            for mean in range(means):
                marginal[mean] += joint[region, spread, mean] * by_spread[spread, mean]
        for mean in range(means):
            total += prior[mean] * marginal[mean]
        for mean in range(means):
            weight[mean] = prior[mean] / total
            counts[mean] += weight[mean] * marginal[mean]
        for spread in range(spreads):
            for mean in range(means):
                at_spreads[spread, mean] += joint[region, spread, mean] * weight[mean]
    return at_offsets, at_spreads * by_spread
