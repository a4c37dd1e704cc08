"""Moves Laplace draws to the exact posterior: many short Hamiltonian chains, all at once."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy.linalg import solve_triangular

from bayesacq.inference.density import Density
from bayesacq.inference.mode import Gaussian

type LogDensity = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]

TRAJECTORY = 1.6  # a quarter turn, after which a Gaussian has forgotten its start
MAX_LEAPS = 10
LONGEST_LEAP = 0.8  # a single leap for the whole turn costs more draws than it saves time
TARGET_ACCEPTANCE = 0.75
MAX_MATCHING_ROUNDS = 12
MIN_SPREAD_TO_RESCALE = 0.4  # of a log scale; within less, Hamiltonian moves do as well
RESCALINGS = 2  # before each move of the warm-up, and one before each later move
RESCALING_ACCEPTANCE = 0.45  # the best rate for a random walk in one dimension


class Whitened:
    """The posterior in coordinates where it is nearly a standard normal.

    When hyperparameters move by δ, the weights' mode shifts and their spread changes:

        w = ŵ + δ · shift + ((z · basis) ∘ exp(−½ δ · stretch)) · axes

    Following both undoes the funnel of a hierarchical prior, whether labels are few or many.
    """

    def __init__(self, density: Density, gaussian: Gaussian) -> None:
        self._density, self._centre = density, gaussian.point
        self._hyper_count = hyper_count = density.sampled_count
        self.size = hyper_count + len(gaussian.root)
        self._dtype = "f4" if density.takes_single else "f8"
        root, self._axes = gaussian.root, gaussian.root.astype(self._dtype)
        if not hyper_count:
            return
        # The search's covariance is rough, so its extremes are not believed.
        self._spread = np.sqrt(np.diag(gaussian.hyper_covariance)[:hyper_count]).clip(0.02, 1.5)
        nudge, point = 0.01, gaussian.point
        gradient = density(point[None])[1][0, density.hyper_count :]
        moved = [density.curvature(point + e) for e in nudge * np.eye(hyper_count, len(point))]
        self._shift = np.array([(g - gradient) / nudge for g, _ in moved]) @ root.T @ root
        root = root.astype(self._dtype, copy=False)
        slopes = [((h - gaussian.precision) / nudge).astype(self._dtype) for _, h in moved]
        changes = np.array([root @ slope @ root.T for slope in slopes])
        self._basis = np.linalg.eigh(sum(at * change for at, change in enumerate(changes, 1)))[1]
        self._stretch = ((changes @ self._basis) * self._basis).sum(1, float).clip(-2, 2)
        self._root, self._axes = root, self._basis.T @ root

    def points(self, position: np.ndarray) -> np.ndarray:
        return self._map(position)[0]

    def __call__(self, position: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        points, delta, scale, offset = self._map(position)
        logp, gradient = self._density(points.astype(self._dtype, copy=False))
        in_weights = gradient[:, self._density.hyper_count :]
        along_axes = in_weights @ self._axes.T
        if not self._hyper_count:
            return logp, along_axes
        log_volume = -0.5 * self._stretch.sum(1)
        in_delta = gradient[:, : self._hyper_count] + in_weights @ self._shift.T + log_volume
        in_delta -= 0.5 * (along_axes * offset) @ self._stretch.T
        in_z = (along_axes * scale).astype(self._dtype, copy=False) @ self._basis.T
        return logp + delta @ log_volume, np.hstack([in_delta * self._spread, in_z])

    @property
    def can_rescale(self) -> bool:
        """Whether the first hyperparameter sets the weights' scale, and leaves it in much doubt."""
        return bool(self._density.scale_power and self._spread[0] > MIN_SPREAD_TO_RESCALE)

    def rescaled(self, position: np.ndarray, log_factor: np.ndarray) -> tuple[np.ndarray, ...]:
        """Multiply the weights and their scale by exp(log_factor): new positions, log Jacobian."""
        points, delta, *_ = self._map(position)
        first, step = self._density.hyper_count, self._density.scale_power * log_factor
        delta[:, 0] += step
        weights = points[:, first:] * np.exp(log_factor)[:, None]
        offset = (weights - self._centre[first:] - delta @ self._shift).astype(self._dtype)
        offset = offset @ self._inverse_axes * np.exp(delta @ (0.5 * self._stretch))
        z = offset.astype(self._dtype, copy=False) @ self._basis.T
        log_jacobian = log_factor * weights.shape[1] + 0.5 * step * self._stretch[0].sum()
        return np.hstack([delta / self._spread, z]), log_jacobian

    @cached_property
    def _inverse_axes(self) -> np.ndarray:
        return solve_triangular(self._root, self._basis, lower=True, check_finite=False)

    def _map(self, position: np.ndarray) -> tuple[np.ndarray, ...]:
        first, scale = self._density.hyper_count, np.ones(1)
        delta, offset = position[:, : self._hyper_count], position[:, self._hyper_count :]
        points = np.empty((len(position), len(self._centre)))
        points[:] = self._centre
        if self._hyper_count:
            delta = delta * self._spread
            scale = np.exp(delta @ (-0.5 * self._stretch))
            offset = (offset.astype(self._dtype, copy=False) @ self._basis) * scale
            points[:, : self._hyper_count] += delta
            points[:, first:] += delta @ self._shift
        points[:, first:] += offset.astype(self._dtype, copy=False) @ self._axes
        return points, delta, scale, offset


