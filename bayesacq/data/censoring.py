"""Labels that are only known to lie beyond a bound.

Such a label is one cell, written as ">4500" or "<0.01". Users may give it as a number and a status
in a second column. The two are joined as they arrive, and parted again in `Table.frame`.
"""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from bayesacq.arguments import plain, require
from bayesacq.data.cells import as_number, fold, is_gap, typed
from bayesacq.data.columns import Column
from bayesacq.data.labels import read_measurements, support_of

LEFT, RIGHT = -1, 1  # the side of its bound on which a label lies; 0 if it is exact
_SIGNS = {"<": LEFT, "≤": LEFT, ">": RIGHT, "≥": RIGHT}
_EVENTS = {1: 0, 0: RIGHT, "true": 0, "false": RIGHT}
_LIMITS = {"none": 0, "left": LEFT, "right": RIGHT}


class ReadBound(str):
    """A bound such as "<0.01" that is read already, so no notation applies to it again."""


@dataclass(frozen=True, eq=False, kw_only=True)
class CensoredColumn(Column):
    """Labels whose `values` are exact where `sides` is 0, and bounds elsewhere."""

    sides: np.ndarray

    def value(self, position: int) -> Any:
        return None if np.isnan(v := self.values[position]) else written(v, self.sides[position])

    def with_cells(self, positions: Any, cells: pd.Series) -> Self:
        (numbers, given), sides = parted(cells), self.sides.copy()
        sides[positions] = given
        return replace(self, values=Column.with_cells(self, positions, numbers).values, sides=sides)

    def lengthened(self, count: int) -> Self:
        values = np.append(self.values, np.full(count, np.nan))
        return replace(self, values=values, sides=np.pad(self.sides, (0, count)))


@dataclass(frozen=True)
class Censoring:
    """How a table says which labels are censored.

    The statuses in `column` are 1 for an event and 0 for none if `of_events`, and otherwise "left",
    "right" or "none".
    """

    column: Hashable
    of_events: bool
    in_cells: bool = False  # the table came with its bounds as ">4500", and no statuses

    @classmethod
    def read(cls, df: pd.DataFrame, label: Hashable, outcome: Any, censored: Any) -> Self | None:
        """The censoring that `Table`'s arguments declare, or None."""
        event = getattr(outcome, "event", None)
        if event is None and censored is None:
            return None
        if event is not None and censored is not None:
            raise ValueError("Survival's `event` says which labels are censored. Omit `censored`.")
        if support_of(outcome) not in ("continuous", "positive"):
            raise ValueError('Censored labels need the outcome "continuous" or "positive".')
        if df[label].dtype.kind in "mM":
            raise ValueError(f"{label!r} holds dates or durations. Make it a number, as of days.")
        column = censored if event is None else event
        if not isinstance(column, Hashable) or column == label:
            raise ValueError(f"The labels' status needs a column of its own, not {column!r}.")
        has_bounds = bool(parted(df[label])[1].any())
        # Only limits that are all written in the label's column can do without statuses.
        if column not in df and (event is not None or not has_bounds or _has_sides(df)):
            what = "`censored`:" if event is None else "Survival's `event`:"
            try:
                require(column, df.columns, what, "a column")
            except ValueError as error:
                advice = ' If all bounds are written as ">4500" or "<0.01", add it empty.'
                raise ValueError(f"{error}{advice * has_bounds}") from None
        in_cells = has_bounds and all(map(is_gap, df.get(column, ())))
        return cls(column, event is not None, in_cells)

    def needs_statuses(self, cells: pd.Series, statuses: pd.Series | None) -> bool:
        """Whether a bare number among these labels could as well be a bound.

        A blank limit means none, but a column of limits that was left out says nothing.
        """
        shows_limits = statuses is not None or bool(parted(cells)[1].any())
        return not self.in_cells and (self.of_events or not shows_limits)

    def joined(
        self, label: Hashable, cells: pd.Series, statuses: pd.Series | None, strict: bool = False
    ) -> pd.Series:
        """Join each label and its status into one cell, such as ">4500". A gap stays a gap.

        A bare number is exact, or if `strict` refused: a time may be a death's or a last visit's.
        """
        (numbers, signs), joined = parted(cells), []
        given = [None] * len(cells) if statuses is None else statuses.tolist()
        for (row, cell), sign, status in zip(numbers.items(), signs.tolist(), given):
            if (number := as_number(cell)) is None or np.isnan(number):
                joined.append(signed(cell, sign) if sign else cell)
                continue
            side = self._side(plain(row), status)
            if side is None and not sign and strict:
                raise ValueError(
                    f"Row {plain(row)!r} has {label!r} = {number:g} without {self.column!r}. Give "
                    f"that too: {self.expects}."
                )
            if (sign and side not in (None, sign)) or (self.of_events and sign == LEFT):
                raise ValueError(
                    f"{label!r} is {written(number, sign)!r} in row {plain(row)!r}, which "
                    f"{self.column!r} contradicts."
                )
            joined.append(written(number, sign or side or 0))
        return pd.Series(joined, cells.index, object)

    def joined_cells(
        self, label: Hashable, cells: Mapping[Any, Any], held: Callable[[Any], Any]
    ) -> dict[Any, Any]:
        """`joined`, for cells by (row, column). A status alone applies to the label `held(row)`."""
        joined = {cell: value for cell, value in cells.items() if cell[1] != self.column}
        for row in dict.fromkeys(row for row, name in cells if name in (label, self.column)):
            status = cells.get((row, self.column))
            if (row, label) not in cells and is_gap(status):
                continue
            index = pd.Index([row], object, tupleize_cols=False)
            before, was_cut = parted(pd.Series([held(row)], index, object))
            if (row, label) not in cells and before.isna().all():
                raise ValueError(f"Row {plain(row)!r} has {self.column!r} without {label!r}.")
            told = (
                pd.Series([cells[row, label]], index, object) if (row, label) in cells else before
            )
            strict = self.of_events or bool(was_cut.any())
            [joined[row, label]] = self.joined(
                label, told, pd.Series([status], dtype=object), strict
            )
        return joined

    def statuses(self, labels: Column) -> np.ndarray:
        """The status column of these labels, as the user writes it."""
        is_gap, sides = np.isnan(labels.values), sides_of(labels)
        if self.of_events:
            return np.where(is_gap, np.nan, sides == 0)
        return np.array(["none", "right", None, "left"], object)[np.where(is_gap, 2, sides)]

    @property
    def expects(self) -> str:
        return (
            "an event: 1 if it happened, 0 if not yet" if self.of_events else "left, right or none"
        )

    def _side(self, row: Any, status: Any) -> int | None:
        if np.ndim(status) == 0 and is_gap(status):
            return None
        meanings: Mapping[Any, int] = _EVENTS if self.of_events else _LIMITS
        for spelt in (fold(status), as_number(status) if np.ndim(status) == 0 else None):
            if spelt in meanings:
                return meanings[spelt]
        allowed = "1 for an event or 0 for none" if self.of_events else '"left", "right" or "none"'
        raise ValueError(
            f"{self.column!r} is {plain(status)!r} in row {row!r}, but it must be {allowed}."
        )


