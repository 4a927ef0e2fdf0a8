"""Lists of DNA motifs."""

import re

from methylume.errors import MethylumeError
from methylume.formats.table import Table
from methylume.options import StrPath

MAX_MOTIFS, MAX_LENGTH = 5000, 10
_TITLES = ("motif", "motifs", "hexamer", "hexamers", "sequence")


def read_motifs(path: StrPath) -> list[str]:
    """The column titled `motif`, or without a header every cell."""
    table = Table(path, frozenset(_TITLES))
    rows = table.read(MAX_MOTIFS)
    motifs = []
    for column in [rows.column(*_TITLES)] if table.header else range(table.width):
        for row, cell in enumerate(rows.text(column).to_pylist()):
            if not re.fullmatch(f"[ACGT]{{0,{MAX_LENGTH}}}", cell.upper()):
                raise rows.error(row, f"'{cell[:60]}' is not a motif of up to {MAX_LENGTH} of A, C, G and T.")
            motifs += [cell.upper()] if cell else []
    if not motifs:
        raise MethylumeError(f"{path} lists no motif.")
    return list(dict.fromkeys(motifs))
