"""A fit as ArviZ wants it."""

from typing import Any

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from pytensor.graph import ancestors, vectorize_graph

from bayesacq.beliefs.belief import Belief
from bayesacq.inference.compilation import INTERPRETED, Compiled
from bayesacq.inference.posterior import Posterior
from bayesacq.parallel import blocks


def to_datatree(
    fit: Belief, posterior: Posterior, model: pm.Model, log_prior: dict[str, np.ndarray]
) -> Any:
    """The posterior, and `label` in the rows where it is known: a number, or a position in `class`.

    The pointwise likelihood is that of the fit's one prediction for each row, so that all
    models can be compared, whatever their graphs observe. With two classes, the posterior's
    coordinate `favours` is the class that a positive coefficient makes more likely.
    """
    rows = np.flatnonzero(fit.rows.known)
    observed = fit.rows.labels[rows].astype(int if fit.table.classes else float)
    predictive = fit.predict(fit.cases(rows))
    likelihood = predictive.likelihood(fit.rows.label_likelihood[rows]).astype(float)
    groups = {
        "posterior": posterior.draws,
        "log_prior": log_prior,
        "log_likelihood": {"label": np.log(likelihood).T},
        "posterior_predictive": {"label": predictive.sample(np.random.default_rng(0)).T},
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
    if fit.rows.n_classes == 2:
        datasets["posterior"].coords["favours"] = _storable(fit.table.classes)[1]
    datasets["observed_data"] = xr.Dataset({"label": ("row", observed)}, {"row": coords["row"]})
    return xr.DataTree.from_dict(datasets)


class LogPrior:
    """The log density of each variable whose prior is fixed, for a batch of draws.

    Power-scaling a prior that is itself learned finds a conflict in any healthy hierarchy, so
    those are left out, as Kallioinen and others (2024) advise.
    """

    def __init__(self, model: pm.Model) -> None:
        free = set(model.free_RVs)
        values = {
            rv: rv.type() for rv in model.free_RVs if not free & set(ancestors(rv.owner.inputs))
        }
        self._names = [rv.name for rv in values]
        terms = pm.logprob.conditional_logp(values)
        batched = {
            v: pt.tensor(dtype=v.dtype, shape=(None, *v.type.shape)) for v in values.values()
        }
        outputs = vectorize_graph([terms[value].sum() for value in values.values()], batched)
        self._compiled = Compiled(list(batched.values()), outputs, INTERPRETED)

    def __call__(self, posterior: Posterior) -> dict[str, np.ndarray]:
        draws = [posterior.draws[name] for name in self._names]
        parts = [self._compiled(*(v[b] for v in draws)) for b in blocks(len(posterior), 32)]
        return {name: np.concatenate(values) for name, values in zip(self._names, zip(*parts))}


def _storable(values: Any) -> np.ndarray:
    """netCDF holds numbers or text, not mixtures of them, dates with zones or tuples."""
    index = pd.Index(list(values), tupleize_cols=False)
    numeric = pd.api.types.is_numeric_dtype(index) and not pd.api.types.is_bool_dtype(index)
    return index.to_numpy() if numeric else np.array([str(value) for value in index], dtype=str)
