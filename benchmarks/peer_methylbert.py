"""Times the `methylbert` package. `speed.py` runs this with the Python of that package's own venv."""

import sys
import time
from pathlib import Path


def classifier(layers):
    """The package's network. Speed does not depend on the weights, so they are random."""
    import torch
    from methylbert.config import MethylBERTConfig
    from methylbert.network import MethylBertEmbeddedDMR

    torch.manual_seed(0)
    config = MethylBERTConfig(vocab_size=69, type_vocab_size=3, num_labels=100, num_hidden_layers=layers)
    config.loss = "bce"
    return MethylBertEmbeddedDMR(config, seq_len=150).eval()


def run(network, inputs):
    """Seconds for a batch, once warm, in the full precision that the package ships with; and its results."""
    import torch

    with torch.no_grad():
        for _ in range(2):
            started = time.perf_counter()
            results = network(0, ctype_label=inputs["labels"] * 0, **inputs)
    return time.perf_counter() - started, results


def score():
    """Reads a second through the 12-layer network."""
    import torch

    shapes = {"input_ids": (69, (32, 151)), "token_type_ids": (3, (32, 151)), "labels": (100, (32,))}
    return 32 / run(classifier(12), {name: torch.randint(*shape) for name, shape in shapes.items()})[0]


def extract(bam, fasta, regions, out):
    """Seconds to turn a BAM into its read table, on one core, without the time to import it."""
    from methylbert.data.finetune_data_generate import finetune_data_generate

    Path(out).mkdir()
    started = time.perf_counter()
    finetune_data_generate(f_dmr=regions, output_dir=out, f_ref=fasta, input_file=bam, n_cores=1, verbose=0)
    return time.perf_counter() - started


def checkpoint(out, layers, reads):
    """Write a random checkpoint, with the package's answers for the tokens in `out`. Returns reads a second."""
    import numpy as np
    import torch

    network, given = classifier(int(layers)), np.load(Path(out) / "inputs.npz")
    network.save_pretrained(out)
    inputs = {name: torch.from_numpy(given[name][: int(reads)]) for name in given}
    seconds, results = run(network, inputs)
    np.savez(
        Path(out) / "outputs.npz",
        encoded=results["dmr_logits"][..., :-1],
        chance=results["classification_logits"][:, 1],
    )
    return int(reads) / seconds


if __name__ == "__main__":
    print({"score": score, "extract": extract, "checkpoint": checkpoint}[sys.argv[1]](*sys.argv[2:]))
