"""Masked-language modelling on a genome, as MethylBERT is pre-trained."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch.nn import functional
from transformers import BertForMaskedLM

from methylume.learning import batches, devices, loop
from methylume.parallel import Compute
from methylume.published.mate_windows import NO_CALL
from methylume.published.methylbert import bert, starting_weights
from methylume.published.methylbert.segments import SEGMENT

_SELECTED = 0.15
_MAX_HELD_OUT = 128


class Pretrained(NamedTuple):
    network: BertForMaskedLM
    history: loop.History
    frequency_loss: float
    """The held-out loss of guessing each masked 3-mer by its frequency alone."""
    first_embeddings: np.ndarray


def mask(tokens: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The corrupted tokens, and which are to be predicted.

    15% are selected: 80% of those masked, 10% replaced at random and 10% left. Both neighbours share a selected
    token's fate, since they would give it away.
    """
    fate = np.where(rng.random(tokens.shape) < _SELECTED, rng.choice([3, 2, 1], tokens.shape, p=[0.8, 0.1, 0.1]), 0)
    padded = np.pad(fate, [(0, 0), (1, 1)])
    fate = np.maximum(fate, np.maximum(padded[:, :-2], padded[:, 2:]))
    replaced = np.where(fate == 2, rng.integers(bert.FIRST_3MER, bert.VOCABULARY, tokens.shape), tokens)
    return np.where(fate == 3, bert.MASK, replaced), fate > 0


def schedule(size: bert.Size, steps: int | None, device: torch.device) -> tuple[loop.Schedule, int]:
    """The schedule and the size of a batch. At the paper's sizes, a step takes its 1,024 segments."""
    steps = steps or (2000 if size.small else 120_000)
    rate, accumulate, batch = (3e-3, 1, 8) if size.small else (4e-4, 64, 16)
    joined = devices.batches_at_once(device, size.training_bytes(batch * SEGMENT), accumulate)
    every = min(-(-steps // 10), 200)
    plan = loop.Schedule(steps, rate, steps // 12, steps // 6, validate_every=every, patience=steps)
    return replace(plan, accumulate=accumulate // joined, half_precision=not size.small), batch * joined


def fit(
    fetch: Callable[[np.ndarray], np.ndarray],
    training: np.ndarray,
    held_out: np.ndarray,
    size: bert.Size,
    steps: int | None,
    seed: int,
    compute: Compute,
    checkpoint: Path,
) -> Pretrained:
    """`fetch` turns some of the segments into their bases, so the genome is never in memory."""
    device, rng = devices.choose(compute.device), np.random.default_rng(seed)
    plan, batch = schedule(size, steps, device)
    held = batches.in_parts(rng.permutation(held_out)[:_MAX_HELD_OUT], batch)

    def example(segments: np.ndarray, number: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        tokens = bert.three_mers(fetch(segments))
        return tokens, *mask(tokens, np.random.default_rng([seed, number]))

    def loss(numbered: tuple[np.ndarray, int]) -> torch.Tensor:
        tokens, corrupted, asked = example(*numbered)
        framed = torch.from_numpy(bert.framed(corrupted, np.full(len(tokens), SEGMENT - 2))).to(device)
        # The paper fills in state 0, which in fine-tuning is an unmethylated CpG. Nine tokens in ten would then change.
        encoded = network.bert(framed, token_type_ids=torch.full_like(framed, NO_CALL))
        logits = network.cls(encoded.last_hidden_state[:, 1:-1][torch.from_numpy(asked)])
        return functional.cross_entropy(logits.float(), torch.from_numpy(tokens[asked]).to(device))

    frequency = (
        np.bincount(bert.three_mers(fetch(rng.permutation(training)[:2000])).ravel(), minlength=bert.VOCABULARY) + 1
    )
    guesses = [
        np.log(frequency.sum() / frequency[tokens[asked]]).mean() for tokens, _, asked in map(example, held, count())
    ]
    stream: Iterator[tuple[np.ndarray, int]] = zip(batches.shuffled(training, batch, rng), count(len(held)))
    with devices.seeded(seed), devices.repeatable(device), devices.threads(1 if size.small else compute.threads):
        network = BertForMaskedLM(size.config())
        if size.small:
            starting_weights.attend_to_neighbours(network.bert)
        first = embeddings(network)
        torch.nn.Module.to(network, device)
        history = loop.fit(
            network,
            stream,
            loss,
            lambda: float(np.mean([loss(pair).item() for pair in zip(held, count())])),
            plan,
            checkpoint,
        )
    return Pretrained(network, history, float(np.mean(guesses)), first)


def embeddings(network: BertForMaskedLM) -> np.ndarray:
    """[tokens, width]"""
    return network.bert.embeddings.word_embeddings.weight.detach().cpu().numpy().copy()
