"""The standard replay, played by one rule: errors removed, the money promised, and the time."""

import time

import pandas as pd

import bayesacq as ba
from benchmarks.harness import CRITERIA, SPEND_ALL, paired

TABLES = ("breast cancer", "heart", "bupa", "saheart", "australian", "german")
# Random buying reads no fit, so it is spared one for each purchase.
BATCHES = {"batches of 20": 20, "one batch": 100, "random": 10_000}
VIEW_PRICE = 0.05
SETTINGS = {  # the price of a label, and the budget
    "standard": (0.2, 5),
    "labels at a quarter": (0.05, 5),
    "labels at four times": (0.8, 5),
    "three times the budget": (0.2, 15),
}


def rule(name):
    """Made when it is asked for, since `run` also serves a release that has no `plan`."""
    if name == "one step":
        return ba.RiskReduction(SPEND_ALL, plan=False)
    if name == "own stop":
        return ba.RiskReduction(1)
    return CRITERIA.get(name, CRITERIA["risk reduction"])


def errors(study, truth):
    return ba.simulate(study, truth, steps=0, progressbar=False)["errors"].iloc[0]


def tell(study, truth, purchases):
    for purchase in purchases:
        study.tell(purchase, truth.loc[list(purchase.rows), list(purchase.columns)])


def play_timed(study, truth, batch):
    """To the end. Gives each step's seconds, and whether it taught the model."""
    steps, purchases = [], study.ask_batch(batch)
    while purchases:
        teaches = purchases[0].rows[0] not in study.table.targets
        start = time.process_time()
        tell(study, truth, purchases)
        purchases = study.ask_batch(batch)
        steps.append((time.process_time() - start, teaches))
    return pd.DataFrame(steps, columns=["seconds", "teaches"])


def run(bench, table, setting, criterion, seed):
    known, (price, budget) = bench.load(table), SETTINGS[setting]
    study = ba.Study(
        known.replay(seed, label_price=price),
        criterion=rule(criterion),
        budget=budget / 10 if bench.quick else budget,
        random_seed=seed,
    )
    start = errors(study, known.truth)
    steps = play_timed(study, known.truth, BATCHES.get(criterion, 1))
    history, loss = study.history, getattr(study.criterion, "loss", 1)
    teaching = steps[steps["teaches"].astype(bool)]
    return {
        "start": start,
        "errors": errors(study, known.truth),
        "promised": history["gain"].sum() / loss,
        "stated": study.risk / loss,
        "spent": study.spent,
        "labels": (history["kind"] == "label").sum(),
        "steps": len(steps),
        "seconds": steps["seconds"].sum(),
        "teaching steps": len(teaching),
        "teaching seconds": teaching["seconds"].sum(),
    }


def batches(bench):
    tables = bench.available("breast cancer", "heart", "australian")
    criteria = ["risk reduction", *BATCHES]
    runs = bench.grid(
        run, table=tables, setting=["standard"], criterion=criteria, seed=bench.seed_range(20)
    )
    runs["removed"] = runs["start"] - runs["errors"]
    return {"Errors removed": paired(runs, "table", "criterion", "removed", "risk reduction")}
