import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from methylume.learning import binary_scores


def test_the_unet_papers_promoter_statistics_come_from_its_counts():
    truth, called = np.repeat([[True, True, False, False], [1.0, 0, 1, 0]], [42, 2, 14, 29], axis=1)
    found = binary_scores.scores(called, truth > 0, np.arange(87)).set_index("metric")["value"]
    assert found[["accuracy", "kappa", "balanced_accuracy", "auroc"]].tolist() == pytest.approx(
        [0.816, 0.631, 0.814, 0.814], abs=5e-4
    )
    assert found["chi_squared"] == pytest.approx(34.82, abs=0.005)
    assert found["chi_squared_p"] == pytest.approx(3.62e-9, rel=0.005)


@given(st.integers(0, 10_000), st.integers(1, 3))
def test_scores_equal_scikit_learns(seed, digits):
    rng = np.random.default_rng(seed)
    probability = rng.random(80).round(digits)
    truth, called = rng.random(80) < probability, probability >= 0.5
    found = binary_scores.scores(probability, truth, np.arange(80) // 10).set_index("metric")["value"]
    expected = {
        "auroc": metrics.roc_auc_score(truth, probability),
        "auprc": metrics.average_precision_score(truth, probability),
        "mcc": metrics.matthews_corrcoef(truth, called),
        "kappa": metrics.cohen_kappa_score(truth, called),
        "f1": metrics.f1_score(truth, called),
        "precision": metrics.precision_score(truth, called),
        "sensitivity": metrics.recall_score(truth, called),
        "specificity": metrics.recall_score(~truth, ~called),
    }
    assert found[list(expected)].to_dict() == pytest.approx(expected)


def test_copies_within_a_block_do_not_narrow_an_interval():
    rng = np.random.default_rng(0)
    probability = rng.random(40)
    given = probability, rng.random(40) < probability, np.arange(40)
    once, copied = (
        binary_scores.scores(*(np.repeat(values, times) for values in given)).set_index("metric").loc["auroc"]
        for times in (1, 20)
    )
    assert once["upper"] - once["lower"] > 0.2
    assert copied.tolist() == pytest.approx(once.tolist())
