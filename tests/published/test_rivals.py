"""The published baselines, and the networks that read sequence."""

import json
import pickle
import subprocess
import sys
from dataclasses import replace
from itertools import product
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from molecules import CPGS, GENOME, reads_of, write_genome

import methylume
from methylume import EstimateOptions, MethylumeError, Model, NetworkOptions, Sample
from methylume.genome.bases import CODES, UNKNOWN, RegionBases
from methylume.genome.evidence import ErrorRates
from methylume.genome.pieces import Pieces
from methylume.genome.reads import Bases
from methylume.genome.regions import Regions
from methylume.learning import batches, devices, loop
from methylume.parallel import Compute
from methylume.published import sequence_classifier
from methylume.published.betabinomial import BetaBinomial
from methylume.published.hmm import HiddenMarkov
from methylume.published.mate_windows import Cutting, MateWindows, Windows
from methylume.published.methylbert import bert, pretraining, starting_weights
from methylume.published.methylbert import network as methylbert

WHOLE = Regions(pd.DataFrame({"chrom": ["chr1"], "start": 0, "end": len(GENOME)}))
TINY = bert.Size(1, 8, 1, 8)


def pieces_of(calls):
    return Pieces.cut(reads_of([dict(enumerate(row)) for row in np.asarray(calls).tolist()]), WHOLE)[0]


def test_the_hmm_sums_over_its_paths():
    first, after_0, after_1, *emission = parameters = [0.3, 0.1, 0.7, 0.2, 0.9]
    calls, expected = (1, 0, 1), 0
    for path in product((0, 1), repeat=3):
        chances = [first, *([after_0, after_1][state] for state in path[:-1]), *(emission[state] for state in path)]
        expected += np.prod([chance if outcome else 1 - chance for chance, outcome in zip(chances, path + calls)])
    model = HiddenMarkov(np.zeros(0), np.array([[parameters]]))
    assert np.exp(model.score(pieces_of([calls]), ErrorRates(), Compute()).log_likelihood.item()) == pytest.approx(
        expected
    )


def test_the_baselines_recover_their_parameters():
    rng = np.random.default_rng(0)
    states = (rng.random((3000, 20)) < 0.05).cumsum(axis=1) % 2 ^ rng.integers(2, size=(3000, 1))
    chain = pieces_of(1 * (rng.random(states.shape) < 0.1 + 0.8 * states))
    assert HiddenMarkov.fit_class(chain, 1)[0] == pytest.approx([0.5, 0.05, 0.95, 0.1, 0.9], abs=0.02)
    spread = pieces_of(1 * (rng.random((3000, 20)) < rng.beta(1, 3, (3000, 1))))
    assert BetaBinomial.fit_class(spread, 1)[0] == pytest.approx([1, 3], rel=0.2)


def test_tokens_are_in_the_published_order():
    tokens = bert.framed(bert.three_mers(CODES[np.frombuffer(b"AAACGTTTNAAA", np.uint8)][None]), np.array([7]))
    assert tokens.tolist() == [[3, 5, 6, 11, 32, 52, 68, 1, 2, 0, 0, 0]]


@given(st.integers(1, 5000), st.integers(30, 3000))
def test_a_long_read_is_split_so_that_each_call_is_read_once_on_its_cpg(start, length):
    calls = {cpg: cpg % 2 for cpg in CPGS if start <= cpg < start + length} | {CPGS[-1]: 1}
    reads = reads_of([calls])
    reads.spans[0] = start, start + length, CPGS[-1] - 9, CPGS[-1] + 2
    windows = MateWindows(
        Pieces.cut(reads, WHOLE, True)[0], RegionBases.of(WHOLE, [Bases("1", 0, GENOME)]), Cutting(151)
    )
    codes, states, _, _ = windows[np.arange(len(windows))]
    row, column = np.nonzero(states != 2)
    assert states[row, column].tolist() == list(calls.values())
    assert set(zip(codes[row, column], codes[row, column + 1])) == {(1, 2)}


