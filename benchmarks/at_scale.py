"""Whole commands on large inputs, by CPU seconds, beside samtools and an earlier version.

INPUTS names a folder in which the inputs (5 GB, and ten minutes to make) are kept for the next run. EARLIER_SOURCE
names the source folder of a version to compare with. Needs samtools, bgzip and tabix.
"""

import gzip
import hashlib
import os
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import large_inputs
import numpy as np
import pandas as pd
import pysam
from harness import DATA, METHYLUME, main, show

import methylume
from methylume.formats.fasta import Genome

SOURCES = {"now": str(Path(methylume.__file__).parents[1])}
if "EARLIER_SOURCE" in os.environ:
    SOURCES["earlier"] = os.environ["EARLIER_SOURCE"]
REPEATS = int(os.environ.get("REPEATS", 3))


def inputs(scratch, seed, *names):
    """Make those that are not there yet."""
    folder = Path(os.environ.get("INPUTS", scratch))
    folder.mkdir(exist_ok=True)

    def genome(name):
        return Genome(*inputs(scratch, seed, name))

    def chr22(path, rng):
        path.write_bytes(gzip.decompress((DATA / "chr22/hg19_chr22_partial.fa.gz").read_bytes()))
        pysam.faidx(str(path))

    def copies(path, rng):
        real = DATA / "colorectal"
        large_inputs.write_copies(path, path.with_suffix(".fa"), real / "NORM2.bam", real / "reference.fa.gz", 200)

    makers = {
        "chr22.fa": chr22,
        "deep.bam": lambda path, rng: large_inputs.write_bwameth(path, genome("chr22.fa"), rng, 7_000_000),
        "deep.tsv": lambda path, rng: large_inputs.write_atlas(path, genome("chr22.fa"), rng),
        "copies.bam": copies,
        "genome.fa": large_inputs.write_genome,
        "thin.bam": lambda path, rng: large_inputs.write_bwameth(path, genome("genome.fa"), rng, 7_000_000),
        "genome.tsv": lambda path, rng: large_inputs.write_atlas(path, genome("genome.fa"), rng),
        "tumour.pat.gz": lambda path, rng: large_inputs.write_pat(path, genome("genome.fa"), rng, 10, True),
        "normal.pat.gz": lambda path, rng: large_inputs.write_pat(path, genome("genome.fa"), rng, 10, False),
    }
    for name in names:
        if not (folder / name).exists():
            makers[name](folder / name, np.random.default_rng([seed, list(makers).index(name)]))
    return [folder / name for name in names]


def size_of(folder):
    size = 0
    for path in folder.rglob("*"):
        with suppress(OSError):
            size += path.lstat().st_size
    return size


def run(scratch, command, source=SOURCES["now"]):
    """What a command costs, and a digest of what it writes: a file, a model's markers or a table of fractions."""
    out, temporary, most = scratch / "out", scratch / "temporary", 0
    shutil.rmtree(out, ignore_errors=True)
    temporary.mkdir(exist_ok=True)
    settings = os.environ | {"PYTHONPATH": source, "TMPDIR": str(temporary)}
    with (scratch / "log").open("w") as log:
        timed = ["time", "-f", "%U %S %e %M", *map(str, command)]
        process = subprocess.Popen(timed, cwd=scratch, env=settings, stdout=subprocess.DEVNULL, stderr=log)
        while process.poll() is None:
            most = max(most, size_of(temporary))
            time.sleep(0.2)
    if process.returncode:
        sys.exit((scratch / "log").read_text())
    user, system, wall, memory = map(float, (scratch / "log").read_text().split()[-4:])
    results = [path for name in ("x.cov", "markers.bed", "fractions.tsv") if (path := out / name).exists()]
    digest = hashlib.md5(b"".join(map(Path.read_bytes, results))).hexdigest()[:8] if results else ""
    return {"CPU s": user + system, "wall s": wall, "MB": memory / 1024, "temporary MB": most / 1e6, "output": digest}


