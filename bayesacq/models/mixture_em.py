"""The quick way to the optimum of the mixture's default model, and the choice of its size."""

import warnings
from dataclasses import dataclass, replace

import numpy as np

from bayesacq.models.components import Components, Conditional

WEIGHT_CONCENTRATION = 2.0  # of the Dirichlet prior
MEAN_SCALE = 1.0  # of the normal prior
MOST_COMPONENTS = 5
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
        """The most likely covariance of this shape."""
        if self.rank is None:
            return scatter * self.linked
        loadings, noise = factor_analysis(scatter, previous, self.rank)
        return loadings @ loadings.T + np.diag(noise)


def factor_analysis(
    scatter: np.ndarray, guess: np.ndarray, rank: int
) -> tuple[np.ndarray, np.ndarray]:
    """Loadings and noise variances, alternating the best of each given the other."""
    noise = 1 / np.diag(np.linalg.inv(guess))
    for _ in range(50 if len(scatter) < 50 else 3):
        scale = np.sqrt(noise)
        values, vectors = np.linalg.eigh(scatter / np.outer(scale, scale))
        loadings = scale[:, None] * vectors[:, -rank:] * np.sqrt((values[-rank:] - 1).clip(0))
        noise = (np.diag(scatter) - (loadings**2).sum(1)).clip(1e-4)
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
    """Stops when the log likelihood of an observed cell changes by less than `tolerance`."""
    components = start or _start(x, structure)
    cells, before = max((~np.isnan(x)).sum(), 1), -np.inf
    for _ in range(iterations):
        parts = components.map(lambda _, conditional: _statistics(conditional), x)
        count, total, squares, likelihood = (sum(part) for part in zip(*parts))
        components = _maximise(count, total, squares, components, structure)
        if abs(likelihood - before) < tolerance * cells:
            break
        before = likelihood
    return components


def choose_structure(
    x: np.ndarray, view_of: np.ndarray, structure: Structure, components: bool, shrinkage: bool
) -> Structure:
    """Choose the open settings by how well views that are held out get predicted.

    That is the mixture's job here. The likelihood would rather spend components on splitting a
    yes-or-no column.
    """
    groups = view_of if view_of.max() > 0 else np.arange(len(view_of))
    rng = np.random.default_rng(0)
    held = (rng.random((len(x), groups.max() + 1)) < 0.2)[:, groups] & ~np.isnan(x)
    rest = np.where(held, np.nan, x)

    def score(candidate: Structure, start: Components | None) -> tuple[np.ndarray, Components]:
        fitted = run_em(rest, candidate, start, iterations=25, tolerance=1e-3)
        scores = np.zeros(len(x))

        def record(rows: np.ndarray, conditional: Conditional) -> None:
            variance = conditional.variance + 0.05  # so that no single cell decides
            each = np.log(variance) + (x[rows] - conditional.mean) ** 2 / variance
            scores[rows] = -0.5 * np.where(held[rows], each, 0).sum(1)

        fitted.map(record, rest)
        return scores, fitted

    best, fitted = score(structure, None)
    if shrinkage:  # from strong to weak, each fit starting from the last
        for value in reversed(SHRINKAGES[:-1]):
            scores, fitted = score(replace(structure, shrinkage=value), fitted)
            if scores.sum() < best.sum():
                break
            best, structure = scores, replace(structure, shrinkage=value)
    if components:
        most = min(MOST_COMPONENTS, len(x) // max(20, x.shape[1]))
        for count in range(2, most + 1):
            trial = replace(structure, components=count)
            scores = score(trial, None)[0]
            if (scores - best).mean() > 2 * (scores - best).std() / np.sqrt(len(x)):
                best, structure = scores, trial
            elif count > structure.components + 1:
                break
    return structure


def _start(x: np.ndarray, structure: Structure) -> Components:
    size = structure.components
    spread = np.diag(structure.variances)[None]
    single = Components(np.ones(1), np.zeros((1, x.shape[1])), spread)
    if size == 1:
        return single
    from sklearn.cluster import KMeans  # slow to import
    from sklearn.exceptions import ConvergenceWarning

    single = run_em(x, replace(structure, components=1), single, iterations=5)
    filled = np.vstack(single.map(lambda _, conditional: conditional.mean, x))
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # repeated rows
        centres = KMeans(size, n_init=2, random_state=0).fit(filled).cluster_centers_
    return Components(np.full(size, 1 / size), centres, single.covariances.repeat(size, 0))


def _statistics(conditional: Conditional) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
    """Each component's expected count, sum and sum of squares; and the log likelihood."""
    shares, roots = conditional.shares, conditional.roots
    by_pattern = np.zeros(roots.shape[:2])
    np.add.at(by_pattern, conditional.pattern, shares)
    squares = []
    for k in range(shares.shape[1]):
        means = np.sqrt(shares[:, k, None]) * conditional.means[:, k]
        spread = (np.sqrt(by_pattern[:, k, None, None]) * roots[:, k]).reshape(-1, means.shape[1])
        squares.append(means.T @ means + spread.T @ spread)
    total = np.einsum("nk,nkd->kd", shares, conditional.means)
    return shares.sum(0), total, np.array(squares), conditional.log_density.sum()


def _maximise(
    counts: np.ndarray,
    totals: np.ndarray,
    squares: np.ndarray,
    previous: Components,
    structure: Structure,
) -> Components:
    means, covariances = [], []
    imagined = structure.shrinkage * np.diag(structure.variances)
    for count, total, square, before in zip(counts, totals, squares, previous.covariances):
        mean = np.linalg.solve(count * np.eye(len(total)) + before / MEAN_SCALE**2, total)
        cross = np.outer(total, mean)
        scatter = square - cross - cross.T + count * np.outer(mean, mean)
        means.append(mean)
        covariances.append(
            structure.project((scatter + imagined) / (count + structure.shrinkage), before)
        )
    weights = counts + WEIGHT_CONCENTRATION - 1
    return Components(weights / weights.sum(), np.array(means), np.array(covariances))
