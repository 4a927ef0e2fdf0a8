"""`deconvolve`: what share of each sample is of each class."""

from collections.abc import Sequence

import pandas as pd

from methylume.cohorts.folder import output_folder
from methylume.cohorts.results import Deconvolution
from methylume.cohorts.scoring import Scoring, choose_model
from methylume.errors import MethylumeError
from methylume.formats.cache import ResultCache
from methylume.formats.manifest import Manifest
from methylume.formats.sheet import Input, Samples, list_samples
from methylume.models.model import Model
from methylume.options import EstimateOptions, ReadOptions, StrPath, names_of
from methylume.parallel import Compute, thread_count
from methylume.progress import log


def deconvolve(
    samples: Input | Sequence[Input] | pd.DataFrame,
    out: StrPath | None = None,
    *,
    model: Model | StrPath | None = None,
    atlas: StrPath | None = None,
    cancer: str | Sequence[str] | None = None,
    controls: Samples | None = None,
    merge_types: StrPath | None = None,
    reference: StrPath | None = None,
    manifest: StrPath | None = None,
    options: EstimateOptions | None = None,
    read_options: ReadOptions | None = None,
    threads: int | None = None,
    device: str | None = None,
) -> Deconvolution:
    """Estimate fractions for read files, site tables, matrices or a sheet of those, with a `model` or an `atlas`.

    A sample that cannot be scored gets a status and no numbers. If none can, the first one's error is raised.
    With `out`, a run that is repeated does only the samples that are missing or have changed.
    """
    listed, healthy = list_samples(samples), [] if controls is None else list_samples(controls)
    if out is not None:
        output_folder(
            "deconvolve", out, [*(samples if isinstance(samples, list) else [samples]), controls, atlas, merge_types]
        )
    options, compute = options or EstimateOptions(), Compute(thread_count(threads), device)
    probes = Manifest.of(manifest)
    scoring = Scoring(
        choose_model(model, atlas, options=options, cancer=names_of(cancer), manifest=probes),
        cancer=names_of(cancer),
        controls=healthy,
        reference=reference,
        manifest=probes,
        merge_types=merge_types,
        options=options,
        reading=read_options or ReadOptions(),
        compute=compute,
    )
    outcomes = scoring.outcomes(listed, ResultCache(out, "deconvolve"))
    errors = [(name, outcome) for name, outcome in outcomes.items() if isinstance(outcome, MethylumeError)]
    all_failed = len(errors) == len(outcomes)
    for name, error in errors[1:] if all_failed else errors:
        log.error("%s: %s", name, error)
    if all_failed:
        raise errors[0][1]
    result = scoring.result(listed, outcomes)
    if out is not None:
        result.save(out)
    return result
