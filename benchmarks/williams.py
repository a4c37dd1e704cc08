"""Table 1 of Williams, Liao and Carin, at its sizes and kinds of purchase."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

import bayesacq as ba
from benchmarks.harness import interval, play, ratio
from benchmarks.tables import Known

# The paper gives no prices. Ours follow one rule, which no criterion has a say in: filling every
# gap costs this share of the errors that it saves, on trials that are used for nothing else.
COST_OF_ALL, PILOT_SEEDS = 0.5, range(1000, 1020)


class Setting(NamedTuple):
    build: Callable  # of the bench and a seed: the table, and its offer at a unit price
    kinds: tuple[str, ...]  # the last is the cheapest way to fill every gap
    labelled: int
    unlabelled: int
    hidden: float
    batch: int
    margin: float  # the paper's lead in AUC
    trials: int

    def replay(self, known, seed, **changes):
        sizes = {"labelled": self.labelled, "for_sale": 0, "targets": self.unlabelled}
        return known.replay(seed, **sizes | {"hidden": self.hidden} | changes)


def synthetic(bench, seed):
    """A label costs five cells, a guess at it half of that, and a deployment's set-up ten."""
    rng = np.random.default_rng(seed)
    y = rng.integers(2, size=200)
    x = rng.multivariate_normal(np.zeros(3), 0.7 * np.eye(3) + 0.3, 200)
    truth = pd.DataFrame(x + np.outer(y - 0.5, [1.6, 1.0, -0.4])).add_prefix("x")
    views = {f"sensor {column}": [column] for column in truth}

    def offer(unit):
        return {
            "prices": {"y": 5 * unit} | dict.fromkeys([*truth, *views], unit),
            "setup_prices": dict.fromkeys(views, 10 * unit),
            "annotators": {"guess": ba.Annotator(2.5 * unit, 0.2)},
        }

    return Known(truth.assign(y=y), "y", views), offer


def landmine(bench, seed):
    """Two sensors of three features, in the foliated fields. A third of the objects are mines."""
    known = bench.load("landmine")
    views = {"moments": known.views["moments"][:3], "correlation": known.views["correlation"]}
    by_class = known.truth[known.truth["field"] <= 15].groupby("mine")
    truth = pd.concat(
        rows.sample(n, random_state=seed) for n, (_, rows) in zip((166, 83), by_class)
    )
    return Known(truth, "mine", views), lambda unit: {"prices": dict.fromkeys(views, unit)}


def digits(bench, seed):
    """Four sensors with 41 features between them, to tell 0-4 from 5-9. Flights cost alike."""
    known, widths = bench.load("digits"), {"fou": 17, "kar": 9, "zer": 9, "mor": 6}
    views = {view: known.views[view][:width] for view, width in widths.items()}
    truth = known.truth.assign(digit=(known.truth["digit"] >= 5) * 1)

    def offer(unit):
        return {"prices": dict.fromkeys(views, 0), "setup_prices": dict.fromkeys(views, unit)}

    return Known(truth, "digit", views), offer


SETTINGS = {
    "synthetic": Setting(
        synthetic, ("label", "row", "deployment", "cell"), 20, 180, 0.43, 10, 0.103, 20
    ),
    "landmine": Setting(landmine, ("view",), 25, 224, 0.36, 1, 0.060, 40),
    "digits": Setting(digits, ("deployment",), 36, 677, 0.48, 1, 0.145, 40),
}


def at_start(known, on, seed, **settings):
    return play(on, known.truth, ba.Random(), seed, steps=0, **settings).iloc[0]


def pilot(bench, table, seed):
    """The errors that filling every gap saves, and the number of unit prices that it takes."""
    setting = SETTINGS[table]
    known, offer = setting.build(bench, seed)
    on = setting.replay(known, seed, **offer(1))
    before = at_start(known, on, seed, kinds=setting.kinds)
    after = at_start(known, setting.replay(known, seed, hidden=0), seed)
    offered = ba.Study(on, criterion=ba.Random(), kinds=setting.kinds).rank()
    units = offered.loc[offered["kind"] == setting.kinds[-1], "price"].sum()
    return {"saved": before["errors"] - after["errors"], "units": units}


def run(bench, table, unit, seed):
    setting = SETTINGS[table]
    (known, offer), kinds = setting.build(bench, seed), setting.kinds
    on, steps = setting.replay(known, seed, **offer(unit)), 2 if bench.quick else None
    criterion = ba.RiskReduction()
    active = play(on, known.truth, criterion, seed, kinds=kinds, batch=setting.batch, steps=steps)
    count = len(active) - 1
    random = play(on, known.truth, ba.Random(), seed, kinds=kinds, batch=max(count, 1), steps=count)
    return {
        "purchases": count,
        "start": active["auc"].iloc[0],
        "random": random["auc"].iloc[-1],
        "ours": active["auc"].iloc[-1],
        "every feature": at_start(known, setting.replay(known, seed, hidden=0), seed)["auc"],
        "spent, random": random["spent"].iloc[-1],
        "spent, ours": active["spent"].iloc[-1],
        "errors, random": random["errors"].iloc[-1],
        "errors, ours": active["errors"].iloc[-1],
    }


def by_information(bench, table, unit, trial):
    """As many purchases, by a criterion that cares for every row's probability, as AUC does."""
    setting, criterion, (seed, count) = SETTINGS[table], ba.PredictiveInformation(), trial
    known, offer = setting.build(bench, seed)
    on = setting.replay(known, seed, **offer(unit))
    played = play(on, known.truth, criterion, seed, kinds=setting.kinds, steps=count)
    return {"information": played["auc"].iloc[-1]}


def unit_price(bench, table):
    seeds = PILOT_SEEDS[:2] if bench.quick else PILOT_SEEDS
    totals = bench.grid(pilot, table=[table], seed=seeds)[["saved", "units"]].sum()
    return float(f"{COST_OF_ALL * totals['saved'] / totals['units']:.2g}")


def trials(bench, table):
    """Where purchases are of one kind, and so of one price, information gets as many."""
    fixed, setting = {"table": [table], "unit": [unit_price(bench, table)]}, SETTINGS[table]
    runs = bench.grid(run, **fixed, seed=bench.seed_range(setting.trials))
    if len(setting.kinds) > 1:
        return runs.assign(information=np.nan)
    points = runs[["seed", "purchases"]].to_numpy().tolist()
    return runs.assign(information=bench.grid(by_information, **fixed, trial=points)["information"])


def leads(runs, column):
    if runs[column].isna().any():
        return "", ""
    lead = runs[column] - runs["random"]
    return interval(lead, 3), ratio(lead, runs["every feature"] - runs["random"])


def table_one(bench):
    runs = pd.concat(trials(bench, table) for table in bench.available(*SETTINGS))
    groups = runs.groupby("table", sort=False)
    auc = groups[["start", "random", "ours", "every feature"]].mean().round(3)
    auc.insert(0, "trials", groups.size())
    lead = pd.DataFrame({"the paper's": [SETTINGS[t].margin for t in auc.index]}, auc.index)
    for column in ("ours", "information"):
        lead[[column, f"{column}, as a share"]] = [leads(own, column) for _, own in groups]
    money = groups[["purchases", *runs.filter(regex="^(spent|errors)")]].mean().round(1)
    money.insert(0, "unit price", groups["unit"].first())
    return {"AUC": auc, "Lead in AUC over random": lead, "Money and errors": money}
