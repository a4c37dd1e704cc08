"""Checks of a study's gaps: the mixture that fills them, and whether they are at random."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from scipy import stats

from bayesacq.analysis.diagnostics.shared import SIGNIFICANCE, heavy_members
from bayesacq.features.bases.basis import squared_distances
from bayesacq.features.gaussian_mixture.factor_normal import MIN_FEATURES
from bayesacq.inference.checks import Verdict
from bayesacq.losses.reading import read_loss
from bayesacq.study.study import Study

# Where a check warns.
SPREAD_OF_MISSES = 0.6, 1.3  # in the mixture's stated deviations
MAX_UNEXPLAINED = 0.4
MIN_CELLS = 5  # of a chosen column, in each stratum of labels that has twice as many rows
MAX_SKEW = 2.0  # of a chosen number, as encoded; a lognormal's is about 1, or 4 if taken as linear


def mixture(study: Study) -> Iterator[Verdict]:
    """Does the mixture predict each view from the others as well as it states?

    With a view hidden, z = (cell − predicted mean) / predicted sd. The root mean square of z should
    be near 1, and a row's neighbours should not predict its z.
    """
    rows = study.fit.rows
    if not np.isnan(rows.x).any():
        yield Verdict("mixture", "No feature has a gap, so the mixture is not used.", None)
        return
    rng = np.random.default_rng(0)
    x = rows.x[rng.permutation(len(rows.x))[:1000]]
    z, view_of = np.full(x.shape, np.nan), rows.view_of
    for view in rng.permutation(view_of.max() + 1)[:20]:
        hidden = view_of == view
        mean, variance = rows.mixture.components.moments(np.where(hidden, np.nan, x))
        z[:, hidden] = ((x - mean) / np.sqrt(variance + 0.01))[:, hidden]
    judged = (~np.isnan(z)).sum(0) >= 30
    if not judged.any():
        yield Verdict("mixture", "Too few cells are observed to judge.", None)
        return
    structure = _unexplained_structure(x, z, view_of, judged)
    names = np.array(rows.encoder.names)[judged]
    spread = np.sqrt(np.nanmean(z[:, judged] ** 2))
    yield Verdict(
        "mixture",
        f"{rows.mixture!r}. Hidden cells miss its predictions by {spread:.2f} of its stated "
        f"deviation. Neighbours explain up to {max(structure.max(), 0):.0%} more "
        f"({names[structure.argmax()]}).",
        not SPREAD_OF_MISSES[0] < spread < SPREAD_OF_MISSES[1] or structure.max() > MAX_UNEXPLAINED,
        "The gains of views rest on this mixture. Try more `components`, or transform the column.",
    )


def missingness(study: Study) -> Iterator[Verdict]:
    """Do labelled rows that came without a view have other labels than the model predicts?

    What the study bought counts as lacking, since the reason for buying it is known.
    """
    fit, gaps = study.fit, study.table.frame.isna()
    for step in study.state.steps:
        gaps.iloc[
            study.table.locate(step.pick.purchase.rows),
            gaps.columns.isin(step.pick.purchase.columns),
        ] = True
    rows = np.flatnonzero(fit.rows.recorded)
    summary = fit.summary(fit.cases(rows))
    if study.table.classes:
        residual = (fit.rows.label_likelihood[rows] > 0) - summary
    else:
        labels = fit.rows.labels[rows]
        if (cut := np.isnan(labels)).any():
            squared = read_loss(1, study.table)
            labels[cut] = squared.decide(fit.row_statistics(squared, rows[cut]))
        residual = (labels[:, None] - summary[:, :1]) / summary[:, 1:2]
    tests = {}
    for view, columns in study.table.views.items():
        lacks = gaps[list(columns)].to_numpy()[rows].any(1)
        if min(lacks.sum(), (~lacks).sum()) >= 5:
            with np.errstate(invalid="ignore", divide="ignore"):
                r = np.nan_to_num(np.corrcoef(lacks, residual.T)[0, 1:])
            z = np.abs(r).max() * np.sqrt(len(rows) - 1)
            tests[view] = 2 * stats.norm.sf(z) * max(fit.rows.n_classes - 1, 1)
    if not tests:
        yield Verdict("gaps", "Too few labelled rows with and without a view to judge.", None)
        return
    view = min(tests, key=tests.__getitem__)
    p_value = min(tests[view] * len(tests), 1)
    yield Verdict(
        "gaps",
        "The gaps most tied to the label, beyond the features, are those of "
        f"{view!r} (p = {p_value:.2g}).",
        p_value < SIGNIFICANCE,
        "That does no harm if the known labels decided who was measured, as in a case-control "
        "design. Otherwise they may not be missing at random: model what caused them, such as "
        "the site, or add a column that marks them.",
    )


def choice(study: Study) -> Iterator[Verdict]:
    """If the labels had a say in what was measured, can each model's fit allow for that?"""
    rows = study.fit.rows
    if not rows.chosen.any():
        return
    views = _listed(rows.coords["view"][at] for at in np.unique(rows.view_of[rows.chosen]))
    biased = [name for name, fit in heavy_members(study).items() if not fit.allows_for_choice]
    x, strata = rows.by_stratum
    cells = {
        study.table.features[rows.encoder.column_of[at]]: x[:, at]
        for at in np.flatnonzero(rows.chosen)
    }
    if biased:
        verdict = f"{' and '.join(biased)} may take the measured rows for a random sample."
        advice = (
            "Effects and predictions are then biased. Use Mixture(joint=True) with covariance="
            f'"full", or past {MIN_FEATURES} features "low_rank". If a category or the label has '
            "many levels, merge the rare ones. Make classes of counts that are either zero or "
            "large. CoTraining allows for it only with two classes, and "
            'neither on the basis "linear" nor on the graph of a narrow view.'
        )
    elif one_sided := [name for name, own in cells.items() if _is_one_sided(own, strata)]:
        verdict = f"With some labels, fewer than {MIN_CELLS} rows have {_listed(one_sided)}."
        advice = (
            "An effect then rests on the mixture's shape alone. Measure some of the other rows."
        )
    elif skewed := [name for name, own in cells.items() if _is_skewed(own)]:
        verdict = f"The mixture may not follow the skew of {_listed(skewed)}."
        advice = (
            'Effects may then be far too small. Give such a column the transform "log", or none, '
            "or make categories of it."
        )
    else:
        verdict = "The features and the label are fitted together, which allows for that."
        advice = ""
    text = f"Which labelled rows have {views} depends on their labels. {verdict}"
    yield Verdict("choice", text, bool(advice), advice)


