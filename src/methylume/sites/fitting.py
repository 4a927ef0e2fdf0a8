"""Fitting a predictor of sites."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression

from methylume import extras
from methylume.formats.motif_list import read_motifs
from methylume.genome.regions import Regions
from methylume.learning import metrics
from methylume.options import SiteMethod, SiteOptions, require_choice
from methylume.parallel import Compute
from methylume.progress import log
from methylume.sites import context_fit, split
from methylume.sites.model import SiteModel, span_of
from methylume.sites.observed import Observed
from methylume.sites.predictor import Training
lazy from methylume.sites.unet import published

MAX_TRAINING_SITES = 250_000
_MIN_AUROC = 0.55


def require_method(method: str) -> None:
    require_choice("method", method, SiteMethod)
    if method != "context":
        extras.require("networks", f"the method {method}")


def applicable(method: str, options: SiteOptions) -> SiteOptions:
    """The options, with those that a method does not take at their defaults."""
    if method == "context":
        return SiteOptions(options.window, options.split, options.block_size)
    pretrained = options.pretrained if method.startswith("resnet") else None
    return replace(options, augment=options.augment if method.endswith("gan") else 0.0, pretrained=pretrained)


def fit(observed: Observed, method: str, options: SiteOptions, seed: int, compute: Compute) -> SiteModel:
    long_motifs, reference = read_motifs(options.motifs) if options.motifs else [], observed.reference
    gap = max(options.window, min(span_of(method, options), options.block_size // 2))  # or small blocks would vanish
    used = _training_sites(observed.with_whole_windows(options.window, compute.threads), options, gap, seed)
    training = Training(used.places, used.methylated, split.folds(used.sites, used.methylated, options, gap, seed))
    if method == "context":
        fitted = context_fit.fit(training, options.window, seed, compute.threads)
    else:
        fitted = published.fit(method, training, options, long_motifs, seed, compute)
    validated = ~np.isnan(fitted.validated)
    probability, truth = fitted.validated[validated], used.methylated[validated]
    validation = {"accuracy": float(((probability >= 0.5) == truth).mean()), "auroc": metrics.auroc(probability, truth)}
    log.info("On %s validation sites: accuracy %.3f, AUROC %.3f.", f"{len(truth):,}", *validation.values())
    if validation["auroc"] < _MIN_AUROC:
        log.warning("That is hardly better than guessing, so this model's predictions mean little.")
    about = {
        "seed": seed,
        "sites": len(used.sites),
        "methylated": float(used.methylated.mean()),
        "cpg_count": _by_count(used.cpg_counts(options.window, compute.threads), used.methylated),
        "validation": {name: None if np.isnan(value) else value for name, value in validation.items()},
    }
    about |= {"choices": fitted.choices, "history": fitted.history, "motifs": fitted.motifs}
    blocks = split.trained_on(used.sites, list(reference.contigs), options.block_size, gap)
    lengths = {name: reference.lengths[name] for name in blocks["chrom"].unique()}
    # A model holds no paths.
    pretrained, listed = (name and Path(name).name for name in (options.pretrained, options.motifs))
    options = replace(options, pretrained=pretrained, motifs=listed)
    return SiteModel(method, options, fitted.predictor, Regions(blocks), lengths, about)


def _training_sites(observed: Observed, options: SiteOptions, gap: int, seed: int) -> Observed:
    tested = split.tested(observed.sites, observed.reference.lengths, options, seed)
    if options.split == "blocks" and not tested.any():
        raise split.too_few_blocks("none is a test block", options)
    rows = np.flatnonzero(split.apart(observed.sites, observed.sites[tested], gap if options.split == "blocks" else 1))
    if len(rows) > MAX_TRAINING_SITES:
        rows = np.sort(np.random.default_rng(seed).choice(rows, MAX_TRAINING_SITES, replace=False))
    used = observed.take(rows)
    log.info("Training on %s. %s are held out for `sites evaluate`.", used.balance(), f"{tested.sum():,}")
    return used


def _by_count(cpgs: np.ndarray, methylated: np.ndarray) -> dict[str, list[float]]:
    """The baseline: methylation at each CpG count, by a logistic curve that may rise and then fall."""
    counts = np.arange(cpgs.max() + 1)
    terms = np.sqrt(counts[:, None]) ** [1, 2]
    curve = LogisticRegression(max_iter=1000).fit(terms[cpgs.astype(int)], methylated).predict_proba(terms)[:, 1]
    return {"cpgs": counts.tolist(), "methylated": curve.tolist()}
