"""Requests that once took a minute. Run as a script, under today's package or a released one.

`python workloads.py NAME` prints the seconds, and the peak memory in GB.
"""

import resource
import sys
import time

import numpy as np
import pandas as pd
import pymc as pm

import bayesacq as ba


def table(rows, views, width, labels, classes=2, hidden=0.3, **settings):
    """Correlated Gaussian views and a softmax label. Each view of each row may be hidden."""
    rng, size = np.random.default_rng(0), views * width
    x = rng.normal(size=(rows, 2)) @ rng.normal(0, 0.5, (2, size)) + rng.normal(size=(rows, size))
    logits = x @ rng.normal(size=(size, classes))
    y = (2 * logits / logits.std() + rng.gumbel(size=logits.shape)).argmax(1)
    x[(rng.random((rows, views)) < hidden).repeat(width, 1)] = np.nan
    df = pd.DataFrame(x).add_prefix("x")
    groups = {f"view{v}": list(df.columns[v * width : (v + 1) * width]) for v in range(views)}
    df["y"] = np.where(np.arange(rows) < labels, y, np.nan)
    prices = {"y": 0.2} | dict.fromkeys(groups, 0.05)
    return ba.Table(df, label="y", views=groups, prices=prices, classes=range(classes), **settings)


def own_model(inputs):
    with pm.Model(coords=inputs.coords) as model:
        weights = pm.Normal("w", dims="feature")
        logit = pm.Data("x", inputs.x) @ weights + pm.Normal("b")
        pm.Deterministic("p", pm.math.sigmoid(logit))
    return model


def study(on, **parts):
    return ba.Study(on, criterion=ba.RiskReduction(1000), random_seed=0, **parts)


# By name: the arguments of `table` and of `Study`, and the request.
WORKLOADS = {
    "ask": ((1000, 4, 3, 60), {}, ba.Study.ask),
    "ask_batch(100)": ((1000, 4, 3, 60), {}, lambda s: s.ask_batch(100)),
    "300 features": ((500, 5, 60, 100), {}, ba.Study.rank),
    "1,500 features": ((500, 5, 300, 100), {}, ba.Study.rank),
    "own model, 20,000 rows": ((20_000, 4, 3, 200), {"classifier": own_model}, ba.Study.rank),
    "20 classes": ((1000, 4, 5, 300, 20), {}, ba.Study.rank),
    "deployment, 10,000 rows": ((10_000, 4, 3, 500), {"kinds": ["deployment"]}, ba.Study.rank),
    "10,000 rows, 8 views": ((10_000, 8, 5, 500), {}, ba.Study.rank),
    "100,000 rows, 8 views": ((100_000, 8, 5, 500), {}, ba.Study.rank),
}


def prepared(name):
    """The request, once a small table of its kind has compiled what it needs."""
    shape, parts, request = WORKLOADS[name]
    study(table(80, *np.minimum(shape[1:3], 8), 60, *shape[4:]), **parts).rank()
    on = table(*shape)
    return lambda: request(study(on, **parts))


if __name__ == "__main__":
    work = prepared(sys.argv[1])
    start = time.perf_counter()
    work()
    print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6)
