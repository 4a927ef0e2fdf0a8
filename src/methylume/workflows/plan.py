"""What a workflow was asked to do, and the names of its jobs."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from methylume.errors import UsageError
from methylume.formats import files
from methylume.formats.cache import fingerprint, of_sample
from methylume.formats.count_file import has_reads
from methylume.formats.groups import Names
from methylume.formats.region_table import places_in
from methylume.formats.sheet import Sample
from methylume.genome.reads import Reads
from methylume.options import EstimateOptions, MarkerOptions, NetworkOptions, ReadOptions, StrPath, TrainSettings
from methylume.training.folds import BY_FRAGMENT
from methylume.training.study import Study

FILE = "plan.json"


@dataclass(frozen=True, kw_only=True)
class Plan:
    """Users' names and paths stay in here: a job's command holds only its rule and its key."""

    references: list[Sample]
    cohort: list[Sample]
    controls: list[Sample]
    settings: TrainSettings
    options: EstimateOptions
    merge_types: StrPath | None = None
    groups: StrPath | None = None
    control_group: Names = None
    cancer_groups: Names = None

    def absolute(self) -> Plan:
        """With paths that hold in any folder."""
        network = self.settings.network
        if network.pretrained and Path(network.pretrained).is_dir():
            network = replace(network, pretrained=_absolute(network.pretrained))
        paths: dict[str, Any] = {
            name: _absolute(getattr(self.settings, name)) for name in ("reference", "atlas", "manifest")
        }
        for name, regions in (("regions", self.settings.regions), ("within", self.settings.within)):
            paths[name] = places_in(regions) or _absolute(regions)
        return replace(
            self,
            references=_on_disk(self.references),
            cohort=_on_disk(self.cohort),
            controls=_on_disk(self.controls),
            settings=replace(self.settings, network=network, **paths),
            merge_types=_absolute(self.merge_types),
            groups=_absolute(self.groups),
        )

    def study(self, threads: int) -> Study:
        return Study.of(self.references, replace(self.settings, threads=threads))

    def keys(self, study: Study) -> dict[str, list[str]]:
        """For each rule, its jobs' keys, in the order of their sheet.

        A key stands for all that the job's result depends on. Snakemake's own triggers go by files' times, which
        copying a folder or a cluster's clocks upset.
        """
        settings, folds = self.settings, study.folds
        genome, within = (_file(settings.reference), _file(settings.manifest)), fingerprint(_file(settings.within))
        reading = fingerprint(settings.reading, settings.markers.site_format, *genome)
        markers = fingerprint(settings.markers, folds, settings.normal, list(settings.cancer))

        def for_each(samples: Sequence[Sample], *more: object) -> list[str]:
            return [fingerprint(reading, of_sample(sample), *more) for sample in samples]

        keys: dict[str, list[str]] = {"count": []}
        if not study.given:
            for key, fold in zip(for_each(self.references, within), folds.of_sample):
                keys["count"].append(fingerprint(key, folds.count, folds.seed) if fold == BY_FRAGMENT else key)
        given = (study.given.table if study.given else markers, _file(settings.atlas))
        keys["candidates"] = [fingerprint(keys["count"], within, *given)]
        keys["extract"] = for_each(self.references, keys["candidates"])
        method = (settings.method, settings.network, _file(settings.network.pretrained))
        keys["train"] = [fingerprint(keys["extract"], markers, *method)]
        estimating = (self.options, _file(self.merge_types))
        by_molecules = all(map(has_reads, self.controls))
        keys["extract_control"] = for_each(self.controls, keys["train"], by_molecules)
        keys["deconvolve"] = for_each(self.cohort, keys["train"], keys["extract_control"], *estimating)
        keys["summarise"] = [
            fingerprint(keys["deconvolve"], _file(self.groups), self.control_group, self.cancer_groups)
        ]
        return keys

    def save(self, folder: Path, keys: dict[str, list[str]]) -> None:
        sheets = {"references": self.references, "controls": self.controls, "cohort": self.cohort}
        gigabytes = {name: [sample.bytes / 1e9 for sample in samples] for name, samples in sheets.items()}
        with files.new_file(folder / FILE) as temporary:
            temporary.write_text(json.dumps({"plan": asdict(self), "keys": keys, "gigabytes": gigabytes}))

    @classmethod
    def load(cls) -> tuple[Plan, dict[str, list[str]]]:
        """From the current folder, with its keys."""
        content = json.loads(Path(FILE).read_text())
        plan, settings = content["plan"], content["plan"]["settings"]
        for name, group in (("network", NetworkOptions), ("markers", MarkerOptions), ("reading", ReadOptions)):
            settings[name] = group(**settings[name])
        for sheet in ("references", "cohort", "controls"):
            plan[sheet] = [Sample(**row) for row in plan[sheet]]
        plan |= {"settings": TrainSettings(**settings), "options": EstimateOptions(**plan["options"])}
        return cls(**plan), content["keys"]


def _file(path: StrPath | list[str] | None) -> Path | list[str] | None:
    """Regions may be a list of places instead."""
    return path if path is None or isinstance(path, list) else Path(path)


def _absolute(path: StrPath | None) -> str | None:
    return None if path is None else str(Path(path).absolute())


def _on_disk(samples: Sequence[Sample]) -> list[Sample]:
    if any(isinstance(sample.path, Reads) for sample in samples):
        raise UsageError("a workflow's samples must be files.")
    return [replace(sample, path=str(Path(str(sample.path)).absolute())) for sample in samples]
