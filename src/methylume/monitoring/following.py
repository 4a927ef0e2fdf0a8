"""From each patient's files to an estimate for each draw, several patients at once."""

import threading
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from methylume.cohorts.controls import same_donor
from methylume.cohorts.failures import attempted
from methylume.cohorts.reading import Observed, observe
from methylume.errors import MethylumeError, NoReadsError
from methylume.formats.cache import CacheEntry, ResultCache, fingerprint, of_sample
from methylume.formats.count_file import CountFiles, has_reads
from methylume.formats.patients import Patient
from methylume.formats.recognition import is_site_table
from methylume.formats.sheet import Sample
from methylume.genome.reads import Reads
from methylume.genome.regions import Regions
from methylume.inference import status
from methylume.inference.estimator import Estimator
from methylume.inference.measuring import Measured, identity, measure_for, summary_of
from methylume.inference.summary import Summary
from methylume.models.model import Model
from methylume.monitoring import markers
from methylume.monitoring.population import OwnPopulation, Summaries, own_population, unknown_population
from methylume.options import ReadOptions
from methylume.parallel import Compute, one_blas_thread, ordered_map, share_threads
from methylume.progress import track
from methylume.training.references import References

_NO_SIGNAL = "no tumour of the patient's stands out from their healthy DNA, so these numbers mean little"
_DOUBTS = status.DOUBTS | {
    "was_reference": "it is also one of the samples that it is set against, so its numbers are too good",
}


class Followed(NamedTuple):
    """As run.json has them."""

    patient: dict[str, Any]
    draws: dict[str, dict[str, Any]]

    @classmethod
    def failed(cls, patient: Patient, error: MethylumeError) -> Followed:
        return cls({"error": str(error)}, {draw.sample.name: _failure(error) for draw in patient.draws})


class _Prepared(NamedTuple):
    """All that a patient's draws share."""

    model: Model
    by_calls: bool
    own: OwnPopulation
    doubts: dict[str, str]
    """Those that hold for every draw."""
    identities: set[str]


