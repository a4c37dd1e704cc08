"""Annotators' answers, and the seam for a model of their errors: one for each kind of label.

*Evidence* is the likelihood of a row's label, in the form of `EncodedTable.label_likelihood`. Draws
or chains are the last axis of every array.
"""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np

from bayesacq.losses.loss import Loss
from bayesacq.outcomes.histogram import Histogram
from bayesacq.outcomes.outcome import Outcome, Predictive


class Said(NamedTuple):
    """All that was said of the labels of some rows."""

    answers: np.ndarray  # (row, learned annotator), as the table stores them
    stated: np.ndarray  # the evidence from true labels and from annotators of a stated error

    def of(self, rows: Any) -> "Said":
        return Said(self.answers[rows], self.stated[rows])

    @property
    def is_answered(self) -> np.ndarray:
        return ~np.isnan(self.answers).all(1)


class Asked(NamedTuple):
    """A next answer for each of some rows: what was said of the row so far, and who is asked."""

    said: Said
    annotators: np.ndarray  # one for each row


class Effects(NamedTuple):
    """The parameters of the answers' likelihood, or a gradient in them."""

    # (annotator + 1, draw): the log odds of a mistake, or the log of the noise. The last is shared.
    error: np.ndarray
    bias: np.ndarray  # (annotator + 1, entry, draw); again the last is shared
    common: np.ndarray  # (entry, draw): further shared parameters, each standard normal a priori
    tilt: np.ndarray  # (entry, draw): a correction to the features' forecast of the labels

    def at(self, draws: Any) -> "Effects":
        return Effects(*(part[..., draws] for part in self))


class Likelihood(Protocol):
    """The likelihood of what was said of some rows, with their true labels integrated out."""

    def __call__(self, effects: Effects) -> tuple[np.ndarray, Effects]:
        """log p(all that was said | forecast, effects) up to a constant, and its gradient."""
        ...

    def evidence(self, effects: Effects) -> np.ndarray:
        """Each row's evidence, averaged over these posterior draws of the effects.

        The effects should be those that the other rows imply, so that no answer vouches for itself.
        """
        ...

    def tilt_gradient(self, effects: Effects) -> np.ndarray:
        """∂ log p / ∂ tilt (entry, draw), with each draw's errors and the draws' mean tilt."""
        ...


class Reply(Protocol):
    """The distribution of an annotator's next answer, in each of some rows."""

    @property
    def values(self) -> np.ndarray:
        """The possible answers (row, answer)."""

    @property
    def chances(self) -> np.ndarray:
        """P(answer | draw), shaped (row, answer, draw)."""

    def joint(self, predictive: Predictive, grouped: Any) -> Histogram:
        """P(answer, label), as `Predictive.by_answer` gives it.

        `grouped` sums an array (row, any, draw) over each group of draws.
        """
        ...


class ErrorModel(ABC):
    """How annotators err about one kind of label.

    An error is on one of three scales. Users state a chance of a mistake or a deviation. `Effects`
    hold its *linked* value, a log odds or a log. Two errors add as *amounts*, chances or variances.
    """

    is_share: ClassVar[bool]  # whether an error is a chance, and not a deviation

    def __init__(self, outcome: Outcome) -> None:
        self.outcome: Any = outcome

    @property
    @abstractmethod
    def sizes(self) -> tuple[int, int, int]:
        """The number of entries in one annotator's `Effects.bias`, in `common` and in `tilt`."""

    @property
    @abstractmethod
    def guessing(self) -> float:
        """The error of an annotator who knows nothing of the row."""

    @property
    @abstractmethod
    def answers_to_know(self) -> float:
        """About how many answers tell as much of an annotator as the pooled prior does."""

    @abstractmethod
    def linked(self, error: np.ndarray) -> np.ndarray:
        """The linked value of a chance or a deviation."""

    @abstractmethod
    def unlinked(self, linked: np.ndarray) -> np.ndarray:
        """The inverse of `linked`."""

    @abstractmethod
    def amount(self, linked: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The amount of a linked error, and its derivative."""

    @abstractmethod
    def from_amount(self, amount: np.ndarray) -> np.ndarray:
        """The linked value of an amount."""

    @property
    @abstractmethod
    def overlap(self) -> float:
        """c in the sum of two amounts, a + b − c · a b. A second mistake may undo a first."""

    @abstractmethod
    def forecast(self, predictive: Predictive, weights: np.ndarray) -> np.ndarray:
        """The predictive, averaged with these weights (row, draw), as `likelihood` takes it."""

    @abstractmethod
    def likelihood(self, said: Said, forecast: np.ndarray | None) -> Likelihood:
        """The likelihood of `said`. Without a forecast, all rows have one prior on the label."""

    @abstractmethod
    def predicted(self, of_model: Predictive, effects: Effects) -> Predictive:
        """p(true label | features, draw): the label model's predictive, under the draws' tilt."""

    @abstractmethod
    def evidence(self, said: Said, predicted: Predictive, effects: Effects) -> np.ndarray:
        """Each row's evidence under each draw. `predicted` is what that method gave."""

    @abstractmethod
    def reply(
        self, asked: Asked, predicted: Predictive, predictive: Predictive, effects: Effects
    ) -> Reply:
        """The distribution of each next answer.

        `predictive` is the label's distribution given what was said and any imagined features.
        """

    @abstractmethod
    def savings(
        self, loss: Loss, said: Said, predicted: Predictive, effects: Effects
    ) -> np.ndarray:
        """Roughly, what each annotator's answer would save in its own row: (row, annotator)."""

    @abstractmethod
    def drawn(
        self,
        asked: Asked,
        predicted: Predictive,
        labels: np.ndarray,
        effects: Effects,
        rng: np.random.Generator,
    ) -> np.ndarray:
        """A random answer for each row, given these true labels and a single draw of `effects`."""

    @abstractmethod
    def information(self, effects: Effects) -> np.ndarray:
        """The squared correlation of an answer with the apparent label: (annotator, draw)."""

    @abstractmethod
    def as_declared(self, bias: np.ndarray, common: np.ndarray) -> dict[str, np.ndarray]:
        """The standard scores of `bias` and `common`, named and shaped as in the PyMC model."""

    @abstractmethod
    def against_truth(self, predicted: Predictive, effects: Effects) -> dict[str, np.ndarray]:
        """`Belief.annotator_errors`: each one's own and shared errors together, in these rows."""
