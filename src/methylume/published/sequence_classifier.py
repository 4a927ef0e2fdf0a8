"""What MethylBERT and DISMIR share: a network says whether each mate is of its region's target.

Such a network gives odds between classes, not the probability of the calls.
"""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from scipy import optimize, special
from torch.nn import functional

from methylume.errors import MethylumeError, UsageError
from methylume.genome.bases import UNKNOWN, RegionBases
from methylume.genome.evidence import ErrorRates, Evidence
from methylume.genome.pieces import Pieces
from methylume.learning import batches, devices, loop
from methylume.learning.classifier import TrainingSet
from methylume.options import NetworkOptions
from methylume.parallel import Compute, ordered_map
from methylume.progress import track
from methylume.published import dismir
from methylume.published.mate_windows import MateWindows, Windows
lazy from methylume.published.methylbert import bert
lazy from methylume.published.methylbert import network as methylbert
lazy from methylume.published.methylbert.cpu import scoring

type Network = methylbert.Network | dismir.Network
"""As a field's own annotation, it would import transformers."""

_MAX_TRAINING_PIECES, _MAX_VALIDATION_PIECES = 2_000_000, 600
CPU_BATCH = 16
_WORTH_A_TRIAL = 64
"""Fewer windows are scored sooner than a faster form of the network is found."""
_ARRAYS = ("target", "offset", "scale", "classes")


@dataclass(frozen=True, eq=False)
class SequenceClassifier:
    network: Network
    genome: RegionBases
    sites: np.ndarray
    target: np.ndarray
    """[regions]"""
    offset: np.ndarray
    """[regions]: with `scale`, what turns the network's log-odds into a log-likelihood ratio."""
    scale: np.ndarray
    classes: np.ndarray
    normalised = False

    def log_odds(self, pieces: Pieces, compute: Compute) -> tuple[np.ndarray, np.ndarray]:
        """For each piece, the mean over its mates' windows, which repeat each other; and whether it has any."""
        windows, device = MateWindows(pieces, self.genome, self.network.cutting), devices.choose(compute.device)
        with devices.threads(1), devices.repeatable(device):
            network, batch = self._for_scoring(windows, device)
            parts = batches.in_parts(np.arange(len(windows)), batch)

            def score(part: np.ndarray) -> torch.Tensor:
                with devices.threads(1), torch.inference_mode():  # each thread has its own settings
                    return network(windows[part])

            # Results stay on the device until the end, so that a GPU works while the next batch is made.
            scored = ordered_map(score, parts, compute.threads if device.type == "cpu" else 1)
            found = list(track(scored, "scoring reads", len(parts)))
        odds = torch.cat(found).cpu().numpy() if found else np.zeros(0)
        number = np.bincount(windows.piece, minlength=len(pieces.region))
        return np.bincount(windows.piece, odds, len(number)) / np.maximum(number, 1), number > 0

    def _for_scoring(self, windows: MateWindows, device: torch.device) -> tuple[Callable[[Windows], torch.Tensor], int]:
        """The network's fastest form on the device, and the size of its batches."""
        network = self.network.to(device)
        if isinstance(network, dismir.Network) or network.small:
            return network, 64 if device.type == "cpu" else 2048
        if device.type != "cpu":
            return network.in_float16(), 512
        return network if len(windows) < _WORTH_A_TRIAL else self._on_cpu, CPU_BATCH

    @cached_property
    def _on_cpu(self) -> Callable[[Windows], torch.Tensor]:
        assert not isinstance(self.network, dismir.Network)
        return scoring.fastest(self.network, self.genome, self.scale.item(), self.offset)

    def score(self, pieces: Pieces, errors: ErrorRates, compute: Compute) -> Evidence:
        odds, scored = self.log_odds(pieces, compute)
        ratios = np.zeros((len(odds), self.classes.item()), dtype=np.float32)
        ratios[np.arange(len(odds)), self.target[pieces.region]] = (
            self.scale * odds + self.offset[pieces.region]
        ) * scored
        return Evidence(pieces, ratios, normalised=False)

    def rough(self) -> SequenceClassifier:
        return self

    def arrays(self) -> dict[str, np.ndarray]:
        arrays = {name: getattr(self, name) for name in _ARRAYS} | {
            f"bases.{k}": v for k, v in self.genome._asdict().items()
        }
        size = np.array(getattr(self.network, "size", ()), dtype=np.int64)
        flanks_yield = np.array([self.network.cutting.flanks_yield])
        return arrays | {"size": size, "flanks_yield": flanks_yield} | devices.weights_of(self.network)

    @classmethod
    def restore(cls, sites: np.ndarray, arrays: dict[str, np.ndarray]) -> SequenceClassifier:
        with devices.seeded(0):
            if len(arrays["size"]):
                network: Any = methylbert.Network(bert.Size(*arrays["size"].tolist()), len(arrays["target"]))
            else:
                network = dismir.Network()
        # A network must go on reading the windows that it learned from. Models of 0.1.0 do not store this.
        network.cutting = network.cutting._replace(flanks_yield=bool(arrays.get("flanks_yield", False)))
        genome = RegionBases(*(arrays[f"bases.{name}"] for name in RegionBases._fields))
        return cls(devices.with_weights(network, arrays), genome, sites, *(arrays[name] for name in _ARRAYS))


