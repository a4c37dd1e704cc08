"""One classifier from the views': their mean logit, with missing views integrated out.

    pooled_weights = share ∘ (weights + (temperature − 1) · centre),

where `centre` is the weights' posterior mean. The temperature is 1 where that mean logit was
fitted to the labels. On the paper's basis each view is fitted apart, and the temperature is learned
afterwards, from left-out labels.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any, Self

import numpy as np
import pymc as pm

from bayesacq.beliefs.encoded_table import EncodedTable
from bayesacq.models.cotraining.calibration import temperature
from bayesacq.models.cotraining.view_terms import ViewTerms
from bayesacq.models.fit import Fit
from bayesacq.models.linear import LinearPredictor, linear_output, logit_weights
from bayesacq.outcomes.classes import link_graph


@dataclass(frozen=True, eq=False)
class Pooling:
    views: ViewTerms
    share: np.ndarray  # (term,)
    temperature: float
    centre: np.ndarray  # ([class,] term)

    @classmethod
    def of(cls, fit: Fit, views: ViewTerms, agree: bool) -> Self:
        centre = fit.posterior.draws["weights"].mean(0)
        if not views.basis.views_apart:
            return cls(views, views.share, 1.0, centre)
        # A view that no label has reached, directly or by agreement, would only add noise.
        taught = views.has_view(views.rows.x[slice(None) if agree else fit.rows.training]).any(0)
        share = taught / max(int(taught.sum()), 1) @ views.membership
        return cls(views, share, temperature(fit, views), centre)

    def draws(self, weights: np.ndarray) -> dict[str, np.ndarray]:
        return {"pooled_weights": self.share * (weights + (self.temperature - 1) * self.centre)}

    def declare(self, x: np.ndarray) -> None:
        """Add "pooled_weights" to the current model, and "p" for the rows `x` (up to 1,000)."""
        model, rows = pm.modelcontext(None), self.views.rows
        dims, many = model.named_vars_to_dims["weights"], rows.per_class
        shift = (pm.Data("temperature", self.temperature) - 1) * pm.Data("centre", self.centre)
        pooled = pm.Deterministic(
            "pooled_weights", self.share * (model["weights"] + shift), dims=dims
        )
        pooled, width = logit_weights(pooled.T) if many else pooled, rows.x.shape[1]
        gaps = rows.mixture.components.condition(self.views.basis.expand(x[:1000]).values)
        eta = linear_output(gaps.data, pooled[:width], pooled[width:].sum(0), suffix="_of_p")
        p = link_graph(eta.mean, eta.variance, "logit", rows.n_classes, many)
        weights = eta.responsibilities
        pm.Deterministic("p", ((weights[..., None] if many else weights) * p).sum(1))


def pooled_linear(views: ViewTerms, draws: Mapping[str, np.ndarray]) -> LinearPredictor:
    """The one linear classifier on the terms that the draws of `pooled_weights` make."""
    pooled, width = np.moveaxis(draws["pooled_weights"], -1, 1), views.rows.x.shape[1]
    return LinearPredictor.from_draws(pooled[:, :width], pooled[:, width:].sum(1))


@dataclass(frozen=True, eq=False)
class PooledPredictor:
    views: ViewTerms
    linear: LinearPredictor
    weights: np.ndarray  # (term[, class], draw): each view's own
    strength: np.ndarray | None  # (draw,): the precision of one row's difference of two logits
    shared_pull: Callable[[], np.ndarray | None]  # as `SharedPart.log_factor` takes it

    @classmethod
    def of(
        cls,
        views: ViewTerms,
        draws: Mapping[str, np.ndarray],
        shared_pull: Callable[[], np.ndarray | None],
    ) -> Self:
        strength = views.pair_weight * draws["agreement"] if "agreement" in draws else None
        weights = draws["weights"].T.astype("f4")
        return cls(views, pooled_linear(views, draws), weights, strength, cache(shared_pull))

    def __call__(
        self, rows: EncodedTable, x: np.ndarray, positions: np.ndarray, draws: Any
    ) -> np.ndarray:
        return self.linear(self.views.rows, self.views.basis.expand(x).values, positions, draws)

    @property
    def coupling(self) -> Callable[[np.ndarray, Any], np.ndarray] | None:
        return None if self.strength is None else self._log_agreement

    def _log_agreement(self, x: np.ndarray, draws: Any) -> np.ndarray:
        """The log of the factor that each row of `x` would add to the prior: (row, draw)."""
        assert self.strength is not None
        views, chosen = self.views, self.weights[..., draws]
        x = views.basis.expand(x).values
        terms = views.moments(x)[0].astype("f4")
        total = squares = np.zeros((), "f4")
        for member in views.membership:
            logit = np.tensordot(terms[:, member], chosen[member], 1)
            logit = logit.reshape(len(x), -1, chosen.shape[-1])
            total, squares = total + logit, squares + logit**2
        count = views.has_view(x).sum(1, dtype="f4")[:, None, None]
        logs = -0.5 * self.strength[draws].astype("f4") * (count * squares - total**2).sum(1)
        if (pulled := self.shared_pull()) is None or views.shared_part is None:
            return logs
        return logs + views.shared_part.log_factor(x, pulled[..., draws])
