"""Cases that are unlike the history, about which a model's stated risk cannot be trusted."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayesacq.beliefs.belief import Belief
from bayesacq.data.columns import Column
from bayesacq.data.new_rows import Finding, warn_of_cases
from bayesacq.data.new_rows import UnfamiliarCaseWarning as UnfamiliarCaseWarning

MAX_ROWS = 2000  # of the history that a policy keeps
RANGE_MARGIN = 1.0  # of the history's range, beyond either end
DISTANCE_MARGIN = 2.0  # times the largest squared distance in the history
RIDGE = 0.02  # on the covariance's diagonal, which is singular if features are collinear


@dataclass(frozen=True, eq=False)
class Novelty:
    """A case is far if one value lies well outside its range, or its values do not go together.

    The second is its Mahalanobis distance on the measurements that it has, against the largest
    among rows of the history on the same ones. So a case like the history seldom raises an alarm.
    """

    ranges: Mapping[Any, tuple[float, float]]
    measured: np.ndarray  # the features that have three or more values
    history: np.ndarray  # (row, measured feature), with gaps at the centre

    @classmethod
    def of(cls, fit: Belief) -> "Novelty":
        encoder, ranges, measured = fit.rows.encoder, {}, []
        for name in fit.table.features:
            values = fit.table.columns[name].values
            seen = np.unique(values[~np.isnan(values)])
            if len(seen) and not encoder.levels(name):
                ranges[name] = seen[0], seen[-1]
                measured += list(encoder.positions(name)) if len(seen) > 2 else []
        rows = fit.rows.x[:: -(-len(fit.rows.x) // MAX_ROWS)]
        return cls(ranges, np.array(measured, int), np.nan_to_num(rows[:, measured]))

    def warn(self, ids: pd.Index, columns: Mapping[Any, Column], x: np.ndarray) -> None:
        """Warn of far cases. `columns` are their values, and `x` (case, feature) their encoding."""
        far = list(self._out_of_range(columns))
        if (odd := self._do_not_go_together(x)).any():
            far.append((odd, "is far from the history: its values do not go together"))
        if far:
            warn_of_cases(ids, far, "Check values and units. The stated risk may be too low.")

    def _out_of_range(self, columns: Mapping[Any, Column]) -> Iterator[Finding]:
        for name, (low, high) in self.ranges.items():
            values, margin = columns[name].values, RANGE_MARGIN * (high - low or max(abs(high), 1))
            if (outside := (values < low - margin) | (values > high + margin)).any():
                value = values[outside.argmax()]
                reason = f"{name!r} is {value:g}, and was from {low:g} to {high:g}"
                yield outside, f"is far from the history: {reason}"

    def _do_not_go_together(self, x: np.ndarray) -> np.ndarray:
        x = x[:, self.measured]
        seen, is_far = ~np.isnan(x), np.zeros(len(x), bool)
        by_pattern = defaultdict(list)
        for row, pattern in enumerate(seen):
            by_pattern[pattern.tobytes()].append(row)
        for rows in by_pattern.values():
            own = seen[rows[0]]
            if own.sum() < 2 or len(self.history) < 5 * own.sum():
                continue
            history = self.history[:, own]
            covariance = history.T @ history / len(history) + RIDGE * np.eye(own.sum())
            whiten = np.linalg.inv(np.linalg.cholesky(covariance)).T
            limit = DISTANCE_MARGIN * ((history @ whiten) ** 2).sum(1).max()
            is_far[rows] = ((x[rows][:, own] @ whiten) ** 2).sum(1) > limit
        return is_far
