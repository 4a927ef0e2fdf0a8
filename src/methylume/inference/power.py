"""The detection limit of a planned study, by drawing patients from the population and running the test on them."""

from typing import NamedTuple

import numpy as np
from scipy import special

from methylume.inference.fit import SPREAD_DEVIATION, Fit
from methylume.inference.likelihood import TILTS, UNEVEN_FLOOR
from methylume.inference.profile import profile
from methylume.inference.summary import Summary
from methylume.models.population import BAND_WIDTHS, BANDS, Population, Tumours
from methylume.models.scales import CLUMPING
from methylume.models.states import States

_Z, _POWER = 1.645, 0.95
_ROUNDS, _PATIENTS_A_ROUND = 5, 40
_SPREAD_OF_FRACTIONS = 0.4
"""In logs, to either side of the limit so far."""


class Assay(NamedTuple):
    population: Population
    depth: np.ndarray
    """[regions]: in proportion to their fragments."""
    ratios: np.ndarray | None
    """[regions, 2, bins]: how usual and marked molecules spread over a `Summary`'s bins. None for counts."""
    doubt: np.ndarray
    """[regions]: the part of a new donor's variance that more healthy references would take away."""

    def within(self, regions: np.ndarray) -> Assay:
        ratios = None if self.ratios is None else self.ratios[regions]
        return Assay(self.population.within(regions), self.depth[regions], ratios, self.doubt[regions])

    def sample(self, rng: np.random.Generator, fraction: float, fragments: int) -> Summary:
        """Of a new person, with this fraction of a new tumour."""
        population = self.population
        share = (1 - fraction) * _healthy(rng, population)
        if fraction:
            tumours = population.tumours[int(rng.choice(sorted(population.tumours)))]
            share += fraction * _tumour(rng, tumours, population.ceiling)
        counts = rng.multinomial(fragments, self.depth / self.depth.sum())
        region = np.flatnonzero(counts)
        counts, share = counts[region], share[region].clip(0, 1)
        if self.ratios is None:
            calls = 1 + CLUMPING  # of each fragment, and all alike
            return Summary.of_counts(region, calls * rng.binomial(counts, share), calls * counts, CLUMPING)
        usual, marked = self.ratios[region].transpose(1, 0, 2)
        return Summary(region, rng.multinomial(counts, usual + share[:, None] * (marked - usual)).astype(float))


def ratios_of(states: States, rates: np.ndarray, cpgs: float) -> np.ndarray:
    """`Assay.ratios`, for fragments with so many calls on average. `rates` is each part's methylation, by region."""
    calls, methylated = np.tril_indices(int(2 * cpgs) + 4)
    calls, methylated = calls[1:], methylated[1:]
    ways = special.binom(calls, methylated) * np.exp(special.xlogy(calls - 1, cpgs - 1) - special.gammaln(calls))
    histograms = []
    for weights, levels in zip(states.weights, rates.astype(float).clip(1e-3, 1 - 1e-3)[..., None]):
        likelihood = np.maximum(weights @ (levels**methylated * (1 - levels) ** (calls - methylated)), 1e-300)
        histograms.append(Summary.binned(np.log(likelihood[1] / likelihood[0]), likelihood * ways))
    return np.array(histograms) / np.sum(histograms, axis=2, keepdims=True)


def simulated_limit(assay: Assay, fragments: int, guess: float, seed: int) -> float:
    """The fraction at which 95% of patients get p < 0.05, or 1 if none is enough.

    Each patient's z-score rises about as the log of the fraction, so it tells at which fraction that patient would
    just be detected. Each round is drawn around the 95th percentile of those so far.
    """
    limit, tried, scores = np.log(guess), np.zeros(0), np.zeros(0)
    offsets = _SPREAD_OF_FRACTIONS * np.linspace(-1, 1, _PATIENTS_A_ROUND)
    for round in range(_ROUNDS):
        logs = min(limit, -_SPREAD_OF_FRACTIONS) + offsets
        # Every panel and depth meets much the same people, so that chance does not reorder their limits.
        patients = (np.random.default_rng([seed, round, patient]) for patient in range(len(logs)))
        found = [
            _score(assay.sample(rng, np.exp(log), fragments), assay.population) for rng, log in zip(patients, logs)
        ]
        tried, scores = np.append(tried, logs), np.append(scores, found)
        near = np.abs(tried - logs.mean()) < 2 * _SPREAD_OF_FRACTIONS
        slope = max(np.polyfit(tried[near], scores[near], 1)[0], 1.0)
        needed = np.quantile(tried[near] + (_Z - scores[near]) / slope, _POWER)
        if (limit := min(np.clip(needed, limit - 1, limit + 1), 0)) == 0 and round:
            break
    return float(np.exp(limit))


def _score(summary: Summary, population: Population) -> float:
    fit = Fit(summary, population, unmarked=population.all_marked, foreign=True)
    p_value = profile(fit, [population.tumours[label] for label in sorted(population.tumours)]).p_value
    return float(np.clip(-special.ndtri(p_value), 0, 3 * _Z))


def _healthy(rng: np.random.Generator, population: Population) -> np.ndarray:
    """The normal classes are in equal shares."""
    shift, normal = population.person_deviation.item() * rng.normal(), population.normal
    mean = population.share[:, normal].mean(axis=1)
    variance = (
        population.donor_variance[:, normal].mean(axis=1) / normal.sum() * np.exp(SPREAD_DEVIATION * rng.normal())
    )
    floor = population.floor_deviation * abs(rng.normal()) * rng.gamma(UNEVEN_FLOOR**-2, UNEVEN_FLOOR**2, len(mean))
    deviation = np.sqrt(np.log1p(variance / (mean * (1 - mean)) ** 2))
    own = deviation * rng.normal(size=len(mean)) - (1 - 2 * mean) * deviation**2 / 2
    shift *= population.background / np.maximum(mean, population.background)  # a type's own markers stay
    return floor + special.expit(special.logit(mean) + own + shift)


def _tumour(rng: np.random.Generator, tumours: Tumours, ceiling: np.ndarray) -> np.ndarray:
    edge = tumours.edge[0] * np.exp(tumours.edge[1] * rng.normal())
    weights = (tumours.bands * np.exp(tumours.tilt_deviations * rng.normal(size=len(TILTS)) @ TILTS)).cumsum(axis=1)
    band = (weights < rng.random((len(weights), 1)) * weights[:, -1:]).sum(axis=1)
    cells = np.maximum(BANDS[band] + BAND_WIDTHS[band] * rng.normal(size=len(band)), 0)
    copies = np.exp(tumours.copy_number_deviation * rng.normal(size=len(band)) - tumours.copy_number_deviation**2 / 2)
    return tumours.unaltered + edge * cells * copies * np.maximum(ceiling - tumours.unaltered, 0)
