"""`simulate`: pseudo-bulks of real files, and the MethylBERT paper's reads."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from methylume.errors import MethylumeError, UsageError
from methylume.formats import files
from methylume.formats.fasta import Reference
from methylume.formats.region_table import RegionsLike, read_regions
from methylume.formats.results import write_table
from methylume.formats.sheet import Samples, read_samples
from methylume.formats.store import write_store
from methylume.genome import ragged
from methylume.genome.reads import Reads, Source
from methylume.options import ReadOptions, StrPath, require_seed
from methylume.parallel import thread_count
from methylume.pipeline.references import References, find_label, require_one_genome
from methylume.simulation.alignments import write_alignments
from methylume.simulation.islands import LABELS, Islands, find_islands
from methylume.simulation.mixtures import apportion, draw

_MAX_BASES = 1e9


def simulate_reads(
    fasta: StrPath,
    out: StrPath,
    *,
    alpha: float = 1.0,
    read_length: int = 150,
    coverage: float = 100,
    cpg_specific: bool = False,
    islands: int = 100,
    seed: int = 0,
) -> pd.DataFrame:
    """Tumour and normal BAMs on a genome's CpG islands. Returns each island's true methylation.

    The tumour's is drawn from Beta(`alpha`, 5), and the normal's is 1 less that. `out` also gets `samples.tsv`,
    and the truth as `regions.bed`.
    """
    require_seed(seed)
    if not (alpha > 0 and coverage > 0 and islands > 0 and 20 <= read_length <= 100_000):
        raise UsageError("alpha, coverage and islands must be above 0, and the read length between 20 and 100,000.")
    files.check_fresh_folder(out, "simulated_tumour.bam")
    reference, rng = Reference(fasta), np.random.default_rng(seed)
    regions = find_islands(reference, islands)
    if coverage * (regions.table["end"] - regions.table["start"]).sum() > _MAX_BASES:
        raise UsageError(
            f"that coverage makes over {_MAX_BASES:,.0f} bases a class. Lower it, or the number of islands."
        )
    drawn = Islands.draw(reference, regions, alpha, cpg_specific, rng)
    truth = regions.table.assign(target="tumour", tumour=drawn.level, normal=1 - drawn.level)
    with files.new_files(out) as made:
        for label, name in enumerate(LABELS):
            reads = drawn.reads(label, coverage, read_length, rng)
            genome, at = reference.around(reads.contig, reads.start, reads.end)
            bases = ragged.gather(genome, at, ragged.offsets_of(reads.end - reads.start))
            write_alignments(reads, bases, reference.lengths, made / f"simulated_{name}.bam", paired=False)
        write_table(
            [pd.DataFrame({"path": [f"simulated_{name}.bam" for name in LABELS], "label": LABELS})],
            made / "samples.tsv",
        )
        write_table([truth.rename(columns={"chrom": "#chrom"})], made / "regions.bed")
    return truth


def simulate_mixture(
    samples: Samples,
    out: StrPath,
    fractions: Sequence[Mapping[str, float]],
    *,
    fragments: int = 10_000,
    replicates: int = 1,
    regions: RegionsLike | None = None,
    reference: StrPath | None = None,
    read_options: ReadOptions | None = None,
    seed: int = 0,
    threads: int | None = None,
) -> pd.DataFrame:
    """Mix a sheet's classes, drawing fragments without replacement, and return the truth.

    Each of `fractions` maps labels to shares; the classes that it leaves out divide the rest equally. `out` gets a
    read file for each mixture, `samples.tsv` that lists them, and `truth.tsv`.
    """
    require_seed(seed)
    if fragments < 1 or replicates < 1 or not fractions:
        raise UsageError("give at least one set of fractions, one fragment and one replicate.")
    files.check_output(Path(out) / "samples.tsv", [samples])
    files.check_fresh_folder(out, "truth.tsv")
    references = References(
        read_samples(samples, labelled=True),
        Reference.of(reference),
        read_options or ReadOptions(),
        thread_count(threads),
    )
    labels = references.labels
    plans = [apportion(_shares(given, labels), fragments) for given in fractions for _ in range(replicates)]
    reads = references.load(None if regions is None else read_regions(regions))
    source = Source(
        "mixture", axis=reads[0].source.axis, contig_lengths=require_one_genome([own.source for own in reads])
    )
    pools = references.pooled(reads)
    for label, pool, needed in zip(labels, pools, np.max(plans, axis=0)):
        if needed > pool.count.sum():
            raise MethylumeError(
                f"a mixture needs {needed:,} fragments of '{label}', which has {pool.count.sum():,}. Lower --fragments."
            )
    rng = np.random.default_rng(seed)
    names = [f"mixture{number:0{len(str(len(plans)))}}" for number in range(1, len(plans) + 1)]
    truth = pd.DataFrame(
        [(name, label, n / fragments, n) for name, plan in zip(names, plans) for label, n in zip(labels, plan)],
        columns=["sample", "cell_type", "fraction", "fragments"],
    )
    with files.new_files(out) as made:
        for name, plan in zip(names, plans):
            mixed = Reads.concatenate([draw(pool, number, rng) for pool, number in zip(pools, plan)])
            write_store([mixed], source, made / f"{name}.reads.parquet")
        write_table(
            [pd.DataFrame({"path": [f"{name}.reads.parquet" for name in names], "sample": names})],
            made / "samples.tsv",
        )
        write_table([truth], made / "truth.tsv")
    return truth


def _shares(given: Mapping[str, float], labels: Sequence[str]) -> np.ndarray:
    shares = np.full(len(labels), np.nan)
    for name, share in given.items():
        shares[find_label(name, labels)] = share
    rest, free = 1 - np.nansum(shares), np.isnan(shares)
    if not all(share >= 0 for share in given.values()) or rest < -0.011 or (rest > 0.011 and not free.any()):
        raise UsageError(f"the fractions {dict(given)} must not be negative, and must add up to 1.")
    shares[free] = max(rest, 0) / max(free.sum(), 1)
    return shares / shares.sum()
