"""A fit as ArviZ wants it."""

from typing import TYPE_CHECKING, Any

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from pytensor.graph import vectorize_graph

from bayesacq.inference.compilation import INTERPRETED, Compiled
from bayesacq.parallel import blocks

if TYPE_CHECKING:
    from bayesacq.models.fit import Fit


def to_datatree(fit: "Fit") -> Any:
    """The posterior, and for the rows whose class is known, `label` as a position in `class`.

    The pointwise likelihood is that of the fit's one prediction for each row, so that all
    classifiers can be compared, whatever their models observe.
    """
    posterior, model = fit.posterior, fit.model
    rows = np.flatnonzero(fit.rows.known)
    observed = fit.rows.label_likelihood[rows].argmax(1)
    p = fit.probabilities(rows).astype(float)
    chance = np.random.default_rng(0).random((len(rows), 1, len(posterior)))
    groups = {
        "posterior": posterior.draws,
        "log_prior": fit.fitter.shared(_LogPrior)(fit),
        "log_likelihood": {"label": np.log(p[np.arange(len(rows)), observed]).T},
        "posterior_predictive": {"label": (chance > p.cumsum(1)[:, :-1]).sum(1).T},
    }
    if posterior.diverging is not None:
        groups["sample_stats"] = {"diverging": posterior.diverging.ravel()}

    length = len(posterior) // posterior.chains

    def by_chain(values: np.ndarray) -> np.ndarray:
        return values[: posterior.chains * length].reshape(
            posterior.chains, length, *values.shape[1:]
        )

    dims = {name: list(model.named_vars_to_dims.get(name, ())) for name in posterior.draws}
    coords = {**model.coords, "row": fit.table.ids[rows].to_flat_index()}
    dims = {name: names for name, names in dims.items() if names and None not in names}
    coords = {name: _storable(values) for name, values in coords.items() if values is not None}
    datasets = {
        group: az.dict_to_dataset(
            {name: by_chain(draws) for name, draws in values.items()},
            dims={"label": ["row"]} | (dims if group == "posterior" else {}),
            coords=coords,
        )
        for group, values in groups.items()
    }
    datasets["observed_data"] = xr.Dataset({"label": ("row", observed)}, {"row": coords["row"]})
    return xr.DataTree.from_dict(datasets)


class _LogPrior:
    """Each free variable's log density given its parents, for a batch of draws."""

    def __init__(self, model: pm.Model) -> None:
        self._names = [rv.name for rv in model.free_RVs]
        values = {rv: rv.type() for rv in model.free_RVs}
        terms = pm.logprob.conditional_logp(values)
        batched = {
            v: pt.tensor(dtype=v.dtype, shape=(None, *v.type.shape)) for v in values.values()
        }
        outputs = vectorize_graph([terms[value].sum() for value in values.values()], batched)
        self._compiled = Compiled(list(batched.values()), outputs, INTERPRETED)

    def __call__(self, fit: "Fit") -> dict[str, np.ndarray]:
        draws = [fit.posterior.draws[name] for name in self._names]
        with fit.fitter.loaded(fit.rows):
            parts = [self._compiled(*(v[b] for v in draws)) for b in blocks(len(fit.posterior), 32)]
        return {name: np.concatenate(values) for name, values in zip(self._names, zip(*parts))}


def _storable(values: Any) -> np.ndarray:
    """netCDF holds numbers or text, not mixtures of them, dates with zones or tuples."""
    index = pd.Index(list(values), tupleize_cols=False)
    numeric = pd.api.types.is_numeric_dtype(index) and not pd.api.types.is_bool_dtype(index)
    return index.to_numpy() if numeric else np.array([str(value) for value in index], dtype=str)
