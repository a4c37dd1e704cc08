"""Table 1 of Williams, Liao and Carin, at its sizes and kinds of purchase."""

from functools import partial

import numpy as np
import pandas as pd

import bayesacq as ba
from benchmarks.harness import interval, play
from benchmarks.tables import Known


def synthetic(bench, seed, bulk_rate=False):
    """At a bulk rate a deployment's rows are cheaper than cells.

    Whole rows are then not for sale, since they would get that rate without the set-up price.
    """
    rng = np.random.default_rng(seed)
    y = rng.integers(2, size=200)
    x = rng.multivariate_normal(np.zeros(3), 0.7 * np.eye(3) + 0.3, 200)
    truth = pd.DataFrame(x + np.outer(y - 0.5, [1.6, 1.0, -0.4])).add_prefix("x")
    views = {f"sensor {column}": [column] for column in truth}
    kinds = ("label", "cell", "deployment") if bulk_rate else ("label", "cell", "row", "deployment")
    per_row = 0.01 if bulk_rate else 0.1
    offer = {
        "prices": {"y": 0.5} | dict.fromkeys(truth, 0.1) | dict.fromkeys(views, per_row),
        "setup_prices": dict.fromkeys(views, 1),
        "annotators": {"guess": ba.Annotator(0.25, 0.2)},
    }
    return Known(truth.assign(y=y), "y", views), kinds, offer


def landmine(bench, seed):
    """Two sensors of three features, in the foliated fields. A third of the objects are mines."""
    known = bench.load("landmine")
    views = {"moments": known.views["moments"][:3], "correlation": known.views["correlation"]}
    by_class = known.truth[known.truth["field"] <= 15].groupby("mine")
    truth = pd.concat(
        rows.sample(n, random_state=seed) for n, (_, rows) in zip((166, 83), by_class)
    )
    return Known(truth, "mine", views), ("view",), {"prices": dict.fromkeys(views, 0.05)}


def digits(bench, seed):
    """Four sensors with 41 features between them, to tell 0-4 from 5-9."""
    known, widths = bench.load("digits"), {"fou": 17, "kar": 9, "zer": 9, "mor": 6}
    views = {view: known.views[view][:width] for view, width in widths.items()}
    truth = known.truth.assign(digit=(known.truth["digit"] >= 5) * 1)
    offer = {"prices": dict.fromkeys(views, 0.01), "setup_prices": dict.fromkeys(views, 3)}
    return Known(truth, "digit", views), ("deployment",), offer


# The builder; labelled rows, unlabelled rows, share of views missing; purchases asked at a time.
SETTINGS = {
    "synthetic": (synthetic, 20, 180, 0.43, 10),
    "synthetic, bulk rate": (partial(synthetic, bulk_rate=True), 20, 180, 0.43, 1),
    "landmine": (landmine, 25, 224, 0.36, 1),
    "digits": (digits, 36, 677, 0.48, 1),
}


def run(bench, table, seed):
    build, labelled, unlabelled, hidden, batch = SETTINGS[table]
    known, kinds, offer = build(bench, seed)
    sizes = {"labelled": labelled, "for_sale": 0, "targets": unlabelled}
    on = known.replay(seed, hidden=hidden, **sizes, **offer)
    steps = 2 if bench.quick else None
    active = play(on, known.truth, ba.RiskReduction(), seed, kinds=kinds, batch=batch, steps=steps)
    count = len(active) - 1
    random = play(on, known.truth, ba.Random(), seed, kinds=kinds, batch=max(count, 1), steps=count)
    complete = play(known.replay(seed, hidden=0, **sizes), known.truth, ba.Random(), seed, budget=0)
    return {
        "purchases": count,
        "start": active["auc"].iloc[0],
        "random": random["auc"].iloc[-1],
        "ours": active["auc"].iloc[-1],
        "every feature bought": complete["auc"].iloc[0],
        "spent, random": random["spent"].iloc[-1],
        "spent, ours": active["spent"].iloc[-1],
        "errors, random": random["errors"].iloc[-1],
        "errors, ours": active["errors"].iloc[-1],
    }


def table_one(bench):
    runs = bench.grid(run, table=bench.available(*SETTINGS), seed=bench.seed_range(20))
    groups = runs.drop(columns="seed").groupby("table", sort=False)
    auc = groups[["start", "random", "ours", "every feature bought"]].mean().round(3)
    money = groups.mean().drop(columns=auc.columns).round(1)
    auc["ours − random"] = groups.apply(lambda g: interval(g["ours"] - g["random"], 3))
    return {"AUC": auc, "Money and errors": money}
