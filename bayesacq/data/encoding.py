"""From the user's units to centred, unit-scale features. Gaps stay NaN."""

from collections.abc import Collection, Hashable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from bayesacq.data import limits
from bayesacq.data.cells import sort_levels
from bayesacq.data.columns import Column
from bayesacq.data.rounding import without_rounding_error
from bayesacq.data.spelling import too_large
from bayesacq.data.table import Table

MAX_EXTREME = 4  # where a score is clipped: sinh(4) is 27 interquartile ranges from the median
FAINT_SLOPE = 1e-6  # of the score beyond the clip, where a formula needs it to be invertible
DIGITS = 14  # the significant digits that survive encoding and inverting
QUARTILES = 0.25, 0.5, 0.75


@dataclass(frozen=True, eq=False)
class _Numeric:
    """The feature of a numeric column: x = (s − centre) / scale.

    Without a transform, s = asinh((value − median) / spread), clipped at ±`MAX_EXTREME`. That is
    nearly linear in the bulk and logarithmic in the tails, so that no outlier sets the scale.
    With one, s = (t − median) / spread, where t is the value or its logarithm.
    """

    lowest: float
    highest: float
    transform: str | None = None
    whole: bool = False
    median: float = 0.0
    spread: float = np.inf  # so that a column with a single value says nothing
    centre: float = 0.0
    scale: float = 1.0
    slope_beyond: float = 0.0  # of the score past `MAX_EXTREME`

    @classmethod
    def learn(cls, column: Column, weights: np.ndarray | None = None) -> "_Numeric":
        seen = without_rounding_error(np.sort(column.values[~np.isnan(column.values)]))
        if not len(seen):
            return cls(0.0, 0.0, column.transform)
        constant = cls(seen[0], seen[-1], column.transform, bool((seen % 1 == 0).all()))
        if seen[0] == seen[-1]:
            return constant
        values = constant._transformed(seen)
        weights = None if weights is None else weights[np.argsort(column.values)[: len(seen)]]
        low, median, high = (
            np.quantile(values, QUARTILES, method="averaged_inverted_cdf")
            if weights is None
            else np.quantile(values, QUARTILES, method="inverted_cdf", weights=weights)
        )
        spread = high - low or np.median(np.abs(values - median)[values != median])
        unscaled = replace(constant, median=median, spread=spread)
        scores = unscaled.score(seen)
        # A rare value of a flag would otherwise lie many deviations out.
        scale = max(scores.std(), np.ptp(scores) / (2 * np.sqrt(len(np.unique(seen)) - 1)))
        return replace(unscaled, centre=scores.mean(), scale=scale)

    @property
    def slope(self) -> float | None:
        return float(1 / (self.spread * self.scale)) if self.transform else None

    def encode(self, column: Column) -> np.ndarray:
        return self.score(column.values)[:, None]

    def decode(self, x: np.ndarray) -> np.ndarray:
        """The values of the features (row, 1), clipped to the range seen."""
        if self.lowest == self.highest:
            return np.full(len(x), self.lowest)
        scores = self.centre + self.scale * x[:, 0]
        values = self.median + self.spread * (scores if self.transform else np.sinh(scores))
        values = np.exp(values) if self.transform == "log" else values
        return values.clip(self.lowest, self.highest)

    def invert(self, x: np.ndarray) -> np.ndarray:
        """The inverse of `score`, unclipped, and rounded to `DIGITS` so that 65 returns as 65."""
        if self.lowest == self.highest:
            return x + self.lowest
        scores = self.centre + self.scale * x
        with np.errstate(all="ignore"):  # only an imagined score overflows
            if not self.transform:
                bounded = scores.clip(-MAX_EXTREME, MAX_EXTREME)
                scores = np.sinh(bounded + (scores - bounded) / FAINT_SLOPE)
            values = self.median + self.spread * scores
            size = np.maximum(np.abs(values), abs(self.median) + self.spread)
            if self.transform == "log":
                values = size = np.exp(values)
            factor = 10 ** (DIGITS - np.ceil(np.log10(size)))
            return np.where(np.isinf(values), values, (values * factor).round() / factor)

    def _transformed(self, values: np.ndarray) -> np.ndarray:
        if self.transform != "log":
            return values
        return np.log(np.where(values <= 0, self.lowest, values))

    def score(self, values: np.ndarray) -> np.ndarray:
        scores = (self._transformed(values) - self.median) / self.spread
        if not self.transform:
            bounded = (scores := np.arcsinh(scores)).clip(-MAX_EXTREME, MAX_EXTREME)
            scores = bounded + self.slope_beyond * (scores - bounded)
        return (scores - self.centre) / self.scale

    def names(self, name: Hashable) -> list[str]:
        return [str(name)]


