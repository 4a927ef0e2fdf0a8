"""Planning a study: the best markers, the detection limit of each panel and depth, and what sets it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from methylume.cohorts.reading import Observed
from methylume.formats import files, results
from methylume.inference.controls import with_controls
from methylume.inference.detection import detection_limit
from methylume.inference.fit import Fit
from methylume.inference.measuring import measure_for, summary_of
from methylume.inference.optimiser import climb
from methylume.inference.power import Assay, ratios_of, simulated_limit
from methylume.inference.summary import Summary
from methylume.models.epialleles.model import Epialleles
from methylume.models.model import Model
from methylume.models.population import BANDS, Population
from methylume.models.scales import CLUMPING
from methylume.options import StrPath
from methylume.parallel import Compute, ordered_map
from methylume.progress import track
from methylume.reporting import page
lazy from methylume.reporting import planning

PLAN, PANEL, FIGURE = "plan.tsv", "panel.bed", "plan.svg"
_USUAL_CPGS = 6.0
_RELIEF = 4
"""To see what sets a limit, each source of noise in turn is made this many times smaller."""


def output_folder(folder: StrPath, inputs: Sequence[object] = ()) -> files.OutputFolder:
    return files.OutputFolder("plan", folder, (PLAN, PANEL, FIGURE, page.PAGE), inputs)


@dataclass(frozen=True, eq=False)
class Plan:
    limits: pd.DataFrame
    """One row for each number of markers and of fragments."""
    panel: pd.DataFrame = field(repr=False)
    """The markers of the largest panel, best first."""
    about: dict[str, Any]

    def save(self, folder: StrPath) -> None:
        with output_folder(folder).writing() as made:
            results.write_table([self.limits], made / PLAN)
            results.write_table([self.panel.rename(columns={"chrom": "#chrom"})], made / PANEL)
            planning.write(made, made / FIGURE, self.limits, self.about)


def assay_of(model: Model, controls: Sequence[Sequence[Observed]], compute: Compute) -> Assay:
    """`controls` has each donor's samples. Without any, samples are taken to be like the normal references."""
    samples = [sample for donor in controls for sample in donor]
    by_calls = any(sample.pieces is None for sample in samples) if samples else model.calls is not None
    population = model.of_calls if by_calls else model.population
    calls = model.profiles.calls[:, population.normal].sum(axis=1)

    def summary(sample: Observed) -> Summary:
        if by_calls or sample.pieces is None:
            return summary_of(sample.counts, population.gains)
        return measure_for(model, sample.pieces, compute).summary

    if samples:
        population = with_controls(population, [Summary.pooled(list(map(summary, donor))) for donor in controls])
        calls = np.sum([sample.counts[1] for sample in samples], axis=0)
    cpgs = 1 + CLUMPING if by_calls else _cpgs_a_fragment(model, samples)
    doubt = _doubt(population, len(controls) or _donors(model)["normals"], calls / cpgs)
    if by_calls:
        return Assay(population, calls + 1.0, None, doubt)
    components = model.classifier.rough()
    if model.states.of_components and isinstance(components, Epialleles):
        states, rates = model.states, components.rates[len(components.sites) :]
    else:
        states, rates = replace(model.states, weights=np.tile(np.eye(2), (len(calls), 1, 1))), model.states.levels
    return Assay(population, calls + 1.0, ratios_of(states, rates, cpgs), doubt)


def _donors(model: Model) -> dict[str, int]:
    is_tumour = model.references["label"].isin(model.cancers)
    return {"tumours": int(is_tumour.sum()), "normals": int((~is_tumour).sum())}


def _doubt(population: Population, donors: int, fragments: np.ndarray) -> np.ndarray:
    """A mean of n donors has one part in n + 1 of a new donor's variance, and the error of counting besides."""
    mean, variance = _of_healthy(population)
    return np.minimum(1 / (donors + 1) + mean**2 / (1 + mean * fragments) / variance, 0.9)


def _of_healthy(population: Population) -> tuple[np.ndarray, np.ndarray]:
    normal = population.normal
    return population.share[:, normal].mean(axis=1), population.donor_variance[:, normal].mean(axis=1)


def _cpgs_a_fragment(model: Model, controls: Sequence[Observed]) -> float:
    calls, fragments = model.profiles.calls.sum(), sum(model.training.get("fragments", ()))
    if controls:
        calls = sum(sample.counts[1].sum() for sample in controls)
        fragments = sum(sample.pieces.weight.sum() for sample in controls if sample.pieces)
    elif np.ptp(model.profiles.calls) == 0:  # a model of the first format has not kept them
        return _USUAL_CPGS
    return float(np.clip(calls / fragments, 1.5, 20))


