"""Forecasts against what studies then save."""

import time

import numpy as np
import pandas as pd

import bayesacq as ba
from benchmarks.harness import ratio
from benchmarks.regression import replay_of

TABLES = ("heart", "australian", "saheart", "german", "concrete", "jura")
NUMBERS = ("concrete", "jura")
BUDGET = 3


def study_of(bench, table, seed):
    """The standard replay. A mistake costs 1, as does an error of one deviation."""
    parts = {"budget": 0.3 if bench.quick else BUDGET, "random_seed": seed}
    if table in NUMBERS:
        on, truth, _ = replay_of(bench, table, seed)
        return ba.Study(on, criterion=ba.RiskReduction(1 / truth[on.label].var()), **parts), truth
    known = bench.load(table)
    return ba.Study(known.replay(seed), **parts), known.truth


def run(bench, table, seed):
    study, truth = study_of(bench, table, seed)
    times = [time.process_time()]
    forecast = ba.forecast(study, futures=2 if bench.quick else 16, progressbar=False)
    times.append(time.process_time())
    history = ba.simulate(study, truth, progressbar=False)
    times.append(time.process_time())
    end, saved = forecast.curve.iloc[-1], history["loss"].iloc[0] - history["loss"].iloc[-1]
    reached = history.iloc[history["spent"].searchsorted(forecast.curve.index + 1e-9) - 1]
    totals = pd.Series((reached["spent"] + reached["loss"]).to_numpy(), forecast.curve.index)
    return {
        "forecast": end["saving"],
        "saved": saved,
        "in 80%": end["low"] <= saved <= end["high"],
        "at best_budget": totals[forecast.best_budget],
        "seconds to forecast": times[1] - times[0],
        "seconds to simulate": times[2] - times[1],
        "totals": totals.loc[np.linspace(0, totals.index[-1], 41)].to_numpy(),
    }


def summarise(group):
    """Over the seeds of one or more tables, each of which has its own best fixed budget."""
    at_best_fixed = []
    for _, runs in group.groupby("table"):
        totals = pd.DataFrame(list(runs["totals"]), runs.index)
        at_best_fixed.append(totals[totals.mean().idxmin()])
    seeds = group.assign(fixed=pd.concat(at_best_fixed)).groupby("seed").mean(numeric_only=True)
    return {name: f"{seeds[name].mean():.2f}" for name in ("forecast", "saved", "in 80%")} | {
        "time ÷ simulate's": ratio(seeds["seconds to forecast"], seeds["seconds to simulate"], 1),
        "forecast ÷ saved": ratio(seeds["forecast"], seeds["saved"]),
        "total ÷ best fixed": ratio(seeds["at best_budget"], seeds["fixed"]),
    }


def real_tables(bench):
    runs = bench.grid(run, table=bench.available(*TABLES), seed=bench.seed_range(5))
    groups = [*runs.groupby("table", sort=False), ("together", runs)]
    frame = pd.DataFrame({name: summarise(own) for name, own in groups})
    return {"Forecasts": frame.T.rename_axis("table")}
