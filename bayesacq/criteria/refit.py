"""The criterion of Williams, Liao and Carin as they compute it: retrain for every outcome."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from bayesacq.beliefs.belief import Belief
from bayesacq.beliefs.fantasy import fantasize, refits_by_answer
from bayesacq.criteria.criterion import Gains
from bayesacq.criteria.risk import RiskCriterion
from bayesacq.criteria.target_risk import TargetRisk
from bayesacq.data.candidates import Candidates
from bayesacq.inference.effort import MAX_REPEATS, check_effort
from bayesacq.parallel import blocks, map_tasks, serial_blas
from bayesacq.progress import collected

CANDIDATES_PER_TASK = 16


@dataclass(frozen=True, eq=False)
class Refit(RiskCriterion):
    """`RiskReduction` by retraining for each outcome: slow, and the reference for its gains.

    Parameters
    ----------
    loss, population, row_weights
        As for `RiskReduction`.
    imputations : int
        Values tried for the gaps of each purchase. The paper uses one, which leaves no `mcse`.
    paired : bool
        Take the risk now from the same retrained models as the risk after. The expectation is
        the same, and most of the noise cancels. False gives the paper's plain difference.
    executor : concurrent.futures.Executor or dask.distributed.Client, optional
        Spreads the candidates. The gains are the same.

    Examples
    --------
    >>> check = study.variant(criterion=ba.Refit(200, imputations=4))  # `rank` then retrains
    """

    imputations: int = 8
    paired: bool = True
    executor: Any = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_effort("imputations", self.imputations, 1, MAX_REPEATS)

    def score(self, fit: Belief, candidates: Candidates, rng: np.random.Generator) -> Gains:
        parts = blocks(len(candidates), CANDIDATES_PER_TASK)
        tasks = zip((candidates[part] for part in parts), rng.spawn(len(parts)))
        work = partial(_score_task, replace(self, executor=None), fit)
        done = map_tasks(work, tasks, self.executor)
        results = [g for task in collected("Refitting", done, len(parts)) for g in task]
        return Gains(*(candidates.answering * np.reshape(results, (-1, 2)).T))


def _score_task(
    refit: Refit, fit: Belief, task: tuple[Candidates, np.random.Generator]
) -> list[tuple[float, float]]:
    candidates, rng = task
    risk = refit.target_risk(fit)
    with serial_blas():
        return [_score_one(refit, risk, candidates, at, rng) for at in range(len(candidates))]


def _score_one(
    refit: Refit, risk: TargetRisk, candidates: Candidates, at: int, rng: np.random.Generator
) -> tuple[float, float]:
    """The gain of candidate `at`, and its Monte Carlo error."""

    def benefit(after: Belief) -> float:
        return risk.regret(after) if refit.paired else risk.risk() - refit.target_risk(after).risk()

    def variance(after: Belief) -> float:
        """The Monte Carlo variance of `benefit(after)`, from the two halves of its draws."""
        if after.n_draws < 2:
            return 0.0
        halves = np.array_split(np.arange(after.n_draws), 2)
        one, other = (benefit(after.resampled(half)) for half in halves)
        return (one - other) ** 2 / 4

    fit = risk.fit
    rows, gaps = candidates.extent(at)
    if candidates.of_kind("label")[at]:
        _, chances, refits = refits_by_answer(fit, candidates[[at]], rng)
        benefits, variances = np.array([(benefit(after), variance(after)) for after in refits]).T
        return chances @ benefits, np.sqrt(chances**2 @ variances)
    if not (fit.informs_weights(rows).any() or np.isin(rows, fit.targets).any()):
        return 0.0, 0.0
    fantasies = fantasize(fit, rows, gaps, refit.imputations, rng)
    benefits = np.array([benefit(after) for after in fantasies])
    error = benefits.std(ddof=1) / np.sqrt(len(benefits)) if len(benefits) > 1 else np.nan
    return benefits.mean(), error
