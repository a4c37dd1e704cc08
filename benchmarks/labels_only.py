"""Labels alone for sale, by the protocol of Lu, Li and Lin, beside their margin sampling."""

import numpy as np
import pandas as pd

import bayesacq as ba
from benchmarks.harness import beside_best, interval, with_together
from benchmarks.tables import LABEL_TABLES

FIRST_LABELS = 20
POPULATION = 1e7  # so that every label is worth buying
BATCH_SHARE = 0.06  # of the labels so far; the accuracy stands still between batches


def published_margin(bench, table, seed):
    published = pd.read_csv(bench.folder("labels") / "published_margin_svm.csv")
    return published.set_index(["table", "seed"])["aubc"].get((table.split()[-1], seed))


def run(bench, table, seed):
    known, margin = bench.load(table), published_margin(bench, table, seed)
    if margin is None:  # a few seeds were not published
        return []
    order = np.arange(len(known.truth))
    np.random.default_rng(seed).shuffle(order)
    train, test = np.split(order, [int(0.6 * len(order))])
    np.random.default_rng(seed).shuffle(train)
    pool, test = known.truth.iloc[train], known.truth.iloc[test]
    df = pool.assign(y=pool["y"].where(np.arange(len(pool)) < FIRST_LABELS))
    classes = sorted(known.truth["y"].unique())
    on = ba.Table(df, label="y", prices={"y": 1}, classes=classes, targets=[])
    study = ba.Study(on, criterion=ba.RiskReduction(1, POPULATION), random_seed=seed)

    def accuracy():
        return (study.predict(test).idxmax(axis=1) == test["y"]).mean()

    curve = [accuracy()]
    while len(ranking := study.rank()):
        size = int(BATCH_SHARE * (FIRST_LABELS + len(curve)))
        batch = ranking["row"].head(size)
        study.enter({(row, "y"): pool.loc[row, "y"] for row in batch})
        curve += [curve[-1]] * (len(batch) - 1) + [accuracy()]
    return {"ours": np.trapezoid(curve[1:]) / len(curve[1:]), "margin": margin}


def against_margin_sampling(bench):
    if bench.quick or not bench.data:
        return {}
    runs = with_together(
        bench.grid(run, table=LABEL_TABLES, seed=bench.seed_range(10)), "all eight"
    )
    groups = runs.assign(lead=runs["ours"] - runs["margin"]).groupby("table", sort=False)
    means = groups[["ours", "margin"]].mean().round(3)
    peer = "margin sampling with an SVM"
    seeds = groups.get_group("all eight").rename(columns={"margin": peer})[["ours", peer]]
    leads = groups["lead"].mean().drop("all eight")
    return {
        "AUBC": means.assign(lead=groups["lead"].apply(interval, 3)),
        "headline": f"With labels alone for sale, the mean accuracy along the learning curve on "
        f"{len(leads)} tables is {beside_best(seeds, 'ours', [peer], 3)}. The median table's lead "
        f"is {leads.median():.3f}.",
    }
