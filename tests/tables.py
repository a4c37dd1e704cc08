"""Small tables for the tests, and the answers to their purchases."""

import numpy as np
import pandas as pd

import bayesacq as ba

VIEWS = {"a": ["a1", "a2"], "b": ["b1", "b2"]}
PRICES = {"y": 0.2, "a": 0.05, "b": 0.05}


def known(rows=80, seed=0, classes=2, strength=1.5):
    rng = np.random.default_rng(seed)
    x = 0.7 * rng.normal(size=(rows, 1)) + rng.normal(size=(rows, 4))
    directions = np.array([[0, 0, 0, 0], [1, -0.5, 1, 0.5], [-1, 1, 0, 1]])[:classes]
    y = (strength * x @ directions.T + rng.gumbel(size=(rows, classes))).argmax(1)
    truth = pd.DataFrame(x, [f"r{i}" for i in range(rows)], ["a1", "a2", "b1", "b2"])
    return truth.assign(y=np.array(["no", "yes", "maybe"])[y])


def measured(outcome="continuous", rows=80, seed=0, noise=0.5):
    """The features of `known`, with a label that is a number or a grade."""
    truth, rng = known(rows, seed), np.random.default_rng(seed + 1)
    eta = truth.iloc[:, :4] @ [0.4, -0.2, 0.4, 0.2]
    y = eta + noise * rng.normal(size=rows)
    labels = {
        "continuous": 50 + 10 * y,
        "positive": np.exp(y / 2),
        "count": rng.poisson(np.exp(1 + y / 2)),
        "ordinal": np.digitize(y, [-0.7, 0, 0.7]),
    }
    return truth.assign(y=1.0 * labels[outcome])


def numeric_table(outcome="continuous", labelled=20, **settings):
    return table(hide(measured(outcome), labelled), outcome=outcome, **settings)


def hide(truth, labelled=14, hidden=0.35, seed=0):
    rng = np.random.default_rng(seed)
    df = truth.copy()
    for columns in VIEWS.values():
        df.loc[rng.random(len(df)) < hidden, columns] = np.nan
    df.loc[df.index[labelled:], "y"] = None
    return df


def table(df=None, **settings):
    df = hide(known()) if df is None else df
    return ba.Table(df, **{"label": "y", "views": VIEWS, "prices": PRICES, **settings})


def study(on=None, **settings):
    """Under the linear model, unless `classifier=None` asks for the default."""
    usual = {"classifier": ba.MarginalLogistic(), "criterion": ba.RiskReduction(10)}
    settings = {**usual, "random_seed": 0, **settings}
    return ba.Study(table() if on is None else on, **settings)


def answer(purchase, truth):
    return truth.loc[list(purchase.rows), list(purchase.columns)]


def gains(of):
    """A study's ranking, indexed so that two can be compared."""
    ranking = of.rank()
    return ranking.set_index(ranking["purchase"].map(lambda p: (p.kind, p.item, p.rows)).to_numpy())
