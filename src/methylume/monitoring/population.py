"""A patient's own population: their blood as the normal class, and their tumour as the cancer class."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from methylume.inference import donors
from methylume.inference.controls import with_controls
from methylume.inference.estimator import Estimator
from methylume.inference.summary import Summary
from methylume.models.population import BANDS, ORGAN_MARKERS, Population, Tumours, prior_cross_assignment
from methylume.models.scales import ceiling_of_calls
from methylume.monitoring.tumour import any_tumour, own_tumour

_DRAW_SCATTER = 1 / 3
"""A person's draws differ a third as much as people do, until several baselines say otherwise."""
_MOST_BACKGROUND = 10
"""Times that of the cleanest quarter of the markers."""
_FLARE = 0.003
"""The least DNA of the organ that a draw may have beyond the baseline's, where nothing tells the organ's markers."""


class Summaries(NamedTuple):
    """Of what is known before the draws."""

    tumour: Summary | None
    stated_purity: float | None
    normals: Sequence[Summary]
    baselines: Sequence[Summary]
    controls: Sequence[Summary]
    """One for each donor."""

    def within(self, markers: np.ndarray) -> Summaries:
        normals, baselines, controls = ([one.within(markers) for one in group] for group in self[2:])
        return Summaries(self.tumour and self.tumour.within(markers), self.stated_purity, normals, baselines, controls)


class OwnPopulation(NamedTuple):
    markers: np.ndarray
    """The regions in use. The population has these alone."""
    population: Population
    origins: dict[int, float]
    """For each of its cancer classes: which of the model's it is (or -1), and how probably."""
    purity: float | None
    """None if there is no tumour, or nothing in it stands out."""
    altered: int | None


def own_population(known: Summaries, model: Population) -> OwnPopulation:
    """Without a model, `model` is as `unknown_population` gives it."""
    markers = _clean_markers(known.normals[:1] if _rests_on_a_normal(known, model) else known.baselines, model)
    known, model = known.within(markers), model.within(markers)
    healthy, classes = _healthy(known, model, None), dict(model.tumours)
    origins, purity, altered = dict.fromkeys(sorted(classes), 1.0), None, None
    if known.tumour is not None and len(known.tumour.region):
        origin, probability = _origin(known.tumour, model)
        found = own_tumour(known.tumour, known.stated_purity, healthy, classes.get(origin) or any_tumour(healthy))
        if found is not None:
            is_altered = found.tumours.bands[:, 2:].sum(axis=1) > 0.5  # the lowest band also takes up stray calls
            # Markers that a tumour alters tend to have a background of their own, which would else read as tumour.
            healthy = _healthy(known, model, is_altered)
            classes, origins = {origin: found.tumours}, {origin: probability}
            purity, altered = found.purity, int(is_altered.sum())
    tumours = [classes[label] for label in sorted(classes)] or [any_tumour(healthy)]
    if not model.tumours:
        origins = {-1: 1.0}
        # Any marker that is in all of the tumour's cells may be its organ's.
        tumours = [replace(tumours[0], of_organ=2 * ORGAN_MARKERS * tumours[0].bands[:, -1])]
        healthy = replace(healthy, least_organ=_FLARE if known.baselines else 0.0)
    return OwnPopulation(markers, _with_tumours(healthy, tumours), origins, purity, altered)


def unknown_population(known: Summaries, gains: np.ndarray) -> Population:
    """One normal class, which has in every region what is typical of the healthy samples."""
    healthy = Summary.pooled([*(known.baselines or known.controls or known.normals)])
    typical = np.median(healthy.share) + 0.5 / healthy.depth.mean()
    population = Population.with_means(np.full((len(gains), 1), typical), np.inf, gains)
    return replace(population, ceiling=ceiling_of_calls(population.background)) if healthy.clumping else population


def _rests_on_a_normal(known: Summaries, model: Population) -> bool:
    """Whether the patient's first normal sample must stand for their plasma."""
    return not (known.baselines or known.controls) and model.share.shape[1] == 1


def _clean_markers(samples: Sequence[Summary], model: Population) -> np.ndarray:
    """The regions in which none of the samples that stand for the patient's plasma has a high background.

    A high one is DNA of some tissue, which comes and goes between draws. If a draw had less of it than the baseline,
    the clean markers would seem raised beside these.
    """
    clean = np.ones(len(model.share), dtype=bool)
    for sample in samples:
        share = donors.learn([sample], model.background, scatter=_DRAW_SCATTER).share
        clean &= share <= _MOST_BACKGROUND * np.quantile(share[sample.region], 0.25)
    return np.flatnonzero(clean)


def _healthy(known: Summaries, model: Population, group: np.ndarray | None) -> Population:
    """The model's normal classes, moved to the controls and then to the baselines; and the patient's normals."""
    healthy, normals = model.keep(np.flatnonzero(model.normal)), list(known.normals)
    if known.controls:
        healthy = with_controls(healthy, known.controls, group)
    if known.baselines:
        # Cells of the patient's that look like tumour are in the baselines, so other people's no longer count.
        healthy = with_controls(healthy, known.baselines, group, _DRAW_SCATTER).with_lookalikes([])
    if _rests_on_a_normal(known, model):
        healthy = replace(with_controls(healthy, [normals.pop(0)], group), controlled=False)
    for normal in normals:  # each draw has its own share of these
        learned = donors.learn([normal], healthy.background, group, _DRAW_SCATTER)
        healthy = _with_class(healthy, learned.share, learned.variance)
    return healthy


def _origin(tumour: Summary, model: Population) -> tuple[int, float]:
    if len(model.tumours) < 2:
        return next(iter(model.tumours), -1), 1.0
    found = Estimator(model)(tumour).tumour
    assert found is not None
    return sorted(model.tumours)[found.origin.argmax()], float(found.origin.max())


def _with_class(population: Population, share: np.ndarray, variance: np.ndarray) -> Population:
    shares, variances = (
        np.column_stack([population.share, share]),
        np.column_stack([population.donor_variance, variance]),
    )
    return replace(population, share=shares, donor_variance=variances, cross_assignment=prior_cross_assignment(shares))


def _with_tumours(population: Population, classes: Sequence[Tumours]) -> Population:
    first = population.share.shape[1]
    for tumours in classes:
        span = tumours.edge[0] * (population.ceiling - tumours.unaltered)
        share = tumours.unaltered + span * (tumours.bands @ BANDS)
        population = _with_class(population, share, tumours.unaltered_variance)
    return replace(population, tumours=dict(enumerate(classes, first)))
