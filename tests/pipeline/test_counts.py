"""Site tables, matrices and atlases as samples, references and controls, in any mix with reads."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import methylume
from methylume import EstimateOptions, MethylumeError, Sample
from methylume.formats.matrix import write_matrix
from methylume.genome.pieces import Pieces
from methylume.genome.profiles import call_counts
from methylume.simulation.body import CANCERS, Body

TYPES = ["B", "neutrophil", "monocyte", "liver"]


def matrix(path, regions, samples):
    counts = np.array([call_counts(Pieces.cut(reads, regions)[0], len(regions)) for reads in samples.values()])
    write_matrix(path, regions, list(samples), counts[:, 0], counts[:, 1])
    return path


@pytest.fixture(scope="module")
def counted(cohort, tmp_path_factory):
    """The cohort's references as a matrix, a model of that, and plasmas of 0 and 20% tumour."""
    folder, rng, regions = tmp_path_factory.mktemp("counted"), np.random.default_rng(1), cohort.population.regions
    references = {f"{one.label}-{number}": one.path for number, one in enumerate(cohort.references)}
    path = matrix(folder / "references.tsv", regions, references)
    methylume.train(path, folder / "model")
    return path, folder / "model", [cohort.population.sample(rng, share, 20_000) for share in (0, 0.2)]


def assert_found(summary):
    assert summary["detected"].tolist() == [False, True] and set(summary["status"]) == {"ok"}
    assert summary["tumour_fraction"].tolist() == pytest.approx([0, 0.2], abs=0.05)
    assert summary["lower"][1] < 0.2 < summary["upper"][1]


def test_reads_and_counts_serve_each_others_models(cohort, counted, tmp_path):
    _, of_counts, reads = counted
    tables = [tmp_path / f"{number}.cov" for number in range(2)]
    for sample, table in zip(reads, tables):
        methylume.pileup(sample, table)
    both = matrix(tmp_path / "plasma.tsv", cohort.population.regions, dict(zip("01", reads)))
    for model in (cohort.model, of_counts):
        of_reads, of_tables, of_matrix = (
            methylume.deconvolve(one, model=model).summary for one in (reads, tables, both)
        )
        assert_found(of_reads)
        assert_found(of_tables)
        pd.testing.assert_frame_equal(of_tables, of_matrix)
        assert of_tables["fragments"].isna().all()
    assert of_reads["detection_limit"][0] < of_tables["detection_limit"][0]


def test_references_and_controls_may_be_of_both_kinds(cohort, counted):
    path, _, reads = counted
    tumours = [Sample(path, "tumour", column=f"tumour-{number}") for number in range(3)]
    model = methylume.train(tumours + cohort.references[6:9])
    assert_found(methylume.deconvolve(reads, model=model).summary)
    controls = [Sample(path, column=f"normal-{number}") for number in (9, 10, 11)]
    assert_found(methylume.deconvolve(reads, model=model, controls=controls).summary)


def test_a_column_that_was_a_reference_is_known(counted):
    path, model, _ = counted
    assert methylume.deconvolve([Sample(path, column="Tumour-1")], model=model).summary["status"][0] == "was_reference"
    with pytest.raises(MethylumeError, match="'uxm' needs reads"):
        methylume.deconvolve(path, model=model, options=EstimateOptions("uxm"))
    with pytest.raises(MethylumeError, match="from reads alone"):
        methylume.train(path, method="hmm")


def test_benchmark_mixes_held_out_counts(counted, tmp_path):
    references = [
        Sample(counted[0], name.split("-")[0], column=name) for name in ("tumour-0", "tumour-1", "normal-6", "normal-7")
    ]
    summary = methylume.benchmark(references, tmp_path).summary.set_index("method")
    assert list(summary.index) == ["epialleles", "houseman", "celfie", "metdecode"]
    assert summary["fraction_error"].max() < 0.15 and summary.loc["epialleles", "interval_coverage"] >= 0.85


@pytest.fixture
def arrays(tmp_path):
    """An atlas of 80 probes, a sample of 50% B, 30% neutrophil and 20% liver, and a manifest."""
    rng = np.random.default_rng(2)
    levels = np.where(np.arange(80)[:, None] % 4 == np.arange(4), 0.1, 0.9) + rng.uniform(-0.05, 0.05, (80, 4))
    probes = pd.Index([f"cg{number:08}" for number in range(80)], name="ID_REF")
    pd.DataFrame(levels, probes, TYPES).to_csv(tmp_path / "atlas.csv")
    pd.DataFrame({"P1": levels @ [0.5, 0.3, 0, 0.2]}, probes).to_csv(tmp_path / "sample.csv")
    pd.DataFrame({"CHR": 1, "MAPINFO": 1001 + 500 * np.arange(80)}, probes).to_csv(tmp_path / "manifest.csv")
    return levels


