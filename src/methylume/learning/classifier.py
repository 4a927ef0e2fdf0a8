"""What every classifier is given, and what it offers."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from methylume.genome.bases import RegionBases
from methylume.genome.evidence import ErrorRates, Evidence
from methylume.genome.pieces import Pieces
from methylume.genome.profiles import Profiles
from methylume.parallel import Compute


class LabelledSample(NamedTuple):
    """One sample's distinct fragments."""

    pieces: Pieces
    label: int
    donor: str
    purity: float = 1.0
    row: int = 0
    """Its place among the references."""


@dataclass(frozen=True, eq=False)
class TrainingSet:
    samples: Sequence[LabelledSample]
    regions: int
    classes: int
    normal: int | None = None
    """The class that makes up the rest of an impure sample."""
    stated_targets: np.ndarray | None = None
    """[regions]: the class that each is said to mark, or -1."""
    bases: RegionBases | None = None

    def of_class(self, label: int) -> Pieces:
        return Pieces.concatenate([sample.pieces for sample in self.samples if sample.label == label])

    def profiles(self) -> Profiles:
        stated = np.full(self.regions, -1) if self.stated_targets is None else self.stated_targets
        return Profiles.of(map(self.of_class, range(self.classes)), stated)

    def pieces(self) -> Pieces:
        """Every sample's pieces, each as a fragment of its own. Not kept, since every fold has a set."""
        return Pieces.concatenate([sample.pieces.apart() for sample in self.samples])

    def per_piece(self, values: Sequence[float] | np.ndarray) -> np.ndarray:
        """One value a sample, repeated for its pieces."""
        return np.repeat(values, [len(sample.pieces.region) for sample in self.samples])

    @property
    def label(self) -> np.ndarray:
        return self.per_piece([sample.label for sample in self.samples])

    @property
    def purity(self) -> np.ndarray:
        return self.per_piece([sample.purity for sample in self.samples])

    @cached_property
    def class_purity(self) -> np.ndarray:
        return np.array(
            [np.mean([s.purity for s in self.samples if s.label == label]) for label in range(self.classes)]
        )


class Classifier(Protocol):
    @property
    def normalised(self) -> bool:
        """Whether its evidence is the probability of the calls."""

    @property
    def sites(self) -> np.ndarray:
        """The CpGs that it knows, as `Pieces.sites` gives them."""

    def score(self, pieces: Pieces, errors: ErrorRates, compute: Compute) -> Evidence: ...

    def rough(self) -> Classifier:
        """A quick stand-in, for searches that score the same fragments many times."""

    def arrays(self) -> dict[str, np.ndarray]:
        """Everything to store besides `sites`."""
