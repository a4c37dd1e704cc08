"""What a purchase adds to the posterior precision, with the mode and hyperparameters held still.

An update is FFᵀ for a thin F. It is whitened by the posterior, so that the gain is
½ log|I + FᵀF|: the determinant lemma, on a matrix as small as F is thin.
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from bayesacq.beliefs.belief import EVERY_DRAW
from bayesacq.inference.density import Density
from bayesacq.models.fit import Fit
from bayesacq.outcomes.outcome import Predictive

STEP = 0.05  # in posterior deviations, for differences
VALUES = 64  # one fixed set, for the gaps that are bought
TINY = 1e-30  # a chance in the place of zero


@dataclass(frozen=True, eq=False)
class Update:
    """For each row, a whitened increment FFᵀ of the posterior precision."""

    factors: np.ndarray  # (row, column of F, whitened axis)
    rest: np.ndarray  # (row,): the trace of what the factors leave out

    @classmethod
    def join(cls, updates: list["Update"]) -> "Update":
        """The sum of these updates, row by row."""
        factors = np.concatenate([update.factors for update in updates], axis=1)
        return cls(factors, np.sum([update.rest for update in updates], axis=0))

    def scaled(self, weights: np.ndarray) -> "Update":
        """Each row's update, multiplied by its weight."""
        return Update(self.factors * np.sqrt(weights)[:, None, None], self.rest * weights)

    def pooled(self) -> "Update":
        """The sum over all rows, as one update with no more columns than axes."""
        columns = self.factors.reshape(-1, self.factors.shape[2])
        return Update(np.linalg.qr(columns, "r")[None], self.rest.sum()[None])

    def gain(self) -> np.ndarray:
        """½ log|I + FᵀF| for each row, plus half of `rest`, which counts to first order."""
        thin = self.factors if self.factors.shape[1] <= self.factors.shape[2] else self.factors.mT
        return 0.5 * (np.linalg.slogdet(np.eye(thin.shape[1]) + thin @ thin.mT)[1] + self.rest)


class Updates(Protocol):
    """What each kind of purchase adds to the precision."""

    def label(self, rows: np.ndarray, confusion: np.ndarray) -> Update:
        """The update for one answer, with this P(answer | class), on each row's label."""
        ...

    def features(self, rows: np.ndarray, gaps: np.ndarray) -> Update:
        """The update for buying the cells `gaps` (row, column)."""
        ...


def label_update(jacobians: np.ndarray, p: np.ndarray, confusion: np.ndarray) -> Update:
    """The Fisher information of an answer, given ∂p/∂(whitened weights) as (row, class, axis).

    `confusion` is P(answer | class), for all rows or for each. For a true label and two classes
    this is p(1 − p) xxᵀ.
    """
    chances = (p[:, None] @ confusion).mT
    return Update(confusion.mT @ jacobians / np.sqrt(chances).clip(1e-9), np.zeros(len(p)))


class FisherUpdates:
    """`Updates` for any model with weights, by central differences along the posterior's axes."""

    def __init__(self, fit: Fit) -> None:
        gaussian, density = fit.gaussian, fit.fitter.shared(Density)
        offsets = np.pad(STEP * gaussian.root, ((0, 0), (density.hyper_count, 0)))
        points = gaussian.point + np.vstack([0 * offsets[:1], offsets, -offsets])
        self._fit, self._around = fit, fit.with_draws(density.constrain(points))

    def label(self, rows: np.ndarray, confusion: np.ndarray) -> Update:
        return label_update(*_differentiated(self._around.beliefs(rows)), confusion)

    def features(self, rows: np.ndarray, gaps: np.ndarray) -> Update:
        labelled = self._fit.rows.labelled[rows]
        factors = np.zeros((len(rows), VALUES, len(self._fit.gaussian.root)))
        for at, find in (labelled, self._given_label), (~labelled, self._as_annotator):
            if (at := at & self._fit.informs_weights(rows)).any():
                factors[at] = find(rows[at], gaps[at]).factors
        return Update(factors, np.zeros(len(rows)))

    def _given_label(self, rows: np.ndarray, gaps: np.ndarray) -> Update:
        """The Fisher information of p(value | observed cells, label, w)."""
        chances, predictive = self._imagined(rows, gaps, EVERY_DRAW)
        said = predictive.likelihood(self._fit.rows.label_likelihood[rows].repeat(VALUES, 0))
        joint = chances * said.reshape(len(rows), VALUES, -1).astype(float) + TINY
        return label_update(*_differentiated(joint / joint.sum(1, keepdims=True)), np.eye(VALUES))

    def _as_annotator(self, rows: np.ndarray, gaps: np.ndarray) -> Update:
        """The update for features of unlabelled rows, which count only under co-training.

        The new view tells the row's class to the views that it already has. So it is scored as an
        annotator whose answer is the view's value, with the confusion that the mode implies.
        """
        chances, predictive = self._imagined(rows, gaps, slice(1))
        classes = predictive.nodes().chances.reshape(len(rows), VALUES, -1)
        joint = (chances * classes.astype(float)).mT + TINY
        update = self.label(rows, joint / joint.sum(2, keepdims=True))
        return update.scaled(1.0 * ~np.isnan(self._fit.rows.x[rows]).all(1))

    def _imagined(
        self, rows: np.ndarray, gaps: np.ndarray, draws: slice
    ) -> tuple[np.ndarray | float, Predictive]:
        """Relative chances of the mixture's values for the gaps, and the prediction at each."""
        fit, cases = self._fit, self._fit.cases(rows)
        wanted = gaps[:, fit.rows.encoder.column_of] & np.isnan(cases.x)
        points = fit.mixture.complete(cases.x, wanted, (1, VALUES), draws, None)
        predictive = self._around.predict(cases.completed(points.x), draws)
        return 1.0 if points.weights is None else points.weights, predictive


def _differentiated(chances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The central differences (…, axis) of `chances`, and their values at the mode.

    The last axis of `chances` holds the mode, a step up each axis, and a step down each axis.
    """
    above, below = np.split(chances[..., 1:].astype(float), 2, axis=-1)
    return (above - below) / (2 * STEP), chances[..., 0].astype(float)
