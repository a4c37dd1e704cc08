"""Made-up tables with groups, places and censored labels."""

import numpy as np
import pandas as pd

import bayesacq as ba

VIEWS = {"chart": ["age", "sex", "stage"], "lab": ["dose", "ward"]}
OUTCOMES = {"two classes": "classes", "three classes": "classes"}


def cohort(kind="two classes", rows=120, seed=0):
    """`site` and `years` are in no view."""
    rng = np.random.default_rng(seed)
    site = rng.integers(6, size=rows)
    df = pd.DataFrame(
        {
            "age": rng.normal(60, 10, rows).round(),
            "sex": rng.choice(["f", "m"], rows),
            "stage": rng.integers(1, 4, rows),
            "dose": rng.lognormal(0, 0.6, rows),
            "ward": rng.choice(["a", "b", "c"], rows),
            "site": np.array(list("ABCDEF"))[site],
            "years": rng.lognormal(0, 1, rows),
        }
    )
    eta = 0.05 * (df["age"] - 60) + np.log(df["dose"]) + np.linspace(-1.5, 1.5, 6)[site]
    grades = np.digitize(eta + rng.logistic(size=rows), [-1, 1])
    labels = {
        "two classes": eta + rng.logistic(size=rows) > 0,
        "three classes": grades,
        "ordinal": grades,
        "continuous": 100 + 10 * eta + rng.normal(0, 5, rows),
        "positive": np.exp(eta / 2 + rng.normal(0, 0.3, rows)),
        "count": rng.poisson(df["years"] * np.exp(eta / 2)),
    }
    return df.assign(y=1.0 * labels[kind])


def cohort_table(kind="two classes", labelled=60, gaps=0.0, rows=120, **settings):
    df, rng = cohort(kind, rows), np.random.default_rng(1)
    df.loc[labelled:, "y"] = np.nan
    for name in ("age", "sex", "dose", "ward"):
        df.loc[rng.random(rows) < gaps, name] = np.nan
    usual = {"views": VIEWS, "prices": {"y": 1, "lab": 0.1}, "outcome": OUTCOMES.get(kind, kind)}
    return ba.Table(df, label="y", **usual | settings)


def followed(rows=150, seed=0, noise="normal", longest=3000):
    """Days to a death, whose log falls by 0.5 with `x` and rises by 0.3 with `z`."""
    rng = np.random.default_rng(seed)
    x, z = rng.normal(size=(2, rows))
    errors = 0.7 * rng.normal(size=rows) if noise == "normal" else -rng.gumbel(size=rows)
    days, seen = np.exp(7 - 0.5 * x + 0.3 * z + errors), rng.uniform(0.1, 1, rows) * longest
    recorded = {"days": np.minimum(days, seen).round(1) + 0.1, "dead": 1 * (days < seen)}
    return pd.DataFrame({"x": x, "z": z, **recorded}), days


def survival_table(df=None, labelled=60, power=None, **settings):
    df = followed()[0] if df is None else df
    df = df.assign(days=df["days"][:labelled], z=df["z"].mask(df.index % 5 == 4))
    usual = {"outcome": ba.Survival(event="dead", power=power), "prices": {"days": 1, "z": 0.1}}
    return ba.Table(df, label="days", **usual | settings)
