"""How far to sharpen the mean of logits that were fitted apart, so that it is calibrated.

Agreement shrinks each logit, and views that err independently are surer together than apart.
Both make the plain mean too timid, by a factor that leave-one-out predictions reveal.
"""

import numpy as np
from scipy.special import log_softmax, softmax

from bayesacq.inference.mode import Gaussian
from bayesacq.models.cotraining.view_terms import ViewTerms
from bayesacq.models.fit import Fit
from bayesacq.models.linear import logit_weights
from bayesacq.outcomes.classes import SOFTENING

FACTORS = np.geomspace(0.5, 8, 49)  # the grid on which the factor's posterior is evaluated
PRIOR_MEDIAN, PRIOR_SPREAD = 1.5, 0.5  # of its lognormal prior


def temperature(fit: Fit, views: ViewTerms) -> float:
    """The factor's geometric mean under its posterior, given the left-out labels."""
    log_weights = -0.5 * (np.log(FACTORS / PRIOR_MEDIAN) / PRIOR_SPREAD) ** 2
    has = views.has_view(views.rows.x)
    if len(rows := np.flatnonzero(fit.rows.known & has.any(1))):
        mean, variance = left_out_logits(fit, views, rows)
        softened = mean / np.sqrt(1 + SOFTENING["logit"] * variance[:, None])
        log_p = log_softmax(FACTORS[:, None, None] * softened, axis=-1)
        log_weights = log_weights + (log_p * (fit.rows.label_likelihood[rows] > 0)).sum((1, 2))
    return float(np.exp(softmax(log_weights) @ np.log(FACTORS)))


def left_out_logits(fit: Fit, views: ViewTerms, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's mean logit (row, class) and the variance of its log odds, without its label.

    The label's own curvature W and gradient g are taken out of the Gaussian N(f, S) over the
    row's logits, which leaves covariance (I − SW)⁻¹S and mean f − (I − SW)⁻¹S g.
    """
    mode, root = class_weights(fit, fit.posterior.gaussian)
    classes, count = fit.rows.n_classes, len(views.membership)
    terms = views.terms[rows]
    logits = np.stack([terms[:, m] @ mode[m] for m in views.membership], 1)  # (row, view, class)
    spread = np.stack([np.tensordot(terms[:, m], root[m], 1) for m in views.membership], 1)
    spread = spread.reshape(len(rows), count * classes, -1)
    covariance = spread @ spread.mT

    p = softmax(logits, axis=-1)
    gradient = ((fit.rows.label_likelihood[rows] > 0)[:, None] - p).reshape(len(rows), -1, 1)
    curvature = np.einsum("nvab,vu->nvaub", softmax_curvature(p), np.eye(count))
    curvature = curvature.reshape(covariance.shape)
    covariance = np.linalg.solve(np.eye(count * classes) - covariance @ curvature, covariance)
    logits -= (covariance @ gradient).reshape(logits.shape)

    has = views.has_view(views.rows.x[rows])
    share = has / has.sum(1, keepdims=True)
    covariance = covariance.reshape(len(rows), count, classes, count, classes)
    variance = 2 * np.einsum("nv,nvcuc,nu->n", share, covariance, share) / (classes - 1)
    return np.einsum("nv,nvc->nc", share, logits), variance.clip(0)


def class_weights(fit: Fit, gaussian: Gaussian | None) -> tuple[np.ndarray, np.ndarray]:
    """The posterior Gaussian of the centred logits' weights: mode (term, class), root (…, axis).

    If `gaussian` is None, the draws' mean and covariance stand in, so that no mode is searched for.
    """
    if gaussian is None:
        draws = fit.posterior.draws["weights"].reshape(fit.n_draws, -1)
        centred = (draws - draws.mean(0)) / np.sqrt(fit.n_draws)
        both = np.vstack([draws.mean(0), np.linalg.qr(centred, "r")])
    else:
        both = np.vstack([gaussian.point[-len(gaussian.root) :], gaussian.root])
    if fit.rows.per_class:
        both = logit_weights(both.reshape(len(both), fit.rows.n_classes, -1).mT)
    else:
        both = both[..., None] * np.array([-0.5, 0.5])
    return both[0], np.moveaxis(both[1:], 0, -1)


def softmax_curvature(p: np.ndarray) -> np.ndarray:
    """diag(p) − ppᵀ over the last axis."""
    return p[..., None] * (np.eye(p.shape[-1]) - p[..., None, :])