def plan_of(model: Model, assay: Assay, sizes: Sequence[int], depths: Sequence[int], seed: int, threads: int) -> Plan:
    about = _donors(model) | {"controlled": assay.population.controlled}
    usual_depth = np.exp(np.log(depths).mean() - np.log(sizes).mean())
    order = ranked(assay, int(usual_depth * len(assay.depth)) + 1)

    def row(cell: tuple[int, int]) -> tuple[int, int, float, str]:
        panel, fragments = assay.within(np.sort(order[: cell[0]])), cell[1]
        limit = simulated_limit(panel, fragments, rough_limit(panel, fragments), seed)
        return *cell, limit, _limited_by(panel, fragments, about["tumours"])

    cells = list(product(sizes, depths))
    rows = list(track(ordered_map(row, cells, threads), "simulating patients", len(cells)))
    limits = pd.DataFrame(rows, columns=["markers", "fragments", "detection_limit", "limited_by"])
    limits["detection_limit"] = limits.groupby("markers")["detection_limit"].transform(_never_rising)
    markers = model.markers.join(model.regions.table.filter(["start_cpg", "end_cpg"]))
    markers = markers.rename(columns={"start_cpg": "startCpG", "end_cpg": "endCpG"})
    return Plan(limits, markers.iloc[order[: max(sizes)]].reset_index(drop=True), about)


def _never_rising(limits: pd.Series) -> pd.Series:
    """More fragments cannot raise a limit, so where the simulation says so, both sides meet halfway."""
    return np.sqrt(limits.cummin() * limits[::-1].cummax()[::-1])


def ranked(assay: Assay, fragments: int) -> np.ndarray:
    """The regions, best first, by what each tells near the detection limit less what its fragments would elsewhere.

    With several cancer classes, each has its turn.
    """
    population, fraction = assay.population, min(rough_limit(assay, fragments), 0.1)
    mean, variance = _of_healthy(population)
    depth, ranks = fragments * assay.depth / np.median(assay.depth) / len(assay.depth), []
    for tumours in population.tumours.values():
        span = fraction * np.maximum(population.ceiling - np.maximum(tumours.unaltered, mean), 0)
        signal, square = span * (tumours.bands @ BANDS), span**2 * (tumours.bands @ BANDS**2)
        sampling, people = (mean + signal) / depth, variance + square - signal**2
        information = signal**2 / (sampling + people)
        by_depth = (information * sampling / (sampling + people) / depth).mean()
        value = information * (1 - tumours.of_organ) - by_depth * depth / 2
        ranks.append(np.argsort(np.argsort(-value, kind="stable")))
    return np.argsort(np.min(ranks, axis=0), kind="stable")


def rough_limit(assay: Assay, fragments: int) -> float:
    """As `deconvolve` would give it for a healthy person."""
    population = assay.population
    fit = Fit(assay.sample(np.random.default_rng(0), 0, fragments), population, foreign=True)
    limits = [
        detection_limit(problem, climb(problem, 0, fit.start), population.lookalike_deviation)
        for problem in map(fit.possible, population.tumours.values())
    ]
    return float(np.exp(np.log(limits).mean()))


def _limited_by(assay: Assay, fragments: int, tumours: int) -> str:
    """The source of noise whose relief would lower the limit most."""
    population, doubt = assay.population, assay.doubt
    alike = _with_variance(population, doubt + (1 - doubt) / _RELIEF)
    known = _with_more_tumours(_with_variance(population, 1 - doubt + doubt / _RELIEF), tumours)
    limits = {
        "depth": rough_limit(assay, _RELIEF * fragments),
        "healthy variation": rough_limit(assay._replace(population=alike), fragments),
        "references": rough_limit(assay._replace(population=known), fragments),
    }
    return min(limits, key=limits.__getitem__)


def _with_variance(population: Population, factor: np.ndarray) -> Population:
    return replace(
        population,
        donor_variance=population.donor_variance * factor[:, None],
        person_deviation=population.person_deviation * np.sqrt(factor.mean()),
        lookalikes=population.lookalikes * [1, factor.mean()],
    )


def _with_more_tumours(population: Population, donors: int) -> Population:
    """They would settle which markers are the organ's, and what an average tumour is like."""
    donors, tumours = max(donors, 1), {}
    for label, known in population.tumours.items():
        of_organ = special.expit(_RELIEF * special.logit(known.of_organ))
        deviations = known.tilt_deviations * np.sqrt((donors + 1 / _RELIEF) / (donors + 1))
        tumours[label] = replace(known, of_organ=of_organ, tilt_deviations=deviations)
    return replace(population, tumours=tumours)
