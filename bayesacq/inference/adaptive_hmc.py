"""Samples a hierarchy: batched Hamiltonian chains that refit their coordinates until they mix."""

from typing import NamedTuple

import numpy as np

from bayesacq.inference.batched_hmc import move, rescue_stragglers
from bayesacq.inference.density import Density
from bayesacq.inference.partial_centring import PartlyCentred

MIN_CHAINS = 64  # the coordinates are fitted to their spread
# Moves for each kept draw, round by round. The first round only finds the posterior's spread.
THINNING = (1, 1, 2, 4)
TRAJECTORY = 2.0  # over a quarter turn, since a scale's low tail is longer than a Gaussian's
MAX_LEAPS = 24
TARGET_ACCEPTANCE = 0.85  # short leaps, for the steep side of a scale
# Chains have mixed once no entry has more of its variance between them: 3 effective draws in each.
MAX_BETWEEN = 0.3


class Chains(NamedTuple):
    points: np.ndarray  # (chain, draw, entry)
    logp: np.ndarray  # (chain, draw), in the chains' coordinates
    acceptance: float
    diverging: np.ndarray  # (chain, draw): whether the move to it blew up


def sample_hierarchy(
    density: Density, starts: np.ndarray, warmup: int, kept: int, rng: np.random.Generator
) -> Chains:
    """Run a chain from each of the `starts`, on a density whose effects are standardised.

    Each round fits `PartlyCentred` coordinates to the last round's draws, adapts the step for
    `warmup` moves, and keeps `kept` draws of each chain. The last round's draws are returned.
    """
    points = _finite_points(density, starts, rng)[:, None]
    # In d dimensions, a leap that shrinks as d^(−¼) keeps its rate of acceptance.
    step = starts.shape[1] ** -0.25
    for index, thinning in enumerate(THINNING):
        recent = np.concatenate(points[:, points.shape[1] // 4 :])
        target = PartlyCentred(density, recent)
        if index:
            target.whiten(recent, len(starts))
        position = target.positions(points[:, -1])
        state: tuple[np.ndarray, ...] = position, *target(position)
        history, chances = [], []
        for count in range(-warmup, kept * thinning):
            leaps = int(np.clip(round(TRAJECTORY / step), 1, MAX_LEAPS))
            state, chance = move(target, state, step, leaps, rng)
            if count < 0 or not index:
                step *= _step_factor(chance.mean())
            if count < 0 and not index:
                state = rescue_stragglers(state, rng)
            history.append(state)
            chances.append(chance)
        kept_states = history[warmup + thinning - 1 :: thinning]
        positions, logp, _ = (np.stack(part, axis=1) for part in zip(*kept_states))
        points = target.points(np.concatenate(positions)).reshape(positions.shape)
        if index and _share_between_chains(positions) < MAX_BETWEEN:
            break
    chance = np.stack(chances[warmup:], axis=1)
    return Chains(points, logp, float(chance.mean()), chance[:, thinning - 1 :: thinning] == 0)


def _step_factor(acceptance: float) -> float:
    """The factor on the step size that moves the acceptance toward its target.

    Rejections grow as the square of the step. A power below ½ damps the noise.
    """
    return min(((1 - TARGET_ACCEPTANCE) / max(1 - acceptance, 1e-3)) ** 0.35, 2)


def _finite_points(density: Density, points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The points, with one of the others in place of each that has no density."""
    logp, gradient = density(points)
    usable = np.isfinite(logp + gradient.sum(1))
    if not usable.any():
        raise ValueError("The model's log density is not finite near its mode. Check the priors.")
    others = points[rng.choice(np.flatnonzero(usable), len(points))]
    return np.where(usable[:, None], points, others)


def _share_between_chains(positions: np.ndarray) -> float:
    """The largest share of the variance of an entry's ranks that lies between the chains."""
    ranks = np.concatenate(positions).argsort(0).argsort(0).reshape(positions.shape)
    return float((ranks.mean(1).var(0) / ranks.var((0, 1))).max())
