"""Opening inputs, and writing outputs so that nothing half-written looks finished."""

import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, cast

from isal import igzip, isal_zlib

from methylume.errors import MethylumeError, UsageError, suggestion
from methylume.options import StrPath

InflateError = cast(type[Exception], isal_zlib.error)
GZIP = b"\x1f\x8b"
_BGZF_END = bytes.fromhex("1f8b08040000000000ff0600424302001b0003000000000000000000")
_FORMAT_SUFFIXES = {
    *(".gz", ".bgz", ".bam", ".cram", ".sam", ".pat", ".epiread", ".parquet", ".reads"),
    *(".csv", ".tsv", ".txt", ".cov", ".bed", ".bedgraph", ".bedmethyl", ".beta"),
}


def existing(path: StrPath) -> Path:
    """The path of a file that is there and not empty."""
    path = Path(path)
    if path.is_dir():
        raise MethylumeError(f"{path} is a folder, and a file is needed.")
    if not path.exists():
        raise MethylumeError(f"no file '{path}'.{near_name(path)}")
    if not path.is_file():
        raise MethylumeError(f"{path} is a pipe or a device. Inputs are read more than once, so save it as a file.")
    if path.stat().st_size == 0:
        raise MethylumeError(f"{path} is empty.")
    return path


def near_name(path: Path) -> str:
    return suggestion(path.name, (other.name for other in path.parent.glob("*")))


def sample_name(path: StrPath) -> str:
    """The file's name less its format suffixes."""
    name = Path(Path(path).name)
    while name.suffix.lower() in _FORMAT_SUFFIXES:
        name = Path(name.stem)
    return str(name)


def is_bgzf(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(14)
    return start[:4] == _BGZF_END[:4] and start[12:] == b"BC"


@contextmanager
def unzipped(path: Path) -> Iterator[IO[bytes]]:
    """The bytes of a plain or gzipped file."""
    damaged = f"{path} is truncated or damaged: its compressed data does not end properly. Copy it again."
    with path.open("rb") as file:
        if is_bgzf(path):  # cut between two blocks, it would still be valid gzip
            file.seek(max(0, path.stat().st_size - len(_BGZF_END)))
            if file.read() != _BGZF_END:
                raise MethylumeError(damaged)
            file.seek(0)
        try:
            yield igzip.open(file) if file.peek(2)[:2] == GZIP else file
        except (EOFError, igzip.BadGzipFile, InflateError) as error:
            raise MethylumeError(damaged) from error


def check_output_folder(folder: StrPath | None) -> None:
    """Stop before any work if `folder` cannot be made or written in."""
    if folder is not None:
        nearest = next(path for path in (Path(folder).resolve(), *Path(folder).resolve().parents) if path.exists())
        if not nearest.is_dir() or not os.access(nearest, os.W_OK):
            raise MethylumeError(f"cannot write in {folder}: {nearest} is not a writable folder.")


def check_fresh_folder(folder: StrPath, own_file: str) -> None:
    """For commands that write a `samples.tsv`, which in a folder that they did not make would be a user's own."""
    check_output_folder(folder)
    if (Path(folder) / "samples.tsv").exists() and not (Path(folder) / own_file).exists():
        raise UsageError(f"{folder} holds a samples.tsv, which would be overwritten. Choose a new folder.")


def check_output(out: StrPath | None, inputs: Iterable[object]) -> None:
    """Stop before any work if `out` cannot be written, or is one of the inputs that are paths."""
    check_output_folder(None if out is None else Path(out).parent)
    if out is not None and Path(out).exists():
        if not Path(out).is_file():
            raise MethylumeError(f"cannot write {out}: it is there already and is not a regular file.")
        for path in inputs:
            if isinstance(path, str | os.PathLike) and Path(path).exists() and Path(out).samefile(path):
                raise UsageError(f"the output {out} is also an input. Choose another name.")


@contextmanager
def _staging(folder: Path, path: Path) -> Iterator[Path]:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        staging = Path(tempfile.mkdtemp(prefix=".methylume-partial-", dir=folder))
    except OSError as error:
        raise MethylumeError(f"cannot write {path}: {error.strerror}.") from error
    try:
        yield staging
    finally:
        shutil.rmtree(staging, ignore_errors=True)


@contextmanager
def new_file(path: StrPath) -> Iterator[Path]:
    """A place to write, which becomes `path` only if the block ends well."""
    path = Path(path).resolve()
    with _staging(path.parent, path) as staging:
        yield staging / path.name
        (staging / path.name).replace(path)


@contextmanager
def new_files(folder: StrPath) -> Iterator[Path]:
    """A folder to write in, whose files move into `folder` only if the block ends well. Other files there stay."""
    folder = Path(folder).resolve()
    with _staging(folder if folder.exists() else folder.parent, folder) as staging:
        made = staging / "new"
        made.mkdir()
        yield made
        if folder.exists():
            for file in sorted(made.iterdir()):
                if file.is_dir() and (folder / file.name).is_dir():
                    (folder / file.name).rename(staging / file.name)
                file.replace(folder / file.name)
        else:
            made.rename(folder)