def run_chains(
    target: Whitened,
    noise: np.ndarray,
    group: int,
    warmup: int,
    kept: int,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray, float]:
    """Run one chain for each row of `noise`. Each `group` of chains shares a start.

    Returns positions (chain, draw, entry), their log densities, and the rate of acceptance.
    """
    centre, scale = _match_moments(target, noise)

    def scaled(position: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        logp, gradient = target(centre + scale * position)
        return logp, gradient * scale

    def rescale(state: tuple[np.ndarray, ...], size: float) -> tuple[tuple[np.ndarray, ...], float]:
        """A Metropolis move along the funnel, which leads far out if the classes are separable."""
        with np.errstate(all="ignore"):
            factors = size * rng.standard_normal(len(noise))
            position, log_jacobian = target.rescaled(centre + scale * state[0], factors)
            proposed = (position := (position - centre) / scale), *scaled(position)
            chance = np.exp(np.minimum(proposed[1] - state[1] + log_jacobian, 0))
        return _accepted(state, proposed, chance, rng), float(np.nan_to_num(chance).mean())

    starts = noise[: -(-len(noise) // group)]
    state = tuple(part.repeat(group, 0)[: len(noise)] for part in (starts, *scaled(starts)))
    step, size, accepted, history = LONGEST_LEAP, 1.0, [], []
    for count in range(warmup + kept):
        for _ in range(target.can_rescale * (RESCALINGS if count < warmup else 1)):
            state, rate = rescale(state, size)
            size *= np.exp(1.5 * (rate - RESCALING_ACCEPTANCE)) if count < warmup else 1
        leap = min(step, LONGEST_LEAP)
        leaps = int(np.clip(round(TRAJECTORY / leap), 1, MAX_LEAPS))
        state, chance = move(scaled, state, leap, leaps, rng, nearly_standard=True)
        rate = float(chance.mean())
        if count < warmup:
            step *= np.exp(1.5 * (rate - TARGET_ACCEPTANCE))
            state = rescue_stragglers(state, rng)
        else:
            accepted.append(rate)
            history.append(state)
    positions, logps, _ = (np.stack(part, axis=1) for part in zip(*history))
    return centre + scale * positions, logps, float(np.mean(accepted))


def _match_moments(target: LogDensity, noise: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Shift and scale each axis until E[gradient] = 0 and E[−z · gradient] = 1, roughly.

    The curvature at the mode misjudges a skewed posterior, and says nothing of one with a kink.
    """
    centre, scale = np.zeros(noise.shape[1]), np.ones(noise.shape[1])
    for _ in range(MAX_MATCHING_ROUNDS):
        gradient = np.nan_to_num(target(centre + scale * noise)[1] * scale).clip(-20, 20)
        ratio = -(noise * gradient).mean(0)
        # Noise can make the ratio negative; the gradient's own size then bounds it.
        ratio = np.maximum(ratio, 0.3 * gradient.std(0)).clip(0.02, 20)
        centre += 0.5 * scale * (gradient.mean(0) / np.maximum(ratio, 1)).clip(-1, 1)
        scale /= np.sqrt(ratio)
        if np.sqrt(np.mean(np.log(ratio) ** 2)) < 0.3:
            break
    return centre, scale


def move(
    target: LogDensity,
    state: tuple[np.ndarray, ...],
    step: float,
    leaps: int,
    rng: np.random.Generator,
    nearly_standard: bool = False,
) -> tuple[tuple[np.ndarray, ...], np.ndarray]:
    """One Hamiltonian move of each chain, and each move's chance of being accepted.

    If the target is `nearly_standard` normal, that part of it is followed exactly, by a rotation,
    and only the rest by kicks (Shahbaba and others, 2014). Leaps then need not shrink with size.
    """
    position, logp, gradient = state
    steps = step * rng.uniform(0.6, 1.3, (len(position), 1))
    spring = float(nearly_standard)
    cos, sin = (np.cos(steps), np.sin(steps)) if nearly_standard else (1, steps)
    momentum = rng.standard_normal(position.shape)
    energy = 0.5 * (momentum**2).sum(1) - logp
    with np.errstate(all="ignore"):  # a trajectory that blows up is rejected
        for _ in range(leaps):
            momentum += 0.5 * steps * (gradient + spring * position)
            before, position = position, cos * position + sin * momentum
            momentum = cos * momentum - spring * sin * before
            logp, gradient = target(position)
            momentum += 0.5 * steps * (gradient + spring * position)
        chance = np.exp(np.minimum(energy - 0.5 * (momentum**2).sum(1) + logp, 0))
    return _accepted(state, (position, logp, gradient), chance, rng), np.nan_to_num(chance)


def _accepted(
    state: tuple[np.ndarray, ...],
    proposal: tuple[np.ndarray, ...],
    chance: np.ndarray,
    rng: np.random.Generator,
) -> tuple[np.ndarray, ...]:
    accept, moved = rng.random(len(chance)) < chance, tuple(old.copy() for old in state)
    for kept, proposed in zip(moved, proposal):
        kept[accept] = proposed[accept]
    return moved


def rescue_stragglers(
    state: tuple[np.ndarray, ...], rng: np.random.Generator
) -> tuple[np.ndarray, ...]:
    """Restart chains that began far outside the posterior, where every move is rejected."""
    position, logp, _ = state
    # A standard normal's log density has a deviation of √(d / 2).
    lost = logp < np.median(logp) - 4 * np.sqrt(position.shape[1] / 2) - 2
    source = np.where(lost, rng.choice(np.flatnonzero(~lost), len(logp)), np.arange(len(logp)))
    return tuple(part[source] for part in state)