def test_gaps_hide_the_bases_up_to_one_end_and_leave_the_calls():
    whole = Windows(np.zeros((400, 20), np.uint8), np.ones((400, 20), int), np.full(400, 20), np.zeros(400, int))
    gapped = whole.with_gaps(np.random.default_rng(0))
    hidden = gapped.codes == UNKNOWN
    assert 0.15 < hidden.any(axis=1).mean() < 0.35 and np.diff(hidden).sum(axis=1).max() == 1
    assert hidden[:, 0].any() and hidden[:, -1].any() and (gapped.states == 1).all() and not whole.codes.any()


def test_a_deep_network_starts_as_its_first_layer_and_its_later_layers_learn_slowly():
    torch.manual_seed(0)
    (network := methylbert.Network(bert.Size(3, 256, 4, 64), 1)).start_from(None, torch.device("cpu"))
    with torch.inference_mode():
        layers = network.encoder.eval()(torch.randint(5, 69, (1, 151)), output_hidden_states=True).hidden_states
    torch.testing.assert_close(layers[3], layers[1], atol=1e-4, rtol=0)
    rates, names = network.schedule(1000, None).relative_rates, dict(network.named_parameters())
    assert set(rates) <= set(names) and rates["encoder.encoder.layer.2.output.dense.weight"] < 1
    assert "encoder.encoder.layer.0.output.dense.weight" not in rates


@pytest.mark.parametrize(("gigabytes", "joined"), [(4, 1), (16, 2), (24, 4), (80, 8), (141, 8)])
def test_a_gpu_joins_as_many_batches_as_fit(monkeypatch, gigabytes, joined):
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: SimpleNamespace(total_memory=gigabytes * 2**30))
    needed = bert.Size(12).training_bytes(32 * 151)
    assert devices.batches_at_once(torch.device("cuda"), needed, 8) == joined


@pytest.mark.parametrize(("length", "lengths"), [(149, [151]), (150, [151]), (151, [151]), (152, [78, 78])])
def test_a_usual_short_read_is_one_window(length, lengths):
    reads = reads_of([{cpg: 1 for cpg in CPGS if 1000 <= cpg < 1000 + length}])
    reads.spans[0] = 1000, 1000 + length, -1, -1
    genome = RegionBases.of(WHOLE, [Bases("1", 0, GENOME)])
    windows = MateWindows(Pieces.cut(reads, WHOLE, True)[0], genome, Cutting(151, flanks_yield=True))
    assert windows[np.arange(len(windows))].length.tolist() == lengths


def test_masking_takes_fifteen_percent_with_their_neighbours():
    tokens = np.full((200, 500), 20)
    corrupted, asked = pretraining.mask(tokens, np.random.default_rng(0))
    assert asked.mean() == pytest.approx(1 - 0.85**3, abs=0.01)
    assert (corrupted[asked] == bert.MASK).mean() == pytest.approx(0.8, abs=0.04)
    assert (corrupted[~asked] == 20).all()
    assert not (asked[:, 1:-1] & ~asked[:, :-2] & ~asked[:, 2:]).any()


def test_float16_leaves_the_probabilities_and_the_stored_weights():
    torch.manual_seed(0)
    network = methylbert.Network(bert.Size(1, 256, 4, 64), 1).eval()
    inputs = torch.randint(69, (4, 151)), torch.randint(3, (4, 151)), torch.zeros(4, dtype=torch.long)
    with torch.inference_mode():
        full, half = (one.from_tokens(*inputs).sigmoid() for one in (network, network.in_float16()))
    assert 0 < (full - half).abs().max() < 0.002
    assert {weight.dtype for weight in network.parameters()} == {torch.float32}


def test_the_starting_heads_attend_three_and_six_bases_away():
    torch.manual_seed(0)
    starting_weights.attend_to_neighbours(encoder := bert.Size.of("small").encoder())
    encoder.set_attn_implementation("eager")
    with torch.inference_mode():
        found = encoder(torch.randint(5, 69, (1, 151)), token_type_ids=torch.full((1, 151), 2), output_attentions=True)
    offsets = (found.attentions[0][0].argmax(dim=2) - torch.arange(151))[:, 6:-6]
    assert [set(row) for row in offsets.tolist()] == [{3}, {-3}, {6}, {-6}]


