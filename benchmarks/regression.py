"""Labels that are numbers: the standard replay, and scikit-activeml's regression strategies."""

import warnings

import numpy as np
import pandas as pd

import bayesacq as ba
from benchmarks.harness import SPEND_ALL, interval, paired, play_to_the_end, ratios, with_together
from benchmarks.tables import OUTCOMES

TABLES = ("diabetes", *OUTCOMES)
LABELS = 20


def replay_of(bench, table, seed, **settings):
    """The table, its truth, and a loss that is `SPEND_ALL` for an error of one deviation."""
    known = bench.load(table)
    if len(known.truth) < 296:
        settings |= {"for_sale": 90, "targets": len(known.truth) - 106}
    on = known.replay(seed, outcome=OUTCOMES.get(table, "continuous"), **settings)
    return on, known.truth, ba.RiskReduction(SPEND_ALL / known.truth[known.label].var())


def run(bench, table, seed):
    on, truth, criterion = replay_of(bench, table, seed)
    budget = 0.3 if bench.quick else 5
    study = ba.Study(on, criterion=criterion, random_seed=seed, budget=budget)
    ours = ba.simulate(study, truth, progressbar=False)
    random = play_to_the_end(on, truth, ba.Random(), seed, budget=budget, judge=criterion)
    predicted, labels = study.predict().loc[on.targets], truth.loc[on.targets, on.label]
    removed = [(h["loss"].iloc[0] - h["loss"].iloc[-1]) / SPEND_ALL for h in (ours, random)]
    return dict(zip(["removed", "by random"], removed)) | {
        "promised": ours["gain"].sum() / SPEND_ALL,
        "held by 90%": labels.between(predicted["low"], predicted["high"]).mean(),
    }


def replay(bench):
    runs = bench.grid(run, table=bench.available(*TABLES), seed=bench.seed_range(10))
    runs = with_together(runs)
    groups = runs.groupby("table", sort=False)
    means = groups[["removed", "by random", "held by 90%"]].mean().round(2)
    columns = {
        "removed ÷ random's": ("removed", "by random"),
        "promised ÷ removed": ("promised", "removed"),
    }
    lead = groups.apply(lambda group: interval(group["removed"] - group["by random"]))
    frame = means.join(ratios(runs, "table", columns)).assign(lead=lead)
    return {"Squared error removed, in variances of the label": frame}


def peer_errors(on, truth, count, seed):
    """Each strategy on Bayesian ridge regression; the committee is a bag of ten."""
    from skactiveml import pool as strategies
    from skactiveml.regressor import SklearnNormalRegressor, SklearnRegressor
    from sklearn.ensemble import BaggingRegressor
    from sklearn.linear_model import BayesianRidge

    x = pd.get_dummies(on.frame[list(on.features)]).astype(float)
    x, y = (
        ((x - x.mean()) / x.std().clip(lower=1e-9)).to_numpy(),
        truth.loc[on.ids, on.label].to_numpy(float),
    )
    pool, ridge = ~on.is_target, SklearnNormalRegressor(BayesianRidge(), random_state=seed)
    bag = SklearnRegressor(BaggingRegressor(BayesianRidge(), random_state=seed), random_state=seed)
    rng = np.random.default_rng(seed)
    for name in ("GreedySamplingTarget", "QueryByCommittee", "ExpectedModelVarianceReduction"):
        strategy, known = (
            getattr(strategies, name)(random_state=seed),
            on.frame[on.label].to_numpy(copy=True)[pool],
        )
        for _ in range(count):
            open_rows = np.flatnonzero(np.isnan(known))
            some = (
                {"candidates": rng.choice(open_rows, 10, replace=False)} if name[0] == "E" else {}
            )
            [at] = strategy.query(x[pool], known, bag if name[0] == "Q" else ridge, **some)
            known[at] = y[pool][at]
        yield name, ((ridge.fit(x[pool], known).predict(x[~pool]) - y[~pool]) ** 2).sum()


def run_labels(bench, table, seed):
    on, truth, criterion = replay_of(bench, table, seed, hidden=0)
    count, variance = 1 if bench.quick else LABELS, truth[on.label].var()
    ours = play_to_the_end(on, truth, criterion, seed, budget=0.2 * count)["loss"].iloc[-1]
    with warnings.catch_warnings(action="ignore"):
        errors = {name: e / variance for name, e in peer_errors(on, truth, count, seed)}
    return [{"strategy": n, "loss": e} for n, e in ({"ours": ours / SPEND_ALL} | errors).items()]


def labels_only(bench):
    runs = bench.grid(run_labels, table=bench.available(*TABLES), seed=bench.seed_range(10))
    return {"Squared error left": paired(runs, "table", "strategy", "loss", "ours")}
