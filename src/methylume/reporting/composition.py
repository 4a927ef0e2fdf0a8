"""Each sample's make-up as coloured segments."""

import colorsys
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from methylume.reporting.answers import LISTED, NOT_DETECTED, tumour_label, verdict
from methylume.reporting.page import percent

OTHERS = "all others"
GREY = "#DDDDDD"
_OF_TUMOUR, _UNDETECTED = "#1B1B1B", "#F2DCC0"
_FILLS = (
    *("#332288", "#88CCEE", "#117733", "#DDCC77", "#CC6677", "#44AA99", "#882255", "#999933", "#AA4499"),
    *("#EE7733", "#0077BB", "#FFAABB", "#CC3311", "#BBCC33", "#663300", "#99EEDD", "#BB99FF", "#FFDD00"),
)
"""The first nine are Paul Tol's muted scheme, which is safe for the colour-blind."""
_LARGE, _VISIBLE = 0.05, 0.005


class Segment(NamedTuple):
    label: str
    start: float
    share: float
    colour: str

    def caption(self, letters_across: float) -> str:
        """As much as fits into it, in a bar so many letters long."""
        room = letters_across * self.share - 1.5
        if len(self.label) >= room:
            return ""
        return self.title if len(self.title) < room else self.label

    @property
    def title(self) -> str:
        return f"{self.label} {percent(self.share)}"

    @property
    def ink(self) -> str:
        red, green, blue = bytes.fromhex(self.colour[1:])
        return "#000" if 0.3 * red + 0.59 * green + 0.11 * blue > 125 else "#fff"


class Composition(NamedTuple):
    segments: dict[str, list[Segment]]
    """Of each sample that has numbers: the tumour, then the classes by size, then the rest."""
    legend: list[tuple[str, str]]
    """Labels and their colours."""

    @classmethod
    def of(cls, fractions: pd.DataFrame, summary: pd.DataFrame, cancers: Sequence[str]) -> Composition:
        """A class has a colour if it is among the largest of any sample, or 5% of one.

        The `cancers` are one segment. Their fractions share out one tumour by how likely each origin is.
        """
        known = fractions[fractions["fraction"].notna()]
        (sample, samples), (label, labels) = pd.factorize(known["sample"]), pd.factorize(known["cell_type"])
        table = np.zeros((len(samples), len(labels)))
        table[sample, label] = known["fraction"]
        is_cancer = labels.isin(list(cancers))
        tumour, table, labels = table[:, is_cancer].sum(axis=1), table[:, ~is_cancer], labels[~is_cancer].tolist()
        order = np.argsort(-table, axis=1, kind="stable")
        large = ((order.argsort(axis=1) < LISTED) | (table >= _LARGE)) & (table > 0)
        coloured = large.sum(axis=0) > 0
        shown = large | (coloured & (table >= _VISIBLE))
        by_size = np.argsort(-table.sum(axis=0), kind="stable")
        colours = {index: _fill(number) for number, index in enumerate(by_size[coloured[by_size]].tolist())}
        of_tumour = (tumour_label(cancers), _OF_TUMOUR)
        of_undetected = (f"{of_tumour[0]} (not detected)", _UNDETECTED)
        undetected = {row.sample for row in summary.itertuples() if verdict(row) == NOT_DETECTED}
        segments, rest = {}, (table * ~shown).sum(axis=1).tolist()
        for row, name in enumerate(samples):
            shares, indexes = table[row].tolist(), order[row][shown[row, order[row]]].tolist()
            parts = [(labels[index], colours[index], shares[index]) for index in indexes]
            first = (*(of_undetected if name in undetected else of_tumour), float(tumour[row]))
            segments[name] = _stacked([first, *parts, (OTHERS, GREY, rest[row])])
        used = {(segment.label, segment.colour) for parts in segments.values() for segment in parts}
        keys = [of_tumour, of_undetected, *((labels[index], fill) for index, fill in colours.items()), (OTHERS, GREY)]
        return cls(segments, [key for key in keys if key in used])


def _stacked(parts: list[tuple[str, str, float]]) -> list[Segment]:
    segments, start = [], 0.0
    for label, colour, share in parts:
        if share > 0:
            segments.append(Segment(label, start, share, colour))
            start += share
    return segments


def _fill(number: int) -> str:
    """Past the list, hues go round by the golden angle, so that no two are the same."""
    if number < len(_FILLS):
        return _FILLS[number]
    colour = colorsys.hls_to_rgb(number * 0.381966 % 1, (0.3, 0.5, 0.75)[number % 3], 0.7)
    return "#" + bytes(round(255 * part) for part in colour).hex().upper()
