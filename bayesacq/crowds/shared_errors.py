"""The errors about a class that all annotators share. They are of two kinds.

- One more confusion, as of a further annotator, holds those that the features can reveal.
- An *ambiguous* row's true class is not the one that it looks like, but is drawn anew from the
  features' prediction, made flatter. The features cannot reveal such an error, since they make it
  too. Only true labels can.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import expit

from bayesacq.crowds.answers import Effects
from bayesacq.outcomes.classes import ClassProbabilities

# The prior mean and deviation of the log odds that a shared error is of the first kind. It is wide,
# so that features which reveal no error say little about the other kind.
REVEALED = -0.5, 4
# The same for the logit of the power that flattens the prediction. That is mostly near one, but a
# model's labels can follow the features far more closely than the true ones do.
POWER = 1.5, 2


def split(shared: Any, revealed: Any) -> tuple[Any, Any]:
    """The shared confusion's error and the chance of ambiguity, in NumPy or PyTensor.

    A class that is drawn anew is the wrong one about half the time, so that chance is doubled.
    """
    return shared * revealed, 1 - (1 - shared * (1 - revealed)) ** 2


class SharedErrors(NamedTuple):
    """Each is (draw,), and follows from `Effects.error[-1]` and `Effects.common[-2:]`."""

    total: np.ndarray  # the chance of a shared error
    revealed: np.ndarray  # the share of those that is of the first kind
    power: np.ndarray  # to which an ambiguous row's prediction is raised
    confused: np.ndarray  # the chance of a mistake in the shared confusion
    ambiguous: np.ndarray  # the chance that a row is ambiguous

    @classmethod
    def of(cls, effects: Effects) -> Self:
        scores = zip((REVEALED, POWER), effects.common[-2:])
        logits = np.array([effects.error[-1], *(mean + sd * score for (mean, sd), score in scores)])
        total, revealed, power = expit(logits.clip(-12, 12), dtype="f4")
        return cls(total, revealed, power, *split(total, revealed))

    def gradient(
        self, in_log_odds: np.ndarray, in_ambiguous: np.ndarray, in_power: np.ndarray
    ) -> tuple[np.ndarray, ...]:
        """The gradient in those three effects. `in_log_odds` is that in logit(`confused`)."""
        rest = self.total * (1 - self.revealed)
        in_confused = in_log_odds / (1 - self.confused)
        in_rest = 2 * (1 - rest) * rest * in_ambiguous
        return (
            (1 - self.total) * (in_confused + in_rest),
            REVEALED[1] * (in_confused * (1 - self.revealed) - in_rest * self.revealed),
            POWER[1] * self.power * (1 - self.power) * in_power,
        )


@dataclass(frozen=True, eq=False)
class Appearance(ClassProbabilities):
    """The true class's probabilities, which are `plain` + `anew`."""

    looks: np.ndarray  # P(the row looks like the class)
    plain: np.ndarray  # P(the row looks like the class, and is not ambiguous)

    @property
    def anew(self) -> np.ndarray:
        """P(the row is ambiguous, and the class is drawn for it)."""
        return (self.parameters - self.plain).clip(0)

    def __getitem__(self, rows: Any) -> Self:
        return type(self)(self.parameters[rows], self.looks[rows], self.plain[rows])
