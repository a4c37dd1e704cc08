"""A coefficient of a linear, logistic or Poisson regression."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

from bayesacq.arguments import plain, require
from bayesacq.data.columns import Column
from bayesacq.data.labels import support_of
from bayesacq.data.table import Table
from bayesacq.estimation.equation import (
    Equation,
    Quantity,
    Records,
    Terms,
    as_numbers,
    counted_class,
    is_share,
)
from bayesacq.estimation.formula import Design, variables_of

MAX_STEPS = 60  # of Newton's method
TOLERANCE = 1e-7  # on the square of a step's largest change to any record's linear predictor
LONGEST_STEP = 3  # in any record's log odds or log rate, so that Newton's method cannot overshoot


class _Family(NamedTuple):
    mean: Callable[[np.ndarray], np.ndarray]  # the inverse link
    slope: Callable[[np.ndarray], np.ndarray]  # its derivative, as a function of the mean
    responses: tuple[float, float]  # the least and the most that are allowed


FAMILIES = {
    "linear": _Family(np.asarray, np.ones_like, (-np.inf, np.inf)),
    "logistic": _Family(expit, lambda mean: mean * (1 - mean), (0, 1)),
    "poisson": _Family(np.exp, np.asarray, (0, np.inf)),
}


@dataclass(frozen=True)
class Coefficient(Quantity):
    """One coefficient of a regression that is fitted, without a prior, to the full table.

    Parameters
    ----------
    formula : str
        Such as `"relapse ~ histology + log(age) + I(stage >= 3) * diameter"`.
    term : str
        As the formula writes it, or "Intercept". One of several categories gives a coefficient
        for each but the first.
    family : {"linear", "logistic", "poisson"}, optional
        By default logistic for two classes or a column of 0 and 1, and Poisson for a label whose
        outcome is "count".

    Examples
    --------
    >>> ba.Coefficient("diagnosis ~ age", "age").columns
    ('diagnosis', 'age')
    """

    formula: str
    term: str
    family: str | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.formula, str) or self.formula.count("~") != 1:
            raise ValueError(f'`formula` must be text like "y ~ x + z", not {self.formula!r}.')
        if not isinstance(self.term, str):
            raise ValueError(f"`term` must be the name of one term, not {self.term!r}.")
        if self.family is not None:
            require(str(self.family).lower(), FAMILIES, "The family", "one that can be fitted")
        _ = self.columns

    @cached_property
    def columns(self) -> tuple[Hashable, ...]:
        sides = self.formula.split("~")
        return tuple(dict.fromkeys(name for side in sides for name in variables_of(side)))

    @property
    def title(self) -> str:
        return f"the coefficient of {self.term} in {self.formula}"

    def equation(self, table: Table) -> Equation:
        (left, right), columns = self.formula.split("~"), self.read(table)
        response: Callable[[Records], np.ndarray]
        if (column := columns.get(left.strip().strip("`"))) is not None:
            response, family = _as_response(column), _family_of(column, table)
        else:
            response, family = _computed(left, Design(f"0 + {left}", columns)), "linear"
        design, family = Design(right, columns), (self.family or family).lower()
        equation = _Regression(design, response, FAMILIES[family], design.positions(self.term))
        counted = f" = {counted_class(column)}" if column is not None and column.levels else ""
        term = self.term if len(equation.wanted) > 1 else design.labels[equation.wanted[0]]
        equation.subject = f"{term} on {left.strip()}{counted}"
        equation.check(table, [columns[name] for name in self.lacking(table)], family)
        return equation


def _family_of(column: Column, table: Table) -> str:
    if column.name == table.label and not table.classes:
        return "poisson" if support_of(table.outcome) == "count" else "linear"
    return "logistic" if is_share(column) else "linear"


def _as_response(column: Column) -> Callable[[Records], np.ndarray]:
    if column.levels and len(column.levels) > 2:
        raise ValueError(
            f"{column.name!r} has more than two classes, so it is no regression's response. Name "
            f"one, as in I({column.name} == {column.levels[-1]!r}), with family='logistic'."
        )
    return lambda records: as_numbers(column, records.of(column))


def _computed(side: str, design: Design) -> Callable[[Records], np.ndarray]:
    if len(design.labels) != 1:
        raise ValueError(f"The response {side.strip()!r} must be one number for each row.")
    return lambda records: design(records)[:, 0]


class _Regression(Equation):
    """The score equation Σ w x (y − mean(x·β)) = 0, of whose β the `wanted` are the parts."""

    def __init__(
        self,
        design: Design,
        response: Callable[[Records], np.ndarray],
        family: _Family,
        wanted: list[int],
    ) -> None:
        self.design, self.response, self.family, self.wanted = design, response, family, wanted
        labels = pd.Index([design.labels[at] for at in wanted], name="term")
        self.parts = labels if len(wanted) > 1 else pd.Index([None])
        self._latest = np.zeros(len(design.labels))  # where the next search starts

    def check(self, table: Table, lacking: list[Column], family: str) -> None:
        """Refuse a formula that the complete rows do not suit."""
        fixed = self.design.fixed
        if fixed is not None and np.isfinite(fixed).all() and not _is_definite(fixed.T @ fixed):
            raise ValueError("The formula's terms are collinear, or one is constant. Drop it.")
        is_complete = ~np.isnan([column.values for column in lacking]).any(0)
        rows = np.flatnonzero(np.broadcast_to(is_complete, len(table.ids)))
        if not len(rows):
            return
        terms, (low, high) = self.terms(Records(rows, {})), self.family.responses
        for is_wrong, fault in (
            (~terms.is_defined, "has no finite value"),
            ((terms.y < low) | (terms.y > high), f"has a response that is not {family}"),
        ):
            if is_wrong.any():
                row = plain(table.ids[rows[is_wrong.argmax()]])
                raise ValueError(f"The formula {fault} in row {row!r}.")

    def terms(self, records: Records) -> Terms:
        x, y = self.design(records), self.response(records)
        if (is_defined := np.isfinite(x.sum(1) + y)).all():
            return Terms(x, y, is_defined)
        return Terms(np.where(is_defined[:, None], x, 0), np.where(is_defined, y, 0), is_defined)

    def solve(self, terms: Terms, weights: np.ndarray) -> np.ndarray:
        return self._coefficients(terms, weights)[self.wanted]

    def influence(self, terms: Terms, weights: np.ndarray) -> np.ndarray:
        if np.isnan(coefficients := self._coefficients(terms, weights)).any():
            return np.full((len(weights), len(self.wanted)), np.nan)
        mean = self.family.mean(terms.x @ coefficients)
        inverse = np.linalg.inv(self._curvature(terms.x, weights, mean))
        return (terms.y - mean)[:, None] * (terms.x @ inverse[:, self.wanted])

    def _curvature(self, x: np.ndarray, weights: np.ndarray, mean: np.ndarray) -> np.ndarray:
        return (x.T * (weights * self.family.slope(mean))) @ x

    def _coefficients(self, terms: Terms, weights: np.ndarray) -> np.ndarray:
        """All of β, by Newton's method, as libraries refuse negative weights. NaN if it fails."""
        x, found, is_linear = terms.x, self._latest, self.family is FAMILIES["linear"]
        predictor = x @ found
        for _ in range(MAX_STEPS):
            mean = self.family.mean(predictor)
            if not _is_definite(curvature := self._curvature(x, weights, mean)):
                break
            step = np.linalg.solve(curvature, (weights * (terms.y - mean)) @ x)
            length = np.abs(change := x @ step).max()
            if is_linear or length**2 < TOLERANCE:
                self._latest = found + step
                return self._latest
            share = min(LONGEST_STEP / length, 1)
            found, predictor = found + share * step, predictor + share * change
        return np.full(len(found), np.nan)


def _is_definite(matrix: np.ndarray) -> bool:
    """Whether the matrix is positive definite beyond rounding, once its diagonal is one."""
    if not (np.isfinite(matrix).all() and ((diagonal := matrix.diagonal()) > 0).all()):
        return False
    return bool(np.linalg.eigvalsh(matrix / np.sqrt(np.outer(diagonal, diagonal)))[0] > 1e-12)
