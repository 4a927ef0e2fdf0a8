"""Where networks run: device, precision, threads and processes."""

import atexit
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

import numpy as np
import torch
from torch import distributed, nn

from methylume.errors import UsageError
from methylume.parallel import process_rank

Network = TypeVar("Network", bound=nn.Module)


def choose(name: str | None) -> torch.device:
    """The device asked for, or else a GPU if there is one. Under torchrun, each process has its own GPU."""
    name = name or ("cuda" if torch.cuda.is_available() else "cpu")
    try:
        device = torch.device(f"cuda:{os.environ.get('LOCAL_RANK', 0)}" if name == "cuda" else name)
        torch.empty(1, device=device)
    except (RuntimeError, AssertionError, ImportError) as error:
        raise UsageError(f"the device '{name}' is not available here. Try --device cpu.") from error
    return device


def has_bfloat16(device: torch.device) -> bool:
    """Whether the hardware multiplies in bfloat16. Emulating it is slower than full precision."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.backends.mkldnn.is_available() and torch.cpu._is_avx512_bf16_supported()


def mixed_precision(device: torch.device, on_cpu: bool = False) -> torch.autocast:
    """Half precision on a GPU, and if asked on a CPU that has bfloat16."""
    if device.type == "cuda":
        return torch.autocast("cuda", torch.bfloat16 if has_bfloat16(device) else torch.float16)
    return torch.autocast("cpu", torch.bfloat16, enabled=on_cpu and has_bfloat16(device))


def gradient_scaler(device: torch.device) -> torch.amp.GradScaler:
    return torch.amp.GradScaler(device.type, enabled=device.type == "cuda" and not has_bfloat16(device))


def average(tensors: Sequence[torch.Tensor]) -> None:
    """Under torchrun, replace each tensor by its mean over the processes."""
    _, processes = process_rank()
    if processes > 1:
        if not distributed.is_initialized():
            distributed.init_process_group("nccl" if tensors[0].is_cuda else "gloo")
            atexit.register(distributed.destroy_process_group)
        distributed.all_reduce(flat := torch.cat([tensor.flatten() for tensor in tensors]))
        for tensor, total in zip(tensors, flat.split([tensor.numel() for tensor in tensors])):
            tensor.copy_(total.view_as(tensor) / processes)


@contextmanager
def threads(number: int) -> Iterator[None]:
    """Threads inside each operation. Small networks gain nothing from more than one, and their number changes sums."""
    before = torch.get_num_threads()
    torch.set_num_threads(number)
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


def weights_of(network: nn.Module) -> dict[str, np.ndarray]:
    """A network's weights, named as a model folder stores them."""
    return {f"network.{name}": value.cpu().numpy() for name, value in network.state_dict().items()}


def with_weights(network: Network, arrays: dict[str, np.ndarray]) -> Network:
    network.load_state_dict({name: torch.tensor(arrays[f"network.{name}"]) for name in network.state_dict()})
    return network.eval()
