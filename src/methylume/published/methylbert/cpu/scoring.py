"""Choosing the fastest precision that leaves a network's probabilities as they are."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch

from methylume.genome.bases import RegionBases
from methylume.learning import devices
from methylume.published.mate_windows import Windows
from methylume.published.methylbert.cpu import encoder, linear
from methylume.published.methylbert.network import TOKENS, Network

_TYPICAL_WINDOWS, _TRIAL_WINDOWS = 16, 32
_SURE = 3
"""In log-odds. Beyond it, a probability moves under a fifth as fast as at even odds."""
_UNSURE_ERROR, _SURE_ERROR = 0.01, 0.05
"""Root mean squares, in log-odds. Four times as much moves the probability of such a read by 0.01."""


@dataclass(frozen=True)
class Scorer:
    network: Network
    layers: list[encoder.Layer]

    @classmethod
    def in_floats(cls, network: Network, dtype: torch.dtype) -> Scorer:
        return cls(network, encoder.in_floats(network.encoder.encoder.layer, dtype))

    @classmethod
    @torch.inference_mode()
    def in_int8(cls, network: Network, typical: Windows) -> Scorer:
        tokens, states, _ = network.inputs(typical)
        embedded = network.encoder.embeddings(tokens, token_type_ids=states)
        return cls(network, encoder.in_int8(network.encoder.encoder.layer, embedded.numpy()))

    @torch.inference_mode()
    def __call__(self, windows: Windows) -> torch.Tensor:
        tokens, states, region = self.network.inputs(windows)
        state = self.network.encoder.embeddings(tokens, token_type_ids=states).numpy()
        for layer in self.layers:
            state = layer(state)
        return self.network.from_encoded(torch.from_numpy(state), region)


@dataclass(frozen=True)
class ExactWhereUnsure:
    """A trained network is sure of most reads. Rounding moves the log-odds of the others furthest."""

    rounded: Scorer
    exact: Scorer
    unsure: Callable[[Windows, torch.Tensor], np.ndarray]

    def __call__(self, windows: Windows) -> torch.Tensor:
        odds = self.rounded(windows).clone()
        if (again := self.unsure(windows, odds)).any():
            odds[again] = self.exact(Windows(*(column[again] for column in windows)))
        return odds


def fastest(
    network: Network, genome: RegionBases, slope: float, offset: np.ndarray
) -> Callable[[Windows], torch.Tensor]:
    """The form that scores fastest on this CPU. `slope` and each region's `offset` will calibrate its log-odds.

    How much rounding matters depends on the weights, so it is tried. The reads for that are drawn from the model's
    regions, and no sample has a say in it.
    """
    if not linear.available():
        return network

    def unsure(windows: Windows, odds: torch.Tensor) -> np.ndarray:
        return np.abs(slope * odds.numpy() + offset[windows.region]) < _SURE

    rng, exact = np.random.default_rng(0), Scorer.in_floats(network, torch.float32)
    typical, trial = (Windows.drawn(genome, count, TOKENS, rng) for count in (_TYPICAL_WINDOWS, _TRIAL_WINDOWS))
    expected = exact(trial)
    in_doubt = unsure(trial, expected)
    for rounded in _rounded(exact, typical):
        squares = np.square(slope * (rounded(trial) - expected).numpy())
        if squares.mean() > _SURE_ERROR**2:
            continue
        # A few unsure reads cannot show how far such reads move, but they cost little to score again.
        if in_doubt.mean() < 0.5:
            return ExactWhereUnsure(rounded, exact, unsure)
        if squares[in_doubt].mean() <= _UNSURE_ERROR**2:
            return rounded
    return exact


def _rounded(exact: Scorer, typical: Windows) -> Iterator[Scorer]:
    """The fastest first."""
    yield (in_int8 := Scorer.in_int8(exact.network, typical))
    # A first layer that attends sharply to neighbours suffers over ten times as much as a later one.
    yield Scorer(exact.network, exact.layers[:1] + in_int8.layers[1:])
    if devices.has_bfloat16(torch.device("cpu")):
        yield Scorer.in_floats(exact.network, torch.bfloat16)
