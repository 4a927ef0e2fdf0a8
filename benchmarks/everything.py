"""Every command and its library function, on small, usual and tenfold simulated inputs, with peak memory.

ONLY=train,deconvolve picks some.
"""

import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
from harness import METHYLUME, clocked, main, show, timed

import methylume
from methylume.formats.results import write_table
from methylume.formats.site_table import coverage_table
from methylume.simulation.alignments import write_bam, write_fasta
from methylume.simulation.population import Population
from methylume.simulation.sequence_methylome import SequenceMethylome

SCALES = {"small": 1, "usual": 10, "tenfold": 100}
BLOCKS = methylume.SiteOptions(block_size=20_000)
QUICK = methylume.SiteOptions(block_size=20_000, steps=50)
# Each works in the folder that `inputs` fills, and writes under `out`.
JOBS = {
    "extract": ("sample.bam --out out/x.parquet", lambda: methylume.extract("sample.bam", "out/x.parquet")),
    "pileup": ("sample.bam --out out/x.cov", lambda: methylume.pileup("sample.bam", "out/x.cov")),
    "markers": ("samples.tsv --out out/x.bed", lambda: methylume.markers("samples.tsv", "out/x.bed")),
    "train": ("samples.tsv --out model", lambda: methylume.train("samples.tsv", "model")),
    "classify": (
        "sample.bam --model model --out out/x.tsv",
        lambda: methylume.classify("sample.bam", "model", "out/x.tsv"),
    ),
    "deconvolve": (
        "sample.bam --model model --out out",
        lambda: methylume.deconvolve("sample.bam", "out", model="model"),
    ),
    "deconvolve --atlas": (
        "atlas.tsv sample.bam --out out",
        lambda: methylume.deconvolve("sample.bam", "out", atlas="atlas.tsv"),
    ),
    "report": ("cohort --groups groups.tsv --out out", lambda: methylume.report("cohort", "out", groups="groups.tsv")),
    "monitor": (
        "followed.tsv --model model --out out",
        lambda: methylume.monitor("followed.tsv", "out", model="model"),
    ),
    "plan": ("--model model --out out", lambda: methylume.plan("model", "out")),
    "workflow": (
        "samples.tsv --cohort sample.bam --out out",
        lambda: methylume.workflow("samples.tsv", "sample.bam", "out"),
    ),
    "benchmark": (
        "samples.tsv --regions regions.bed --methods epialleles --out out",
        lambda: methylume.benchmark("samples.tsv", "out", regions="regions.bed", methods=["epialleles"]),
    ),
    "simulate mixture": (
        "samples.tsv --fractions tumour=0.3 --fragments 5000 --out out",
        lambda: methylume.simulate_mixture("samples.tsv", "out", [{"tumour": 0.3}], fragments=5000),
    ),
    "simulate reads": ("sites.fa --out out", lambda: methylume.simulate_reads("sites.fa", "out")),
    "pretrain": ("sites.fa --steps 10 --out out", lambda: methylume.pretrain("sites.fa", "out", steps=10)),
    "sites impute": (
        "sites.cov --reference sites.fa --out out/x.tsv",
        lambda: methylume.impute_sites("sites.cov", "out/x.tsv", reference="sites.fa"),
    ),
    "sites train": (
        "sites.cov --reference sites.fa --block-size 20000 --out sites",
        lambda: methylume.train_sites("sites.cov", "sites", reference="sites.fa", options=BLOCKS),
    ),
    "sites predict": (
        "--model sites --reference sites.fa --out out/x.tsv",
        lambda: methylume.write_predicted_sites(None, "sites", "out/x.tsv", reference="sites.fa"),
    ),
    "sites evaluate": (
        "sites.cov --model sites --reference sites.fa --out out",
        lambda: methylume.evaluate_sites("sites.cov", "sites", "out", reference="sites.fa"),
    ),
    "sites compare": (
        "sites.cov --reference sites.fa --block-size 20000 --methods ffnn-gan --windows 500 --steps 50 --out out",
        lambda: methylume.compare_sites(
            "sites.cov", "out", reference="sites.fa", methods=["ffnn-gan"], windows=[500], options=QUICK
        ),
    ),
}


