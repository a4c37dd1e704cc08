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

# The mean and deviation of two log odds. First, that a shared error is of the first kind. It
# is wide, so that features which reveal no error say little about the other kind.
REVEALED = -0.5, 4
# Second, of the power that flattens: mostly near one, but a model's labels can follow the
# features far more closely than the true ones do.
POWER = 1.5, 2


def split(shared: Any, revealed: Any) -> tuple[Any, Any]:
    """The shared confusion's error and the chance of ambiguity, in NumPy or PyTensor.

    A class that is drawn anew is the wrong one about half the time, so that chance is doubled.
    """
    return shared * revealed, 1 - (1 - shared * (1 - revealed)) ** 2


class SharedErrors(NamedTuple):
    """By draw. They rest on the last of `Effects.error`, and the last two of `Effects.common`."""

    total: np.ndarray
    revealed: np.ndarray
    power: np.ndarray
    confused: np.ndarray
    ambiguous: np.ndarray

    @classmethod
    def of(cls, effects: Effects) -> Self:
        scores = zip((REVEALED, POWER), effects.common[-2:])
        logits = np.array([effects.error[-1], *(mean + sd * score for (mean, sd), score in scores)])
        total, revealed, power = expit(logits.clip(-12, 12), dtype="f4")
        return cls(total, revealed, power, *split(total, revealed))

    def slopes(
        self, in_log_odds: np.ndarray, in_ambiguous: np.ndarray, in_power: np.ndarray
    ) -> tuple[np.ndarray, ...]:
        """In those three effects. `in_log_odds` is for the odds of `confused`."""
        rest = self.total * (1 - self.revealed)
        in_confused, in_rest = (
            in_log_odds / (1 - self.confused),
            2 * (1 - rest) * rest * in_ambiguous,
        )
        return (
            (1 - self.total) * (in_confused + in_rest),
            REVEALED[1] * (in_confused * (1 - self.revealed) - in_rest * self.revealed),
            POWER[1] * self.power * (1 - self.power) * in_power,
        )


@dataclass(frozen=True, eq=False)
class Appearance(ClassProbabilities):
    """The true class's probabilities, which are `plain` + `anew`."""

    looks: np.ndarray  # the chance of the class that the row looks like
    plain: np.ndarray  # and of that being its class, since it is not ambiguous

    @property
    def anew(self) -> np.ndarray:
        return (self.parameters - self.plain).clip(0)

    def __getitem__(self, rows: Any) -> Self:
        return type(self)(self.parameters[rows], self.looks[rows], self.plain[rows])
