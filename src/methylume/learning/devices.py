"""Where networks run: device, precision, threads and processes."""

import atexit
import math
import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import distributed, nn
from torch.utils import deterministic

from methylume.errors import UsageError
from methylume.parallel import process_rank

_GPU_SETTINGS = threading.RLock()
"""They belong to the whole process."""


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


def mixed_precision(device: torch.device, wanted: bool) -> torch.autocast:
    """Half precision for training: on a GPU, or on a CPU that has bfloat16."""
    if has_bfloat16(device):
        return torch.autocast(device.type, torch.bfloat16, enabled=wanted)
    return torch.autocast(device.type, enabled=wanted and device.type == "cuda")


def gradient_scaler(device: torch.device) -> torch.amp.GradScaler:
    return torch.amp.GradScaler(device.type, enabled=device.type == "cuda" and not has_bfloat16(device))


def batches_at_once(device: torch.device, bytes_each: float, most: int) -> int:
    """How many of a step's batches to join: a power of two. A GPU would idle between the operations of a small one."""
    if device.type != "cuda":
        return 1
    fitting = torch.cuda.get_device_properties(device).total_memory / 3 / bytes_each
    return min(2 ** int(math.log2(max(fitting, 1))), most)


@contextmanager
def repeatable(device: torch.device) -> Iterator[None]:
    """Left to itself, a GPU adds gradients in any order, and rounds the inputs of convolutions to ten bits."""
    if device.type != "cuda":
        yield
        return
    memory: Any = deterministic
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")  # without it, older torch refuses
    with _GPU_SETTINGS, torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False):
        before = torch.are_deterministic_algorithms_enabled(), memory.fill_uninitialized_memory
        torch.use_deterministic_algorithms(True)
        memory.fill_uninitialized_memory = False
        try:
            yield
        finally:
            torch.use_deterministic_algorithms(before[0])
            memory.fill_uninitialized_memory = before[1]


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
    with torch.random.fork_rng(devices=[torch.cuda.current_device()] if torch.cuda.is_initialized() else []):
        torch.manual_seed(seed)
        yield


def weights_of(network: nn.Module) -> dict[str, np.ndarray]:
    """A network's weights, named as a model folder stores them."""
    return {f"network.{name}": value.cpu().numpy() for name, value in network.state_dict().items()}


def with_weights[Network: nn.Module](network: Network, arrays: dict[str, np.ndarray]) -> Network:
    network.load_state_dict({name: torch.tensor(arrays[f"network.{name}"]) for name in network.state_dict()})
    return network.eval()
