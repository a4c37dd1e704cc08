"""One batch for the whole budget: picked in rounds, and one by one as version 0.1.0 does."""

import pandas as pd

import bayesacq as ba
from benchmarks import replay
from benchmarks.harness import SPEND_ALL, paired, with_together
from benchmarks.released import FIRST_RELEASE, map_at


def removed_at(commit, known, seed):
    def removed(job):
        truth, settings = job
        table, criterion = ba.make_replay(truth, **settings), ba.RiskReduction(SPEND_ALL)
        study = ba.Study(table, ba.MarginalLogistic(), criterion, budget=4, random_seed=0)
        errors = ba.simulate(study, truth, batch=100, progressbar=False)["errors"]
        return errors.iloc[0] - errors.iloc[-1]

    job = known.truth, {"label": known.label, "views": known.views, "random_seed": seed}
    return {"removed": map_at(commit, removed, [job])[0] if commit else removed(job)}


def run(bench, table, seed):
    return removed_at(None, bench.load(table), seed)


def run_released(bench, table, seed):
    return removed_at(FIRST_RELEASE, bench.load(table), seed)


def against_released(bench):
    if bench.quick:
        return {}
    axes = {"table": bench.available(*replay.TABLES), "seed": bench.seed_range(20)}
    sides = {"now": bench.grid(run, **axes), FIRST_RELEASE: bench.grid(run_released, **axes)}
    runs = pd.concat(with_together(own).assign(package=name) for name, own in sides.items())
    return {"Errors removed": paired(runs, "table", "package", "removed", "now")}