def _is_one_sided(cells: np.ndarray, strata: np.ndarray) -> bool:
    """Whether some stratum of labels has next to none of a column's cells."""
    _, stratum, rows = np.unique(strata, return_inverse=True, return_counts=True)
    return bool((np.bincount(stratum, ~np.isnan(cells))[rows >= 2 * MIN_CELLS] < MIN_CELLS).any())


def _is_skewed(cells: np.ndarray) -> bool:
    seen = cells[~np.isnan(cells)]
    return len(np.unique(seen)) > 2 and bool(abs(stats.skew(seen)) > MAX_SKEW)


def _listed(names: Iterable[Any]) -> str:
    return ", ".join(map(repr, names))


def _unexplained_structure(
    x: np.ndarray, z: np.ndarray, view_of: np.ndarray, judged: np.ndarray
) -> np.ndarray:
    """For each judged feature, the share of the mean z² that a row's neighbours explain.

    The prediction is the mean z of the 10 rows that are nearest in the other views.
    """
    filled, shares = np.nan_to_num(x), np.zeros(x.shape[1])
    for view in np.unique(view_of[judged]):
        others = filled[:, view_of != view]
        distance = squared_distances(others, others) + np.diag(np.full(len(x), np.inf))
        nearest = np.argsort(distance, axis=1)[:, :10]
        at = (view_of == view) & judged
        residual = z[:, at]
        seen = (~np.isnan(residual))[nearest].sum(1)
        guess = np.nan_to_num(residual)[nearest].sum(1) / seen.clip(1)
        before, after = np.nanmean(residual**2, 0), np.nanmean((residual - guess) ** 2, 0)
        shares[at] = (before - after) / (before + 0.05)
    return shares[judged]
