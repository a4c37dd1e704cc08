"""Large tables: the fit and a ranking of everything, once the model is compiled."""

import numpy as np
import pandas as pd

import bayesacq as ba
from bayesacq.criteria.reweighting import SampleSizes
from bayesacq.criteria.target_risk import MAX_TARGETS
from bayesacq.data.candidates import list_candidates
from benchmarks.speed import in_new_process, timed
from benchmarks.tables import synthetic


def large_study(rows, views, width):
    known = synthetic(rows, views, width)
    df, rng = known.truth, np.random.default_rng(0)
    for columns in known.views.values():
        df.loc[rng.random(rows) < 0.3, columns] = np.nan
    df["y"] = df["y"].where(df.index < 500)
    prices = {"y": 0.2} | dict.fromkeys(known.views, 0.05)
    return ba.Study(ba.Table(df, label="y", views=known.views, prices=prices), random_seed=0)


def measure(rows, views, width):
    large_study(600, views, width).rank()
    study = large_study(rows, views, width)
    result = {"seconds": timed(study.rank), "candidates": len(study.rank())}

    labels = list_candidates(study.table, ["label"])[0]
    scoring = timed(study.criterion.score, study.fit, labels, np.random.default_rng(0))
    draws = len(SampleSizes.screening(len(study.fit.posterior), len(labels)).draws)
    likelihood, targets = np.ones((5000, draws), "f4"), np.ones((draws, MAX_TARGETS), "f4")
    out = likelihood @ targets
    block = min(timed(np.matmul, likelihood, targets, out=out) for _ in range(5))
    return result | {"label scoring ÷ bare product": scoring / (block * 2 * len(labels) / 5000)}


def scale(bench):
    shapes = (
        [(2000, 8, 5)]
        if bench.quick
        else [(10_000, 8, 5), (100_000, 8, 5), (10_000, 20, 1), (100_000, 20, 1)]
    )
    rows = {}
    for shape in shapes:
        result, memory = in_new_process(measure, *shape)
        rows["{:,} rows, {} views of {}".format(*shape)] = result | {"GB": memory}
    return {"Scale": pd.DataFrame(rows).T.round(1).astype({"candidates": int}).rename_axis("table")}
