"""Co-training against its released form and its peers."""

from itertools import product

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.preprocessing import scale
from sklearn.semi_supervised import LabelSpreading

import bayesacq as ba
from benchmarks.harness import beside_best, interval, seed_means
from benchmarks.released import FIRST_RELEASE, map_at
from benchmarks.tables import Known

TASKS = {
    "fou+kar, 0-4 : 5-9": (("fou", "kar"), range(5), range(5, 10)),
    "fou+kar, 3 5 : 8 9": (("fou", "kar"), (3, 5), (8, 9)),
    "zer+kar, 2 3 : 5 8": (("zer", "kar"), (2, 3), (5, 8)),
    "fou+zer, 1 3 5 7 : 0 2 4 8": (("fou", "zer"), (1, 3, 5, 7), (0, 2, 4, 8)),
    "fac+fou, 1 7 : 4 9": (("fac", "fou"), (1, 7), (4, 9)),
    "fou+pix, 2 4 6 : 3 5 7": (("fou", "pix"), (2, 4, 6), (3, 5, 7)),
    "zer+kar, even : odd": (("zer", "kar"), range(0, 10, 2), range(1, 10, 2)),
    "kar+mor, 1 2 3 : 4 5 7": (("kar", "mor"), (1, 2, 3), (4, 5, 7)),
}
# No default was chosen on these. Three have a rarer class.
HELD_OUT = {
    "fac+pix, 0 3 8 9 : 1 2 5 6": (("fac", "pix"), (0, 3, 8, 9), (1, 2, 5, 6)),
    "kar+pix, 5 9 : the rest": (("kar", "pix"), (5, 9), (0, 1, 2, 3, 4, 6, 7, 8)),
    "fac+zer, 2 7 : 0 1 3 4 8": (("fac", "zer"), (2, 7), (0, 1, 3, 4, 8)),
    "fou+mor, 4 : 1 5 6": (("fou", "mor"), (4,), (1, 5, 6)),
}
TASKS |= HELD_OUT
NARROW = ("breast cancer", "heart", "australian", "saheart", "wine", "german")
ROWS, LABELS, LACKING = 500, 16, (0, 0.5)


def digits_task(bench, views, ones, others):
    known = bench.load("digits")
    truth = known.truth[known.truth["digit"].isin([*ones, *others])]
    views = {view: known.views[view] for view in views}
    columns = [column for view in views.values() for column in view]
    return Known(
        truth[columns].astype(float).copy().assign(y=truth["digit"].isin(ones) * 1), "y", views
    )


def load(bench, task):
    return digits_task(bench, *TASKS[task]) if task in TASKS else bench.load(task)


def lacking_views(known, seed, rows=ROWS, labels=LABELS, lacking=0):
    """The arguments of a table in which this share of the rows lacks one view."""
    rng, rows = np.random.default_rng(seed), min(rows, len(known.truth))
    df = known.truth.sample(rows, random_state=seed)
    lacks = np.where(rng.random(rows) < lacking, rng.integers(len(known.views), size=rows), -1)
    for at, columns in enumerate(known.views.values()):
        df[columns] = df[columns].mask(pd.Series(lacks == at, df.index), axis=0)
    df[known.label] = df[known.label].where(np.arange(rows) < labels)
    classes = sorted(known.truth[known.label].unique())
    return {"df": df, "label": known.label, "views": known.views, "classes": classes}


def judge(known, predicted):
    """Of probabilities for the unlabelled rows."""
    truth = known.truth.loc[predicted.index, known.label]
    return {
        "error": (predicted.idxmax(axis=1) != truth).mean(),
        "log loss": log_loss(truth, predicted, labels=predicted.columns),
    }


def ours(bench, task, lacking, seed, model):
    models = {"CoTraining": ba.CoTraining(), "MarginalLogistic": ba.MarginalLogistic()}
    known = load(bench, task)
    table = ba.Table(**lacking_views(known, seed, lacking=lacking))
    predicted = ba.Study(table, models[model], random_seed=seed).predict()
    return judge(known, predicted.loc[table.targets])


