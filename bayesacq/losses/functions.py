"""A user's function of the label, whether it was written for an array or for one label."""

from collections.abc import Callable
from copy import copy
from typing import Any

import numpy as np

from bayesacq.arguments import plain

# What a function raises for an array when it expects one label, or for a label outside its domain.
_UNDEFINED = ArithmeticError, AttributeError, LookupError, TypeError, ValueError


def evaluate(function: Callable[[Any], Any], labels: np.ndarray) -> np.ndarray:
    """Apply the function to a vector of labels, at once or else one by one; NaN if undefined."""

    def attempt(argument: Any) -> np.ndarray:
        try:
            return np.asarray(function(copy(argument)), dtype=float)  # it may change its argument
        except _UNDEFINED:
            return np.array(np.nan)

    with np.errstate(all="ignore"):
        if (at_once := attempt(labels)).shape == labels.shape:
            return at_once
        return np.array([one.item() if one.size == 1 else np.nan for one in map(attempt, labels)])


def require_finite(action: Any, loss: Any, labels: np.ndarray, losses: np.ndarray) -> None:
    """Raise a `ValueError` for the first label at which an action's loss is not finite."""
    for label in labels[~np.isfinite(losses)][:1]:
        problem = f"The loss of {action!r} is not finite at a label of {plain(label)!r}."
        if callable(loss):
            try:
                with np.errstate(all="ignore"):
                    loss(label)
            except _UNDEFINED as error:
                raise ValueError(f"{problem} It raises {error!r}.") from error
        raise ValueError(problem)
