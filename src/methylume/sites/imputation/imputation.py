"""Learning from a sample, and then giving each of its CpGs a level."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from methylume.genome import ragged
from methylume.parallel import ordered_map
from methylume.progress import log, track
from methylume.sites.imputation import held_back, intervals, molecules
from methylume.sites.imputation.prior import Beta, Prior, features
from methylume.sites.imputation.surroundings import Cpgs, Methylome
from methylume.sites.prediction import site_columns

_TRAINING_BLOCK, _PART = 500_000, 2_000_000
_MOST_TRAINING_SITES = 400_000
_HELD_BACK_STRETCH, _HELD_BACK_ONE_IN = 10_000, 10
_GAPPED_ONE_IN, _GAPS = 8, np.geomspace(300, 1_000_000, 100, dtype=np.int64)
_DECIMALS = 4


@dataclass(frozen=True, eq=False)
class Imputation:
    methylome: Methylome
    prior: Prior
    reach: int
    """In bp. A CpG's neighbours within it were read on the same molecules."""
    accuracy: pd.DataFrame
    """On the reads held back, beside two baselines."""
    threads: int

    @cached_property
    def sites(self) -> pd.DataFrame:
        """The whole table, in memory."""
        return pd.concat(self.parts(), ignore_index=True)

    def parts(self) -> Iterator[pd.DataFrame]:
        """The table, a few megabases at a time."""
        blocks = self.methylome.blocks(_PART)
        starts = ragged.offsets_of(blocks[:, 1] - blocks[:, 0])[:-1]
        parts = np.split(blocks, ragged.run_offsets(starts // _PART)[1:-1])  # short contigs go together
        with threadpool_limits(1):
            yield from track(ordered_map(self._part, parts, self.threads), "imputing", len(parts))

    def posterior(self, cpgs: Cpgs) -> Beta:
        # A molecule must count once. Where a CpG has reads, those speak for the molecules around it.
        reach = np.where(cpgs.total > 0, self.reach, 0)
        prior = self.prior(features(cpgs.sequence, self.methylome.neighbours(cpgs.sites, reach, reach)))
        return prior.given(cpgs.methylated, cpgs.total)

    def _part(self, blocks: np.ndarray) -> pd.DataFrame:
        cpgs = Cpgs.joined([self.methylome.cpgs(*bounds) for bounds in blocks.tolist()])
        posterior = self.posterior(cpgs)
        (lower, upper), unit = intervals.interval(*posterior), 10**_DECIMALS
        return site_columns(
            cpgs.sites,
            self.methylome.reference,
            level=np.round(posterior.mean * unit) / unit,
            lower=np.floor(lower * unit) / unit,
            upper=np.ceil(upper * unit) / unit,
            coverage=cpgs.total.astype(np.int64),
        )


def learn(methylome: Methylome, seed: int, threads: int) -> Imputation:
    """Learn to foretell each CpG's reads from the sequence and from other molecules, and test that on a tenth."""
    rng = np.random.default_rng(seed)
    cpgs, reach = _training_cpgs(methylome, rng, threads)
    if reach:
        log.info("CpGs within %s bp of each other were often read on the same molecules.", f"{reach:,}")
    around, held = methylome.neighbours(cpgs.sites, reach, reach), _held_back(cpgs.sites, rng)
    inputs = features(cpgs.sequence, around)

    # Covered CpGs seldom lie far from other reads, and uncovered ones often do. So some are shown again inside a gap.
    gapped = np.flatnonzero(~held & (rng.integers(_GAPPED_ONE_IN, size=len(held)) == 0))
    gap = rng.choice(_GAPS, len(gapped))
    in_gaps = features(cpgs.sequence[gapped], methylome.neighbours(cpgs.sites[gapped], reach + gap, reach))
    rows = np.concatenate([np.flatnonzero(~held), gapped])
    with threadpool_limits(1):
        prior = Prior.fit(np.concatenate([inputs[~held], in_gaps]), cpgs.methylated[rows], cpgs.total[rows], rng)
        foretold = prior(inputs[held])

    errors = around.level - (cpgs.methylated / cpgs.total).astype(np.float32)[:, None]
    baselines = {
        "neighbours": around.level[held, np.square(errors[~held]).sum(axis=0).argmin()],
        "sample_mean": np.full(held.sum(), methylome.mean_level),
    }
    accuracy = held_back.accuracy(foretold, baselines, cpgs.methylated[held], cpgs.total[held])
    if accuracy["read_error"].isna().all():
        log.warning(
            "%s covered CpGs are too few, or too close together, to hold some back for a test.", f"{len(held):,}"
        )
    return Imputation(methylome, prior, reach, accuracy, threads)


def _training_cpgs(methylome: Methylome, rng: np.random.Generator, threads: int) -> tuple[Cpgs, int]:
    """The covered CpGs of blocks that are drawn at random until they hold enough, and the molecules' reach there."""
    blocks, counts = methylome.blocks(_TRAINING_BLOCK), methylome.counts
    covered = np.diff(np.searchsorted(counts.sites[counts.total > 0], blocks))[:, 0]
    drawn = rng.permutation(np.flatnonzero(covered))
    drawn = np.sort(drawn[covered[drawn].cumsum() - covered[drawn] < _MOST_TRAINING_SITES])

    def one(bounds: list[int]) -> tuple[Cpgs, np.ndarray]:
        cpgs = methylome.cpgs(*bounds)
        return cpgs.take(cpgs.total > 0), molecules.differences(cpgs.sites, cpgs.total)

    cpgs, differences = zip(*track(ordered_map(one, blocks[drawn].tolist(), threads), "learning", len(drawn)))
    return Cpgs.joined(cpgs), molecules.reach(np.sum(differences, axis=0))


def _held_back(sites: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Whole stretches, so that training has no molecule of theirs to foretell."""
    stretch = ragged.rows_of(ragged.run_offsets(sites // _HELD_BACK_STRETCH))
    return rng.permutation(stretch[-1] + 1)[stretch] % _HELD_BACK_ONE_IN == 1
