"""EM for the mixture under its default priors, and cross-validation of its size and shrinkage."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import softmax

from bayesacq.features.clusters import cluster_centres
from bayesacq.features.gaussian_mixture.components import Components

WEIGHT_CONCENTRATION = 2.0  # of the Dirichlet prior
MEAN_SCALE = 1.0  # of the normal prior
MAX_COMPONENTS = 5
ROWS_PER_COMPONENT, ROWS_PER_FEATURE = 20, 4  # the least that a component needs
FOLDS = 5
FOLD_CELLS = 10_000
MIN_LEAD = 0.004  # in log score, per feature and fold, that earns another component
SHRINKAGES = (1.0, 4.0, 16.0, 64.0, 256.0, 1024.0)


@dataclass(frozen=True, eq=False)
class Structure:
    """The shape of a mixture and of its prior."""

    components: int
    shrinkage: float  # so many imaginary rows, with independent features of these variances
    variances: np.ndarray
    linked: np.ndarray  # (feature, feature): which covariances may differ from zero
    rank: int | None = None  # low rank plus diagonal

    def project(self, scatter: np.ndarray, previous: np.ndarray) -> np.ndarray:
        """The most likely covariance of this shape given `scatter`, searched from `previous`."""
        if self.rank is None:
            return scatter * self.linked
        rounds = max(20_000 // len(scatter) ** 2, 5)  # each is an eigendecomposition
        loadings, noise = factor_analysis(scatter, previous, self.rank, rounds)
        return loadings @ loadings.T + np.diag(noise)


def factor_analysis(
    scatter: np.ndarray, guess: np.ndarray, rank: int, rounds: int
) -> tuple[np.ndarray, np.ndarray]:
    """Loadings and noise variances, alternating the best of each given the other."""
    noise = 1 / np.diag(np.linalg.inv(guess))
    for _ in range(rounds):
        scale = np.sqrt(noise)
        values, vectors = np.linalg.eigh(scatter / np.outer(scale, scale))
        loadings = scale[:, None] * vectors[:, -rank:] * np.sqrt((values[-rank:] - 1).clip(0))
        noise = (np.diag(scatter) - (loadings**2).sum(1)).clip(1e-4)
        if np.abs(np.sqrt(noise) / scale - 1).max() < 1e-8:
            break
    return loadings, noise


def feature_variances(x: np.ndarray) -> np.ndarray:
    """Observed variances, drawn toward 1 so that a column nobody has is still in doubt."""
    return (np.nansum(x**2, 0) + 1) / ((~np.isnan(x)).sum(0) + 1)


def run_em(
    x: np.ndarray,
    structure: Structure,
    start: Components | None = None,
    iterations: int = 100,
    tolerance: float = 1e-4,
) -> Components:
    """The MAP mixture, once the log likelihood per observed cell changes by under `tolerance`."""
    components = start or _start(x, structure)
    cells, before = max((~np.isnan(x)).sum(), 1), -np.inf
    for _ in range(iterations):
        parts = components.map(lambda _, gaps: (gaps.scatter(), gaps.log_density.sum()), x)
        scatter, likelihood = (np.sum(part, axis=0) for part in zip(*parts))
        components = maximise(scatter, components, structure)
        if abs(likelihood - before) < tolerance * cells:
            break
        before = float(likelihood)
    return components


def expected_scatter(x: np.ndarray, components: Components) -> np.ndarray:
    """The E-step: `Conditional.scatter`, summed over the rows of `x`."""
    return np.sum(components.map(lambda _, gaps: gaps.scatter(), x), 0)


def choose_structure(
    x: np.ndarray, view_of: np.ndarray, structure: Structure, components: bool, shrinkage: bool
) -> Structure:
    """Choose the number of `components` and the `shrinkage`, if asked, by held-out views.

    Predicting views is the mixture's job here. The likelihood would rather spend components on
    splitting a yes-or-no column. The shrinkage of `structure` is the most that may be chosen.
    """
    groups = view_of if view_of.max() > 0 else np.arange(len(view_of))
    fold = np.random.default_rng(0).integers(FOLDS, size=(len(x), groups.max() + 1))[:, groups]
    # A large table is judged well enough by one fold.
    folds = [fold == at for at in range(int(np.clip(FOLD_CELLS // x.size, 1, FOLDS)))]

    def score(trial: Structure, starts: list[Components | None]) -> np.ndarray:
        """Each row's log score on its held-out cells. `starts` is overwritten by the fits."""
        scores = np.zeros(len(x))
        for at, held in enumerate(folds[: len(starts)]):
            rest = np.where(held, np.nan, x)
            starts[at] = fitted = run_em(rest, trial, starts[at], iterations=25, tolerance=1e-3)
            mean, variance = fitted.moments(rest)
            variance += 0.05  # so that no single cell decides
            scores -= 0.5 * np.nansum(held * (np.log(variance) + (x - mean) ** 2 / variance), 1)
        return scores

    if shrinkage:
        starts: list[Components | None] = [None] * len(folds)
        totals = [score(replace(structure, shrinkage=s), starts).sum() for s in SHRINKAGES[::-1]]
        # An average, not the winner, so that one more cell cannot change the mixture by a leap.
        chosen = np.exp(softmax(np.array(totals) / 2) @ np.log(SHRINKAGES[::-1]))
        structure = replace(structure, shrinkage=float(min(chosen, structure.shrinkage)))
    needed = max(ROWS_PER_COMPONENT, ROWS_PER_FEATURE * x.shape[1])
    most = min(MAX_COMPONENTS, len(x) // needed) if components else 1
    repeats = min(len(folds), 2)
    best = score(structure, [None] * repeats) if most > 1 else np.empty(0)
    for count in range(2, most + 1):
        trial = replace(structure, components=count)
        lead = score(trial, [None] * repeats) - best
        if lead.mean() > max(2.5 * lead.std() / np.sqrt(len(x)), MIN_LEAD * x.shape[1] * repeats):
            best, structure = best + lead, trial
        elif count > structure.components + 1:
            break
    return structure


def _start(x: np.ndarray, structure: Structure) -> Components:
    size = structure.components
    spread = np.diag(structure.variances)[None]
    single = Components(np.ones(1), np.zeros((1, x.shape[1])), spread)
    if size == 1:
        return single
    single = run_em(x, replace(structure, components=1), single, iterations=5)
    centres = cluster_centres(single.moments(x)[0], size)
    centres = np.resize(centres, (size, x.shape[1]))  # if there are few distinct rows
    return Components(np.full(size, 1 / size), centres, single.covariances.repeat(size, 0))


def maximise(scatter: np.ndarray, previous: Components, structure: Structure) -> Components:
    """The M-step, from each component's expected `scatter`."""
    counts, totals, squares = scatter[:, 0, 0], scatter[:, 0, 1:], scatter[:, 1:, 1:]
    means, covariances = [], []
    imagined = structure.shrinkage * np.diag(structure.variances)
    for count, total, square, before in zip(counts, totals, squares, previous.covariances):
        mean = np.linalg.solve(count * np.eye(len(total)) + before / MEAN_SCALE**2, total)
        cross = np.outer(total, mean)
        centred = square - cross - cross.T + count * np.outer(mean, mean)
        means.append(mean)
        covariances.append(
            structure.project((centred + imagined) / (count + structure.shrinkage), before)
        )
    weights = counts + WEIGHT_CONCENTRATION - 1
    return Components(weights / weights.sum(), np.array(means), np.array(covariances))
