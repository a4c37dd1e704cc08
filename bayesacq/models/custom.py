"""The user's own PyMC model as a classifier.

The contract: a function takes `Inputs` and returns a `pm.Model` that has the features as
`pm.Data("x")` and the class probabilities as `pm.Deterministic("p")`, or a numeric label's centre
as "mu". The likelihood is added here, with each row's gaps integrated out over fixed points from
the mixture.
"""

import re
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import ancestors, vectorize_graph

from bayesacq.arguments import plain, require
from bayesacq.beliefs.encoded_table import EncodedTable
from bayesacq.data.spelling import find_groups, group_positions
from bayesacq.data.table import Table
from bayesacq.features.gaussian_mixture.components import Conditional
from bayesacq.features.gaussian_mixture.sampling import POINTS, matched_points, normal_points
from bayesacq.inference.compilation import Compiled
from bayesacq.models.custom_contract import check_contract, check_output, columns_read, output_name
from bayesacq.models.declared import DeclaredModel, label_data, observe
from bayesacq.models.fit import Fit
from bayesacq.models.joint.declaration import Choices
from bayesacq.models.model import Model
from bayesacq.models.new_groups import WithNewGroups
from bayesacq.outcomes.classes import FLOOR
from bayesacq.outcomes.numeric import OUTPUT_SCALE
from bayesacq.outcomes.outcome import LinearOutput
from bayesacq.parallel import blocks

MANY_ROWS, FEWER_POINTS = 5000, 16  # above so many rows, predictions integrate over fewer points
BLOCK = 400_000  # probabilities in one call; a hidden layer multiplies it
# PyMC keeps these names from being dimensions.
RESERVED = {"chain", "draw", "__sample__"}


class Inputs:
    """What a model function is given.

    Attributes
    ----------
    x : ndarray
        Encoded features (row, feature): centred, of unit scale, and without gaps. The table's
        auxiliary columns are not among them.
    coords : dict
        "feature", "class" and "view", and the categories of each column that is in no view.
    label_centre, label_scale : float
        Of numeric labels, on the scale of "mu": the log scale for positive ones and counts.

    `inputs["site"]` is such a column: numbers, or positions in `coords["site"]`. Wrap it in a
    `pm.Data` named "site_idx", or for numbers, named as the column.
    """

    def __init__(self, rows: EncodedTable, x: np.ndarray, positions: np.ndarray) -> None:
        self.x, self._categories = x[:, : rows.n_predictors], rows.coords
        self.coords = {name: v for name, v in rows.coords.items() if name not in RESERVED}
        self._covariates, self._positions = rows.covariates, positions
        centre, unit = rows.outcome.units
        self.label_centre, self.label_scale = centre, unit / OUTPUT_SCALE

    def __getitem__(self, name: Any) -> np.ndarray:
        require(name, self._covariates.columns, "The model's column", "a column outside the views")
        column = self._covariates[name]
        if name in self._categories:
            values = group_positions(self._categories[name], column)
            bad = values < 0
        else:
            values = column.to_numpy(float, na_value=np.nan)
            bad = ~np.isfinite(values)
        if bad.any():
            row = plain(column.index[bad.argmax()])
            raise ValueError(
                f"The model reads column {name!r}, which is empty or new in row {row!r}. Only "
                "columns in a view may have gaps."
            )
        return values[self._positions]


