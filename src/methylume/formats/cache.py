"""Finished pieces of work, kept in the output folder so that a repeated command does only the rest."""

import hashlib
import json
import os
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from safetensors import SafetensorError
from safetensors import numpy as safetensors

import methylume
from methylume.formats import files, index
from methylume.formats.sheet import Sample
from methylume.options import StrPath

_FOLDER = ".methylume-finished"
_SAMPLED_BYTES = 1 << 16


def fingerprint(*inputs: object) -> str:
    """A name for work on these inputs, by this version. A file counts by its place, size, time and both ends."""
    digest = hashlib.sha256(methylume.__version__.encode())
    for value in inputs:
        if isinstance(value, pd.DataFrame):
            value = pd.util.hash_pandas_object(value).to_numpy()
        if isinstance(value, Path):
            value = [_file_state(path) for path in _files_behind(value)]
        digest.update(
            hashlib.sha256(value.tobytes() if isinstance(value, np.ndarray) else repr(value).encode()).digest()
        )
    return digest.hexdigest()[:24]


def _files_behind(path: Path) -> list[Path]:
    """A folder's files, or a file and its indexes."""
    try:
        return sorted(path.iterdir())
    except OSError, ValueError:
        return [
            path,
            *(beside for ending in index.ENDINGS if files.is_file(path) for beside in index.beside(path, ending)),
        ]


def _file_state(path: Path) -> tuple[object, ...]:
    if not (files.is_file(path) and os.access(path, os.R_OK)):  # whoever reads it will say so
        return (str(path),)
    return str(path.resolve()), path.stat().st_mtime_ns, files.ends_digest(path, _SAMPLED_BYTES)


def of_sample(sample: Sample) -> str:
    """The fingerprint of a row and its files. Its place in the sheet and its other columns change no result."""
    return fingerprint(replace(sample, path="", lanes=(), row=0, extra={}), *sample.paths)


class CacheEntry(NamedTuple):
    about: dict[str, Any]
    arrays: dict[str, np.ndarray]


class ResultCache:
    """Without a folder or a key, nothing is kept."""

    def __init__(self, out: StrPath | None = None, command: str = "") -> None:
        self._folder = None if out is None else Path(out) / _FOLDER / command

    def get(self, key: str | None) -> CacheEntry | None:
        if self._folder is None or key is None:
            return None
        try:
            arrays = safetensors.load((self._folder / key).read_bytes())
        except OSError, SafetensorError:
            return None
        return CacheEntry(json.loads(arrays.pop("about").tobytes()), arrays)

    def put(self, key: str | None, work: CacheEntry) -> None:
        if self._folder is not None and key is not None:
            arrays = {name: np.ascontiguousarray(values) for name, values in work.arrays.items()}
            with files.new_file(self._folder / key) as temporary:
                about = np.frombuffer(json.dumps(work.about).encode(), np.uint8)
                temporary.write_bytes(safetensors.save(arrays | {"about": about}))
