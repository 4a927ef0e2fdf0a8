"""One sample set against the population: the problems that its likelihood is computed for."""

import numpy as np
from scipy import optimize

from methylume.inference import problem as parameter
from methylume.inference.lookup import with_added
from methylume.inference.problem import Confounding, Problem
from methylume.inference.summary import Summary
from methylume.models.population import BANDS, Population, Tumours, prior_variance

POSSIBLE = Confounding(organ=(10.0, 0.68), foreign=(10.0, 0.28), unmarked=(1.0, 2.0))
"""What a test must hold against. Up to its limits, confounding costs next to nothing."""
POSSIBLE_WITH_CONTROLS = POSSIBLE._replace(foreign=(0.1, 0.22))
"""Controls have shown most of what is foreign to the references."""
LIKELY = Confounding(organ=(0.7, 0.68), foreign=(0.04, 0.26), unmarked=(0.1, 0.2))
"""What an estimate expects."""
LIKELY_BEYOND_A_BASELINE = LIKELY._replace(organ=(0.1, 0.68))
"""What the organ usually sheds is in the baseline, and flares are rare."""

SPREAD_DEVIATION, _CLUMPING_DEVIATION, _COPY_NUMBER_DEVIATION = 0.5, 1.0, 0.8
"""How far a sample's variances may be from the references': the first two as logs, the last as a ratio."""
_MOST_SHIFT = 0.015
"""The deviation of a shift as a share. Counts have a high background, and no assay doubles that."""
_MOST_CLUMPING = 3.0
"""As a log: 30 calls a molecule. With more, noise could pass for a tumour's altered and unaltered markers."""
_MIN_PROPENSITY = -1.5
"""A tumour that altered still fewer of its markers could not be told from foreign DNA."""
_UNCONTRADICTED_ORGAN = 0.1
"""The organ's prior mean where no marker can contradict it."""
_MIN_STRAY = 1e-3
"""The least share of regions that may show anything, so that one region never decides."""
_LEVELS = np.append(np.geomspace(5e-4, 0.02, 8, endpoint=False), np.geomspace(0.02, 0.97, 18))
"""Of foreign DNA. The higher ones are as sharp as a tumour's clonal band, or a tumour would explain them better."""
_LEVEL_WIDTHS = np.gradient(np.log(_LEVELS)) / 2


