"""Positive hyperparameters, in a PyMC model and as the first entries of a point."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayesacq.arguments import Prior
from bayesacq.beliefs.encoded_table import EncodedTable
from bayesacq.inference.scalar_priors import ScalarPrior, recognise

type Priors = Mapping[str, tuple[Prior, str | None]]  # name to its prior and its dimension


def declare_hyperparameters(priors: Priors) -> dict[str, Any]:
    """Declare them in the current model, to be held. A constant becomes a `pm.Deterministic`."""
    model, declared = pm.modelcontext(None), {}
    for name, (prior, dim) in priors.items():
        value = prior(name) if dim is None else prior(name, dims=dim)
        if name not in model.named_vars:
            shape = () if dim is None else (len(model.coords[dim]),)
            value = pm.Deterministic(name, pt.full(shape, value, dtype="float64"), dims=dim)
        declared[name] = value
    for rv in model.free_RVs:  # each value would need its own matrix factorisation
        rv.tag.is_held = True
    return declared


class _Entry(NamedTuple):
    prior: ScalarPrior
    shape: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class LogParameters:
    """The logarithms of some variables laid end to end: a model's, then its outcome's own."""

    entries: Mapping[str, _Entry]
    n_own: int

    @classmethod
    def recognised(cls, priors: Priors, rows: EncodedTable) -> "LogParameters | None":
        """The priors in NumPy, or None if one of them, or the outcome, needs PyMC's own density."""
        coords, own = rows.coords, rows.outcome.own_parameters
        found = {
            name: (recognise(prior, name, coords, dims=dim), dim and len(coords[dim]))
            for name, (prior, dim) in priors.items()
        } | {name: (recognise(p, name, {}, shape=size), size) for name, (p, size) in own.items()}
        entries = {
            name: _Entry(prior, (int(size),) if size else ())
            for name, (prior, size) in found.items()
            if prior is not None and prior.positive
        }
        if len(entries) < len(found) or rows.outcome.closed_form() is None:
            return None
        return cls(entries, sum(size or 1 for _, size in own.values()))

    def __len__(self) -> int:
        return len(self.start)

    @cached_property
    def start(self) -> np.ndarray:
        starts = (np.broadcast_to(prior.start, shape) for prior, shape in self.entries.values())
        return np.concatenate([np.empty(0), *map(np.ravel, starts)])

    def own(self, logs: np.ndarray) -> np.ndarray:
        """The outcome's own entries of `logs` (point, entry), transposed to (entry, point)."""
        return logs[:, len(self) - self.n_own : len(self)].T

    def constrain(self, logs: np.ndarray) -> dict[str, np.ndarray]:
        return {
            name: np.exp(logs[:, place], dtype=float).reshape(-1, *self.entries[name].shape)
            for name, place in self._places.items()
        }

    def log_prior(self, logs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The log prior (point,) of `logs`, and its gradient (point, entry)."""
        logp, gradient = np.zeros((2, len(logs), len(self)))
        for name, place in self._places.items():
            logp[:, place], gradient[:, place] = self.entries[name].prior(logs[:, place])
        return logp.sum(1), gradient

    @cached_property
    def _places(self) -> dict[str, slice]:
        edges = np.cumsum([0, *(int(np.prod(shape)) for _, shape in self.entries.values())])
        return dict(zip(self.entries, map(slice, edges, edges[1:])))
