"""Errors left, against scikit-activeml's strategies on its own classifier."""

import warnings

import numpy as np
import pandas as pd
from skactiveml.classifier import SklearnClassifier
from skactiveml.pool import GreedyBALD, MonteCarloEER, UncertaintySampling
from sklearn.ensemble import BaggingClassifier
from sklearn.linear_model import LogisticRegression

import bayesacq as ba
from benchmarks.harness import CRITERIA, paired, play_to_the_end

LABELS, LABEL_PRICE = 20, 0.2
EER_CANDIDATES = 10  # a step; all of them would take hours


def peer_classifier(seed, bags=0):
    model = LogisticRegression()
    model = BaggingClassifier(model, bags, random_state=seed) if bags else model
    return SklearnClassifier(model, classes=[0, 1], random_state=seed)


def peer_arrays(table):
    """Standardised and mean-imputed features, labels with NaN, and the rows it may use."""
    frame = table.frame
    x = pd.get_dummies(frame[list(table.features)]).astype(float)
    for name in frame[list(table.features)].select_dtypes("category"):
        x.loc[frame[name].isna(), x.columns.str.startswith(f"{name}_")] = np.nan
    x = ((x - x.mean()) / x.std().clip(lower=1e-9)).fillna(0).to_numpy()
    y = frame[table.label].cat.codes.replace(-1, np.nan).to_numpy(float, copy=True)
    return x, y, ~table.ids.isin(table.targets)


def peer_errors(strategy, table, truth, count, seed):
    x, y, pool = peer_arrays(table)
    truth = pd.Categorical(truth.loc[table.ids, table.label], table.classes).codes
    rng, known = np.random.default_rng(seed), y[pool]
    for _ in range(count):
        if strategy == "uncertainty":
            [at] = UncertaintySampling(random_state=seed).query(
                x[pool], known, peer_classifier(seed)
            )
        elif strategy == "BALD":
            [at] = GreedyBALD(random_state=seed).query(x[pool], known, peer_classifier(seed, 10))
        else:
            candidates = rng.choice(np.flatnonzero(np.isnan(known)), EER_CANDIDATES, replace=False)
            [at] = MonteCarloEER(random_state=seed).query(
                x[pool], known, peer_classifier(seed), candidates=candidates, X_eval=x[~pool]
            )
        known[at] = truth[pool][at]
    return (peer_classifier(seed).fit(x[pool], known).predict(x[~pool]) != truth[~pool]).sum()


def with_outliers(table, seed):
    """A twentieth of the rows for sale get wild numbers."""
    rng, df = np.random.default_rng(seed), table.frame
    rows = rng.choice(
        table.prices[table.label].index, round(0.05 * len(table.prices[table.label])), replace=False
    )
    numbers = df[list(table.features)].select_dtypes(float)
    wild = rng.normal(numbers.mean(), 6 * numbers.std(), (len(rows), numbers.shape[1]))
    df.loc[rows, numbers.columns] = wild
    settings = {"views": table.views, "prices": table.prices, "classes": table.classes}
    return ba.Table(df, label=table.label, targets=table.targets, **settings)


def run(bench, setting, table, seed):
    known, count = bench.load(table), 2 if bench.quick else LABELS
    on = known.replay(seed, hidden=0.5 if setting == "gaps" else 0)
    on = with_outliers(on, seed) if setting == "outliers" else on
    errors = {}
    for name, criterion in {"ours": "risk reduction", "ours, random": "random"}.items():
        budget = count * LABEL_PRICE
        history = play_to_the_end(on, known.truth, CRITERIA[criterion], seed, budget=budget)
        errors[name] = history["errors"].iloc[-1]
    with warnings.catch_warnings(action="ignore"):
        for strategy in ("uncertainty", "BALD", "EER"):
            errors[strategy] = peer_errors(strategy, on, known.truth, count, seed)
    return [{"strategy": name, "errors": value} for name, value in errors.items()]


def quality(bench):
    tables = bench.available("breast cancer", "heart", "australian", "saheart")
    runs = bench.grid(
        run, setting=["labels only", "gaps", "outliers"], table=tables, seed=bench.seed_range(20)
    )
    return {"Errors left": paired(runs, ["setting", "table"], "strategy", "errors", "ours")}
