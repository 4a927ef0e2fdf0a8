"""Simulated references and plasma with the troubles of real studies.

It is unlike the fitted model on purpose. Healthy shares are gamma-distributed with rare clones, tumours come in
subtypes and have a few distinct subclones, copy numbers change by whole arms, and a molecule has a level of its own
along which its calls run in streaks.
"""

from dataclasses import dataclass, fields
from typing import NamedTuple

import numpy as np
from scipy import special

from methylume.genome import ragged
from methylume.genome.reads import Reads
from methylume.genome.regions import Regions
from methylume.jit import kernel
from methylume.simulation.population import CONTIG, Population

_CPGS, _ARMS, _SUBTYPES = 16, 20, 3


@dataclass(frozen=True)
class Troubles:
    """Without any, people still differ: each tumour alters its own markers, and each person has a background."""

    subclones: bool = False
    """A tumour has 30 to 60% of its altered markers in nearly all cells, and the rest in 5 to 90% of them."""
    impure: bool = False
    """Reference tumours are 35 to 85% pure."""
    copy_number: bool = False
    """Tumours gain and lose a third of their arms."""
    blood: bool = False
    """Plasma, unlike the normal references, is like tumour at 15% of the markers, and holds a little of a tissue that
    is so at 5% more."""
    organ: bool = False
    """40% of the markers are the organ's. Half of all plasmas hold 0.5 to 15% of its DNA."""
    uneven_depth: bool = False
    """Markers differ about tenfold in depth, and one is a thousand times the median."""
    dependent_calls: bool = False
    """Molecules have levels of their own, calls run in streaks, and each sample has its own rates of wrong calls."""

    @classmethod
    def all(cls) -> Troubles:
        return cls(**{field.name: True for field in fields(cls)})


class Person(NamedTuple):
    """Shares of altered molecules, and copy numbers, at each marker."""

    tissue: np.ndarray
    plasma: np.ndarray
    tumour: np.ndarray
    copies: np.ndarray


