"""Estimates of quantities: their errors and intervals, beside published designs and two packages."""

import time
import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import norm

import bayesacq as ba
from benchmarks.harness import ratio
from benchmarks.tables import Known

WAVES, LEVEL = 6, 0.9
TRIALS = {"linear": 200, "default": 30}


class Task(NamedTuple):
    load: Callable  # of the bench
    sold: str  # the column
    quantity: object
    count: int
    margin: float  # about what two thirds of the purchases give
    prototype: float | None = None  # its root mean squared error


def folder(name):
    return lambda bench: bench.load(name)


def rare(bench):
    """`alphafold`, with its disordered residues thinned to one in fifty."""
    known = bench.load("alphafold")
    others, disordered = (rows for _, rows in known.truth.groupby(known.label))
    truth = pd.concat([others, disordered.sample(len(others) // 49, random_state=0)]).sort_index()
    return Known(truth, known.label, known.views)


def slope(label, feature):
    return ba.Coefficient(f"{label} ~ {feature}", feature)


RELAPSE = "relapse ~ central_histology + min(age, 1) + max(age, 1) + I(stage >= 3) * diameter"
TASKS = {
    "hedge": Task(folder("politeness"), "polite", slope("polite", "hedge"), 500, 0.3, 0.149),
    "first person plural": Task(
        folder("politeness"), "polite", slope("polite", "first_person_plural"), 500, 0.3, 0.122
    ),
    "alphafold": Task(
        folder("alphafold"), "disordered", slope("disordered", "phosphorylated"), 540, 0.27, 0.132
    ),
    "wilms": Task(
        folder("wilms"),
        "central_histology",
        ba.Coefficient(RELAPSE, "central_histology"),
        720,
        0.27,
        0.129,
    ),
}
MEANS = {
    "share polite": Task(folder("politeness"), "polite", ba.Mean("polite"), 500, 0.04),
    "share disordered": Task(folder("alphafold"), "disordered", ba.Mean("disordered"), 540, 0.02),
    "a share of 2%": Task(rare, "disordered", ba.Mean("disordered"), 540, 0.012),
}
EVERY = TASKS | MEANS


def gappy(known, task):
    """The table in which nothing of the column is known, and each value has a price of one."""
    classes = sorted(known.truth[known.label].unique())
    item = next((v for v, columns in known.views.items() if task.sold in columns), task.sold)
    df = known.truth.assign(**{task.sold: np.nan})
    return ba.Table(df, label=known.label, views=known.views, classes=classes, prices={item: 1})


def buy(study, truth, task, size):
    """Asks and enters waves until the study stops."""
    while wave := study.ask_batch(size):
        cells = [(purchase.rows[0], task.sold) for purchase in wave]
        study.enter({cell: truth.at[cell] for cell in cells})
    return study
