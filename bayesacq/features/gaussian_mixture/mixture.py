"""The user's choice of mixture over the features, and its fit."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
from scipy.optimize import minimize

from bayesacq.arguments import Prior, check_count, check_type
from bayesacq.features.feature_model import Points
from bayesacq.features.gaussian_mixture.components import Components, Conditional
from bayesacq.features.gaussian_mixture.em import (
    SHRINKAGES,
    Structure,
    choose_structure,
    expected_scatter,
    feature_variances,
    run_em,
)
from bayesacq.features.gaussian_mixture.factor_normal import MIN_FEATURES, FactorNormal, rank_for
from bayesacq.features.gaussian_mixture.model import declare_mixture
from bayesacq.features.gaussian_mixture.sampling import list_gaps, sample_gaps
from bayesacq.features.levels import Levels
from bayesacq.inference.density import Density
from bayesacq.inference.distribution import keep_priors
from bayesacq.inference.posterior import Inference, Posterior

COVARIANCES = ("full", "views", "low_rank")
PRIORS = ("weights", "means", "scales", "loadings")
MAX_ROWS = 4000  # more would sharpen the mixture less than they slow it
CHOOSING_WORK, MIN_CHOOSING_ROWS = 2_000_000, 700  # rows times features², to choose a structure
POOLED_DRAWS = 4


@dataclass(frozen=True)
class Mixture:
    """A Gaussian mixture over the features, which says what each gap may hold.

    With more than 200 features, the default is one Gaussian with up to 40 factors.

    Parameters
    ----------
    components : int, optional
        By default, chosen from the data.
    covariance : {"full", "views", "low_rank"}
        Unconstrained; with views independent given the component; or `rank` factors plus a
        diagonal.
    rank : int
        For "low_rank".
    shrinkage : float, optional
        The covariance's prior, as a number of imaginary rows with independent features. By
        default, chosen from the data.
    weights, means, scales, loadings : callable, optional
        Priors, on encoded features. `scales` and `loadings` are the diagonal and the rest of
        the covariance's factor.
    inference : Laplace, ADVI or NUTS, optional
        Carry the doubt about the mixture's parameters, by pooling the components of several
        draws. By default the optimum is used. This and swapped priors compile the model, which
        is slow; the defaults need only EM.
    joint : bool
        Fit the mixture and the label's model to one likelihood, with flags and categories as such.
        False gives the paper's two steps: a mixture of the features alone, all Gaussian, which is
        then taken as known. That is biased once labels have had a say in what was measured.

    Examples
    --------
    >>> study.variant(mixture=ba.Mixture(components=2)).fit.mixture.components.weights.shape
    (2,)
    """

    components: int | None = None
    covariance: str = "full"
    rank: int = 10
    shrinkage: float | None = None
    weights: Prior | None = None
    means: Prior | None = None
    scales: Prior | None = None
    loadings: Prior | None = None
    inference: Inference | None = None
    joint: bool = True

    def __post_init__(self) -> None:
        check_type("joint", self.joint, bool, "True or False")
        if self.components is not None:
            check_count("components", self.components, 1)
        check_count("rank", self.rank, 1)
        if self.covariance not in COVARIANCES:
            raise ValueError(f"`covariance` is one of {COVARIANCES}, not {self.covariance!r}.")
        if self.shrinkage is not None and not 0 < self.shrinkage < np.inf:
            raise ValueError(f"`shrinkage` must be above zero, not {self.shrinkage!r}.")
        if isinstance(self.inference, type) or not isinstance(self.inference, Inference | None):
            raise ValueError("A mixture's `inference` is Laplace(), ADVI(), NUTS() or None.")
        keep_priors(self, *PRIORS)

    def __setstate__(self, stored: dict[str, Any]) -> None:
        vars(self).update({"joint": False} | stored)  # an earlier release's pickle omits it

    @property
    def is_default(self) -> bool:
        """Whether every setting but `joint` has its default."""
        return self == Mixture(joint=self.joint)

    @property
    def priors(self) -> dict[str, Prior]:
        """The priors that the user gave, by name."""
        return {name: prior for name in PRIORS if (prior := getattr(self, name))}

    def unused_settings(self) -> Iterator[str]:
        if self.rank != Mixture.rank and self.covariance != "low_rank":
            yield 'Mixture makes no use of `rank` without covariance="low_rank".'
        if self.weights is not None and self.components == 1:
            yield "Mixture makes no use of the prior on `weights`, since it has one component."


@dataclass(frozen=True, eq=False, repr=False)
class MixtureFit:
    """A mixture fitted to encoded rows. Nothing is computed until a gap needs it."""

    settings: Mixture
    x: np.ndarray
    view_of: np.ndarray
    start: "MixtureFit | None" = None  # the fit of nearly the same rows
    levels: tuple[Levels, ...] = ()  # of the columns that hold few values
    least_components: int = 1  # if their number is left to the data

    @property
    def of_features(self) -> "MixtureFit":
        """The fit to the features alone."""
        return self

    def at(self, components: Components) -> "MixtureFit":
        """This fit, with `components` in the place of its own."""
        alone = self.of_features
        return _Placed(
            alone.settings, alone.x, alone.view_of, alone, alone.levels, placed=components
        )

    def at_optimum(self, optimum: Components) -> "MixtureFit":
        """This fit, moved to the `optimum` that EM found jointly with the labels.

        EM knows only the default priors. Under other priors or an inference, the components get
        the affine map that takes `by_em` to `optimum`.
        """
        if not self.settings.priors and self.settings.inference is None:
            return self.at(optimum)
        own, before = self.of_features.components, self.of_features.by_em
        old, new = (np.linalg.cholesky(each.covariance) for each in (before, optimum))
        move = new @ np.linalg.inv(old)
        means = optimum.mean + (own.means - before.mean) @ move.T
        return self.at(Components(own.weights, means, move @ own.covariances @ move.T))

    def updated(self, x: np.ndarray) -> "MixtureFit":
        return self if np.array_equal(x, self.x, equal_nan=True) else replace(self, x=x, start=self)

    @property
    def is_wide(self) -> bool:
        """Whether the default mixture is a `FactorNormal`."""
        return self.x.shape[1] > MIN_FEATURES and self.settings.is_default

    @cached_property
    def structure(self) -> Structure:
        if self.start is not None:
            return self.start.structure
        settings, x = self.settings, self._sampled_x
        if (settings.components or 1) > len(x):
            raise ValueError(f"{settings.components} components need more rows than {len(x)}.")
        # Few correlations cannot vouch that all are near zero, least of all in rows that labels
        # chose: measuring the cases can cancel one.
        most = x.shape[1] ** 2 if settings.joint else np.inf
        groups = self.view_of if settings.covariance == "views" else np.zeros(x.shape[1])
        structure = Structure(
            settings.components or 1,
            settings.shrinkage or min(SHRINKAGES[-1], most),
            feature_variances(x),
            groups[:, None] == groups,
            min(settings.rank, x.shape[1]) if settings.covariance == "low_rank" else None,
        )
        if self.is_wide:
            return replace(structure, shrinkage=SHRINKAGES[0], rank=rank_for(x))
        x = x[:: -(-len(x) // max(CHOOSING_WORK // x.shape[1] ** 2, MIN_CHOOSING_ROWS))]
        structure = choose_structure(
            x, self.view_of, structure, settings.components is None, settings.shrinkage is None
        )
        count = settings.components or max(structure.components, self.least_components)
        return replace(structure, components=count)

    @cached_property
    def components(self) -> Components:
        """The weights, means and covariances in use."""
        if self.posterior is not None:
            return _pool(self.posterior.draws, POOLED_DRAWS)
        return self._optimum(self.model) if self.settings.priors else self.by_em

    @cached_property
    def principal_axes(self) -> tuple[np.ndarray, np.ndarray]:
        """The features' variances along their main axes, and those axes as columns.

        They are those of Σ E[x xᵀ | observed cells], so one more cell moves them by one row's
        worth, also when it fills the last gap. Of a wide table, they are the `FactorNormal`'s.
        """
        x = self._sampled_x
        if self.is_wide:
            return np.linalg.eigh(self.components.covariance)
        scatter = (
            expected_scatter(x, self.components).sum(0)[1:, 1:] if np.isnan(x).any() else x.T @ x
        )
        imagined = SHRINKAGES[0] * np.diag(feature_variances(x))
        return np.linalg.eigh((scatter + imagined) / (len(x) + SHRINKAGES[0]))

    @cached_property
    def model(self) -> pm.Model:
        return declare_mixture(self._sampled_x, self.structure, self.settings.priors, self.by_em)

    @cached_property
    def posterior(self) -> Posterior | None:
        if self.settings.inference is None:
            return None
        return self.settings.inference.posterior(
            Density(self.model), np.random.default_rng(0), None
        )

    def condition(self, x: np.ndarray) -> Conditional:
        """What the gaps of these rows may hold. Complete rows need no mixture."""
        if np.isnan(x).any():
            return self.components.condition(x)
        return Conditional.independent(x, np.zeros(x.shape))

    def complete(
        self,
        x: np.ndarray,
        wanted: np.ndarray,
        sizes: tuple[int, int],
        draws: Any,
        rng: np.random.Generator | None,
    ) -> Points:
        """Fill the `wanted` gaps (row, feature) of `x`. The chances do not depend on `draws`.

        A row that wants only flags and categories, with few enough combinations, gets each
        combination with its chance. The other rows are sampled.
        """
        count, columns = sizes[0] * sizes[1], [own for own in self.levels if own.is_categorical]
        ways = np.full(x.shape[1], np.inf)
        for levels in columns:
            ways[levels.features] = len(levels) ** (1 / len(levels.features))
        exact = wanted.any(1) & (np.where(wanted, np.log(ways), 0).sum(1) < np.log(count + 0.5))
        if not exact.any():
            return Points(sample_gaps(self.components, x, wanted, sizes, rng, self.levels))
        completed, chances = np.empty((len(x), count, x.shape[1])), np.ones((len(x), count))
        if (rest := ~exact).any():
            completed[rest] = sample_gaps(
                self.components, x[rest], wanted[rest], sizes, rng, self.levels
            )
        for gaps in np.unique(wanted[exact], axis=0):
            rows = (wanted == gaps).all(1)
            own = [levels for levels in columns if gaps[levels.features[0]]]
            completed[rows], chances[rows] = list_gaps(self.components, x[rows], own, count)
        return Points(completed, chances[..., None], exact)

    def derived[T](self, build: Callable[..., T], *settings: Any) -> T:
        """`build(fit, *settings)`, computed once on the reference fit at the end of `start`."""
        if self.start is not None:
            return self.start.derived(build, *settings)
        if (build, settings) not in self._derived:
            self._derived[build, settings] = build(self, *settings)
        return self._derived[build, settings]

    @cached_property
    def _derived(self) -> dict[Any, Any]:
        return {}

    def __repr__(self) -> str:
        if self.is_wide:
            return f"One Gaussian with up to {self.structure.rank} factors"
        return (
            f"Mixture of {self.structure.components}, {self.settings.covariance} covariance, "
            f"shrinkage {self.structure.shrinkage:.3g}"
        )

    @cached_property
    def sample(self) -> np.ndarray:
        """Positions of the rows to fit, favouring those that have a rare column."""
        if self.start is not None:
            return self.start.sample
        seen = ~np.isnan(self.x)
        rarest = np.where(seen, seen.sum(0), np.inf).min(1)
        lot = rarest * np.random.default_rng(0).uniform(1e-9, 1, len(seen))
        return np.sort(np.argsort(lot, kind="stable")[:MAX_ROWS])

    @property
    def _sampled_x(self) -> np.ndarray:
        return self.x[self.sample]

    @cached_property
    def by_em(self) -> Components:
        """The optimum under the default priors. From a `start`, it takes only a few steps."""
        if self.is_wide:
            start: Any = self.start and self.start.by_em
            return FactorNormal.fitted(self._sampled_x, self.structure.variances, start)
        if self.start is None:
            return run_em(self._sampled_x, self.structure)
        return run_em(self._sampled_x, self.structure, self.start.by_em, iterations=3)

    @staticmethod
    def _optimum(model: pm.Model) -> Components:
        """The mode of the PyMC model, by L-BFGS."""
        density = Density(model, jacobian=False)

        def objective(point: np.ndarray) -> tuple[float, np.ndarray]:
            [logp], [gradient] = density(point[None])
            if density.held:
                gradient[: density.hyper_count] = density.hyper_gradient(point[None])
            return -logp, -gradient

        best = minimize(objective, density.start, jac=True, method="L-BFGS-B")
        if not best.success:
            warnings.warn(
                "The search for the mixture's mode did not converge. Check its priors.",
                stacklevel=2,
            )
        return _pool(density.constrain(best.x[None]), 1)


@dataclass(frozen=True, eq=False, repr=False)
class _Placed(MixtureFit):
    """A fit whose components were found elsewhere. All else is that of the features alone."""

    placed: Components = field(kw_only=True)

    @property
    def of_features(self) -> MixtureFit:
        assert self.start is not None
        return self.start

    def updated(self, x: np.ndarray) -> MixtureFit:
        return self.of_features.updated(x)

    @cached_property
    def components(self) -> Components:
        return self.placed

    @cached_property
    def principal_axes(self) -> tuple[np.ndarray, np.ndarray]:
        return self.of_features.principal_axes

    @cached_property
    def posterior(self) -> Posterior | None:
        return self.of_features.posterior

    @cached_property
    def by_em(self) -> Components:
        return self.of_features.by_em


def _pool(draws: dict[str, np.ndarray], count: int) -> Components:
    """The posterior predictive of `count` evenly spaced draws, itself a mixture."""
    index = np.linspace(0, len(draws["means"]) - 1, count).astype(int)
    weights = draws["weights"][index].ravel() if "weights" in draws else np.ones(count)
    means, covariances = (np.concatenate(draws[name][index]) for name in ("means", "covariances"))
    return Components(weights / weights.sum(), means, covariances)
