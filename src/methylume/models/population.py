"""How people differ: what the estimator expects of a new donor of each class, region by region.

A share is one of marked molecules (see `states.py`) or, for counts, of marked calls (see `scales.py`).
`docs/methods.md` has the formulas.
"""

import math
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

MIN_SHARE = 3e-5
_LEAST_KNOWN_SHARE = 1e-3
"""No atlas was counted on enough fragments to show less."""
_MARKER_EXCESS = 0.15

BANDS = np.array([0, 0.08, 0.2, 0.35, 0.53, 0.74, 1])
"""A tumour alters a marker in one of these shares of its cells: none, a subclone, or all."""
BAND_WIDTHS = np.array([0, 0.04, 0.06, 0.08, 0.1, 0.11, 0.07])
"""Standard deviations, which make neighbouring bands meet."""
USUAL_BANDS = np.array([0.35, 0.06, 0.06, 0.07, 0.08, 0.08, 0.3])
"""Of a tumour of which nothing is known: a third of the markers each unaltered, subclonal and clonal."""
ELSEWHERE_BANDS = np.array([0.8, 0.09, 0.05, 0.025, 0.015, 0.01, 0.01])
"""The same at the markers of other classes."""
ORGAN_BANDS = np.array([0.005, 0.002, 0.002, 0.003, 0.008, 0.06, 0.92])
"""At a marker that tumours keep from their organ."""

# The weak priors: what holds until references say otherwise.
PRIOR_DONORS = 3
"""How many donors a weak prior is worth."""
DONOR_DEVIATION = 0.7
"""Of a donor's logit share in one region, where the class is nearly unmarked."""
PERSON_DEVIATION = 0.3
"""Of the logit by which a donor's background is higher in all regions at once."""
ASSAY_DEVIATION = 0.3
"""The same between the references' assay and material, and the sample's."""
_ARTEFACTS, _LOOKALIKES = 0.5, 0.6
"""How much of the background may be artefacts, and how much cells that look like tumour."""
EDGE, EDGE_DEVIATION = 0.95, 0.05
"""The share of a tumour's molecules that are marked at its clonal markers, and the deviation of its log."""
TILT_DEVIATIONS = np.array([0.6, 0.8, 1.5])
"""Of a tumour's log odds to alter a marker, and to alter it in all cells; and of its slope over the subclonal bands."""
COPY_NUMBER_DEVIATION = 0.2
ORGAN_MARKERS = 0.25
_ENOUGH_UNLIKE_ORGAN = 0.2
"""Of all that tumours alter."""
STRENGTH_DEVIATION = 0.15
"""Of the log of how strongly a donor's cells show their type's markers."""
CROSS_ASSIGNMENT = (0.008, 0.3)
"""The deviation of the share of a type that reads as another: the least, and more for each unit of their likeness."""


@dataclass(frozen=True, eq=False)
class Tumours:
    """One cancer class."""

    bands: np.ndarray
    """[regions, bands]: the probability of each, for a new tumour."""
    unaltered: np.ndarray
    """[regions]: the share in cells that have not altered the marker."""
    unaltered_variance: np.ndarray
    of_organ: np.ndarray
    """[regions]: the probability that the marker is the organ's, and no sign of cancer."""
    edge: np.ndarray
    """The `EDGE`, and the deviation of a new tumour's from it."""
    tilt_deviations: np.ndarray
    copy_number_deviation: np.ndarray
    like_organ: np.ndarray
    """[1]: as the function of that name gives it."""

    @classmethod
    def with_means(cls, share: np.ndarray, background: np.ndarray, ceiling: np.ndarray) -> Tumours:
        """From the class's mean shares alone."""
        unaltered = np.minimum(share, background)
        altered = ((share - unaltered) / np.maximum(ceiling - unaltered, 0.01) / EDGE).clip(0.01, 0.97)
        tilted = USUAL_BANDS * np.exp(np.linspace(-40, 20, 241)[:, None] * BANDS)
        tilted /= tilted.sum(axis=1, keepdims=True)
        bands = tilted[np.searchsorted(tilted @ BANDS, altered)]
        of_organ = 2 * ORGAN_MARKERS * bands[:, -1] ** 2
        edge = np.array([EDGE, 2 * EDGE_DEVIATION])
        variance, copies = prior_variance(background), np.array([COPY_NUMBER_DEVIATION])
        return cls(bands, unaltered, variance, of_organ, edge, TILT_DEVIATIONS, copies, like_organ(bands))