@dataclass(frozen=True, eq=False)
class _Categorical:
    """Centred indicators, placed so that any two categories lie 2 apart."""

    levels: list[Any]
    points: np.ndarray  # (level, feature)
    whole = False

    @property
    def slope(self) -> float:
        return 2.0 if len(self.levels) <= 2 else 2**0.5

    @classmethod
    def learn(cls, column: Column) -> "_Categorical":
        assert column.levels is not None
        codes, counts = np.unique(column.values[~np.isnan(column.values)], return_counts=True)
        count = {column.levels[int(code)]: n for code, n in zip(codes, counts)}
        levels = sort_levels(list(count))
        points = np.sqrt(2) * np.eye(len(levels))
        if len(levels) <= 2:
            points = 2.0 * np.arange(len(levels))[:, None]
        return cls(levels, points - np.average(points, 0, [count[level] for level in levels]))

    def encode(self, column: Column) -> np.ndarray:
        # A category that the fit has never seen says nothing, like a gap.
        known = replace(column, levels=tuple(self.levels))
        found = [known.find(level) for level in column.levels or ()]
        lookup = np.array([-1 if at is None else at for at in [*found, None]])
        points = np.vstack([self.points, np.full(self.points.shape[1], np.nan)])
        return points[lookup[np.nan_to_num(column.values, nan=-1).astype(int)]]

    def decode(self, x: np.ndarray) -> np.ndarray:
        nearest = ((x[:, None] - self.points) ** 2).sum(-1).argmin(1)
        return np.array(self.levels, dtype=object)[nearest]

    def names(self, name: Hashable) -> list[str]:
        shown = self.levels if len(self.levels) > 2 else self.levels[-1:]
        return [f"{name}[{level}]" for level in shown]


def _learn(
    table: Table,
    name: Hashable,
    linear: Collection[Any],
    weights: Mapping[Any, np.ndarray],
    exact: Mapping[str, bool],
) -> _Numeric | _Categorical:
    """One column's encoding. The options are the `Encoder`'s."""
    column = table.columns[name]
    if column.levels and not np.isnan(column.values).all():
        return _Categorical.learn(column)
    if not (column.levels or column.transform):
        if name in linear:
            cells = pd.Series(column.values, table.ids)
            if excess := too_large(name, cells, limits.NUMBER, "a number"):
                raise ValueError(excess)
            column = replace(column, transform="linear")
        elif exact.get(str(name)) and not (column.values <= 0).any():
            column = replace(column, transform="log")
    encoding = _Numeric.learn(column, weights.get(name))
    return replace(encoding, slope_beyond=FAINT_SLOPE) if str(name) in exact else encoding


