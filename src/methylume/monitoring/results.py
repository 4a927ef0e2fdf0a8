"""The tables and files of `monitor`."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

import methylume
from methylume.cohorts.folder import RUN, SUMMARY, summary_of
from methylume.errors import MethylumeError
from methylume.formats import files, results
from methylume.formats.patients import Patient
from methylume.inference.change import Change, Interval, change
from methylume.monitoring.following import Followed
from methylume.options import StrPath
from methylume.reporting import page
lazy from methylume.reporting import monitoring

CHANGES, PATIENTS, FIGURES = "changes.tsv", "patients.tsv", "figures"
_OF_A_PATIENT = dict.fromkeys(("tumours", "normals", "baselines", "controls", "markers", "altered_markers"), "Int64")
_OF_A_PATIENT |= {"purity": "float", "scale": "str"}


def output_folder(folder: StrPath, inputs: Sequence[object] = ()) -> files.OutputFolder:
    return files.OutputFolder("monitor", folder, (SUMMARY, CHANGES, PATIENTS, RUN, FIGURES, *page.FILES), inputs)


@dataclass(frozen=True, eq=False)
class Monitoring:
    run: dict[str, Any] = field(repr=False)
    """The version, the settings, what each patient had, and how each draw was read."""

    @classmethod
    def of(cls, patients: Sequence[Patient], found: Sequence[Followed], settings: dict[str, Any]) -> Monitoring:
        run: dict[str, Any] = {"version": methylume.__version__, "settings": settings, "patients": {}, "samples": {}}
        for patient, followed in zip(patients, found):
            run["patients"][patient.donor] = followed.patient
            for sample, time in patient.draws:
                about = {"donor": patient.donor, "time": time.isoformat() if isinstance(time, pd.Timestamp) else time}
                run["samples"][sample.name] = followed.draws[sample.name] | about | {"sheet": sample.extra}
        return cls(run)

    @classmethod
    def load(cls, folder: StrPath) -> Monitoring:
        if files.writer_of(Path(folder) / RUN) != "monitor":
            raise MethylumeError(f"{folder} has no {RUN} as `methylume monitor` wrote it.")
        return cls(json.loads((Path(folder) / RUN).read_bytes()))

    @cached_property
    def summary(self) -> pd.DataFrame:
        """One row a draw, by patient and in the order of time."""
        draws = pd.DataFrame(self.run["samples"].values(), columns=["fragments", "status"])
        return summary_of(draws.astype({"fragments": "Int64"}).assign(sample=list(self.run["samples"])), self.run)

    @cached_property
    def changes(self) -> pd.DataFrame:
        """Each draw against the last one before it that has numbers."""
        rows, last = [], dict[str, tuple[str, Interval]]()
        for sample, about in self.run["samples"].items():
            if tumour := about.get("tumour"):
                donor, later = about["donor"], Interval(tumour["tumour_fraction"], tumour["lower"], tumour["upper"])
                if donor in last:
                    previous, earlier = last[donor]
                    rows.append((donor, sample, previous, *change(earlier, later)))
                last[donor] = sample, later
        table = pd.DataFrame(rows, columns=["donor", "sample", "previous", *Change._fields])
        return table.astype(dict.fromkeys(Change._fields, float))

    @cached_property
    def patients(self) -> pd.DataFrame:
        """What each patient's draws were set against."""
        about = self.run["patients"]
        table = pd.DataFrame(about.values(), pd.Index(about, name="donor"), list(_OF_A_PATIENT))
        return table.astype(_OF_A_PATIENT).reset_index()

    @property
    def failures(self) -> dict[str, str]:
        """Why each draw that has no numbers has none."""
        return {name: about["error"] for name, about in self.run["samples"].items() if "error" in about}

    def save(self, folder: StrPath) -> None:
        with output_folder(folder).writing() as made:
            for name, table in ((SUMMARY, self.summary), (CHANGES, self.changes), (PATIENTS, self.patients)):
                results.write_table([table], made / name)
            results.write_json(self.run, made / RUN)
            monitoring.write(made, made / FIGURES, self.summary, self.changes, self.run)
