"""The part of co-training's weights that lies along the directions in which the views agree.

It is Σ_j s_j (b_j + ε_j), with s_j ~ N(0, trust / shared). b_j is the classifier that direction j
implies if the views are independent given the class, and ε_j is that direction's error.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from bayesacq.beliefs.encoded_table import EncodedTable
from bayesacq.features.bases.agreement import Agreement
from bayesacq.features.bases.canonical import Directions, Pairs

SKEW_ERRORS = 3  # the skewness is shrunk toward zero, by half at so many standard errors
MAX_SKEWNESS = 3.0  # that of a class with one row in twelve
# The variance of a view's own factor on b, times 1 − ρ. It lets labels favour the stronger view;
# three times as much cost accuracy on pairs of like strength.
UNEVEN = 0.5
LEAST_TRUST = 1e-9  # below which no labels could give this part a say


@dataclass(frozen=True, eq=False)
class SharedPart:
    directions: Directions
    slopes: np.ndarray  # (direction,): the log odds for each unit of the views' summed scores
    offsets: np.ndarray  # (direction,): the log odds at the centre
    is_own: np.ndarray  # (term,): whether the directions read it
    share: np.ndarray  # the factor of each term, then of each intercept, in the mean logit

    @classmethod
    def of(
        cls, agreement: Agreement, rows: EncodedTable, n_views: int, share: np.ndarray
    ) -> Self | None:
        """The shared part for rows of terms, or None if it is zero.

        The first `n_views` views are the table's own. Any that the basis added are left out.
        """
        if not agreement.slopes.any() or agreement.trust < LEAST_TRUST:
            return None
        is_own = rows.view_of < n_views
        pairs = Pairs.of(rows.x[:, is_own], rows.view_of[is_own])
        # A direction that these very rows hardly show had its held-out correlation by luck.
        shown = pairs.correlations(pairs.canonical(agreement.ridge, len(agreement.slopes))[1])
        chosen = np.flatnonzero(agreement.slopes * (shown > agreement.correlations / 2))
        if not len(chosen):
            return None
        directions = Directions.of(pairs, agreement.ridge, chosen)
        slopes, offsets = agreement.slopes[chosen], np.zeros(len(chosen))
        if agreement.n_classes == 2:
            # With unit variance and skewness 2h, two classes lie at h ± √(1 + h²).
            skewness, error = directions.skewness()
            skewness *= skewness**2 / (skewness**2 + (SKEW_ERRORS * error) ** 2 + 1e-12)
            half = skewness.clip(-MAX_SKEWNESS, MAX_SKEWNESS) / 2
            slopes = slopes * np.hypot(1, half)
            midpoint = n_views * np.sqrt(agreement.correlations[chosen]) * half
            offsets = -slopes * midpoint - 2 * np.arcsinh(half)
        root = np.sqrt(agreement.trust)
        return cls(directions, root * slopes, root * offsets, is_own, share)

    @cached_property
    def classifiers(self) -> np.ndarray:
        """The weights b_j that each direction implies, shaped (term, direction)."""
        weights = self._as_weights @ self.directions.vectors * self.slopes
        weights[len(self.is_own) :] += self.offsets
        return weights

    @cached_property
    def covariance(self) -> np.ndarray:
        """S (term, term): this part's covariance where `shared` is one."""
        directions, view_of = self.directions, self.directions.pairs.view_of
        error = np.tensordot(self.slopes**2, directions.covariances, 1)
        # A correlation is the product of two views' strengths, and does not say whose is greater.
        uneven = directions.vectors * self.slopes * np.sqrt(UNEVEN * (1 - directions.eigenvalues))
        error += uneven @ uneven.T * ((view_of[:, None] == view_of) - 1 / (view_of.max() + 1))
        return self.classifiers @ self.classifiers.T + self._as_weights @ error @ self._as_weights.T

    def log_factor(self, terms: np.ndarray, pulled: np.ndarray) -> np.ndarray:
        """How the log prior changes, to first order, as each of these rows joins the pairs.

        With the weights' whole prior covariance K, `pulled` is K⁻¹w / √shared as (term, class,
        draw). A row moves b by δ, and so the log prior by (bᵀ pulled)(δᵀ pulled): (row, draw).
        """
        along = np.tensordot(self.classifiers * self.slopes, pulled, (0, 0))
        in_terms = np.tensordot(self._as_weights, pulled, (0, 0))
        weights = self.directions.yielding @ np.einsum("jcd,tcd->jtd", along, in_terms)
        pulls = self.directions.pulls(terms[:, self.is_own])
        return (pulls.astype("f4") @ weights.astype("f4")).sum(0)

    @cached_property
    def _as_weights(self) -> np.ndarray:
        """The matrix from a direction to the weights whose mean logit is its summed scores."""
        own = np.flatnonzero(self.is_own)
        matrix = np.eye(len(self.share))[:, own] / self.share[own]
        matrix[len(self.is_own) :] = -self.directions.pairs.centre  # their shares sum to one
        return matrix
