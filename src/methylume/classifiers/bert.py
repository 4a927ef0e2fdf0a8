"""MethylBERT's encoder: its tokens, its sizes, and checkpoints in the Hugging Face layout."""

import json
import pickle
import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from transformers import BertConfig, BertModel

from methylume.errors import MethylumeError
from methylume.genome import bases
from methylume.options import Preset

PAD, UNKNOWN, END, START, MASK, FIRST_3MER = range(6)
VOCABULARY = FIRST_3MER + 64
CONFIG, WEIGHTS = "config.json", "model.safetensors"
_MAX_WEIGHTS = 2e9


class Size(NamedTuple):
    """Named as in BERT's config."""

    num_hidden_layers: int
    hidden_size: int = 768
    num_attention_heads: int = 12
    intermediate_size: int = 3072
    max_position_embeddings: int = 512

    @classmethod
    def of(cls, preset: Preset) -> "Size":
        return cls(2, 64, 2, 128) if preset == "small" else cls(int(preset.removesuffix("l")))

    @property
    def small(self) -> bool:
        return self.hidden_size < 256

    def config(self) -> BertConfig:
        # Dropout takes a small network longer than all else, and it does not need any.
        dropout = dict.fromkeys(("hidden_dropout_prob", "attention_probs_dropout_prob"), 0.0 if self.small else 0.1)
        settings: dict[str, Any] = {"vocab_size": VOCABULARY, "type_vocab_size": 3, **self._asdict(), **dropout}
        return BertConfig(**settings)

    def encoder(self) -> BertModel:
        return BertModel(self.config(), add_pooling_layer=False)


def three_mers(codes: np.ndarray) -> np.ndarray:
    """The token around each base but the first and last of a row. 3-mers are numbered alphabetically."""
    left, middle, right = (codes[:, shift : codes.shape[1] - 2 + shift].astype(np.int64) for shift in range(3))
    return np.where((left | middle | right) & bases.UNKNOWN, UNKNOWN, FIRST_3MER + 16 * left + 4 * middle + right)


def framed(tokens: np.ndarray, length: np.ndarray) -> np.ndarray:
    """A start token, each row's first `length` tokens, an end token, and padding."""
    out = np.pad(np.where(np.arange(tokens.shape[1]) < length[:, None], tokens, PAD), [(0, 0), (1, 1)])
    out[:, 0], out[np.arange(len(out)), length + 1] = START, END
    return out


def save_pretrained(encoder: BertModel, size: Size, about: dict[str, Any], folder: Path) -> None:
    weights = {f"bert.{name}": value.cpu().contiguous() for name, value in encoder.state_dict().items()}
    save_file(weights, folder / WEIGHTS, {"format": "pt"})
    config = {
        "model_type": "bert",
        "vocab_size": VOCABULARY,
        "type_vocab_size": 3,
        **size._asdict(),
        "methylume": about,
    }
    (folder / CONFIG).write_text(json.dumps(config, indent=2) + "\n")


def load_pretrained(name: str) -> tuple[Size, dict[str, torch.Tensor]]:
    """An encoder's size and weights, from a folder or the Hugging Face hub. Only numbers are read, never code."""
    folder = _folder(name)
    try:
        config = json.loads((folder / CONFIG).read_text(encoding="utf-8"))
        size = Size(*(int(config[field]) for field in Size._fields))
        if (folder / WEIGHTS).exists():
            stored = load_file(folder / WEIGHTS)
        else:
            stored = torch.load(folder / "pytorch_model.bin", map_location="cpu", weights_only=True)
        if not 0 < 12 * size.num_hidden_layers * size.hidden_size**2 < _MAX_WEIGHTS:
            raise ValueError("its size is out of range")
        with torch.device("meta"):
            wanted = size.encoder().state_dict()
        weights = {key.removeprefix("bert."): value for key, value in stored.items()}
    except (
        OSError,
        ValueError,
        KeyError,
        TypeError,
        AttributeError,
        RuntimeError,
        SafetensorError,
        pickle.UnpicklingError,
    ) as error:
        raise MethylumeError(
            f"{name} is not a BERT checkpoint that can be read safely: it needs {CONFIG}, and {WEIGHTS} or a "
            "pytorch_model.bin of plain tensors."
        ) from error
    for key, value in wanted.items():
        if key not in weights or weights[key].shape != value.shape:
            found = f"has the shape {list(weights[key].shape)}" if key in weights else "is missing"
            raise MethylumeError(
                f"{name} is not a MethylBERT checkpoint: {key} {found}, and should be {list(value.shape)}."
            )
    if config.get("hidden_act", "gelu") != "gelu":
        raise MethylumeError(f"{name} is not a MethylBERT checkpoint: its activation is not GELU.")
    return size, {key: weights[key] for key in wanted}


def _folder(name: str) -> Path:
    if Path(name).is_dir():
        return Path(name)
    if not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name):
        raise MethylumeError(f"--pretrained '{name}' is neither a folder nor a Hugging Face name such as owner/model.")
    from huggingface_hub import snapshot_download

    try:
        folder = Path(snapshot_download(name, allow_patterns=[CONFIG, WEIGHTS]))
        return (
            folder
            if (folder / WEIGHTS).exists()
            else Path(snapshot_download(name, allow_patterns=["pytorch_model.bin"]))
        )
    except Exception as error:  # the hub's client raises many kinds, from several libraries
        raise MethylumeError(
            f"'{name}' is not a folder here, and could not be downloaded from Hugging Face."
        ) from error
