"""Table 1 of Williams, Liao and Carin, at its sizes and kinds of purchase."""

import numpy as np
import pandas as pd

import bayesacq as ba
from benchmarks.harness import interval, play
from benchmarks.tables import Known

# labelled rows, unlabelled rows, share of views missing
SIZES = {"synthetic": (20, 180, 0.43), "landmine": (25, 224, 0.36), "digits": (36, 677, 0.48)}


def setting(bench, name, seed):
    """The complete rows, the kinds for sale, and the prices. A mistake has a loss of 1."""
    rng = np.random.default_rng(seed)
    if name == "synthetic":
        y = rng.integers(2, size=200)
        x = rng.multivariate_normal(np.zeros(3), 0.7 * np.eye(3) + 0.3, 200)
        truth = pd.DataFrame(x + np.outer(y - 0.5, [1.6, 1.0, -0.4])).add_prefix("x")
        known = Known(truth.assign(y=y), "y", {column: [column] for column in truth})
        extra = {
            "annotators": {"guess": ba.Annotator(0.25, 0.2)},
            "setup_prices": dict.fromkeys(truth, 1),
        }
        return (
            known,
            ("label", "cell", "row", "deployment"),
            {"y": 0.5} | dict.fromkeys(truth, 0.1),
            extra,
        )
    known = bench.load(name)
    if name == "landmine":  # two sensors of three features; a third of the objects are mines
        views = {"moments": known.views["moments"][:3], "correlation": known.views["correlation"]}
        truth = known.truth[known.truth["field"] <= 15]
        truth = pd.concat(
            rows.sample(n, random_state=seed)
            for n, (_, rows) in zip((166, 83), truth.groupby("mine"))
        )
        return Known(truth, "mine", views), ("view",), dict.fromkeys(views, 0.05), {}
    widths = {"fou": 17, "kar": 9, "zer": 9, "mor": 6}
    views = {view: known.views[view][:width] for view, width in widths.items()}
    truth = known.truth.assign(digit=(known.truth["digit"] >= 5) * 1)
    return (
        Known(truth, "digit", views),
        ("deployment",),
        dict.fromkeys(views, 0.01),
        {"setup_prices": dict.fromkeys(views, 3)},
    )


def run(bench, table, seed):
    known, kinds, prices, extra = setting(bench, table, seed)
    labelled, unlabelled, hidden = SIZES[table]
    sizes = {"labelled": labelled, "for_sale": 0, "targets": unlabelled}
    on = known.replay(seed, hidden=hidden, prices=prices, **sizes, **extra)
    active = play(
        on, known.truth, ba.RiskReduction(), seed, kinds=kinds, steps=2 if bench.quick else None
    )
    count = len(active) - 1
    random = play(on, known.truth, ba.Random(), seed, kinds=kinds, batch=max(count, 1), steps=count)
    complete = play(known.replay(seed, hidden=0, **sizes), known.truth, ba.Random(), seed, budget=0)
    return {
        "purchases": count,
        "start": active["auc"].iloc[0],
        "active": active["auc"].iloc[-1],
        "random": random["auc"].iloc[-1],
        "all features": complete["auc"].iloc[0],
        "spent": active["spent"].iloc[-1],
        "spent at random": random["spent"].iloc[-1],
    }


def table_one(bench):
    runs = bench.grid(run, table=bench.available(*SIZES), seed=bench.seed_range(20))
    groups = runs.drop(columns="seed").groupby("table", sort=False)
    summary = groups.mean().round(3).round({"purchases": 1, "spent": 1, "spent at random": 1})
    summary["margin"] = groups.apply(lambda group: interval(group["active"] - group["random"], 3))
    return {"AUC": summary}
