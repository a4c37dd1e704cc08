"""Priors on single columns' effects, in the user's units."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayesacq.arguments import Prior
from bayesacq.beliefs.encoded_table import EncodedTable


@dataclass(frozen=True, eq=False)
class ColumnPriors:
    """Each column's variable is "effect_<column>". The other features keep their joint prior."""

    priors: Mapping[Any, Prior]
    rows: EncodedTable

    @property
    def names(self) -> dict[Any, str]:
        """By column, a distinct name that PyMC and netCDF accept, with "_" for what they refuse."""
        usable = {c: re.sub(r"[/\x00]|:$", "_", str(c)) for c in self.priors}
        # `pm.sample` drops a name that ends in two underscores, as a transformed variable's.
        usable = {column: re.sub(r"__+$", "_", name) for column, name in usable.items()}
        names: dict[Any, str] = {}
        for column in sorted(usable, key=lambda column: usable[column] != column):
            names[column] = usable[column]
            while list(names.values()).count(names[column]) > 1:
                names[column] += "'"
        return names

    @property
    def others(self) -> np.ndarray:
        """Positions of the features without a prior of their own."""
        return np.setdiff1d(np.arange(self.rows.n_predictors), self._own)

    @property
    def per_effect(self) -> np.ndarray:
        """Each feature's weight for one unit of its effect; 1 for the other features."""
        encoder, factors = self.rows.encoder, np.ones(self.rows.n_predictors)
        # With many classes, `logit_weights` shrinks the differences between them.
        scale = self.rows.outcome.units[1] * (0.5**0.5 if self.rows.per_class else 1)
        for name in self.priors:
            slope = encoder.slope(name)
            factors[encoder.positions(name)] = 1 / (slope * scale) if slope else 0
        return factors

    def declare(self, joint_prior: Callable[[str, tuple[str, ...]], Any]) -> Any:
        """Declare the priors in the current model, and return all weights ([class,] feature)."""
        model, encoder = pm.modelcontext(None), self.rows.encoder
        leading, parts, names = ("class",) if self.rows.per_class else (), [], self.names
        for column, prior in self.priors.items():
            name, dims = names[column], (*leading,)
            if has_levels := len(encoder.positions(column)) > 1:
                model.add_coord(f"level_{name}", encoder.levels(column))
                dims = (*dims, f"level_{name}")
            effect = prior(f"effect_{name}", **({"dims": dims} if dims else {}))
            parts.append(effect if has_levels else effect[..., None])
        if len(self.others):
            model.add_coord("other_feature", np.array(encoder.names)[self.others].tolist())
            parts.append(joint_prior("other_weights", (*leading, "other_feature")))
        effects = pt.concatenate(parts, -1)[..., self._order]
        weights = effects * pm.Data("per_effect", self.per_effect)
        return pm.Deterministic("weights", weights, dims=(*leading, "feature"))

    def weights(self, draws: Mapping[str, np.ndarray]) -> np.ndarray:
        """All weights (draw, [class,] feature), from draws of the declared variables."""
        shape = (len(draws["intercept"]), *draws["intercept"].shape[1:], -1)
        own = self.names
        names = [*(f"effect_{own[column]}" for column in self.priors), "other_weights"]
        parts = [draws[name].reshape(shape) for name in names if name in draws]
        return np.concatenate(parts, -1)[..., self._order] * self.per_effect

    @property
    def _own(self) -> np.ndarray:
        return np.concatenate([self.rows.encoder.positions(name) for name in self.priors])

    @property
    def _order(self) -> np.ndarray:
        return np.argsort(np.append(self._own, self.others))
