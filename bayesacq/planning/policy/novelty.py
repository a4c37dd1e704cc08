"""Cases that are unlike the history, about which a model's stated risk cannot be trusted."""

import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayesacq.arguments import plain
from bayesacq.beliefs.belief import Belief
from bayesacq.data.columns import Column, find_level

MAX_ROWS = 2000
RANGE_MARGIN = 1.0  # of the history's range, beyond either end
DISTANCE_MARGIN = 2.0  # times the largest squared distance in the history
RIDGE = 0.02
_PACKAGE = str(Path(__file__).parents[2])


class UnfamiliarCaseWarning(UserWarning):
    """A case is far from the history, or has a category that the history lacks.

    Examples
    --------
    >>> import warnings
    >>> with warnings.catch_warnings(action="ignore", category=ba.UnfamiliarCaseWarning):
    ...     advice = study.policy().advise({"age": 600})
    """


@dataclass(frozen=True, eq=False)
class Novelty:
    """A case is far if one value lies well outside its range, or its values do not go together.

    The second is its Mahalanobis distance on the measurements that it has, against the largest
    among rows of the history on the same ones. So a case like the history seldom raises an alarm.
    """

    ranges: Mapping[Any, tuple[float, float]]
    levels: Mapping[Any, tuple[Any, ...]]
    measured: np.ndarray  # the features that have three or more values
    history: np.ndarray  # (row, measured feature), with gaps at the centre

    @classmethod
    def of(cls, fit: Belief) -> "Novelty":
        encoder, ranges, levels, measured = fit.rows.encoder, {}, {}, []
        for name in fit.table.features:
            values = fit.table.columns[name].values
            seen = np.unique(values[~np.isnan(values)])
            if known := encoder.levels(name):
                levels[name] = known
            elif len(seen):
                ranges[name] = seen[0], seen[-1]
                measured += list(encoder.positions(name)) if len(seen) > 2 else []
        rows = fit.rows.x[:: -(-len(fit.rows.x) // MAX_ROWS)]
        return cls(ranges, levels, np.array(measured, int), np.nan_to_num(rows[:, measured]))

    def warn(self, ids: pd.Index, columns: Mapping[Any, Column], x: np.ndarray) -> None:
        """Of cases with these `columns`, encoded as `x`. A cell that `x` hides is not judged."""
        if new := list(self._new_categories(columns)):
            _warn(ids, new, "It is taken as unknown, with the doubt that this brings.")
        far = list(self._out_of_range(columns))
        if (odd := self._do_not_go_together(x)).any():
            far.append((odd, "is far from the history: its values do not go together"))
        if far:
            _warn(ids, far, "Check values and units. The stated risk may be too low.")

    def _new_categories(self, columns: Mapping[Any, Column]) -> Iterator[tuple[np.ndarray, str]]:
        for name, known in self.levels.items():
            for code, level in enumerate(columns[name].levels or ()):
                if find_level(known, level) is None and (has := columns[name].values == code).any():
                    yield has, f"has {name!r} = {level!r}, a category that the history lacks"

    def _out_of_range(self, columns: Mapping[Any, Column]) -> Iterator[tuple[np.ndarray, str]]:
        for name, (low, high) in self.ranges.items():
            values, margin = columns[name].values, RANGE_MARGIN * (high - low or max(abs(high), 1))
            if (outside := (values < low - margin) | (values > high + margin)).any():
                value = values[outside.argmax()]
                reason = f"{name!r} is {value:g}, and was from {low:g} to {high:g}"
                yield outside, f"is far from the history: {reason}"

    def _do_not_go_together(self, x: np.ndarray) -> np.ndarray:
        x = x[:, self.measured]
        seen, is_far = ~np.isnan(x), np.zeros(len(x), bool)
        patterns = pd.factorize(np.array([row.tobytes() for row in seen], dtype=object))[0]
        for rows in pd.Series(patterns).groupby(patterns).indices.values() if len(x) > 1 else [[0]]:
            own = seen[rows[0]]
            if own.sum() < 2 or len(self.history) < 5 * own.sum():
                continue
            history = self.history[:, own]
            covariance = history.T @ history / len(history) + RIDGE * np.eye(own.sum())
            whiten = np.linalg.inv(np.linalg.cholesky(covariance)).T
            limit = DISTANCE_MARGIN * ((history @ whiten) ** 2).sum(1).max()
            is_far[rows] = ((x[rows][:, own] @ whiten) ** 2).sum(1) > limit
        return is_far


def _warn(ids: pd.Index, found: list[tuple[np.ndarray, str]], advice: str) -> None:
    first, reason = found[0]
    everyone = np.any([cases for cases, _ in found], axis=0)
    everyone[first.argmax()] = False
    named = ", ".join(repr(plain(case)) for case in ids[everyone][:5])
    more = everyone.sum()
    others = f" Likewise {more:,} more: {named}{', …' * int(more > 5)}." if more else ""
    message = f"Case {plain(ids[first.argmax()])!r} {reason}.{others} {advice}"
    warnings.warn(message, UnfamiliarCaseWarning, skip_file_prefixes=(_PACKAGE,))