@dataclass(frozen=True)
class Custom(DeclaredModel):
    function: Callable[[Inputs], pm.Model]

    @property
    def relies_on_link(self) -> bool:
        return True

    @property
    def name(self) -> str:
        return getattr(self.function, "__name__", "Custom")

    def coords(self, table: Table) -> dict[str, list[Any]]:
        coords = {}
        for name, column in table.covariates.items():
            if not isinstance(name, str) or pd.api.types.is_numeric_dtype(column):
                continue
            with suppress(TypeError, ValueError):  # cells such as lists are no categories
                coords[name] = find_groups(column)
        return coords

    def data(self, rows: EncodedTable, model: pm.Model | None = None) -> dict[str, np.ndarray]:
        inputs, shares = _training_inputs(rows)
        read = columns_read(model, rows.covariates) if model else {}
        columns = {name: inputs[column] for name, column in read.items()}
        return {"x": inputs.x, "point_shares": shares, **columns, **label_data(rows, rows.training)}

    def data_at(self, rows: EncodedTable, model: pm.Model, choices: Choices) -> dict[str, Any]:
        x = choices.x.reshape((-1, rows.x.shape[1]))
        inputs = Inputs(rows, x, rows.training.repeat(choices.size))
        columns = {name: inputs[c] for name, c in columns_read(model, rows.covariates).items()}
        return {"x": inputs.x, "point_shares": choices.shares[..., None], **columns}

    def declare(self, rows: EncodedTable) -> pm.Model:
        return self._declare(rows, _training_inputs(rows)[0])

    def _declare(self, rows: EncodedTable, inputs: Inputs) -> pm.Model:
        """The user's model with its likelihood.

        If one of its variables has a column's name, the function is called again without that
        column among the dimensions.
        """
        try:
            return self._with_likelihood(self.function(inputs), rows)
        except ValueError as error:
            clash = re.search(r"name '(.*)' conflicts with an existing dimension", str(error))
            if not clash or clash[1] not in rows.covariates or clash[1] not in inputs.coords:
                raise
            del inputs.coords[clash[1]]
            try:
                return self._declare(rows, inputs)
            except (KeyError, ValueError):
                error.add_note("Each text column outside the views is a dimension. Rename one.")
                raise error from None

    def _with_likelihood(self, model: pm.Model, rows: EncodedTable) -> pm.Model:
        p, data = check_contract(model, rows), self.data(rows)
        with model:
            shares = pm.Data("point_shares", data["point_shares"])
            if rows.outcome.numeric:
                centre, scale = rows.outcome.units
                output = (p.reshape(shares.shape) - centre) / scale
                eta = LinearOutput(output.mean(2), output.var(2), shares.sum(2))
                rows.outcome.observe(eta, data)
                return model
            if p.ndim == 2 and rows.n_classes == 2:
                p = p[:, 1]
            p = p.reshape((*tuple(shares.shape), *tuple(p.shape)[1:]))
            observe((p * (shares if p.ndim == 3 else shares[..., None])).sum((1, 2)), rows, data)
        return model

    def groups(self, fit: Fit) -> dict[Any, list[Any]]:
        read = columns_read(fit.fitter.model, fit.rows.covariates).values()
        return {name: fit.rows.coords[name] for name in read if name in fit.rows.coords}

    def predictor(self, fit: Fit) -> WithNewGroups:
        probabilities = fit.fitter.shared(
            _Probabilities, tuple(fit.rows.covariates.columns), output_name(fit.rows)
        )
        _check_rows_apart(probabilities, fit)
        model, predictor = fit.fitter.model, partial(CustomPredictor, probabilities)
        columns = columns_read(model, fit.rows.covariates)
        return WithNewGroups(predictor, fit.posterior.draws, model, columns)


class _Probabilities:
    """The model's "p" or "mu" as a function of its data and of a batch of draws."""

    def __init__(self, model: pm.Model, covariates: Collection[Any], name: str) -> None:
        self._columns, self._name = columns_read(model, covariates), name
        above = set(ancestors([model[name]], model.free_RVs))
        variables = [rv for rv in model.free_RVs if rv in above]
        self._names = [rv.name for rv in variables]
        self._data = [v for v in model.data_vars if v in above]
        batched = {rv: pt.tensor(dtype=rv.dtype, shape=(None, *rv.type.shape)) for rv in variables}
        inputs = {variable: variable.type() for variable in self._data} | batched
        self._compiled = Compiled(list(inputs.values()), [vectorize_graph(model[name], inputs)])

    def __call__(self, inputs: Inputs, draws: dict[str, np.ndarray]) -> np.ndarray:
        """The checked output (draw, row[, class]) for these inputs."""
        by_row = {"x": inputs.x} | {name: inputs[column] for name, column in self._columns.items()}
        data = [
            np.asarray(by_row.get(v.name, v.get_value(borrow=True)), v.dtype) for v in self._data
        ]
        [p] = self._compiled(*data, *(draws[name] for name in self._names))
        check_output(p, self._name, len(inputs.x), len(inputs.coords["class"]))
        return p


