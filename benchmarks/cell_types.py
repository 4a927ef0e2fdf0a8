"""Many cell types, on real reads."""

import numpy as np
import pandas as pd
from harness import DATA, main, show

import methylume
from methylume import EstimateOptions, Reads, Sample
from methylume.simulation.mixtures import apportion, draw

ROADMAP = DATA / "roadmap"
ATLAS = ROADMAP / "Atlas.U25.l4.hg19.tsv"


def estimates(mixtures, labels, estimator, **scorer):
    found = methylume.deconvolve(mixtures, options=EstimateOptions(estimator), **scorer).fractions
    table = found.pivot(index="sample", columns="cell_type").loc[found["sample"].unique()]
    return {column: table[column][list(labels)].to_numpy() for column in ("fraction", "lower", "upper", "status")}


def mixed(rng, pools, shares, fragments):
    numbers = apportion(shares, fragments)
    reads = Reads.concatenate([draw(pool, number, rng) for pool, number in zip(pools, numbers)])
    reads.source.format = "memory"
    return reads, numbers / fragments


def compare(mixtures, labels, estimators, **scorer):
    reads, truth = [own for own, _ in mixtures], np.array([shares for _, shares in mixtures])
    found = {name: estimates(reads, labels, name, **scorer) for name in estimators}
    errors = {name: own["fraction"] - truth for name, own in found.items()} | {"equal shares": 1 / len(labels) - truth}
    table = pd.DataFrame(
        {name: {"MAE": np.abs(error).mean(), "MSE": (error**2).mean()} for name, error in errors.items()}
    ).T
    show(
        table.assign(
            **{"MAE / uxm": table["MAE"] / table["MAE"]["uxm"], "MSE / uxm": table["MSE"] / table["MSE"]["uxm"]}
        )
    )
    ours = found["mixture"]
    held = (ours["lower"] <= truth) & (truth <= ours["upper"])
    print(
        f"intervals hold {held.mean():.3f} of all, {held[truth > 0].mean():.3f} of types present; status ok: "
        f"{(ours['status'] == 'ok').mean():.2f}\n"
    )


def tissues(scratch, seed):
    """trained on half of one file a tissue; 50 mixtures of 5,000 fragments of the other halves"""
    rng = np.random.default_rng(seed)
    deepest = ["Liver_STL011", "Lung_STL002", "Pancreas_STL003", "Sigmoid_Colon_STL001"]
    for labels in (deepest, ["Liver_STL011", "Lung_STL001", "Pancreas_STL002", "Sigmoid_Colon_STL003"]):
        print(labels)
        training, pools = [], []
        for label in labels:
            reads = methylume.read(ROADMAP / f"{label}.pat.gz")
            half = rng.binomial(reads.count, 0.5)
            training.append(Sample(reads.with_counts(half), label, label))
            pools.append(reads.with_counts(reads.count - half))
        model = methylume.train(training, regions=ATLAS, seed=seed)
        mixtures = [mixed(rng, pools, rng.dirichlet(np.ones(4)), 5000) for _ in range(50)]
        compare(mixtures, labels, ["mixture", "uxm", "houseman", "per-type"], model=model)


def atlas(scratch, seed):
    """40 re-mixtures of each kind, of fragments of 31 cell types, with their atlas and no training"""
    rng, folder = np.random.default_rng(seed), DATA / "celltypes31"
    reads = methylume.read(folder / "mixture.epiread.gz")
    types = pd.read_csv(folder / "mixture.epiread.gz", sep="\t", header=None, index_col=3)[10][reads.names.to_pylist()]
    labels = sorted(set(types))
    pools = [reads.take((types == label).to_numpy()) for label in labels]
    sizes = np.array([len(pool) for pool in pools])

    def remix(shares):
        """As large as drawing without replacement allows."""
        return mixed(rng, pools, shares, int(min(sizes[shares > 0] / shares[shares > 0])) - 1)

    def few():
        shares, present = np.zeros(len(labels)), rng.choice(len(labels), rng.integers(2, 9), replace=False)
        shares[present] = rng.dirichlet(np.ones(len(present)))
        return shares

    kinds = {
        "Dirichlet shares of all types": [remix(rng.dirichlet(np.ones(len(labels)))) for _ in range(40)],
        "two to eight types": [remix(few()) for _ in range(40)],
        "the whole file": [(reads, sizes / sizes.sum())],
    }
    for name, mixtures in kinds.items():
        print(f"{name}: median {np.median([len(own) for own, _ in mixtures]):,.0f} fragments")
        compare(mixtures, labels, ["mixture", "uxm"], atlas=folder / "U_atlas.txt.gz")


def organs(scratch, seed):
    """each bulk tissue's largest epithelial, liver or pancreas type"""
    found = methylume.deconvolve(sorted(ROADMAP.glob("*.pat.gz")), atlas=ATLAS).fractions
    found = found[found["cell_type"].str.contains("-Ep|Liver-Hep|Pancreas-")]
    show(
        found.loc[
            found.groupby("sample")["fraction"].idxmax(),
            ["sample", "cell_type", "fraction", "lower", "upper", "status"],
        ]
    )


if __name__ == "__main__":
    main(tissues, atlas, organs)
