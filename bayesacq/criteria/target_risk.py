"""The decisions that a purchase can improve, and how much each counts."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bayesacq.beliefs.belief import EVERY_DRAW, Belief
from bayesacq.compat.names import former_members
from bayesacq.losses.loss import Loss

MAX_TARGETS = 1024  # over which regret is summed; more are sampled
TARGET_SETS = 8  # into which that sample is dealt, so that their spread gives its error


class EvaluationRows(NamedTuple):
    """Rows over which regret is summed."""

    positions: np.ndarray
    weights: np.ndarray  # (set, row); the sum over sets is an unbiased total
    is_own: np.ndarray  # whether it is the row itself, and so knows what was said of its label


@former_members
@dataclass(frozen=True, eq=False)
class TargetRisk:
    """The sum over the targets of the expected loss of the best decision.

    Parameters
    ----------
    fit : Belief
    loss : Loss
    population : float, optional
        The number of decisions in all. Those beyond the targets are about future rows, which the
        targets represent (or all rows, if there never were targets). Future rows gain from a
        better model, but not from a cell or a label of the row that represents them.
    row_weights : ndarray, optional
        A factor on the loss, for each row of the table.

    Examples
    --------
    >>> loss = ba.RiskReduction(1).decision_loss(table)
    >>> ba.TargetRisk(study.fit, loss).risk() < len(table.targets)
    True
    """

    fit: Belief
    loss: Loss
    population: float | None = None
    row_weights: np.ndarray | None = None

    @cached_property
    def own_weights(self) -> np.ndarray:
        """How much the decision about each row of the table counts; zero if it is no target."""
        return self.fit.table.is_target * self._row_factors * min(self._decisions_per_target, 1.0)

    @cached_property
    def population_weights(self) -> np.ndarray:
        """How many future rows each row of the table represents."""
        represents = self._ever_targets if self._ever_targets.any() else True
        beyond = max(self._decisions_per_target - self._ever_targets.any(), 0.0)
        return represents * self._row_factors * beyond

    @property
    def target_statistics(self) -> np.ndarray:
        """The loss's statistics of `fit.targets`."""
        return self.fit.target_statistics(self.loss)

    def row_statistics(self, positions: np.ndarray) -> np.ndarray:
        """The loss's statistics of any rows of the table, given what was said of their labels."""
        fit, labels = self.fit, self.fit.rows.labels[positions]
        certain = self.loss.certain(labels[~np.isnan(labels)], fit.table)
        statistics = np.empty((len(labels), certain.shape[1]))
        statistics[~np.isnan(labels)] = certain
        is_target = np.isin(positions, fit.targets)
        at = np.searchsorted(fit.targets, positions[is_target])
        statistics[is_target] = self.target_statistics[at]
        rest = np.isnan(labels) & ~is_target
        statistics[rest] = fit.row_statistics(self.loss, positions[rest])
        return statistics

    def risk(self) -> float:
        """The weighted expected loss of the best decisions, over targets and future rows.

        It includes what remains for targets whose label is known, such as a treatment's cost.
        """
        targets = np.flatnonzero(self.fit.table.is_target)
        own = self.own_weights[targets] @ self.loss.risk(self.row_statistics(targets))
        return float(own + self._future_total(self.loss.risk))

    def avoidable_risk(self) -> float:
        """What knowing every label would save, which no gain can exceed."""
        own = self.own_weights[self.fit.targets] @ self.loss.avoidable_risk(self.target_statistics)
        return float(own + self._future_total(self.loss.avoidable_risk))

    def regret(self, after: Belief, *, on_average: bool = False) -> float:
        """The expected loss of today's decisions less that of the best ones, under `after`.

        With `on_average`, a target whose label `after` knows counts by today's expectation of that
        regret, which is its avoidable risk.
        """
        fit, future, (targets, now) = self.fit, self._future_rows, self._counted_targets

        def regret(now: np.ndarray, later: np.ndarray) -> np.ndarray:
            return self.loss.regret(now, later[:, None, :, None])[:, 0, 0]

        later = after.row_statistics(self.loss, targets)
        own = regret(now, later)
        if on_average and not fit.rows.outcome.is_censored:  # or being known tells of the label
            own = np.where(after.rows.known[targets], self.loss.avoidable_risk(now), own)
        total = self.own_weights[targets] @ own
        if len(future):
            later = after.mean_statistics(self.loss, fit.cases(future))
            total += self.population_weights[future] @ regret(self._population_statistics, later)
        return float(total)

    def scaled(self, factor: float) -> "TargetRisk":
        """This risk, multiplied by `factor`."""
        return replace(self, row_weights=factor * self._row_factors)

    def sampled(self, draws: int, rng: np.random.Generator) -> "TargetRisk":
        """A cheaper risk for `regret`, on random `draws` and about `MAX_TARGETS` of the rows."""
        counts = int(np.count_nonzero(self.own_weights + self.population_weights))
        chance = min(MAX_TARGETS / max(counts, 1), 1.0)
        weights = self._row_factors * (rng.random(len(self._row_factors)) < chance) / chance
        index = np.sort(rng.permutation(self.fit.n_draws)[:draws])
        return replace(self, fit=self.fit.resampled(index), row_weights=weights)

    @cached_property
    def for_learning(self) -> "TargetRisk | None":
        """The same risk under `Belief.for_learning`, if there is such a belief."""
        fit = self.fit.for_learning()
        return None if fit is None else replace(self, fit=fit)

    @property
    def is_settled(self) -> bool:
        """Whether every row that counts has a known label, so that nothing can be gained."""
        return not (self.population_weights + self.own_weights * ~self.fit.rows.known).any()

    def evaluation_rows(self, rng: np.random.Generator) -> EvaluationRows:
        """The targets in doubt and the rows that represent future ones, with their weights.

        If there are more than `MAX_TARGETS`, they are an importance sample in independent sets.
        """
        rows = self.fit.rows
        own = self.own_weights * ~rows.known
        # Where nothing was said of a label, a row and those it represents share one prediction.
        noisy = rows.labelled & (own > 0)
        shared = self.population_weights + own * ~noisy
        positions = np.append(np.flatnonzero(shared), np.flatnonzero(noisy))
        weights = np.append(shared[shared > 0], own[noisy])
        order = np.argsort(positions, kind="stable")
        is_own = order >= np.count_nonzero(shared)
        every = EvaluationRows(positions[order], weights[None, order].astype("f4"), is_own)
        return every if len(positions) <= MAX_TARGETS else self._importance_sample(every, rng)

    def statistics(self, rows: EvaluationRows, draws: Any = EVERY_DRAW) -> np.ndarray:
        """The loss's statistics under each draw: (row, statistic, draw)."""
        if np.array_equal(rows.is_own, self.fit.rows.labelled[rows.positions]):
            return self.fit.statistics_by_draw(self.loss, rows.positions, draws)
        cases = self.fit.cases(rows.positions)
        statistics = self.loss.statistics(self.fit.predict(cases, draws))
        if rows.is_own.any():
            predictive = self.fit.predictive(rows.positions[rows.is_own], draws)
            statistics[rows.is_own] = self.loss.statistics(predictive)
        return statistics

    def _importance_sample(self, every: EvaluationRows, rng: np.random.Generator) -> EvaluationRows:
        """Draw `MAX_TARGETS` rows with replacement, in proportion to weight times doubt.

        A tenth of the mean doubt is added to each row's, which bounds the importance weights.
        """
        fit, [weights] = self.fit, every.weights
        if np.array_equal(every.positions, fit.targets):
            mean = self.target_statistics
        else:
            some_draws = slice(None, None, max(fit.n_draws // 32, 1))
            mean = fit.mean_statistics(self.loss, fit.cases(every.positions), draws=some_draws)
        doubt = self.loss.avoidable_risk(mean).clip(0)
        chance = weights * (doubt + 0.1 * doubt.mean() + 1e-12)
        chance /= chance.sum()
        picks = rng.choice(len(chance), MAX_TARGETS, p=chance)
        in_set = np.arange(MAX_TARGETS) % TARGET_SETS == np.arange(TARGET_SETS)[:, None]
        by_set = in_set * weights[picks] / (MAX_TARGETS * chance[picks])
        return EvaluationRows(every.positions[picks], by_set.astype("f4"), every.is_own[picks])

    @cached_property
    def _counted_targets(self) -> tuple[np.ndarray, np.ndarray]:
        """The positions of the `fit.targets` that have any weight, and their statistics."""
        fit, rows = self.fit, self.fit.targets[self.own_weights[self.fit.targets] > 0]
        if len(rows) == len(fit.targets):
            return rows, self.target_statistics
        return rows, fit.row_statistics(self.loss, rows)

    @cached_property
    def _ever_targets(self) -> np.ndarray:
        """For each row, whether it is a target or was one until it was closed."""
        table = self.fit.table
        return table.is_target | np.isin(np.arange(len(table.ids)), table.closed_targets)

    @property
    def _decisions_per_target(self) -> float:
        """`population` over the number of rows that represent it."""
        if self.population is None:
            return float(self._ever_targets.any())
        return self.population / (int(self._ever_targets.sum()) or len(self._ever_targets))

    @property
    def _row_factors(self) -> np.ndarray:
        return np.ones(len(self.fit.table.ids)) if self.row_weights is None else self.row_weights

    @cached_property
    def _future_rows(self) -> np.ndarray:
        return np.flatnonzero(self.population_weights)

    @cached_property
    def _population_statistics(self) -> np.ndarray:
        fit, future = self.fit, self._future_rows
        if np.array_equal(future, fit.targets) and not fit.rows.labelled[future].any():
            return self.target_statistics
        return fit.mean_statistics(self.loss, fit.cases(future))

    def _future_total(self, measure: Callable[[np.ndarray], np.ndarray]) -> float:
        """The sum over future rows of `measure`, a function of their statistics."""
        if not len(self._future_rows):
            return 0.0
        return self.population_weights[self._future_rows] @ measure(self._population_statistics)
