"""PyMC's variational inference, with the convergence check that it lacks by default."""

import warnings
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pymc as pm
import pytensor

from bayesacq.arguments import check_count
from bayesacq.inference.density import Density
from bayesacq.inference.effort import MAX_DRAWS, check_effort
from bayesacq.inference.mode import Gaussian
from bayesacq.inference.posterior import MIN_DRAWS, Posterior

WINDOW = 1000  # steps over which the ELBO is averaged
LEARNING_RATES = (0.02, 0.005, 0.001)


@dataclass(frozen=True)
class ADVI:
    """A Gaussian fitted by `pm.ADVI` or `pm.FullRankADVI`. It warns if it has not converged.

    Parameters
    ----------
    full_rank : bool
        Model the correlations between weights. Mean-field is quicker, and too sure of itself.
    draws : int
    max_steps : int

    Examples
    --------
    >>> check = study.variant(inference=ba.ADVI())  # it optimises on first use
    """

    full_rank: bool = False
    draws: int = 1024
    max_steps: int = 50_000

    warm_start: ClassVar[bool] = False

    def __post_init__(self) -> None:
        check_effort("draws", self.draws, MIN_DRAWS, MAX_DRAWS)
        check_count("max_steps", self.max_steps, 1)

    def posterior(
        self, density: Density, rng: np.random.Generator, start: Gaussian | None
    ) -> Posterior:
        method, density = pm.FullRankADVI if self.full_rank else pm.ADVI, density.as_declared
        with density.model:
            inference = method(random_seed=int(rng.integers(2**30)))
            converged = self._optimise(inference)
        if not converged:
            warnings.warn(
                f"ADVI had not converged after {self.max_steps:,} steps. Raise `max_steps`, or "
                "use Laplace().",
                stacklevel=2,
            )
        [group] = inference.approx.groups
        order = np.concatenate(
            [np.r_[group.ordering[value.name][1]] for value in density.value_variables]
        )
        mean, covariance = group.mean.eval()[order], group.cov.eval()[np.ix_(order, order)]
        noise = rng.standard_normal((self.draws, len(mean)))
        points = mean + noise @ np.linalg.cholesky(covariance).T
        # A held hyperparameter takes one value a call.
        batches = points[:, None] if density.held else [points]
        logp = np.concatenate([density(batch)[0] for batch in batches])
        log_ratios = logp + 0.5 * (noise**2).sum(1)
        return Posterior(density.constrain(points), converged=converged, log_ratios=log_ratios)

    def _optimise(self, inference: Any) -> bool:
        """Lower the learning rate each time the ELBO stops rising by more than its noise."""
        rates = iter(LEARNING_RATES)
        rate = pytensor.shared(next(rates))
        window = min(WINDOW, self.max_steps)
        inference.fit(window, obj_optimizer=pm.adam(learning_rate=rate), progressbar=False)
        while len(inference.hist) + window <= self.max_steps:
            inference.refine(window, progressbar=False)
            before, now = inference.hist[-2 * window :].reshape(2, window)
            if before.mean() - now.mean() < np.sqrt(2 * now.var() / window):
                if (lower := next(rates, None)) is None:
                    return True
                rate.set_value(lower)
        return False
