"""A formula's columns for any rows, with their gaps integrated out over fixed points."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.special import ndtri

from bayesacq.data.encoding import Encoder
from bayesacq.data.table import Table
from bayesacq.features.gaussian_mixture.components import Conditional
from bayesacq.features.gaussian_mixture.sampling import normal_points
from bayesacq.models.formula.reading import Terms, read_terms
from bayesacq.models.formula.spatial import Kernel
from bayesacq.models.formula.terms import Term, Varying
from bayesacq.models.formula.variables import Points

# Gaps are integrated over pairs of opposite points. So many pairs match the covariance of so many
# gaps exactly.
FEWEST_PAIRS, MOST_PAIRS = 12, 32
JITTER = 1e-10  # a category's features have a singular covariance


class Expansion(NamedTuple):
    """The columns' mean and spread in each row and component of the mixture."""

    means: np.ndarray  # (row, component, column)
    deviations: np.ndarray  # (row, component, point, varied column); their squares sum to variance
    varied: np.ndarray  # the columns that depend on a gap
    unexplained: np.ndarray  # (row, component, scale): a further variance, in each scale²


@dataclass(frozen=True, eq=False)
class Design:
    """The columns are those of the common terms, then of the varying ones, then the offsets."""

    text: str
    table: Table  # from which knots, scales and groups are learned
    encoder: Encoder
    kernels: Mapping[str, Kernel] = field(default_factory=dict)  # by spatial term

    @cached_property
    def terms(self) -> Terms:
        return read_terms(self.text, self.table, self.encoder)

    @cached_property
    def varying(self) -> list[Varying]:
        spatial = (term.at(self.kernels[term.name]) for term in self.terms.spatial)
        return [*self.terms.grouped, *spatial]

    def with_kernels(self, kernels: Mapping[str, Kernel]) -> Self:
        vars(other := replace(self, kernels={**self.kernels, **kernels})).update(terms=self.terms)
        return other

    @cached_property
    def integrated(self) -> np.ndarray:
        """The features whose gaps matter."""
        return np.unique(np.concatenate([term.integrated for term in self._every]))

    @property
    def n_points(self) -> int:
        """The number of points in each component of a row with gaps."""
        return len(self._normal)

    def expand(
        self, x: np.ndarray, covariates: pd.DataFrame, gaps: Conditional | None = None
    ) -> Expansion:
        """The columns of rows `x` (row, feature). `gaps` is needed if any `integrated` is NaN."""
        as_given, is_gap = Points(x[:, None], covariates), np.isnan(x).any(0)
        spread = as_given if gaps is None else Points(self._points(x, gaps), covariates)
        shape = len(x), 1 if gaps is None else gaps.means.shape[1]
        means, unexplained, deviations, varied, start = [], [], [], list[int](), 0
        for term in self._every:
            if is_gap[term.integrated].any():
                values = _evaluated(term, spread).reshape(*shape, self.n_points, -1)
                mean = values.mean(2)
                deviations.append((values - mean[:, :, None])[..., : term.width])
                varied.extend(range(start, start + term.width))
            else:
                mean = _evaluated(term, as_given)[:, None].repeat(shape[1], 1)
            means.append(mean[..., : term.width])
            unexplained.append(mean[..., term.width :])
            start += term.width
        apart = np.concatenate(deviations or [np.empty((*shape, 1, 0))], -1)
        return Expansion(
            np.concatenate(means, -1),
            apart / np.sqrt(apart.shape[2]),
            np.array(varied, int),
            np.concatenate(unexplained, -1),
        )

    def __getstate__(self) -> dict[str, Any]:
        """Without the objects of `formulae`, which another version of it may not read."""
        return {name: vars(self)[name] for name in ("text", "table", "encoder", "kernels")}

    @property
    def _every(self) -> list[Term]:
        return [*self.terms.common, *self.varying, *self.terms.offsets]

    @property
    def _normal(self) -> np.ndarray:
        return _normal_points(len(self.integrated))

    def _points(self, x: np.ndarray, gaps: Conditional) -> np.ndarray:
        """Rows with their `integrated` gaps filled: (row, component · point, feature)."""
        roots = gaps.roots[..., self.integrated]
        covariance = roots.mT @ roots
        is_open = covariance.diagonal(0, -2, -1) > 0
        factor = np.linalg.cholesky(covariance + JITTER * np.eye(len(self.integrated)))
        # A row's first gap takes the first axis, whatever its other columns are.
        normal = np.moveaxis(self._normal[:, is_open.cumsum(-1) - 1], 0, -2)
        offsets = (normal @ factor.mT) * is_open[:, :, None]
        points = x[:, None].repeat(offsets.shape[1] * offsets.shape[2], 1)
        filled = gaps.means[..., None, self.integrated] + offsets[gaps.pattern]
        points[..., self.integrated] = filled.reshape(*points.shape[:2], -1)
        return points


def _evaluated(term: Term, points: Points) -> np.ndarray:
    """The term at the points.

    Where it is undefined, as the log of a value for a gap may be, the nearest seen value counts.
    """
    if not points.size:
        return np.empty((0, term.width + term.n_scales))
    with np.errstate(all="ignore"):
        values = term(points)
        if (is_undefined := ~np.isfinite(values.sum(1))).any():
            nearest = term(points._replace(within_range=True))[is_undefined]
            values[is_undefined] = np.nan_to_num(nearest, posinf=0, neginf=0)
    return values


@cache
def _normal_points(axes: int) -> np.ndarray:
    """Points (point, axis) with zero mean and unit covariance.

    The first axis has a normal's quantiles, which integrate a curve in a single gap well.
    """
    pairs = int(np.clip(axes, FEWEST_PAIRS, MOST_PAIRS))
    half = normal_points(max(axes, 1), 2 * pairs)[:pairs].copy()
    half[:, 0] = ndtri(0.5 + (np.arange(pairs) + 0.5) / (2 * pairs))
    half[:, :pairs] = np.linalg.qr(half[:, :pairs])[0] * np.sqrt(pairs)
    return np.vstack([half, -half])
