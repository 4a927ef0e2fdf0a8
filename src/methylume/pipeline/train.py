"""`train`: from labelled references to a model."""

from collections.abc import Sequence

from methylume.formats import files
from methylume.formats.region_table import RegionsLike
from methylume.formats.sheet import Samples
from methylume.models.model import FILES, Model
from methylume.options import (
    MarkerOptions,
    Method,
    NetworkOptions,
    ReadOptions,
    StrPath,
    TrainSettings,
    names_of,
)
from methylume.parallel import process_rank
from methylume.reporting.page import OF_TRAINING
from methylume.training.fitting import fit_model
from methylume.training.study import Study
lazy from methylume.reporting import training


def train(
    samples: Samples,
    out: StrPath | None = None,
    *,
    regions: RegionsLike | None = None,
    within: RegionsLike | None = None,
    reference: StrPath | None = None,
    atlas: StrPath | None = None,
    manifest: StrPath | None = None,
    method: Method = "epialleles",
    normal: str | None = None,
    cancer: str | Sequence[str] | None = None,
    network_options: NetworkOptions | None = None,
    marker_options: MarkerOptions | None = None,
    read_options: ReadOptions | None = None,
    seed: int = 0,
    threads: int | None = None,
    device: str | None = None,
) -> Model:
    """Train on a sample sheet or a MethylBERT table. Without `regions`, markers are found first.

    The references may be reads, site tables or matrices. The types of an `atlas` become the normal background.
    """
    settings = TrainSettings(
        regions=regions,
        within=within,
        reference=reference,
        atlas=atlas,
        manifest=manifest,
        method=method,
        normal=normal,
        cancer=names_of(cancer),
        network=network_options or NetworkOptions(),
        markers=marker_options or MarkerOptions(),
        reading=read_options or ReadOptions(),
        seed=seed,
        threads=threads,
        device=device,
    )
    inputs = [samples, within, atlas, manifest]
    output = None if out is None else files.OutputFolder("train", out, (*FILES, *OF_TRAINING), inputs)
    study = Study.of(samples, settings)
    reads, regions_of_folds = study.read()
    kept = [sample.kept for sample in reads]
    model = fit_model(study, reads, regions_of_folds)
    if output and process_rank()[0] == 0:
        with output.writing() as made:
            model.write(made)
            training.write(made, model, study.references.samples, kept)
    return model
