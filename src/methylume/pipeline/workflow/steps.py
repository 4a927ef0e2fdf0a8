"""The jobs. Each runs in the working folder, on the code that the plain commands run, and writes its output whole."""

import json
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import pandas as pd

from methylume.dmr.cohort import Cohort
from methylume.formats import files, store
from methylume.formats.fasta import Reference
from methylume.formats.results import write_json
from methylume.genome.reads import Reads, Source
from methylume.parallel import Compute
from methylume.pipeline.deconvolve import Scoring, choose_model
from methylume.pipeline.model import Model
from methylume.pipeline.references import require_one_genome
from methylume.pipeline.report import report
from methylume.pipeline.resume import Finished
from methylume.pipeline.sample_reading import read_for
from methylume.pipeline.study import Study
from methylume.pipeline.train import train_on
from methylume.pipeline.workflow.plan import Job, Plan

_READS, _GENOME = "reads.parquet", "genome.json"


def run(output: str, threads: int) -> None:
    plan, job = Plan.load(output)
    with files.new_files(output) as folder:
        _STEPS[output.partition("/")[0]](plan, job, folder, threads)


def _count(plan: Plan, job: Job, folder: Path, threads: int) -> None:
    cohort = Cohort(folder)
    source = plan.design(threads).search(cohort).count(job.row, threads)
    cohort.keep()
    write_json({"name": source.name, "contig_lengths": source.contig_lengths}, folder / _GENOME)


def _candidates(plan: Plan, job: Job, folder: Path, threads: int) -> None:
    design = plan.design(threads)
    if design.given:  # later jobs take those from the plan
        return
    require_one_genome([Source(**json.loads((Path(own) / _GENOME).read_bytes())) for own in job.inputs])
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        cohort = Cohort(Path(scratch))
        for index, counted in enumerate(job.inputs):
            cohort.include(index, Path(counted))
        tables = design.candidates(design.search(cohort))
    for number, table in enumerate(tables):
        table.to_parquet(folder / f"{number}.parquet", index=False)


def _stored_candidates(job: Job) -> list[pd.DataFrame]:
    return [pd.read_parquet(path) for path in sorted(Path(job.inputs[0]).glob("*.parquet"))]


def _extract(plan: Plan, job: Job, folder: Path, threads: int) -> None:
    design = plan.design(threads)
    reads = design.references.load_one(job.row, design.wanted(_stored_candidates(job)), threads, not design.given)
    store.write_store([reads] if len(reads) else [], reads.source, folder / _READS)


def _train(plan: Plan, job: Job, folder: Path, threads: int) -> None:
    design, reads = plan.design(threads), []
    for extracted, sample in zip(job.inputs[1:], plan.references):
        parts = list(store.read_store(Path(extracted) / _READS, source := Source(str(sample.path))))
        reads.append(Reads.concatenate(parts) if parts else Reads.empty(source))
    train_on(Study.of(design, _stored_candidates(job), reads), folder, plan.method, plan.network_options, plan.device)


def _extract_control(plan: Plan, job: Job, folder: Path, threads: int) -> None:
    control, model = plan.controls[job.row], Model.load(job.inputs[0])
    reads, _ = read_for(model, control.path, Reference.of(plan.reference), control.options(plan.read_options), threads)
    store.write_store([reads], replace(reads.source, copies_possible=False), folder / _READS)  # they are gone already


def _deconvolve(plan: Plan, job: Job, folder: Path, threads: int) -> None:
    sample = plan.cohort[job.row]
    controls = [
        # By its path, a sample is known for one of the controls.
        own
        if Path(str(own.path)).resolve() == Path(str(sample.path)).resolve()
        else replace(own, path=Path(extracted) / _READS, sample=own.name)
        for own, extracted in zip(plan.controls, job.inputs[1:])
    ]
    model, classes = choose_model(job.inputs[0], None, plan.options)
    scoring = Scoring(
        model, classes, controls, plan.reference, plan.options, plan.read_options, Compute(threads, plan.device)
    )
    scoring.result(scoring.outcomes([sample], Finished())).save(folder)


def _summarise(plan: Plan, job: Job, folder: Path, threads: int) -> None:
    report(job.inputs[1:], folder, groups=plan.groups, control_group=plan.control_group)


_STEPS: dict[str, Callable[[Plan, Job, Path, int], None]] = {
    step.__name__.lstrip("_"): step
    for step in (_count, _candidates, _extract, _train, _extract_control, _deconvolve, _summarise)
}
