"""The criterion of Williams, Liao and Carin as they compute it: retrain for every outcome."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from bayesacq.arguments import check_count
from bayesacq.criteria.criterion import Gains
from bayesacq.criteria.experiments import teaches
from bayesacq.criteria.risk import RiskCriterion
from bayesacq.criteria.target_risk import TargetRisk
from bayesacq.criteria.worlds import answer_refits, fantasize
from bayesacq.data.candidates import Candidates
from bayesacq.models.fit import Fit
from bayesacq.parallel import blocks, map_tasks, serial_blas

CANDIDATES_PER_TASK = 16


@dataclass(frozen=True, eq=False)
class Refit(RiskCriterion):
    """`RiskReduction` by retraining: slow, and the reference for it.

    Parameters
    ----------
    loss, population
        As for `RiskReduction`.
    imputations : int
        Values tried for the gaps of each purchase. The paper uses one, which leaves no `mcse`.
    paired : bool
        Take the risk now from the same retrained models as the risk after. The expectation is
        the same, and most of the noise cancels. False gives the paper's plain difference.
    executor : concurrent.futures.Executor or dask.distributed.Client, optional
        Spreads the candidates. The gains are the same.
    """

    imputations: int = 8
    paired: bool = True
    executor: Any = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("imputations", self.imputations, 1)

    def score(self, fit: Fit, candidates: Candidates, rng: np.random.Generator) -> Gains:
        parts = blocks(len(candidates), CANDIDATES_PER_TASK)
        tasks = zip((candidates[part] for part in parts), rng.spawn(len(parts)))
        work = partial(Refit._score_task, replace(self, executor=None), fit)
        results = [gains for task in map_tasks(work, tasks, self.executor) for gains in task]
        return Gains(*np.reshape(results, (-1, 2)).T)

    def _score_task(
        self, fit: Fit, task: tuple[Candidates, np.random.Generator]
    ) -> list[tuple[float, float]]:
        candidates, rng = task
        stakes = self.stakes(fit)
        with serial_blas():
            return [self._score_one(stakes, candidates, at, rng) for at in range(len(candidates))]

    def _score_one(
        self, stakes: TargetRisk, candidates: Candidates, at: int, rng: np.random.Generator
    ) -> tuple[float, float]:
        fit = stakes.fit
        rows, gaps = candidates.extent(at)
        confusion = candidates.offers[candidates.offer[at]].confusion
        if confusion is not None:
            _, chances, worlds = answer_refits(fit, rows, confusion, rng)
            benefits, variances = np.array([self._benefit(stakes, w) for w in worlds]).T
            return chances @ benefits, np.sqrt(chances**2 @ variances)
        if not (teaches(fit, rows).any() or np.isin(rows, fit.targets).any()):
            return 0.0, 0.0
        imagined = fantasize(fit, rows, gaps, self.imputations, rng)
        benefits = np.array([self._benefit(stakes, world)[0] for world in imagined])
        error = benefits.std(ddof=1) / np.sqrt(len(benefits)) if len(benefits) > 1 else np.nan
        return benefits.mean(), error

    def _benefit(self, stakes: TargetRisk, world: Fit) -> tuple[float, float]:
        """The benefit, and its variance as judged from the two halves of the new draws."""

        def benefit(after: Fit) -> float:
            return (
                stakes.regret(after) if self.paired else stakes.risk() - self.stakes(after).risk()
            )

        if world.posterior is stakes.fit.posterior:
            return benefit(world), 0.0
        halves = np.array_split(np.arange(len(world.posterior)), 2)
        one, other = (benefit(world.resampled(half)) for half in halves)
        return benefit(world), (one - other) ** 2 / 4