@given(st.lists(st.integers(1, 4), min_size=1, max_size=20), st.integers(0, 9))
def test_an_epoch_pairs_every_item_with_one_of_the_other_class_at_its_place(pairs_at, seed):
    rng, count = np.random.default_rng(seed), 2 * sum(pairs_at)
    order = rng.permutation(count)
    place, positive = np.repeat(np.arange(len(pairs_at)), 2 * np.array(pairs_at))[order], order % 2 == 0
    stream, epoch = batches.paired(np.arange(count), place, positive, 8, rng), []
    while len(epoch) < count:
        epoch += next(stream).tolist()
    first, second = np.reshape(epoch, (-1, 2)).T
    assert sorted(epoch) == list(range(count))
    assert (place[first] == place[second]).all() and (positive[first] != positive[second]).all()


def test_focal_loss_by_hand():
    loss = methylbert.focal_loss(torch.logit(torch.tensor([0.8, 0.8])), torch.tensor([1.0, 0.0]))
    assert loss.item() == pytest.approx(-(0.1 * 0.2**2 * np.log(0.8) + 0.9 * 0.8**2 * np.log(0.2)) / 2)


@pytest.fixture
def checkpoint(tmp_path):
    torch.manual_seed(0)
    bert.save_pretrained(TINY.encoder(), TINY, {}, tmp_path)
    return tmp_path


@pytest.mark.parametrize(("method", "steps"), [("hmm", 1), ("betabinomial", 1), ("dismir", 120), ("methylbert", 200)])
def test_each_method_trains_is_stored_and_deconvolves(study, checkpoint, method, steps):
    network = NetworkOptions(steps=steps, pretrained=str(checkpoint) if method == "methylbert" else None)
    given = {
        "regions": study.population.regions.take(np.array([1, 2, 4, 5, 7, 8])),
        "reference": study.folder / "genome.fa",
    }
    model = methylume.train(
        study.folder / "samples.tsv", checkpoint / "model", method=method, network_options=network, **given
    )
    assert model.validation.auroc > 0.8
    before, after = (
        methylume.deconvolve(study.sample, model=one).fractions for one in (model, Model.load(checkpoint / "model"))
    )
    pd.testing.assert_frame_equal(before, after)
    assert before["fraction"][1] == pytest.approx(0.2, abs=0.1)
    if method == "methylbert":  # its odds alone serve --unknown, and the sample has no foreign DNA
        found = methylume.deconvolve(study.sample, model=model, options=EstimateOptions(unknown=True)).fractions
        shares = found.set_index("cell_type")["fraction"]
        assert [shares["tumour"], shares["unknown"]] == pytest.approx([before["fraction"][1], 0], abs=0.03)


