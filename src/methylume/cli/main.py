"""The entry point, and the one place where failures become messages and exit statuses."""

import gc
import io
import logging
import os
import signal
import sys
from typing import NoReturn

from methylume.cli.commands import app
from methylume.errors import MethylumeError, UsageError
from methylume.progress import log

_INTERRUPTED = 130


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
        app(arguments, prog_name="methylume")
    except SystemExit as stopped:
        if stopped.code == _INTERRUPTED:  # typer ends so on Ctrl-C, without a word
            log.error("interrupted. No output is left half-written.")
        raise
    except MethylumeError as error:
        _stop(2 if isinstance(error, UsageError) else 1, error)
    except OSError as error:
        _stop(1, f"{error.filename}: {error.strerror}." if error.filename else error.strerror or error)
    except MemoryError:
        _stop(1, "out of memory. Try fewer --threads or fewer regions.")
    except Exception as error:
        if os.environ.get("METHYLUME_TRACEBACK"):
            raise
        _stop(1, f"methylume failed unexpectedly ({error!r}). Please report it; METHYLUME_TRACEBACK=1 shows where.")


def main() -> None:
    # Threads are ours to share out. Those of the linear algebra library would only contend with them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # a scheduler's kill also removes partial files
    # Importing torch, numba and pandas makes millions of objects that live to the end. Searching them is wasted time.
    gc.set_threshold(50_000)
    try:
        run()
    finally:
        gc.freeze()
