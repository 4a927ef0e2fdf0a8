"""The one training loop, and the choice of device."""

import copy
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TypeVar

import torch
from torch import nn

from methylume.errors import UsageError
from methylume.progress import track

Batch = TypeVar("Batch")


@dataclass(frozen=True)
class Schedule:
    steps: int
    learning_rate: float
    warmup: int = 0
    weight_decay: float = 0.01
    validate_every: int = 50
    patience: int = 5
    """Stop after this many validations in a row without a gain of `min_gain`."""
    min_gain: float = 0.0

    def factor(self, step: int) -> float:
        """A linear warm-up, then a cosine decay."""
        return min(1.0, (step + 1) / (self.warmup + 1)) * (1 + math.cos(math.pi * step / self.steps)) / 2


@dataclass
class History:
    steps: list[int] = field(default_factory=list)
    validation_loss: list[float] = field(default_factory=list)
    best_step: int = 0


def choose_device(name: str | None) -> torch.device:
    """The device asked for, or else a GPU if there is one."""
    try:
        device = torch.device(name or ("cuda" if torch.cuda.is_available() else "cpu"))
        torch.empty(1, device=device)
    except (RuntimeError, AssertionError, ImportError) as error:
        raise UsageError(f"the device '{name}' is not available here. Try --device cpu.") from error
    return device


@contextmanager
def one_thread() -> Iterator[None]:
    """Small networks gain nothing from threads inside an operation, whose number would also change the sums."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed torch for a block, leaving the caller's random state as it was."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        yield


def fit(
    network: nn.Module,
    batches: Iterator[Batch],
    loss: Callable[[Batch], torch.Tensor],
    validate: Callable[[], float],
    schedule: Schedule,
) -> History:
    """Train with AdamW, and leave `network` with the weights that validated best, which may be its first."""
    optimiser = torch.optim.AdamW(
        network.parameters(),
        schedule.learning_rate,
        betas=(0.9, 0.98),
        weight_decay=schedule.weight_decay,
        fused=True,
    )
    rates = torch.optim.lr_scheduler.LambdaLR(optimiser, schedule.factor)
    history, best_loss, best_weights = History(), math.inf, {}
    for step in track(range(schedule.steps + 1), "training the network", schedule.steps + 1):
        if step:
            network.train()
            optimiser.zero_grad()
            loss(next(batches)).backward()
            nn.utils.clip_grad_norm_(network.parameters(), 1.0)
            optimiser.step()
            rates.step()
        if step % schedule.validate_every == 0 or step == schedule.steps:
            network.eval()
            with torch.no_grad():
                history.validation_loss.append(validate())
            history.steps.append(step)
            if history.validation_loss[-1] < best_loss - schedule.min_gain:
                best_loss, best_weights = history.validation_loss[-1], copy.deepcopy(network.state_dict())
                history.best_step = step
            elif step - history.best_step >= schedule.patience * schedule.validate_every:
                break
    network.load_state_dict(best_weights)
    return history
