"""The evidence for a model, log p(labels | observed cells), from its predictions alone.

A choice of labels or cells that rests on what was already seen multiplies every model's evidence by
the same factor. So it cannot favour one of them, as it does under cross-validation.
"""

import warnings
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import numpy as np
from scipy.special import logsumexp

from bayesacq.beliefs.belief import Belief
from bayesacq.beliefs.encoded_table import EncodedTable
from bayesacq.inference.laplace import BRIEF
from bayesacq.models.model import Fitter, Model

# The first eighth of the labels only trains. That saves fits, and a vague prior is then not
# punished for being vague.
HALVINGS, FEWEST_LABELS = 3, 4
MAX_JUDGED = 1000  # labels, by which any difference between models that matters is clear
TOGETHER = 16  # rows whose joint likelihood a few hundred draws can still average
LEAST_LIKELIHOOD = 1e-30  # of single precision


@dataclass(frozen=True, eq=False)
class Evidence:
    """Fits to all labels, and to a random half, quarter and eighth of them.

    Each has learned its hyperparameters and bins from its own labels alone. If L is the likelihood
    of the labels that fit b has and fit a lacks, their evidences have the ratio
    E_a[√L] / E_b[1 / √L]: the geometric bridge of Meng and Wong (1996).
    """

    order: np.ndarray  # of the labelled rows' positions
    fits: dict[int, Belief]  # by how many of them each has, the most first

    @classmethod
    def of(cls, model: Model, fitter: Fitter) -> Self:
        """Fit `model` to nested subsets of the labels of `fitter`'s reference table, by `BRIEF`."""
        table, rows, seed = fitter.reference_table, fitter.reference_rows, fitter.random_seed
        rng = np.random.default_rng([seed, *b"evidence"])
        order = rng.permutation(len(rows.x))  # of all rows, so that more labels leave it in place
        order = order[np.isin(order, rows.training)]
        size, brief = len(order), fitter.using(BRIEF)
        fits = {size: brief.fit_rows(table, rows, rng)}
        while (
            len(fits) <= HALVINGS and len(order) - size < MAX_JUDGED and size >= 2 * FEWEST_LABELS
        ):
            size //= 2
            left_out = order[size:]
            unsaid = rows.outcome.unsaid(rows.label_likelihood[left_out])
            fewer = rows.given(left_out, rows.x[left_out], unsaid)
            with warnings.catch_warnings(action="ignore"):  # of a table that the user never had
                own = model.fitter(table, fewer, BRIEF) if fitter.learns_from_reference else brief
                own.set_seed(seed)
                fits[size] = own.fit_rows(table, fewer, rng)
        return cls(order, fits)

    @property
    def fit(self) -> Belief:
        return self.fits[len(self.order)]

    def terms(self, x: np.ndarray, together: int = TOGETHER) -> np.ndarray:
        """The log evidence given the features `x`, as one term for every `together` labels."""
        rows, terms = self.fit.rows, [np.empty(0)]
        # Unbalanced, a model would gain by taking being measured for a sign of the label.
        balance = rows.balance
        for more, fewer in pairwise(self.fits):
            at = self.order[fewer:more][:MAX_JUDGED]
            counts, said = balance[at, None], rows.label_likelihood[at]
            before, after = (
                counts * _log_likelihood(self.fits[size], at, x[at], said) for size in (fewer, more)
            )
            terms.append(_log_means(before / 2, together) - _log_means(-after / 2, together))
        return np.concatenate(terms)


def log_evidence_since(fit: Belief, rows: EncodedTable) -> float:
    """The change in `fit`'s log evidence from the labels and labelled rows' cells that it lacks.

    The evidence changes by the mean of the factor by which those answers would reweight the draws.
    """
    then, at = fit.rows, rows.training
    was, now = (np.hstack([each.x[at], each.label_likelihood[at]]) for each in (then, rows))
    at = at[~np.isclose(was, now, 0, 0, equal_nan=True).all(1)]
    if not len(at):
        return 0.0
    before, after = (
        _log_likelihood(fit, at, each.x[at], each.label_likelihood[at]) for each in (then, rows)
    )
    return float(_log_means(after - before * then.labelled[at, None]).sum())


def _log_likelihood(fit: Belief, at: np.ndarray, x: np.ndarray, said: np.ndarray) -> np.ndarray:
    """log p(what was `said` of these rows' labels | x, draw), shaped (row, draw)."""
    likelihood = fit.predict(replace(fit.cases(at), x=x)).likelihood(said)
    return np.log(likelihood.astype(float) + LEAST_LIKELIHOOD)


def _log_means(logs: np.ndarray, together: int = TOGETHER) -> np.ndarray:
    """log mean_draw Π_row exp(logs), for each run of `together` rows of `logs` (row, draw)."""
    products = np.add.reduceat(logs, range(0, len(logs), together))
    return logsumexp(products, 1) - np.log(logs.shape[1])
