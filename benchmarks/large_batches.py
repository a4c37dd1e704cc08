"""One batch for the whole budget: picked in rounds, and one by one as the released package does."""

import numpy as np
import pandas as pd

import bayesacq as ba
from benchmarks.harness import interval
from benchmarks.released import COMMIT, map_released


def against_released(bench):
    def removed(job):
        truth, settings = job
        table, criterion = ba.make_replay(truth, **settings), ba.RiskReduction(1000)
        study = ba.Study(table, ba.MarginalLogistic(), criterion, budget=4, random_seed=0)
        return -np.diff(
            ba.simulate(study, truth, batch=100, progressbar=False)["errors"].iloc[[0, -1]]
        )[0]

    if bench.quick:
        return {}
    tables, seeds = bench.available("heart", "australian", "saheart"), bench.seed_range(10)
    jobs = [
        (known.truth, {"label": known.label, "views": known.views, "random_seed": seed})
        for known in map(bench.load, tables)
        for seed in seeds
    ]
    now, then = np.array(list(map(removed, jobs))), np.array(map_released(removed, jobs))
    row = {COMMIT: f"{then.mean():.1f}", "now": f"{now.mean():.1f}", "lead": interval(now - then)}
    return {"Errors removed": pd.DataFrame([row], pd.Index([len(jobs)], name="replays"))}
