"""Requests that keep a user waiting. Run as a script, under today's package or a released one.

`python workloads.py NAME SEED` prints the seconds, and the peak memory in GB.
"""

import re
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import bayesacq as ba
from benchmarks import tables

REPLAYED = ("breast cancer", "australian", "saheart", "bupa", "german")  # in turn, by seed


def made_up(rows, views, width, labels, seed, classes=2):
    """Correlated Gaussian views, of which each row lacks 30%, and a softmax label."""
    rng, size = np.random.default_rng(seed), views * width
    x = rng.normal(size=(rows, 2)) @ rng.normal(0, 0.5, (2, size)) + rng.normal(size=(rows, size))
    logits = x @ rng.normal(size=(size, classes))
    y = (2 * logits / logits.std() + rng.gumbel(size=logits.shape)).argmax(1)
    x[(rng.random((rows, views)) < 0.3).repeat(width, 1)] = np.nan
    df = pd.DataFrame(x).add_prefix("x")
    groups = {f"view{v}": list(df.columns[v * width : (v + 1) * width]) for v in range(views)}
    df["y"] = np.where(np.arange(rows) < labels, y, np.nan)
    prices = {"y": 0.2} | dict.fromkeys(groups, 0.05)
    return ba.Table(df, label="y", views=groups, prices=prices, classes=range(classes))


def study(table, seed, loss=1000, **parts):
    return ba.Study(table, criterion=ba.RiskReduction(loss), random_seed=seed, **parts)


def standard(seed):
    """A study of the standard replay, and the table that answers it."""
    known = tables.load(REPLAYED[seed % len(REPLAYED)], None)
    return study(known.replay(seed), seed, budget=5), known.truth


def replay(seed):
    return partial(ba.simulate, *standard(seed), progressbar=False)


def forecast(seed):
    return partial(ba.forecast, standard(seed)[0], progressbar=False)


def absolute_error(seed, grades=None):
    """Twenty steps on `diabetes`, whose label may be cut into grades."""
    known = tables.load("diabetes", None)
    truth, label = known.truth, known.label
    if grades:
        truth = truth.assign(**{label: pd.qcut(truth[label], grades, labels=False)})
    outcome = "ordinal" if grades else "continuous"
    table = ba.make_replay(truth, label=label, views=known.views, outcome=outcome, random_seed=seed)
    run = study(table, seed, ba.AbsoluteError(1000 / truth[label].std()), budget=5)
    return partial(ba.simulate, run, truth, steps=20, progressbar=False)


def batch(seed, size, kinds=("label", "view")):
    return partial(study(made_up(1000, 4, 3, 60, seed), seed, kinds=kinds).ask_batch, size)


def ranking(seed, shape):
    table = made_up(*shape, seed)
    return lambda: study(table, seed).rank()


def peak_memory():
    """In GB, on Linux. `ru_maxrss` would start at the parent's peak."""
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1e6


# Each takes a seed and gives the request, ready to be timed.
WORKLOADS = {
    "the standard replay": replay,
    "its forecast": forecast,
    "20 steps under `AbsoluteError`": absolute_error,
    "20 steps with 10 grades": partial(absolute_error, grades=10),
    "a batch of 100": partial(batch, size=100),
    "a batch of 10, with rows and deployments": partial(
        batch, size=10, kinds=("label", "view", "row", "deployment")
    ),
    "a ranking of 1,500 features": partial(ranking, shape=(500, 5, 300, 100)),
    "a ranking of 100,000 rows": partial(ranking, shape=(100_000, 8, 5, 500)),
}


if __name__ == "__main__":
    study(made_up(80, 4, 3, 60, 0), 0, budget=1).ask()  # loads and compiles
    work = WORKLOADS[sys.argv[1]](int(sys.argv[2]))
    start = time.perf_counter()
    work()
    print(time.perf_counter() - start, peak_memory())
