"""A cancer class from its references: each one's purity, and which markers a new tumour will alter."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import special

from methylume.inference import problem as parameter
from methylume.inference.fit import LIKELY, Fit
from methylume.inference.likelihood import EVEN_ORGAN, UNEVEN_FLOOR, UNEVEN_ORGAN, evaluate
from methylume.inference.profile import Profile, purity_of
from methylume.inference.summary import Summary
from methylume.models import population as priors
from methylume.models.population import (
    BANDS,
    ELSEWHERE_BANDS,
    ORGAN_BANDS,
    PRIOR_DONORS,
    USUAL_BANDS,
    Population,
    Tumours,
)
from methylume.models.scales import ALTERED_LEVEL_DEVIATION

_CONCENTRATIONS = (1.0, 2.0, 4.0, 10.0, 30.0)
_ELSEWHERE_DONORS = 0.2
"""What the prior at other classes' markers is worth. They are so many that they could outweigh a tumour's own."""
_EDGE_BETWEEN_DONORS = 0.03
_ALL_PURE = 0.3
"""The prior probability that references without a stated purity are all pure, as cell lines and sorted cells are."""


class Learned(NamedTuple):
    tumours: Tumours
    purity: np.ndarray


def learn(
    donors: Sequence[Summary],
    stated: Sequence[float | None],
    healthy: Population,
    unaltered: np.ndarray,
    is_marker: np.ndarray,
) -> Learned:
    """`healthy` has the normal classes alone. A region `is_marker` unless it is plainly another class's."""
    regions, before = len(unaltered), np.where(is_marker[:, None], USUAL_BANDS, ELSEWHERE_BANDS)
    tumours = Tumours(
        bands=before,
        unaltered=unaltered,
        unaltered_variance=priors.prior_variance(unaltered),
        of_organ=np.zeros(regions),
        edge=np.array([1, 1e-3]),
        tilt_deviations=np.array([3, 2, 2.0]),
        copy_number_deviation=np.array([priors.COPY_NUMBER_DEVIATION]),
        like_organ=np.zeros(1),
    )
    # A reference holds its organ too, so its purity shows best once the other references have told the organ's markers.
    fits = [Fit(donor, healthy) for donor in donors]
    profiles, likelihoods = zip(*(_apparent(fit, tumours) for fit in fits))
    of_organ, bands, told_by_others = _markers(np.array(likelihoods), is_marker)
    if len(donors) > 1:
        told = (replace(tumours, of_organ=row, bands=_with_organ(before, row)) for row in told_by_others)
        profiles, likelihoods = zip(*map(_apparent, fits, told))
        of_organ, bands, _ = _markers(np.array(likelihoods), is_marker)
    edge, edge_deviation, purity = _edge(profiles, stated)
    if donors[0].clumping and not any(stated):  # counts cannot show how fully an altered molecule is marked
        edge_deviation = float(np.hypot(edge_deviation, ALTERED_LEVEL_DEVIATION))
    parameters = np.array([found.best.parameters for found in profiles])
    tilts = parameters[:, parameter.PROPENSITY : parameter.SLOPE + 1]
    squares = ((tilts - tilts.mean(axis=0)) ** 2).sum(axis=0) + PRIOR_DONORS * priors.TILT_DEVIATIONS**2
    copy_number = parameters[:, parameter.COPY_NUMBER].sum() / (len(donors) + PRIOR_DONORS)
    # What a reference has in all regions is of its tumour's cells: they lose methylation everywhere, and gain some.
    floor = np.median(parameters[:, [parameter.FLOOR_OF_LOSSES, parameter.FLOOR_OF_GAINS]] / purity[:, None], axis=0)
    floor = np.minimum(floor, 0.3)[healthy.gains.astype(int)]
    # Markers are chosen for being altered in every reference. So a few donors make the organ's too sure, and where
    # they all agree, the prior keeps its chance that a new tumour leaves a marker alone.
    bands = _with_organ(bands, of_organ * len(donors) / (len(donors) + 1))
    like_organ = priors.like_organ(bands)
    left_alone = like_organ * USUAL_BANDS[0] * PRIOR_DONORS / (PRIOR_DONORS + len(donors))
    tumours = replace(
        tumours,
        unaltered=unaltered + floor * (healthy.ceiling - unaltered),
        unaltered_variance=tumours.unaltered_variance + (UNEVEN_FLOOR * floor) ** 2,
        bands=(1 - left_alone) * bands + left_alone * (BANDS == 0),
        like_organ=like_organ,
        of_organ=of_organ,
        edge=np.array([edge, edge_deviation]),
        tilt_deviations=np.sqrt(squares / (len(donors) - 1 + PRIOR_DONORS) * (1 + 1 / len(donors))),
        copy_number_deviation=tumours.copy_number_deviation * (1 + copy_number),
    )
    return Learned(tumours, purity)


