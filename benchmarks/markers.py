"""Finding markers, beside DSS itself (Debian's r-bioc-dss)."""

import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from harness import DATA, METHYLUME, clocked, main, show, timed
from tumour_fractions import tumour

import methylume
from methylume import MarkerOptions, Sample
from methylume.formats.results import write_table
from methylume.genome import contigs
from methylume.genome.regions import Regions
from methylume.genome.sites import pair_strands
from methylume.simulation.counts import Methylome
from methylume.simulation.population import Population

EVERYTHING = MarkerOptions(top=0, sex_chromosomes=True)


def write_cohort(samples, folder):
    rows = []
    for number, (label, table) in enumerate(samples):
        write_table([table], folder / f"{number}.txt")
        rows.append((f"{number}.txt", label))
    write_table([pd.DataFrame(rows, columns=["path", "label"])], folder / "samples.tsv")
    return folder / "samples.tsv"


def run_dss(folder):
    done = subprocess.run(
        ["Rscript", Path(__file__).with_name("dss.R"), folder], capture_output=True, text=True, check=True
    )
    return float(done.stdout.split()[-1]), methylume.read_regions(folder / "dss_regions.tsv")


def overlapped(these, those):
    """The share of `these` regions that one of `those` overlaps."""
    names = list(these.table["chrom"].unique())
    return those.overlap(
        names, "bp", *(contigs.pack(these.contig_in(names), bound) for bound in these.bounds("bp"))
    ).mean()


def same_counts(labelled_paths):
    """The samples with one row a CpG, as `markers` sees them, so that DSS gets the very same counts."""
    counts = [methylume.read_sites(path) for _, path in labelled_paths]
    names = contigs.union(own.contigs for own in counts)
    sites = [contigs.pack(contigs.match(own.contigs, names)[own.sites >> 32], own.sites & 0xFFFFFFFF) for own in counts]
    known = np.unique(np.concatenate(sites))
    for (label, _), own, places in zip(labelled_paths, counts, sites):
        contig, position = contigs.unpack(pair_strands(known)[np.searchsorted(known, places)])
        table = pd.DataFrame({"chr": np.array(names)[contig], "pos": position + 1, "N": own.total, "X": own.methylated})
        yield label, table.groupby(["chr", "pos"], as_index=False).sum().astype({"N": int, "X": int})


def agreement(scratch, seed):
    """on real counts, with no least coverage, as in DSS"""
    for bam in (DATA / "colorectal").glob("*.bam"):
        methylume.pileup(bam, scratch / f"{bam.stem}.cov")
    sets = {
        "aml": (DATA / "site-counts/aml", "IDH2*.cov.gz", "NBM*.cov.gz"),
        "h1-k562": (DATA / "site-counts/h1-k562", "K562*", "H1*"),
        "dss-example": (DATA / "site-counts/dss-example", "cond1*", "cond2*"),
        "colorectal": (scratch, "CRC*.cov", "NORM*.cov"),
    }
    rows = {}
    for name, (folder, *patterns) in sets.items():
        paths = [
            (label, path) for label, glob in zip(("tumour", "normal"), patterns) for path in sorted(folder.glob(glob))
        ]
        sheet = write_cohort(same_counts(paths), scratch / name)
        _, theirs = run_dss(scratch / name)
        ours = methylume.markers(sheet, sites_out=scratch / "sites.tsv", options=replace(EVERYTHING, min_coverage=0))
        our_sites, their_sites = (
            pd.read_csv(path, sep="\t", dtype={0: str})
            for path in (scratch / "sites.tsv", scratch / name / "dss_sites.tsv")
        )
        both = our_sites.assign(pos=our_sites["start"] + 1).merge(
            their_sites, left_on=["#chrom", "pos"], right_on=["chr", "pos"]
        )
        top = theirs.take(np.arange(min(100, len(theirs))))
        rows[name] = {
            "sites": len(our_sites),
            "DSS sites": len(their_sites),
            "r": f"{both['statistic'].corr(both['stat']):.5f}",
            "regions": len(ours),
            "with the default coverage": len(methylume.markers(sheet, options=EVERYTHING)),
            "DSS regions": len(theirs),
            "top 100 in ours": overlapped(top, Regions(ours)),
            "in our top 100": overlapped(top, Regions(ours.head(100))),
        }
    show(pd.DataFrame(rows).T)


def planted(scratch, seed):
    """a million simulated sites in 4 + 4 samples: regions found, and time on one core"""
    rng = np.random.default_rng(seed)
    methylome = Methylome.draw(rng, 1_000_000, contigs=4)
    sheet = write_cohort(methylome.samples(rng, 4), scratch)
    seconds, theirs = run_dss(scratch)
    cost = timed([*METHYLUME, "markers", sheet, "--out", scratch / "ours.bed", "--top", 0, "--threads", 1], 3)
    rows = {
        name: {
            "regions": len(found),
            "precision": overlapped(found, methylome.planted),
            "recall": overlapped(methylome.planted, found),
            "s": time,
        }
        for name, found, time in (
            ("DSS", theirs, seconds),
            ("methylume", methylume.read_regions(scratch / "ours.bed"), cost.seconds),
        )
    }
    show(pd.DataFrame(rows).T)
    library = clocked(lambda: methylume.markers(sheet, threads=1))
    print(
        f"{seconds / cost.seconds:.0f} times as fast as a whole command, in {cost.megabytes:.0f} MB; library: "
        f"{library:.2f} s"
    )


def genome(scratch, seed):
    """28 million simulated sites in 4 + 4 samples"""
    rng = np.random.default_rng(seed)
    sheet = write_cohort(Methylome.draw(rng, 28_000_000, contigs=12).samples(rng, 4), scratch)
    print(timed([*METHYLUME, "markers", sheet, "--out", scratch / "ours.bed"]))


def ranking(scratch, seed):
    """the best 30 of 300 simulated markers with healthy backgrounds of 0.1 to 10%; 0 and 0.5% tumour"""
    rows = []
    for number in range(5):
        rng = np.random.default_rng([seed, number])
        population = replace(Population.draw(rng, 300), background=10 ** rng.uniform(-3, -1, 300))
        references = [
            Sample(population.sample(rng, share, 45_000), label, f"{label}{donor}")
            for label, share in (("tumour", 1), ("normal", 0))
            for donor in range(6)
        ]
        truth = np.repeat([0, 0.005], 20)
        samples = [population.sample(rng, fraction, 90_000) for fraction in truth]
        for rank in ("area", "reads"):
            found = tumour(
                samples,
                methylume.train(references, method="epialleles", marker_options=MarkerOptions(top=30, rank=rank)),
            )
            detected = found["p_value"] < 0.05
            rows.append(
                (
                    rank,
                    np.abs(found["fraction"] - truth).mean(),
                    detected[truth == 0].mean(),
                    detected[truth > 0].mean(),
                )
            )
    show(pd.DataFrame(rows, columns=["rank", "error", "healthy p<.05", "0.5% p<.05"]).groupby("rank").mean())


if __name__ == "__main__":
    main(agreement, planted, ranking, genome)
