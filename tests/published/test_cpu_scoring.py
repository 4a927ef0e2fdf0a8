"""MethylBERT's large sizes on a CPU, against torch and transformers."""

import copy

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from molecules import CPGS, GENOME, reads_of
from scipy import special
from torch.nn import functional

from methylume.genome.bases import UNKNOWN, RegionBases
from methylume.genome.pieces import Pieces
from methylume.genome.reads import Bases
from methylume.genome.regions import Regions
from methylume.learning import devices
from methylume.parallel import Compute
from methylume.published.mate_windows import NO_CALL, MateWindows, Windows
from methylume.published.methylbert import bert
from methylume.published.methylbert import network as methylbert
from methylume.published.methylbert.cpu import attention, encoder, linear, scoring
from methylume.published.sequence_classifier import SequenceClassifier

pytestmark = pytest.mark.skipif(not linear.available(), reason="this CPU has no AVX2")
REGIONS = Regions(pd.DataFrame({"chrom": "chr1", "start": [0, 3000], "end": [2000, 3100]}))
BASES = RegionBases.of(REGIONS, [Bases("1", 0, GENOME)])


def as_products(values):
    zeros = np.zeros(values.shape, np.float32)
    return linear.Products(values.copy(), zeros[..., 0].copy(), zeros[..., 0] + 1, zeros[0, 0], zeros[0])


def finished(products):
    raw, lowest, step, sums, bias = products
    return raw * step[..., None] + lowest[..., None] * sums + bias


@pytest.fixture(scope="module")
def network():
    """With biases and gains away from their start, at which a mix-up would not show."""
    torch.manual_seed(0)
    network = methylbert.Network(bert.Size(2, 256, 4, 96), 2).eval().requires_grad_(False)
    for weight in network.encoder.parameters():
        weight += (0.1 if weight.ndim == 1 else 0.01) * torch.randn_like(weight)
    return network


def drawn(count, seed):
    return Windows.drawn(BASES, count, methylbert.TOKENS, np.random.default_rng(seed))


@given(st.integers(1, 2), st.integers(1, 70), st.integers(1, 3), st.integers(1, 70), st.sampled_from([0, 1, 8]))
def test_attention_is_torchs_at_any_size_and_sharpness(reads, tokens, heads, width, scale):
    values = scale * np.random.default_rng(0).standard_normal((reads, tokens, 3 * heads * width), np.float32)
    parts = torch.tensor(values).double().view(reads, tokens, 3, heads, width).permute(2, 0, 3, 1, 4)
    expected = functional.scaled_dot_product_attention(*parts).transpose(1, 2).flatten(2).numpy()
    assert np.abs(attention.attend(as_products(values), heads) - expected).max() <= 1e-5 * scale**3


def test_gelu_is_exact_to_a_millionth():
    values = np.append(np.linspace(-12, 12, 4001), [-1e30, 1e30]).astype(np.float32)[None, None]
    expected = functional.gelu(torch.tensor(values).double()).numpy()
    np.testing.assert_allclose(encoder._gelu(as_products(values)), expected, rtol=1e-6, atol=1e-6)


def test_int8_multiplies_inputs_of_any_size_as_full_precision_does():
    torch.manual_seed(0)
    layer = torch.nn.Linear(256, 32).requires_grad_(False)
    typical, values = torch.randn(2, 8, 5, 256) * torch.logspace(-2, 2, 5)[:, None] + 1
    rounded, expected = linear.Int8Linear(layer.weight, layer.bias, typical.numpy()), layer(values).numpy()
    error = np.linalg.norm(finished(rounded(values.numpy())) - expected, axis=2)
    assert (error < 0.03 * np.linalg.norm(expected, axis=2)).all()
    np.testing.assert_allclose(finished(rounded(rounded.mean[None]))[0], layer(typical.mean(dim=0)), atol=1e-4)


@pytest.mark.parametrize("capability", ["AVX2", "AVX512"])
def test_full_precision_scores_as_transformers_does(network, monkeypatch, capability):
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: capability)
    windows = drawn(5, 1)
    found = scoring.Scorer.in_floats(network, torch.float32)(windows)
    torch.testing.assert_close(found, network(windows), atol=2e-5, rtol=0)


