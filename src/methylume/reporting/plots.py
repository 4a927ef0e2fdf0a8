"""What the figures share: their style, how they are saved, and the panels that several reports have."""

import base64
import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from cycler import cycler
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from methylume.reporting.page import COLOURS

_STYLE: Any = {
    "text.parse_math": False,  # a label with $ in it is still text
    "text.usetex": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "methylume",
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 11,
    "legend.fontsize": 9,
}
_MAX_POINTS = 400


@contextmanager
def figure(width: float, height: float) -> Iterator[Figure]:
    """Draw and save inside the block."""
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser draws the text, with its own fonts
        yield Figure(figsize=(width, height), layout="constrained")


def embedded(drawn: Figure, also: Path | None = None) -> str:
    """An address that holds the figure itself. It is `also` saved as a picture."""
    drawn.savefig(text := io.BytesIO(), format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    if also:
        drawn.set_layout_engine("none")  # it is laid out already
        drawn.savefig(also, dpi=130)
    return f"data:image/svg+xml;base64,{base64.b64encode(text.getvalue()).decode()}"


def thinned(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    rows = np.unique(np.linspace(0, len(x) - 1, _MAX_POINTS).astype(int))
    return x[rows], y[rows]


def learning_curves(axes: Axes, history: dict[str, Any], title: str, steps: str = "Step") -> None:
    for name in ("training", "validation"):
        axes.plot(history["steps"], np.array(history[f"{name}_loss"], dtype=float), ".-", label=name)
    axes.axvline(history["best_step"], color="grey", linestyle=":", label="best")
    axes.set(title=title, xlabel=steps, ylabel="Loss")
    axes.legend()


def calibration(axes: Axes, said: list[float], found: list[float], of: str) -> None:
    axes.plot([0, 1], [0, 1], "--", color="grey", label="perfect")
    axes.plot(said, found, "o-", clip_on=False, label="measured")
    axes.set(
        title="Calibration", xlabel="Predicted probability", ylabel=f"Share that is {of}", xlim=(0, 1), ylim=(0, 1)
    )
    axes.legend()