def _has_sides(df: pd.DataFrame) -> bool:
    """Whether any column holds "left" or "right", and so may be the statuses by another name."""
    texts = df.select_dtypes(exclude="number").astype(str)
    return any(
        own.str.strip().str.lower().isin(["left", "right"]).any() for _, own in texts.items()
    )


def signed(bound: Any, side: int) -> str:
    """The bound after "<" for `LEFT`, or ">" for `RIGHT`."""
    return f"{'<' if side < 0 else '>'}{bound}"


def written(number: float, side: int) -> float | str:
    """A label as one cell: its number if it is exact, or else a text such as ">4500"."""
    return signed(float(number), side).removesuffix(".0") if side else float(number)


def parted(cells: pd.Series) -> tuple[pd.Series, np.ndarray]:
    """Split cells such as ">4500" into the rest and the side: `LEFT`, `RIGHT`, or 0 if unsigned."""
    sides = np.zeros(len(cells), int)
    if pd.api.types.is_numeric_dtype(cells):
        return cells, sides
    rest = cells.tolist()
    for at, cell in enumerate(rest):
        if isinstance(cell, str) and (text := typed(cell).strip())[:1] in _SIGNS and text[1:]:
            sides[at], rest[at] = _SIGNS[text[0]], text[1:].removeprefix("=").strip()
    return pd.Series(rest, cells.index, object), sides


def censored_column(name: Hashable, cells: pd.Series, outcome: Any) -> CensoredColumn:
    numbers, sides = parted(cells)
    return CensoredColumn(name, read_measurements(name, numbers, outcome), sides=sides)


def sides_of(labels: Column) -> np.ndarray:
    """`LEFT`, `RIGHT` or 0 for each label. A column without censoring is all 0."""
    return getattr(labels, "sides", np.zeros(len(labels.values), int))


def redistributed(is_cut: np.ndarray) -> np.ndarray:
    """The Kaplan–Meier probability mass of each value, given which are censored in ascending order.

    Each value starts with 1/n. A censored one shares its mass equally among all later values
    (Efron, 1967). If the last is censored, the masses sum to less than one.
    """
    at_risk = np.arange(len(is_cut), 0, -1)
    growth = np.where(is_cut, at_risk / np.maximum(at_risk - 1, 1), 1)
    return np.where(is_cut, 0, growth.cumprod() / max(len(is_cut), 1))
