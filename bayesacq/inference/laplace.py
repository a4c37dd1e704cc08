"""The default inference: a Laplace start, followed by short Hamiltonian chains."""

import warnings
from dataclasses import dataclass, replace

import numpy as np

from bayesacq.inference.adaptive_hmc import MIN_CHAINS, sample_hierarchy
from bayesacq.inference.batched_hmc import Whitened, run_chains
from bayesacq.inference.density import Density
from bayesacq.inference.effort import MAX_DRAWS, MAX_REPEATS, check_effort
from bayesacq.inference.mode import Gaussian, find_gaussian
from bayesacq.inference.posterior import MIN_DRAWS, Posterior

DRAWS_PER_CHAIN = 8
CHAINS_PER_START = 4  # nested R-hat compares chains that began alike with those that did not


@dataclass(frozen=True)
class Laplace:
    """A Laplace start, followed by short Hamiltonian chains.

    The start is a Gaussian at the weights' mode, with the hyperparameters that maximise the
    evidence. Many chains of 8 draws then run from it as one batch, toward the exact posterior.

    Parameters
    ----------
    draws : int
        More draws lower `mcse`.
    warmup : int
        Hamiltonian moves that each Laplace draw makes toward the exact posterior before it is
        used. With 0 the draws are the plain Gaussian's, which is too wide when labels are few.
        A hierarchy's chains make so many in each of their two to four rounds.

    Examples
    --------
    >>> study.variant(inference=ba.Laplace(draws=256)).fit.n_draws
    256
    """

    draws: int = 1024
    warmup: int = 4

    def __post_init__(self) -> None:
        check_effort("draws", self.draws, MIN_DRAWS, MAX_DRAWS)
        check_effort("warmup", self.warmup, 0, MAX_REPEATS)

    def posterior(
        self, density: Density, rng: np.random.Generator, start: Gaussian | None
    ) -> Posterior:
        gaussian = find_gaussian(density, start)
        if density.hierarchy.scales and self.warmup and not density.held:
            return self._of_hierarchy(density, gaussian, rng)
        posterior = (self._corrected if self.warmup else self._plain)(density, gaussian, rng)
        _warn_unless(posterior.converged)
        return replace(posterior, held=tuple(sorted(rv.name for rv in density.hierarchy.scales)))

    def _plain(self, density: Density, gaussian: Gaussian, rng: np.random.Generator) -> Posterior:
        noise = _antithetic(self.draws, len(gaussian.root), rng)
        points = _gaussian_points(gaussian, noise)
        return Posterior(
            density.constrain(points),
            converged=gaussian.converged,
            log_ratios=density(points)[0] + 0.5 * (noise**2).sum(1),
            gaussian=gaussian,
        )

    def _corrected(
        self, density: Density, gaussian: Gaussian, rng: np.random.Generator
    ) -> Posterior:
        target = Whitened(density, gaussian)
        noise = _antithetic(-(-self.draws // DRAWS_PER_CHAIN), target.size, rng)
        positions, logp, acceptance = run_chains(
            target, noise, CHAINS_PER_START, self.warmup, DRAWS_PER_CHAIN, rng
        )
        points = target.points(positions.reshape(-1, target.size)[: self.draws])
        return Posterior(
            density.constrain(points),
            # The chains need only a start, so a search that stalled at a prior's kink is no fault.
            converged=gaussian.converged or gaussian.stalled,
            acceptance=acceptance,
            logp=logp,
            gaussian=gaussian,
            points=points,
            chains_per_start=CHAINS_PER_START,
        )

    def _of_hierarchy(
        self, density: Density, gaussian: Gaussian, rng: np.random.Generator
    ) -> Posterior:
        """Sample by chains that adapt their own coordinates, and so need no converged search."""
        standard, wanted = density.non_centred, -(-self.draws // DRAWS_PER_CHAIN)
        noise = _antithetic(max(wanted, MIN_CHAINS), len(gaussian.root), rng)
        starts = _standard_starts(density, gaussian, noise)
        chains = sample_hierarchy(standard, starts, self.warmup, DRAWS_PER_CHAIN, rng)
        points = density.points_from(standard, np.concatenate(chains.points)[: self.draws])
        return Posterior(
            density.constrain(points),
            acceptance=chains.acceptance,
            logp=chains.logp[:wanted],
            diverging=chains.diverging.ravel()[: self.draws],
            gaussian=gaussian,
            points=points,
        )


BRIEF = Laplace(256)  # where there are many fits, and their errors average out


@dataclass(frozen=True)
class MAP:
    """The mode alone, with precisions learned by evidence.

    The weights are those of `pm.find_MAP` at these precisions. `pm.find_MAP` maximises over the
    precisions too, which pulls the weights toward zero.

    It has no doubt about the weights, so only `Refit`, `InformationGain` and the baselines can
    use it.

    Examples
    --------
    >>> papers = ba.Study(table, ba.MarginalLogistic(), ba.Refit(imputations=1), inference=ba.MAP())
    >>> float(papers.fit.posterior.draws["intercept"].std().round(9))
    0.0
    """

    def posterior(
        self, density: Density, rng: np.random.Generator, start: Gaussian | None
    ) -> Posterior:
        gaussian = find_gaussian(density.in_own_units, start)
        _warn_unless(gaussian.converged)
        draws = density.constrain(np.tile(gaussian.point, (MIN_DRAWS, 1)))
        # Without the Jacobian, the curvature is not that of any Laplace approximation.
        usable = gaussian if density.in_own_units is density else None
        return Posterior(draws, converged=gaussian.converged, gaussian=usable)


def transported(posterior: Posterior, density: Density) -> Posterior | None:
    """Move the draws by the affine map from their Laplace approximation to that of `density`.

    The hyperparameters stay. The draws before and after share their noise, which cancels in a
    difference. Returns None for a posterior that has no such approximation.
    """
    before, first = posterior.gaussian, density.hyper_count
    if before is None or posterior.points is None:
        return None
    after, points = find_gaussian(density, before, relearn=False), posterior.points.copy()
    mode, weights = before.point[first:], points[:, first:]
    # Gaps and few labels put the mean further out than the mode, and it moves further too.
    along = before.precision @ mode
    stretch = np.clip(weights.mean(0) @ along / (mode @ along + 1), 1, 2)
    whitened = np.linalg.solve(before.root.T, (weights - stretch * mode).T).T
    points[:, first:] = stretch * after.point[first:] + whitened @ after.root
    return Posterior(density.constrain(points), gaussian=after, points=points)


def _standard_starts(density: Density, gaussian: Gaussian, noise: np.ndarray) -> np.ndarray:
    """Points of `density.non_centred`, from its own Gaussian or this one, whichever is likelier.

    Each search has its blind spot: this one's is labels in large units, and the other's is a vague
    prior on the effects' mean.
    """
    standard = density.non_centred
    starts = standard.points_from(density, _gaussian_points(gaussian, noise))
    if standard is density:
        return starts
    others = _gaussian_points(find_gaussian(standard), noise)
    return max(starts, others, key=lambda points: np.median(standard(points)[0]))


def _gaussian_points(gaussian: Gaussian, noise: np.ndarray) -> np.ndarray:
    points = np.tile(gaussian.point, (len(noise), 1))
    points[:, len(gaussian.point) - len(gaussian.root) :] += noise @ gaussian.root
    return points


def _warn_unless(converged: bool) -> None:
    if not converged:
        warnings.warn(
            "The search for the posterior's mode did not converge. See `diagnose`, or use NUTS().",
            stacklevel=3,
        )


def _antithetic(count: int, size: int, rng: np.random.Generator) -> np.ndarray:
    """Standard normal noise (count, size) in pairs ± z, scaled to a mean square of one."""
    half = rng.standard_normal((-(-count // 2), size))
    half /= np.sqrt((half**2).mean(0))
    return np.stack([half, -half], axis=1).reshape(-1, size)[:count]
