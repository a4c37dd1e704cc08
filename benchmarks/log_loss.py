"""The default's log loss beside its members', a random forest's and gradient boosting's."""

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier

import bayesacq as ba
from benchmarks.harness import beside_best, ratio

TUNING = (
    "breast cancer", "heart", "bupa", "australian", "monk-2", "parkinsons", "thyroid", "spam",
)  # fmt: skip
HELD_OUT = ("german", "pima", "wine", "mammographic", "tictactoe", "saheart")
MAX_TARGETS, MIN_TARGETS = 400, 70
AXES = {"labels": (20, 100, 400), "hidden": (0, 0.4, 0.8)}
MEMBERS = ["MarginalLogistic", "JointMixture", "GaussianProcess", "NoSignal"]


def split(known, labels, seed):
    """Shuffled rows, of which the first `labels` show two classes; None if there are too few."""
    if len(known.truth) < labels + MIN_TARGETS:
        return None
    rng = np.random.default_rng(seed)
    while True:
        rows = known.truth.iloc[rng.permutation(len(known.truth))[: labels + MAX_TARGETS]]
        if rows[known.label][:labels].nunique() > 1:
            return rows[[*known.features, known.label]]


def as_table(known, df, labels):
    hidden = df.assign(**{known.label: df[known.label].where(np.arange(len(df)) < labels)})
    return ba.Table(hidden, label=known.label, classes=sorted(known.truth[known.label].unique()))


def log_loss(p, codes):
    return -np.log(p[np.arange(len(p)), codes].clip(1e-4)).mean()


def peer_loss(peer, table, x, y, x_test, y_test):
    """A class that the labels lack gets the share of half a label."""
    seen = ~np.isnan(x).all(0)
    p = np.full((len(x_test), len(table.classes)), 0.5 / len(y))
    p[:, np.unique(y)] += peer.fit(x[:, seen], y).predict_proba(x_test[:, seen])
    return log_loss(p / p.sum(1, keepdims=True), y_test)


def arrays(table, df):
    x = np.column_stack([table.columns[name].values for name in table.features])
    return x, pd.Categorical(df[table.label], table.classes).codes


def with_cells_hidden(known, labels, hidden, seed):
    if (df := split(known, labels, seed)) is not None:
        lacks = np.random.default_rng(seed).random((len(df), len(known.features))) < hidden
        return df[known.features].mask(lacks).join(df[known.label])
    return None


def run(bench, table, labels, hidden, seed):
    known = bench.load(table)
    if (df := with_cells_hidden(known, labels, hidden, seed)) is None:
        return []
    fit = ba.Study(on := as_table(known, df, labels), inference=ba.Laplace(512), random_seed=0).fit
    x, y = arrays(on, df)
    fits = {"default": fit, **fit.members}
    losses = {name: log_loss(each.target_beliefs, y[labels:]) for name, each in fits.items()}
    peers = {
        "forest": RandomForestClassifier(random_state=seed),
        "boosting": HistGradientBoostingClassifier(random_state=seed),
    }
    data = x[:labels], y[:labels], x[labels:], y[labels:]
    return losses | {name: peer_loss(peer, on, *data) for name, peer in peers.items()}


def over_best_member(runs):
    seeds = runs.groupby("seed")[["default", *MEMBERS]].sum()
    return ratio(seeds["default"], seeds[seeds[MEMBERS].sum().idxmin()], 3)


def mean_losses(runs, by, sort=False):
    groups = runs.groupby(by, sort=sort)
    means = groups[runs.columns.drop(["set", "table", "labels", "hidden", "seed"])].mean().round(3)
    return means.assign(**{"default ÷ best member": groups.apply(over_best_member)})


def far_above(runs):
    """Of the settings, how many have the default 3% above their best member, and the worst."""
    cells = runs.groupby(["table", "hidden"])
    means = cells[["default", *MEMBERS]].mean()
    excess = means["default"] / means[MEMBERS].min(axis=1) - 1
    worst = over_best_member(cells.get_group(excess.idxmax()))
    return pd.Series({"cells": len(excess), "above": (excess > 0.03).sum(), "worst ratio": worst})


def by_table(bench):
    tables = bench.available(*TUNING, *HELD_OUT)
    axes = {name: values[1:2] for name, values in AXES.items()} if bench.quick else AXES
    runs = bench.grid(run, table=tables, **axes, seed=bench.seed_range(5))
    runs.insert(0, "set", np.where(runs["table"].isin(TUNING), "tuning", "held out"))
    counts = runs.groupby(["set", "labels"], sort=False).apply(far_above)
    peers = {"forest": "a random forest", "boosting": "gradient boosting"}
    seeds = runs.groupby("seed")[["default", *peers]].mean().rename(columns=peers)
    losses = beside_best(seeds, "default", peers.values(), 3, lower_is_better=True)
    return {
        "headline": f"Over {runs['table'].nunique()} tables, with and without gaps, the default "
        f"model's log loss is {losses}.",
        "By table": mean_losses(runs, ["set", "table"]),
        "By setting": mean_losses(runs, list(axes), sort=True),
        "Single settings more than 3% above their best member": counts,
    }
