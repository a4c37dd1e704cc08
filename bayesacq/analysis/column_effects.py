"""What drives the label, column by column, in the user's units and for any model.

An effect is an average predictive comparison (Gelman and Pardoe, 2007): the column is set to two
values in each of some rows, with the other columns held as they are.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesacq.beliefs.belief import Belief, Cases
from bayesacq.data.labels import support_of
from bayesacq.data.numerals import told_apart
from bayesacq.features.bases.basis import cell_moments
from bayesacq.progress import tracked
from bayesacq.study.study import Study

ROWS, DRAWS = 100, 512
INTERVAL = 0.05, 0.95
COLUMNS = ["per", "effect", "low", "high", "favours", "typical_change", "units", "typical_shift"]


class _Contrast(NamedTuple):
    values: tuple[Any, Any]
    units: float  # that lie between them
    per: str


class _Effect(NamedTuple):
    """A row of `effects_in_full`."""

    per: str
    effect: float
    low: float
    high: float
    favours: Any
    typical_change: str
    units: float
    typical_shift: float
    values: tuple[Any, Any]
    shift_low: float
    shift_high: float
    shift_mcse: float


def effects(study: Study, *, prior: bool = False) -> pd.DataFrame:
    """Each column's effect, with the strongest first. These are associations, not causes.

    Parameters
    ----------
    study : Study
    prior : bool
        Show what the prior implies, before any label. Of an average, the first member's.

    Returns
    -------
    DataFrame
        By column, with a row for each category beyond the commonest. `effect` is for each `per`,
        and its 90% interval runs from `low` to `high`. For a number, it is in the label's units.
        For two classes it is in log odds of the last, and for grades in those of the upper half.
        For more classes it is in log odds of the one that it `favours`, against the rest.
        `typical_shift` is the change in that probability, or in the mean, for the
        `typical_change`: from the lower quartile to the upper, which are so many `units` apart.
        Where the model bends, `effect` is its mean slope there.

    Examples
    --------
    >>> ba.effects(study).loc["crp", "favours"]
    'ill'
    """
    return effects_in_full(study.fit.prior() if prior else study.fit)[COLUMNS]


def effects_in_full(fit: Belief) -> pd.DataFrame:
    """`effects`, with the `values` that are compared, and the 90% interval of `typical_shift`."""
    cases = fit.cases(np.random.default_rng(0).permutation(len(fit.table.ids))[:ROWS])
    # Filled first, or the column would also move what the gaps are thought to hold.
    cases = replace(cases, x=cell_moments(cases.x, fit.rows.mixture)[0])
    columns = [name for name in fit.table.features if name not in fit.table.auxiliary]
    parts = tracked("Comparing", lambda name: [*_effects_of(fit, cases, name)], columns)
    names = [name for name, part in zip(columns, parts) for _ in part]
    index = pd.Index(names, object, name="column", tupleize_cols=False)
    frame = pd.DataFrame([row for part in parts for row in part], index, _Effect._fields)
    return frame.iloc[np.argsort(-frame["typical_shift"].abs().to_numpy(float), kind="stable")]


def _effects_of(fit: Belief, filled: Cases, name: Any) -> Iterator[_Effect]:
    """For each contrast of a column, predict the `filled` cases at both of its values."""
    table, encoder, cases = fit.table, fit.rows.encoder, replace(filled, x=filled.x.copy())
    draws = slice(None, None, -(-fit.n_draws // DRAWS))
    for values, units, per in _contrasts(fit, name):
        predicted = []
        for features in encoder.encode_column(name, values):
            cases.x[:, encoder.positions(name)] = features
            predicted.append(fit.predict(cases, draws))
        if table.classes:
            effect, shift, favours = _on_odds(fit, [p.nodes().chances for p in predicted])
        else:
            effect = (predicted[1].moments()[0] - predicted[0].moments()[0]).mean(0)
            shift, favours = effect, "higher" if effect.mean() > 0 else "lower"
        change = " to ".join(map(str, values) if encoder.levels(name) else told_apart(*values))
        low, high = np.quantile(effect / units, INTERVAL)
        shift_low, shift_high = np.quantile(shift, INTERVAL)
        yield _Effect(
            per=per,
            effect=effect.mean() / units,
            low=low,
            high=high,
            favours=favours,
            typical_change=change,
            units=units,
            typical_shift=shift.mean(),
            values=values,
            shift_low=shift_low,
            shift_high=shift_high,
            shift_mcse=shift.std() / np.sqrt(len(shift)),
        )


def _on_odds(fit: Belief, chances: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray, Any]:
    """By draw, the change in log odds and in that probability; and the class that gains."""
    classes, p = fit.table.classes, np.array(chances, float)  # (value, row, class, draw)
    if is_ordered := len(classes) == 2 or support_of(fit.table.outcome) == "ordinal":
        chosen = np.arange(len(classes)) >= len(classes) // 2
    else:
        chosen = np.arange(len(classes)) == (p[1] - p[0]).mean((0, 2)).argmax()
    within, without = p[:, :, chosen].sum(2), p[:, :, ~chosen].sum(2)
    by_row = np.diff(np.log(within / without), axis=0)[0]
    # A row counts by how far its probability can move: the odds of a sure one mean little.
    effect = np.average(by_row, 0, np.sqrt((within * without).prod(0)) + 1e-12)
    is_against = effect.mean() < 0 and is_ordered
    favours = classes[0 if is_against else np.flatnonzero(chosen)[-1]]
    return effect, (within[1] - within[0]).mean(0), favours


def _contrasts(fit: Belief, name: Any) -> Iterator[_Contrast]:
    """The pairs to compare: each category with a base, or a number's quartiles if it varies."""
    seen = pd.Series(fit.table.columns[name].to_array()).dropna()
    weights = fit.rows.cell_weights(name)[seen.index]
    if levels := fit.rows.encoder.levels(name):
        shares = [weights[seen == level].sum() for level in levels]
        base = levels[0 if len(levels) == 2 else np.argmax(shares)]
        for level in (level for level in levels if level != base):
            yield _Contrast((base, level), 1, f"{level} against {base}")
    elif seen.nunique() > 1:
        quartiles = np.quantile(
            seen.astype(float), [0.25, 0.75], method="inverted_cdf", weights=weights
        )
        low, high = map(float, quartiles)
        low, high = (low, high) if low < high else (float(seen.min()), float(seen.max()))
        if fit.table.transforms.get(name) == "log":
            yield _Contrast((low, high), np.log2(high / low), "doubling")
        else:
            yield _Contrast((low, high), high - low, "unit")
