"""The seam between the annotators' hierarchy and a kind of label."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np

from bayesacq.losses.loss import Loss
from bayesacq.outcomes.histogram import Histogram
from bayesacq.outcomes.outcome import Outcome, Predictive


class Said(NamedTuple):
    """Of the labels of some rows."""

    answers: np.ndarray  # (row, learned annotator), as the table stores them
    stated: np.ndarray  # the outcome's evidence, from all the other sources

    def of(self, rows: Any) -> "Said":
        return Said(self.answers[rows], self.stated[rows])

    @property
    def is_answered(self) -> np.ndarray:
        return ~np.isnan(self.answers).all(1)


class Asked(NamedTuple):
    said: Said
    annotators: np.ndarray  # one for each row


class Effects(NamedTuple):
    """What the answers depend on, or the slopes in that. The last axis is the chain or draw."""

    # Each annotator's own, and last the shared one: log odds, or the log of a deviation.
    error: np.ndarray
    bias: np.ndarray  # (annotator and last the shared one, entry)
    common: np.ndarray  # (entry,): standard scores of whatever else they have in common
    tilt: np.ndarray  # (entry,): how the features' forecast of the labels is off

    def at(self, draws: Any) -> "Effects":
        return Effects(*(part[..., draws] for part in self))


class Likelihood(Protocol):
    def __call__(self, effects: Effects) -> tuple[np.ndarray, Effects]:
        """log p(all that was said | the forecast), up to a constant, and its slopes."""
        ...

    def evidence(self, effects: Effects) -> np.ndarray:
        """The outcome's evidence for each row, with the effects integrated out.

        They are those that the other rows imply, so that no answer vouches for itself.
        """
        ...

    def pull(self, effects: Effects) -> np.ndarray:
        """The slope in the tilt, where that is at its mean: (entry, draw)."""
        ...


class Reply(Protocol):
    """What an annotator may say of each of some rows."""

    @property
    def values(self) -> np.ndarray:
        """(row, answer)."""

    @property
    def chances(self) -> np.ndarray:
        """(row, answer, draw)."""

    def joint(self, predictive: Predictive, grouped: Any) -> Histogram:
        """As `Predictive.by_answer`. `grouped` sums (row, any, draw) over each group of draws."""
        ...


class Answers(ABC):
    """How annotators err about one kind of label. Draws come last in every array."""

    is_share: ClassVar[bool]  # whether an error is a chance, and not a deviation

    def __init__(self, outcome: Outcome) -> None:
        self.outcome: Any = outcome

    @property
    @abstractmethod
    def sizes(self) -> tuple[int, int, int]:
        """The entries of an annotator's bias, of what is common, and of the tilt."""

    @property
    @abstractmethod
    def guessing(self) -> float:
        """The error of one who knows nothing of the row."""

    @property
    @abstractmethod
    def answers_to_know(self) -> float:
        """About how many answers tell as much of an annotator as the pooled prior does."""

    @abstractmethod
    def linked(self, error: np.ndarray) -> np.ndarray:
        """From a chance or a deviation to the scale of `Effects.error`."""

    @abstractmethod
    def unlinked(self, linked: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def amount(self, linked: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """From that scale to a chance or a variance, which nearly add; with the slope."""

    @abstractmethod
    def from_amount(self, amount: np.ndarray) -> np.ndarray: ...

    @property
    @abstractmethod
    def overlap(self) -> float:
        """Two amounts make a + b − overlap · a b, since a second mistake may undo a first."""

    @abstractmethod
    def forecast(self, predictive: Predictive, weights: np.ndarray) -> np.ndarray:
        """What `likelihood` needs of a predictive whose draws have these weights (row, draw)."""

    @abstractmethod
    def likelihood(self, said: Said, forecast: np.ndarray | None) -> Likelihood:
        """With no forecast, all rows are alike."""

    @abstractmethod
    def predicted(self, of_model: Predictive, effects: Effects) -> Predictive:
        """The label's distribution from the features, given that of the model of the label."""

    @abstractmethod
    def evidence(self, said: Said, predicted: Predictive, effects: Effects) -> np.ndarray:
        """The outcome's, under each draw."""

    @abstractmethod
    def reply(
        self, asked: Asked, predicted: Predictive, predictive: Predictive, effects: Effects
    ) -> Reply:
        """`predictive` is given what was said, and any features that are imagined."""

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
        """An answer for each row, if these labels and this one draw are the truth."""

    @abstractmethod
    def information(self, effects: Effects) -> np.ndarray:
        """The squared correlation of each annotator's answer with a typical apparent label."""

    @abstractmethod
    def as_declared(self, bias: np.ndarray, common: np.ndarray) -> dict[str, np.ndarray]:
        """Their standard scores, as the PyMC model has them."""

    @abstractmethod
    def against_truth(self, predicted: Predictive, effects: Effects) -> dict[str, np.ndarray]:
        """Each annotator's errors about the true label in such rows, the shared ones included."""
