"""Opening inputs, and writing outputs so that nothing half-written looks finished."""

import errno
import hashlib
import json
import os
import shutil
import stat
import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import IO, cast

from filelock import FileLock, Timeout
from isal import igzip, isal_zlib

from methylume.errors import MethylumeError, UsageError, suggestion
from methylume.options import StrPath
from methylume.progress import log

InflateError = cast(type[Exception], isal_zlib.error)
GZIP = b"\x1f\x8b"
BGZF_END = bytes.fromhex("1f8b08040000000000ff0600424302001b0003000000000000000000")
_PARTIAL = ".methylume-partial-"
_LOCK = ".methylume-lock"
_RECORDS = ".methylume-written"
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_FORMAT_SUFFIXES = {
    *(".gz", ".bgz", ".bam", ".cram", ".sam", ".pat", ".epiread", ".epibed", ".mhap", ".parquet", ".reads"),
    *(".csv", ".tsv", ".txt", ".cov", ".bed", ".bedgraph", ".bedmethyl", ".beta", ".lbeta"),
}


def existing(path: StrPath) -> Path:
    """The path of a file that is there and not empty."""
    path = Path(path)
    try:
        status = path.stat()
    except (OSError, ValueError) as error:
        raise MethylumeError(why_absent(path, f"no file '{path}'.")) from error
    if stat.S_ISDIR(status.st_mode):
        raise MethylumeError(f"{path} is a folder, and a file is needed.")
    if not stat.S_ISREG(status.st_mode):
        raise MethylumeError(f"{path} is a pipe or a device. Inputs are read more than once, so save it as a file.")
    if not os.access(path, os.R_OK):
        raise MethylumeError(f"cannot read {path}: {os.strerror(errno.EACCES)}.")
    if status.st_size == 0:
        raise MethylumeError(f"{path} is empty.")
    return path


def one_or_more(paths: StrPath | Sequence[StrPath], what: str) -> list[StrPath]:
    if not (listed := [paths] if isinstance(paths, str | os.PathLike) else list(paths)):
        raise UsageError(f"no {what} was given.")
    return listed


def why_absent(path: Path, no_file: str) -> str:
    """The sentence `no_file` with the nearest name that there is, unless the file may be there but out of reach."""
    try:
        path.stat()
    except FileNotFoundError, NotADirectoryError, ValueError:
        with suppress(OSError, ValueError):
            return no_file + suggestion(path.name, (other.name for other in path.parent.iterdir()))
    except OSError as error:
        return f"cannot read {path}: {error.strerror}."
    return no_file


def is_file(path: StrPath) -> bool:
    """False also where the folder may not be looked into, for which `Path.is_file` raises."""
    return os.path.isfile(path)  # noqa: PTH113


def has_format_suffix(name: str) -> bool:
    return Path(name).suffix.lower() in _FORMAT_SUFFIXES


def sample_name(path: StrPath) -> str:
    """The file's name less its format suffixes."""
    name = Path(Path(path).name)
    while has_format_suffix(name.name):
        name = Path(name.stem)
    return str(name)


def ends_digest(path: Path, size: int) -> str:
    """A digest of a file's length, and of `size` bytes at either end."""
    with path.open("rb") as file:
        start, length = file.read(size), file.seek(0, os.SEEK_END)
        file.seek(max(length - size, len(start)))
        return hashlib.sha256(b"%d " % length + start + file.read()).hexdigest()