def _network(method: str, training: TrainingSet, options: NetworkOptions, device: torch.device) -> tuple[Any, Any]:
    """A new network, and its loss."""
    if method == "dismir":
        if training.classes > 2:
            raise UsageError(f"dismir compares two classes, not {training.classes}.")
        return dismir.Network(), functional.binary_cross_entropy_with_logits

    size, weights = (
        bert.load_pretrained(options.pretrained) if options.pretrained else (bert.Size.of(options.preset), None)
    )
    if size.max_position_embeddings < methylbert.TOKENS:
        raise MethylumeError(
            f"{options.pretrained} takes {size.max_position_embeddings} tokens, and a read has {methylbert.TOKENS}."
        )
    network = methylbert.Network(size, training.regions)
    network.start_from(weights, device)
    return network, methylbert.focal_loss if training.classes > 2 else functional.binary_cross_entropy_with_logits


def fit(
    method: str, training: TrainingSet, options: NetworkOptions, seed: int, compute: Compute
) -> tuple[SequenceClassifier, dict[str, Any]]:
    """The classifier, and the course of its training."""
    assert training.bases is not None
    if (training.purity < 1).any():
        raise UsageError(f"{method} cannot use impure references. Train with --method epialleles, or leave out purity.")
    rng, pieces, device = np.random.default_rng(seed), training.pieces(), devices.choose(compute.device)
    target = (
        training.profiles().target if training.classes > 2 else np.full(training.regions, int(training.normal != 1))
    )
    is_target = training.label == target[pieces.region]
    kept, validating = batches.draw_molecules(pieces.count, _MAX_TRAINING_PIECES, _MAX_VALIDATION_PIECES, rng)
    with devices.seeded(seed), devices.repeatable(device):
        network, loss_of = _network(method, training, options, device)
        windows = MateWindows(pieces, training.bases, network.cutting)
        chosen, held = (np.repeat(np.arange(len(windows)), numbers[windows.piece]) for numbers in (kept, validating))
        truth = is_target[windows.piece]
        if len(set(truth[chosen])) < 2 or not len(held):
            raise MethylumeError(
                f"too few reads to train {method}: it needs some of each class to learn from, and to validate."
            )
        if network.balanced:
            chosen = _balanced(chosen, truth, rng)
            stream = batches.shuffled(chosen, network.batch, rng)
        else:
            stream = batches.paired(chosen, windows.place[chosen], truth[chosen], network.batch, rng)
        truths, confusion, histograms = torch.tensor(truth, dtype=torch.float32, device=device), [], []

        # A table of reads gives only their own bases. New reads reach into the gaps, so the network must have met some.
        has_gaps = (training.bases.codes == UNKNOWN).any()

        def loss(batch: np.ndarray) -> torch.Tensor:
            return loss_of(network(windows[batch].with_gaps(rng) if has_gaps else windows[batch]), truths[batch])

        def validate() -> float:
            odds = torch.cat([network(windows[part]) for part in batches.in_parts(held, network.batch)])
            probability = odds.sigmoid().cpu().numpy()
            histograms.append(
                [np.histogram(probability[truth[held] == side], 20, (0, 1))[0].tolist() for side in (False, True)]
            )
            confusion.append([[sum(counts[:10]), sum(counts[10:])] for counts in histograms[-1]])
            return float(loss_of(odds, truths[held]))

        with devices.threads(1 if network.small else compute.threads):
            history = loop.fit(network.to(device), stream, loss, validate, network.schedule(len(chosen), options.steps))
    classifier = SequenceClassifier(
        network,
        training.bases,
        pieces.sites,
        target,
        np.zeros(training.regions),
        np.ones(1),
        np.array([training.classes]),
    )
    if not network.balanced:
        classifier = _recalibrated(classifier, pieces, is_target, validating, compute)
    return classifier, {"history": asdict(history) | {"confusion": confusion, "probabilities": histograms}}


def _balanced(chosen: np.ndarray, truth: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    sides = [rng.permutation(chosen[truth[chosen] == side]) for side in (False, True)]
    return np.concatenate([side[: min(map(len, sides))] for side in sides])


def _recalibrated(
    classifier: SequenceClassifier, pieces: Pieces, is_target: np.ndarray, validating: np.ndarray, compute: Compute
) -> SequenceClassifier:
    """Fit the log-odds of validating fragments as slope * the network's + intercept + weight * the region's prior.

    Focal loss distorts the odds, and a network may or may not have learned each region's balance of classes. Taking
    that prior off the fitted posterior leaves a likelihood ratio (Eq. 8, region by region).
    """
    regions, rows = len(classifier.target), np.flatnonzero(validating)
    prior = np.log(
        np.divide(*(np.bincount(pieces.region, pieces.count * side, regions) + 1 for side in (is_target, ~is_target)))
    )
    odds, scored = classifier.log_odds(pieces.take(rows), compute)
    design = np.column_stack([odds, np.ones(len(rows)), prior[pieces.region[rows]]])

    def cost(weights: np.ndarray) -> float:
        margin = np.where(is_target[rows], 1, -1) * (design @ weights)
        return -(validating[rows] * scored) @ special.log_expit(margin) + ((weights - [1, 0, 0]) ** 2).sum() / 2

    slope, intercept, weight = optimize.minimize(cost, [1.0, 0, 0]).x
    return replace(classifier, scale=np.array([slope]), offset=intercept + (weight - 1) * prior)
