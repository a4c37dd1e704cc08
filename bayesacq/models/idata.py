"""A fit as ArviZ wants it."""

from collections.abc import Mapping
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


def to_datatree(fit: Any, log_prior: dict[str, np.ndarray]) -> Any:
    """The posterior of one model's parameters, and its `label_groups`."""
    posterior, chains = fit.posterior, fit.posterior.chains
    groups = {
        "posterior": parameter_draws(fit, chains),
        "log_prior": as_dataset(log_prior, chains),
        **label_groups(fit, chains),
    }
    if posterior.diverging is not None:
        groups["sample_stats"] = as_dataset({"diverging": posterior.diverging.ravel()}, chains)
    return xr.DataTree.from_dict(groups)


def with_variables(tree: Any, fit: Belief, model: pm.Model, draws: dict[str, np.ndarray]) -> Any:
    """The `tree` with these `draws` added to its posterior, and with this fit's `label_groups`."""
    groups, chains = tree.to_dict(), tree["posterior"].sizes["chain"]
    draws = {name: values for name, values in draws.items() if values.size}
    dims = {name: list(model.named_vars_to_dims.get(name, ())) for name in draws}
    coords = {dim: storable(model.coords[dim]) for own in dims.values() for dim in own}
    groups["/posterior"] = groups["/posterior"].merge(as_dataset(draws, chains, dims, coords))
    return xr.DataTree.from_dict(
        groups | {f"/{k}": v for k, v in label_groups(fit, chains).items()}
    )


def label_groups(fit: Belief, chains: int) -> dict[str, xr.Dataset]:
    """ArviZ's groups for the recorded `label`s, each a number or a position in `class`.

    The pointwise likelihood is that of the fit's one prediction for each row, so that all
    models can be compared, whatever their graphs observe. A censored label has its bound, the
    chance of lying beyond that, and a 0 in `constant_data`, as `az.plot_ppc_censored` expects.
    """
    rows = np.flatnonzero(fit.rows.recorded)
    predictive = fit.predict(fit.cases(rows))
    likelihood = predictive.likelihood(fit.rows.label_likelihood[rows]).astype(float)
    sampled = predictive.sample(np.random.default_rng(0))
    status = xr.Dataset({"label": ("row", 1 * fit.rows.known[rows])}, row_coords(fit, rows))
    return {
        **({"constant_data": status} if fit.rows.outcome.is_censored else {}),
        "log_likelihood": label_draws(fit, rows, np.log(likelihood), chains),
        "posterior_predictive": label_draws(fit, rows, sampled, chains),
        "observed_data": observed_labels(fit, rows),
    }


def parameter_draws(fit: Any, chains: int) -> xr.Dataset:
    """The draws of `fit.posterior`, with the dimensions and coordinates of `fit.model`.

    With two classes, the coordinate `favours` is the class that a positive coefficient makes more
    likely. A fit's `idata_dims` renames dimensions.
    """
    model, draws = fit.model, fit.posterior.draws
    # A slash would name a child of the tree.
    names = {dim: dim.replace("/", "_") for dim in model.coords} | getattr(fit, "idata_dims", {})
    dims = {name: model.named_vars_to_dims.get(name, ()) for name in draws}
    dataset = as_dataset(
        draws,
        chains,
        {name: [names[d] for d in own] for name, own in dims.items() if own and None not in own},
        {names[dim]: storable(v) for dim, v in model.coords.items() if v is not None},
    )
    if fit.rows.n_classes == 2:
        dataset.coords["favours"] = storable(fit.table.classes)[1]
    return dataset


def label_draws(fit: Belief, rows: np.ndarray, values: np.ndarray, chains: int) -> xr.Dataset:
    """`values` (row, draw) as the variable `label`, by the ids of the rows at these positions."""
    return as_dataset({"label": values.T}, chains, {"label": ["row"]}, row_coords(fit, rows))


def observed_labels(fit: Belief, rows: np.ndarray) -> xr.Dataset:
    labels = fit.rows.outcome.recorded(fit.rows.label_likelihood[rows])
    labels = labels.astype(int if fit.table.classes else float)
    return xr.Dataset({"label": ("row", labels)}, row_coords(fit, rows))


class LogPrior:
    """The log density of each variable whose prior is fixed, for a batch of draws.

    Power-scaling a prior that is itself learned finds a conflict in any healthy hierarchy, so
    those are left out, as Kallioinen and others (2024) advise. A `held` variable has one value in
    all draws, and so nothing to scale. It counts as a constant, which fixes the priors below it.
    """

    def __init__(self, model: pm.Model, held: frozenset[str]) -> None:
        varying = {rv for rv in model.free_RVs if rv.name not in held} or set(model.free_RVs)
        fixed = [rv for rv in model.free_RVs if not varying & set(ancestors(rv.owner.inputs))]
        values = {rv: rv.type() for rv in fixed}
        terms = pm.logprob.conditional_logp(values)
        self._scaled = [rv.name for rv in fixed if rv in varying]
        self._held = [rv.name for rv in fixed if rv not in varying]
        scaled, constant = ([values[model[n]] for n in ns] for ns in (self._scaled, self._held))
        batched = {v: pt.tensor(dtype=v.dtype, shape=(None, *v.type.shape)) for v in scaled}
        outputs = vectorize_graph([terms[value].sum() for value in scaled], batched)
        self._compiled = Compiled([*constant, *batched.values()], outputs, INTERPRETED)

    @staticmethod
    def held_in(posterior: Posterior) -> frozenset[str]:
        return frozenset(name for name, v in posterior.draws.items() if (v == v[0]).all())

    def __call__(self, posterior: Posterior) -> dict[str, np.ndarray]:
        held = [posterior.draws[name][0] for name in self._held]
        draws = [posterior.draws[name] for name in self._scaled]
        parts = [self._compiled(*held, *(v[b] for v in draws)) for b in blocks(len(posterior), 32)]
        return {name: np.concatenate(values) for name, values in zip(self._scaled, zip(*parts))}


def as_dataset(
    draws: Mapping[str, np.ndarray],
    chains: int,
    dims: Mapping[str, list[str]] | None = None,
    coords: Mapping[str, np.ndarray] | None = None,
) -> xr.Dataset:
    def by_chain(values: np.ndarray) -> np.ndarray:
        length = len(values) // chains
        return values[: chains * length].reshape(chains, length, *values.shape[1:])

    return az.dict_to_dataset({n: by_chain(v) for n, v in draws.items()}, dims=dims, coords=coords)


def row_coords(fit: Belief, rows: np.ndarray) -> dict[str, np.ndarray]:
    return {"row": storable(fit.table.ids[rows].to_flat_index())}


def storable(values: Any) -> np.ndarray:
    """netCDF holds numbers or text, not mixtures of them, dates with zones or tuples."""
    index = pd.Index(list(values), tupleize_cols=False)
    numeric = pd.api.types.is_numeric_dtype(index) and not pd.api.types.is_bool_dtype(index)
    return index.to_numpy() if numeric else np.array([str(value) for value in index], dtype=str)
