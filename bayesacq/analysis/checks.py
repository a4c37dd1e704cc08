"""The questions that `diagnose` asks of a study. Each gives a finding, and advice if it fails."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import cast

import numpy as np
from scipy import stats

from bayesacq.analysis.leave_one_out import leave_one_out
from bayesacq.beliefs.fantasy import effective_draws
from bayesacq.data.candidates import as_candidates
from bayesacq.features.bases.basis import squared_distances
from bayesacq.inference.checks import check_posterior
from bayesacq.losses.entropy import Entropy
from bayesacq.models.fit import Fit
from bayesacq.study.study import Study

LEADERS = 10

# Where a check warns.
SIGNIFICANCE = 0.01
SPREAD_OF_MISSES = 0.6, 1.3  # in the mixture's stated deviations
MAX_UNEXPLAINED = 0.4
MIN_EFFECTIVE_DRAWS = 100
MIN_SHARE_OF_BEST = 0.8


@dataclass(frozen=True)
class Finding:
    check: str
    text: str
    failed: bool | None  # None: it does not apply, or there is too little to judge by
    advice: str = ""


def approximation(study: Study) -> Iterator[Finding]:
    return (Finding(*verdict) for verdict in check_posterior(cast(Fit, study.fit).posterior))


def calibration(study: Study) -> Iterator[Finding]:
    """Left out in turn, do the labels lose what the model expects: by your loss, and log loss?"""
    fit, loss = study.fit, study.criterion.decision_loss(study.table)
    rows = np.flatnonzero(fit.rows.known)
    if len(rows) < 10:
        yield Finding("calibration", f"{len(rows)} labels are too few to judge.", None)
        return
    weights = study.criterion.weights_of(study.table.ids)
    left_out = leave_one_out(fit, rows, np.random.default_rng(0))
    own = left_out.score(loss, weights)
    scores = [own, left_out.score(Entropy())] if study.table.classes else [own]
    worst = min(scores, key=lambda score: score.p_value)
    p_value, too_sure = min(worst.p_value * len(scores), 1), worst.made > worst.expected
    log_loss = "".join(f" (log loss: {s.made:.3g} and {s.expected:.3g})" for s in scores[1:])
    yield Finding(
        "calibration",
        f"Left out in turn, {len(left_out.rows)} labelled rows lose {own.made:,.4g}, and the model "
        f"expects {own.expected:,.4g}{log_loss}; p = {p_value:.2g}.",
        p_value < SIGNIFICANCE,
        f"The model is too {'sure' if too_sure else 'unsure'}, so risk and gains are off. Try a "
        f"{'tighter' if too_sure else 'wider'} prior or another model.",
    )


def mixture(study: Study) -> Iterator[Finding]:
    """Hides each view in turn, and asks whether what it held was plausible."""
    rows = study.fit.rows
    if not np.isnan(rows.x).any():
        yield Finding("mixture", "No feature has a gap, so the mixture is not used.", None)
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
        yield Finding("mixture", "Too few cells are observed to judge.", None)
        return
    structure = _unexplained_structure(x, z, view_of, judged)
    names = np.array(rows.coords["feature"])[judged]
    spread = np.sqrt(np.nanmean(z[:, judged] ** 2))
    yield Finding(
        "mixture",
        f"{rows.mixture!r}. Hidden cells miss its predictions by {spread:.2f} of its stated "
        f"deviation. Neighbours explain up to {max(structure.max(), 0):.0%} more "
        f"({names[structure.argmax()]}).",
        not SPREAD_OF_MISSES[0] < spread < SPREAD_OF_MISSES[1] or structure.max() > MAX_UNEXPLAINED,
        "The gains of views rest on this mixture. Try more `components`, or transform the column.",
    )


def reweighting(study: Study) -> Iterator[Finding]:
    if study.criterion.by_reweighting() is not study.criterion:
        yield Finding("reweighting", "This criterion does not reweight draws.", None)
        return
    fit, leaders = study.fit, study.rank().head(LEADERS)
    candidates = as_candidates(study.table, [p for p in leaders["purchase"] if len(p.rows) == 1])
    if not len(candidates):
        yield Finding("reweighting", "No leading purchase is valued by reweighting.", None)
        return
    rng = np.random.default_rng(0)
    sizes = [effective_draws(fit, candidates, at, rng) for at in range(len(candidates))]
    yield Finding(
        "reweighting",
        f"The leading purchases' outcomes keep at least {min(sizes):.0f} "
        f"effective draws of {fit.n_draws}.",
        min(sizes) < MIN_EFFECTIVE_DRAWS,
        "Gains from so few draws run high. Use more `draws`, or Refit().",
    )


def top_pick(study: Study) -> Iterator[Finding]:
    """Among the affordable purchases. A free one that gains anything is beyond doubt."""
    ranking = study.rank()
    money = replace(study.state, pending=()).money
    leaders = ranking[(ranking["price"] > 0) & (ranking["price"] <= money)].head(50)
    if study.criterion.unit is None or len(leaders) < 2 or leaders["gain"].iloc[0] <= 0:
        yield Finding("top pick", "There are no two affordable gains to choose between.", None)
        return
    noise = np.random.default_rng(0).standard_normal((4000, len(leaders)))
    gains = leaders["gain"].to_numpy() + noise * leaders["mcse"].fillna(0).to_numpy()
    merit = gains / leaders["price"].to_numpy()
    share = merit[:, 0].mean() / merit.max(1).mean()
    yield Finding(
        "top pick",
        f"{leaders['purchase'].iloc[0]} is truly the best with a chance of "
        f"{(merit.argmax(1) == 0).mean():.0%}, and has {share:.0%} of the best's gain per "
        "price on average.",
        share < MIN_SHARE_OF_BEST,
        "Simulation noise decides the order. Use more `draws`.",
    )


def promises(study: Study) -> Iterator[Finding]:
    """If the model is right, each step's fall in risk is its promised gain plus a fair bet."""
    if study.criterion.unit != "money":
        yield Finding("promises", "This criterion promises no money.", None)
        return
    steps = study.promises.to_numpy()
    if len(steps) < 5:
        yield Finding("promises", "Fewer than five purchases have promised money so far.", None)
        return
    promised, removed = steps.sum(0)
    error = np.sqrt(len(steps)) * (steps[:, 0] - steps[:, 1]).std(ddof=1)
    yield Finding(
        "promises",
        f"Purchases promised {promised:,.4g}; the stated risk fell by "
        f"{removed:,.4g} ± {error:,.2g}.",
        promised - removed > stats.t.isf(SIGNIFICANCE, len(steps) - 1) * error
        and removed < promised / 2,
        "Answers tell less than the model expects. Check the prior, the mixture "
        "and the annotators' errors.",
    )


