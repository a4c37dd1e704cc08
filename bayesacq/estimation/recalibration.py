"""Stored predictions, corrected by what was bought since. No value corrects its own prediction.

A first wave is drawn before the model knows anything, so without this it would get no help.
"""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from bayesacq.data.columns import Column
from bayesacq.estimation.predictions import Prediction, codes_of

PENALTIES = np.logspace(-1, 5, 13)  # on standardised columns; the last leaves all as it is
LEAST_ROWS = 10  # with fewer errors to learn from, the prediction stays as it is
MAX_LEVELS = 50  # a column with more categories is too sparse to help
LEAST_CHANCE = 1e-3  # as a share of the stated one, since a linear correction may pass zero


def standardised(columns: Iterable[Column], rows: int) -> np.ndarray:
    """The columns as z-scores (row, term), with a term for each category. A gap is 0."""
    terms = [np.empty((rows, 0))]
    for column in columns:
        if column.width == 1:
            terms.append(column.values[:, None])
        elif column.width <= MAX_LEVELS:
            terms.append(1.0 * (column.values[:, None] == np.arange(column.width)))
    return _standardised(np.hstack(terms))


def recalibrated(prediction: Prediction, column: Column, regressors: np.ndarray) -> Prediction:
    """The prediction plus a ridge regression of its errors on itself and the `regressors`.

    The errors are those of the rows whose values came after it was made. `regressors` is (row,
    term), as from `standardised`.
    """
    count, stated = len(prediction.gaps), prediction.parameters
    rows = np.flatnonzero(prediction.gaps & ~np.isnan(column.values[:count]))
    if len(rows) < LEAST_ROWS:
        return prediction
    told = column.values[rows, None]
    if prediction.levels is None:
        stated = stated[:, :1]
    else:
        told = 1.0 * (told == codes_of(column, prediction.levels))
    x = np.hstack([np.ones((count, 1)), _standardised(stated[:, -MAX_LEVELS:]), regressors[:count]])
    mended = stated + _ridge(x, rows, told - stated[rows])
    if prediction.levels is not None:
        mended = mended.clip(LEAST_CHANCE * stated + 1e-9)
        return replace(prediction, parameters=mended / mended.sum(1, keepdims=True))
    # A far row must not be sent further than it was predicted, or than another row was seen.
    ranked = np.argsort(told[:, 0])
    low, high = np.full_like(stated, told.min()), np.full_like(stated, told.max())
    low[rows[ranked[0]]], high[rows[ranked[-1]]] = told[ranked[1]], told[ranked[-2]]
    mended = mended.clip(np.minimum(stated, low), np.maximum(stated, high))
    spread = np.minimum(prediction.parameters[:, 1:], told.std())
    return replace(prediction, parameters=np.hstack([mended, spread]))


def _ridge(x: np.ndarray, rows: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Fitted values for all of `x`; for the `rows` that have a `y`, with that one left out.

    The penalty is the one of `PENALTIES` with the least squared leave-one-out error.
    """
    u, singular, vt = np.linalg.svd(x[rows], full_matrices=False)
    projected = u.T @ y

    def errors_left_out(penalty: float) -> np.ndarray:
        kept = singular**2 / (singular**2 + penalty)
        return (y - (u * kept) @ projected) / (1 - u**2 @ kept)[:, None]

    penalty = min(PENALTIES, key=lambda penalty: (errors_left_out(penalty) ** 2).sum())
    fitted = x @ ((vt.T * (singular / (singular**2 + penalty))) @ projected)
    fitted[rows] = y - errors_left_out(penalty)
    return fitted


def _standardised(x: np.ndarray) -> np.ndarray:
    x = x[:, np.fmax.reduce(x, 0) > np.fmin.reduce(x, 0)]
    return np.nan_to_num((x - np.nanmean(x, 0)) / np.nanstd(x, 0))
