"""MethylBERT's large sizes on a CPU, against torch and transformers."""

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from molecules import CPGS, GENOME, reads_of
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


@pytest.mark.parametrize(
    ("slope", "form"), [(1, linear.Int8Linear), (30, linear.FloatLinear), (-1e3, linear.FloatLinear)]
)
def test_rounding_is_used_only_as_far_as_it_leaves_the_probabilities(network, slope, form):
    scorer, windows = scoring.fastest(network, BASES, slope), drawn(32, 1)
    assert isinstance(scorer.layers[-1].mix, form)
    assert (slope * (scorer(windows) - network(windows))).abs().max() / 4 < 0.01


def test_a_classifier_scores_alike_on_any_number_of_threads(network):
    reads = reads_of([{cpg: cpg % 2} for cpg in CPGS[:40]])
    pieces, ones = Pieces.cut(reads, REGIONS, True)[0], np.ones(2, int)
    classifier = SequenceClassifier(network, BASES, pieces.sites, ones, np.zeros(2), np.ones(1), np.array([2]))
    one, two = (classifier.log_odds(pieces, Compute(device="cpu", threads=threads))[0] for threads in (1, 2))
    expected = network(MateWindows(pieces, BASES, network.cutting)[np.arange(40)]).numpy()
    assert one.tolist() == two.tolist() and 1e-4 < np.abs(one - expected).max() < 0.04


def test_trial_windows_lie_in_their_regions_and_have_a_call_at_each_cpg():
    windows = drawn(200, 0)
    assert set(windows.region) == {0, 1} and {0, 1} < set(windows.states.ravel())
    for codes, states, length, region in zip(*windows):
        own = BASES.codes[BASES.offsets[region] : BASES.offsets[region + 1]]
        assert codes[:length].tobytes() in own.tobytes() and (codes[length:] == UNKNOWN).all()
        cpgs = np.flatnonzero((codes[:-1] == 1) & (codes[1:] == 2))
        assert len(cpgs) and np.flatnonzero(states != NO_CALL).tolist() == cpgs.tolist()
