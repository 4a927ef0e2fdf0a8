"""MethylBERT: beside the `methylbert` package (set PEER_PYTHON), and with and without pre-training."""

import time

import numpy as np
import pandas as pd
import paper
import torch
from classification import lymphoma_classes, scores
from harness import DATA, main, show
from matplotlib.figure import Figure
from safetensors.torch import load_file
from speed import peer

import methylume
from methylume import NetworkOptions, Reads
from methylume.formats.methylbert import read_references
from methylume.formats.table import Table
from methylume.genome.pieces import Pieces
from methylume.learning import batches, devices
from methylume.options import TrainSettings
from methylume.published.mate_windows import MateWindows
from methylume.published.methylbert import bert
from methylume.published.methylbert import network as methylbert
from methylume.published.methylbert.cpu import scoring
from methylume.published.sequence_classifier import CPU_BATCH
from methylume.reporting.page import COLOURS
from methylume.training.study import Study

CHR20 = "/usr/share/doc/vt/examples/ref/20.fa.gz"
"""Of hg19, from Debian's vt-examples."""
ROUNDS = 7


def package(scratch, seed):
    """the same random weights and reads, 12 layers, in turns, by processor time. Set OMP_NUM_THREADS=1"""
    rng, drawn = paper.scenario(seed)
    settings = TrainSettings(regions=drawn.regions, reference=paper.GENOME, method="methylbert")
    study = Study.of(paper.references(drawn, rng, 1), settings)
    reads = study.training_set(study.read()[0], drawn.regions)
    windows = MateWindows(reads.pieces(), reads.bases, methylbert.Network.cutting)
    network = methylbert.Network(bert.Size(12), 100).eval()
    rounds = rng.permutation(len(windows))[: ROUNDS * CPU_BATCH].reshape(ROUNDS, CPU_BATCH)
    forms, rows = {}, []
    for batch in map(windows.__getitem__, rounds):
        inputs = network.inputs(batch)
        np.savez(scratch / "inputs.npz", **dict(zip(("input_ids", "token_type_ids", "labels"), inputs)))
        theirs, expected = peer("checkpoint", scratch, "12", str(CPU_BATCH)), np.load(scratch / "outputs.npz")
        forms = forms or cpu_forms(network, scratch, reads.bases, inputs, expected["encoded"])
        for name, form in forms.items():
            seconds = []
            for _ in range(3):
                started = time.process_time()
                chances = form(batch).sigmoid().numpy()
                seconds.append(time.process_time() - started)
            speed = CPU_BATCH / min(seconds)
            rows.append((name, speed, theirs, speed / theirs, np.abs(chances - expected["chance"]).max()))
    table = pd.DataFrame(rows, columns=["form", "reads /s", "package /s", "times", "difference in P"])
    medians = dict.fromkeys(("reads /s", "package /s"), "median")
    show(table.groupby("form", sort=False).agg(medians | {"times": ["median", "min", "max"], "difference in P": "max"}))


def cpu_forms(network, checkpoint, genome, inputs, encoded):
    """Load the package's weights into the network, and make what scores with them."""
    stored = load_file(checkpoint / bert.WEIGHTS)
    network.encoder.load_state_dict(bert.load_pretrained(str(checkpoint))[1])
    network.head.load_state_dict({name: stored[f"read_classifier.{name}"] for name in network.head.state_dict()})
    network.region.load_state_dict({"weight": stored["dmr_encoder.0.weight"]})
    with torch.inference_mode():
        ours = network.encoder(inputs[0], token_type_ids=inputs[1]).last_hidden_state.numpy()
    print(f"largest difference in the encoder's output: {np.abs(ours - encoded).max():.2g}")
    started = time.process_time()
    forms = {"as chosen": scoring.fastest(network, genome, 1, np.zeros(100))}
    print(f"choosing took {time.process_time() - started:.1f} s")
    if devices.has_bfloat16(torch.device("cpu")):
        forms["bfloat16"] = scoring.Scorer.in_floats(network, torch.bfloat16)
    return forms | {"full precision": scoring.Scorer.in_floats(network, torch.float32)}


def pretrained(scratch, seed):
    losses = methylume.pretrain(CHR20, scratch / "encoder", seed=seed)
    print(f"held-out loss {losses['held_out_loss']:.3f}, by frequency {losses['frequency_loss']:.3f}", flush=True)
    return str(scratch / "encoder")


