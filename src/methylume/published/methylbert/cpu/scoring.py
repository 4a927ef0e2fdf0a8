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

_TYPICAL_WINDOWS, _TRIAL_WINDOWS = 16, 16
_TOLERANCE = 0.01
"""Of the root mean square error in log-odds. Four times as much moves a probability by at most 0.01."""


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

    def __call__(self, windows: Windows) -> torch.Tensor:
        return self.from_tokens(*self.network.inputs(windows))

    @torch.inference_mode()
    def from_tokens(self, tokens: torch.Tensor, states: torch.Tensor, region: torch.Tensor) -> torch.Tensor:
        state = self.network.encoder.embeddings(tokens, token_type_ids=states).numpy()
        for layer in self.layers:
            state = layer(state)
        return self.network.from_encoded(torch.from_numpy(state), region)


def fastest(network: Network, genome: RegionBases, slope: float) -> Callable[[Windows], torch.Tensor]:
    """The form that scores fastest on this CPU. Its log-odds will be multiplied by `slope`.

    How much rounding matters depends on the weights, so it is tried. The reads for that are drawn from the model's
    regions, and no sample has a say in it.
    """
    if not linear.available():
        return network
    rng, exact = np.random.default_rng(0), Scorer.in_floats(network, torch.float32)
    typical, trial = (Windows.drawn(genome, count, TOKENS, rng) for count in (_TYPICAL_WINDOWS, _TRIAL_WINDOWS))
    expected = exact(trial)
    for rounded in _rounded(network, typical):
        if (slope * (rounded(trial) - expected)).square().mean().sqrt() <= _TOLERANCE:
            return rounded
    return exact


def _rounded(network: Network, typical: Windows) -> Iterator[Scorer]:
    """The fastest first."""
    yield Scorer.in_int8(network, typical)
    if devices.has_bfloat16(torch.device("cpu")):
        yield Scorer.in_floats(network, torch.bfloat16)