@dataclass(frozen=True, eq=False)
class Population:
    share: np.ndarray
    """[regions, classes]: the mean over donors."""
    donor_variance: np.ndarray
    """[regions, classes]: of a new donor's share, with what the references leave uncertain."""
    gains: np.ndarray
    """[regions]: whether the marked state is the more methylated."""
    ceiling: np.ndarray
    """[regions]: the share in cells that have altered the marker. That is 1, except where shares are of calls."""
    person_deviation: np.ndarray
    """[1]"""
    cross_assignment: np.ndarray
    """[classes, classes]: the variance that a pure donor of the row's class gives the estimate of the column's."""
    tumours: dict[int, Tumours]
    """For each cancer class."""
    lookalikes: np.ndarray = field(default_factory=lambda: np.zeros(2))
    """The number of held-out healthy donors, and the sum of their `Tumour.excess`."""
    controlled: bool = False
    """Whether the normal classes are known from healthy samples of the same assay."""
    least_organ: float = 0.0
    """The least share of a sample that DNA of the organ may add."""

    @classmethod
    def with_means(cls, share: np.ndarray, fragments: np.ndarray | float, gains: np.ndarray) -> Population:
        """From each class's mean shares, counted on so many fragments. The priors stand in for all else."""
        share = share.clip(MIN_SHARE, 1 - MIN_SHARE)
        variance = prior_variance(share) + share * (1 - share) / (np.asarray(fragments) + 1)
        deviation, cross = np.array([2 * PERSON_DEVIATION]), prior_cross_assignment(share)
        return cls(share, variance, gains, np.ones(len(share)), deviation, cross, {})

    @cached_property
    def normal(self) -> np.ndarray:
        """[classes]: which are not cancer."""
        return ~np.isin(np.arange(self.share.shape[1]), list(self.tumours))

    @cached_property
    def background(self) -> np.ndarray:
        """[regions]: the share of a normal type that has no marker there."""
        return background_of(self.share[:, self.normal])

    @property
    def _clean_background(self) -> np.ndarray:
        """Without the regions that normal cells mark. What shows in all regions can be no more than these have."""
        return self.background[self.background <= max(_MARKER_EXCESS, np.quantile(self.background, 0.25))]

    @cached_property
    def usual_background(self) -> float:
        return float(np.median(self._clean_background))

    @property
    def shift_deviation(self) -> float:
        """Of a sample's shift. Without controls, its assay and its sort of material may differ from the references'."""
        return math.hypot(self.person_deviation.item(), 0 if self.controlled else ASSAY_DEVIATION)

    @cached_property
    def floor_deviation(self) -> float:
        """Of what a sample's artefacts add to every region. They are a part of the references' background."""
        return _ARTEFACTS * self.shift_deviation * float(np.quantile(self._clean_background, 0.75))

    @cached_property
    def lookalike_deviation(self) -> float:
        """Of the tumour fraction that a healthy sample seems to have, because other cells alter the same markers."""
        prior = _LOOKALIKES * self.shift_deviation * self.usual_background
        donors, squares = self.lookalikes
        return math.sqrt(max((PRIOR_DONORS * prior**2 + squares) / (PRIOR_DONORS + donors), prior**2))

    def with_lookalikes(self, excesses: list[float]) -> Population:
        return replace(self, lookalikes=np.array([len(excesses), sum(excesses)]))

    @cached_property
    def target(self) -> np.ndarray:
        """[regions]: the class that each marks. What a tumour shares with a normal type is that type's marker."""
        return ((self.share - self.background[:, None]) * np.where(self.normal, 1, 0.5)).argmax(axis=1)

    @cached_property
    def of_a_normal_type(self) -> np.ndarray:
        """[regions]: whether a normal class has the marker in most of its molecules, unlike the others."""
        return self.share[:, self.normal].max(axis=1) - self.background > 0.5

    @cached_property
    def all_marked(self) -> bool:
        """Whether every normal class has markers, so that a tissue without any can be told from them all."""
        excess = self.share[:, self.normal] - self.background[:, None]
        return bool(((excess > _MARKER_EXCESS).sum(axis=0) >= 3).all())

    def with_shares(self, share: np.ndarray) -> Population:
        """With other mean shares. A lower one scatters less, as a count does."""
        share = share.clip(np.minimum(self.share, _LEAST_KNOWN_SHARE), 1 - MIN_SHARE)
        ratio = share * (1 - share) / (self.share * (1 - self.share))
        return replace(self, share=share, donor_variance=self.donor_variance * np.minimum(ratio, 1))

    def flipped(self, rows: np.ndarray) -> Population:
        """With the other state as the marked one in these regions. It must have no cancer class yet."""
        return replace(self, share=np.where(rows[:, None], 1 - self.share, self.share), gains=self.gains ^ rows)

    def with_cancers(self, cancers: list[int]) -> Population:
        """With these as the cancer classes. One that was not trained as such is known by its means."""
        background = background_of(np.delete(self.share, cancers, axis=1))
        tumours = {
            label: self.tumours.get(label) or Tumours.with_means(self.share[:, label], background, self.ceiling)
            for label in cancers
        }
        return replace(self, tumours=tumours)

    def keep(self, classes: np.ndarray) -> Population:
        return replace(
            self,
            share=self.share[:, classes],
            donor_variance=self.donor_variance[:, classes],
            cross_assignment=self.cross_assignment[np.ix_(classes, classes)],
            tumours={new: self.tumours[old] for new, old in enumerate(classes.tolist()) if old in self.tumours},
        )

    def within(self, regions: np.ndarray) -> Population:
        """In these regions alone, which are numbered anew."""

        def taken(whole: Any, *names: str) -> Any:
            return replace(whole, **{name: getattr(whole, name)[regions] for name in names})

        tumours = {
            label: taken(tumours, "bands", "unaltered", "unaltered_variance", "of_organ")
            for label, tumours in self.tumours.items()
        }
        return replace(taken(self, "share", "donor_variance", "gains", "ceiling"), tumours=tumours)

    def arrays(self) -> dict[str, np.ndarray]:
        arrays = {part.name: getattr(self, part.name) for part in fields(self) if part.type is np.ndarray}
        for label, tumours in self.tumours.items():
            arrays |= {f"tumours.{label}.{name}": values for name, values in vars(tumours).items()}
        return arrays

    @classmethod
    def restore(cls, arrays: dict[str, np.ndarray]) -> Population:
        labels = sorted({int(name.split(".")[1]) for name in arrays if name.startswith("tumours.")})
        tumours = {
            label: Tumours(*(arrays[f"tumours.{label}.{part.name}"] for part in fields(Tumours))) for label in labels
        }
        plain: dict[str, Any] = {name: values for name, values in arrays.items() if "." not in name}
        return cls(**plain, tumours=tumours)


