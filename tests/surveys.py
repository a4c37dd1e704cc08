"""A table to estimate quantities on, and studies that draw waves from it."""

import numpy as np
import pandas as pd
from scipy.special import expit

import bayesacq as ba
from tests.tables import answer

FEATURES = ["guess", "age", "dose", "flag", "site"]


def people(rows=400, seed=0):
    """`guess` is a cheap prediction of `y`, and `reading` one of `dose`."""
    rng = np.random.default_rng(seed)
    age, dose, flag = rng.normal(50, 10, rows), rng.normal(5, 2, rows), rng.random(rows) < 0.3
    y = rng.random(rows) < expit((age - 55) / 15 + (dose - 5) / 2 + flag)
    columns = {
        "guess": 2.5 * y + rng.normal(size=rows),
        "age": age,
        "dose": dose,
        "reading": dose + rng.normal(size=rows),
        "flag": 1 * flag,
        "site": rng.choice(["east", "north", "west"], rows),
        "visits": rng.poisson(np.exp(dose / 5)),
        "y": np.where(y, "yes", "no"),
    }
    return pd.DataFrame(columns, [f"r{i}" for i in range(rows)])


PEOPLE = people()
SHARE = (PEOPLE["y"] == "yes").mean()


def for_sale(*columns, known=0, truth=PEOPLE, **settings):
    """These columns are known in the first rows only, and each cell has a price of one."""
    columns, df = columns or ("y",), truth.copy()
    df[list(columns)] = df[list(columns)].iloc[:known]
    usual = {"classes": ["no", "yes"], "prices": dict.fromkeys(columns, 1)}
    views = {name: [name] for name in truth if name != "y"}
    return ba.Table(df, label="y", views=views, **usual | settings)


def survey(quantity=ba.Mean("y"), on=None, seed=0, stop=(), **settings):  # noqa: B008
    criterion = ba.Precision(quantity, **dict(stop))
    on = for_sale() if on is None else on
    return ba.Study(on, ba.MarginalLogistic(), criterion, random_seed=seed, **settings)


def buy(study, size, waves=1000, truth=PEOPLE):
    for _ in range(waves):
        if not (wave := study.ask_batch(size)):
            break
        study.enter({c: v for p in wave for c, v in answer(p, truth).stack().items()})
    return study


def design(study, quantity=None, level=0.9):
    """The row `design` of `estimate`, without the time that the row `posterior` takes."""
    found = study.state.sample(quantity or study.criterion.quantity).interval(level)
    return pd.Series(np.ravel(found), found._fields)
