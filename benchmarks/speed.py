"""Seconds for a step, beside an earlier commit, beside a peer and beside retraining."""

import time

import numpy as np
import pandas as pd

import bayesacq as ba
from benchmarks.harness import (
    CRITERIA,
    FEWEST_SEEDS,
    SPEND_ALL,
    interval,
    play,
    ratio,
    ratios,
    with_together,
)
from benchmarks.released import LAST_RELEASE, map_at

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


def beside_peer(bench, seed):
    from skactiveml.pool import MonteCarloEER

    from benchmarks.peers import peer_arrays, peer_classifier

    known, for_sale = bench.load("breast cancer"), 10 if bench.quick else 300
    table = known.replay(seed, labelled=20, for_sale=for_sale, targets=249, hidden=0)
    x, y, pool = peer_arrays(table)
    query = MonteCarloEER(random_state=seed).query
    seconds = {"MonteCarloEER": timed(query, x[pool], y[pool], peer_classifier(0), X_eval=x[~pool])}
    for name, model in MODELS.items():
        study = ba.Study(table, model, CRITERIA["risk reduction"], random_seed=seed)
        seconds[f"a step, {name}"] = step_times(study, known.truth, 2 if bench.quick else 9)[0]
    return seconds


def times_faster(seconds, slowest):
    """From a column of seconds for each way, and a row for each seed."""
    faster = {name: ratio(seconds[slowest], seconds[name], 0) for name in seconds.columns}
    return pd.DataFrame(
        {"seconds": seconds.mean().round(4), "times faster": faster | {slowest: ""}}
    )


def beside_commit(bench, table, commit, seed):
    """The median step under the commit and under today's package, each in a new process."""
    known, count = bench.load(table), 1 if bench.quick else 9
    truth, settings = known.truth, {"label": known.label, "views": known.views, "random_seed": seed}

    def step(job):
        labels, model = job
        on = ba.make_replay(truth, labelled=labels, for_sale=146 - labels, **settings)
        classifier = ba.MarginalLogistic() if model == "linear" else None
        study = ba.Study(on, classifier, ba.RiskReduction(SPEND_ALL), random_seed=seed)
        times = []
        for _ in range(count):
            purchase = study.ask() or study.rank()["purchase"].iloc[0]
            values = truth.loc[list(purchase.rows), list(purchase.columns)]
            start = time.perf_counter()
            study.tell(purchase, values)
            study.rank()
            times.append(time.perf_counter() - start)
        return np.median(times)

    jobs = [(labels, model) for labels in ((16,) if bench.quick else (16, 100)) for model in MODELS]
    if bench.quick:  # a shallow clone has no earlier commit
        today = [*map(step, jobs)]
        seconds = {commit: today, None: today}
    else:  # each goes first in turn, so that a drift in the machine's speed favours neither
        seconds = {at: map_at(at, step, jobs) for at in (commit, None)[:: -1 if seed % 2 else 1]}
    return [
        {"labels": labels, "model": model, "then": then, "now": now}
        for (labels, model), then, now in zip(jobs, seconds[commit], seconds[None])
    ]


def steps(bench):
    tables, seeds = bench.available("breast cancer", "heart", "australian"), bench.seed_range(5)
    runs = bench.timings(beside_commit, table=tables, commit=[LAST_RELEASE], seed=seeds)
    runs = pd.concat(
        with_together(part).assign(model=model, labels=labels)
        for (model, labels), part in runs.groupby(["model", "labels"])
    )
    by = ["model", "labels", "table"]
    means = runs.groupby(by, sort=False)[["then", "now"]].mean().round(3)
    change = ratios(runs, by, {f"now ÷ {LAST_RELEASE}": ("now", "then")})
    models = runs.pivot(index=["labels", "table", "seed"], columns="model", values="now")
    peer = bench.timings(beside_peer, seed=seeds).set_index("seed")
    return {
        "Seconds a step": means.rename(columns={"then": LAST_RELEASE}).join(change),
        "Between the models": ratios(
            models.reset_index(), by[1:], {"default ÷ linear": ("default", "linear")}
        ),
        "Against scikit-activeml": times_faster(peer, "MonteCarloEER").rename_axis("what"),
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


def seconds_to_rank(bench, seed):
    table = bench.load("synthetic").replay(seed, **(FEW_ROWS if bench.quick else {}))
    study = ba.Study(table, ba.MarginalLogistic(), random_seed=seed)
    study.rank()
    seconds = {}
    for criterion in (ba.RiskReduction(), ba.Refit()):
        variant = study.variant(criterion=criterion)
        _ = variant.fit
        seconds[type(criterion).__name__] = timed(variant.rank)
    return seconds


def retraining(bench):
    seeds = bench.seed_range(20)
    # `Refit` is slow to rank, so it is timed no more often than a ratio needs.
    timed_seeds = seeds[: 1 if bench.quick else FEWEST_SEEDS]
    seconds = bench.timings(seconds_to_rank, seed=timed_seeds).set_index("seed")
    runs = bench.grid(removed_on_small_table, criterion=list(seconds), seed=seeds)
    removed = runs.pivot(index="seed", columns="criterion", values="removed")
    frame = times_faster(seconds, "Refit").rename(columns={"seconds": "seconds to rank"})
    frame["errors removed"] = removed.mean().round(3)
    frame["less Refit's"] = (removed.sub(removed["Refit"], axis=0)).apply(interval)
    return {"Against retraining": frame.rename_axis("criterion")}
