"""A purchase as an experiment: its possible outcomes, and their likelihood under each draw."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import ndtri

from bayesacq.beliefs.encoded_table import EncodedTable
from bayesacq.crowds.answers import Reply
from bayesacq.losses.loss import Loss
from bayesacq.outcomes.histogram import Histogram
from bayesacq.outcomes.outcome import Answers, Predictive

DEGREE = 3  # of `Experiment.scores`: a few smooth functions hold nearly all that an answer tells


@dataclass(frozen=True, eq=False)
class Experiment:
    """One purchase in each of some rows: the values of the bought gaps, then a label's answer.

    Either part may be absent. An outcome is a pair of a value and an answer, and has the number
    value · answers + answer.
    """

    positions: np.ndarray
    x: np.ndarray  # (row, value, feature)
    weights: np.ndarray  # P(value | all that is known of the row, draw): (row, value, draw or 1)
    predictive: Predictive  # of the label, for each row and value, given what was said of it
    error: np.ndarray | None  # of the source that is asked for the label; None if none is
    exact: np.ndarray  # (row,): whether the values bring no Monte Carlo error

    @cached_property
    def answers(self) -> Answers | None:
        """The answers that the source may give, for each row and value; None if none is asked."""
        return None if self.error is None else self.predictive.answers(self.error)

    @property
    def n_outcomes(self) -> int:
        return self.x.shape[1] * (1 if self.answers is None else self.answers.values.shape[1])

    @cached_property
    def likelihood(self) -> np.ndarray:
        """P(outcome | draw), shaped (row, outcome, draw)."""
        draws = self.predictive.parameters.shape[-1]
        if self.answers is None:
            return np.broadcast_to(self.weights, (*self.x.shape[:2], draws))
        chances = self._weighted(self.predictive.nodes().chances)
        if self.answers.confusion is not None:
            chances = self.answers.confusion.mT.astype("f4") @ chances
        return chances.reshape(len(self.x), -1, draws)

    @cached_property
    def scores(self) -> np.ndarray | None:
        """Polynomials of degree 1 to `DEGREE` in the answer's normal score.

        They are orthonormal under P(outcome), and shaped (row, degree, outcome). The result is None
        unless the outcomes are answers about a number, since other outcomes have no order.
        """
        if self.answers is None or not self.predictive.is_numeric or self.x.shape[1] > 1:
            return None
        chance = self.likelihood.mean(-1, dtype=float) + 1e-12
        chance /= chance.sum(1, keepdims=True)
        z = ndtri((chance.cumsum(1) - chance / 2).clip(1e-4, 1 - 1e-4))
        root = np.sqrt(chance)[..., None]
        orthonormal = np.linalg.qr(root * z[..., None] ** np.arange(DEGREE + 1))[0]
        return (orthonormal / root)[..., 1:].mT.astype("f4")

    def signals(self) -> np.ndarray:
        """The outcome as a linear observation of the draws, with noise of unit variance.

        A signal is Σ^(−½) (E[t | draw] − E[t]), where t is the outcome's indicator vector (for a
        number, its first score) and Σ is the mean over draws of Cov(t | draw). The shape is (row,
        axis, draw). The mean square over draws is each axis's signal-to-noise ratio.
        """
        likelihood = self.likelihood.astype(float)
        mean, count = likelihood.mean(-1, keepdims=True), likelihood.shape[-1]
        centred = likelihood - mean
        if self.scores is not None:
            signals = self.scores[:, :1] @ centred
            return signals / np.sqrt((1 - (signals**2).mean(-1, keepdims=True)).clip(1e-3))
        noise = mean * np.eye(likelihood.shape[1]) - likelihood @ likelihood.mT / count
        values, vectors = np.linalg.eigh(noise)  # the first is zero, since the chances sum to one
        return (vectors / np.sqrt(values.clip(1e-9))[:, None])[..., 1:].mT @ centred

    def statistics(self, loss: Loss, in_group: np.ndarray) -> np.ndarray:
        """P(outcome) · E[the loss's statistics of the row's own label | outcome].

        The draws are summed with the weights `in_group` (draw, group), which gives the shape
        (row, outcome, statistic, group). For a number, the outcomes may be finer than those of
        `likelihood`. They are still numbered value by value.
        """

        def grouped(by_draw: np.ndarray) -> np.ndarray:
            flat = self._weighted(by_draw).reshape(-1, len(in_group)) @ in_group
            return flat.reshape(*by_draw.shape[:2], -1)

        if self.answers is None:
            joint = grouped(loss.statistics(self.predictive))
        else:
            joint = loss.of_histogram(
                self._joint_with_answer(self.predictive.split_at(loss.breaks), grouped)
            )
        return joint.reshape(len(self.x), -1, *joint.shape[-2:])

    def sample(self, draw: int, rng: np.random.Generator) -> np.ndarray:
        """Draw the number of one outcome for each row, from P(outcome | this draw)."""
        cumulative = self.likelihood[..., draw].cumsum(1)
        return (rng.random((len(cumulative), 1)) > cumulative[:, :-1]).sum(1)

    def apply(self, rows: EncodedTable, outcomes: np.ndarray) -> EncodedTable:
        """`rows` with the values and the answer of each row's outcome filled in."""
        each, values = np.arange(len(outcomes)), self.x.shape[1]
        value, answer = np.divmod(outcomes, self.n_outcomes // values)
        rows = rows.given(
            self.positions, self.x[each, value], rows.label_likelihood[self.positions]
        )
        if self.answers is None:
            return rows
        return self._record(rows, self.answers.values[each * values + value, answer])

    def _record(self, rows: EncodedTable, said: np.ndarray) -> EncodedTable:
        """`rows` with these answers added to the evidence on their labels."""
        assert self.error is not None
        return rows.with_answers(self.positions, said, self.error)

    def _joint_with_answer(self, predictive: Predictive, grouped: Any) -> Histogram:
        """P(label, answer) by group of draws. `grouped` sums the draws of each group."""
        assert self.error is not None
        return predictive.by_answer(self.error, grouped(predictive.nodes().chances))

    def _weighted(self, by_draw: np.ndarray) -> np.ndarray:
        """Multiply an array (row · value, any, draw) by P(value | draw)."""
        if self.x.shape[1] == 1:
            return by_draw
        return by_draw * self.weights.reshape(len(by_draw), 1, -1)


@dataclass(frozen=True, eq=False)
class Consultation(Experiment):
    """An experiment that asks annotators whose errors differ between the draws."""

    annotators: np.ndarray  # (row,)
    reply: Reply  # for each row and value

    @cached_property
    def answers(self) -> Answers:
        return Answers(self.reply.values, None)

    @cached_property
    def likelihood(self) -> np.ndarray:
        chances = self._weighted(self.reply.chances)
        return chances.reshape(len(self.x), -1, chances.shape[-1])

    def _record(self, rows: EncodedTable, said: np.ndarray) -> EncodedTable:
        return rows.with_opinions(self.positions, said, self.annotators)

    def _joint_with_answer(self, predictive: Predictive, grouped: Any) -> Histogram:
        return self.reply.joint(predictive, grouped)
