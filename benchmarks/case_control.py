"""Predictions for new rows after a view was measured in cases and controls, on real tables."""

import numpy as np
import pandas as pd

import bayesacq as ba
from benchmarks.harness import interval, ratio

EACH, MOST_ROWS = 75, 1000  # cases, and controls, that are measured; rows in the study
TUNED_ON = ("wilms", "wilms without local", "landmine", "pima", "german", "saheart", "spam")
HELD_OUT = ("thyroid", "wisconsin", "australian", "mammographic")


def most_telling(truth, views):
    """The view with the column whose ranks are most correlated with being a case."""
    ranks = truth.select_dtypes(["number", "bool"]).rank()
    best = ranks.drop(columns="case").corrwith(ranks["case"]).abs().idxmax()
    return next(columns for columns in views.values() if best in columns)


def run(bench, table, seed):
    name, _, left_out = table.partition(" without ")
    known, rng = bench.load(name), np.random.default_rng(seed)
    views = {view: columns for view, columns in known.views.items() if view != left_out}
    truth = known.truth[[*known.features, known.label]].sample(frac=1, random_state=rng)
    labels = truth.pop(known.label)
    truth["case"] = labels != labels.mode()[0]
    count = 300 if bench.quick else min(MOST_ROWS, len(truth) * 2 // 3)
    studied, new = truth[:count], truth[count:][:3000]
    in_design = (studied.groupby("case").cumcount() < EACH).to_numpy()
    designs = {
        "case-control": (in_design, True),
        "random": (rng.permutation(in_design), True),
        "two steps": (in_design, False),
    }
    rows = []
    for design, (measured, joint) in designs.items():
        df = studied.copy()
        for column in most_telling(truth, views):
            df[column] = df[column].where(measured)
        on = ba.Table(df, label="case", views=views)
        p = ba.Study(on, mixture=ba.Mixture(joint=joint), random_seed=seed).predict(new).iloc[:, -1]
        loss = -np.log(p.where(new["case"], 1 - p)).mean()
        rows.append({"design": design, "rate": p.mean(), "truth": new["case"].mean(), "loss": loss})
    return rows


def real_tables(bench):
    tables = [name for name in TUNED_ON + HELD_OUT if bench.available(name.split()[0])]
    runs = bench.grid(run, table=tables[: 1 if bench.quick else None], seed=bench.seed_range(10))

    def summarise(group):
        wide = group.pivot(index="seed", columns="design")
        loss, miss = wide["loss"], 100 * (wide["rate"] - wide["truth"])
        return pd.Series(
            {
                "cases": f"{group['truth'].mean():.1%}",
                "predicted − true rate, in points": interval(miss["case-control"]),
                "the same, after random": interval(miss["random"]),
                "the same, in two steps": interval(miss["two steps"]),
                "log loss ÷ random's": ratio(loss["case-control"], loss["random"]),
                "in two steps ÷ random's": ratio(loss["two steps"], loss["random"]),
            }
        )

    if runs.empty:
        return {}
    frame = runs.groupby("table", sort=False).apply(summarise)
    parts = {"Tuning tables": TUNED_ON, "Tables held out": HELD_OUT}
    return {title: frame[frame.index.isin(names)] for title, names in parts.items()}
