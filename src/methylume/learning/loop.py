"""The one training loop."""

import copy
import json
import math
import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, dataclass, field
from itertools import islice
from pathlib import Path

import torch
from safetensors import safe_open
from safetensors.torch import load_file, save
from torch import nn

from methylume.learning import devices
from methylume.parallel import process_rank
from methylume.progress import track


@dataclass(frozen=True)
class Schedule:
    steps: int
    learning_rate: float
    warmup: int = 0
    decay: int | None = None
    """Over how many last steps the rate falls linearly to 0. None lets it fall as a cosine throughout."""
    weight_decay: float = 0.01
    nesterov: bool = False
    """SGD with Nesterov momentum in place of AdamW."""
    accumulate: int = 1
    """Batches a step, in each process."""
    validate_every: int = 50
    patience: int = 5
    """Stop after this many validations in a row without a gain of `min_gain`."""
    min_gain: float = 0.0
    half_precision: bool = False
    """Whether to train in half precision where the hardware has it, which pays for networks of large matrices."""
    relative_rates: Mapping[str, float] = field(default_factory=dict)
    """For the weights that it names, a factor on the rate."""

    def rate(self, step: int) -> float:
        if self.decay is None:
            falling = (1 + math.cos(math.pi * step / self.steps)) / 2
        else:
            falling = min(1.0, (self.steps - step) / (self.decay + 1))
        return self.learning_rate * (min(1.0, (step + 1) / (self.warmup + 1)) * falling)

    def optimiser(self, network: nn.Module) -> torch.optim.Optimizer:
        by_factor: dict[float, list[nn.Parameter]] = {}
        for name, weight in network.named_parameters():
            by_factor.setdefault(self.relative_rates.get(name, 1.0), []).append(weight)
        groups = [{"params": weights, "factor": factor} for factor, weights in by_factor.items()]
        if self.nesterov:
            return torch.optim.SGD(groups, self.learning_rate, momentum=0.9, nesterov=True)
        return torch.optim.AdamW(groups, betas=(0.9, 0.98), weight_decay=self.weight_decay, fused=True)


@dataclass
class History:
    steps: list[int] = field(default_factory=list)
    training_loss: list[float | None] = field(default_factory=list)
    validation_loss: list[float] = field(default_factory=list)
    best_step: int = 0

    @property
    def best_loss(self) -> float:
        return self.validation_loss[self.steps.index(self.best_step)] if self.steps else math.inf


@dataclass
class _State:
    """All that a killed run needs in order to go on."""

    network: nn.Module
    optimiser: torch.optim.Optimizer
    history: History = field(default_factory=History)
    best: dict[str, torch.Tensor] = field(default_factory=dict)

    def save(self, path: Path) -> None:
        moments = self.optimiser.state_dict()["state"]
        groups = {"now": self.network.state_dict(), "best": self.best} | {str(key): moments[key] for key in moments}
        tensors = {f"{group}/{name}": value.cpu().clone() for group in groups for name, value in groups[group].items()}
        partial = path.with_name(f".{path.stem}.{os.getpid()}.partial")
        try:
            partial.write_bytes(save(tensors, {"history": json.dumps(asdict(self.history))}))
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)

    def restore(self, path: Path) -> None:
        groups: dict[str, dict[str, torch.Tensor]] = {}
        for key, value in load_file(path).items():
            group, name = key.split("/")
            groups.setdefault(group, {})[name] = value
        self.network.load_state_dict(groups.pop("now"))
        self.best = groups.pop("best")
        self.optimiser.load_state_dict(
            self.optimiser.state_dict() | {"state": {int(key): moments for key, moments in groups.items()}}
        )
        with safe_open(path, "pt") as file:
            self.history = History(**json.loads(file.metadata()["history"]))


def fit[Batch](
    network: nn.Module,
    batches: Iterator[Batch],
    loss: Callable[[Batch], torch.Tensor],
    validate: Callable[[], float],
    schedule: Schedule,
    checkpoint: Path | None = None,
) -> History:
    """Train, and leave `network` with the weights that validated best, which may be its first.

    Under torchrun, every process passes the same `batches` and takes its turns among them. A `checkpoint` is written
    at each validation, and resumed from if it is there.
    """
    device, (rank, processes) = next(network.parameters()).device, process_rank()
    state, scaler = _State(network, schedule.optimiser(network)), devices.gradient_scaler(device)
    if checkpoint and checkpoint.exists():
        state.restore(checkpoint)
    history, losses = state.history, []
    done = history.steps[-1] if history.steps else -1
    batches = islice(batches, max(done, 0) * schedule.accumulate * processes + rank, None, processes)
    dropout_seed = torch.initial_seed() % 2**32 << 30
    for step in track(range(done + 1, schedule.steps + 1), "training the network", schedule.steps - done):
        if step:
            torch.manual_seed(dropout_seed + step * processes + rank)  # so that resuming changes nothing
            network.train()
            state.optimiser.zero_grad()
            for batch in islice(batches, schedule.accumulate):
                with devices.mixed_precision(device, schedule.half_precision):
                    losses.append((value := loss(batch)).detach())
                scaler.scale(value / schedule.accumulate).backward()
            devices.average([weight.grad for weight in network.parameters() if weight.grad is not None])
            scaler.unscale_(state.optimiser)
            nn.utils.clip_grad_norm_(network.parameters(), 1.0)
            for group in state.optimiser.param_groups:
                group["lr"] = group["factor"] * schedule.rate(step - 1)
            scaler.step(state.optimiser)
            scaler.update()
        if step % schedule.validate_every and step < schedule.steps:
            continue
        network.eval()
        with torch.no_grad(), devices.mixed_precision(device, schedule.half_precision):
            devices.average([measured := torch.tensor(validate(), device=device)])  # all must stop together
        if measured < history.best_loss - schedule.min_gain:
            state.best, history.best_step = copy.deepcopy(network.state_dict()), step
        history.steps.append(step)
        history.validation_loss.append(measured.item())
        history.training_loss.append(torch.stack(losses).mean().item() if losses else None)
        losses = []
        if checkpoint and rank == 0:
            state.save(checkpoint)
        if step - history.best_step >= schedule.patience * schedule.validate_every:
            break
    network.load_state_dict(state.best)
    network.eval()
    return history
