"""Every network on CUDA against the CPU, MethylBERT's 12 layers on the CpG-specific patterns, and their speed.

It simulates all of its inputs. With PEER_PYTHON set, the `methylbert` package is timed too. `--device cpu --preset 2l`
with few `--steps` rehearses it without a GPU.
"""

import argparse
import logging
import sys
import tempfile
import time
from dataclasses import replace
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import torch
from harness import clocked, show
from paper import references
from speed import peer

import methylume
from methylume import NetworkOptions, SiteOptions
from methylume.formats.fasta import Genome
from methylume.formats.results import write_table
from methylume.formats.site_table import coverage_table
from methylume.genome.evidence import ErrorRates
from methylume.genome.pieces import Pieces
from methylume.learning import devices
from methylume.models.transformer import compact
from methylume.models.transformer import network as transformer
from methylume.options import TrainSettings
from methylume.parallel import Compute
from methylume.published import sequence_classifier
from methylume.published.mate_windows import MateWindows
from methylume.simulation.alignments import write_fasta
from methylume.simulation.islands import Islands, find_islands
from methylume.simulation.sequence_methylome import SequenceMethylome
from methylume.training import methods
from methylume.training.study import Study

TOLERANCE = 0.01
"""Of probabilities. The paper's sizes score in half precision."""
SITE_METHODS = ("unet-attention", "cnn-gan", "ffnn-autoencoder", "resnet-autoencoder")
"""Each classifier and each selector."""


def islands_genome(path, rng):
    """Ten islands of 2 kb, in sequence that has few CpGs."""
    letters = np.frombuffer(b"ACGT", np.uint8)
    rows = rng.choice(letters, (10, 10_000), p=[0.4, 0.1, 0.1, 0.4])
    rows[:, 4000:6000] = rng.choice(letters, (10, 2000), p=[0.15, 0.35, 0.35, 0.15])
    write_fasta(rows.ravel(), path)
    return path


def patterns(fasta, alpha, specific, coverage, rng):
    """A training set, the settings that made it, and new reads of either class."""
    genome = Genome(fasta)
    drawn = Islands.draw(genome, find_islands(genome, 10), alpha, specific, rng)
    settings = TrainSettings(regions=drawn.regions, reference=fasta, method="methylbert")
    study = Study.of(references(drawn, rng, coverage), settings)
    tests = [Pieces.cut(drawn.reads(label, coverage / 5, 150, rng), drawn.regions, True)[0] for label in (0, 1)]
    return study.training_set(study.read()[0], drawn.regions), settings, tests


def probabilities(classifier, pieces, device):
    log_likelihood = classifier.score(pieces, ErrorRates(), Compute(device=device)).log_likelihood
    return torch.tensor(log_likelihood).softmax(dim=1)[:, 1].numpy()


def difference(probabilities_on, device):
    return float(np.nanmax(np.abs(probabilities_on(device) - probabilities_on("cpu"))))


def networks_of_reads(fasta, device, steps, rng):
    """Each is trained on the device, and then scores the same reads there and on the CPU."""
    training, settings, (tests, _) = patterns(fasta, 3, False, 10, rng)
    encoder = fasta.with_name("encoder")
    methylume.pretrain(fasta, encoder, steps=min(steps, 20), device=device)
    classifiers = {}
    for method, pretrained in (("dismir", None), ("methylbert", str(encoder))):
        network = NetworkOptions(steps=min(steps, 100), pretrained=pretrained)
        classifiers[method], _ = sequence_classifier.fit(method, training, network, 0, Compute(device=device))
    base = methods.fit(training, [], replace(settings, method="epialleles")).classifier
    compact.fit(training, base, 0, Compute(device=device), [])
    # Training drops the Transformer where it adds nothing, as here, so random weights stand in.
    network = transformer.Network(len(base.rates), 2).eval()
    for weight in network.parameters():
        torch.nn.init.normal_(weight, std=0.1)
    classifiers["compact"] = compact.Compact(base, network)
    return {name: difference(partial(probabilities, one, tests), device) for name, one in classifiers.items()}


