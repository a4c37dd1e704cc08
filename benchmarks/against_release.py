"""The main benchmarks under the last release and under today's package, on the same seeds."""

from itertools import product

import pandas as pd

from benchmarks import cases, log_loss, replay
from benchmarks.harness import interval, ratio, with_together
from benchmarks.released import LAST_RELEASE, map_at

RUNS = {
    "replay": replay.run,
    "thyroid": cases.run_thyroid,
    "spam": cases.run_spam,
    "log-loss": log_loss.run,
}


def run_released(bench, commit, name, axes, seed):
    """A benchmark's runs of one seed, in one process with the package of that commit."""
    points = [dict(zip(axes, values)) for values in product(*axes.values())]
    for table in axes.get("table", [name]):
        bench.load(table)  # so that the run is made again if the data change
    function, own = RUNS[name], type(bench)(bench.data)
    found = map_at(commit, lambda point: function(own, **point, seed=seed), points)
    return [
        point | row
        for point, rows in zip(points, found)
        for row in (rows if isinstance(rows, list) else [rows])
    ]


def both(bench, name, seeds, **axes):
    """The release's runs and today's. The latter are those of the benchmark itself."""
    seeds = bench.seed_range(seeds)
    then = bench.grid(run_released, commit=[LAST_RELEASE], name=[name], axes=[axes], seed=seeds)
    return then, bench.grid(RUNS[name], **axes, seed=seeds)


def compared(then, now, by, value, digits):
    """For each group, both means, and their difference and their ratio, paired by seed."""
    sides = {LAST_RELEASE: then, "now": now}
    seeds = pd.DataFrame(
        {side: runs.groupby([by, "seed"], sort=False)[value].mean() for side, runs in sides.items()}
    )

    def summarise(group):
        return pd.Series(
            {
                **group.mean().map(f"{{:.{digits}f}}".format),
                "difference": interval(group["now"] - group[LAST_RELEASE], digits),
                "ratio": ratio(group["now"], group[LAST_RELEASE], 3),
            }
        )

    return seeds.groupby(by, sort=False).apply(summarise)


def replays(bench):
    axes = {"table": replay.TABLES, "setting": ["standard"], "criterion": ["risk reduction"]}
    sides = both(bench, "replay", 10, **axes)
    sides = [with_together(runs.assign(removed=runs["start"] - runs["errors"])) for runs in sides]
    return {
        "Errors left on the standard replay": compared(*sides, "table", "errors", 1),
        "Errors removed": compared(*sides, "table", "removed", 1).tail(1),
    }


def thyroid(bench):
    sides = [
        runs.assign(total=runs["spent"] + runs["loss"]).melt(
            "seed", ["spent", "loss", "total", "stated"], "a patient"
        )
        for runs in both(bench, "thyroid", 10)
    ]
    return {"Thyroid": compared(*sides, "a patient", "value", 2)}


def spam(bench):
    sides = both(bench, "spam", 5)
    return {
        "Spam, AUROC": compared(*sides, "features", "AUROC", 4),
        "Spam, share wrong": compared(*sides, "features", "made", 4),
    }


def predictions(bench):
    sides = both(bench, "log-loss", 5, table=log_loss.TUNING + log_loss.HELD_OUT, **log_loss.AXES)
    return {"The default's log loss": compared(*map(with_together, sides), "table", "default", 3)}


def all_four(bench):
    if bench.quick or not bench.data:  # a shallow clone has no earlier commit
        return {}
    return replays(bench) | thyroid(bench) | spam(bench) | predictions(bench)
