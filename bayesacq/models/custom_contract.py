"""What a user's model function must hold, and the messages if it does not."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pymc as pm
from pytensor.graph import ancestors

from bayesacq.beliefs.encoded_table import EncodedTable


def output_name(rows: EncodedTable) -> str:
    return "mu" if rows.outcome.numeric else "p"


def columns_read(model: pm.Model, covariates: Collection[Any]) -> dict[str, str]:
    """The name of each `pm.Data` that holds a column of the table, mapped to that column."""
    named = {v.name: v.name.removesuffix("_idx") for v in model.data_vars if v.name != "x"}
    return {
        name: name if name in covariates else c
        for name, c in named.items()
        if name in covariates or c in covariates
    }


def check_contract(model: Any, rows: EncodedTable) -> Any:
    """The model's "p" or "mu", if its graph keeps the contract. Otherwise a ValueError."""

    def refuse(problem: str) -> ValueError:
        return ValueError(f"The model function {problem} See 'Your own model' in the guide.")

    if not isinstance(model, pm.Model):
        raise refuse(f"must return its pm.Model, not {type(model).__name__}.")
    if "x" not in [variable.name for variable in model.data_vars]:
        raise refuse(
            'must hold the features as pm.Data("x", inputs.x), so that they can be swapped.'
        )
    if (name := output_name(rows)) not in [variable.name for variable in model.deterministics]:
        what = "the label's centre" if rows.outcome.numeric else "the class probabilities"
        raise refuse(f'must name {what}: pm.Deterministic("{name}", ...).')
    if model.observed_RVs or "label" in model.named_vars:
        raise refuse('must have no observed variable and none named "label": that one is added.')
    above = set(ancestors([model[name]], model.free_RVs))
    if model["x"] not in above or above.isdisjoint(model.free_RVs):
        raise refuse(f'must compute "{name}" from the pm.Data "x" and from random variables.')
    if discrete := model.discrete_value_vars:
        raise refuse(f"has the discrete variable {discrete[0].name!r}; sum it out.")
    by_row = {model["x"], *(model[name] for name in columns_read(model, rows.covariates))}
    if by_row & set(ancestors(model.free_RVs)):
        raise refuse("must not let a prior, or its shape, depend on the rows.")
    if rows.outcome.numeric and model[name].ndim != 1:
        raise refuse('must shape "mu" as (row,).')
    if rows.n_classes and model[name].ndim not in ((1, 2) if rows.n_classes == 2 else (2,)):
        raise refuse('must shape "p" as (row, class), or as (row,) for the second of two classes.')
    return model[name]


def check_output(values: np.ndarray, name: str, n_rows: int, n_classes: int) -> None:
    """Refuse computed `values` (draw, row[, class]) of "p" or "mu" that break the contract."""
    if values.shape[1:] not in ((n_rows,), (n_rows, n_classes)):
        raise ValueError(
            f'The model\'s "{name}" must have a row for each row of "x", and any columns '
            'must be the classes. Anything that varies by row must come from a pm.Data: "x", '
            "or one named as a column of the table (with _idx, for categories)."
        )
    if name == "mu":
        if not np.isfinite(values).all():
            raise ValueError('The model\'s "mu" must be finite.')
        return
    sums_to_one = values.ndim == 2 or np.allclose(values[:2].sum(-1), 1)
    if not (sums_to_one and values.min(initial=0) >= 0 and values.max(initial=0) <= 1):
        raise ValueError('The model\'s "p" must be probabilities. Apply a sigmoid or a softmax.')
