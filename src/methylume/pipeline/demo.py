"""`demo`: the whole pipeline on a simulated cohort."""

import numpy as np
import pandas as pd

from methylume.formats import files
from methylume.formats.results import write_table
from methylume.options import StrPath, require_seed
from methylume.pipeline.deconvolve import deconvolve
from methylume.pipeline.train import train
from methylume.progress import log
from methylume.simulation.alignments import write_bam, write_fasta
from methylume.simulation.population import Population

_TRUTH = {"healthy": 0.0, "patient1": 0.01, "patient2": 0.05, "patient3": 0.25}
_DONORS, _REFERENCE_FRAGMENTS, _SAMPLE_FRAGMENTS = 4, 6000, 20_000


def demo(out: StrPath | None = None, *, seed: int = 0, threads: int | None = None) -> pd.DataFrame:
    """Simulate BAMs, find markers, train and deconvolve. Returns truths and estimates; `out` keeps the files."""
    require_seed(seed)
    if out is None:
        with files.scratch_folder() as scratch:
            return demo(scratch, seed=seed, threads=threads)
    files.check_fresh_folder(out, "simulated_genome.fa")
    rng = np.random.default_rng(seed)
    population = Population.draw(rng, altered_markers=0.9)
    with files.new_files(out) as folder:
        log.info("Simulating %d tumour and %d normal references, and %d samples.", _DONORS, _DONORS, len(_TRUTH))
        genome = population.genome(rng)
        write_fasta(genome, folder / "simulated_genome.fa")
        rows = [
            (f"{label}{number}.bam", label, f"{label}{number}")
            for label in ("tumour", "normal")
            for number in range(1, _DONORS + 1)
        ]
        for path, label, _ in rows:
            write_bam(
                population.sample(rng, float(label == "tumour"), _REFERENCE_FRAGMENTS), genome, folder / path, rng
            )
        write_table([pd.DataFrame(rows, columns=["path", "label", "donor"])], folder / "samples.tsv")
        for name, fraction in _TRUTH.items():
            write_bam(population.sample(rng, fraction, _SAMPLE_FRAGMENTS), genome, folder / f"{name}.bam", rng)
        model = train(folder / "samples.tsv", folder / "model", seed=seed, threads=threads)
        result = deconvolve([folder / f"{name}.bam" for name in _TRUTH], model=model, threads=threads)
        result.save(folder)
    tumour = result.fractions.query("cell_type == 'tumour'").assign(truth=list(_TRUTH.values()))
    return tumour[["sample", "truth", "fraction", "lower", "upper", "p_value", "status"]].reset_index(drop=True)
