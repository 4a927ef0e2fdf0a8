"""`pretrain`: teach MethylBERT's encoder a genome."""

import hashlib
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from methylume import extras
from methylume.errors import MethylumeError
from methylume.formats import files
from methylume.formats.fasta import Genome
from methylume.genome import bases, contigs
from methylume.options import NetworkOptions, Preset, StrPath, require_seed
from methylume.parallel import Compute, process_rank, thread_count
from methylume.progress import log
from methylume.published.methylbert.segments import SEGMENT, find_segments
from methylume.reporting import embeddings
lazy from methylume.published.methylbert import bert, pretraining

_MIN_SEGMENTS = 20
_PICTURE = "embeddings.png"


def pretrain(
    fasta: StrPath,
    out: StrPath,
    *,
    preset: Preset = "small",
    steps: int | None = None,
    seed: int = 0,
    threads: int | None = None,
    device: str | None = None,
) -> dict[str, Any]:
    """Pre-train into the folder `out`, and return the losses. A killed run goes on when it is repeated."""
    require_seed(seed)
    extras.require("networks", "pretrain")

    size = bert.Size.of(NetworkOptions(preset, steps=steps).preset)
    output = files.OutputFolder("pretrain", out, (bert.CONFIG, bert.WEIGHTS, _PICTURE), [fasta])
    reference, compute = Genome(fasta), Compute(thread_count(threads), device)
    segments = find_segments(reference)
    if len(segments) < _MIN_SEGMENTS:
        raise MethylumeError(
            f"{fasta} has {len(segments)} stretches of {SEGMENT} bases without N, and {_MIN_SEGMENTS} are needed."
        )
    held = np.arange(len(segments)) * 200 // len(segments) % 20 == 10  # ten blocks, a twentieth in all

    def fetch(chosen: np.ndarray) -> np.ndarray:
        places = zip(*(part.tolist() for part in contigs.unpack(chosen)))
        return bases.CODES[np.array([reference.fetch(contig, start, start + SEGMENT) for contig, start in places])]

    # The name tells runs apart, so one never resumes from another's checkpoint.
    run = hashlib.sha256(
        repr((size, steps, seed, process_rank()[1])).encode() + fetch(segments[:20]).tobytes() + segments.tobytes()
    )
    checkpoint = Path(out) / f"checkpoint-{run.hexdigest()[:12]}.safetensors"
    Path(out).mkdir(parents=True, exist_ok=True)
    if checkpoint.exists():
        log.info("Resuming from %s.", checkpoint)
    with files.needing_room(checkpoint):
        done = pretraining.fit(fetch, segments[~held], segments[held], size, steps, seed, compute, checkpoint)
    about = {
        "version": 1,
        "held_out_loss": done.history.best_loss,
        "frequency_loss": done.frequency_loss,
        "history": asdict(done.history),
    }
    if process_rank()[0] == 0:
        log.info(
            "Held-out loss: %.3f. Guessing by 3-mer frequency gives %.3f.", done.history.best_loss, done.frequency_loss
        )
        with output.writing() as made:
            bert.save_pretrained(done.network.bert, size, about, made)
            embeddings.write(done.first_embeddings, pretraining.embeddings(done.network), made / _PICTURE)
        checkpoint.unlink(missing_ok=True)
    return about
