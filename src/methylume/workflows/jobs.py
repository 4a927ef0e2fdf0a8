"""The jobs. Each runs in the working folder, on the code that the plain commands run, and writes its output whole."""

import json
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from methylume.cohorts.controls import MeasuredControl
from methylume.cohorts.folder import output_folder
from methylume.cohorts.joining import join_runs
from methylume.cohorts.scoring import Scoring
from methylume.dmr.stored_counts import StoredCounts
from methylume.formats import files, store
from methylume.formats.cache import ResultCache
from methylume.formats.manifest import Manifest
from methylume.formats.results import write_json
from methylume.genome.reads import Reads, Source
from methylume.models.model import Model
from methylume.parallel import Compute, one_blas_thread
from methylume.training.fitting import fit_model
from methylume.training.references import require_one_genome
from methylume.workflows.plan import Plan
lazy from methylume.reporting import training

_READS, _GENOME = "reads.parquet", "genome.json"


def run(rule: str, key: str, threads: int) -> None:
    plan, keys = Plan.load()
    with files.new_files(Path(rule) / key) as folder:
        getattr(_Job(plan, keys, keys[rule].index(key), folder, threads), rule)()


@dataclass(frozen=True)
class _Job:
    """Each rule of the Snakefile has a method of its name."""

    plan: Plan
    keys: dict[str, list[str]]
    row: int
    """Of the job's sample, in its sheet."""
    folder: Path
    threads: int

    def count(self) -> None:
        stored = StoredCounts(self.folder)
        source = self.plan.study(self.threads).search.count(stored, self.row, self.threads)
        stored.keep()
        write_json({"name": source.name, "contig_lengths": source.contig_lengths}, self.folder / _GENOME)

    def candidates(self) -> None:
        study = self.plan.study(self.threads)
        if study.given:  # later jobs take those from the plan
            return
        require_one_genome([Source(**json.loads((folder / _GENOME).read_bytes())) for folder in self._outputs("count")])
        with tempfile.TemporaryDirectory(dir=self.folder) as scratch:
            stored = StoredCounts(Path(scratch))
            for index, folder in enumerate(self._outputs("count")):
                stored.include(index, folder)
            tables = study.candidates(stored)
        for number, table in enumerate(tables):
            table.to_parquet(self.folder / f"{number}.parquet", index=False)

    def extract(self) -> None:
        study = self.plan.study(self.threads)
        reads = study.references.load_one(self.row, study.wanted(self._candidates()), self.threads, not study.given)
        store.write_store([reads] if len(reads) else [], reads.source, self.folder / _READS)

    def train(self) -> None:
        study, reads = self.plan.study(self.threads), []
        for folder, sample in zip(self._outputs("extract"), self.plan.references):
            parts = list(store.read_store(folder / _READS, source := Source(str(sample.path))))
            reads.append(Reads.concatenate(parts) if parts else Reads.empty(source))
        kept = [sample.kept for sample in reads]
        model = fit_model(study, reads, study.regions(self._candidates(), reads))
        model.write(self.folder)
        training.write(self.folder, model, study.references.samples, kept)

    def extract_control(self) -> None:
        with one_blas_thread():
            self._scoring().measure_control(self.plan.controls[self.row], self.threads).save(self.folder)

    def deconvolve(self) -> None:
        samples, scoring = [self.plan.cohort[self.row]], self._scoring()
        controls = [MeasuredControl.load(folder) for folder in self._outputs("extract_control")]
        scoring.result(samples, scoring.outcomes(samples, ResultCache(), controls)).write(self.folder)

    def summarise(self) -> None:
        join_runs(
            self._outputs("deconvolve"),
            output_folder("workflow", self.folder),
            self.plan.groups,
            self.plan.control_group,
            self.plan.cancer_groups,
        )

    def _outputs(self, rule: str) -> list[Path]:
        return [Path(rule) / key for key in self.keys[rule]]

    def _candidates(self) -> list[pd.DataFrame]:
        return [pd.read_parquet(path) for path in sorted(self._outputs("candidates")[0].glob("*.parquet"))]

    def _scoring(self) -> Scoring:
        settings = self.plan.settings
        return Scoring(
            Model.load(self._outputs("train")[0]),
            controls=self.plan.controls,
            reference=settings.reference,
            manifest=Manifest.of(settings.manifest),
            merge_types=self.plan.merge_types,
            options=replace(self.plan.options, site_format=settings.markers.site_format),
            reading=settings.reading,
            compute=Compute(self.threads, settings.device),
        )
