"""The entry point, and the one place where failures become messages and exit statuses."""

import gc
import io
import logging
import os
import signal
import sys
import threading
from typing import NoReturn

from methylume.cli.commands import app
from methylume.errors import MethylumeError, UsageError
from methylume.formats import pipes
from methylume.progress import interrupted, log

_INTERRUPTED = 130
_INTERRUPTION = "interrupted. No output is left half-written."


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = f"{record.levelname.lower()}: " if record.levelno > logging.INFO else ""
        sys.stderr.write(f"{prefix}{record.getMessage()}\n")


def _stop(status: int, message: object) -> NoReturn:
    log.error("%s", message)
    sys.exit(status)


def run(arguments: list[str] | None = None) -> None:
    log.handlers = [_Messages()]
    log.setLevel(logging.INFO)
    try:
        with pipes.saved(sys.argv[1:] if arguments is None else arguments) as given:
            app(given, prog_name="methylume")
    except SystemExit as stopped:
        if stopped.code == _INTERRUPTED:  # typer ends so on Ctrl-C, without a word
            _stop(_INTERRUPTED, _INTERRUPTION)
        raise
    except KeyboardInterrupt:
        _stop(_INTERRUPTED, _INTERRUPTION)
    except Exception as error:
        # Inside an import, a compiled kernel or htslib, Ctrl-C comes out as some other exception.
        if interrupted.is_set():
            _stop(_INTERRUPTED, _INTERRUPTION)
        _fail(error)


def _fail(error: Exception) -> NoReturn:
    if isinstance(error, MethylumeError):
        _stop(2 if isinstance(error, UsageError) else 1, error)
    if isinstance(error, OSError):
        _stop(1, f"{error.filename}: {error.strerror}." if error.filename else error.strerror or error)
    if isinstance(error, MemoryError):
        _stop(1, "out of memory. Try fewer --threads or fewer regions.")
    if os.environ.get("METHYLUME_TRACEBACK"):
        raise error
    _stop(1, f"methylume failed unexpectedly ({error!r}). Please report it; METHYLUME_TRACEBACK=1 shows where.")


def _interrupt(number: int, frame: object) -> NoReturn:
    interrupted.set()
    raise KeyboardInterrupt


def _unraisable(swallowed: sys.UnraisableHookArgs) -> None:
    """Python can only print an exception that strikes a finaliser or a callback from C, so Ctrl-C is sent again."""
    if isinstance(swallowed.exc_value, KeyboardInterrupt):
        again = threading.Timer(0.05, os.kill, [os.getpid(), signal.SIGTERM])
        again.daemon = True
        again.start()
    elif not interrupted.is_set():
        sys.__unraisablehook__(swallowed)


def main() -> None:
    # Threads are ours to share out. Those of the linear algebra library would only contend with them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    signal.signal(signal.SIGTERM, _interrupt)  # a scheduler's kill also removes partial files
    if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:  # a shell's background jobs are meant to be deaf to it
        signal.signal(signal.SIGINT, _interrupt)
    sys.unraisablehook = _unraisable
    # Importing torch, numba and pandas makes millions of objects that live to the end. Searching them is wasted time.
    gc.set_threshold(50_000)
    try:
        run()
    finally:
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, signal.SIG_IGN)  # the command has ended, and Python would only add a traceback
        gc.freeze()
