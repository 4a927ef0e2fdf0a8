"""The epiallele model: a few components of molecules in each region, mixed in shares that depend on the class."""

from dataclasses import dataclass

import numpy as np

from methylume.genome.evidence import ErrorRates, Evidence
from methylume.genome.pieces import Pieces
from methylume.models.epialleles import components
from methylume.parallel import Compute


@dataclass(frozen=True, eq=False)
class Epialleles:
    sites: np.ndarray
    rates: np.ndarray
    shares: np.ndarray
    normalised = True

    def rows(self, pieces: Pieces) -> np.ndarray:
        return components.find_rows(self.sites, pieces.region, pieces.offsets, pieces.positions)

    def component_likelihoods(self, pieces: Pieces, errors: ErrorRates) -> tuple[np.ndarray, np.ndarray]:
        return components.component_likelihoods(
            components.with_errors(self.rates, errors), self.rows(pieces), pieces.calls, pieces.offsets
        )

    def score(self, pieces: Pieces, errors: ErrorRates, compute: Compute) -> Evidence:
        likelihood, log_scale = self.component_likelihoods(pieces, errors)
        mixed = components.mix(likelihood, self.shares, pieces.region)
        np.log(mixed, out=mixed)
        mixed += log_scale.astype(np.float32)[:, None]
        return Evidence(pieces, mixed)

    def rough(self) -> Epialleles:
        return self

    def arrays(self) -> dict[str, np.ndarray]:
        return {"rates": self.rates, "shares": self.shares}