def networks_of_sites(scratch, device, steps, rng):
    drawn, fasta, table = SequenceMethylome.draw(rng, 400_000), scratch / "sites.fa", scratch / "sites.cov"
    write_fasta(drawn.genome, fasta)
    write_table([coverage_table(drawn.counts)[::8]], table, header=False)

    def predicted(model, device):
        return methylume.predict_sites(table, model, reference=fasta, device=device)["probability"].to_numpy()

    options, found = SiteOptions(block_size=20_000, steps=min(steps, 40)), {}
    for method in SITE_METHODS:
        model = methylume.train_sites(table, reference=fasta, method=method, options=options, device=device)
        found[method] = difference(partial(predicted, model), device)
    return found


def papers_size(fasta, alpha, arguments, rng):
    """The preset as it is, without pre-training, which would take days. Also what it scores, for timing."""
    training, _, tests = patterns(fasta, alpha, True, arguments.coverage, rng)
    network, started = NetworkOptions(arguments.preset, steps=arguments.steps), time.perf_counter()
    classifier, _ = sequence_classifier.fit("methylbert", training, network, 0, Compute(device=arguments.device))
    seconds = time.perf_counter() - started
    called = [probabilities(classifier, pieces, arguments.device) > 0.5 for pieces in tests]
    return {"accuracy": (1 - called[0].mean() + called[1].mean()) / 2, "training s": seconds}, classifier, training


def scoring(classifier, pieces, device, fragments):
    """Its speed beside the package's, on one thread of the processor, and its departure from full precision."""
    pieces = pieces.take(np.linspace(0, len(pieces) - 1, fragments, dtype=int))
    windows = MateWindows(pieces, classifier.genome, classifier.network.cutting)
    seconds = clocked(lambda: probabilities(classifier, pieces, device), 1 if device == "cpu" else 3)
    theirs = peer("score", device, "8" if device == "cpu" else "512", str(classifier.network.size.num_hidden_layers))
    return {"reads /s": len(windows) / seconds, "package /s": theirs, "times": len(windows) / seconds / theirs}


def rounding(classifier, pieces, device, exact_on):
    """The most that scoring on `device` moves a probability from what full precision gives."""
    pieces = pieces.take(np.linspace(0, len(pieces) - 1, 128, dtype=int))
    rounded = probabilities(classifier, pieces, device)
    with patch.object(classifier.network, "small", True):
        return np.abs(rounded - probabilities(classifier, pieces, exact_on)).max()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--preset", default="12l")
    parser.add_argument("--steps", type=int, default=600)
    parser.add_argument("--coverage", type=int, default=100)
    arguments, rng = parser.parse_args(), np.random.default_rng(2027)
    if arguments.device == "cuda" and not torch.cuda.is_available():
        print("gpu-check skipped: torch finds no CUDA device.")
        return
    logging.getLogger("methylume").setLevel(logging.ERROR)
    device, started = arguments.device, time.perf_counter()
    with tempfile.TemporaryDirectory() as scratch, devices.seeded(0):
        fasta = islands_genome(Path(scratch) / "islands.fa", rng)
        differences = networks_of_reads(fasta, device, arguments.steps, rng)
        differences |= networks_of_sites(Path(scratch), device, arguments.steps, rng)
        show(pd.Series(differences).to_frame("largest difference from the CPU's probabilities"))
        learned = {}
        for alpha in (0.1, 1):
            learned[alpha], classifier, training = papers_size(fasta, alpha, arguments, rng)
        show(pd.DataFrame(learned).T.rename_axis("alpha"))
        speeds, pieces = {}, training.pieces()
        for where, fragments in {device: 40_000, "cpu": 128}.items():
            differences[f"{arguments.preset} on {where}"] = moved = rounding(classifier, pieces, where, device)
            speeds[where] = scoring(classifier, pieces, where, fragments) | {"largest difference in P": moved}
        show(pd.DataFrame(speeds).T)
    if failed := [name for name, value in differences.items() if not value <= TOLERANCE]:
        sys.exit(f"gpu-check failed: {'; '.join(failed)} moved a probability by over {TOLERANCE}.")
    print(f"gpu-check passed on {device} in {time.perf_counter() - started:.0f} s.")


if __name__ == "__main__":
    main()