@pytest.mark.skipif(not devices.has_bfloat16(torch.device("cpu")), reason="this CPU has no bfloat16")
def test_bfloat16_leaves_the_probabilities(network):
    windows = drawn(8, 1)
    found = scoring.Scorer.in_floats(network, torch.bfloat16)(windows)
    assert 1e-6 < (found.sigmoid() - network(windows).sigmoid()).abs().max() < 0.002


def test_in_int8_no_read_depends_on_the_others_of_its_batch(network):
    scorer, windows = scoring.Scorer.in_int8(network, drawn(16, 0)), drawn(8, 1)
    alone = Windows(*(column[3:4] for column in windows))
    torch.testing.assert_close(scorer(alone), scorer(windows)[3:4], atol=1e-5, rtol=0)


def rounded_reads(network, slope, typical_odds):
    """Which of some reads are left rounded, and which are unsure. No probability may be off."""
    windows = drawn(48, 1)
    expected = network(windows).numpy()
    offset = np.array(typical_odds) - [slope * np.median(expected[windows.region == region]) for region in (0, 1)]
    found = scoring.fastest(network, BASES, slope, offset)(windows).numpy()
    exact, rounded = (special.expit(slope * odds + offset[windows.region]) for odds in (expected, found))
    assert np.abs(exact - rounded).max() < 0.01
    return np.abs(found - expected) > 2e-5, np.abs(exact - 0.5) < 0.44


def test_slight_rounding_is_left_in_unsure_reads(network):
    rounded, unsure = rounded_reads(network, 0.5, [0, 0])
    assert unsure.all() and rounded.mean() > 0.75


@pytest.mark.parametrize("odds", [-30, 30])
def test_where_most_reads_are_sure_the_others_are_scored_again(network, odds):
    rounded, unsure = rounded_reads(network, 5, [odds, 0])
    assert rounded[~unsure].mean() > 0.75 and unsure.any() and not rounded[unsure].any()


def test_rounding_that_would_distort_the_odds_is_not_used(network):
    assert not rounded_reads(network, -1e3, [1e6, 0])[0].any()


def test_a_sharp_first_layer_is_rounded_only_for_reads_that_are_sure(network):
    network = copy.deepcopy(network)
    for part in ("query", "key", "value"):
        getattr(network.encoder.encoder.layer[0].attention.self, part).weight *= 10
    unsure, sure = (scoring.fastest(network, BASES, 1, np.full(2, offset)) for offset in (0, 30))
    assert [type(layer.mix) for layer in unsure.layers] == [linear.FloatLinear, linear.Int8Linear]
    assert [type(layer.mix) for layer in sure.rounded.layers] == [linear.Int8Linear, linear.Int8Linear]


def test_a_classifier_scores_alike_on_any_number_of_threads(network):
    reads = reads_of([{cpg: cpg % 2} for cpg in CPGS[:70]])
    pieces, ones = Pieces.cut(reads, REGIONS, True)[0], np.ones(2, int)
    classifier = SequenceClassifier(network, BASES, pieces.sites, ones, np.zeros(2), np.ones(1), np.array([2]))
    one, two = (classifier.log_odds(pieces, Compute(device="cpu", threads=threads))[0] for threads in (1, 2))
    expected = network(MateWindows(pieces, BASES, network.cutting)[np.arange(70)]).numpy()
    assert one.tolist() == two.tolist() and 1e-4 < np.abs(one - expected).max() < 0.04


def test_trial_windows_lie_in_their_regions_and_have_a_call_at_each_cpg():
    windows = drawn(200, 0)
    assert set(windows.region) == {0, 1} and {0, 1} < set(windows.states.ravel())
    for codes, states, length, region in zip(*windows):
        own = BASES.codes[BASES.offsets[region] : BASES.offsets[region + 1]]
        assert codes[:length].tobytes() in own.tobytes() and (codes[length:] == UNKNOWN).all()
        cpgs = np.flatnonzero((codes[:-1] == 1) & (codes[1:] == 2))
        assert len(cpgs) and np.flatnonzero(states != NO_CALL).tolist() == cpgs.tolist()