def _with_organ(bands: np.ndarray, of_organ: np.ndarray) -> np.ndarray:
    return of_organ[:, None] * ORGAN_BANDS + (1 - of_organ[:, None]) * bands


def _apparent(fit: Fit, tumours: Tumours) -> tuple[Profile, np.ndarray]:
    """The share at a reference's clonal markers, and [regions, bands + 1]: each band's likelihood, and the organ's."""
    problem = fit.possible(tumours)._replace(confounding=LIKELY._replace(foreign=(0.01, 0.05)))
    problem.lower[[parameter.PROPENSITY, parameter.ORGAN_EVENNESS]] = -8, 0.8
    found = purity_of(problem, fit.start)
    parameters, likelihood = found.best.parameters, np.ones((len(tumours.bands), len(BANDS) + 1))
    parts = evaluate(problem, found.best.fraction, parameters).found[:, 0]
    organ, evenness = ORGAN_BANDS @ parts[: len(BANDS)], parameters[parameter.ORGAN_EVENNESS]
    if parameters[parameter.ORGAN_EXTENT] > 0.3:
        organ = 0.98 * (evenness * parts[EVEN_ORGAN] + (1 - evenness) * parts[UNEVEN_ORGAN]) + 0.02 * organ
    likelihood[fit.summary.region] = (np.vstack([parts[: len(BANDS)], organ]) + 0.003 * problem.confounders[0]).T
    return found, likelihood