class Fit:
    """`unmarked` adds a normal type, last, that has no marker: the tissues that the references lack. `foreign` allows
    for DNA that shows in some of the regions only.
    """

    def __init__(
        self, summary: Summary, population: Population, *, unmarked: bool = False, foreign: bool = False
    ) -> None:
        self.summary, self._population, rows = summary, population, summary.region
        background = population.background[rows]
        share, variance = (
            values[rows].T[population.normal] for values in (population.share, population.donor_variance)
        )
        if unmarked:
            share, variance = np.vstack([share, background]), np.vstack([variance, prior_variance(background)])
        table, anything = summary.tables()
        weights, levels = _least_squares(summary, share, variance), _LEVELS if foreign else _LEVELS[:0]
        added = with_added(table, weights @ share, weights**2 @ variance, levels, _LEVEL_WIDTHS)
        self.types = slice(parameter.TYPES, parameter.TYPES + len(weights))
        self.start = np.concatenate([np.zeros(parameter.TYPES), weights, [0.03], np.full(len(levels), 0.002)])
        deviations, (lower, upper) = np.full(len(self.start), np.inf), np.zeros((2, len(self.start)))
        shifts, floors = (
            [parameter.SHIFT_OF_LOSSES, parameter.SHIFT_OF_GAINS],
            [parameter.FLOOR_OF_LOSSES, parameter.FLOOR_OF_GAINS],
        )
        deviations[shifts] = min(population.shift_deviation, _MOST_SHIFT / population.usual_background)
        deviations[floors] = population.floor_deviation
        clumping = [parameter.CLUMPING_OF_LOSSES, parameter.CLUMPING_OF_GAINS]
        deviations[parameter.SPREAD], deviations[clumping] = SPREAD_DEVIATION, _CLUMPING_DEVIATION
        either_way = [parameter.SPREAD, *clumping, *shifts]
        lower[either_way], upper[either_way] = -5, 5
        upper[clumping] = _MOST_CLUMPING
        self.start[parameter.ORGAN_EVENNESS] = lower[parameter.ORGAN_EVENNESS] = upper[parameter.ORGAN_EVENNESS] = 0.9
        lower[self.types.stop], upper[parameter.TYPES :] = _MIN_STRAY, 1
        nothing = np.zeros(len(rows))
        self.healthy = Problem(
            table=table,
            confounders=np.vstack([anything, added]),
            log_levels=np.log(np.append(1e-30, levels)),
            observed=summary.share,
            depth=summary.depth,
            clumping=summary.clumping / summary.depth,
            gains=population.gains[rows],
            share=np.ascontiguousarray(share, dtype=float),
            variance=np.ascontiguousarray(variance, dtype=float),
            background=background.astype(float),
            unmarked=unmarked,
            bands=np.zeros((len(BANDS), len(rows))),
            unaltered=nothing,
            unaltered_variance=nothing,
            span=nothing,
            not_organ=nothing,
            importance=nothing,
            edge=1.0,
            copy_number=0.0,
            deviations=deviations,
            lower=lower,
            upper=upper,
            confounding=LIKELY._replace(unmarked=POSSIBLE.unmarked),
        )

    def lookalike_deviation(self, parameters: np.ndarray) -> float:
        """A sample that lies further from the references region by region does so towards the tumour too."""
        return self._population.lookalike_deviation * float(np.exp(max(parameters[parameter.SPREAD], 0) / 2))

    def likely(self, tumours: Tumours) -> Problem:
        """With the confounding that is likely, and the sample's background as near the references' as theirs are."""
        problem, population = self.possible(tumours), self._population
        problem.deviations[parameter.SHIFT_OF_LOSSES : parameter.TYPES] *= (
            population.person_deviation / population.shift_deviation
        )
        likely = LIKELY_BEYOND_A_BASELINE if population.least_organ else LIKELY
        return problem._replace(confounding=_with_organ_of(tumours, likely))

    def possible(self, tumours: Tumours) -> Problem:
        """With the confounding that is possible."""
        healthy, rows = self.healthy, self.summary.region
        deviations, lower, upper = healthy.deviations.copy(), healthy.lower.copy(), healthy.upper.copy()
        deviations[parameter.OF_TUMOUR] = tumours.edge[1], _COPY_NUMBER_DEVIATION, *tumours.tilt_deviations
        lower[parameter.OF_TUMOUR], upper[parameter.OF_TUMOUR], lower[parameter.PROPENSITY] = -8, 8, _MIN_PROPENSITY
        lower[parameter.COPY_NUMBER], upper[parameter.FLOOR_OF_LOSSES : parameter.TYPES] = -0.95, 0.5
        least_organ = max(_LEVELS[0], self._population.least_organ)
        lower[parameter.OF_ORGAN], upper[parameter.OF_ORGAN] = (0, np.log(least_organ), 0.4), (2.5, 0, 1)
        altered = tumours.bands[rows] @ BANDS + 1e-9
        return healthy._replace(
            bands=np.ascontiguousarray(tumours.bands[rows].T, dtype=float),
            unaltered=tumours.unaltered[rows].astype(float),
            unaltered_variance=tumours.unaltered_variance[rows].astype(float),
            span=np.maximum(self._population.ceiling[rows] - tumours.unaltered[rows], 0.0, dtype=float),
            not_organ=np.log1p(-0.98 * tumours.of_organ[rows].astype(float)),
            importance=altered / altered.sum(),
            edge=float(tumours.edge[0]),
            copy_number=tumours.copy_number_deviation.item(),
            deviations=deviations,
            lower=lower,
            upper=upper,
            confounding=_with_organ_of(tumours, POSSIBLE_WITH_CONTROLS if self._population.controlled else POSSIBLE),
        )


def _with_organ_of(tumours: Tumours, confounding: Confounding) -> Confounding:
    """If tumours alter all markers alike, nothing sets the organ's apart. Then only the sample can show that it is."""
    (mean, limit), altered = confounding.organ, tumours.bands @ BANDS
    of_references = altered @ tumours.of_organ / altered.sum()  # they may show more than the usual limit
    limit = float(np.clip(of_references + 0.05, limit, 0.9))
    return confounding._replace(organ=(1 / (1 / mean + tumours.like_organ.item() / _UNCONTRADICTED_ORGAN), limit))


def _least_squares(summary: Summary, share: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """Weights of the normal types to start from."""
    weights = np.full(len(share), 1 / len(share))
    for _ in range(3 if len(weights) > 1 else 0):
        mean = weights @ share
        precision = 1 / (weights**2 @ variance + (mean * (1 - mean) + 1e-3) * (1 + summary.clumping) / summary.depth)
        gram, target = (share * precision) @ share.T, share @ (precision * summary.share)
        firm = gram.diagonal().max()  # what holds their sum near 1
        factor = np.linalg.cholesky(gram + firm + 1e-8 * firm * np.eye(len(gram)))
        weights = optimize.nnls(factor.T, np.linalg.solve(factor, target + firm), maxiter=50 * len(gram))[0] + 1e-6
        weights /= weights.sum()
    return weights
