"""Rows of a group that a user's hierarchical model has not seen, such as a new site.

The group's own effects are drawn from their prior, given each posterior draw of the rest. So the
row's prediction has the doubt that the spread between groups implies.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
from pytensor.graph import ancestors
from pytensor.graph.traversal import applys_between
from pytensor.tensor.subtensor import AdvancedSubtensor

from bayesacq.beliefs.encoded_table import EncodedTable
from bayesacq.data.spelling import group_positions

PRIOR_DRAWS = 1024  # of the effects, in all the sets among which `_from_prior` chooses

type Draws = dict[str, np.ndarray]


@dataclass(frozen=True, eq=False)
class WithNewGroups:
    """A predictor, extended to rows whose group is new or is not stated."""

    predictor_for: Callable[[Draws], Any]
    draws: Draws
    model: pm.Model
    columns: Mapping[str, Any]  # the model's `pm.Data` that hold a column, to that column
    coupling: None = None
    _redrawn: dict[tuple[str, ...], Draws] = field(default_factory=dict)

    def __call__(
        self, rows: EncodedTable, x: np.ndarray, positions: np.ndarray, draws: Any
    ) -> np.ndarray:
        indices = [name for name, column in self.columns.items() if column in rows.coords]
        if not indices or not len(x):
            return self.predictor_for(self.draws)(rows, x, positions, draws)
        # Only the rows in hand, so that a block's time does not grow with the number of cases.
        used, positions = np.unique(positions, return_inverse=True)
        covariates = rows.covariates.iloc[used].copy()
        is_new = np.zeros((len(x), len(indices)), bool)
        for at, name in enumerate(indices):
            column = self.columns[name]
            stated = covariates.get(column, pd.Series(None, covariates.index)).astype(object)
            unknown = group_positions(rows.coords[column], stated) < 0
            if unknown.any() and _effects(self.model, name, len(rows.coords[column]), self.draws):
                covariates[column] = stated.mask(unknown, rows.coords[column][0])
                is_new[:, at] = unknown[positions]
        rows = replace(rows, covariates=covariates)
        # A new group is passed as the first one, under draws in which all its effects are redrawn.
        kinds = is_new @ (1 << np.arange(len(indices)))
        parts = []
        for kind in np.unique(kinds):
            own = kinds == kind
            new = tuple(name for name, is_so in zip(indices, is_new[own.argmax()]) if is_so)
            predictor = self.predictor_for(self._draws_with(new, rows))
            parts.append(predictor(rows, x[own], positions[own], draws))
        return np.concatenate(parts)[kinds.argsort(kind="stable").argsort()]

    def _draws_with(self, new: tuple[str, ...], rows: EncodedTable) -> Draws:
        """The draws, with the effects that the indices `new` pick from drawn from their prior."""
        if new and new not in self._redrawn:
            sizes = {name: len(rows.coords[self.columns[name]]) for name in new}
            found = {
                rv for name in new for rv in _effects(self.model, name, sizes[name], self.draws)
            }
            effects = [rv for rv in self.model.free_RVs if rv in found]
            self._redrawn[new] = self.draws | _from_prior(self.model, effects, self.draws)
        return self._redrawn[new] if new else self.draws


def _effects(model: pm.Model, index: str, groups: int, draws: Draws) -> list[Any]:
    """The variables with an entry for each group, from which the `pm.Data` `index` picks.

    Empty if it also picks from something fixed, which is not known for a new group.
    """
    found = []
    for node in applys_between(model.free_RVs, model.deterministics):
        if isinstance(node.op, AdvancedSubtensor) and model[index] in ancestors(node.inputs[1:]):
            above = set(ancestors(node.inputs[:1]))
            own = [
                rv
                for rv in model.free_RVs
                if rv in above and _has_axis(model, rv.name, index, groups, draws)
            ]
            if not own:
                return []
            found += own
    return found


def _has_axis(model: pm.Model, name: str, index: str, groups: int, draws: Draws) -> bool:
    if dims := model.named_vars_to_dims.get(name):
        return index.removesuffix("_idx") in dims
    return groups in draws[name].shape[1:]


def _from_prior(model: pm.Model, effects: list[Any], draws: Draws) -> Draws:
    """One value of the `effects` for each draw of the other variables.

    With few draws, several sets are made, and the one with the most typical moments is kept.
    """
    others = [rv for rv in model.free_RVs if rv not in effects]
    sample = pm.compile(
        others, effects, random_seed=0, mode="FAST_COMPILE", on_unused_input="ignore"
    )
    count = len(draws[effects[0].name])
    sets = max(PRIOR_DRAWS // count, 1)
    values = [
        sample(*(draws[rv.name][at % count].astype(rv.dtype) for rv in others))
        for at in range(sets * count)
    ]
    by_effect = [np.reshape(own, (sets, count, *own[0].shape)) for own in zip(*values)]
    flat = np.concatenate([own.reshape(sets, count, -1) for own in by_effect], axis=-1)
    scores = (flat - flat.mean((0, 1))) / flat.std((0, 1)).clip(1e-12)
    best = (scores.mean(1) ** 2 + (scores.std(1) - 1) ** 2).sum(1).argmin()
    return {rv.name: own[best] for rv, own in zip(effects, by_effect)}