def is_bgzf(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(14)
    return start[:4] == BGZF_END[:4] and start[12:] == b"BC"


def is_plain_gzip(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(2) == GZIP and not is_bgzf(path)


@contextmanager
def unzipped(path: Path) -> Iterator[IO[bytes]]:
    """The bytes of a plain or gzipped file."""
    damaged = f"{path} is truncated or damaged: its compressed data does not end properly. Copy it again."
    with path.open("rb") as file:
        if is_bgzf(path):  # cut between two blocks, it would still be valid gzip
            file.seek(max(0, path.stat().st_size - len(BGZF_END)))
            if file.read() != BGZF_END:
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


def check_output(out: StrPath | None, inputs: Iterable[object]) -> None:
    """Stop before any work if `out` cannot be written, or is one of the inputs that are paths."""
    check_output_folder(None if out is None else Path(out).parent)
    if out is not None and Path(out).exists():
        if not Path(out).is_file():
            raise MethylumeError(f"cannot write {out}: it is there already and is not a regular file.")
        for path in inputs:
            if isinstance(path, str | os.PathLike) and is_file(path) and Path(out).samefile(path):
                raise UsageError(f"the output {out} is also an input. Choose another name.")


@contextmanager
def locked(folder: Path, waiting: str = "", name: str = _LOCK) -> Iterator[None]:
    """Take turns with other processes in a folder, saying `waiting` if one is there.

    The lock is on a file in the folder, since NFS does not pass one on the folder itself between machines.
    """
    lock = FileLock(folder / name, mode=0o666)  # a colleague may write in the same folder
    try:
        lock.acquire(blocking=False)
    except Timeout:
        if waiting:
            log.info("%s", waiting)
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


@contextmanager
def needing_room(what: object) -> Iterator[None]:
    """Name what was being written when the disk filled up, which the system's error does not."""
    try:
        yield
    except OSError as error:
        if error.errno not in _NO_ROOM:
            raise
        raise MethylumeError(f"cannot write {what}: {os.strerror(error.errno)}. Earlier outputs are kept.") from error


@contextmanager
def scratch_room() -> Iterator[None]:
    with needing_room(f"temporary files in {tempfile.gettempdir()} (TMPDIR names another place)"):
        yield


@contextmanager
def scratch_folder() -> Iterator[Path]:
    with scratch_room(), tempfile.TemporaryDirectory(prefix="methylume-") as folder:
        yield Path(folder)


def scratch_file(owner: object, name: str) -> Path:
    """A place for a temporary file, which lasts as long as its `owner`."""
    folder = tempfile.mkdtemp(prefix="methylume-")
    weakref.finalize(owner, shutil.rmtree, folder, ignore_errors=True)
    return Path(folder) / name


def unzipped_copy(path: Path, owner: object) -> Path:
    copy = scratch_file(owner, "unzipped")
    with scratch_room(), unzipped(path) as source, copy.open("wb") as file:
        shutil.copyfileobj(source, file)
    return copy


@contextmanager
def _staging(folder: Path, path: Path) -> Iterator[Path]:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        staging = Path(tempfile.mkdtemp(prefix=_PARTIAL, dir=folder))
    except OSError as error:
        raise MethylumeError(f"cannot write {path}: {error.strerror}.") from error
    try:
        with nullcontext() if _PARTIAL in str(folder) else needing_room(path):  # the outermost knows the real name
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
    with _staged(folder, lambda made: _move(made, folder)) as made:
        yield made


@contextmanager
def _staged(folder: Path, move: Callable[[Path], object]) -> Iterator[Path]:
    """A folder to write in. If the block ends well it becomes `folder`, or if that is there, is given to `move`."""
    with _staging(folder if folder.exists() else folder.parent, folder) as staging:
        (made := staging / "new").mkdir()
        yield made
        with suppress(OSError):
            if not folder.exists():
                made.rename(folder)  # fails if another run has just made it
                return
        # Ctrl-C strikes the main thread alone, so it cannot leave the files of two runs side by side.
        with locked(folder), ThreadPoolExecutor(1) as thread:
            thread.submit(move, made).result()


def _move(made: Path, folder: Path) -> list[str]:
    names = sorted(file.name for file in made.iterdir())
    for name in names:
        if (made / name).is_dir() and (folder / name).is_dir():
            (folder / name).rename(made.with_name(f"old-{name}"))
        (made / name).replace(folder / name)
    return names


class OutputFile:
    """The file that a command writes. It replaces only what the same command wrote, and nobody has changed since."""

    def __init__(self, command: str, path: StrPath, inputs: Iterable[object] = ()) -> None:
        """Stops, before any work, if the file cannot be written or may not be replaced."""
        check_output(path, inputs)
        self._command, self.path = command, Path(path).resolve()
        _require_replaceable(self.path, command)

    @contextmanager
    def writing(self, indexes: Sequence[str] = ()) -> Iterator[Path]:
        """As `new_file`. The files beside it with the endings `indexes` are replaced too, or go as outdated."""
        with new_file(self.path) as temporary:
            yield temporary
            _require_replaceable(self.path, self._command)
            _record(temporary, self.path.parent, self._command)
            for ending in indexes:
                Path(f"{self.path}{ending}").unlink(missing_ok=True)
                with suppress(FileNotFoundError):
                    Path(f"{temporary}{ending}").replace(f"{self.path}{ending}")


class OutputFolder:
    """The files that a command writes in a folder, under the same rule as an `OutputFile`."""

    def __init__(self, command: str, folder: StrPath, names: Iterable[str], inputs: Sequence[object] = ()) -> None:
        """Stops, before any work, if one of `names` cannot be written or may not be replaced."""
        check_output_folder(folder)
        self._command, self.folder, self._names = command, Path(folder).resolve(), set(names)
        for name in sorted(self._names):
            if not (self.folder / name).is_dir():
                check_output(Path(folder) / name, inputs)
            _require_replaceable(self.folder / name, command)

    @contextmanager
    def writing(self) -> Iterator[Path]:
        """As `new_files`. The rule holds for all that is written, whether or not it is among the `names`.

        Those of the `names` that the command wrote earlier, and does not write now, are outdated and are removed.
        """
        with _staged(self.folder, self._move) as made:
            yield made
            for path in list(made.glob("[!.]*")):
                _record(path, made, self._command)

    def _move(self, made: Path) -> None:
        shutil.rmtree(made / _RECORDS, ignore_errors=True)
        paths = list(made.glob("[!.]*"))
        for path in paths:
            _require_replaceable(self.folder / path.name, self._command)
        for path in paths:
            _record(path, self.folder, self._command)
        for name in self._names - {*_move(made, self.folder)}:
            if is_file(self.folder / name) and writer_of(self.folder / name) == self._command:
                (self.folder / name).unlink()


def writer_of(path: Path) -> str | None:
    """The command that wrote a file or folder as it now is. None if no command did, or it was changed since."""
    try:
        return dict(json.loads((path.parent / _RECORDS / path.name).read_bytes())).get(_digest(path))
    except OSError, ValueError, TypeError:
        return None


def _require_replaceable(path: Path, command: str) -> None:
    holds_work = any(path.iterdir()) if path.is_dir() else path.exists() and path.stat().st_size > 0
    if holds_work and (writer := writer_of(path)) != command:
        origin = f"`methylume {writer}` wrote it" if writer else f"it is not as `methylume {command}` left it"
        raise UsageError(f"{path} would be overwritten, and {origin}. Choose another output, or delete it first.")


def _record(written: Path, folder: Path, command: str) -> None:
    """Note who wrote a file that is about to move into `folder`. The one that it replaces stays known, in case the
    move never comes."""
    if not (records := folder / _RECORDS).is_dir():
        records.mkdir(exist_ok=True)
        with suppress(OSError):
            shutil.copymode(folder, records)  # a colleague may write in the same folder
    versions = {written, folder / written.name}
    with new_file(records / written.name) as temporary:
        temporary.write_text(json.dumps({_digest(path): command for path in sorted(versions) if path.exists()}))


def _digest(path: Path) -> str:
    if path.is_dir():
        return hashlib.sha256(repr([(p.name, _digest(p)) for p in sorted(path.glob("[!.]*"))]).encode()).hexdigest()
    return ends_digest(path, 1 << 20)