def test_many_types_train_with_focal_loss_and_are_recalibrated(study, checkpoint, monkeypatch):
    monkeypatch.setattr(sequence_classifier, "_MAX_VALIDATION_PIECES", 150)
    rng, population = np.random.default_rng(0), study.population
    marked = (np.arange(30) % 3 > 0) * np.eye(3)[:, np.arange(30) // 10]
    samples = [Sample(population.fragments(rng, 0.95 * row, 2000), label, label) for row, label in zip(marked, "abc")]
    regions = population.regions.take(np.flatnonzero(np.arange(30) % 3))
    network = NetworkOptions(steps=300, pretrained=str(checkpoint))
    model = methylume.train(
        samples, regions=regions, reference=study.folder / "genome.fa", method="methylbert", network_options=network
    )
    mixed = population.fragments(rng, 0.95 * np.array([0.6, 0.3, 0.1]) @ marked, 3000)
    for estimator in ("mixture", "per-type"):
        found = methylume.deconvolve(mixed, model=model, options=EstimateOptions(estimator)).fractions
        assert found["fraction"].tolist() == pytest.approx([0.6, 0.3, 0.1], abs=0.08)


def test_a_sequence_model_needs_bases(study):
    with pytest.raises(MethylumeError, match="no bases"):
        methylume.train(study.folder / "samples.tsv", regions=study.folder / "regions.bed", method="dismir")


def test_a_pretrained_model_cannot_deconvolve(study, checkpoint):
    with pytest.raises(MethylumeError, match="only pre-trained"):
        methylume.deconvolve(study.sample, model=checkpoint)


def test_a_checkpoint_of_the_wrong_shape_is_refused(checkpoint):
    config = json.loads((checkpoint / bert.CONFIG).read_text())
    (checkpoint / bert.CONFIG).write_text(json.dumps(config | {"hidden_size": 16}))
    with pytest.raises(MethylumeError, match=r"has the shape \[69, 8\], and should be \[69, 16\]"):
        bert.load_pretrained(str(checkpoint))


def test_a_pickled_checkpoint_gives_its_tensors_but_never_runs(checkpoint):
    class Touches:
        def __reduce__(self):
            return Path.touch, (checkpoint / "ran",)

    _, weights = bert.load_pretrained(str(checkpoint))
    torch.save(weights, checkpoint / "pytorch_model.bin")
    (checkpoint / bert.WEIGHTS).unlink()
    torch.testing.assert_close(bert.load_pretrained(str(checkpoint))[1], weights)
    (checkpoint / "pytorch_model.bin").write_bytes(pickle.dumps(Touches(), protocol=2))
    with pytest.raises(MethylumeError, match="read safely"):
        bert.load_pretrained(str(checkpoint))
    assert not (checkpoint / "ran").exists()


def test_killed_pretraining_resumes_to_the_same_weights(tmp_path, monkeypatch):
    fasta, rate, steps = write_genome(tmp_path), loop.Schedule.rate, []
    about = methylume.pretrain(fasta, tmp_path / "whole", steps=8)
    assert about["held_out_loss"] < about["history"]["validation_loss"][0]

    def dying(schedule, step):
        steps.append(step)
        if len(steps) == 6:
            raise KeyboardInterrupt
        return rate(schedule, step)

    monkeypatch.setattr(loop.Schedule, "rate", dying)
    with pytest.raises(KeyboardInterrupt):
        methylume.pretrain(fasta, tmp_path / "resumed", steps=8)
    methylume.pretrain(fasta, tmp_path / "resumed", steps=8)
    assert steps == [0, 1, 2, 3, 4, 5, 5, 6, 7]
    assert sorted(path.name for path in (tmp_path / "resumed").glob("[!.]*")) == [
        "config.json",
        "embeddings.png",
        "embeddings.svg",
        "model.safetensors",
    ]
    assert (tmp_path / "resumed" / bert.WEIGHTS).read_bytes() == (tmp_path / "whole" / bert.WEIGHTS).read_bytes()


def test_pretraining_spares_another_programs_checkpoint(checkpoint):
    before = (checkpoint / bert.WEIGHTS).read_bytes()
    with pytest.raises(MethylumeError, match="would be overwritten"):
        methylume.pretrain(write_genome(checkpoint), checkpoint, steps=1)
    assert (checkpoint / bert.WEIGHTS).read_bytes() == before


def test_two_processes_train_as_one_with_twice_the_batch(tmp_path, monkeypatch):
    fasta, schedule = write_genome(tmp_path), pretraining.schedule
    launch = [
        "-m",
        "torch.distributed.run",
        "--standalone",
        "--local-addr",
        "127.0.0.1",
        "--nproc-per-node",
        "2",
        "-m",
        "methylume",
    ]
    command = [sys.executable, *launch, "pretrain", fasta, "--out", tmp_path / "two", "--steps", "3", "--device", "cpu"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stderr
    monkeypatch.setattr(
        pretraining, "schedule", lambda *given: (replace(schedule(*given)[0], accumulate=2), schedule(*given)[1])
    )
    methylume.pretrain(fasta, tmp_path / "one", steps=3, device="cpu")
    one, two = (bert.load_pretrained(str(tmp_path / name))[1] for name in ("one", "two"))
    torch.testing.assert_close(one, two, atol=1e-4, rtol=0)
