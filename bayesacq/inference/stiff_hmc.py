"""Batched Hamiltonian chains, for a standard normal that data have narrowed in some directions.

The covariance of the gradients is the mean curvature, so it shows those directions, and no second
derivative is needed.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from bayesacq.inference.batched_hmc import LogDensity, move, rescue_stragglers

CHAINS = 64
COLD, WARM = (6, 6, 8, 8), (4,)  # moves between one choice of coordinates and the next
TRAJECTORY = 1.6  # a quarter turn
MAX_LEAPS, LONGEST_LEAP = 12, 0.7
TARGET_ACCEPTANCE = 0.8
GENTLE_PULL, TEMPERING_STEP = 100, 3  # a gradient that the first steps can follow; its growth
LOST = 15  # deviations from where the density now is
LEAST_NARROWING = 1.2  # of a curvature that is worth following


@dataclass(frozen=True, eq=False)
class StiffChains:
    points: np.ndarray  # (chain, draw, entry)
    step: float
    axes: np.ndarray  # (direction, entry), orthonormal
    curvatures: np.ndarray  # (direction,)
    acceptance: float = np.nan

    @classmethod
    def warmed_up(cls, density: LogDensity, size: int, rng: np.random.Generator) -> Self:
        """Start near zero and adapt, tempering a steep likelihood so that no leap gets lost."""
        start = 0.3 * rng.standard_normal((CHAINS, 1, size))
        chains = cls(start, 0.05, np.empty((0, size)), np.empty(0))
        share = GENTLE_PULL / max(chains._pull(density), GENTLE_PULL)
        while share < 1:
            chains = chains.adapted(partial(_tempered, density, share), rng, COLD[:1])
            share = max(share * TEMPERING_STEP, 1e-12)
        return chains.adapted(density, rng, COLD)

    def moved_to(self, density: LogDensity, rng: np.random.Generator) -> Self:
        """Adapt the chains to a density like their last one, or start anew if it is far from it."""
        if self._pull(density) > LOST:
            return self.warmed_up(density, self.points.shape[-1], rng)
        return self.adapted(density, rng, WARM)

    def _pull(self, density: LogDensity) -> float:
        """The typical gradient along the steepest coordinate: about one for chains at rest."""
        return float(np.abs(self._scaled(-0.5, density(self.points[:, -1])[1])).mean(0).max())

    def adapted(
        self, density: LogDensity, rng: np.random.Generator, windows: tuple[int, ...]
    ) -> Self:
        """Run each of the `windows` of moves, and estimate the stiff axes from its gradients."""
        chains = self
        for moves in windows:
            chains, by_move = chains._run(density, moves, rng, is_warm_up=True)
            pulls = np.concatenate(by_move[moves // 3 :])
            pulls = (pulls - pulls.mean(0)) / np.sqrt(len(pulls))
            _, spreads, axes = np.linalg.svd(pulls, full_matrices=False)
            kept = (curvatures := 1 + spreads**2) > LEAST_NARROWING
            # A step that was found without any such axes is far too short with them.
            step = chains.step if len(chains.axes) else max(chains.step, 0.2)
            chains = replace(chains, step=step, axes=axes[kept], curvatures=curvatures[kept])
        return chains

    def sampled(self, density: LogDensity, draws: int, rng: np.random.Generator) -> Self:
        """The chains, with `draws` new draws in each."""
        return self._run(density, draws, rng, is_warm_up=False)[0]

    def _run(
        self, density: LogDensity, moves: int, rng: np.random.Generator, is_warm_up: bool
    ) -> tuple[Self, list[np.ndarray]]:
        """Make `moves` moves. Returns the chains, and the likelihood's gradient after each move."""
        narrowed, widened = (partial(self._scaled, power) for power in (-0.5, 0.5))

        def whitened(position: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            logp, gradient = density(narrowed(position))
            return logp, narrowed(gradient)

        position, step = widened(self.points[:, -1]), self.step
        state: tuple[np.ndarray, ...] = position, *whitened(position)
        points, pulls, rates = [], [], []
        for _ in range(moves):
            leaps = int(np.clip(round(TRAJECTORY / step), 1, MAX_LEAPS))
            state, chance = move(whitened, state, step, leaps, rng)
            rates.append(chance.mean())
            if is_warm_up:
                step = min(step * np.exp(1.5 * (rates[-1] - TARGET_ACCEPTANCE)), LONGEST_LEAP)
                state = rescue_stragglers(state, rng)
            points.append(narrowed(state[0]))
            pulls.append(widened(state[2]) + points[-1])
        moved = replace(self, points=np.stack(points, 1), step=step, acceptance=np.mean(rates))
        return moved, pulls

    def _scaled(self, power: float, vectors: np.ndarray) -> np.ndarray:
        """`vectors`, times curvature^power along each of the stiff axes."""
        return vectors + (vectors @ self.axes.T * (self.curvatures**power - 1)) @ self.axes


def _tempered(
    density: LogDensity, share: float, points: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The standard normal prior times the likelihood to the power `share`, with its gradient."""
    logp, gradient = density(points)
    rest = 1 - share
    return share * logp - rest * (points**2).sum(1) / 2, share * gradient - rest * points
