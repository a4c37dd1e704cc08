"""Seconds for a step of a study, beside a peer."""

import time

import numpy as np
import pandas as pd

import bayesacq as ba
from benchmarks.harness import SPEND_ALL, ratio
from benchmarks.released import LAST_RELEASE, in_turn, map_at

PEER = "scikit-activeml's MonteCarloEER"


def timed(function, *arguments, **keywords):
    start = time.perf_counter()
    function(*arguments, **keywords)
    return time.perf_counter() - start


def beside_peer(bench, seed):
    """The median step (tell, refit and rank) under each package, and the peer's one query."""
    from skactiveml.pool import MonteCarloEER

    from benchmarks.peers import peer_arrays, peer_classifier

    known, for_sale = bench.load("breast cancer"), 10 if bench.quick else 300
    sizes = {"labelled": 20, "for_sale": for_sale, "targets": 249, "hidden": 0}
    truth, settings = known.truth, {"label": known.label, "views": known.views, **sizes}
    count = 2 if bench.quick else 9

    def median_step(is_linear):
        table = ba.make_replay(truth, random_seed=seed, **settings)
        model = ba.MarginalLogistic() if is_linear else None
        study, times = ba.Study(table, model, ba.RiskReduction(SPEND_ALL), random_seed=seed), []
        for _ in range(count):
            purchase = study.ask() or study.rank()["purchase"].iloc[0]
            values = truth.loc[list(purchase.rows), list(purchase.columns)]
            start = time.perf_counter()
            study.tell(purchase, values)
            study.rank()
            times.append(time.perf_counter() - start)
        return np.median(times)

    x, y, pool = peer_arrays(known.replay(seed, **sizes))
    query = MonteCarloEER(random_state=seed).query
    seconds = {PEER: timed(query, x[pool], y[pool], peer_classifier(0), X_eval=x[~pool])}
    for name, commit in in_turn(seed, bench.quick):
        steps = map_at(commit, median_step, [False, True])
        seconds[f"default, {name}"], seconds[f"linear, {name}"] = steps
    return seconds


def steps(bench):
    seconds = bench.timings(beside_peer, seed=bench.seed_range(10)).set_index("seed")
    seconds = seconds[[PEER, *sorted(seconds.columns.drop(PEER))]]
    faster = {name: ratio(seconds[PEER], seconds[name], 0) for name in seconds.columns.drop(PEER)}
    frame = pd.DataFrame({"seconds": seconds.mean().round(3), "times faster": faster})
    times = seconds[PEER].sum() / seconds.sum()
    return {
        "A step": frame.loc[seconds.columns].rename_axis("what"),
        "headline": f"A step is {times['default, now']:.0f} times faster than scikit-activeml's "
        f"expected error reduction, and with the linear model alone {times['linear, now']:.0f} "
        f"times. Under `{LAST_RELEASE}` the default's was {times[f'default, {LAST_RELEASE}']:.0f}.",
    }
