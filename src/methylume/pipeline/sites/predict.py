"""`sites predict`."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from methylume.errors import MethylumeError
from methylume.formats import files
from methylume.formats.fasta import Reference
from methylume.formats.results import write_table
from methylume.formats.wanted_cpgs import wanted_cpgs
from methylume.genome import contigs
from methylume.options import SiteFormat, StrPath
from methylume.parallel import Compute, thread_count
from methylume.pipeline.sites.model import SiteModel
from methylume.pipeline.sites.observed import wanted_contigs
from methylume.progress import log, track
from methylume.sequence.windows import Places

_ROWS_AT_ONCE = 250_000


def predict_sites(
    file: StrPath | None,
    model: SiteModel | StrPath,
    *,
    reference: StrPath,
    contigs: str = "",
    site_format: SiteFormat = "auto",
    threads: int | None = None,
    device: str | None = None,
) -> pd.DataFrame:
    """The probability of methylation at listed sites, at every CpG in regions, or with no `file` in the genome."""
    parts = _predictions(file, model, reference, contigs, site_format, Compute(thread_count(threads), device))
    return pd.concat(parts, ignore_index=True)


def write_predicted_sites(
    file: StrPath | None,
    model: SiteModel | StrPath,
    out: StrPath,
    *,
    reference: StrPath,
    contigs: str = "",
    site_format: SiteFormat = "auto",
    threads: int | None = None,
    device: str | None = None,
) -> None:
    """Write what `predict_sites` returns as it is made: as a table, or as bedGraph if `out` ends so."""
    files.check_output(out, [file, reference])
    parts = _predictions(file, model, reference, contigs, site_format, Compute(thread_count(threads), device))
    bedgraph = Path(out).name.lower().removesuffix(".gz").endswith((".bedgraph", ".bg", ".bdg"))
    write_table((part.dropna() for part in parts) if bedgraph else parts, out, header=not bedgraph)


def site_columns(sites: np.ndarray, reference: Reference) -> pd.DataFrame:
    contig, start = contigs.unpack(sites)
    return pd.DataFrame(
        {"chrom": pd.Categorical.from_codes(contig, reference.contigs), "start": start, "end": start + 2}
    )


def _predictions(
    file: StrPath | None, model: SiteModel | StrPath, path: StrPath, names: str, format: SiteFormat, compute: Compute
) -> Iterator[pd.DataFrame]:
    model, reference, done, empty = SiteModel.of(model), Reference(path), 0, 0
    wanted = wanted_cpgs(file, reference, wanted_contigs(names, reference), format)
    for sites in track(_in_parts(wanted), "predicting"):
        probability = np.concatenate(list(model.probabilities(Places(reference, sites), compute)))
        done, empty = done + len(sites), empty + np.isnan(probability).sum()
        yield site_columns(sites, reference).assign(probability=probability)
    if not done:
        raise MethylumeError(f"{file or path} has no CpG{' on those contigs' if names else ''} in {path}.")
    log.info(
        "Predicted %s sites. %s more have an N or a contig's end in their window.", f"{done - empty:,}", f"{empty:,}"
    )


def _in_parts(sites: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
    """Parts of one size, whether the genome has a few long contigs or thousands of short ones."""
    held = np.zeros(0, np.int64)
    for more in sites:
        held = np.concatenate([held, more])
        while len(held) >= _ROWS_AT_ONCE:
            part, held = np.split(held, [_ROWS_AT_ONCE])
            yield part
    if len(held):
        yield held