def side_by_side(scratch, arguments, bam=None, repeats=REPEATS):
    """Each version's cheapest run, taking turns with `samtools view -c` on `bam`."""
    commands = {name: ([*METHYLUME, *arguments], source) for name, source in SOURCES.items()}
    if bam:
        commands["samtools"] = (["samtools", "view", "-c", bam],)
    turns = [{name: run(scratch, *command) for name, command in commands.items()} for _ in range(repeats)]
    table = pd.DataFrame.from_dict(
        {name: min((turn[name] for turn in turns), key=lambda cost: cost["CPU s"]) for name in commands}, "index"
    )
    print(*(Path(str(argument)).name for argument in arguments), f"(load {os.getloadavg()[0]:.1f})")
    show(table.assign(times=table["CPU s"] / table["CPU s"].iloc[-1]))


def pileup(scratch, seed):
    """on one thread: real reads on 200 contigs, and simulated ones at 32x on chr22"""
    copies, deep, chr22 = inputs(scratch, seed, "copies.bam", "deep.bam", "chr22.fa")
    for bam, fasta in ((copies, copies.with_suffix(".fa")), (copies, None), (deep, chr22)):
        reference = ["--reference", fasta] if fasta else []
        side_by_side(scratch, ["pileup", bam, *reference, "--out", "out/x.cov", "--threads", 1], bam)


def two_threads(scratch, seed):
    """the gain in wall time of pileup, which needs two idle cores"""
    bam, fasta = inputs(scratch, seed, "deep.bam", "chr22.fa")
    load, command = os.getloadavg()[0], [*METHYLUME, "pileup", bam, "--reference", fasta, "--out", "out/x.cov"]

    def in_library(threads):
        started = time.perf_counter()
        methylume.pileup(bam, reference=fasta, threads=threads)
        return time.perf_counter() - started

    turns = [
        [[run(scratch, [*command, "--threads", threads])["wall s"], in_library(threads)] for threads in (1, 2)]
        for _ in range(REPEATS)
    ]
    table = pd.DataFrame(np.min(turns, axis=0).T, ["command", "library"], ["one thread s", "two threads s"])
    print(f"load before: {load:.1f}")
    show(table.assign(gain=table["one thread s"] / table["two threads s"]))


def fractions(scratch, seed):
    """on one thread: the simulated BAM with 900 markers of 36 types, and the seven Roadmap files with their atlas"""
    bam, fasta, atlas = inputs(scratch, seed, "deep.bam", "chr22.fa", "deep.tsv")
    ending = ["--out", "out", "--threads", 1]
    side_by_side(scratch, ["deconvolve", bam, "--reference", fasta, "--atlas", atlas, *ending])
    pats, atlas = sorted((DATA / "roadmap").glob("*.pat.gz")), DATA / "roadmap/Atlas.U25.l4.hg19.tsv"
    side_by_side(scratch, ["deconvolve", *pats, "--atlas", atlas, *ending])


def whole_genome(scratch, seed):
    """3.1 Gb in 3,000 contigs: a BAM of 7 million alignments, and pat files at 10x. Each command runs once."""
    names = "genome.fa", "genome.tsv", "thin.bam", "tumour.pat.gz", "normal.pat.gz"
    fasta, atlas, bam, tumour, normal = inputs(scratch, seed, *names)
    (scratch / "samples.tsv").write_text(f"path\tlabel\n{tumour}\ttumour\n{normal}\tnormal\n")
    model = bam.with_name("model")
    jobs = {
        "train": ["train", "samples.tsv", "--out", "out"],
        "pileup-pat": ["pileup", tumour, "--out", "out/x.cov"],
        "pileup-bam": ["pileup", bam, "--out", "out/x.cov"],
        "extract": ["extract", bam, "--out", "out/x.reads.parquet"],
        "markers": ["markers", "samples.tsv", "--out", "out/markers.bed"],
        "deconvolve-pat": ["deconvolve", tumour, "--atlas", atlas, "--out", "out"],
        "deconvolve-bam": ["deconvolve", bam, "--atlas", atlas, "--out", "out"],
        "classify": ["classify", bam, "--model", model, "--out", "out/x.bam"],
    }
    for name in os.environ["ONLY"].split(",") if "ONLY" in os.environ else jobs:
        threads = 2 if name in ("train", "markers") else 1
        side_by_side(scratch, [*jobs[name], "--reference", fasta, "--threads", threads], repeats=1)
        if name == "train":
            shutil.copytree(scratch / "out", model, dirs_exist_ok=True)


if __name__ == "__main__":
    main(pileup, two_threads, fractions, whole_genome)
