"""Times the `methylbert` package. `speed.py` runs this with the Python of that package's own venv."""

import sys
import time
from pathlib import Path


def score():
    """Reads a second through the 12-layer network. Speed does not depend on the weights, so they are random."""
    import torch
    from methylbert.config import MethylBERTConfig
    from methylbert.network import MethylBertEmbeddedDMR

    config = MethylBERTConfig(vocab_size=69, type_vocab_size=3, num_labels=100, num_hidden_layers=12)
    config.loss = "bce"
    network, reads = MethylBertEmbeddedDMR(config, seq_len=150).eval(), 32
    batch = {
        "input_ids": torch.randint(5, 69, (reads, 151)),
        "token_type_ids": torch.randint(3, (reads, 151)),
        "labels": torch.randint(100, (reads,)),
        "ctype_label": torch.randint(2, (reads,)),
    }
    with torch.no_grad():
        network(0, **batch)
        started = time.perf_counter()
        for _ in range(3):
            network(0, **batch)
    return 3 * reads / (time.perf_counter() - started)


def extract(bam, fasta, regions, out):
    """Seconds to turn a BAM into its read table, on one core, without the time to import it."""
    from methylbert.data.finetune_data_generate import finetune_data_generate

    Path(out).mkdir()
    started = time.perf_counter()
    finetune_data_generate(f_dmr=regions, output_dir=out, f_ref=fasta, input_file=bam, n_cores=1, verbose=0)
    return time.perf_counter() - started


if __name__ == "__main__":
    print({"score": score, "extract": extract}[sys.argv[1]](*sys.argv[2:]))
