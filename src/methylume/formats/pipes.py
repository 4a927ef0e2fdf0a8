"""Piped inputs. Every input is read more than once, so the command line saves a pipe as a temporary file."""

import stat
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path

from methylume.errors import MethylumeError
lazy from methylume.formats import files  # most commands have no pipe, and `--help` should start at once

MAX_BYTES = 1 << 30
_FOLDER = "methylume-piped"
_OUTPUT_OPTIONS = ("--out", "--sites-out")


def is_saved_pipe(path: Path) -> bool:
    return path.parent.name == _FOLDER


@contextmanager
def saved(arguments: Sequence[str]) -> Iterator[list[str]]:
    """A command's arguments, with a file in place of `-` and of each pipe. Errors name them as they were given."""
    replaced, names = [], {}
    with ExitStack() as stack:
        for previous, argument in zip(["", *arguments], arguments):
            option, equals, value = argument.partition("=") if argument.startswith("--") else (previous, "", argument)
            if option in _OUTPUT_OPTIONS or not _is_pipe(value):
                replaced.append(argument)
                continue
            if value not in names:
                names[value] = str(stack.enter_context(_as_file(value)))
            replaced.append(f"{option}={names[value]}" if equals else names[value])
        try:
            yield replaced
        except MethylumeError as error:
            for given, name in names.items():
                error.args = (str(error).replace(name, "the standard input" if given == "-" else given),)
            raise


def _is_pipe(name: str) -> bool:
    if name == "-":
        return not sys.stdin.isatty()
    try:
        return stat.S_ISFIFO(Path(name).stat().st_mode)
    except OSError, ValueError:
        return False


@contextmanager
def _as_file(name: str) -> Iterator[Path]:
    with files.scratch_folder() as folder:
        path = folder / _FOLDER / ("stdin" if name == "-" else Path(name).name)
        path.parent.mkdir()
        with nullcontext(sys.stdin.buffer) if name == "-" else Path(name).open("rb") as pipe, path.open("wb") as file:
            while block := pipe.read(1 << 20):
                file.write(block)
                if file.tell() > MAX_BYTES:
                    raise MethylumeError(f"the pipe {name} holds over {MAX_BYTES >> 30} GB. Save it as a file.")
        yield path