@dataclass(frozen=True, eq=False)
class CustomPredictor:
    probabilities: _Probabilities
    draws: dict[str, np.ndarray]
    coupling: None = None

    def __call__(
        self, rows: EncodedTable, x: np.ndarray, positions: np.ndarray, draws: Any
    ) -> np.ndarray:
        chosen = {name: values[draws] for name, values in self.draws.items()}
        count = len(next(iter(chosen.values())))
        outcome, (centre, scale) = rows.outcome, rows.outcome.units
        own = {name: chosen[name] for name in outcome.own_parameters} if outcome.numeric else {}
        result = np.empty((len(x), rows.n_classes or 2 + len(own), count), "f4")

        def average(at: np.ndarray, points: np.ndarray, shares: np.ndarray) -> None:
            size = points.shape[1]
            for block in blocks(len(at), BLOCK // (count * size)):
                flat = points[block].reshape(-1, x.shape[1])
                weights = shares[block].reshape(-1, size)
                inputs = Inputs(rows, flat, positions[at[block]].repeat(size))
                p = self.probabilities(inputs, chosen).reshape(count, *weights.shape, -1)
                if outcome.numeric:
                    output = LinearOutput((np.moveaxis(p, 0, -1) - centre) / scale, None, weights)
                    result[at[block]] = outcome.parameters(output, own)
                    continue
                p = np.einsum("nq,snqc->ncs", weights, p)
                result[at[block]] = (p if p.shape[1] > 1 else np.hstack([1 - p, p])).clip(FLOOR)

        has_gaps = np.isnan(x).any(1)
        whole, partial = np.flatnonzero(~has_gaps), np.flatnonzero(has_gaps)
        average(whole, x[whole, None], np.ones((len(whole), 1)))
        if len(partial):
            points = POINTS if len(rows.x) <= MANY_ROWS else FEWER_POINTS
            rows.mixture.components.map(
                lambda block, gaps: average(partial[block], *_points(gaps, points)),
                x[partial],
                points * x.shape[1],
            )
        return result


def _training_inputs(rows: EncodedTable) -> tuple[Inputs, np.ndarray]:
    """The labelled rows' points, and their shares (row, component, point)."""
    x = rows.x[rows.training]
    points, shares = x[:, None], np.ones((len(x), 1, 1))
    if np.isnan(x).any():
        points, shares = _points(rows.training_gaps)
    positions = rows.training.repeat(points.shape[1])
    return Inputs(rows, points.reshape(-1, x.shape[1]), positions), shares


def _points(gaps: Conditional, size: int = POINTS) -> tuple[np.ndarray, np.ndarray]:
    """Completed rows (row, component by point, feature), and shares (row, component, point)."""
    count, _, width = gaps.means.shape
    shares = gaps.responsibilities[..., None].repeat(size, -1) / size
    return matched_points(gaps, size).reshape(count, -1, width), shares


def _check_rows_apart(probabilities: _Probabilities, fit: Fit) -> None:
    """Refuse a model that mixes rows, by predicting one row alone and among others."""
    x = normal_points(fit.rows.x.shape[1], POINTS)[:4, : fit.rows.x.shape[1]]
    position = np.resize(fit.rows.training, 1)
    draw = {name: values[:1] for name, values in fit.posterior.draws.items()}
    alone, together = (
        probabilities(Inputs(fit.rows, x[:count], position.repeat(count)), draw) for count in (1, 4)
    )
    if not np.allclose(alone[0, 0], together[0, 0], atol=1e-6):
        raise ValueError(
            'A row\'s result must depend on that row of "x" alone. Do not centre or scale "x" in '
            "the model: it comes centred and scaled."
        )


def as_model(given: Any, what: str = "`classifier`") -> Model:
    """A model as it is, or a user's function as one."""
    if isinstance(given, Model):
        return given
    if isinstance(given, type) or not callable(given):
        kind = f"the class {given.__name__}" if callable(given) else f"a {type(given).__name__}"
        raise ValueError(f"{what} must be something like MarginalLogistic(), not {kind}.")
    return Custom(given)
