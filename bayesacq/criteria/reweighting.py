"""Gains without retraining: each outcome reweights the posterior draws.

With L[outcome, draw] the likelihood and S[target, statistic, draw] the loss's statistics,
P(outcome) · E[statistics | outcome] is the mean over draws of L × S: one matrix product for all.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayesacq.beliefs.belief import Belief
from bayesacq.beliefs.experiment import Experiment
from bayesacq.beliefs.fantasy import fantasize
from bayesacq.criteria.criterion import Gains
from bayesacq.criteria.pairs import screen_pairs
from bayesacq.criteria.target_risk import TargetRisk
from bayesacq.data.candidates import Candidates
from bayesacq.parallel import blocks, map_blocks, serial_blas
from bayesacq.progress import tracked

BLOCK = 1_000_000  # numbers in the largest array of one block of candidates
CACHED_PRODUCT = 250_000  # numbers in one matrix product, so that it is summed while in cache
DEPLOYMENT_DRAWS, DEPLOYMENT_ROWS, REPLICATES = 128, 1000, 8
MEASUREMENT_WIDTH = 8  # times a label's room, for the histogram of a number after each answer
MANY_CANDIDATES = 10_000  # of two classes
MAX_PAIRS = 1200  # of row and annotator, with two classes, that are scored in full


@dataclass(frozen=True)
class SampleSizes:
    """The Monte Carlo effort of one pass over candidates."""

    draws: range
    groups: int  # of draws; their spread gives the error from the draws
    values: tuple[int, int]  # replicates, whose spread gives the error from sampled values; size
    own_draws: int  # enough for a purchase that changes only its own row's prediction
    refits: int  # for a deployment
    rivals: int = 3  # of a target's decision, that another row's news may make the best
    is_final: bool = False  # whether a decision to buy rests on its `mcse`

    @classmethod
    def screening(cls, draws: int, candidates: int) -> "SampleSizes":
        """The effort for the first pass, over all candidates, on the first half of the draws."""
        half = _half(draws)
        if candidates > MANY_CANDIDATES:
            return cls(range(min(half, 256)), groups=4, values=(2, 4), own_draws=32, refits=8)
        # With half as many values, the best purchase often fails to get among the leaders.
        values, own_draws = (4, _points(draws // 256)), max(draws // 512 * 32, 32)
        return cls(range(half), groups=8, values=values, own_draws=own_draws, refits=8)

    @classmethod
    def refining(cls, draws: int) -> "SampleSizes":
        """The effort for rescoring the leaders.

        It uses the half of the draws that screening did not, and so has no selection bias.
        """
        half, values = _half(draws), (8, _points(draws // 128))
        untouched = range(draws - half, draws)
        return cls(
            untouched,
            groups=8,
            values=values,
            own_draws=half // 2,
            refits=24,
            rivals=12,
            is_final=True,
        )

    def summed(self, rows: int) -> "SampleSizes":
        """Less effort for gains that are summed over many `rows`, since their errors cancel."""
        return self if rows < 100 else replace(self, values=(2, 4), own_draws=32)

    def own_only(self) -> "SampleSizes":
        """The draws thinned to `own_draws`, for gains in a purchase's own row alone."""
        step = max(len(self.draws) // self.own_draws, 1)
        return replace(self, draws=self.draws[::step][: self.own_draws])

    @property
    def index(self) -> slice:
        return slice(self.draws.start, self.draws.stop, self.draws.step)


class _Evaluation(NamedTuple):
    """The evaluation rows whose decision can change."""

    positions: np.ndarray
    weights: np.ndarray  # (set, row)
    now: np.ndarray  # (row, statistic)
    differences: np.ndarray  # (group, draw, loss difference by row), divided by the draws


class _Pass(NamedTuple):
    """The draws that some candidates are scored on, and the decisions whose regret counts."""

    belief: Belief
    sizes: SampleSizes
    own: bool
    others: bool


class Reweighting:
    """Scores purchases against one belief."""

    def __init__(self, risk: TargetRisk, sizes: SampleSizes, rng: np.random.Generator) -> None:
        self._risk, self._fit, self._sizes, self._rng = risk, risk.fit, sizes, rng
        self._is_target = np.isin(np.arange(len(self._fit.rows.x)), self._fit.targets)

    def score(self, candidates: Candidates) -> Gains:
        """Each candidate's expected regret, clipped to between zero and the avoidable risk.

        It is then multiplied by the chance that a source of labels does not answer "unsure".
        """
        gain, variance = np.zeros((2, len(candidates)))
        if self._risk.is_settled:
            return Gains(gain, variance)
        with serial_blas():
            ceiling = max(self._risk.avoidable_risk(), 0.0)
            if len(many := np.flatnonzero(candidates.row < 0)):
                found = tracked(
                    "Deployments", lambda at: self._deployment(candidates.by_row(at)), many
                )
                gain[many], variance[many] = np.transpose(found)
            features = np.flatnonzero(candidates.of_kind("view", "cell", "row"))
            for at in (features, *candidates.by_source()):
                gain[at], variance[at] = self._group(candidates[at])
        return Gains(*(candidates.answering * np.array([gain.clip(0, ceiling), np.sqrt(variance)])))

    def own_shares(self, candidates: Candidates) -> np.ndarray:
        """Of each gain, the share that is in the decisions about the purchase's own rows."""
        shares, whole = np.ones(len(candidates)), self.score(candidates).gain
        for at in range(len(candidates)):
            each = candidates.by_row(at)
            if self._informs(each).any():
                own = self._rows(each, self._sizes.summed(len(each)), False)
                shares[at] = own[0].sum() * each.answering[0] / whole[at] if whole[at] else 0
        return shares.clip(0, 1)

    def _group(self, candidates: Candidates) -> np.ndarray:
        """`_rows`, except that too many pairs of row and annotator go to `screen_pairs`."""
        most = MAX_PAIRS // (1 + self._fit.width // 4)
        if self._sizes.is_final or len(candidates) <= most or candidates.annotator[0] < 0:
            return self._rows(candidates, self._sizes)
        own = self._fit.own_gains(self._risk.loss, candidates)
        own *= self._is_target[candidates.row] * self._risk.own_weights[candidates.row]
        return screen_pairs(
            candidates, own, lambda at: self._rows(candidates[at], self._sizes), most, self._rng
        )

    def _informs(self, candidates: Candidates) -> np.ndarray:
        """Whether each candidate's outcome would move the posterior."""
        return self._fit.informs_weights(candidates.row) | candidates.of_kind("label")

    def _rows(self, candidates: Candidates, sizes: SampleSizes, teaches: bool = True) -> np.ndarray:
        """The gain and its variance (2, candidate), of candidates that share a `Belief.trial`.

        Without `teaches`, only the decision about each candidate's own row counts.
        """
        fit, result = self._fit, np.zeros((2, len(candidates)))
        rows, gaps, asks = candidates.row, candidates.gaps, candidates.of_kind("label").any()
        jobs, width = [], fit.width if asks or self._risk.loss.needs_nodes else 4
        if asks and not (offer := candidates.offers[candidates.offer[0]]).settles:
            learned = fit.width if offer.confusion is None else 1  # a confusion for each draw
            width *= MEASUREMENT_WIDTH if fit.rows.outcome.numeric else learned
        informs = teaches & self._informs(candidates)
        for wanted, how in self._passes(informs, self._is_target[rows], sizes):
            index = np.flatnonzero(wanted)
            values = how.sizes.values[0] * how.sizes.values[1] if gaps[index].any() else 1
            each = values * max(width * len(how.sizes.draws), 4 * gaps.shape[1])
            jobs += [(index[b], how) for b in blocks(len(index), BLOCK // each)]
        if any(how.others for _, how in jobs):  # once, before the threads race for them
            _ = self._evaluation, fit.rows.inlier_probability

        def run(job: tuple[tuple[np.ndarray, _Pass], np.random.Generator]) -> np.ndarray:
            (at, how), rng = job
            experiment = how.belief.trial(candidates[at], how.sizes.index, how.sizes.values, rng)
            return self._measure(experiment, how)

        found = map_blocks(run, list(zip(jobs, self._rng.spawn(len(jobs)))), "Scoring")
        for (at, _), part in zip(jobs, found):
            result[:, at] += part
        return result

    def _passes(
        self, informs: np.ndarray, is_target: np.ndarray, sizes: SampleSizes
    ) -> list[tuple[np.ndarray, _Pass]]:
        """The passes to make, each with a mask of its candidates. Their gains add up.

        Other rows' decisions are judged by `Belief.for_learning`, and the own row's by the fit.
        """
        own_only = _Pass(self._fit, sizes.own_only(), own=True, others=False)
        if not informs.any() or (learner := self._fit.for_learning()) is None:
            return [(is_target, own_only)]
        together = learner is self._fit
        return [
            (informs, _Pass(learner, sizes, own=together, others=True)),
            (is_target & ~(informs & together), own_only),
        ]

    def _measure(self, experiment: Experiment, how: _Pass) -> np.ndarray:
        """The gain and its variance (2, row) of one experiment, in one pass.

        The variance adds those between groups of draws, replicates of values and sets of targets.
        """
        (count, _, _), groups, replicates = (
            experiment.x.shape,
            how.sizes.groups,
            how.sizes.values[0],
        )
        by_group, variance = np.zeros((count, groups)), np.zeros(count)
        by_replicate = np.zeros((count, 1 if experiment.exact.all() else replicates))
        if how.own and (mine := self._is_target[experiment.positions]).any():
            own = self._own_regret(experiment, mine, how.sizes, by_replicate.shape[1])
            weights = self._risk.own_weights[experiment.positions[mine], None]
            by_group[mine], by_replicate[mine] = (weights * part for part in own)
        if how.others and len(self._evaluation.positions):
            regret, by_set = self._others_regret(experiment)
            by_group += regret.sum(1)
            by_replicate += regret.reshape(*by_replicate.shape, -1).sum(2)
            variance += _variance_of_sum(by_set.sum(1))
        variance += _variance_of_sum(by_group) + ~experiment.exact * _variance_of_sum(by_replicate)
        return np.array([by_group.sum(1), variance])

    def _own_regret(
        self, experiment: Experiment, mine: np.ndarray, sizes: SampleSizes, replicates: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """The regret in the bought rows' own decisions: (row, group) and (row, replicate).

        `mine` marks the experiment's rows that are targets. Only those are returned.
        """
        fit, loss, draws = self._fit, self._risk.loss, len(sizes.draws)
        in_group = np.eye(sizes.groups, dtype="f4").repeat(draws // sizes.groups, 0) / draws
        now = self._risk.target_statistics[fit.targets.searchsorted(experiment.positions[mine])]

        def regret(now: np.ndarray, joint: np.ndarray) -> np.ndarray:
            # Near a decision's boundary, any gap between today's belief and the mean of these later
            # ones would pass for a gain. So they are moved to today's, which all draws know better,
            # and only that smaller error is left in the groups.
            before = joint.sum(1)
            error = (before - before.mean(-1, keepdims=True)) * np.sqrt(draws / fit.n_draws)
            wanted = now[..., None] / joint.shape[-1] + error
            return loss.regret(now, loss.recentred(joint, before, wanted))

        own = regret(now, joint := experiment.statistics(loss, in_group)[mine])
        is_true_number = loss.numeric and experiment.error == 0
        if is_true_number and not fit.rows.outcome.is_censored:  # and not just its nearest node
            own *= (loss.avoidable_risk(now).clip(0) / (own.sum((1, 2)) + 1e-30))[:, None, None]
        by_replicate, sampled = (
            own.reshape(len(own), replicates, -1).sum(2),
            ~experiment.exact[mine],
        )
        if sizes.is_final and sampled.any():
            # That move also takes out much of the replicates' error, as their jackknife shows.
            pooled = joint[sampled].sum(-1, keepdims=True) * replicates / (replicates - 1)
            for at, part in enumerate(np.split(np.arange(joint.shape[1]), replicates)):
                without = regret(now[sampled], np.delete(pooled, part, 1)).sum((1, 2))
                by_replicate[sampled, at] = (1 / replicates - 1) * without
        return own.sum(1), by_replicate

    def _others_regret(self, experiment: Experiment) -> tuple[np.ndarray, np.ndarray]:
        """The regret in all other rows' decisions: (row, outcome, group), (row, outcome, set)."""
        targets, weights, now, differences = self._evaluation
        likelihood = self._risk.loss.factors(experiment.likelihood, experiment.scores)
        count, outcomes, _ = likelihood.shape
        groups = len(differences)
        likelihood = likelihood.reshape(count * outcomes, groups, -1).transpose(1, 0, 2)
        rows = experiment.positions.repeat(outcomes).astype("i4")
        parts = []
        for block in blocks(len(rows), max(CACHED_PRODUCT // (groups * differences.shape[2]), 48)):
            product = likelihood[:, block] @ differences
            product = product.reshape(groups, product.shape[1], -1, len(targets))
            parts.append(
                self._risk.loss.total_regret(product, now, weights, (rows[block], targets))
            )
        by_group, by_set = (np.vstack(part).reshape(count, outcomes, -1) for part in zip(*parts))
        # A corrupt row says nothing of the others.
        inlier = self._fit.rows.inlier_probability[experiment.positions, None, None]
        return inlier * by_group, inlier * by_set

    @cached_property
    def _evaluation(self) -> _Evaluation:
        risk, loss, sizes = self._risk.for_learning, self._risk.loss, self._sizes
        assert risk is not None
        rows = risk.evaluation_rows(self._rng)
        statistics = risk.statistics(rows, sizes.index)
        differences = loss.leading(loss.loss_differences(statistics), sizes.rivals)
        keep = loss.can_change_decision(differences)
        differences = np.ascontiguousarray(differences[keep].T / np.float32(len(sizes.draws)))
        shape = sizes.groups, len(sizes.draws) // sizes.groups, differences[0].size
        return _Evaluation(
            rows.positions[keep].astype("i4"),
            np.ascontiguousarray(rows.weights[:, keep]),
            statistics[keep].mean(-1),
            differences.reshape(shape),
        )

    def _deployment(self, each: Candidates) -> np.ndarray:
        """The gain and its variance, for a purchase that covers many rows.

        If those rows teach the model, importance weights would collapse, so it is refitted to
        imagined outcomes. Otherwise the gain is the sum of the rows' own gains.
        """
        rows, gaps = each.row, each.gaps
        if not self._fit.informs_weights(rows).any():  # each row changes its own decision alone
            at = self._rng.permutation(len(rows))[:DEPLOYMENT_ROWS]
            gain, variance = self._rows(each[at], self._sizes.summed(len(at))) * len(rows) / len(at)
            unseen = (1 - len(at) / len(rows)) * len(at) * gain.var()
            return np.array([gain.sum(), variance.sum() + unseen])
        regrets = []
        for part in np.array_split(np.arange(self._sizes.refits), REPLICATES):
            # Each replicate has its own draws and targets, so that their error is seen too.
            risk = self._risk.sampled(DEPLOYMENT_DRAWS, self._rng)
            fantasies = fantasize(risk.fit, rows, gaps, len(part), self._rng, roughly=True)
            regrets.append(np.mean([risk.regret(fantasy) for fantasy in fantasies]))
        return np.array([np.mean(regrets), np.var(regrets, ddof=1) / REPLICATES])


def _half(draws: int) -> int:
    """Half of the draws, rounded down to a multiple of 32 so that groups are of equal size."""
    return draws // 64 * 32


def _points(wanted: int) -> int:
    """`wanted`, rounded down to a power of two from 4 to 32, as Sobol points need."""
    return int(2 ** np.log2(np.clip(wanted, 4, 32)).astype(int))


def _variance_of_sum(parts: np.ndarray) -> np.ndarray:
    """The variance of the sum over the last axis, if its parts are independent and alike."""
    count = parts.shape[-1]
    return count * parts.var(-1, ddof=1) if count > 1 else np.zeros(len(parts))
