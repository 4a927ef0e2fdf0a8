"""Each class's mean and variance at every site of a genome, contig by contig."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from methylume.dmr import dispersion, wald
from methylume.dmr.stored_counts import Key, StoredCounts
from methylume.options import MarkerOptions
from methylume.parallel import ordered_map
from methylume.progress import track


class Levels(NamedTuple):
    contig: str
    position: np.ndarray
    mean: np.ndarray
    """[classes, sites]"""
    variance: np.ndarray
    coverage: np.ndarray
    """[classes, sites]: the reads of all of a class's samples."""


class _Survey(NamedTuple):
    position: np.ndarray
    level_sums: np.ndarray
    log_dispersions: list[np.ndarray]


def scan[Result](
    cohort: StoredCounts,
    groups: Sequence[Sequence[Key]],
    names: list[str],
    options: MarkerOptions,
    threads: int,
    use: Callable[[Levels], Result],
) -> Iterator[Result]:
    """`use` the levels of each of the contigs `names` that has sites covered in all `groups`.

    The prior, the overall mean and the scale of the weights belong to the whole genome, hence three passes.
    """
    reach, at_site = options.smoothing_span // 2, options.min_coverage > 0

    def each(function: Callable[[str], Any], names: list[str], doing: str) -> Iterator[Any]:
        return track(ordered_map(function, names, threads), doing, len(names))

    def survey(contig: str) -> _Survey:
        position = cohort.positions([key for group in groups for key in group], contig)
        position = position[
            np.all([wald.covered(position, cohort.counts(g, contig, position), at_site) for g in groups], axis=0)
        ]
        sums, logs = [], []
        for group in groups if len(position) else ():
            counts = cohort.counts(group, contig, position)
            sums.append(wald.level_sum(counts))
            logs.append(wald.log_dispersions(counts))
        return _Survey(position, np.array(sums), logs)

    surveys = {name: found for name, found in zip(names, each(survey, names, "surveying sites")) if len(found.position)}
    if not surveys:
        return
    positions = {name: found.position for name, found in surveys.items()}
    levels, observed = np.sum([found.level_sums for found in surveys.values()], axis=0).T
    overall = levels / np.maximum(observed, 1)
    priors = [wald.prior(np.concatenate(logs)) for logs in zip(*(found.log_dispersions for found in surveys.values()))]
    names, sites = list(surveys), sum(map(len, positions.values()))
    del surveys

    def shrink(contig: str) -> np.ndarray:
        """Park each class's dispersions, and return the sums of its weights."""
        dispersions, sums = np.empty((len(groups), len(positions[contig])), np.float32), np.empty(len(groups))
        for label, group in enumerate(groups):
            counts = cohort.counts(group, contig, positions[contig])
            mean = wald.means(positions[contig], counts, overall[label], reach)
            dispersions[label] = dispersion.dispersions(*counts, mean, *priors[label])
            sums[label] = wald.weights(counts, dispersions[label]).sum(dtype=float) / len(group)
        np.save(cohort.scratch(contig), dispersions)
        return sums

    mean_weight = (np.sum(list(each(shrink, names, "estimating dispersions")), axis=0) / sites).astype(np.float32)

    def test(contig: str) -> Result:
        position, dispersions = positions[contig], np.load(cohort.scratch(contig))
        mean, variance, coverage = np.empty((3, len(groups), len(position)), np.float32)
        for label, group in enumerate(groups):
            counts = cohort.counts(group, contig, position)
            coverage[label] = wald.per_site(counts.total)
            weight = wald.weights(counts, dispersions[label]) / mean_weight[label]
            counts = wald.Counts(counts.methylated * weight, counts.total * weight)
            mean[label] = smooth = wald.means(position, counts, overall[label], reach)
            variance[label] = wald.variances(position, counts.total, smooth, dispersions[label], reach)
        return use(Levels(contig, position, mean, variance, coverage))

    yield from each(test, names, "testing sites")
