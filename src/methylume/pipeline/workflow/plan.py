"""What a workflow was asked to do, and the jobs that do it."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields, is_dataclass
from pathlib import Path
from typing import Any, NamedTuple

from methylume.formats import files
from methylume.formats.sheet import Sample
from methylume.learning.folds import BY_FRAGMENT
from methylume.options import EstimateOptions, MarkerOptions, Method, NetworkOptions, ReadOptions
from methylume.pipeline.design import Design
from methylume.pipeline.resume import fingerprint, of_sample

FILE = "plan.json"


class Job(NamedTuple):
    output: str
    """RULE/KEY, in the working folder. The key stands for all that the result depends on, so none is ever stale."""
    inputs: list[str]
    row: int = 0
    """Of its sample, in its sheet."""
    gigabytes: float = 0.0
    """Of the files that it reads, directly or through its inputs."""


@dataclass(frozen=True)
class Plan:
    """Paths are absolute. Users' names and paths stay in here: a job's command holds only its output."""

    references: list[Sample]
    cohort: list[Sample]
    controls: list[Sample]
    regions: str | None
    within: str | None
    reference: str | None
    method: Method
    normal: str | None
    groups: str | None
    control_group: str | None
    network_options: NetworkOptions
    marker_options: MarkerOptions
    read_options: ReadOptions
    options: EstimateOptions
    seed: int
    device: str | None

    def design(self, threads: int) -> Design:
        settings = (self.normal, self.marker_options, self.read_options, self.seed, threads)
        return Design.of(self.references, self.regions, self.within, self.reference, *settings)

    def jobs(self, design: Design) -> list[Job]:
        """The last is the report."""

        def job(
            rule: str, inputs: Sequence[Job], *depends: object, index: int = 0, reads: Sequence[Sample] = ()
        ) -> Job:
            outputs, size = [own.output for own in inputs], sum(_size(sample) for sample in reads)
            return Job(f"{rule}/{fingerprint(outputs, *depends)}", outputs, index, size)

        def of_each(rule: str, inputs: Sequence[Job], samples: Sequence[Sample], more: Sequence[object]) -> list[Job]:
            return [
                job(rule, inputs, reading, of_sample(sample), own, index=index, reads=[sample])
                for index, (sample, own) in enumerate(zip(samples, more))
            ]

        folds, references = design.folds, self.references
        reading = fingerprint(self.read_options, _file(self.reference))
        within = fingerprint(_file(self.within))
        divided = [(within, (folds.count, folds.seed) if fold == BY_FRAGMENT else None) for fold in folds.of_sample]
        counts = [] if design.given else of_each("count", [], references, divided)
        markers = fingerprint(self.marker_options, folds, self.normal)
        candidates = job(
            "candidates", counts, _file(self.regions), within, counts and markers, reads=references if counts else ()
        )
        extracts = of_each("extract", [candidates], references, [None] * len(references))
        method = (self.method, self.network_options, _file(self.network_options.pretrained))
        model = job("train", [candidates, *extracts], markers, *method, reads=references)
        controls = of_each("extract_control", [model], self.controls, [None] * len(self.controls))
        samples = of_each("deconvolve", [model, *controls], self.cohort, [self.options] * len(self.cohort))
        report = job("summarise", [model, *samples], _file(self.groups), self.control_group)
        return [*counts, candidates, *extracts, model, *controls, *samples, report]

    def save(self, folder: Path, jobs: Sequence[Job]) -> None:
        content = {"plan": asdict(self), "jobs": {job.output: job._asdict() for job in jobs}}
        with files.new_file(folder / FILE) as temporary:
            temporary.write_text(json.dumps(content))

    @classmethod
    def load(cls, output: str) -> tuple["Plan", Job]:
        """From the current folder, with the job that makes `output`."""
        content = json.loads(Path(FILE).read_text())

        def restored(kind: Any, value: Any) -> Any:
            if kind == list[Sample]:
                return [Sample(**row) for row in value]
            return kind(**value) if isinstance(kind, type) and is_dataclass(kind) else value

        plan = cls(**{field.name: restored(field.type, content["plan"][field.name]) for field in fields(cls)})
        return plan, Job(**content["jobs"][output])


def _file(path: str | None) -> Path | None:
    return None if path is None else Path(path)


def _size(sample: Sample) -> float:
    path = Path(str(sample.path))
    return path.stat().st_size / 1e9 if path.is_file() else 0.0