def _markers(likelihoods: np.ndarray, is_marker: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each marker's probability of being the organ's, and its bands if it is not.

    Whether a tumour alters a marker is beta-binomial, and in which band Dirichlet-multinomial. Both are centred on
    what holds across the markers, and how firmly is chosen by how well each donor is predicted from those before.
    """
    donors = len(likelihoods)
    as_organ, by_band = np.log(likelihoods[..., -1]).sum(axis=0), likelihoods[..., :-1]
    as_organ, before = as_organ - np.where(is_marker, 0, 50), np.where(is_marker[:, None], USUAL_BANDS, ELSEWHERE_BANDS)
    usual, share = before.copy(), priors.ORGAN_MARKERS
    concentrations: Sequence[float] = (4.0, 10.0)
    for round in range(6):
        if round in (2, 4) and donors > 1:
            concentrations = max(
                product(_CONCENTRATIONS, repeat=2),
                key=lambda pair: np.logaddexp(
                    np.log(share) + as_organ, np.log1p(-share) + _in_turn(by_band, usual, pair)[0]
                ).sum(),
            )
        as_cancer, counts = _in_turn(by_band, usual, concentrations)
        of_organ = special.expit(special.logit(share) + as_organ - as_cancer)
        # A donor is one observation of the bands' weights, however many markers it has. One alone shows no organ.
        for group, prior_donors in ((is_marker, 1), (~is_marker, _ELSEWHERE_DONORS)):
            seen = (group * (1 - of_organ)) @ counts + 1e-9
            usual[group] = (donors * seen / seen.sum() + prior_donors * before[group]) / (donors + prior_donors)
        share = min(((donors - 1) * of_organ.sum() / max(is_marker.sum(), 1) + priors.ORGAN_MARKERS) / donors, 0.5)
    bands = _predicted(counts, usual, concentrations)
    told = [
        special.logit(share)
        + as_organ
        - np.log(left_out[:, -1])
        - _in_turn(np.delete(by_band, index, 0), usual, concentrations)[0]
        for index, left_out in enumerate(likelihoods)
    ]
    return of_organ, bands, special.expit(told)


def _in_turn(by_band: np.ndarray, usual: np.ndarray, concentrations: Sequence[float]) -> tuple[np.ndarray, np.ndarray]:
    """Each marker's log-likelihood, and its expected number of donors in each band."""
    total, counts = np.zeros(by_band.shape[1]), np.zeros(by_band.shape[1:])
    for donor in by_band:
        joint = _predicted(counts, usual, concentrations) * donor
        total += np.log(joint.sum(axis=1))
        counts += joint / joint.sum(axis=1, keepdims=True)
    return total, counts


def _predicted(counts: np.ndarray, usual: np.ndarray, concentrations: Sequence[float]) -> np.ndarray:
    unaltered = (counts[:, :1] + concentrations[0] * usual[:, :1]) / (
        counts.sum(axis=1, keepdims=True) + concentrations[0]
    )
    altered = counts[:, 1:] + concentrations[1] * usual[:, 1:] / (1 - usual[:, :1])
    return np.column_stack([unaltered, (1 - unaltered) * altered / altered.sum(axis=1, keepdims=True)])


def _edge(profiles: Sequence[Profile], stated: Sequence[float | None]) -> tuple[float, float, np.ndarray]:
    """The edge, the deviation of a new tumour's log edge, and the purities.

    A reference shows only its purity times the edge. Stated purities tell the two apart. Without them the prior
    decides, unless all references show the same high share, as pure ones would.
    """
    edges = np.linspace(-1.5, 0.5, 401)
    apparent = np.log([max(found.fraction, 0.01) for found in profiles])
    errors = np.log([max(found.upper, 0.02) / max(found.lower, 0.005) for found in profiles]) / (2 * 1.96)
    errors = np.hypot(errors, _EDGE_BETWEEN_DONORS)
    known, purity = np.array([value is not None for value in stated]), np.array([value or 1.0 for value in stated])
    gaps = apparent - np.log(purity)
    distance = (edges - np.log(priors.EDGE)) / priors.EDGE_DEVIATION
    between = 0.0
    if known.any():
        between = gaps[known].var() if known.sum() > 1 else 0.0
        logs = -2 * np.log1p(distance**2 / 3)  # a stated purity may overrule the prior
        logs -= ((gaps[known] - edges[:, None]) ** 2 / np.maximum(errors[known] ** 2, between)).sum(axis=1) / 2
    else:
        logs = -(distance**2) / 2
    scores = (gaps[~known] - edges[:, None]) / errors[~known]
    pure = (-(scores**2) / 2 - np.log(errors[~known] * np.sqrt(2 * np.pi))).sum(axis=1)
    impure = (special.log_ndtr(-scores) + gaps[~known] - edges[:, None]).sum(axis=1)
    posterior = special.softmax([logs + pure + np.log(_ALL_PURE), logs + impure + np.log1p(-_ALL_PURE)])
    mean = posterior.sum(axis=0) @ edges
    variance = posterior.sum(axis=0) @ (edges - mean) ** 2 + max(between, _EDGE_BETWEEN_DONORS**2)
    if posterior[0].sum() < 0.5:
        purity = np.where(known, purity, np.minimum(np.exp(apparent - mean), 1))
    return float(np.exp(mean)), float(np.sqrt(variance)), purity
