"""The standard replay: errors removed, and whether the money promised is honest."""

import numpy as np
import pandas as pd

import bayesacq as ba
from benchmarks.harness import CRITERIA, SPEND_ALL, paired, play, play_to_the_end

TABLES = ("breast cancer", "heart", "bupa", "saheart", "australian", "german")
RIVALS = ("random", "risk reduction")
BATCHES = {"batches of 20": 20, "one batch": 100}


def only_training_data(known, seed):
    """The standard replay with complete targets."""
    table = known.replay(seed)
    df = table.frame
    features = list(table.features)
    df.loc[table.targets, features] = known.truth.loc[table.targets, features]
    settings = {"views": table.views, "prices": table.prices, "classes": table.classes}
    return ba.Table(df, label=table.label, targets=table.targets, **settings)


def run(bench, table, setting, criterion, seed):
    known = bench.load(table)
    on = known.replay(seed) if setting == "standard" else only_training_data(known, seed)
    budget = 0.5 if bench.quick else 5
    if criterion in BATCHES:
        history = play(
            on,
            known.truth,
            CRITERIA["risk reduction"],
            seed,
            budget=budget,
            batch=BATCHES[criterion],
        )
    else:
        history = play_to_the_end(on, known.truth, CRITERIA[criterion], seed, budget=budget)
    errors = history["errors"]
    return {
        "start": errors.iloc[0],
        "errors": errors.iloc[-1],
        "promised": history["gain"].sum() / SPEND_ALL,
        "stated": history["risk"].iloc[-1] / SPEND_ALL,
    }


def report(runs):
    ours = runs[runs["criterion"] == "risk reduction"].groupby("table", sort=False)
    ours = ours[["start", "errors", "promised", "stated"]].mean()
    removed = (runs["start"] - runs["errors"]).groupby([runs["table"], runs["criterion"]]).mean()
    ours["by random"] = removed.xs("random", level="criterion")
    ours.loc["together"] = ours.mean()
    ours["removed"] = ours["start"] - ours["errors"]
    honesty = pd.DataFrame(
        {
            "promised": ours["promised"],
            "removed": ours["removed"],
            "promised ÷ removed": ours["promised"] / ours["removed"],
            "risk stated ÷ errors": ours["stated"] / ours["errors"],
            "removed ÷ random's": ours["removed"] / ours["by random"].replace(0, np.nan),
        }
    )
    left = paired(runs, "table", "criterion", "errors", "risk reduction")
    left.insert(0, "no purchase", ours["start"].round(1))
    return {"Errors left": left, "Honest money": honesty.round(2)}


def standard(bench):
    tables = bench.available(*TABLES)
    seeds = bench.seed_range(20)
    return report(bench.grid(run, table=tables, setting=["standard"], criterion=RIVALS, seed=seeds))


def training_only(bench):
    tables, seeds = bench.available(*TABLES), bench.seed_range(20)
    return report(bench.grid(run, table=tables, setting=["training"], criterion=RIVALS, seed=seeds))


def batches(bench):
    tables, criteria = bench.available("breast cancer", "heart", "australian"), [*RIVALS, *BATCHES]
    runs = bench.grid(
        run, table=tables, setting=["standard"], criterion=criteria, seed=bench.seed_range(20)
    )
    runs["removed"] = runs["start"] - runs["errors"]
    return {"Errors removed": paired(runs, "table", "criterion", "removed", "risk reduction")}