def inputs(rng, scale):
    """At scale 1: six references of 2,000 fragments, a sample of 10,000, 5 finished samples, and 400 kb of genome."""
    population = Population.draw(rng)
    genome, rows = (
        population.genome(rng),
        [(f"{label}{n}.bam", label) for label in ("tumour", "normal") for n in range(3)],
    )
    for path, label in rows:
        write_bam(population.sample(rng, float(label == "tumour"), 2000 * scale), genome, Path(path), rng)
    write_table([pd.DataFrame(rows, columns=["path", "label"])], "samples.tsv")
    write_bam(population.sample(rng, 0.2, 10_000 * scale), genome, Path("sample.bam"), rng)
    draws = [("tumour0.bam", "tumour", ""), ("normal0.bam", "baseline", ""), ("sample.bam", "plasma", "90")]
    write_table([pd.DataFrame(draws, columns=["path", "role", "time"])], "followed.tsv")
    write_table([regions := population.regions.table], "regions.bed")
    lost = population.rates[:, 1].mean(axis=1) < 0.5
    write_table(
        [regions.assign(normal=0.02, tumour=0.6, direction=np.where(lost, "U", "M"), target="tumour")], "atlas.tsv"
    )
    cohort = [methylume.Sample(population.sample(rng, n % 5 / 20, 1000), sample=f"s{n}") for n in range(5 * scale)]
    methylume.deconvolve(cohort, "cohort", atlas="atlas.tsv")
    groups = {"sample": [sample.name for sample in cohort], "group": ["healthy", "I", "II", "III", "IV"] * scale}
    write_table([pd.DataFrame(groups)], "groups.tsv")
    drawn = SequenceMethylome.draw(rng, 400_000 * scale)
    write_table([coverage_table(drawn.counts)], "sites.cov", header=False)
    islands = rng.choice(np.frombuffer(b"ACCGGT", np.uint8), (scale, 1000))
    write_fasta(
        np.append(drawn.genome, np.pad(islands, [(0, 0), (0, 500)], constant_values=ord("A"))), Path("sites.fa")
    )


def measure(scale, scratch, seed):
    os.chdir(scratch)
    inputs(np.random.default_rng(seed), scale)
    rows = {}
    for name, (arguments, function) in JOBS.items():
        if name not in os.environ.get("ONLY", name).split(","):
            continue
        for _ in range(2 if scale == 1 and name != "workflow" else 1):  # the first call imports and compiles
            shutil.rmtree("out", ignore_errors=True)
            library = clocked(function, 1)
        shutil.rmtree("out", ignore_errors=True)
        rows[name] = [*timed([*METHYLUME, *name.split(), *arguments.split()]), library]
    show(pd.DataFrame(rows, ["command s", "command MB", "library s"]).T.round(2))
    os.chdir(scratch.parent)


def small(scratch, seed):
    """as `inputs` says; also the commands that have one size"""
    measure(SCALES["small"], scratch, seed)
    print("--help:", timed([*METHYLUME, "--help"], 5))
    print("demo:", timed([*METHYLUME, "demo"]), "library:", clocked(methylume.demo, 1))


def usual(scratch, seed):
    """ten times that"""
    measure(SCALES["usual"], scratch, seed)


def tenfold(scratch, seed):
    """a hundred times that"""
    measure(SCALES["tenfold"], scratch, seed)


def cohort(scratch, seed):
    """deconvolve with its report, on 50, 100 and 200 BAMs of 50,000 fragments; and the last once more, resumed"""
    rng, rows = np.random.default_rng(seed), {}
    population = Population.draw(rng)
    genome = population.genome(rng)
    references = [
        methylume.Sample(population.sample(rng, float(label == "tumour"), 8000), label, f"{label}{donor}")
        for label in ("tumour", "normal")
        for donor in range(4)
    ]
    methylume.train(references, scratch / "model", regions=population.regions)
    paths = [scratch / f"{number}.bam" for number in range(200)]
    for path in paths[:20]:
        write_bam(population.sample(rng, rng.random() ** 4, 50_000), genome, path, rng)
    for number, path in enumerate(paths[20:]):  # copies, which the command cannot tell from new files
        for ending in ("", ".bai"):
            shutil.copy(f"{paths[number % 20]}{ending}", f"{path}{ending}")
    for name, size in {"50": 50, "100": 100, "200": 200, "200, resumed": 200}.items():
        command = ["deconvolve", *paths[:size], "--model", scratch / "model", "--out", scratch / str(size)]
        rows[name] = timed([*METHYLUME, *command])._asdict()
    show(pd.DataFrame(rows).T)


if __name__ == "__main__":
    main(small, usual, tenfold, cohort)
