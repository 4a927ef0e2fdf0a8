"""`compact`: the count model, with a small Transformer that corrects its prediction of each next call."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch

from methylume.genome import ragged
from methylume.genome.evidence import ErrorRates, Evidence
from methylume.genome.pieces import Pieces
from methylume.jit import kernel
from methylume.learning import batches, devices, loop
from methylume.learning.classifier import TrainingSet
from methylume.models.epialleles import components
from methylume.models.epialleles.model import Epialleles
from methylume.models.transformer.network import GAPS, WINDOW, Network, Tokens, log_likelihood_change
from methylume.parallel import Compute, ordered_map
from methylume.progress import track

_PIECES_A_JOB = 20_000
_TOKENS_AT_ONCE = {"cpu": 3000}  # as many as stay in a core's cache
_BATCH = 256
_MAX_TRAINING_PIECES, _MAX_VALIDATION_PIECES = 300_000, 4000
_SCHEDULE = loop.Schedule(
    steps=1500, learning_rate=1e-2, warmup=20, weight_decay=0.1, validate_every=30, patience=5, min_gain=2e-3
)


class _Windows:
    """Pieces as the network reads them, beside the count model's predictions."""

    def __init__(self, base: Epialleles, probabilities: np.ndarray, shares: np.ndarray, pieces: Pieces) -> None:
        rows = base.rows(pieces)
        self.probability = components.next_call_probabilities(
            probabilities, shares, pieces.region, rows, pieces.calls, pieces.offsets
        )
        self.tokens, self.calls = _tokens(rows, pieces.positions, pieces.calls, pieces.offsets), pieces.calls
        self.first = ragged.offsets_of(-(-pieces.cpgs // WINDOW))
        self.piece = ragged.rows_of(self.first)
        self.start = pieces.offsets[self.piece] + WINDOW * (np.arange(len(self.piece)) - self.first[self.piece])
        self.length = np.minimum(pieces.offsets[self.piece + 1] - self.start, WINDOW)

    def change(self, network: Network, windows: np.ndarray) -> torch.Tensor:
        """[windows, classes]: what the network adds to each window's log-likelihood."""
        length, steps = self.length[windows, None], np.arange(self.length[windows].max())
        at = self.start[windows, None] + np.minimum(steps, length - 1)

        def tensor(values: np.ndarray) -> torch.Tensor:
            return torch.from_numpy(values).to(network.position.device)

        shift = network(Tokens(*tensor(self.tokens.take(at, axis=1)))).float()
        change = log_likelihood_change(
            shift, tensor(self.probability.take(at, axis=0)), tensor(self.calls[at])[..., None]
        )
        return (change if length.min() == len(steps) else change * tensor(steps < length)[..., None]).sum(dim=1)


@dataclass(frozen=True, eq=False)
class Compact:
    base: Epialleles
    network: Network
    normalised = True

    @classmethod
    def restore(cls, base: Epialleles, arrays: dict[str, np.ndarray]) -> Compact:
        with devices.seeded(0):
            network = Network(len(base.rates), base.shares.shape[1])
        return cls(base, devices.with_weights(network, arrays))

    @property
    def sites(self) -> np.ndarray:
        return self.base.sites

    def score(self, pieces: Pieces, errors: ErrorRates, compute: Compute) -> Evidence:
        device = devices.choose(compute.device)
        network, evidence = self.network.to(device), self.base.score(pieces, errors, compute)
        apart, tables = pieces.apart(), _tables(self.base, errors)
        tokens_at_once = _TOKENS_AT_ONCE.get(device.type, 1_000_000)

        def correct(first: int) -> None:
            rows = np.arange(first, min(first + _PIECES_A_JOB, len(apart)))
            windows = _Windows(self.base, *tables, apart.take(rows))
            change = np.empty((len(windows.piece), self.base.shares.shape[1]), dtype=np.float32)
            order = np.argsort(windows.length, kind="stable")
            with devices.threads(1), torch.inference_mode():
                for start, stop in pairwise(ragged.run_offsets(windows.length[order])):
                    tokens = (stop - start) * windows.length[order[start]]
                    for batch in np.array_split(order[start:stop], 1 + tokens // tokens_at_once):
                        change[batch] = windows.change(network, batch).cpu().numpy()
            evidence.piece_log_likelihood[rows] += np.add.reduceat(change, windows.first[:-1])

        jobs = range(0, len(apart), _PIECES_A_JOB)
        list(track(ordered_map(correct, jobs, compute.threads), "scoring fragments", len(jobs)))
        return evidence

    def rough(self) -> Epialleles:
        return self.base

    def arrays(self) -> dict[str, np.ndarray]:
        return self.base.arrays() | devices.weights_of(self.network)


def _tables(base: Epialleles, errors: ErrorRates) -> tuple[np.ndarray, np.ndarray]:
    return components.with_errors(base.rates, errors), np.ascontiguousarray(base.shares.transpose(0, 2, 1))


def fit(
    training: TrainingSet, base: Epialleles, seed: int, compute: Compute, histories: list[loop.History]
) -> Compact | Epialleles:
    """`base` with a correction, or `base` itself if no correction predicted the calls of other fragments better.

    The course of training is added to `histories`.
    """
    rng = np.random.default_rng(seed)
    pieces = training.pieces()
    kept, validating = batches.draw_molecules(pieces.count, _MAX_TRAINING_PIECES, _MAX_VALIDATION_PIECES, rng)
    if not validating.any() or not kept.any():
        return base
    rows = np.flatnonzero(kept + validating)
    windows = _Windows(base, *_tables(base, ErrorRates()), pieces := pieces.take(rows))
    device = devices.choose(compute.device)
    # A window of an impure sample is of its label or normal. These are the odds of each before the correction.
    normal = training.label[rows] if training.normal is None else np.full(len(rows), training.normal)
    either = np.column_stack([training.label[rows], normal])
    odds = np.take_along_axis(base.score(pieces, ErrorRates(), compute).likelihood, either, axis=1)
    odds = odds * np.column_stack([training.purity[rows], 1 - training.purity[rows]]) + 1e-30
    log_odds = torch.tensor(np.log(odds / odds.sum(axis=1, keepdims=True)), dtype=torch.float32, device=device)
    classes = torch.tensor(either, device=device)

    def loss(batch: np.ndarray) -> torch.Tensor:
        piece = windows.piece[batch]
        return -(windows.change(network, batch).gather(1, classes[piece]) + log_odds[piece]).logsumexp(dim=1).mean()

    def molecules(numbers: np.ndarray) -> np.ndarray:
        return np.repeat(np.arange(len(windows.piece)), numbers[rows][windows.piece])

    held = molecules(validating)
    parts = batches.in_parts(held[np.argsort(windows.length[held], kind="stable")], 1000)
    with devices.seeded(seed), devices.threads(1), devices.repeatable(device):
        network = Network(len(base.rates), training.classes).to(device)
        history = loop.fit(
            network,
            batches.shuffled(molecules(kept), _BATCH, rng),
            loss,
            lambda: sum(loss(part).item() * len(part) for part in parts) / len(held),
            _SCHEDULE,
        )
    histories.append(history)
    return Compact(base, network) if history.best_step else base


@kernel
def _tokens(rows: np.ndarray, positions: np.ndarray, calls: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """[3, calls], in the order of `Tokens`."""
    tokens = np.zeros((3, len(rows)), dtype=np.int32)
    for piece in range(len(offsets) - 1):
        history = 0
        tokens[0, offsets[piece]] = rows[offsets[piece]]
        for call in range(offsets[piece] + 1, offsets[piece + 1]):
            history = 3 * (history % 27) + 1 + calls[call - 1]
            gap, distance = 0, positions[call] - positions[call - 1]
            while distance and gap < GAPS - 1:
                gap, distance = gap + 1, distance >> 1
            tokens[0, call], tokens[1, call] = rows[call], 1 + 2 * rows[call - 1] + calls[call - 1]
            tokens[2, call] = history * GAPS + gap
    return tokens
