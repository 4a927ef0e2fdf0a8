"""One sample's failure, kept as a value so that the others go on."""

from collections.abc import Callable

from methylume.errors import MethylumeError, UsageError


def attempted[Result](work: Callable[[], Result], path: object = None) -> Result | MethylumeError:
    """An error of the system is said of `path`, or else of the file that it names. Bad usage still stops everything."""
    try:
        return work()
    except UsageError:
        raise
    except MethylumeError as error:
        return error.with_traceback(None)  # its frames hold the sample's reads
    except OSError as error:
        return MethylumeError(f"cannot read {error.filename if path is None else path}: {error.strerror}.")