@pytest.mark.parametrize("estimator", ["mixture", "houseman", "celfie", "metdecode"])
def test_each_estimator_of_counts_recovers_a_mixture_of_arrays(arrays, tmp_path, estimator):
    found = methylume.deconvolve(
        tmp_path / "sample.csv", atlas=tmp_path / "atlas.csv", options=EstimateOptions(estimator)
    )
    assert found.fractions["fraction"].tolist() == pytest.approx([0.5, 0.3, 0, 0.2], abs=0.01)
    assert found.summary["sample"].tolist() == ["P1"]


def test_probes_meet_places_through_a_manifest(arrays, tmp_path):
    methylated = np.round(100 * arrays @ [0.5, 0.3, 0, 0.2]).astype(int)
    lines = (f"chr1\t{1001 + 500 * row}\t{1001 + 500 * row}\t{n}\t{n}\t{100 - n}\n" for row, n in enumerate(methylated))
    (sample := tmp_path / "P1.cov").write_text("".join(lines))
    with pytest.raises(MethylumeError, match="--manifest"):
        methylume.deconvolve(sample, atlas=tmp_path / "atlas.csv")
    found = methylume.deconvolve(sample, atlas=tmp_path / "atlas.csv", manifest=tmp_path / "manifest.csv")
    assert found.fractions["fraction"].tolist() == pytest.approx([0.5, 0.3, 0, 0.2], abs=0.015)


def test_markers_are_chosen_among_probes(arrays, tmp_path):
    found = methylume.markers(tmp_path / "atlas.csv", tmp_path / "markers.bed", manifest=tmp_path / "manifest.csv")
    assert found.set_index("start")["target"].to_dict() == {1000 + 500 * row: TYPES[row % 4] for row in range(80)}


def test_merged_types_have_intervals_of_their_own(arrays, tmp_path, cli):
    (tmp_path / "groups.csv").write_text("Cell type,Group\nb,blood\nNeutrophil,Blood\nmonocyte,blood\n")
    given = [tmp_path / "sample.csv", "--atlas", tmp_path / "atlas.csv", "--out"]
    assert cli("deconvolve", *given, tmp_path / "merged", "--merge-types", tmp_path / "groups.csv").status == 0
    assert cli("deconvolve", *given, tmp_path / "apart").status == 0
    merged, apart = (pd.read_csv(tmp_path / name / "fractions.tsv", sep="\t") for name in ("merged", "apart"))
    assert merged["cell_type"].tolist() == ["blood", "liver"] and merged["fraction"][0] == pytest.approx(0.8, abs=0.01)
    assert apart["lower"][:3].sum() < merged["lower"][0] < 0.8 < merged["upper"][0] <= 1 < apart["upper"][:3].sum()


def test_on_an_atlas_liver_damage_is_not_liver_cancer(tmp_path):
    body = Body(rng := np.random.default_rng(3))
    body.atlas(rng, 40).to_csv(atlas := tmp_path / "atlas.l4.tsv", sep="\t", index=False)
    references = [Sample(body.sample(rng, 25_000, {}), "blood", f"b{donor}") for donor in range(3)]
    references += [
        Sample(body.tumour(rng, 25_000, name), name, f"{name} {n}") for name in list(CANCERS)[:2] for n in range(3)
    ]
    model = methylume.train(references, tmp_path / "model", atlas=atlas)
    published = pd.read_csv(atlas, sep="\t").query("target == 'hepatocyte'")
    assert set(model.markers.merge(published, on="start")["target_x"]) == {"hepatocyte"}
    plasmas = [
        body.sample(rng, 50_000, one) for one in ({"hepatocyte": 0.15}, {"hepatocyte": 0.5}, {"liver cancer": 0.1})
    ]
    found = methylume.deconvolve(plasmas, model=tmp_path / "model")
    assert found.summary["detected"].tolist() == [False, False, True] and found.summary["origin"][2] == "liver cancer"
    assert found.fractions.query("cell_type == 'hepatocyte'")["fraction"][:2].tolist() == pytest.approx(
        [0.15, 0.5], abs=0.06
    )


def test_the_doubt_about_the_organ_outlives_a_merge_of_types(cohort, tmp_path):
    model = replace(cohort.model, training=cohort.model.training | {"like_organ": ["tumour"]})
    plasmas = [cohort.population.sample(np.random.default_rng(1), share, 20_000) for share in (0, 0.2)]
    (groups := tmp_path / "groups.csv").write_text("Cell type,Group\ntumour,any cancer\n")
    found = methylume.deconvolve(plasmas, model=model, merge_types=groups).summary
    assert found["origin"][1] == "any cancer" and found["status"].tolist() == ["ok", "may_be_organ"]


def test_real_mixtures_of_arrays_are_recovered(data):
    found = methylume.deconvolve(
        data / "arrays/examples.csv.gz", atlas=data / "arrays/reference_atlas.csv.gz"
    ).fractions
    assert found.query("fraction > 0.01")["fraction"].tolist() == pytest.approx(
        [0.9, 0.1, 0.6, 0.3, 0.1, 0.5, 0.25, 0.25], abs=0.01
    )
