"""Criteria by seeds by variants, replayed against a known table."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import islice, product
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from bayesacq.analysis.simulation import simulate
from bayesacq.arguments import require
from bayesacq.criteria.criterion import Criterion
from bayesacq.criteria.risk import RiskCriterion, RiskReduction
from bayesacq.data.table import Table
from bayesacq.inference.effort import MAX_REPEATS
from bayesacq.parallel import map_tasks
from bayesacq.progress import progress
from bayesacq.study.study import Study
from bayesacq.study.unused import announce, withheld

RUN = ["variant", "criterion", "seed"]


@dataclass(frozen=True, repr=False, eq=False)
class Comparison:
    """Simulated studies. It displays as its `summary()`.

    Attributes
    ----------
    histories : DataFrame
        Every `simulate` history, with its `variant`, `criterion` and `seed`.
    """

    histories: pd.DataFrame

    def summary(self, measure: str | None = None, baseline: str | None = None) -> pd.DataFrame:
        """The mean `measure` at the start and the end, by variant and criterion.

        By default it is the `errors`, or for estimates of numbers the `loss`.

        `difference` is from the criterion `baseline` (by default the first) of the first variant,
        paired by seed, with its 95% interval from `lower` to `upper`.
        """
        measure = self.checked(measure)
        criteria = self.histories["criterion"].unique()
        require(baseline := baseline or criteria[0], criteria, "`baseline`", "a criterion")
        runs = self.histories.groupby(RUN, sort=False).agg(
            start=(measure, "first"), end=(measure, "last"), spent=("spent", "last")
        )
        reference = runs["end"].xs((runs.index[0][0], baseline), level=RUN[:2])
        runs["difference"] = runs["end"] - reference[runs.index.get_level_values("seed")].to_numpy()
        groups = runs.groupby(RUN[:2], sort=False)
        summary = groups.mean()
        half = groups["difference"].sem() * stats.t.ppf(0.975, groups.size() - 1)
        return summary.assign(
            lower=summary["difference"] - half, upper=summary["difference"] + half
        )

    def checked(self, measure: str | None) -> str:
        """`measure`, by default the first that the histories have. One they lack is refused."""
        every = ["errors", "loss", "auc", "log_loss", "rmse", "risk"]
        measured = [name for name in every if name in self.histories]
        require(measure := measure or measured[0], measured, "`measure`", "measured")
        return measure

    def __repr__(self) -> str:
        return str(self.summary().round(2).to_string())

    def _repr_html_(self) -> str:
        return str(self.summary().round(2).to_html())


def compare(
    table: Table | Callable[[int], Table],
    truth: pd.DataFrame,
    criteria: Mapping[str, Criterion] | Iterable[Criterion],
    *,
    seeds: int | Iterable[int] = 10,
    variants: Mapping[str, Mapping[str, Any]] | None = None,
    batch: int = 1,
    steps: int | None = None,
    judge: RiskCriterion | None = None,
    executor: Any = None,
    progressbar: bool = True,
    **settings: Any,
) -> Comparison:
    """Simulate every criterion under every variant, once for each seed.

    Parameters
    ----------
    table : Table, or a function from a seed to one
        A function, such as one that calls `make_replay`, lets the intervals cover other gaps.
    truth : DataFrame
    criteria : mapping from name to criterion, or criteria
    seeds : int, or the seeds
    variants : mapping, optional
        Name to arguments of `Study`, as in `{"probit": {"classifier": ...}}`.
    batch, steps
        As for `simulate`.
    judge : RiskReduction, optional
        One loss measures every run: by default that of the first criterion that has one.
    executor : concurrent.futures.Executor or dask.distributed.Client, optional
        The results are the same as without one.
    progressbar : bool
    **settings
        Arguments of every `Study`, such as `budget`. A variant's own take their place.

    Examples
    --------
    >>> rivals = [ba.Random(), ba.RiskReduction(200)]
    >>> len(ba.compare(table, truth, rivals, seeds=2, steps=2).summary())
    2
    """
    if not isinstance(criteria, Mapping):
        listed = list(criteria)
        criteria = {type(criterion).__name__: criterion for criterion in listed}
        if len(criteria) < len(listed):
            raise ValueError("Two criteria are of one type. Pass a mapping that names each.")
    variants = variants or {"default": {}}
    seeds = range(seeds) if isinstance(seeds, int | np.integer) else seeds
    if len(seeds := list(islice(seeds, MAX_REPEATS + 1))) > MAX_REPEATS:
        raise ValueError(f"There are too many `seeds`; the limit is {MAX_REPEATS:,}.")
    runs = list(product(variants, criteria, seeds))
    if not runs:
        raise ValueError("`compare` needs at least one criterion and one seed.")
    announce(_overridden(settings, variants))
    tasks = [
        {**settings, **variants[v], "criterion": criteria[c], "random_seed": s} for v, c, s in runs
    ]
    judge = judge or next(
        (c for c in criteria.values() if isinstance(c, RiskCriterion)), RiskReduction()
    )
    replay = partial(
        simulate, truth=truth, batch=batch, steps=steps, judge=judge, progressbar=False
    )
    histories, announced = [], list[str]()
    with progress("Comparing", len(runs), progressbar) as show:
        for history, notes in map_tasks(partial(_run, table, replay), tasks, executor):
            announce(notes, announced)
            announced += notes
            histories.append(history)
            show(len(histories))
    return Comparison(pd.concat(histories, keys=runs, names=RUN).reset_index())


def _run(
    table: Any, replay: Callable[[Study], pd.DataFrame], settings: dict[str, Any]
) -> tuple[pd.DataFrame, list[str]]:
    """The history, and the study's unused settings, of which the caller warns once for all runs."""
    with withheld() as notes:
        study = Study(table(settings["random_seed"]) if callable(table) else table, **settings)
    return replay(study), notes


def _overridden(
    settings: Mapping[str, Any], variants: Mapping[str, Mapping[str, Any]]
) -> Iterator[str]:
    for name, source in {"criterion": "criteria", "random_seed": "seeds"}.items():
        if any(name in given for given in (settings, *variants.values())):
            yield f"`compare` makes no use of `{name}`: each run takes its own from `{source}`."
    for name in settings:
        if all(name in variant for variant in variants.values()):
            yield f"`compare` makes no use of the setting `{name}`: every variant has its own."