def missingness(study: Study) -> Iterator[Finding]:
    """Do labelled rows that lack a view have other classes than the model predicts for them?"""
    fit, gaps = study.fit, study.table.frame.isna()
    rows = np.flatnonzero(fit.rows.known)
    residual = (fit.rows.label_likelihood[rows] > 0) - fit.average(fit.probabilities, rows)
    tests = {}
    for view, columns in study.table.views.items():
        lacks = gaps[list(columns)].to_numpy()[rows].any(1)
        if min(lacks.sum(), (~lacks).sum()) >= 5:
            with np.errstate(invalid="ignore", divide="ignore"):
                r = np.nan_to_num(np.corrcoef(lacks, residual.T)[0, 1:])
            z = np.abs(r).max() * np.sqrt(len(rows) - 1)
            tests[view] = 2 * stats.norm.sf(z) * (fit.rows.n_classes - 1)
    if not tests:
        yield Finding("gaps", "Too few labelled rows with and without a view to judge.", None)
        return
    view = min(tests, key=tests.__getitem__)
    p_value = min(tests[view] * len(tests), 1)
    yield Finding(
        "gaps",
        "The gaps most tied to the label, beyond the features, are those of "
        f"{view!r} (p = {p_value:.2g}).",
        p_value < SIGNIFICANCE,
        "They may not be missing at random. Model what caused them, such as the "
        "site, or add a column that marks them.",
    )


CHECKS = approximation, calibration, mixture, reweighting, top_pick, promises, missingness


def _unexplained_structure(
    x: np.ndarray, z: np.ndarray, view_of: np.ndarray, judged: np.ndarray
) -> np.ndarray:
    """For each judged feature, the share of its residual that rows alike in other views predict."""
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
