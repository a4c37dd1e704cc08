"""Seconds for a step and for a first ranking, beside a peer and beside retraining."""

import os
import resource
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import bayesacq as ba
from benchmarks.cotraining import digits_task, lacking_views
from benchmarks.harness import CRITERIA, SPEND_ALL, interval, play

FEW_ROWS = {"labelled": 6, "for_sale": 4, "targets": 4}
FIRST_RANKING = (
    "import bayesacq as ba; from benchmarks.tables import load;"
    "ba.Study(load('breast cancer').replay(0)).rank()"
)


def timed(function, *arguments, **keywords):
    start = time.perf_counter()
    function(*arguments, **keywords)
    return time.perf_counter() - start


def in_new_process(function, *arguments):
    """The result, and the process's peak memory in GB."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(_with_peak, function, *arguments).result()


def _with_peak(function, *arguments):
    return function(*arguments), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def step_times(study, truth, count):
    """Median seconds of (tell, refit and rank) and of the ranking alone."""
    times = []
    for _ in range(count):
        purchase = study.ask()
        values = truth.loc[list(purchase.rows), list(purchase.columns)]
        fitting = timed(study.tell, purchase, values) + timed(getattr, study, "fit")
        ranking = timed(study.rank)
        times.append((fitting + ranking, ranking))
    return np.median(times, 0)


def command_time(*command, **environment):
    return timed(
        subprocess.run,
        [sys.executable, *command],
        env=os.environ | environment,
        check=True,
        capture_output=True,
    )


def wide_step(bench, criterion):
    known = digits_task(bench, ("fac", "pix"), range(5), range(5, 10))
    table = lacking_views(known, 0, 700, 100, 0.3, prices={"y": 1, "fac": 1, "pix": 1})
    return step_times(ba.Study(table, ba.CoTraining(), criterion, random_seed=0), known.truth, 5)[0]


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
        study = ba.Study(table, criterion=CRITERIA["risk reduction"], random_seed=0)
        step, ranking = step_times(study, known.truth, 9)
    times = pd.Series({"MonteCarloEER": peer, "our ranking": ranking, "our whole step": step})
    return pd.DataFrame(
        {"seconds": times.round(4), "times faster": (peer / times).round()}
    ).rename_axis("what")


def steps(bench):
    seconds = {}
    for name in bench.available("breast cancer", "heart", "synthetic"):
        known = bench.load(name)
        study = ba.Study(known.replay(0), criterion=CRITERIA["risk reduction"], random_seed=0)
        seconds[f"step, {name}"] = step_times(study, known.truth, 3 if bench.quick else 30)[0]
    seconds["import bayesacq"] = command_time("-c", "import bayesacq")
    seconds["bayesacq --help"] = command_time(
        "-c", "from bayesacq.cli import main; main()", "--help"
    )
    if not bench.quick:
        with tempfile.TemporaryDirectory() as cache:
            empty = {"PYTENSOR_FLAGS": f"base_compiledir={cache}", "NUMBA_CACHE_DIR": cache}
            for state in ("cold", "warm"):
                seconds[f"first ranking, {state} cache"] = command_time(
                    "-c", FIRST_RANKING, **empty
                )
    if bench.data and not bench.quick:
        for criterion in (ba.InformationGain(), CRITERIA["risk reduction"]):
            step, memory = in_new_process(wide_step, bench, criterion)
            seconds[
                f"co-training step, 456 features, {type(criterion).__name__} ({memory:.2f} GB)"
            ] = step
    frame = pd.Series(seconds, name="seconds").round(3).rename_axis("what").to_frame()
    return {"Seconds": frame, "Against scikit-activeml, one thread": against_peer(bench)}


def removed_on_small_table(bench, criterion, seed):
    known = bench.load("synthetic")
    sizes = FEW_ROWS if bench.quick else {"labelled": 12, "for_sale": 20, "targets": 60}
    table = known.replay(seed, hidden=0.3, **sizes)
    chosen = (
        ba.Refit(SPEND_ALL, imputations=2) if criterion == "Refit" else CRITERIA["risk reduction"]
    )
    budget = 0.05 if bench.quick else 1
    errors = play(table, known.truth, chosen, seed, budget=budget, inference=ba.Laplace(256))[
        "errors"
    ]
    return {"removed": errors.iloc[0] - errors.iloc[-1]}


def retraining(bench):
    sizes = FEW_ROWS if bench.quick else {}
    study = ba.Study(bench.load("synthetic").replay(0, **sizes), random_seed=0)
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
