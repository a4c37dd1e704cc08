"""The annotators' priors, as a map from nearly standard normal coordinates to their effects.

`in_x` is the gradient of the log density in x.
"""

from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from bayesacq.arguments import Prior
from bayesacq.crowds.answers import Effects, ErrorModel, Likelihood
from bayesacq.crowds.crowd import Crowd
from bayesacq.inference.normal_scores import NormalScores, quantiles

MAX_CHANCE = 1 - 1e-6  # so that an error's log odds are finite
RELATIVE = "error", "shared"  # the priors of a `Crowd` that are relative to guessing


class Coordinates(NamedTuple):
    """A point's parts, or its gradient's. The last axis is the chain or draw."""

    pool: np.ndarray  # the normal scores of a `Crowd`'s priors, in their order
    error: np.ndarray
    bias: np.ndarray
    common: np.ndarray
    tilt: np.ndarray


class Pooled:
    """effects ~ Normal(mean, s) with s = exp(log_scale), partly centred (Gorinova, 2020).

        effects = mean + s · scores,   point = c · mean + s^c · scores,

    so the `centring` c is 0 for the non-centred form, and 1 for the centred.
    """

    def __init__(self, point: np.ndarray, mean: Any, log_scale: Any, centring: np.ndarray) -> None:
        self._scale, self._centring = np.exp(log_scale), centring
        self._shrink = np.exp(-centring * log_scale)
        self.scores = (point - centring * mean) * self._shrink
        self.effects = mean + self._scale * self.scores
        self.logp = _total(-0.5 * self.scores**2 - centring * log_scale)

    def gradient(self, in_effects: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The log posterior's gradient in point, mean and log scale, from the likelihood's."""
        in_scores = self._scale * in_effects - self.scores
        in_point = in_scores * self._shrink
        in_scale = self.scores * (self._scale * in_effects - self._centring * in_scores)
        in_mean = in_effects - self._centring * in_point
        return in_point, _total(in_mean), _total(in_scale - self._centring)


class CrowdHierarchy:
    """The joint prior of all annotators' `Effects`, over flat points (draw, entry).

    `own` maps each learned annotator to the prior on the whole of their error, or to None if they
    are pooled under the `crowd`. The more answers `counts` gives one, the more centred their
    coordinates are.
    """

    def __init__(
        self, kind: ErrorModel, crowd: Crowd, own: Mapping[Any, Prior | None], counts: np.ndarray
    ) -> None:
        self.kind, self.own, self.priors = kind, dict(own), crowd.priors(kind.outcome.numeric)
        self.has_prior = np.array([prior is not None for prior in own.values()])
        pool, own_errors = tabulated(crowd, own, kind.is_share)
        self._pool = [
            NormalScores(kind.linked(at * kind.guessing) if name in RELATIVE else np.log(at))
            for name, at in pool.items()
        ]
        self._own = [NormalScores(kind.linked(values)) for values in own_errors]
        centring = counts / (counts + kind.answers_to_know)
        self._error_centring = centring[~self.has_prior, None]
        self._bias_centring = np.append(centring, 0)[:, None, None]
        bias, common, tilt = kind.sizes
        self._shapes = (len(self._pool),), (len(own),), (len(own) + 1, bias), (common,), (tilt,)
        self._ends = np.cumsum([np.prod(shape) for shape in self._shapes])

    @property
    def size(self) -> int:
        return int(self._ends[-1])

    def effects(self, points: np.ndarray) -> Effects:
        """The effects at these points."""
        return self._forward(points)[0]

    def log_posterior(
        self, likelihood: Likelihood, points: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The log posterior (draw,) up to a constant, and its gradient (draw, entry)."""
        effects, log_prior, backward = self._forward(points)
        logp, slopes = likelihood(effects)
        return logp + log_prior, np.vstack([g.reshape(-1, len(points)) for g in backward(slopes)]).T

    def variables(self, points: np.ndarray) -> dict[str, np.ndarray]:
        """The free variables of the PyMC model, with the draws last."""
        point, kind = self._split(points), self.kind
        (error, spread, bias, shared), _ = self._hyperparameters(point)
        found = {
            "error": kind.unlinked(error) / kind.guessing,
            "spread": np.exp(spread),
            "bias": np.exp(bias),
            "shared": kind.unlinked(shared) / kind.guessing,
            "error_scores": self._errors(point, error, spread).scores,
            **kind.as_declared(
                Pooled(point.bias, 0, bias, self._bias_centring).scores, point.common
            ),
        }
        names = [name for name, prior in self.own.items() if prior is not None]
        own = zip(names, self._own, point.error[self.has_prior])
        return found | {f"error of {name}": kind.unlinked(of(at)[0]) for name, of, at in own}

    def split_shared(self, whole: Any, shared: Any, least: Any) -> tuple[Any, Any]:
        """Split the `whole` amounts of error into each one's own and the shared: NumPy or PyTensor.

        The shared amount cannot exceed the `least` of the whole ones, so it is first shrunk to 1 /
        (1 / shared + 1 / least).
        """
        shared = shared * least / (shared + least)
        return (whole - shared) / (1 - self.kind.overlap * shared), shared

    def _forward(
        self, points: np.ndarray
    ) -> tuple[Effects, np.ndarray, Callable[[Effects], Coordinates]]:
        """The effects, the log prior, and a map from the likelihood's gradient to the whole."""
        point, has_prior = self._split(points), self.has_prior
        (typical, spread, bias, shared), pool_slopes = self._hyperparameters(point)
        errors = self._errors(point, typical, spread)
        biases = Pooled(point.bias, 0, bias, self._bias_centring)
        error = np.empty((len(has_prior) + 1, len(points)))
        error[:-1][~has_prior] = errors.effects
        error[-1] = shared
        given = point.error[has_prior]
        if self._own:
            whole, whole_slopes = np.stack([of(at) for of, at in zip(self._own, given)], 1)
            error[:-1][has_prior], error[-1], split_backward = self._split_linked(whole, error[-1])
        plain = point.pool, given, point.common, point.tilt
        log_prior = errors.logp + biases.logp - 0.5 * sum(_total(part**2) for part in plain)

        def backward(slopes: Effects) -> Coordinates:
            in_error, in_shared = np.empty_like(point.error), slopes.error[-1]
            in_error[~has_prior], *in_pool = errors.gradient(slopes.error[:-1][~has_prior])
            if self._own:
                in_whole, in_shared = split_backward(slopes.error[:-1][has_prior], in_shared)
                in_error[has_prior] = in_whole * whole_slopes - given
            in_bias, _, in_scale = biases.gradient(slopes.bias)
            return Coordinates(
                np.array([*in_pool, in_scale, in_shared]) * pool_slopes - point.pool,
                in_error,
                in_bias,
                slopes.common - point.common,
                slopes.tilt - point.tilt,
            )

        effects = Effects(error, biases.effects, point.common, point.tilt)
        return effects, log_prior, backward

    def _split_linked(
        self, whole: np.ndarray, shared: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, Callable[..., tuple[np.ndarray, np.ndarray]]]:
        """`split_shared` for linked errors, and a map that carries gradients back through it."""
        kind = self.kind
        (whole, whole_slope), (free, free_slope) = kind.amount(whole), kind.amount(shared)
        own, shared = self.split_shared(whole, free, least := whole.min(0))
        is_inside = own < (MAX_CHANCE if kind.is_share else np.inf)
        linked = kind.from_amount(np.where(is_inside, own, MAX_CHANCE)), kind.from_amount(shared)

        def backward(in_own: np.ndarray, in_shared: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            in_whole = is_inside * in_own / kind.amount(linked[0])[1] / (1 - kind.overlap * shared)
            in_shared = in_shared / kind.amount(linked[1])[1]
            in_shared += (in_whole * (kind.overlap * own - 1)).sum(0)
            in_whole += (whole == least) * in_shared * (shared / least) ** 2
            return in_whole * whole_slope, in_shared * (shared / free) ** 2 * free_slope

        return *linked, backward

    def _errors(self, point: Coordinates, typical: np.ndarray, spread: np.ndarray) -> Pooled:
        return Pooled(point.error[~self.has_prior], typical, spread, self._error_centring)

    def _hyperparameters(self, point: Coordinates) -> np.ndarray:
        """The `Crowd`'s four parameters, linked or as logs, and their derivatives in `pool`."""
        return np.stack([of(score) for of, score in zip(self._pool, point.pool)], 1)

    def _split(self, points: np.ndarray) -> Coordinates:
        parts = np.split(np.ascontiguousarray(points.T), self._ends[:-1])
        return Coordinates(*(p.reshape(*s, len(points)) for p, s in zip(parts, self._shapes)))


def tabulated(
    crowd: Crowd, own: Mapping[Any, Prior | None], of_classes: bool
) -> tuple[dict[str, np.ndarray], list[np.ndarray]]:
    """The `quantiles` of the crowd's priors by name, and of the annotators' own in order.

    A prior with the wrong support raises a ValueError.
    """
    pool = {
        name: _quantiles(_ByIdentity(prior), f"a Crowd's `{name}`", of_classes and name in RELATIVE)
        for name, prior in crowd.priors(not of_classes).items()
    }
    given = ((name, prior) for name, prior in own.items() if prior is not None)
    return pool, [
        _quantiles(_ByIdentity(p), f"the error of {name!r}", of_classes) for name, p in given
    ]


class _ByIdentity:
    """A prior as a cache key. The prior itself may hold arrays, which neither hash nor compare."""

    def __init__(self, prior: Prior) -> None:
        self.prior = prior

    def __hash__(self) -> int:
        return id(self.prior)

    def __eq__(self, other: Any) -> bool:
        return self.prior is other.prior


@lru_cache(maxsize=256)
def _quantiles(key: _ByIdentity, what: str, is_share: bool) -> np.ndarray:
    return quantiles(key.prior, what, is_share)


def _total(values: np.ndarray) -> np.ndarray:
    """The sum over all axes but the last."""
    return values.sum(tuple(range(values.ndim - 1)))
