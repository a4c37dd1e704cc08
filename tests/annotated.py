"""Made-up tables whose annotators err in known ways."""

import numpy as np
import pandas as pd

import bayesacq as ba


def of_classes(errors, rows=120, classes=2, shared=0.0, signal=2.0, seed=0):
    """The whole table, with a column for each annotator. An error may be one for each class."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 2))
    angles = 2 * np.pi * np.arange(classes) / classes
    logits = signal / 2 * x @ np.array([np.cos(angles), np.sin(angles)])
    y = (logits + rng.gumbel(size=logits.shape)).argmax(1)

    def mistaken(labels, error):
        is_wrong = rng.random(rows) < np.broadcast_to(error, classes)[labels]
        return (labels + is_wrong * rng.integers(1, classes, rows)) % classes

    apparent = mistaken(y, shared)
    answers = {name: mistaken(apparent, error) for name, error in errors.items()}
    return pd.DataFrame({"x": x[:, 0], "z": x[:, 1], "y": y, **answers}).astype(float)


def of_numbers(errors, rows=120, shared=0.0, seed=0):
    """An error is a bias and a noise."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 2))
    y = 50 + 8 * x[:, 0] + 6 * rng.normal(size=rows)
    apparent = y + shared * rng.normal(size=rows)
    answers = {name: rng.normal(apparent + bias, noise) for name, (bias, noise) in errors.items()}
    return pd.DataFrame({"x": x[:, 0], "z": x[:, 1], "y": y, **answers})


def table_of(truth, labelled=20, answered=1.0, errors=None, features=True, price=1, **settings):
    """With so many true labels, and this share of each annotator's answers."""
    names = list(truth.columns[3:])
    df = truth.copy()
    df.loc[labelled:, "y"] = np.nan
    df[names] = df[names].mask(np.random.default_rng(1).random(df[names].shape) >= answered)
    annotators = {name: ba.Annotator(price, (errors or {}).get(name)) for name in names}
    if not (truth["y"] % 1).any() and "outcome" not in settings:
        settings = {"classes": range(int(truth["y"].max()) + 1)} | settings
    else:
        settings = {"outcome": "continuous"} | settings
    df = df if features else df.drop(columns=["x", "z"])
    return ba.Table(df, label="y", annotators=annotators, **settings)
