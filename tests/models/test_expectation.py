import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from molecules import reads_of

from methylume.genome import contigs
from methylume.genome.evidence import ErrorRates
from methylume.genome.pieces import Pieces
from methylume.genome.regions import Regions
from methylume.learning.classifier import LabelledSample, TrainingSet
from methylume.models.epialleles import components, expectation

REGIONS = Regions(pd.DataFrame({"chrom": "chr1", "start": [0, 6, 12, 600], "end": [6, 12, 600, 700]}))
SHORT = st.dictionaries(st.sampled_from(range(0, 18, 2)), st.integers(0, 1), min_size=1)
LONG = st.integers(0, 1).map(lambda call: dict.fromkeys(range(12, 600, 2), call))


@given(st.lists(st.lists(SHORT | LONG, min_size=1, max_size=12), min_size=2, max_size=4), st.integers(0, 99))
def test_the_sums_are_those_of_each_pieces_own_posterior(samples, seed):
    rng = np.random.default_rng(seed)
    cut = [
        Pieces.cut(reads_of([dict(sorted(row.items())) for row in rows]), REGIONS)[0].distinct()[0] for rows in samples
    ]
    training = TrainingSet([LabelledSample(pieces, n % 2, str(n)) for n, pieces in enumerate(cut)], 4, 2)
    pooled = expectation.pool(training, discounts := rng.uniform(0.1, 1, (len(cut), 4)))
    chances = components.with_errors(rng.random((len(pooled.sites), 8)) ** 3, ErrorRates())
    shares = rng.dirichlet(np.ones(8), (4, 2))
    molecules, calls = np.zeros(shares.shape), np.zeros(chances.shape)
    for number, pieces in enumerate(cut):
        for piece, region in enumerate(pieces.region):
            span = slice(*pieces.offsets[piece : piece + 2])
            cells = np.searchsorted(pooled.sites, contigs.pack(region, pieces.positions[span])), pieces.calls[span]
            logs = np.log(shares[region, number % 2]) + np.log(chances[cells]).sum(axis=0)
            posterior = pieces.weight[piece] * np.exp(logs - np.logaddexp.reduce(logs))
            molecules[region, number % 2] += discounts[number, region] * posterior
            calls[cells] += posterior
    found = expectation.expect(chances, shares, pooled)
    assert found[0] == pytest.approx(molecules, abs=1e-5) and found[1] == pytest.approx(calls, abs=1e-5)


@given(st.sets(st.tuples(st.integers(0, 2), st.sampled_from(range(0, 18, 2)))), st.lists(SHORT, min_size=1))
def test_a_call_finds_its_own_site_or_its_regions_row_for_the_unseen(known, rows):
    pieces, known = Pieces.cut(reads_of([dict(sorted(row.items())) for row in rows]), REGIONS)[0], sorted(known)
    sites = np.array([(region << 32) + position for region, position in known], np.int64)
    calls = zip(np.repeat(pieces.region, pieces.cpgs).tolist(), pieces.positions.tolist())
    expected = [known.index(call) if call in known else len(known) + call[0] for call in calls]
    assert components.find_rows(sites, pieces.region, pieces.offsets, pieces.positions).tolist() == expected
