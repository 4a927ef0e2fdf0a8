"""MethylBERT's encoder: its tokens, its sizes, and checkpoints in the Hugging Face layout."""

import json
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from safetensors.torch import save
from transformers import BertConfig, BertModel

from methylume.errors import MethylumeError
from methylume.genome import bases
from methylume.learning import pretrained
from methylume.learning.pretrained import CONFIG, WEIGHTS
from methylume.options import Preset

PAD, UNKNOWN, END, START, MASK, FIRST_3MER = range(6)
VOCABULARY = FIRST_3MER + 64
_MAX_WEIGHTS = 2e9


class Size(NamedTuple):
    """Named as in BERT's config."""

    num_hidden_layers: int
    hidden_size: int = 768
    num_attention_heads: int = 12
    intermediate_size: int = 3072
    max_position_embeddings: int = 512

    @classmethod
    def of(cls, preset: Preset) -> Size:
        return cls(1, 64, 4, 256) if preset == "small" else cls(int(preset.removesuffix("l")))

    @property
    def small(self) -> bool:
        return self.hidden_size < 256

    def training_bytes(self, tokens: int) -> float:
        """What a batch of so many tokens keeps for the gradient, in half precision."""
        return 45.0 * tokens * self.num_hidden_layers * self.hidden_size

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
    (folder / WEIGHTS).write_bytes(save(weights, {"format": "pt"}))  # its own writer does not raise OSError
    config = {
        "model_type": "bert",
        "vocab_size": VOCABULARY,
        "type_vocab_size": 3,
        **size._asdict(),
        "methylume": about,
    }
    (folder / CONFIG).write_text(json.dumps(config, indent=2) + "\n")


def load_pretrained(name: str) -> tuple[Size, dict[str, torch.Tensor]]:
    """An encoder's size and weights."""
    (config, stored), refusal = pretrained.read(name), f"{name} is not a MethylBERT checkpoint"
    if not all(isinstance(config.get(field), int) and config[field] > 0 for field in Size._fields):
        raise MethylumeError(f"{refusal}: its {CONFIG} does not give the sizes of a BERT.")
    size = Size(*(config[field] for field in Size._fields))
    weights = 12 * size.num_hidden_layers * max(size.hidden_size, 256) ** 2
    if weights > _MAX_WEIGHTS or size.hidden_size % size.num_attention_heads:
        raise MethylumeError(f"{refusal}: its size is out of range.")
    if config.get("hidden_act", "gelu") != "gelu":
        raise MethylumeError(f"{refusal}: its activation is not GELU.")
    return size, pretrained.fitting({key.removeprefix("bert."): v for key, v in stored.items()}, size.encoder, refusal)
