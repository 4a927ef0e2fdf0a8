"""Other people's weights, from a folder or the Hugging Face hub. Only numbers are read, never code."""

import json
import pickle
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
lazy from huggingface_hub import snapshot_download

from methylume.errors import MethylumeError

CONFIG, WEIGHTS, _PICKLED = "config.json", "model.safetensors", "pytorch_model.bin"
_UNREADABLE = (OSError, ValueError, TypeError, EOFError, RuntimeError, SafetensorError, pickle.UnpicklingError)


class Checkpoint(NamedTuple):
    config: dict[str, Any]
    weights: dict[str, torch.Tensor]


def read(name: str) -> Checkpoint:
    folder = _folder(name)
    try:
        config = dict(json.loads((folder / CONFIG).read_text(encoding="utf-8")))
        if (folder / WEIGHTS).exists():
            return Checkpoint(config, load_file(folder / WEIGHTS))
        stored = dict(torch.load(folder / _PICKLED, map_location="cpu", weights_only=True))
    except _UNREADABLE as error:
        raise MethylumeError(
            f"{name} is not a checkpoint that can be read safely: it needs {CONFIG}, and {WEIGHTS} or a "
            f"{_PICKLED} of plain tensors."
        ) from error
    return Checkpoint(config, {str(key): value for key, value in stored.items() if isinstance(value, torch.Tensor)})


def fitting(weights: dict[str, torch.Tensor], build: Callable[[], Any], refusal: str) -> dict[str, torch.Tensor]:
    """Those of `weights` that the network from `build` has, which must all be there in its shapes."""
    with torch.device("meta"):
        wanted = build().state_dict()
    for key, value in wanted.items():
        if key not in weights or weights[key].shape != value.shape:
            found = f"has the shape {list(weights[key].shape)}" if key in weights else "is missing"
            raise MethylumeError(f"{refusal}: {key} {found}, and should be {list(value.shape)}.")
    return {key: weights[key] for key in wanted}


def _folder(name: str) -> Path:
    if Path(name).is_dir():
        return Path(name)
    if not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name):
        raise MethylumeError(f"--pretrained '{name}' is neither a folder nor a Hugging Face name such as owner/model.")

    try:
        folder = Path(snapshot_download(name, allow_patterns=[CONFIG, WEIGHTS]))
        return folder if (folder / WEIGHTS).exists() else Path(snapshot_download(name, allow_patterns=[_PICKLED]))
    except Exception as error:  # the hub's client raises many kinds, from several libraries
        raise MethylumeError(
            f"'{name}' is not a folder here, and could not be downloaded from Hugging Face."
        ) from error
