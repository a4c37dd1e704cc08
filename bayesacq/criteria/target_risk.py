"""The predictions that a purchase can improve, and how much each counts."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bayesacq.criteria.objectives import Objective
from bayesacq.models.fit import EVERY_DRAW, Fit

MAX_TARGETS = 1024
TARGET_SETS = 8


@dataclass(frozen=True, eq=False)
class TargetRisk:
    """With a `population`, targets also stand in for rows that are not in the table.

    Those gain from better weights, but not from a cell or a label of their stand-in.
    """

    fit: Fit
    objective: Objective
    population: float | None

    @cached_property
    def audience(self) -> np.ndarray:
        """Positions of the rows through which better weights pay."""
        if self.population is None:
            return self.fit.targets
        targets = np.flatnonzero(self.fit.table.is_target)
        return targets if len(targets) else np.arange(len(self.fit.rows.x))

    @property
    def scale(self) -> float:
        return 1.0 if self.population is None else self.population / len(self.audience)

    @property
    def own_scale(self) -> float:
        return min(self.scale, 1.0)

    def per_draw(self, positions: np.ndarray, draws: Any = EVERY_DRAW) -> np.ndarray:
        fit = self.fit
        return (fit.beliefs if self.population is None else fit.probabilities)(positions, draws)

    def risk(self) -> float:
        own = self.objective.risk(self.fit.target_beliefs).sum()
        if self.scale <= 1:
            return float(self.scale * own)
        return float(own + (self.scale - 1) * self.objective.risk(self._stand_ins).sum())

    def regret(self, world: Fit) -> float:
        """What today's predictions would lose against those of `world`, which knows more."""
        after = world.average(world.beliefs, self.fit.targets)
        regret = self.own_scale * self._regret(self.fit.target_beliefs, after)
        if self.scale > 1:
            after = world.average(self._as_today(world), self.audience)
            regret += (self.scale - 1) * self._regret(self._stand_ins, after)
        return regret

    def sample_audience(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Positions, and weights (set, target) that sum over sets to an unbiased total.

        A large audience is sampled in independent sets, doubtful rows the likelier.
        """
        audience = self.audience
        if len(audience) <= MAX_TARGETS:
            return audience, np.full((1, len(audience)), self.scale, "f4")
        some_draws = slice(None, None, len(self.fit.posterior) // 32)
        doubt = self.objective.risk(self.fit.average(self.per_draw, audience, some_draws))
        chance = doubt + 0.1 * doubt.mean() + 1e-12
        chance /= chance.sum()
        picks = rng.choice(len(audience), MAX_TARGETS, p=chance)
        in_set = np.arange(MAX_TARGETS) % TARGET_SETS == np.arange(TARGET_SETS)[:, None]
        return audience[picks], (in_set * self.scale / (MAX_TARGETS * chance[picks])).astype("f4")

    @cached_property
    def _stand_ins(self) -> np.ndarray:
        return self.fit.average(self.fit.probabilities, self.audience)

    def _as_today(self, world: Fit) -> Any:
        return lambda rows, draws: world.probabilities(rows, draws, self.fit.rows.x[rows])

    def _regret(self, now: np.ndarray, after: np.ndarray) -> float:
        return float(self.objective.regret(now, after[:, None, :, None]).sum())