class Encoder:
    """The encoding learned from one table.

    Features are ordered by view and name, so the order of the user's columns changes nothing. The
    auxiliary ones come last.

    Parameters
    ----------
    linear : collection
        Numeric columns that get the transform "linear", unless they have a transform.
    weights : mapping
        Column to row weights, for the quartiles that centre and scale it.
    exact : mapping
        The names of the columns that `exact_values` must invert. Each maps to whether it gets the
        transform "log", provided that it has no transform and all its values are positive.
    """

    def __init__(
        self,
        table: Table,
        linear: Collection[Any] = (),
        weights: Mapping[Any, np.ndarray] | None = None,
        exact: Mapping[str, bool] | None = None,
    ) -> None:
        self.views = sorted(table.views, key=str)
        view_of_column = {
            name: index
            for index, view in enumerate(self.views)
            for name in sorted(table.views[view], key=str)
        }
        self._maps: dict[Any, _Numeric | _Categorical] = {
            name: _learn(table, name, linear, weights or {}, exact or {})
            for name in sorted(view_of_column, key=table.auxiliary.__contains__)
        }
        position = {name: at for at, name in enumerate(table.features)}
        described = [
            (feature, view_of_column[name], position[name])
            for name, encoding in self._maps.items()
            for feature in encoding.names(name)
        ]
        # Without any feature, one constant stands in, so that every model keeps its shapes.
        names, view_of, column_of = zip(*described or [("(no feature)", 0, 0)])
        self.names: list[str] = list(names)
        self.view_of = np.array(view_of)  # feature to its position in `views`
        self.column_of = np.array(column_of)  # feature to its position in `table.features`
        self._features = table.features
        auxiliary = sum(len(self.positions(name)) for name in table.auxiliary)
        self.n_predictors = len(names) - auxiliary  # how many features the label's model uses
        self._blank = {name: table.columns[name].without_rows() for name in table.features}

    @property
    def columns(self) -> tuple[Any, ...]:
        return self._features

    def encode(self, columns: Mapping[Any, Column], rows: int | None = None) -> np.ndarray:
        """The features, shaped (row, feature). `rows` gives the count if `columns` is empty."""
        if not self._maps:
            return np.zeros((rows or len(next(iter(columns.values())).values), 1))
        return np.hstack([encoding.encode(columns[name]) for name, encoding in self._maps.items()])

    def without_logarithm(self, columns: Mapping[Any, Column]) -> list[Any]:
        """The names of the log-transformed columns that now hold a value of zero or less."""
        logged = (n for n, own in self._maps.items() if getattr(own, "transform", None) == "log")
        return [name for name in logged if (columns[name].values <= 0).any()]

    def by_feature(self, by_column: np.ndarray) -> np.ndarray:
        """Expand a mask (…, column of `table.features`) to a mask (…, encoded feature)."""
        if not self._maps:
            return np.zeros((*by_column.shape[:-1], 1), bool)
        return by_column[..., self.column_of]

    def decode(self, x: np.ndarray) -> pd.DataFrame:
        """`decode_column` for all columns: from (row, feature) to a frame in the user's units."""
        return pd.DataFrame(
            {name: self.decode_column(name, x[:, self.positions(name)]) for name in self._features}
        )

    def positions(self, name: Hashable) -> np.ndarray:
        """Which features a column became: one, or one for each of three or more categories."""
        return np.flatnonzero(self.column_of == self._features.index(name))

    def levels(self, name: Hashable) -> tuple[Any, ...] | None:
        """The categories seen in a column, in the order of its features; None for numbers."""
        encoding = self._maps[name]
        return tuple(encoding.levels) if isinstance(encoding, _Categorical) else None

    def is_whole(self, name: Hashable) -> bool:
        """Whether a column holds numbers, and all that were seen are whole."""
        return self._maps[name].whole

    def slope(self, name: Hashable) -> float | None:
        """d(feature) / d(value) for a "linear" column, and d(feature) / d(log value) for "log".

        For categories, the step of a level's feature. Zero if the column is constant, and None
        for numbers that have no transform.
        """
        return self._maps[name].slope

    def encode_column(self, name: Hashable, values: Iterable[Any]) -> np.ndarray:
        """One column's values, in the user's units, as (value, feature)."""
        cells = pd.Series(list(values), dtype=object)
        return self._maps[name].encode(self._blank[name].holding(cells))

    def exact_values(self, name: Hashable, x: np.ndarray) -> np.ndarray:
        """Invert an `exact` column's feature (any shape) to the user's units, without clipping."""
        encoding: Any = self._maps[name]
        return encoding.invert(x)

    def decode_column(self, name: Hashable, x: np.ndarray) -> np.ndarray:
        """The nearest category, or number in the range seen, for each row of (row, feature)."""
        return self._maps[name].decode(x)
