"""Seconds for a step, beside a peer and beside retraining."""

import time

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import bayesacq as ba
from benchmarks.harness import CRITERIA, SPEND_ALL, interval, play
from benchmarks.released import COMMIT, map_released

MODELS = {"linear": ba.MarginalLogistic(), "default": None}
FEW_ROWS = {"labelled": 6, "for_sale": 4, "targets": 4}


def timed(function, *arguments, **keywords):
    start = time.perf_counter()
    function(*arguments, **keywords)
    return time.perf_counter() - start


def step_times(study, truth, count):
    """Median seconds of (tell, refit and rank) and of the ranking alone."""
    times = []
    for _ in range(count):
        purchase = study.ask() or study.rank()["purchase"].iloc[0]
        values = truth.loc[list(purchase.rows), list(purchase.columns)]
        fitting = timed(study.tell, purchase, values) + timed(getattr, study, "fit")
        ranking = timed(study.rank)
        times.append((fitting + ranking, ranking))
    return np.median(times, 0)


def step_of(table, truth, model, count):
    study = ba.Study(table, model, CRITERIA["risk reduction"], random_seed=0)
    return step_times(study, truth, count)[0]


def against_peer(bench):
    from skactiveml.pool import MonteCarloEER

    from benchmarks.peers import peer_arrays, peer_classifier

    known = bench.load("breast cancer")
    table = known.replay(0, labelled=20, for_sale=10 if bench.quick else 300, targets=249, hidden=0)
    x, y, pool = peer_arrays(table)
    with threadpool_limits(1):
        query = MonteCarloEER(random_state=0).query
        peer = np.median(
            [timed(query, x[pool], y[pool], peer_classifier(0), X_eval=x[~pool]) for _ in range(3)]
        )
        ours = {
            f"a step, {name}": step_of(table, known.truth, model, 2 if bench.quick else 9)
            for name, model in MODELS.items()
        }
    times = pd.Series({"MonteCarloEER": peer} | ours)
    return pd.DataFrame(
        {"seconds": times.round(4), "times faster": (peer / times).round()}
    ).rename_axis("what")


def released_steps(replays):
    """Of the released default, which is the linear model. It has the same `make_replay`."""

    def step(job):
        truth, settings = job
        study = ba.Study(
            ba.make_replay(truth, **settings), criterion=ba.RiskReduction(1000), random_seed=0
        )
        times = []
        for _ in range(9):
            purchase, start = study.ask(), time.perf_counter()
            study.tell(purchase, truth.loc[list(purchase.rows), list(purchase.columns)])
            study.rank()
            times.append(time.perf_counter() - start)
        return np.median(times)

    return map_released(step, replays)


def steps(bench):
    seconds, replays = {}, []
    for name in bench.available("breast cancer", "heart", "australian"):
        known, count = bench.load(name), 2 if bench.quick else 9
        for labelled in (16, 100):
            sizes = {"labelled": labelled, "for_sale": 146 - labelled}
            table = known.replay(0, **sizes)
            replays.append(
                (
                    known.truth,
                    {"label": known.label, "views": known.views, "random_seed": 0, **sizes},
                )
            )
            seconds[name, labelled] = {
                n: step_of(table, known.truth, m, count) for n, m in MODELS.items()
            }
    frame = pd.DataFrame(seconds).T.rename_axis(["table", "labels"])
    frame["default ÷ linear"] = frame["default"] / frame["linear"]
    if not bench.quick:
        frame.insert(0, COMMIT, released_steps(replays))
    return {
        "Seconds a step": frame.round(2),
        "Against scikit-activeml, one thread": against_peer(bench),
    }


def removed_on_small_table(bench, criterion, seed):
    known = bench.load("synthetic")
    sizes = FEW_ROWS if bench.quick else {"labelled": 12, "for_sale": 20, "targets": 60}
    table = known.replay(seed, hidden=0.3, **sizes)
    chosen = (
        ba.Refit(SPEND_ALL, imputations=2) if criterion == "Refit" else CRITERIA["risk reduction"]
    )
    budget = 0.05 if bench.quick else 1
    errors = play(
        table,
        known.truth,
        chosen,
        seed,
        budget=budget,
        classifier=ba.MarginalLogistic(),
        inference=ba.Laplace(256),
    )["errors"]
    return {"removed": errors.iloc[0] - errors.iloc[-1]}


def retraining(bench):
    sizes = FEW_ROWS if bench.quick else {}
    study = ba.Study(
        bench.load("synthetic").replay(0, **sizes), ba.MarginalLogistic(), random_seed=0
    )
    study.rank()
    seconds = {}
    for criterion in (ba.RiskReduction(), ba.Refit()):
        variant = study.variant(criterion=criterion)
        _ = variant.fit
        seconds[type(criterion).__name__] = timed(variant.rank)
    runs = bench.grid(removed_on_small_table, criterion=list(seconds), seed=bench.seed_range(20))
    removed = runs.pivot(index="seed", columns="criterion", values="removed")
    frame = pd.DataFrame({"seconds to rank": seconds, "errors removed": removed.mean()}).round(3)
    frame.insert(1, "times faster", (seconds["Refit"] / pd.Series(seconds)).round())
    frame["less Refit's"] = (removed.sub(removed["Refit"], axis=0)).apply(interval)
    return {"Against retraining": frame.rename_axis("criterion")}
