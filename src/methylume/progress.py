"""Messages and progress, both on stderr."""

import logging
import sys
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

lazy from rich import console, markup, progress

log = logging.getLogger("methylume")

interrupted = threading.Event()
"""Set by the command line on Ctrl-C, which Python itself passes to the main thread alone."""

_SECONDS_BETWEEN_LINES = 10
_bar_in_use = threading.Lock()


def track[Item](items: Iterable[Item], doing: str, total: int | None = None) -> Iterator[Item]:
    """Pass `items` through, showing a bar on a terminal and a line now and then elsewhere."""
    if sys.stderr.isatty() and log.isEnabledFor(logging.INFO):
        yield from _until_interrupted(_with_bar(items, doing, total))
        return
    started = reported = time.monotonic()
    for done, item in enumerate(_until_interrupted(items), 1):
        yield item
        if (now := time.monotonic()) - reported > _SECONDS_BETWEEN_LINES:
            reported = now
            log.info("%s: %s after %.0f s", doing, f"{done} of {total}" if total else "still going", now - started)


def _until_interrupted[Item](items: Iterable[Item]) -> Iterator[Item]:
    for item in items:
        if interrupted.is_set():
            raise KeyboardInterrupt
        yield item


@contextmanager
def quiet() -> Iterator[None]:
    """Only errors are shown."""
    before = log.level
    log.setLevel(logging.ERROR)
    try:
        yield
    finally:
        log.setLevel(before)


def _with_bar[Item](items: Iterable[Item], doing: str, total: int | None) -> Iterator[Item]:
    if not _bar_in_use.acquire(blocking=False):  # only the outermost task gets a bar
        yield from items
        return
    try:
        yield from progress.track(
            items, markup.escape(doing), total, console=console.Console(stderr=True), transient=True
        )
    finally:
        _bar_in_use.release()
