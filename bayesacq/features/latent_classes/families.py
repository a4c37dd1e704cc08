"""The family that suits each column, and the number of components and factors."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import gammaln, ndtr, softmax

from bayesacq.features.latent_classes.binned import BinnedColumns, Bins
from bayesacq.features.latent_classes.cells import Cells
from bayesacq.features.latent_classes.smooth import SmoothColumns, Warp

MIN_SPIKE = 0.25  # the share of cells at one value that makes a column spiked
MIN_SKEW = 1.0
MAX_BINS = 10
MAX_RANK = 2
MAX_COMPONENTS = 64
LABELS_PER_FACTOR = 40
# A class has 1 + 0.5 √(its labels) components, and a column up to 1 + 0.6 ∛(all labels) bins.
COMPONENTS_PER_ROOT, BINS_PER_CUBE_ROOT = 0.5, 0.6


@dataclass(frozen=True, eq=False)
class Layout:
    """The model's structure: each column's family, and each component's class."""

    binned: BinnedColumns
    smooth: SmoothColumns
    class_of: np.ndarray  # (component,), in rising order
    families: dict[int, str]  # by column

    def read(self, x: np.ndarray) -> Cells:
        return Cells(self.binned.read(x), self.smooth.read(x))


def choose_layout(
    x: np.ndarray,
    column_of: np.ndarray,
    evidence: np.ndarray,
    components: int | None = None,
    rank: int | None = None,
) -> Layout:
    """Choose it from `x` (row, feature) and `evidence` (row, class). `components` is per class."""
    classes = evidence.shape[1]
    label = np.where(np.ptp(evidence, axis=1) > 0, evidence.argmax(1), -1)
    wanted = 1 + np.sqrt(np.bincount(label[label >= 0], minlength=classes)) * COMPONENTS_PER_ROOT
    sizes = (wanted * min(1, MAX_COMPONENTS / wanted.sum())).clip(1).round().astype(int)
    class_of = np.arange(classes).repeat(sizes if components is None else components)

    bins, smooth, warps, families = [], list[int](), {}, {}
    for column in np.unique(column_of).tolist():
        features = np.flatnonzero(column_of == column)
        seen = ~np.isnan(x[:, features[0]])
        values = x[:, features][seen]
        if len(features) > 1:
            families[column] = "category"
            bins.append(Bins(features, np.empty(0), _levels(values)))
            continue
        families[column], shape = _numeric_family(values[:, 0], label[seen], classes)
        if isinstance(shape, np.ndarray):
            bins.append(Bins(features, shape, _medians(values[:, 0], shape)))
            continue
        if shape is not None:
            warps[len(smooth)] = shape
        smooth.append(features[0])
    bare = SmoothColumns(np.array(smooth, int), warps, np.empty(0), np.empty(0), class_of)
    binned = BinnedColumns.learn(tuple(bins), x, class_of)
    return Layout(binned, _with_pooled_factors(bare, x, label, rank), class_of, families)


def _levels(values: np.ndarray) -> np.ndarray:
    """A category's encoded levels (level, feature): each raises its own feature by one step."""
    if not len(values):
        return np.eye(values.shape[1])
    base = values.min(0)
    return base + np.eye(len(base)) * np.ptp(values, axis=0).max()


def _numeric_family(
    values: np.ndarray, label: np.ndarray, classes: int
) -> tuple[str, np.ndarray | Warp | None]:
    """A number's family, with the cuts between its bins, or its warp, or None if it is normal."""
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) < 2:
        return "constant", np.empty(0)
    known, between = label >= 0, (distinct[1:] + distinct[:-1]) / 2
    most = int(np.clip(round(BINS_PER_CUBE_ROOT * known.sum() ** (1 / 3)) + 1, 3, MAX_BINS))
    if len(distinct) <= max(most, 4):
        return "count", between
    cuts, evidence = _label_cuts(values[known], label[known], classes, most)
    if counts.max() > max(MIN_SPIKE * len(values), 4):
        around = between[max(counts.argmax() - 1, 0) : counts.argmax() + 1]
        return "spiked", _halve_fullest(distinct, counts, np.union1d(cuts, around), most)
    skewed = abs(((values - values.mean()) ** 3).mean()) > MIN_SKEW * values.std() ** 3
    warp = _warp(values) if skewed else None
    scores = np.interp(values, *warp) if warp else values
    if len(cuts) and evidence > _normal_evidence(scores[known], label[known], classes):
        return "stepped", _halve_fullest(distinct, counts, cuts, most)
    return "skewed" if skewed else "smooth", warp


