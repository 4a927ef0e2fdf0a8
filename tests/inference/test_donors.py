import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from methylume.inference import donors
from methylume.inference.summary import Summary


@given(st.integers(0, 999))
def test_some_cells_of_the_table_are_those_of_the_whole(seed):
    rng = np.random.default_rng(seed)
    total = rng.integers(1, 300, 9)
    summary = Summary.of_counts(np.arange(9), rng.binomial(total, rng.random(9) ** 4), total)
    table, anything = summary.tables()
    means, spread = rng.integers(table.shape[1], size=(9, 5)), rng.integers(table.shape[2], size=9)
    found = summary.table_at(means, spread)
    assert found[0] == pytest.approx(table[np.arange(9)[:, None], means, spread[:, None]], rel=1e-4)
    assert found[1] == pytest.approx(anything)


def test_the_spread_of_donors_and_their_mean_are_recovered():
    rng, depth = np.random.default_rng(0), np.full(400, 2000)
    shares = 0.02 * rng.lognormal(-(0.5**2) / 2, 0.5, (8, 400))
    learned = donors.learn(
        [Summary.of_counts(np.arange(400), rng.binomial(depth, row), depth) for row in shares], np.full(400, 0.05)
    )
    assert learned.share.mean() == pytest.approx(0.02, rel=0.05)
    assert learned.variance.mean() == pytest.approx(shares.var(), rel=0.25)
