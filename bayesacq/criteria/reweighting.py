"""Gains without retraining: each outcome reweights the posterior draws.

With L[outcome, draw] the likelihood and P[target, class, draw] the prediction, the joint
P(outcome, class of target) is the mean over draws of L × P: one matrix product for all.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayesacq.criteria.criterion import Gains
from bayesacq.criteria.experiments import Experiment, design, teaches
from bayesacq.criteria.target_risk import TargetRisk
from bayesacq.criteria.worlds import fantasize
from bayesacq.data.candidates import Candidates
from bayesacq.parallel import blocks, map_blocks, serial_blas

BLOCK = 1_000_000  # numbers in the largest array of one block of candidates
CACHED_PRODUCT = 250_000  # numbers in one matrix product, so that it is summed while in cache
MANY_CANDIDATES = 10_000


@dataclass(frozen=True)
class SampleSizes:
    draws: range
    groups: int  # of draws; their spread gives the error from the draws
    values: tuple[int, int]  # replicates, whose spread gives the error from sampled values; size
    own_draws: int  # enough for a purchase that changes only its own row's prediction
    refits: int  # for a deployment

    @classmethod
    def screening(cls, draws: int, candidates: int) -> "SampleSizes":
        half = _half(draws)
        if candidates > MANY_CANDIDATES:
            return cls(range(min(half, 256)), groups=4, values=(2, 4), own_draws=32, refits=8)
        values, own_draws = (4, _points(draws // 256)), max(draws // 512 * 32, 32)
        return cls(range(half), groups=8, values=values, own_draws=own_draws, refits=8)

    @classmethod
    def refining(cls, draws: int) -> "SampleSizes":
        """On the draws that the first left untouched, so that its luck does not carry over."""
        half, values = _half(draws), (8, _points(draws // 128))
        untouched = range(draws - half, draws)
        return cls(untouched, groups=8, values=values, own_draws=half // 2, refits=24)

    def own_only(self) -> "SampleSizes":
        step = max(len(self.draws) // self.own_draws, 1)
        return replace(self, draws=self.draws[::step][: self.own_draws])

    @property
    def index(self) -> slice:
        return slice(self.draws.start, self.draws.stop, self.draws.step)


class Reweighting:
    """Scores purchases against one fit."""

    def __init__(self, stakes: TargetRisk, effort: SampleSizes, rng: np.random.Generator) -> None:
        self._stakes, self._fit, self._effort, self._rng = stakes, stakes.fit, effort, rng
        self._is_target = np.isin(np.arange(len(self._fit.rows.x)), self._fit.targets)

    def score(self, candidates: Candidates) -> Gains:
        gain, variance = np.zeros((2, len(candidates)))
        with serial_blas():
            for one in np.flatnonzero(candidates.row < 0):
                gain[one], variance[one] = self._deployment(*candidates.extent(one))
            groups: list[tuple[np.ndarray | None, np.ndarray]] = [
                (None, np.flatnonzero(candidates.of_kind("view", "cell", "row")))
            ]
            groups += [(o.confusion, at) for o, at in candidates.by_offer() if o.kind == "label"]
            for confusion, at in groups:
                gain[at], variance[at] = self._rows(
                    candidates.row[at], candidates.gaps[at], confusion
                )
        return Gains(gain.clip(0), np.sqrt(variance))

    def _rows(self, rows: np.ndarray, gaps: np.ndarray, confusion: np.ndarray | None) -> np.ndarray:
        """Gain and variance of buying each row's `gaps` and, with `confusion`, its label."""
        result = np.zeros((2, len(rows)))
        learns = teaches(self._fit, rows) | (confusion is not None)
        jobs = []
        for wanted, effort, teaching in (
            (learns, self._effort, True),
            (~learns & self._is_target[rows], self._effort.own_only(), False),
        ):
            index = np.flatnonzero(wanted)
            values = effort.values[0] * effort.values[1] if gaps[index].any() else 1
            each = values * max(self._fit.rows.n_classes * len(effort.draws), 4 * gaps.shape[1])
            jobs += [(index[b], effort, teaching) for b in blocks(len(index), BLOCK // each)]
        if learns.any():
            _ = (
                self._audience,
                self._fit.rows.inlier_probability,
            )  # once, before the threads race for them

        def run(job: tuple[tuple[np.ndarray, SampleSizes, bool], np.random.Generator]) -> None:
            (at, effort, teaching), rng = job
            trial = design(
                self._fit, rows[at], gaps[at], confusion, effort.index, effort.values, rng
            )
            result[:, at] = self._measure(trial, effort, teaching)

        map_blocks(run, list(zip(jobs, self._rng.spawn(len(jobs)))))
        return result

    def _measure(self, trial: Experiment, effort: SampleSizes, teaching: bool) -> np.ndarray:
        regret = self._own_regret(trial, effort)  # (row, outcome, group)
        variance = np.zeros(len(regret))
        if teaching and len(self._audience[0]):
            by_group, by_set = self._audience_regret(trial)
            regret += by_group
            variance += _variance_of_sum(by_set.sum(1))
        variance += _variance_of_sum(regret.sum(1))
        if trial.x.shape[1] > 1:
            variance += _variance_of_sum(regret.reshape(len(regret), effort.values[0], -1).sum(2))
        return np.array([regret.sum((1, 2)), variance])

    def _own_regret(self, trial: Experiment, effort: SampleSizes) -> np.ndarray:
        """In the bought row's own prediction, if it is a target."""
        count, values, classes, draws = trial.joint.shape
        regret = np.zeros((count, values * trial.confusion.shape[1], effort.groups))
        if not (mine := self._is_target[trial.positions]).any():
            return regret
        fit, rows = self._fit, trial.positions[mine]
        in_group = np.eye(effort.groups, dtype="f4").repeat(draws // effort.groups, 0) / draws
        joint = (trial.joint.reshape(-1, draws) @ in_group).reshape(count, values, classes, -1)[
            mine
        ]
        now = fit.target_beliefs[np.searchsorted(fit.targets, rows)]

        # Near a decision's boundary, these draws' error in today's belief would pass for a gain.
        # All draws know that belief better, so only their smaller error is left in the groups.
        before = joint[:, 0]
        if values > 1:
            distinct, index = np.unique(rows, return_inverse=True)
            before = (fit.beliefs(distinct, effort.index) @ in_group)[index]
        error = (before - before.mean(-1, keepdims=True)) * np.sqrt(draws / len(fit.posterior))
        joint = (
            joint * ((now[..., None] / effort.groups + error).clip(0) / before.clip(1e-30))[:, None]
        )

        joint = joint[:, :, None] * trial.confusion.T[..., None]
        joint = joint.reshape(len(rows), -1, classes, effort.groups)
        regret[mine] = self._stakes.own_scale * self._stakes.objective.regret(now, joint)
        return regret

    def _audience_regret(self, trial: Experiment) -> tuple[np.ndarray, np.ndarray]:
        """In every other target's prediction, by group of draws and by set of targets."""
        targets, weights, now, channels = self._audience
        likelihood = trial.likelihood
        count, outcomes, _ = likelihood.shape
        groups = len(channels)
        likelihood = likelihood.reshape(count * outcomes, groups, -1).transpose(1, 0, 2)
        rows = trial.positions.repeat(outcomes).astype("i4")
        parts = []
        for block in blocks(len(rows), max(CACHED_PRODUCT // (groups * channels.shape[2]), 48)):
            product = likelihood[:, block] @ channels
            product = product.reshape(groups, product.shape[1], -1, len(targets))
            skip = rows[block], targets
            parts.append(self._stakes.objective.total_regret(product, now, weights, skip))
        by_group, by_set = (np.vstack(part).reshape(count, outcomes, -1) for part in zip(*parts))
        genuine = self._fit.rows.inlier_probability[
            trial.positions, None, None
        ]  # junk teaches nothing
        return genuine * by_group, genuine * by_set

    @cached_property
    def _audience(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Positions, weights, beliefs, and channels as (group, draw, channel by target)."""
        objective, effort = self._stakes.objective, self._effort
        targets, weights = self._stakes.sample_audience(self._rng)
        beliefs = self._stakes.per_draw(targets, effort.index)
        channels = objective.channels(beliefs)
        keep = objective.movable(channels)
        channels = np.ascontiguousarray(channels[keep].T / np.float32(len(effort.draws)))
        shape = effort.groups, len(effort.draws) // effort.groups, channels[0].size
        weights = np.ascontiguousarray(weights[:, keep])
        return targets[keep].astype("i4"), weights, beliefs[keep].mean(-1), channels.reshape(shape)

    def _deployment(self, rows: np.ndarray, gaps: np.ndarray) -> np.ndarray:
        """Importance weights collapse over many rows, so imagined outcomes are refitted."""
        if not teaches(self._fit, rows).any():  # then each row changes its own prediction alone
            return self._rows(rows, gaps, None).sum(1)
        worlds = fantasize(self._fit, rows, gaps, self._effort.refits, self._rng)
        regrets = np.array([self._stakes.regret(world) for world in worlds])
        return np.array([regrets.mean(), regrets.var(ddof=1) / len(regrets)])


def _half(draws: int) -> int:
    """Rounded down, so that every group gets as many draws."""
    return draws // 64 * 32


def _points(wanted: int) -> int:
    """A power of two, as Sobol points need; it grows with the draws, so that all noise falls."""
    return int(2 ** np.log2(np.clip(wanted, 4, 32)).astype(int))


def _variance_of_sum(parts: np.ndarray) -> np.ndarray:
    """Of the sum of independent, like parts along the last axis."""
    count = parts.shape[-1]
    return count * parts.var(-1, ddof=1) if count > 1 else np.zeros(len(parts))