def released(bench, seed):
    """All tasks at once, since starting the released package takes longer than a fit."""

    def predict(settings):
        table = ba.Table(**settings)
        return ba.Study(table, ba.CoTraining(), random_seed=0).predict().loc[table.targets]

    known, points = {task: load(bench, task) for task in TASKS}, list(product(TASKS, LACKING))
    tables = (lacking_views(known[task], seed, lacking=lacking) for task, lacking in points)
    return [
        {"task": task, "lacking": lacking, "model": "released"} | judge(known[task], predicted)
        for (task, lacking), predicted in zip(points, map_at(FIRST_RELEASE, predict, tables))
    ]


def peers(bench, task, lacking, seed):
    """Gaps are filled by means. mvlearn takes complete views only."""
    from mvlearn.semi_supervised import CTClassifier

    known = load(bench, task)
    df = lacking_views(known, seed, lacking=lacking)["df"]
    views = [np.nan_to_num(scale(df[columns])) for columns in known.views.values()]
    y, truth = df["y"].astype(float).to_numpy(), known.truth.loc[df.index, "y"].to_numpy()
    spreading = LabelSpreading("knn").fit(np.hstack(views), np.nan_to_num(y, nan=-1))
    predicted = {"LabelSpreading": spreading.transduction_}
    if not lacking:
        peer = CTClassifier(LogisticRegression(), LogisticRegression(), p=1, n=1, random_state=seed)
        predicted["mvlearn"] = peer.fit(views, y.copy()).predict(views)
    return [{"model": name, "error": (p != truth)[LABELS:].mean()} for name, p in predicted.items()]


def against_ours(runs, value="error"):
    """By task, the mean for `CoTraining` and each other model's excess over it."""

    def summarise(group):
        wide = group.pivot(index="seed", columns="model", values=value).dropna(axis=1)
        others = [name for name in group["model"].unique() if name in wide]
        own = wide["CoTraining"]
        excess = {name: interval(wide[name] - own, 3) for name in others}
        return pd.Series(excess | {"CoTraining": f"{own.mean():.3f}"})

    return pd.DataFrame({task: summarise(g) for task, g in runs.groupby("task", sort=False)}).T


def over_tasks(runs):
    """Means over tasks and seeds."""
    means = runs.groupby(["model", "lacking"], sort=False)[["error", "log loss"]].mean().unstack()
    means.columns = [f"{value}, {lacking:.0%} lacking" for value, lacking in means.columns]
    return means.round(3)


def headline(digits):
    """With complete views, where both peers run."""
    seeds = seed_means(digits[digits["lacking"] == 0], "model", "error")
    peers = seeds.columns.drop(["CoTraining", "released"])
    rates = beside_best(seeds, "CoTraining", peers, 3, lower_is_better=True)
    return (
        f"On {digits['task'].nunique()} digits tasks with two views and {LABELS} labels, "
        f"co-training's error rate is {rates}."
    )


def errors(bench):
    axes = {"lacking": LACKING, "seed": bench.seed_range(10)}
    models = ["CoTraining", "MarginalLogistic"]
    narrow = bench.grid(ours, task=bench.available(*NARROW), **axes, model=models)
    parts = {"Narrow views": narrow}
    if bench.data and not bench.quick:
        parts["Digits"] = pd.concat(
            [
                bench.grid(ours, task=TASKS, **axes, model=models[:1]),
                bench.grid(released, seed=axes["seed"]),
                bench.grid(peers, task=TASKS, **axes),
            ]
        )
    tables = {}
    for name, runs in parts.items():
        for lacking, group in runs.groupby("lacking"):
            tables[f"{name}, {lacking:.0%} lacking"] = against_ours(group).rename_axis("task")
        tables[f"{name}, over tasks"] = over_tasks(runs)
    if "Digits" in parts:
        tables["headline"] = headline(parts["Digits"])
    return tables