@dataclass(frozen=True, eq=False)
class Following:
    """What is the same for all patients of a run."""

    model: Model | None
    regions: Regions | None
    """The model's, if there is one. Without them, each patient has their own."""
    controls: Sequence[Sample]
    files: CountFiles
    reading: ReadOptions
    compute: Compute
    _of_controls: dict[Hashable, Any] = field(default_factory=dict)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    @property
    def settings(self) -> dict[str, Any]:
        model = self.model and self.model.digest()
        return {"model": model, "controls": bool(self.controls), "reading": asdict(self.reading)}

    @one_blas_thread()
    def follow(self, patients: Sequence[Patient], finished: ResultCache, inputs: Sequence[Path]) -> list[Followed]:
        """A patient whose files and whose other `inputs` are as they were is taken from `finished`."""
        regions = self.regions and self.regions.table
        shared = fingerprint(self.settings, regions, *inputs, *map(of_sample, self.controls))
        at_once, threads = share_threads(self.compute.threads, len(patients))

        def attempt(patient: Patient) -> Followed:
            on_disk = not any(isinstance(sample.path, Reads) for sample in (*patient.samples, *self.controls))
            key = fingerprint(shared, *map(of_sample, patient.samples)) if on_disk else None
            if entry := finished.get(key):
                return Followed(**entry.about)
            followed = attempted(partial(self._patient, patient, threads))
            if isinstance(followed, MethylumeError):
                return Followed.failed(patient, followed)
            if not any("error" in draw for draw in followed.draws.values()):
                finished.put(key, CacheEntry(followed._asdict(), {}))
            return followed

        return list(track(ordered_map(attempt, patients, at_once), "following patients", len(patients)))

    def _patient(self, patient: Patient, threads: int) -> Followed:
        controls = [one for one in self.controls if not any(same_donor(sample, one) for sample in patient.samples)]
        if not (self.model or controls or patient.baselines or patient.normals):
            raise MethylumeError(
                "nothing shows what healthy DNA looks like. Add a baseline or a normal sample, or give --controls or "
                "--model."
            )
        prepared, samples = self._prepared(patient, controls, threads), [draw.sample for draw in patient.draws]
        at_once, each = share_threads(threads, len(samples))
        found = ordered_map(lambda sample: attempted(partial(self._draw, sample, prepared, each)), samples, at_once)
        draws = {
            sample.name: _failure(draw) if isinstance(draw, MethylumeError) else draw
            for sample, draw in zip(samples, found)
        }
        about = {
            "tumours": len(patient.tumours),
            "normals": len(patient.normals),
            "baselines": len(patient.baselines),
            "controls": len(controls),
            "scale": "calls" if prepared.by_calls else "molecules",
            "markers": len(prepared.own.markers),
            "altered_markers": prepared.own.altered,
            "purity": prepared.own.purity,
        }
        return Followed(about, draws)

    def _prepared(self, patient: Patient, controls: Sequence[Sample], threads: int) -> _Prepared:
        model = self.model or markers.blank_model(self.regions or self._own_regions(patient, controls, threads))
        tumours, normals, baselines = (
            [self._observe(model, sample, threads) for sample in group]
            for group in (patient.tumours, patient.normals, patient.baselines)
        )
        others = [
            self._once(control.name if self.regions else None, partial(self._observe, model, control, threads))
            for control in controls
        ]
        everything = [*tumours, *normals, *baselines, *others]
        for sample in others:
            sample.source.warn()
        by_calls = any(sample.pieces is None for sample in everything) or _has_counts(patient)
        healthy = baselines or others or normals
        if self.model is None and by_calls:
            model = markers.model_of_calls(model.regions, healthy)
        elif self.model is None:
            model, healthy[:] = markers.model_of_molecules(model.regions, healthy, tumours)

        def summaries(group: Sequence[Observed]) -> list[Summary]:
            return [self._measure(model, by_calls, sample).summary for sample in group]

        by_donor: dict[str, list[Summary]] = {}
        for control, observed in zip(controls, others):
            key = (control.name, by_calls) if self.model else None
            measured = self._once(key, partial(summaries, [observed]))
            by_donor.setdefault(control.person, []).extend(measured)
        known = Summaries(
            Summary.pooled(summaries(tumours)) if tumours else None,
            _stated_purity(patient.tumours, tumours),
            summaries(normals),
            summaries(baselines),
            list(map(Summary.pooled, by_donor.values())),
        )
        population = model.of_calls if by_calls else model.population
        if self.model is None:
            population = unknown_population(known, population.gains if by_calls else model.states.gains)
        own = own_population(known, population)
        has_signal = own.purity is not None if tumours else bool(model.cancers) and model.validation.signal
        doubts = {} if has_signal else {"no_signal": _NO_SIGNAL}
        for reference, observed in zip(patient.references, everything):
            doubts |= {
                word: f"as to the {reference.label} '{reference.name}', {why}"
                for word, why in observed.source.doubts.items()
            }
        identities = {identity(sample.counts) for sample in everything} | {*model.training.get("identities", ())}
        return _Prepared(model, by_calls, own, doubts, identities)

    def _own_regions(self, patient: Patient, controls: Sequence[Sample], threads: int) -> Regions:
        healthy = [replace(sample, label="normal") for sample in [*patient.normals, *patient.baselines] or controls]
        samples = [*patient.tumours, *healthy]
        return markers.own_regions(
            References(samples, self.files.genome, self.reading, threads, "normal", count_files=self.files)
        )

    def _observe(self, model: Model, sample: Sample, threads: int) -> Observed:
        return observe(model, sample, files=self.files, options=self.reading, threads=threads)

    def _once[Result](self, key: Hashable, work: Callable[[], Result]) -> Result:
        """For work on a control that is the same for all patients. Without a key, it is not."""
        if key is None:
            return work()
        with self._lock:
            if key not in self._of_controls:
                self._of_controls[key] = work()
            return self._of_controls[key]

    def _measure(self, model: Model, by_calls: bool, sample: Observed) -> Measured:
        if by_calls or sample.pieces is None:
            return Measured(summary_of(sample.counts, model.of_calls.gains), None)
        return measure_for(model, sample.pieces, self.compute._replace(threads=1))

    def _draw(self, sample: Sample, prepared: _Prepared, threads: int) -> dict[str, Any]:
        model, own = prepared.model, prepared.own
        observed = self._observe(model, sample, threads)
        measured = self._measure(model, prepared.by_calls, observed)
        if not len((summary := measured.summary.within(own.markers)).region):
            raise NoReadsError(f"{observed.source.name} has no call in the patient's {len(own.markers):,} markers.")
        estimate = Estimator(own.population)(summary)
        assert estimate.tumour is not None
        tumour = {
            name: float(getattr(estimate.tumour, name)) for name in ("lower", "upper", "p_value", "detection_limit")
        }
        tumour |= {"tumour_fraction": estimate.tumour.fraction, **_origin(prepared, estimate.tumour.origin)}
        detected = estimate.tumour.p_value < status.SIGNIFICANCE
        holds = {
            "few_regions": status.has_few_regions(len(summary.region), len(own.markers)),
            "poor_fit": not estimate.fits,
            "may_be_organ": detected and tumour["origin"] in model.training.get("like_organ", ()),
            "was_reference": identity(observed.counts) in prepared.identities,
        }
        doubts = prepared.doubts | {name: _DOUBTS[name] for name in holds if holds[name]} | observed.source.doubts
        return {
            "status": next(iter(doubts), "ok"),
            **observed.source.summary(),
            "doubts": doubts,
            "error_rates": measured.errors._asdict(),
            "fragments": None if observed.pieces is None else int(observed.pieces.count.sum()),
            "tumour": tumour,
        }


def _failure(error: MethylumeError) -> dict[str, Any]:
    return {"status": error.status, "error": str(error)}


def _has_counts(patient: Patient) -> bool:
    """Whether a draw is known only by its counts."""
    for draw in patient.draws:
        with suppress(MethylumeError, OSError):  # its own turn will say why
            if not has_reads(draw.sample) and (draw.sample.column or is_site_table(draw.sample.paths[0])):
                return True
    return False


def _stated_purity(tumours: Sequence[Sample], observed: Sequence[Observed]) -> float | None:
    """Of all the pieces of a tumour together."""
    purities = [sample.purity for sample in tumours if sample.purity is not None]
    if not tumours or len(purities) < len(tumours):
        return None
    return float(np.average(purities, weights=[sample.counts[1].sum() for sample in observed]))


def _origin(prepared: _Prepared, probabilities: np.ndarray) -> dict[str, Any]:
    label, probability = list(prepared.own.origins.items())[probabilities.argmax()]
    origin = prepared.model.labels[label] if label >= 0 else "tumour"
    return {"origin": origin, "origin_probability": probability * float(probabilities.max())}
