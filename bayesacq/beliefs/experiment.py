"""A purchase as an experiment: its possible outcomes, and their likelihood under each draw."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesacq.beliefs.encoded_table import EncodedTable
from bayesacq.losses.loss import Loss
from bayesacq.outcomes.outcome import Answers, Predictive


@dataclass(frozen=True, eq=False)
class Experiment:
    """For each of some rows: values that the bought gaps may take, then an answer on the label.

    An outcome is a value and an answer, numbered value by value.
    """

    positions: np.ndarray
    x: np.ndarray  # (row, value, feature)
    weights: np.ndarray  # P(value | all that is known of the row, draw): (row, value, draw or 1)
    predictive: Predictive  # of the label, for each row and value, given what was said of it
    error: np.ndarray | None  # of the source that is asked for the label; None if none is
    exact: bool  # whether the values bring no Monte Carlo error

    @cached_property
    def answers(self) -> Answers | None:
        return None if self.error is None else self.predictive.answers(self.error)

    @property
    def n_outcomes(self) -> int:
        return self.x.shape[1] * (1 if self.answers is None else self.answers.values.shape[1])

    @property
    def likelihood(self) -> np.ndarray:
        """P(outcome | draw), shaped (row, outcome, draw)."""
        draws = self.predictive.parameters.shape[-1]
        if self.answers is None:
            return np.broadcast_to(self.weights, (*self.x.shape[:2], draws))
        chances = self._weighted(self.predictive.nodes().chances)
        if self.answers.confusion is not None:
            chances = self.answers.confusion.mT.astype("f4") @ chances
        return chances.reshape(len(self.x), -1, draws)

    def statistics(self, loss: Loss, in_group: np.ndarray) -> np.ndarray:
        """P(outcome) · E[the loss's statistics of the row's own label | outcome].

        The draws are summed with the weights `in_group` (draw, group), which gives the shape
        (row, outcome, statistic, group).
        """

        def grouped(by_draw: np.ndarray) -> np.ndarray:
            flat = self._weighted(by_draw).reshape(-1, len(in_group)) @ in_group
            return flat.reshape(*by_draw.shape[:2], -1)

        if self.answers is None:
            joint = grouped(loss.statistics(self.predictive))
        else:
            values, chances = self.predictive.nodes()
            confusion = self.answers.confusion
            confusion = np.eye(values.shape[1]) if confusion is None else confusion
            by_answer = confusion.mT[..., None] * grouped(chances)[:, None]
            joint = loss.expect(values[:, None], by_answer)
        return joint.reshape(len(self.x), self.n_outcomes, -1, in_group.shape[1])

    def sample(self, draw: int, rng: np.random.Generator) -> np.ndarray:
        """An outcome for each row, if this draw is the truth."""
        cumulative = self.likelihood[..., draw].cumsum(1)
        return (rng.random((len(cumulative), 1)) > cumulative[:, :-1]).sum(1)

    def apply(self, rows: EncodedTable, outcomes: np.ndarray) -> EncodedTable:
        """The table once each row has had one of its outcomes."""
        each, values = np.arange(len(outcomes)), self.x.shape[1]
        value, answer = np.divmod(outcomes, self.n_outcomes // values)
        evidence = rows.label_likelihood[self.positions]
        if self.answers is not None and self.error is not None:
            said = self.answers.values[each * values + value, answer]
            evidence = rows.outcome.with_answers(evidence, said, self.error)
        return rows.given(self.positions, self.x[each, value], evidence)

    def _weighted(self, by_draw: np.ndarray) -> np.ndarray:
        """(row by value, any, draw), times the chance of each value."""
        if self.x.shape[1] == 1:
            return by_draw
        return by_draw * self.weights.reshape(len(by_draw), 1, -1)
