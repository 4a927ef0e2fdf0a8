"""How well single fragments are classified."""

from dataclasses import replace

import numpy as np
import pandas as pd
from harness import DATA, METHYLUME, main, show, timed
from scipy import optimize, special, stats

import methylume
from methylume import Reads, Sample
from methylume.formats.methylbert import read_references
from methylume.formats.table import Table
from methylume.genome.pieces import Pieces
from methylume.learning.metrics import auroc
from methylume.simulation.patterns import Scenario, parity, parity_log_odds
from methylume.simulation.population import Population

METHODS = ("compact", "epialleles", "cancerdetector")


def beta_binomial(training, tested, regions):
    """P(second class) under a beta-binomial fitted by maximum likelihood to each class in each region."""
    classes, pieces = [Pieces.cut(reads, regions)[0] for reads in training], Pieces.cut(tested, regions)[0]
    scores = np.zeros((len(pieces.region), 2))
    for region in np.unique(pieces.region):
        for label, own in enumerate(classes):
            k, n = own.methylated[own.region == region], own.cpgs[own.region == region]

            def cost(logs, k=k, n=n):
                a, b = np.exp(logs)
                return -(special.betaln(k + a, n - k + b) - special.betaln(a, b)).sum()

            a, b = np.exp(optimize.minimize(cost, [0, 0], bounds=[(-4, 5)] * 2).x)
            here = pieces.region == region
            scores[here, label] = stats.betabinom.logpmf(pieces.methylated[here], pieces.cpgs[here], a, b)
    return special.expit(pieces.per_fragment(scores) @ [-1, 1])


def trained(classes, regions, method, seed):
    return methylume.train(
        [Sample(reads, "ab"[n], "ab"[n]) for n, reads in enumerate(classes)],
        regions=regions,
        method=method,
        seed=seed,
    )


def compare(training, tests, regions, seed):
    """Each method's P(second class) for the test fragments, and the truth."""
    tested = Reads.concatenate(tests)
    found = {m: methylume.classify(tested, trained(training, regions, m, seed))["p_b"].to_numpy() for m in METHODS}
    truth = np.repeat([False, True], [len(reads) for reads in tests])[Pieces.cut(tested, regions)[1]]
    return pd.DataFrame(found | {"beta-binomial": beta_binomial(training, tested, regions), "truth": truth})


def scores(found):
    truth = found.pop("truth").to_numpy()
    return pd.DataFrame(
        {
            name: {
                "log loss": -np.log(np.where(truth, p, 1 - p).clip(1e-15)).mean(),
                "AUROC": auroc(p, truth),
                "accuracy": ((p > 0.5) == truth).mean(),
            }
            for name, p in found.items()
        }
    ).T


def lymphoma_classes(name):
    samples, regions = read_references(Table(DATA / "dlbcl" / name))
    return [sample.path for sample in sorted(samples, key=lambda sample: sample.label)], regions


def lymphoma(scratch, seed):
    """five repeats of five folds by fragment, on the training table"""
    classes, regions = lymphoma_classes("train_seq.csv")
    rng, repeats = np.random.default_rng(seed), []
    for _ in range(5):
        folds = [rng.permutation(len(reads)) % 5 for reads in classes]
        parts = [
            compare(
                *([reads.take((of == fold) == held) for reads, of in zip(classes, folds)] for held in (False, True)),
                regions,
                seed,
            )
            for fold in range(5)
        ]
        repeats += map(scores, parts)
    show(sum(repeats) / len(repeats))
    print(
        "training, whole command:",
        timed([*METHYLUME, "train", DATA / "dlbcl/train_seq.csv", "--out", scratch / "model"], 3),
    )


def lymphoma_test(scratch, seed):
    """the test table. Run this only when nothing is left to decide"""
    regions = methylume.read_regions(DATA / "dlbcl/dmrs.csv")
    training, own_regions = lymphoma_classes("train_seq.csv")
    found = compare(training, lymphoma_classes("test_seq.csv")[0], own_regions, 0)
    print(len(found), "fragments in", len(regions), "regions")
    show(scores(found))


def patterns(scratch, seed):
    """accuracy on simulated classes with equal mean methylation, 20 regions of 300 training fragments a class"""
    rng, rows = np.random.default_rng(seed), {}
    for scenario in (Scenario.which_cpgs, Scenario.which_together, parity):
        if scenario is parity:
            population = Population.draw(rng, 20)
            training, tests = ([parity(rng, population, label, size) for label in (0, 1)] for size in (6000, 10_000))
            log_odds = parity_log_odds(Reads.concatenate(tests))
        else:
            drawn = scenario(rng, 20)
            population = drawn.population
            training, tests = ([drawn.sample(rng, label, size) for label in (0, 1)] for size in (6000, 10_000))
            log_odds = drawn.log_likelihood(Reads.concatenate(tests)) @ [-1, 1]
        found = compare(training, tests, population.regions, seed).assign(optimum=special.expit(log_odds))
        rows[scenario.__name__] = scores(found)["accuracy"]
    show(pd.DataFrame(rows))


def protocol(scratch, seed):
    """classes with the same methylation, but other fragment lengths and depths: mean P(second class) in each"""
    rng = np.random.default_rng(seed)
    population, altered = Population.draw(rng, 50), rng.uniform(0, 1, 50)
    depths = rng.dirichlet(np.full(50, 0.7), 2)

    def sample(label, fragments):
        marker = np.sort(rng.choice(50, fragments, p=depths[label]))
        kind = (rng.random(fragments) < altered[marker]).astype(int)
        return replace(population, covered=[(2, 5), (8, 14)][label]).molecules(rng, marker, kind)

    found = compare(*([sample(label, 5000) for label in (0, 1)] for _ in range(2)), population.regions, seed)
    means = found.groupby("truth").mean().T
    show(means.assign(difference=means[True] - means[False]))


if __name__ == "__main__":
    main(lymphoma, patterns, protocol, by_name=[lymphoma_test])
