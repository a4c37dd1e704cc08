"""How long a user waits, beside the last release, each in a new process."""

from tempfile import TemporaryDirectory

import pandas as pd

from benchmarks import workloads
from benchmarks.harness import ratios
from benchmarks.released import LAST_RELEASE, in_turn, run_python
from benchmarks.speed import timed


def first_ranking(bench, seed):
    """`seed` only counts repeats."""
    heart = bench.folder("heart")
    command = "-c", "from bayesacq.cli import main; main()", "rank", heart / "few_labels.csv"
    command += "--settings", heart / "study.toml"
    rows = [{"request": f"first `bayesacq rank`, {state}"} for state in ("empty caches", "warm")]
    for name, commit in in_turn(seed):
        run_python(commit, "-m", "compileall", "-q", "bayesacq")
        with TemporaryDirectory() as cache:
            empty = {"PYTENSOR_FLAGS": f"base_compiledir={cache}", "NUMBA_CACHE_DIR": cache}
            for row in rows:
                row[f"{name}, s"] = timed(run_python, commit, *command, **empty)
    return rows


def workload(bench, request, seed):
    row = {}
    for name, commit in in_turn(seed):
        figures = run_python(commit, workloads.__file__, request, seed).split()
        row[f"{name}, s"], row[f"{name}, GB"] = map(float, figures)
    return row


def waiting(bench):
    if bench.quick:
        return {}
    seeds = bench.seed_range(5)
    parts = [bench.timings(first_ranking, seed=seeds)] if bench.data else []
    runs = pd.concat([*parts, bench.timings(workload, request=workloads.WORKLOADS, seed=seeds)])
    columns = [f"{name}, {unit}" for unit in ("s", "GB") for name in (LAST_RELEASE, "now")]
    means = runs.groupby("request", sort=False)[columns].mean(skipna=False).round(1)
    change = ratios(runs, "request", {f"time ÷ {LAST_RELEASE}'s": ("now, s", f"{LAST_RELEASE}, s")})
    return {"Waiting": means.join(change)}
