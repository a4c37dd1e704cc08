"""People or devices who sell labels that may be wrong."""

from collections.abc import Iterable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayesacq.arguments import check_type, read_amount
from bayesacq.data import limits
from bayesacq.data.cells import find_level, fold, gist
from bayesacq.data.plausibility import warn

UNSURE = "unsure"


@dataclass(frozen=True, eq=False)
class Annotator:
    """A source of imperfect labels, asked at most once about each row.

    A column with its name holds the answers that it has given. The answer "unsure" is paid for,
    and tells nothing of the row.

    Parameters
    ----------
    price : float or Series
        The price of one answer, or prices by row. None if it is not to be asked any more.
    error : float, DataFrame or callable, optional
        By default it is learned, under the study's `Crowd`. Or state the chance of a wrong answer,
        spread evenly over the wrong classes, or a confusion matrix with a row per true class and
        a column per answer. With numeric labels, the standard deviation of an answer: for
        "positive" and "count" on the log scale, so that 0.1 is about 10%. A prior on that chance
        or deviation, such as `partial(pm.Beta, alpha=2, beta=8)`, is where learning starts. A bias
        and a slope are then learned besides.

    Examples
    --------
    >>> annotators = {"nurse": ba.Annotator(price=5, error=0.2), "llm": ba.Annotator(price=0.01)}
    >>> list(ba.Table(df, label="diagnosis", annotators=annotators).answers)
    ['nurse', 'llm']
    """

    price: Any
    error: Any = None

    def __post_init__(self) -> None:
        if not self.is_learned:  # so that no later edit reaches it
            object.__setattr__(self, "error", deepcopy(self.error))

    @property
    def is_learned(self) -> bool:
        return self.error is None or callable(self.error)

    def confusion(self, classes: Sequence[Any], name: str) -> np.ndarray:
        """P(answer | true class), shaped (true class, answer).

        Without classes, the standard deviation of an answer, as a 0-d array.
        """
        what = f"The error of annotator {name!r}"
        if self.is_learned:
            raise ValueError(f"{what} is learned. See `annotator_accuracy`.")
        if not len(classes):
            return np.array(read_amount(self.error, f"{what}, a standard deviation,"))
        if np.ndim(self.error) == 0:
            if not (isinstance(self.error, int | float | np.number) and 0 <= self.error <= 1):
                raise ValueError(
                    f"{what} must lie between 0 and 1, or be a prior such as "
                    f"partial(pm.Beta, alpha=2, beta=8), not {self.error!r}."
                )
            wrong = self.error / (len(classes) - 1)
            return np.where(np.eye(len(classes)), 1.0 - self.error, wrong)
        matrix = class_matrix(self.error, classes, what)
        if not np.allclose(matrix.sum(1), 1, atol=1e-3):
            raise ValueError(
                f"{what} needs a row per true class that sums to one, and a column per answer. "
                f"Its rows sum to {matrix.sum(1).round(3).tolist()}."
            )
        return matrix / matrix.sum(1, keepdims=True)


def read_annotators(given: Any) -> dict[Any, Annotator]:
    check_type("annotators", given, Mapping | pd.Series, "a mapping by name")
    annotators = dict({} if given is None else given)
    for name, annotator in annotators.items():
        if not isinstance(annotator, Annotator):
            raise ValueError(f"Annotator {name!r} must be an Annotator(price=, error=).")
    return annotators


def check_errors(annotators: Mapping[Any, Annotator], classes: Sequence[Any]) -> None:
    """Refuse a stated error that does not fit the classes, and too many errors to learn."""
    learned = [name for name, annotator in annotators.items() if annotator.is_learned]
    for name in annotators.keys() - learned:
        annotators[name].confusion(classes, name)
    advice = "Pool the rare annotators under one name, or merge classes."
    limits.refuse_above(limits.ANNOTATORS, len(learned), "annotators to learn", advice)
    entries = len(learned) * len(classes) ** 2
    limits.refuse_above(limits.CONFUSIONS, entries, "entries of confusions to learn", advice)


def warn_of_near_names(annotators: Iterable[Any], columns: pd.Index) -> None:
    near = {fold(column): column for column in columns}
    for name in annotators:
        if name not in columns and fold(name) in near:
            warn(
                f"The column {near[fold(name)]!r} is not read as the answers of {name!r}, since "
                "the names differ. If it holds them, rename it."
            )


def says_unsure(cells: pd.Series, classes: Sequence[Any] = ()) -> np.ndarray:
    """A mask of the answers that are "unsure". It is all False if a class has that name."""
    if pd.api.types.is_numeric_dtype(cells) or find_level(classes, UNSURE) is not None:
        return np.zeros(len(cells), bool)
    return np.array([isinstance(cell, str) and gist(cell) == UNSURE for cell in cells], bool)


def class_matrix(matrix: Any, classes: Sequence[Any], what: str) -> np.ndarray:
    """A class-by-class matrix of the user's, checked and put in the order of `classes`."""
    if isinstance(matrix, pd.DataFrame):
        order = [[find_level(list(axis), c) for c in classes] for axis in matrix.axes]
        if None in order[0] + order[1] or matrix.shape != (len(classes),) * 2:
            raise ValueError(
                f"{what} needs the classes {list(classes)} as its rows and its columns, "
                f"not {list(matrix.index)} and {list(matrix.columns)}."
            )
        matrix = matrix.iloc[order[0], order[1]]
    values = np.asarray(matrix, dtype=float)
    if values.shape != (len(classes),) * 2 or not (np.isfinite(values) & (values >= 0)).all():
        raise ValueError(f"{what} needs a number, zero or more, for each pair of {list(classes)}.")
    return values
