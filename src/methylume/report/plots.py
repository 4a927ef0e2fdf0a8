"""Figures, in colours that do not depend on telling red from green."""

from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.cluster.vq import kmeans2

COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#000000", "#999999")
_TOKENS = ["<pad>", "<unk>", "<eos>", "<sos>", "<mask>", *map("".join, product("ACGT", repeat=3))]


def token_embeddings(before: np.ndarray, after: np.ndarray, path: Path) -> None:
    """Each token on the first two principal components, coloured by its k-means cluster."""
    figure = Figure(figsize=(13, 6), layout="constrained")
    for axes, title, embeddings in zip(figure.subplots(1, 2), ("Before", "After"), (before, after)):
        centred = (embeddings - embeddings.mean(axis=0)).astype(float)
        points = centred @ np.linalg.svd(centred, full_matrices=False)[2][:2].T
        clusters = kmeans2(centred, len(COLOURS) - 1, minit="++", seed=0)[1]
        axes.scatter(*points.T, c=[COLOURS[cluster] for cluster in clusters], s=18)
        for token, point in zip(_TOKENS, points):
            axes.annotate(
                token, point, (3, 3), textcoords="offset points", fontsize=7, weight="bold" if "CG" in token else None
            )
        axes.set(title=f"{title} pre-training (colour: k-means cluster; bold: has a CpG)", xlabel="PC 1", ylabel="PC 2")
    figure.savefig(path, dpi=130)


def comparison(table: pd.DataFrame, path: Path) -> None:
    """A panel of bars for each measure, with a row for each method."""
    titles = {
        "read_accuracy": "Read accuracy",
        "fraction_error": "Mean absolute error of fractions",
        "interval_coverage": "95% intervals that hold the truth",
        "train_seconds": "Seconds to train",
        "deconvolve_seconds": "Seconds a sample",
    }
    figure = Figure(figsize=(15, 1.2 + 0.4 * len(table)), layout="constrained")
    for axes, (column, title) in zip(figure.subplots(1, len(titles), sharey=True), titles.items()):
        bars = axes.barh(table["method"][::-1], table[column][::-1].fillna(0), color=COLOURS[0])
        axes.bar_label(bars, ["" if np.isnan(value) else f"{value:.3g}" for value in table[column][::-1]], padding=2)
        axes.set_title(title, fontsize=10)
        axes.margins(x=0.25)
    figure.savefig(path, dpi=110)
