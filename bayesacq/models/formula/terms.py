"""A formula's terms, as columns of numbers at any points."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import reduce
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from bayesacq.models.formula.variables import Points, Variable

INTERCEPT = "Intercept"

type Variables = Mapping[str, Variable]


class Term(ABC):
    """A block of the design's columns. `coords` are its coefficients' dimensions, in C order."""

    name: str
    variables: Sequence[Variable]
    coords: dict[str, list[Any]]
    n_scales = 0  # the number of learned deviations of its coefficients

    @property
    def width(self) -> int:
        return int(np.prod([len(labels) for labels in self.coords.values()]))

    @property
    def integrated(self) -> np.ndarray:
        """The features over whose gaps it is averaged."""
        return np.concatenate([np.empty(0, int), *(each.features for each in self.variables)])

    @abstractmethod
    def __call__(self, points: Points) -> np.ndarray:
        """The term at the points, shaped (point, `width` + `n_scales`).

        After its columns comes, for each scale, the variance that they leave out, over that scale².
        """


class Varying(Term):
    """Coefficients that are normal around zero. The last axis of `coords` may index the scales."""

    scale_dim: str | None = None
    spreads: np.ndarray  # (scale,): the deviation of what each multiplies

    @property
    def scale_of_column(self) -> np.ndarray:
        return np.arange(self.width) % self.n_scales


class Common(Term):
    """A term with plain coefficients, such as `age`, `C(stage):dose` or `bs(dose, df=4)`.

    `at_filled` (row, column) is its value in the table, with the gaps as `Variable.filled` has
    them.
    """

    def __init__(self, term: Any, variables: Variables) -> None:
        self.name, self.is_offset = term.name, term.kind == "offset"
        self.variables = [variables[name] for name in sorted(column_names(term))]
        self._factors = [_Factor(each, variables) for each in components_of(term)]
        self.at_filled = np.asarray(term.data, float).reshape(len(term.data), -1)
        # Stand-ins may not suit their row, as in log(total - part). Such a row counts as the mean.
        if (is_unsuited := np.any([factor.fails_at_gap for factor in self._factors], 0)).any():
            defined = self.at_filled[np.isfinite(self.at_filled).all(1)]
            mean = defined.mean(0) if len(defined) else np.nan
            self.at_filled = np.where(is_unsuited[:, None], mean, self.at_filled)
        named = (factor.labels for factor in self._factors if factor.labels)
        self.labels = [", ".join(labels) for labels in product(*named)]
        self.coords = {f"{self.name}_dim": self.labels} if any(self.labels) else {}

    def __call__(self, points: Points) -> np.ndarray:
        each = (factor(points) for factor in self._factors)
        return reduce(_products, each, np.ones((points.size, 1)))


class Grouped(Varying):
    """`(effect | group)`. A group that is new, or a gap, has the spread between the groups."""

    def __init__(self, name: str, effect: Common, factor: str, by: Sequence[Variable]) -> None:
        self.name, self._effect, self.by = name, effect, by
        self.variables, self.n_scales = [*effect.variables, *by], effect.width
        cells = [each.known.searchsorted(each.filled) for each in by]
        self._groups = pd.Index(np.unique(self._combined(cells)))
        places = np.unravel_index(self._groups, [len(each.known) for each in by])
        names = zip(*(np.array(each.group_names, object)[at] for each, at in zip(by, places)))
        labels = [own[0] if len(own) == 1 else ":".join(map(str, own)) for own in names]
        self.coords = {f"{factor}__factor_dim": labels}
        if effect.coords:
            self.scale_dim = f"{name}__expr_dim"
            self.coords[self.scale_dim] = effect.labels
        spreads = effect.at_filled.std(0)
        self.spreads = np.where(spreads > 0, spreads, 1)

    @property
    def integrated(self) -> np.ndarray:
        return self._effect.integrated

    def __call__(self, points: Points) -> np.ndarray:
        effect, places = self._effect(points), [each.groups(points) for each in self.by]
        group = self._groups.get_indexer(self._combined(places))
        is_new = (group < 0) | (np.min(places, 0) < 0)
        columns = np.zeros((points.size, len(self._groups) + 1, self.n_scales))
        columns[np.arange(points.size), np.where(is_new, -1, group)] = effect
        columns[:, -1] **= 2
        return columns.reshape(points.size, self.width + self.n_scales)

    def _combined(self, places: Sequence[np.ndarray]) -> np.ndarray:
        return np.ravel_multi_index(places, [len(each.known) for each in self.by], mode="clip")


class _Factor:
    """One side of a `:`.

    If it depends on one categorical variable, its columns are tabulated for each known value.
    """

    def __init__(self, component: Any, variables: Variables) -> None:
        self._component = component
        self._variables = [variables[name] for name in sorted(column_names(component))]
        self._is_spline = component.name.startswith("bs(")
        values = np.asarray(component.value, float).reshape(len(component.value), -1)
        has_gap = np.any([each.is_gap for each in self._variables], 0)
        self.fails_at_gap = has_gap & ~np.isfinite(values).all(1)  # by row of the table
        self.labels = [str(at) for at in range(values.shape[1])] if values.shape[1] > 1 else []
        if component.kind == "categoric":
            self.labels = list(component.contrast_matrix.labels)
        self._by_known = None
        if len(self._variables) == 1:
            [only] = self._variables
            if only.levels or len(component.levels or ()) == len(only.known):
                self._by_known = self._evaluated([only.known], len(only.known))

    def __call__(self, points: Points) -> np.ndarray:
        if self._by_known is not None:
            return self._variables[0].look_up(points, self._by_known)
        # Beyond its knots a spline would run off as a cubic.
        points = points._replace(within_range=points.within_range or self._is_spline)
        values = [each.values(points) for each in self._variables]
        if len(values) == 1 and self._component.name == str(self._variables[0].name):
            return values[0][:, None]
        return self._evaluated(values, points.size)

    def _evaluated(self, values: Sequence[np.ndarray], count: int) -> np.ndarray:
        with np.errstate(all="ignore"):
            evaluated = self._component.eval_new_data(frame(self._variables, values, count))
        return np.asarray(evaluated, float).reshape(count, -1)


def column_names(part: Any) -> set[Any]:
    """The columns in a model, term or component of `formulae`, which gives a constant as ""."""
    return part.var_names - {""}


def components_of(term: Any) -> Sequence[Any]:
    """The sides of the `:` in a term of `formulae`. An intercept has none."""
    return getattr(term, "components", ())


def frame(variables: Sequence[Variable], values: Sequence[np.ndarray], count: int) -> pd.DataFrame:
    """The variables at these values, as the data frame that `formulae` evaluates."""
    cells = {str(each.name): each.cells(own) for each, own in zip(variables, values)}
    return pd.DataFrame(cells, range(count), copy=False)


def _products(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Row by row, the product of each column of `first` with each of `second`."""
    return (first[:, :, None] * second[:, None]).reshape(len(first), -1)
