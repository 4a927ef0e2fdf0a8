"""A model on disk: JSON for settings, safetensors for weights, Parquet for regions."""

import hashlib
import json
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from safetensors import numpy as safetensors

from methylume.errors import MethylumeError

VERSION = 1
SETTINGS, WEIGHTS, REGIONS = "model.json", "weights.safetensors", "regions.parquet"


class Stored(NamedTuple):
    settings: dict[str, Any]
    arrays: dict[str, np.ndarray]
    regions: pd.DataFrame


def _digests(folder: Path) -> dict[str, str]:
    return {name: hashlib.sha256((folder / name).read_bytes()).hexdigest() for name in (WEIGHTS, REGIONS)}


def write(stored: Stored, folder: Path) -> None:
    arrays = {name: np.ascontiguousarray(array) for name, array in stored.arrays.items()}
    (folder / WEIGHTS).write_bytes(safetensors.save(arrays))
    stored.regions.to_parquet(folder / REGIONS, index=False)
    settings = {"format": "methylume.model", "version": VERSION, **stored.settings, "sha256": _digests(folder)}
    (folder / SETTINGS).write_text(json.dumps(settings, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")


def read(folder: Path) -> Stored:
    if not (folder / SETTINGS).is_file() and (folder / "config.json").is_file():
        raise MethylumeError(
            f"{folder} is only pre-trained, or is another program's checkpoint, and knows no classes. "
            "Fine-tune it with `methylume train --method methylbert --pretrained`."
        )
    if not (folder / SETTINGS).is_file():
        found = f"it has no {SETTINGS}" if folder.is_dir() else "there is no such folder"
        raise MethylumeError(f"{folder} is not a model: {found}. `methylume train` makes one.")
    damaged = MethylumeError(
        f"the model {folder} is incomplete or damaged. Copy the whole folder again, or train again."
    )
    try:
        settings = json.loads((folder / SETTINGS).read_text(encoding="utf-8"))
        if settings["version"] != VERSION:
            raise MethylumeError(
                f"the model {folder} has format version {settings['version']}. Upgrade methylume to use it."
            )
        if settings["sha256"] != _digests(folder):
            raise damaged
    except (ValueError, KeyError, TypeError, FileNotFoundError) as error:
        raise damaged from error
    return Stored(settings, safetensors.load_file(folder / WEIGHTS), pd.read_parquet(folder / REGIONS))
