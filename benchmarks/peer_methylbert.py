"""Times and trains the `methylbert` package. Other scripts run this with the Python of that package's own venv."""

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


def run(network, inputs, device="cpu", clock=time.perf_counter):
    """Seconds for a batch, once warm, and its results. The package uses full precision on a CPU, and half on a GPU."""
    import torch

    network, seconds = network.to(device), []
    with torch.no_grad(), torch.autocast(device, enabled=device == "cuda"):
        for _ in range(3 if device == "cpu" else 10):
            started = clock()
            given = {name: values.to(device) for name, values in inputs.items()}
            results = network(0, ctype_label=given["labels"] * 0, **given)
            results["classification_logits"].cpu()
            seconds.append(clock() - started)
    return min(seconds), results


def score(device="cpu", batch=32, layers=12):
    """Reads a second."""
    import torch

    size = int(batch)
    shapes = {"input_ids": (69, (size, 151)), "token_type_ids": (3, (size, 151)), "labels": (100, (size,))}
    inputs = {name: torch.randint(*shape) for name, shape in shapes.items()}
    return size / run(classifier(int(layers)), inputs, device)[0]


def extract(bam, fasta, regions, out):
    """Seconds to turn a BAM into its read table, on one core, without the time to import it."""
    from methylbert.data.finetune_data_generate import finetune_data_generate

    Path(out).mkdir()
    started = time.perf_counter()
    finetune_data_generate(f_dmr=regions, output_dir=out, f_ref=fasta, input_file=bam, n_cores=1, verbose=0)
    return time.perf_counter() - started


def checkpoint(out, layers, reads):
    """Write a random checkpoint, with the package's answers for the tokens in `out`. Returns reads a CPU second."""
    import numpy as np
    import torch

    network, given = classifier(int(layers)), np.load(Path(out) / "inputs.npz")
    network.save_pretrained(out)
    inputs = {name: torch.from_numpy(given[name][: int(reads)]) for name in given}
    seconds, results = run(network, inputs, clock=time.process_time)
    np.savez(
        Path(out) / "outputs.npz",
        encoded=results["dmr_logits"][..., :-1],
        chance=results["classification_logits"][:, 1],
    )
    return int(reads) / seconds


def train(folder, steps, batch, rate, layers, width, heads, inner):
    """The package's network and trainer on the reads in `folder`. Returns its best step's test accuracy."""
    import inspect

    import numpy as np
    import torch
    from methylbert import network as module
    from methylbert.config import MethylBERTConfig
    from methylbert.trainer import MethylBertFinetuneTrainer
    from safetensors.torch import load_file

    # Its head has the paper's width written into it, which is all that is changed.
    exec(inspect.getsource(module).replace("*769", f"*{int(width) + 1}"), vars(module))
    given, steps, saved = np.load(Path(folder) / "reads.npz"), int(steps), f"{folder}/package/"

    def loader(part):
        columns = {name: given[f"{part} {name}"] for name in ("dna_seq", "methyl_seq", "dmr_label", "ctype_label")}
        rows = [dict(zip(columns, row)) for row in zip(*columns.values())]
        return torch.utils.data.DataLoader(rows, int(batch), shuffle=part == "training")

    torch.manual_seed(0)
    settings = {"lr": float(rate), "beta": (0.9, 0.98), "warmup_step": steps // 10, "decrease_steps": steps * 3 // 10}
    trainer = MethylBertFinetuneTrainer(
        69, saved, loader("training"), loader("validation"), with_cuda=False, eval_freq=steps // 20, **settings
    )
    sizes = {
        "num_hidden_layers": layers,
        "hidden_size": width,
        "num_attention_heads": heads,
        "intermediate_size": inner,
    }
    config = MethylBERTConfig(
        **{name: int(size) for name, size in sizes.items()},
        **{"vocab_size": 69, "type_vocab_size": 3, "num_labels": int(given["training dmr_label"].max()) + 1},
        **{"hidden_dropout_prob": 0.01, "attention_probs_dropout_prob": 0.0},
    )
    trainer.bert = module.MethylBertEmbeddedDMR(config, seq_len=150)
    trainer._setup_model()
    trainer.train(steps, verbose=0)
    trainer.bert.load_state_dict(load_file(f"{saved}model.safetensors"))
    found = trainer._eval_iteration(loader("test"))[0]
    return np.mean(found["pred_ctype_label"] == found["ctype_label"])


if __name__ == "__main__":
    print({"score": score, "extract": extract, "checkpoint": checkpoint, "train": train}[sys.argv[1]](*sys.argv[2:]))