def like_organ(bands: np.ndarray) -> np.ndarray:
    """From 0 to 1: how far a cancer class lacks markers that could contradict its organ.

    Those are the ones that under half of its tumours alter fully.
    """
    altered = bands @ BANDS
    return np.array([max(1 - altered @ (bands[:, -1] < 0.5) / altered.sum() / _ENOUGH_UNLIKE_ORGAN, 0)])


def background_of(share: np.ndarray) -> np.ndarray:
    """Of [regions, normal classes]. It is the lower median, so that of two classes the unmarked one counts."""
    return np.quantile(share, 0.5, axis=1, method="lower")


def prior_deviation(share: np.ndarray) -> np.ndarray:
    """On the logit scale, donors differ half as much at a share of one half as near 0 and 1."""
    return DONOR_DEVIATION * (1 - np.sqrt(share * (1 - share)))


def prior_variance(share: np.ndarray) -> np.ndarray:
    return np.expm1(prior_deviation(share) ** 2) * (share * (1 - share)) ** 2


def prior_cross_assignment(share: np.ndarray) -> np.ndarray:
    """A type is taken for another the more, the more it shows that one's markers."""
    excess = share - background_of(share)[:, None]
    marks = np.eye(share.shape[1])[excess.argmax(axis=1)]
    likeness = (excess.T @ marks / np.maximum((excess * marks).sum(axis=0), 1e-9)).clip(0, 1)
    variance = (CROSS_ASSIGNMENT[0] + CROSS_ASSIGNMENT[1] * np.maximum(likeness, likeness.T)) ** 2
    np.fill_diagonal(variance, 0)
    return variance
