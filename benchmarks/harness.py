"""What the benchmarks share: settings, spreading runs over cores, and paired intervals."""

import os
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

import bayesacq as ba
from bayesacq.parallel import map_tasks
from benchmarks import tables

# A loss so large that the whole budget is spent, which compares criteria at equal money.
SPEND_ALL = 1000
BASELINES = {"random": ba.Random(), "uncertainty": ba.Uncertainty()}
CRITERIA = {**BASELINES, "risk reduction": ba.RiskReduction(SPEND_ALL)}


@dataclass(frozen=True)
class Bench:
    data: str | None
    quick: bool = False
    seeds: int | None = None
    workers: int = os.cpu_count()
    out: Path = Path()

    def seed_range(self, usual):
        return range(2 if self.quick else self.seeds or usual)

    def available(self, *names):
        """The tables at hand; in quick mode, the first of them."""
        found = [name for name in names if self.data or name not in tables.IN_DATA_FOLDER]
        return found[:1] if self.quick else found

    def load(self, name):
        return tables.load(name, self.data)

    def grid(self, function, **axes):
        """`function(self, **point)` at every point, as a frame with a row for each result."""
        points = [dict(zip(axes, p)) for p in pd.MultiIndex.from_product(axes.values())]
        work = partial(_call, function, self)
        if self.quick or self.workers == 1:
            results = list(map(work, points))
        else:
            with ProcessPoolExecutor(self.workers, get_context("spawn")) as pool:
                results = list(map_tasks(work, points, pool))
        rows = [r if isinstance(r, list) else [r] for r in results]
        return pd.DataFrame([point | row for point, part in zip(points, rows) for row in part])


def _call(function, bench, point):
    return function(bench, **point)


def interval(values, digits=1):
    """The mean and the half-width of its 95% interval."""
    values = np.asarray(values, float)
    half = stats.t.ppf(0.975, len(values) - 1) * stats.sem(values)
    return f"{values.mean():.{digits}f} ± {half:.{digits}f}"


def paired(runs, by, column, value, ours, digits=1):
    """For each group, every mean, and the paired difference of each other from `ours`."""

    def summarise(group):
        wide = group.pivot(index="seed", columns=column, values=value)[group[column].unique()]
        means = {name: f"{wide[name].mean():.{digits}f}" for name in wide}
        leads = {
            f"{name} − {ours}": interval(wide[name] - wide[ours], digits)
            for name in wide
            if name != ours
        }
        return pd.Series(means | leads)

    return runs.groupby(by, sort=False).apply(summarise)


def play(table, truth, criterion, seed, *, batch=1, steps=None, judge=None, **settings):
    study = ba.Study(table, criterion=criterion, random_seed=seed, **settings)
    return ba.simulate(study, truth, batch=batch, steps=steps, judge=judge, progressbar=False)


def play_to_the_end(table, truth, criterion, seed, **settings):
    """As `play`, but `Random`, which reads no fit, is spared one for each purchase."""
    batch = 10_000 if isinstance(criterion, ba.Random) else 1
    return play(table, truth, criterion, seed, batch=batch, **settings)
