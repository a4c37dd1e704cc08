"""What every inference method returns."""

from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import numpy as np

from bayesacq.inference.density import Density
from bayesacq.inference.mode import Gaussian

MIN_DRAWS = 128


@dataclass(frozen=True, eq=False)
class Posterior:
    """Equally weighted draws, and what is needed to judge them.

    Draws run chain by chain, so that consecutive blocks are nearly independent of each other.
    """

    draws: dict[str, np.ndarray]
    chains: int = 4  # for ArviZ and R-hat; short chains and independent draws are dealt into 4
    converged: bool = True
    log_ratios: np.ndarray | None = None  # log p − log q at draws of an approximation q
    acceptance: float | None = None  # set when Markov chains made the draws
    logp: np.ndarray | None = None  # (short chain, draw), to see whether they still drift
    diverging: np.ndarray | None = None
    gaussian: Gaussian | None = None

    def __len__(self) -> int:
        return len(next(iter(self.draws.values())))


@runtime_checkable
class Inference(Protocol):
    def posterior(
        self, density: Density, rng: np.random.Generator, start: Gaussian | None
    ) -> Posterior:
        """Fit `density.model` to its current data. `start` is the fit of similar data."""
        ...
