"""Speed and memory on simulated files. Set PEER_PYTHON to the Python of a venv with `methylbert` 2.0.2 to compare."""

import array
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pysam
from harness import METHYLUME, clocked, main, show, timed

import methylume
from methylume import Reads, Sample
from methylume.formats.results import write_table
from methylume.simulation.alignments import write_bam, write_fasta
from methylume.simulation.patterns import parity
from methylume.simulation.population import CONTIG, Population


def peer(*arguments):
    if "PEER_PYTHON" not in os.environ:
        return np.nan
    command = [os.environ["PEER_PYTHON"], Path(__file__).with_name("peer_methylbert.py"), *arguments]
    return float(subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()[-1])


def both_ways(size, command, function, repeats=3):
    cost = timed([*METHYLUME, *command], repeats)
    return {
        "command s": cost.seconds,
        "MB": cost.megabytes,
        "command /s": size / cost.seconds,
        "library /s": size / clocked(function, repeats),
    }


def deconvolve(scratch, seed):
    """fragments of 10 to 14 CpGs, nearly all distinct, on a rule that only the Transformer can learn"""
    rng = np.random.default_rng(seed)
    population = replace(Population.draw(rng, 500, 40), covered=(10, 14))
    references = [Sample(parity(rng, population, n, 20_000, 0.2), label, label) for n, label in enumerate("ab")]
    model = methylume.train(references, scratch / "model", regions=population.regions, method="compact")
    assert model.training["transformer"]["kept"]
    genome, rows = population.genome(rng), {}
    for size in (10_000, 1_000_000):
        reads = Reads.concatenate([parity(rng, population, label, size // 2, 0.2) for label in (0, 1)])
        print(f"{size:,} fragments, {len(set(reads.pattern_digests().tolist())) / size:.1%} distinct")
        write_bam(reads, genome, scratch / "paired.bam", rng)
        methylume.extract(scratch / "paired.bam", scratch / "sample.reads.parquet")
        for file in (scratch / "paired.bam", scratch / "sample.reads.parquet"):
            command = ["deconvolve", file, "--model", scratch / "model", "--out", scratch / "out"]
            rows[size, file.suffix] = both_ways(
                size, command, lambda file=file: methylume.deconvolve(file, model=model)
            )
    table, theirs = pd.DataFrame(rows).T, peer("score")
    print(f"methylbert, 12 layers: {theirs:.2f} reads a second")
    show(table.assign(times=table["command /s"] / theirs))


def extract(scratch, seed):
    """alignments of about 150 bases from a sorted Bismark BAM, on one thread and on two"""
    rng = np.random.default_rng(seed)
    population, rows = replace(Population.draw(rng, 1000, 40), covered=(12, 15)), {}
    genome = population.genome(rng)
    write_fasta(genome, scratch / "genome.fa")
    for size in (100_000, 1_000_000, 4_000_000):
        bam, out = scratch / f"{size}.bam", scratch / "out.reads.parquet"
        write_bam(population.sample(rng, 0.3, size // 2), genome, bam, rng)
        for threads, fasta in ((1, None), (2, None), (2, scratch / "genome.fa")):
            command = ["extract", bam, "--out", out, "--threads", threads, *(["--reference", fasta] if fasta else [])]
            rows[size, threads, "bases" if fasta else "XM"] = both_ways(
                size,
                command,
                lambda bam=bam, out=out, n=threads, fasta=fasta: methylume.extract(
                    bam, out, threads=n, reference=fasta
                ),
            )
    # The package keeps only the reads that lie wholly in a region, so these are wide.
    regions = population.regions.table.rename(columns={"chrom": "chr"})
    write_table(
        [regions.assign(start=regions["start"] - 300, end=regions["end"] + 300, ctype="T", areaStat=1.0)],
        scratch / "dmrs.tsv",
    )
    theirs = 100_000 / peer(
        "extract", scratch / "100000.bam", scratch / "genome.fa", scratch / "dmrs.tsv", scratch / "peer"
    )
    bare = 1e6 / clocked(lambda: sum(1 for _ in pysam.AlignmentFile(scratch / "1000000.bam")))
    print(f"methylbert: {theirs:,.0f} alignments a second. pysam, doing nothing with them: {bare:,.0f}")
    table = pd.DataFrame(rows).T
    show(table.assign(times=table["command /s"] / theirs))


def write_long_reads(path, reads, rng):
    genome = rng.choice(np.frombuffer(b"ACGT", np.uint8), 2_000_000, p=[0.35, 0.15, 0.15, 0.35])
    with pysam.AlignmentFile(path, "wb", reference_names=[CONTIG], reference_lengths=[len(genome)]) as file:
        for number, start in enumerate(np.sort(rng.integers(len(genome) - 10_000, size=reads))):
            bases, record = genome[start : start + 10_000], pysam.AlignedSegment(file.header)
            listed = np.flatnonzero(bases[np.flatnonzero(bases[:-1] == ord("C")) + 1] == ord("G"))
            skips = ",".join(map(str, np.diff(listed, prepend=-1) - 1))
            record.query_name, record.reference_id, record.reference_start = str(number), 0, start
            record.query_sequence, record.cigarstring, record.mapping_quality = bases.tobytes().decode(), "10000M", 60
            record.query_qualities = array.array("B", rng.integers(5, 40, 10_000, dtype=np.uint8).tobytes())
            record.set_tag("MM", f"C+h?,{skips};C+m?,{skips};")
            record.set_tag("ML", array.array("B", [3] * len(listed) + rng.choice([5, 245], len(listed)).tolist()))
            file.write(record)


def modbam(scratch, seed):
    """20,000 reads of 10 kb with 5mC and 5hmC at every CpG, on one thread"""
    path, out = scratch / "long.bam", scratch / "long.reads.parquet"
    write_long_reads(path, 20_000, np.random.default_rng(seed))
    row = both_ways(
        20_000, ["extract", path, "--out", out, "--threads", 1], lambda: methylume.extract(path, out, threads=1)
    )
    bare = clocked(lambda: sum(len(record.modified_bases) for record in pysam.AlignmentFile(path)))
    show(pd.DataFrame([row | {"pysam modified_bases s": bare}]))


def write_tables(scratch, rows, rng):
    """Returns each one's name, and the function that loads it."""
    place, total = np.cumsum(rng.integers(2, 60, rows)), rng.integers(1, 60, rows)
    hits, contig = (
        rng.binomial(total, 0.6),
        pd.Categorical.from_codes(np.arange(rows) * 22 // rows, [f"chr{n}" for n in range(1, 23)]),
    )
    patterns = pd.Categorical.from_codes(rng.integers(5, size=rows), ["C", "CCT", "TTTTT", "C.CC", "CCCCCCTC"])
    modkit = [
        contig,
        place,
        place + 1,
        "m",
        total,
        "+",
        place,
        place + 1,
        "255,0,0",
        total,
        60.5,
        hits,
        total - hits,
        0,
        0,
        0,
        0,
        0,
    ]
    layouts = {
        "x.pat.gz": (methylume.read, [contig, place, patterns, total]),
        "x.cov.gz": (methylume.read_sites, [contig, place, place, (100 * hits / total).round(2), hits, total - hits]),
        "x.CpG_report.txt.gz": (methylume.read_sites, [contig, place, "+", hits, total - hits, "CG", "CGA"]),
        "x.modkit.bed.gz": (methylume.read_sites, modkit),
    }
    for name, (_, columns) in layouts.items():
        write_table([pd.DataFrame(dict(zip("abcdefghijklmnopqr", columns)))], scratch / name, header=False)
    return {name: load for name, (load, _) in layouts.items()}


def indexed(scratch, seed):
    """seconds to read 100 regions, from files of the same depth over more and more genome"""
    rng, rows = np.random.default_rng(seed), {}
    for markers in (1000, 4000, 16_000):
        population = Population.draw(rng, markers)
        write_bam(population.sample(rng, 0.3, 100 * markers), population.genome(rng), scratch / "x.bam", rng)
        number = np.repeat(np.arange(1, 200 * markers), 2)
        write_table([pd.DataFrame({"a": CONTIG, "b": number, "c": "CCT", "d": 1})], scratch / "x.pat", header=False)
        pat = pysam.tabix_index(str(scratch / "x.pat"), force=True, seq_col=0, start_col=1, end_col=1, csi=True)
        regions = population.regions.take(np.arange(0, 1000, 10))
        regions.table["start_cpg"], regions.table["end_cpg"] = np.arange(100) * 2000 + [[1], [17]]
        rows[f"{200 * markers:,} alignments"] = {
            Path(file).name: clocked(lambda file=file, regions=regions: methylume.read(file, regions=regions))
            for file in (scratch / "x.bam", pat)
        }
    show(pd.DataFrame(rows).T)


def against_earlier(scratch, seed):
    """CPU seconds on one thread, beside the source folder that EARLIER_SOURCE names: the least of six runs"""
    rng = np.random.default_rng(seed)
    population = replace(Population.draw(rng, 1000, 40), covered=(12, 15))
    genome = population.genome(rng)
    write_fasta(genome, scratch / "genome.fa")
    write_bam(population.sample(rng, 0.3, 500_000), genome, scratch / "x.bam", rng)
    write_table([population.regions.table[::10]], scratch / "regions.bed", header=False)
    write_long_reads(scratch / "long.bam", 5000, rng)
    jobs = {
        "1M alignments, XM": "extract('x.bam', out, threads=1)",
        "1M alignments, bases": "extract('x.bam', out, reference='genome.fa', threads=1)",
        "1M alignments, loaded": "read('x.bam', threads=1)",
        "100 regions by the index": "read('x.bam', regions='regions.bed', threads=1)",
        "5,000 long reads": "read('long.bam', threads=1)",
        **{name: f"{load.__name__}('{name}')" for name, load in write_tables(scratch, 3_000_000, rng).items()},
    }
    script = """import methylume, os, sys, time, timeit
out = f"{os.getpid()}.parquet"
runs = timeit.repeat("methylume." + sys.argv[1], timer=time.process_time, repeat=4, number=1, globals=globals())
print(min(runs[1:]))"""
    sources = {"earlier": os.environ["EARLIER_SOURCE"], "now": str(Path(methylume.__file__).parents[1])}

    def seconds(job, source):
        command = [sys.executable, "-c", script, job]
        return float(subprocess.check_output(command, cwd=scratch, env=os.environ | {"PYTHONPATH": source}))

    rows = {}
    for name, job in jobs.items():
        turns = [[seconds(job, source) for source in sources.values()] for _ in range(2)]
        rows[name] = dict(zip(sources, np.min(turns, axis=0)))
    table = pd.DataFrame(rows).T
    show(table.assign(ratio=table["now"] / table["earlier"]))


def many_classes(scratch, seed):
    """40 classes of one donor, 10,000 regions, and a sample of a million fragments"""
    rng = np.random.default_rng(seed)
    population, sheet = Population.draw(rng, 10_000), []

    def sample(shares, fragments):
        return population.fragments(rng, population.background + 0.85 * shares[np.arange(10_000) % 40], fragments)

    for label, shares in enumerate(np.eye(40)):
        methylume.extract(sample(shares, 100_000), scratch / f"{label}.reads.parquet")
        sheet.append((f"{label}.reads.parquet", f"type{label:02}"))
    samples, regions, model = scratch / "samples.tsv", scratch / "regions.bed", scratch / "model"
    write_table([pd.DataFrame(sheet, columns=["path", "label"])], samples)
    write_table([population.regions.table], regions)
    print("train:", timed([*METHYLUME, "train", samples, "--regions", regions, "--out", model]))
    truth, mixture = rng.dirichlet(np.full(40, 0.3)), scratch / "mixture.reads.parquet"
    methylume.extract(sample(truth, 1_000_000), mixture)
    print("deconvolve:", timed([*METHYLUME, "deconvolve", mixture, "--model", model, "--out", scratch / "out"]))
    found = pd.read_csv(scratch / "out/fractions.tsv", sep="\t")
    held = (found["lower"] <= truth) & (truth <= found["upper"])
    print(f"mean absolute error {np.abs(found['fraction'] - truth).mean():.5f}; {held.sum()} of 40 intervals hold")


if __name__ == "__main__":
    main(deconvolve, extract, modbam, indexed, many_classes, by_name=[against_earlier])
