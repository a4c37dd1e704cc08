"""How long a user waits, beside the released package, each in a new process."""

import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from benchmarks.released import COMMIT, ROOT, released_package, run_python
from benchmarks.speed import timed
from benchmarks.workloads import WORKLOADS

TIMEOUT = 240
NOT_RELEASED = ("1,500 features",)  # it would take far longer than that


def first_ranking(package, data):
    heart = Path(data).resolve() / "heart"
    command = "rank", heart / "few_labels.csv", "--settings", heart / "study.toml"
    with TemporaryDirectory() as cache:
        empty = {"PYTENSOR_FLAGS": f"base_compiledir={cache}", "NUMBA_CACHE_DIR": cache}
        run_python(package, "-m", "compileall", "-q", "bayesacq")
        return [
            timed(
                run_python,
                package,
                "-c",
                "from bayesacq.cli import main; main()",
                *command,
                **empty,
            )
            for _ in range(2)
        ]


def workload(package, name):
    """Seconds and GB."""
    script = ROOT / "benchmarks" / "workloads.py"
    try:
        return [*map(float, run_python(package, script, name, timeout=TIMEOUT).split())]
    except subprocess.TimeoutExpired:
        return [np.nan, np.nan]


def waiting(bench):
    if bench.quick:
        return {}
    rows = {}
    with released_package() as released:
        if bench.data:
            times = zip(*(first_ranking(package, bench.data) for package in (released, ROOT)))
            for state, (then, now) in zip(["empty caches", "warm"], times):
                rows[f"first `bayesacq rank`, {state}"] = [then, np.nan, now, np.nan]
        for name in WORKLOADS:
            then = [np.nan] * 2 if name in NOT_RELEASED else workload(released, name)
            rows[name] = [*then, *workload(ROOT, name)]
    frame = pd.DataFrame(rows, [f"{COMMIT}, s", f"{COMMIT}, GB", "now, s", "now, GB"]).T
    frame["times faster"] = frame.iloc[:, 0] / frame.iloc[:, 2]
    return {"Waiting": frame.round(1).astype(object).fillna("").rename_axis("request")}