def _medians(values: np.ndarray, cuts: np.ndarray) -> np.ndarray:
    """A value from the middle of each bin, shaped (bin, 1)."""
    if not len(values):
        return np.zeros((1, 1))
    values = np.sort(values)
    edges = np.array([0, *values.searchsorted(cuts, "right"), len(values)])
    return values[(edges[:-1] + edges[1:] - 1) // 2, None]


def _label_cuts(
    values: np.ndarray, label: np.ndarray, classes: int, most: int
) -> tuple[np.ndarray, float]:
    """Cuts added one by one while they raise the labels' log evidence, and that evidence.

    Labels are Dirichlet-multinomial in each bin, and a cut pays for the choice of its place.
    """
    order = np.argsort(values, kind="stable")
    values = values[order]
    running = np.vstack([np.zeros(classes), np.eye(classes)[label[order]].cumsum(0)])
    prior = (running[-1] + 1) / (len(values) + classes) * classes / 2

    def evidence(counts: np.ndarray) -> np.ndarray:
        whole = gammaln(prior.sum()) - gammaln(counts.sum(-1) + prior.sum())
        return whole + (gammaln(counts + prior) - gammaln(prior)).sum(-1)

    places = np.flatnonzero(np.diff(values) > 0) + 1
    edges, total = np.array([0, len(values)]), float(evidence(running[-1]))
    while len(places) and len(edges) <= most:
        right = edges.searchsorted(places)
        low, at, high = running[edges[right - 1]], running[places], running[edges[right]]
        parts = evidence(np.array([at - low, high - at, high - low]))
        gain = parts[0] + parts[1] - parts[2] - np.log(len(places))
        if gain.max() <= 0:
            break
        total += gain.max()
        edges, places = np.union1d(edges, places[gain.argmax()]), np.delete(places, gain.argmax())
    return (values[edges[1:-1] - 1] + values[edges[1:-1]]) / 2, total


def _normal_evidence(values: np.ndarray, label: np.ndarray, classes: int) -> float:
    """The labels' log evidence, by BIC, if the column is normal within each class."""
    counts = np.bincount(label, minlength=classes)
    means = (np.bincount(label, values, classes) + values.mean()) / (counts + 1)
    squares = np.bincount(label, (values - means[label]) ** 2, classes)
    variances = (squares + values.var()) / (counts + 1)
    distance = (values[:, None] - means) ** 2 / variances
    chance = softmax(np.log(counts + 0.5) - (np.log(variances) + distance) / 2, 1)
    fit = np.log(chance[np.arange(len(label)), label] + 1 / len(label)).sum()
    return float(fit - 0.5 * (classes - 1) * np.log(len(label)))


def _halve_fullest(
    distinct: np.ndarray, counts: np.ndarray, cuts: np.ndarray, most: int
) -> np.ndarray:
    """Add cuts, each where it leaves the most rows on its smaller side, up to `most` bins."""
    below = counts.cumsum()[:-1]
    chosen = set(distinct.searchsorted(cuts, "right") - 1)
    while len(chosen) < min(most - 1, len(below)):
        edges = np.array([0, *below[sorted(chosen)], counts.sum()])
        right = edges.searchsorted(below)
        chosen.add(np.minimum(below - edges[right - 1], edges[right] - below).argmax())
    return ((distinct[1:] + distinct[:-1]) / 2)[sorted(chosen)]


def _warp(values: np.ndarray) -> Warp:
    """The map from 11 quantiles to their normal scores, with a slope of ½ beyond them."""
    scores = np.linspace(-2.5, 2.5, 11)
    quantiles = np.quantile(values, ndtr(scores))
    knots, first, ties = np.unique(quantiles, return_index=True, return_counts=True)
    scores = (scores[first] + scores[first + ties - 1]) / 2
    return Warp(
        np.array([knots[0] - 10, *knots, knots[-1] + 10]),
        np.array([scores[0] - 5, *scores, scores[-1] + 5]),
    )


def _with_pooled_factors(
    columns: SmoothColumns, x: np.ndarray, label: np.ndarray, rank: int | None
) -> SmoothColumns:
    """Fit one factor analyser within classes, with as many factors as stand out from chance."""
    seen, values, _ = columns.read(x).astype(float).transpose(1, 0, 2)
    mean = values.sum(0) / (seen.sum(0) + 1)
    residual = (values - mean) * seen
    for one in np.unique(label[label >= 0]):
        rows = label == one
        residual[rows] -= seen[rows] * residual[rows].sum(0) / (seen[rows].sum(0) + 5)
    variance = ((residual**2).sum(0) + 1) / (seen.sum(0) + 1)
    residual /= np.sqrt(variance)
    pairs, width = seen.T @ seen, len(mean)
    correlation = residual.T @ residual / (pairs + 2)
    np.fill_diagonal(correlation, 1)
    if rank is None and width:
        # The edge of the Marchenko-Pastur law, which the spectrum of pure noise stays within.
        edge = (1 + np.sqrt(width / max(np.median(pairs), 1))) ** 2
        clear = (np.linalg.eigvalsh(correlation) > 1.1 * edge).sum()
        rank = min(int(clear), MAX_RANK, int((label >= 0).sum()) // LABELS_PER_FACTOR)
    loadings, unique = np.zeros((width, 0)), np.ones(width)
    if rank := min(rank or 0, max(width - 1, 0)):
        unique /= 2
        for _ in range(4):
            spectrum, axes = np.linalg.eigh(correlation - np.diag(unique))
            loadings = axes[:, -rank:] * np.sqrt(spectrum[-rank:].clip(0))
            unique = (1 - (loadings**2).sum(1)).clip(0.05)
    pooled = np.vstack([mean, loadings.T * np.sqrt(variance)])
    return replace(columns, pooled=pooled, residual=unique * variance)
