"""The standard replay, played by one rule: errors removed, the money promised, and the time."""

import time

import pandas as pd

import bayesacq as ba
from benchmarks.harness import CRITERIA, SPEND_ALL, paired, ratios, with_together

TABLES = ("breast cancer", "heart", "bupa", "saheart", "australian", "german")
RIVALS = ("random", "risk reduction")
# Random buying reads no fit, so it is spared one for each purchase.
BATCHES = {"batches of 20": 20, "one batch": 100, "random": 10_000}
VIEW_PRICE = 0.05
SETTINGS = {  # the price of a label, and the budget
    "standard": (0.2, 5),
    "labels at a quarter": (0.05, 5),
    "labels at four times": (0.8, 5),
    "three times the budget": (0.2, 15),
}


def only_training_data(known, seed):
    """The standard replay with complete targets."""
    table = known.replay(seed)
    df = table.frame
    features = list(table.features)
    df.loc[table.targets, features] = known.truth.loc[table.targets, features]
    settings = {"views": table.views, "prices": table.prices, "classes": table.classes}
    return ba.Table(df, label=table.label, targets=table.targets, **settings)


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
    known, (price, budget) = bench.load(table), SETTINGS.get(setting, SETTINGS["standard"])
    on = known.replay(seed, label_price=price)
    study = ba.Study(
        only_training_data(known, seed) if setting == "training" else on,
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


def report(runs):
    runs = runs.assign(removed=runs["start"] - runs["errors"])
    random, ours = (runs[runs["criterion"] == name].set_index(["table", "seed"]) for name in RIVALS)
    ours = with_together(ours.assign(random=random["removed"]).reset_index())
    means = ours.groupby("table", sort=False)[["start", "promised", "removed", "random"]].mean()
    columns = {
        "promised ÷ removed": ("promised", "removed"),
        "risk stated ÷ errors": ("stated", "errors"),
        "removed ÷ random's": ("removed", "random"),
    }
    honesty = means[["promised", "removed"]].round(2).join(ratios(ours, "table", columns))
    left = paired(runs, "table", "criterion", "errors", "risk reduction")
    left.insert(0, "no purchase", means["start"].round(1))
    return {"Errors left": left, "Honest money": honesty}


def training_only(bench):
    tables, seeds = bench.available(*TABLES), bench.seed_range(20)
    return report(bench.grid(run, table=tables, setting=["training"], criterion=RIVALS, seed=seeds))


def batches(bench):
    tables = bench.available("breast cancer", "heart", "australian")
    criteria = ["risk reduction", *BATCHES]
    runs = bench.grid(
        run, table=tables, setting=["standard"], criterion=criteria, seed=bench.seed_range(20)
    )
    runs["removed"] = runs["start"] - runs["errors"]
    return {"Errors removed": paired(runs, "table", "criterion", "removed", "risk reduction")}
