"""A sample that lies in several files."""

import os
from collections.abc import Sequence

from methylume.options import StrPath


class Lanes(str):
    """The path of a sample's first file, which knows all of them. Whatever reads it reads them all, pooled."""

    paths: tuple[str, ...]

    @classmethod
    def of(cls, paths: Sequence[StrPath]) -> Lanes:
        lanes = cls(os.fspath(paths[0]))
        lanes.paths = tuple(os.fspath(path) for path in paths)
        return lanes


def lanes_of(path: StrPath) -> tuple[StrPath, ...]:
    return path.paths if isinstance(path, Lanes) else (path,)