def patterns(scratch, seed):
    """the CpG-specific patterns of `paper.py complexity`, after pre-training on chromosome 20"""
    options = NetworkOptions(pretrained=pretrained(scratch, seed))
    for alpha in (0.1, 1):
        print(alpha, paper.accuracies(seed, alpha, specific=True, names=["methylbert"], networks=options), flush=True)


def package_training(scratch, seed):
    """the package's network and trainer on those reads at alpha 0.1, with the small preset's size, steps and batch"""
    rng, drawn = paper.scenario(seed, 0.1, specific=True)
    settings, columns = TrainSettings(regions=drawn.regions, reference=paper.GENOME, method="methylbert"), {}
    for part, coverage in (("training", 100), ("test", 150 / 7)):
        study = Study.of(paper.references(drawn, rng, coverage), settings)
        reads = study.training_set(study.read()[0], drawn.regions)
        windows = MateWindows(pieces := reads.pieces(), reads.bases, methylbert.Network.cutting)
        kept, validating = batches.draw_molecules(pieces.count, np.inf, 600 if part == "training" else 0, rng)
        for name, numbers in ((part, kept), ("validation", validating)):
            if len(rows := np.repeat(np.arange(len(windows)), numbers[windows.piece])):
                codes, states, length, region = windows[rows]
                columns |= {
                    f"{name} dna_seq": bert.framed(bert.three_mers(codes), length - 2),
                    f"{name} methyl_seq": states,
                    f"{name} dmr_label": region,
                    f"{name} ctype_label": reads.label[windows.piece[rows]],
                }
    np.savez(scratch / "reads.npz", **columns)
    network = methylbert.Network(size := bert.Size.of("small"), 1)
    steps = network.schedule(len(columns["training dna_seq"]), None).steps
    given = (scratch, steps, network.batch, 4e-4, *size[:4])
    print(f"{steps} steps: accuracy {peer('train', *map(str, given)):.3f}")


def pretraining(scratch, seed):
    """Fig. 3: the lymphoma reads, with and without pre-training on chromosome 20, under four seeds"""
    starts, rows = {"none": None, "chromosome 20": pretrained(scratch, seed)}, {}
    tests, regions = lymphoma_classes("test_seq.csv")[0], read_references(Table(DATA / "dlbcl/train_seq.csv"))[1]
    truth = np.repeat([False, True], [len(reads) for reads in tests])[Pieces.cut(Reads.concatenate(tests), regions)[1]]
    figure = Figure(figsize=(13, 6), layout="constrained")
    for (name, start), axes in zip(starts.items(), figure.subplots(2, 4)):
        for repeat in (3, 4, 5, 6):
            options = NetworkOptions(pretrained=start)
            model = methylume.train(
                DATA / "dlbcl/train_seq.csv", method="methylbert", network_options=options, seed=repeat
            )
            found = pd.DataFrame({"p": methylume.classify(Reads.concatenate(tests), model)["p_T"], "truth": truth})
            rows[name, repeat] = {
                "held-out log loss": model.validation.log_loss,
                "held-out AUROC": model.validation.auroc,
                **scores(found).add_prefix("test ").loc["p"],
            }
        draw_history(name, model.training["history"], axes)
    figure.savefig("pretraining.png", dpi=80)
    show(table := pd.DataFrame(rows).T)
    show(table.groupby(level=0).mean())


def draw_history(name, history, axes):
    steps, best = history["steps"], history["steps"].index(history["best_step"])
    for colour, curve in zip(COLOURS, ("training_loss", "validation_loss")):
        axes[0].plot(steps, np.array(history[curve], float), color=colour, label=curve.replace("_", " "))
    axes[0].set(title=f"Pre-training: {name}", xlabel="Step")
    axes[0].legend()
    axes[1].imshow(history["confusion"][best], cmap="Blues", alpha=0.5)
    for (row, column), count in np.ndenumerate(history["confusion"][best]):
        axes[1].text(column, row, count, ha="center")
    axes[1].set(
        xticks=[0, 1],
        yticks=[0, 1],
        xticklabels="NT",
        yticklabels="NT",
        xlabel="Called",
        ylabel="True",
        title=f"Step {steps[best]}",
    )
    for side, label in enumerate(("normal", "tumour")):
        counts = np.array(history["probabilities"])[:, side].T
        axes[2 + side].imshow(counts, origin="lower", aspect="auto", extent=(0, steps[-1], 0, 1), cmap="Blues")
        axes[2 + side].set(title=f"P(tumour) of {label} reads", xlabel="Step")


if __name__ == "__main__":
    main(package, package_training, patterns, pretraining)