class Clinic:
    """A set of markers, and the people who are tested on it.

    `real_levels` is [regions, tumours], from 0 to 1. With it, each tumour takes its levels from one of those.
    """

    def __init__(
        self, rng: np.random.Generator, troubles: Troubles, markers: int = 200, real_levels: np.ndarray | None = None
    ) -> None:
        self.troubles, self.layout = troubles, Population.draw(rng, markers, _CPGS)
        self.loses = np.arange(markers) % 3 == 0
        self._cpg_effect = rng.normal(0, 0.4, (markers, 2, _CPGS))
        self._background = 10 ** rng.uniform(-4, -2.4, markers)  # 0.1% on average
        self._prevalence = special.expit(rng.normal(0.8, 0.9, markers) + rng.normal(0, 0.6, (_SUBTYPES, markers)))
        self._real_levels = None if real_levels is None else real_levels[rng.choice(len(real_levels), markers)]
        place = rng.permutation(markers) / markers
        self._of_organ = troubles.organ & (rng.permutation(markers) < 0.4 * markers)
        self._in_blood = np.where(troubles.blood & (place < 0.15), rng.uniform(0.3, 0.95, markers), 0)
        self._in_other_tissue = np.where(troubles.blood & (place >= 0.95), rng.uniform(0.6, 1, markers), 0)
        self._in_organ = self._of_organ * rng.uniform(0.85, 1, markers)
        self._depth = np.ones(markers)
        if troubles.uneven_depth:
            self._depth = rng.lognormal(0, 0.8, markers)
            self._depth[rng.integers(markers)] = 1000

    @property
    def regions(self) -> Regions:
        return self.layout.regions

    def person(self, rng: np.random.Generator) -> Person:
        markers = len(self._background)
        tissue = self._background * rng.gamma(8, 1 / 8) * rng.gamma(2, 1 / 2, markers)
        tissue += np.where(rng.random(markers) < 0.003, 10 ** rng.uniform(-2.5, -1, markers), 0)  # benign clones
        blood = np.minimum(self._in_blood * rng.uniform(0.8, 1.2, markers), 1)
        plasma = np.minimum(tissue + blood + rng.uniform(0.005, 0.08) * self._in_other_tissue, 1)
        altered = np.where(self._of_organ, self._in_organ, self._alterations(rng))
        copies = np.ones(_ARMS)
        if self.troubles.copy_number:
            copies = rng.choice(np.array([0.5, 1, 1.5, 2]), _ARMS, p=[0.15, 0.66, 0.15, 0.04])
        return Person(tissue, plasma, altered + (1 - altered) * tissue, copies[np.arange(markers) * _ARMS // markers])

    def _alterations(self, rng: np.random.Generator) -> np.ndarray:
        markers = len(self._background)
        if self._real_levels is not None:
            return self._real_levels[:, rng.integers(self._real_levels.shape[1])]
        prevalence = self._prevalence[rng.integers(_SUBTYPES)] ** rng.uniform(0.6, 1.5)
        cells = rng.uniform(0.9, 1, markers)
        if self.troubles.subclones:
            subclone = rng.choice(rng.uniform(0.05, 0.9, rng.integers(3, 9)), markers) * rng.uniform(0.85, 1.1, markers)
            cells = np.where(rng.random(markers) < rng.uniform(0.3, 0.6), cells, subclone)
        return np.where(rng.random(markers) < prevalence, cells, 0)

    def normal(self, rng: np.random.Generator, fragments: int, person: Person | None = None) -> Reads:
        person = person or self.person(rng)
        return self._mixed(rng, fragments, person, 0, person.tissue)

    def tumour(self, rng: np.random.Generator, fragments: int, person: Person | None = None) -> tuple[Reads, float]:
        """A reference and its purity. Up to half of the rest is the organ."""
        person, purity = person or self.person(rng), rng.uniform(0.35, 0.85) if self.troubles.impure else 1.0
        rest = person.tissue + rng.uniform(0, 0.5) * self._in_organ
        return self._mixed(rng, fragments, person, purity, rest), purity

    def plasma(
        self,
        rng: np.random.Generator,
        fraction: float,
        fragments: int,
        *,
        person: Person | None = None,
        organ: float | None = None,
    ) -> Reads:
        """`organ` is its share of what is not tumour."""
        person = person or self.person(rng)
        if organ is None:
            organ = 0
            if self.troubles.organ:
                organ = float(rng.choice([0, np.exp(rng.uniform(np.log(0.005), np.log(0.15)))]))
        rest = (1 - organ) * person.plasma + organ * np.maximum(self._in_organ, person.tissue)
        return self._mixed(rng, fragments, person, fraction, rest)

    def _mixed(self, rng: np.random.Generator, number: int, person: Person, fraction: float, rest: np.ndarray) -> Reads:
        """`fraction` of the fragments are the tumour's, were all markers of one depth."""
        of_tumour = fraction * person.copies / person.copies.mean()
        weight = self._depth * (of_tumour + 1 - fraction)
        share = (of_tumour * person.tumour + (1 - fraction) * rest) / (of_tumour + 1 - fraction)
        marker = np.repeat(np.arange(len(weight)), rng.multinomial(number, weight / weight.sum()))
        return self.molecules(rng, marker, rng.random(number) < share[marker])

    def molecules(self, rng: np.random.Generator, marker: np.ndarray, altered: np.ndarray) -> Reads:
        length = rng.integers(4, 12, len(marker))
        offsets, first = ragged.offsets_of(length), rng.integers(_CPGS - length + 1)
        row = ragged.rows_of(offsets)
        cpg = marker[row] * _CPGS + np.arange(len(row)) + (first - offsets[:-1])[row]
        odds = np.where(altered, 5.0, 0.055)
        repeats, wrong = np.zeros(len(row), dtype=bool), np.zeros(2)
        if self.troubles.dependent_calls:
            odds *= rng.lognormal(0, 0.6, len(marker))
            repeats, wrong = rng.random(len(row), np.float32) < 0.2, rng.uniform(0, 0.015, 2)
            repeats[offsets[:-1]] = False
        odds = odds[row] * np.exp(self._cpg_effect).transpose(0, 2, 1).ravel()[2 * cpg + altered[row]]
        calls = _in_streaks(rng.random(len(row), np.float32) * (1 + odds) < odds, repeats) ^ self.loses[marker][row]
        if wrong.any():
            calls ^= rng.random(len(row), np.float32) < np.where(calls, *wrong)
        return Reads.from_calls([CONTIG], np.zeros(len(marker)), offsets, self.layout.positions.ravel()[cpg], calls)


@kernel
def _in_streaks(calls: np.ndarray, repeats: np.ndarray) -> np.ndarray:
    for call in range(len(calls)):
        if repeats[call]:
            calls[call] = calls[call - 1]
    return calls
