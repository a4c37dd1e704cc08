"""The study's own stop, beside the best fixed one in hindsight and two rules that ignore prices.

Those are the best that Pullar-Strecker and others (2021) found: stabilising predictions (Bloodgood
and Vijay-Shanker, 2009) and classification change (Zhu and others, 2008).
"""

import numpy as np
import pandas as pd

import bayesacq as ba
from benchmarks.harness import beside_best, interval, ratios
from benchmarks.honest_money import HELD_OUT, TUNING

TABLES = (*TUNING[1:5], *HELD_OUT[1:5])
FOR_SALE = {"labels": 0, "labels and views": 0.5}  # to the share of views that is hidden
PRICES = (10, 1, 0.1)  # times the standard ones
BATCH, KAPPA, MODELS = 10, 0.99, 3  # as those authors set the rules
RULES = ("stabilising predictions", "classification change")
FURTHER = 1.25  # times the last own stop's spend, which hindsight gets to see at least
SHARES = (0.5, 0.75, 1.25, 1.5, 2)  # of the own stop's spend, to see whether it is early or late


def kappa(one, other):
    """Cohen's, for two classes. Predictions that are all alike agree in full."""
    chance = one.mean() * other.mean() + (1 - one.mean()) * (1 - other.mean())
    return 1.0 if chance == 1 else ((one == other).mean() - chance) / (1 - chance)


def rules_that_stop(decisions):
    """From the targets' decisions after each batch so far."""
    agreement = [kappa(*decisions[at - 1 : at + 1]) for at in range(1, len(decisions))]
    is_stable = len(agreement) >= MODELS - 1 and np.mean(agreement[1 - MODELS :]) >= KAPPA
    return [rule for rule, stops in zip(RULES, (is_stable, agreement[-1:] == [1])) if stops]


def run(bench, table, sale, seed):
    """One path serves all prices, since a common factor on them leaves the order as it is.

    The study buys until it stops at the highest prices, goes on at the next, and so on.
    """
    known = bench.load(table)
    study = ba.Study(known.replay(seed, hidden=FOR_SALE[sale]), random_seed=seed)
    truth = (known.truth.loc[study.table.targets, known.label] == study.table.classes[1]).to_numpy()
    path, decisions, stops = [], [], {}

    def note():
        decided = study.decide().loc[study.table.targets, "decision"] == study.table.classes[1]
        if len(path) % BATCH == 0:
            decisions.append(decided.to_numpy())
            for rule in rules_that_stop(decisions):
                stops.setdefault(rule, len(path))
        path.append((study.spent, (decided.to_numpy() != truth).sum()))

    def buy():
        if (bench.quick and len(path) > 2) or (purchase := study.ask()) is None:
            return False
        study.tell(purchase, known.truth.loc[list(purchase.rows), list(purchase.columns)])
        note()
        return True

    note()
    undecided = []
    for prices in PRICES:
        study = study.variant(criterion=ba.RiskReduction(1 / prices))
        while buy():
            pass
        stops[str(prices)] = len(path) - 1
        undecided.append("undecided" in (study.stop_reason or ""))
    far = FURTHER * study.spent + 2
    study = study.variant(criterion=ba.RiskReduction(1e6), budget=1e3)
    while (study.spent < far or not set(RULES) <= set(stops)) and buy():
        pass
    return {
        "path": path,
        "stops": dict.fromkeys(RULES, len(path) - 1) | stops,
        "undecided": undecided,
    }


def total_at(path, spend):
    """Price plus loss, after what the spend covers."""
    return path[np.searchsorted(path[:, 0], spend + 1e-9) - 1].sum(-1)


def totals(runs, prices):
    """Price plus loss for one table's runs. The best fixed stop is one spend for all its seeds."""
    paths = [np.array(path) * [prices, 1] for path in runs["path"]]
    spends = np.linspace(0, max(path[-1, 0] for path in paths), 400)
    fixed = np.array([total_at(path, spends) for path in paths])
    others_best = (fixed.sum(0) - fixed).argmin(1)
    at = {
        name: [path[stops[key]] for path, stops in zip(paths, runs["stops"])]
        for name, key in {"ours": str(prices), **dict(zip(RULES, RULES))}.items()
    }
    return runs[["table", "seed"]].assign(
        prices=f"× {prices}",
        spent=np.array(at["ours"])[:, 0],
        **{name: np.sum(points, 1) for name, points in at.items()},
        **{"best fixed": fixed[:, fixed.mean(0).argmin()], "nothing": fixed[:, 0]},
        **{"best on other seeds": fixed[np.arange(len(fixed)), others_best]},
        undecided=[each[PRICES.index(prices)] for each in runs["undecided"]],
    )


def summary(runs):
    by_table = runs.groupby("table", sort=False)
    runs = pd.concat([totals(own, prices) for prices in PRICES for _, own in by_table])
    sets = np.where(runs["table"].isin(TUNING), "tuning", "held out")
    groups = runs["prices"], runs["table"], sets, "all"
    runs = pd.concat([runs.assign(over=group) for group in groups])
    means = runs.groupby("over", sort=False)[["spent", "ours", "nothing", "undecided"]].mean()
    quotients = {
        f"ours ÷ {name}": ("ours", name) for name in ("best fixed", "best on other seeds", *RULES)
    }
    return means.round(2).join(ratios(runs, "over", quotients))


def sooner_or_later(runs):
    """What a stop at another share of the same run's spend adds to its price plus loss."""
    added = []
    for prices in PRICES:
        for run in runs.itertuples():
            path = np.array(run.path) * [prices, 1]
            own = path[run.stops[str(prices)]]
            more = {f"{s:.0%}": total_at(path, s * own[0]) - own.sum() for s in SHARES}
            added += [{"over": over, "seed": run.seed, **more} for over in (f"× {prices}", "all")]
    seeds = pd.DataFrame(added).groupby(["over", "seed"]).mean()
    return seeds.groupby("over").agg(interval)


def headline(runs):
    """At the standard prices, over all tables and both kinds of sale."""
    parts = (totals(own, 1) for _, own in runs.groupby(["sale", "table"]))
    seeds = pd.concat(parts).groupby("seed").mean(numeric_only=True)
    rules = {name: f"the rule of {name}" for name in RULES}
    found = beside_best(
        seeds.rename(columns=rules), "ours", rules.values(), 1, lower_is_better=True
    )
    return (
        "When a study stops by itself at the standard prices, money spent plus errors left comes "
        f"to {found}. Buying nothing gives {seeds['nothing'].mean():.1f}, and the best fixed "
        f"spend, picked in hindsight, {seeds['best fixed'].mean():.1f}."
    )


def stopping(bench):
    tables, seeds = bench.available(*TABLES), bench.seed_range(10)
    runs = bench.grid(run, table=tables, sale=list(FOR_SALE), seed=seeds)
    return {
        f"Money spent plus errors left, with {sale} for sale": summary(own)
        for sale, own in runs.groupby("sale", sort=False)
    } | {
        "What another share of our spend would add": sooner_or_later(runs),
        "headline": headline(runs),
    }
