"""What became of each sample, and the tables and files of a cohort."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import methylume
from methylume.cohorts.folder import (
    FRACTIONS,
    REGIONS,
    RUN,
    Run,
    join_tables,
    output_folder,
    read_run,
    summary_of,
    write_cohort,
)
from methylume.errors import MethylumeError
from methylume.formats import files, results
from methylume.formats.cache import CacheEntry
from methylume.genome import ragged
from methylume.genome.regions import Regions
from methylume.inference.by_region import ByRegion
from methylume.inference.cell_types import Shares
from methylume.learning.metrics import benjamini_hochberg
from methylume.options import StrPath
from methylume.progress import log

_ROWS_AT_ONCE = 500_000
_LOCK = ".methylume-adding"


class Outcome(NamedTuple):
    about: dict[str, Any]
    """Its entry in run.json."""
    shares: Shares
    by_region: ByRegion
    fragments: int | None = None
    regions: int | None = None
    detail: dict[str, Any] | None = None

    @classmethod
    def failed(cls, error: MethylumeError, classes: int) -> Outcome:
        return cls(
            {"status": error.status, "error": str(error)}, Shares.bare(np.full(classes, np.nan)), ByRegion.none()
        )

    def as_entry(self) -> CacheEntry:
        plain = {name: getattr(self, name) for name in ("about", "fragments", "regions", "detail")}
        return CacheEntry(plain, {"shares": np.array(self.shares)} | self.by_region._asdict())

    @classmethod
    def of(cls, entry: CacheEntry) -> Outcome:
        by_region = ByRegion(*(entry.arrays[name] for name in ByRegion._fields))
        return cls(shares=Shares(*entry.arrays["shares"]), by_region=by_region, **entry.about)


@dataclass(frozen=True, eq=False)
class Deconvolution:
    _outcomes: dict[str, Outcome] = field(repr=False)
    _labels: list[str]
    """As they are reported."""
    _classes: list[str]
    _markers: Regions = field(repr=False)
    _settings: dict[str, Any]

    @cached_property
    def fractions(self) -> pd.DataFrame:
        outcomes, classes = self._outcomes.values(), len(self._labels)

        def estimated(*columns: str) -> dict[str, np.ndarray]:
            return {
                column: np.concatenate([getattr(outcome.shares, column) for outcome in outcomes]) for column in columns
            }

        return pd.DataFrame(
            {
                "sample": pd.Index(self._outcomes).repeat(classes),
                "cell_type": self._labels * len(outcomes),
                **estimated("fraction", "lower", "upper", "p_value"),
                "q_value": np.concatenate([benjamini_hochberg(outcome.shares.p_value) for outcome in outcomes]),
                **estimated("detection_limit", "fisher_information"),
                "fragments": pd.array([outcome.fragments for outcome in outcomes], "Int64").repeat(classes),
                "regions": pd.array([outcome.regions for outcome in outcomes], "Int64").repeat(classes),
                "status": pd.Index([outcome.about["status"] for outcome in outcomes]).repeat(classes),
            }
        )

    @cached_property
    def summary(self) -> pd.DataFrame:
        """One row a sample."""
        return summary_of(self.fractions, self.run)

    @cached_property
    def regions(self) -> pd.DataFrame:
        return pd.concat(self._region_tables(), ignore_index=True)

    @cached_property
    def run(self) -> dict[str, Any]:
        """The version, the settings, and for each sample how it was read."""
        about = {name: outcome.about for name, outcome in self._outcomes.items()}
        return {"version": methylume.__version__, "settings": self._settings, "samples": about}

    @property
    def failures(self) -> dict[str, str]:
        """Why each sample that has no numbers has none."""
        return {name: outcome.about["error"] for name, outcome in self._outcomes.items() if "error" in outcome.about}

    def save(self, folder: StrPath) -> None:
        """Samples that the folder holds from earlier runs of the same model and options stay in its tables."""
        output = output_folder("deconvolve", folder)
        output.folder.mkdir(parents=True, exist_ok=True)
        with files.locked(output.folder, name=_LOCK), output.writing() as made:
            self.write(made, self._earlier(output.folder))

    def write(self, folder: Path, earlier: Run | None = None) -> None:
        fractions, run = self.fractions, self.run
        details = {name: outcome.detail for name, outcome in self._outcomes.items() if outcome.detail}
        results.write_table(self._region_tables(), folder / REGIONS)
        if earlier:
            new = (folder / REGIONS).rename(folder / ".new")
            join_tables([earlier.folder / REGIONS, new], folder / REGIONS, but=self._outcomes)
            new.unlink()
            stays = ~earlier.fractions["sample"].isin(list(map(results.one_line, self._outcomes)))
            fractions = pd.concat([earlier.fractions[stays], fractions], ignore_index=True)
            run = run | {"samples": self._others(earlier.about["samples"]) | run["samples"]}
            details = self._others(earlier.details) | details
        write_cohort(folder, fractions, run, details)

    def _others(self, by_sample: dict[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in by_sample.items() if name not in self._outcomes}

    def _earlier(self, folder: Path) -> Run | None:
        """The run that is there, if it has other samples and can be joined to this one."""
        if not all((folder / name).exists() for name in (FRACTIONS, REGIONS, RUN)):
            return None
        earlier = read_run(folder)
        if not (others := self._others(earlier.about["samples"])):
            return None
        before, now = (json.dumps(run["settings"] | {"reading": None}) for run in (earlier.about, self.run))
        if before != now:
            log.warning(
                "%d samples in %s were done with another model or other options, and leave its tables. Their work is "
                "kept: repeat their command to bring them back.",
                *(len(others), folder),
            )
            return None
        log.info("%s also holds %d samples of earlier runs.", folder, len(others))
        return earlier

    def _region_tables(self) -> Iterator[pd.DataFrame]:
        """Some samples at a time."""
        names, found = list(self._outcomes), [outcome.by_region for outcome in self._outcomes.values()]
        places = self._markers.table.assign(region=self._markers.names)[["region", "chrom", "start", "end"]]
        places = places.astype({"region": "category", "chrom": "category"})
        step = max(_ROWS_AT_ONCE // max(1, *(len(rows.region) for rows in found)), 1)
        for first in range(0, len(found), step):
            some = ByRegion(*map(np.concatenate, zip(*found[first : first + step])))
            sample = first + ragged.rows_of(
                ragged.offsets_of(np.array([len(rows.region) for rows in found[first : first + step]]))
            )
            rows = places.iloc[some.region].assign(
                cell_type=pd.Categorical.from_codes(some.label, self._classes),
                **{column: getattr(some, column) for column in ("fraction", "fisher_information", "methylation")},
                fragments=pd.array(some.fragments.round(), "Int64"),
            )
            rows.insert(0, "sample", pd.Categorical.from_codes(sample, names))
            yield rows
