"""The troubles of real studies, on one simulated set of references each. `benchmarks/troubles.py` has the grid."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

import methylume
from methylume import Sample
from methylume.simulation.clinic import Clinic, Troubles
from methylume.simulation.population import Population


def study_of(troubles, donors):
    rng = np.random.default_rng([11, donors])
    clinic = Clinic(rng, troubles)
    tumours, purity = zip(*(clinic.tumour(rng, 20_000) for _ in range(donors)))
    references = [Sample(reads, "tumour", f"t{donor}") for donor, reads in enumerate(tumours)]
    references += [Sample(clinic.normal(rng, 20_000), "normal", f"n{donor}") for donor in range(donors)]
    model = methylume.train(references, regions=clinic.regions)

    def found(truth, **how):
        return methylume.deconvolve([clinic.plasma(rng, value, 40_000, **how) for value in truth], model=model).summary

    return SimpleNamespace(clinic=clinic, references=references, purity=purity, model=model, found=found)


@pytest.fixture(scope="module")
def troubled():
    return study_of(replace(Troubles.all(), uneven_depth=False), 6)


@pytest.mark.parametrize("donors", [2, 6])
def test_all_troubles_together_leave_the_answer_right(troubled, donors):
    truth = np.repeat([0, 0.05, 0.3], [10, 5, 5])
    found = (troubled if donors == 6 else study_of(Troubles.all(), donors)).found(truth)
    assert ((found["lower"] <= truth) & (truth <= found["upper"])).mean() >= 0.85
    assert found["detected"][truth == 0].sum() <= 1
    assert found["detected"][truth > 0].all()
    assert (found["tumour_fraction"] / truth)[truth > 0].mean() == pytest.approx(1, abs=0.12)


def test_dna_of_the_organ_is_no_cancer_and_hides_none(troubled):
    assert not troubled.found([0] * 6, organ=0.15)["detected"].any()
    assert troubled.found([0.02] * 6, organ=0.15)["detected"].sum() >= 5


def test_purity_is_estimated_and_each_reference_is_held_out(troubled, tmp_path):
    references = troubled.model.references
    assert references["row"].tolist() == list(range(1, 13))
    assert references["purity"].tolist() == pytest.approx([*troubled.purity, *[0] * 6], abs=0.1)
    assert references["held_out_fraction"].tolist() == pytest.approx([*troubled.purity, *[0] * 6], abs=0.1)
    assert not references["looks_mislabelled"].any()
    troubled.model.save(tmp_path)
    assert (tmp_path / "references.tsv").read_text().startswith("row\tlabel\tpurity\theld_out_fraction")
    assert len((tmp_path / "markers.bed").read_text().splitlines()) == 201


def test_a_mislabelled_reference_is_named(troubled, caplog):
    swapped = [replace(sample, label="tumour") if sample.name == "n2" else sample for sample in troubled.references]
    model = methylume.train(swapped, regions=troubled.clinic.regions)
    assert model.references.query("looks_mislabelled")["row"].tolist() == [9]
    assert "Row 9 of the sheet does not look like its label" in caplog.text


def test_a_reference_and_a_thin_class_carry_a_doubt(troubled):
    tumour, normals = troubled.references[0], troubled.references[6:8]
    assert methylume.deconvolve(tumour.path, model=troubled.model).summary["status"][0] == "was_reference"
    thin = replace(tumour, path=tumour.path.take(np.arange(0, 20_000, 150)))
    model = methylume.train([thin, *normals], regions=troubled.clinic.regions)
    assert (
        "thin_reference"
        in methylume.deconvolve(troubled.references[9].path, model=model).run["samples"]["sample1"]["doubts"]
    )


@pytest.mark.parametrize("level", [0.53, 0.55])
def test_markers_that_all_differ_little_still_give_the_fraction(level):
    rng = np.random.default_rng(1)
    population = Population.draw(rng, 10, 40)
    rates = np.broadcast_to(np.array([[1 - level], [level]]), population.rates.shape)
    population = replace(population, rates=rates, covered=(15, 25))

    def sample(fraction, fragments):
        return population.fragments(rng, np.full(10, fraction), fragments)

    references = [
        Sample(sample(share, 8000), label, label, purity=1) for share, label in ((0, "normal"), (1, "tumour"))
    ]
    model = methylume.train(references, regions=population.regions)
    found = methylume.deconvolve([sample(0, 4000), sample(0.6, 4000)], model=model).summary
    assert not found["detected"][0] and found["lower"][1] < 0.6 < found["upper"][1]
    assert found["tumour_fraction"][1] == pytest.approx(0.6, abs=0.1)
