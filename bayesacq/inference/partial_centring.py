"""Coordinates for a hierarchy that are centred where labels say much, and elsewhere not."""

import numpy as np

from bayesacq.inference.density import DIFFERENCE, Density
from bayesacq.inference.mode import factorise

PROBES = 8  # points at which the curvature is measured; each costs a gradient for each entry
SECANT = 0.5  # on the log scale: about as far as a scale strays from its mean
MEDIAN_SQUARE = 0.455  # of a standard normal


class PartlyCentred:
    """A non-centred density, in coordinates fitted to `points` from near its posterior.

    An effect z has a standard prior, and enters the likelihood as s · z, where log s is linear in
    the scales θ. If the likelihood is about exp(pull · s z − ½ information · (s z)²), then given θ

        z = pull · s / h + q / √h,  with h = 1 + information · s²,

    and q is a standard normal whatever θ is: there is no funnel (Papaspiliopoulos, Roberts and
    Sköld, 2007). A linear map then whitens θ, q and the other weights. Any error in all this
    slows the chains, and does not change their target.
    """

    def __init__(self, density: Density, points: np.ndarray) -> None:
        self._density = density
        self._scales = scales = density.entries(density.hierarchy.scales)
        effects = density.entries(density.hierarchy.effects)
        self._typical = points[:, scales].mean(0)
        probes = points[np.linspace(0, len(points) - 1, PROBES).astype(int)]
        self._powers = self._find_powers(probes, effects)

        hessians = np.array([self._hessian(probe) for probe in probes])
        curvature = np.zeros(probes.shape)
        curvature[:, ~scales] = hessians.diagonal(0, 1, 2)
        squares = self._multiplier(probes) ** 2
        # Each probe counts by the share of its precision that is the likelihood's.
        shares = squares / np.maximum(curvature, 1)
        told = np.maximum(curvature - 1, 0) / np.maximum(curvature, 1)
        self._information = told.sum(0) / shares.sum(0) * self._powers.any(0)

        # By least squares. Gradients would mislead: they are huge beside a group of one class.
        s = self._multiplier(points)
        pull = (points * s).sum(0) / (s**2 / (1 + self._information * s**2)).sum(0)
        self._pull = pull * self._powers.any(0)

        widths = (1 + self._information * squares)[:, ~scales] ** -0.5
        precision = (hessians * widths[:, None] * widths[..., None]).mean(0)
        # A kink or a heavy tail hides a prior's curvature.
        precision += np.diag(np.maximum(1 - precision.diagonal(), 0) * effects[~scales])
        self._centre, self._axes = np.zeros(len(scales)), np.eye(len(scales))
        self._centre = self.positions(points).mean(0)
        in_scales = self(self.positions(points))[1][:, scales]
        # A gradient's variance is the precision. Stray points would decide its mean square.
        in_scales = np.median(in_scales**2, 0) / MEDIAN_SQUARE
        self._axes[np.ix_(scales, scales)] = np.diag((1 + in_scales) ** -0.5)
        self._axes[np.ix_(~scales, ~scales)] = np.linalg.inv(factorise(precision))

    def whiten(self, points: np.ndarray, chains: int) -> None:
        """Follow the covariance of these draws, in place of the curvature.

        Their correlations are believed as far as the chains outnumber the entries.
        """
        covariance = np.cov(self.positions(points).T) + 1e-6 * np.eye(len(self._axes))
        doubt = min(len(covariance) / chains, 1) ** 2
        covariance = (1 - doubt) * covariance + doubt * np.diag(covariance.diagonal())
        self._axes = np.linalg.cholesky(covariance).T @ self._axes

    def points(self, positions: np.ndarray) -> np.ndarray:
        """The density's points at these positions in the fitted coordinates."""
        free = self._centre + positions @ self._axes
        mean, h = self._conditional(free)
        return mean + free / np.sqrt(h)

    def positions(self, points: np.ndarray) -> np.ndarray:
        """The inverse of `points`."""
        mean, h = self._conditional(points)
        return np.linalg.solve(self._axes.T, ((points - mean) * np.sqrt(h) - self._centre).T).T

    def __call__(self, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        free = self._centre + positions @ self._axes
        mean, h = self._conditional(free)
        width, share = h**-0.5, 1 - 1 / h
        logp, gradient = self._density(mean + free * width)
        in_log_s = gradient * (mean * (1 - 2 * share) - free * width * share) - share
        gradient *= width
        gradient[:, self._scales] += in_log_s @ self._powers.T
        return logp + np.log(width).sum(1), gradient @ self._axes.T

    def _conditional(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each entry's mean and precision, given the scales: 0 and 1 for all but effects."""
        s = self._multiplier(points)
        h = 1 + self._information * s**2
        return self._pull * s / h, h

    def _multiplier(self, points: np.ndarray) -> np.ndarray:
        """Each entry's s (point, entry), relative to its value at the typical scales."""
        return np.exp((points[:, self._scales] - self._typical) @ self._powers)

    def _find_powers(self, probes: np.ndarray, effects: np.ndarray) -> np.ndarray:
        """∂ log s / ∂θ as (scale, entry). Where all effects are 0, each one's gradient is ∝ s."""
        at_zero = np.where(effects, 0, probes)
        at_zero[:, self._scales] = self._typical
        steps = SECANT * np.eye(len(effects))[self._scales]
        moved = at_zero + np.stack([steps, -steps])[:, :, None]
        gradient = self._density(moved.reshape(-1, len(effects)))[1].reshape(moved.shape)
        # The floor is above rounding, so an effect that no label bears on has no power.
        above, below = 0.5 * np.log((np.nan_to_num(gradient) ** 2).mean(2) + 1e-20)
        return ((above - below) / (2 * SECANT)).clip(-2, 2) * effects

    def _hessian(self, point: np.ndarray) -> np.ndarray:
        """The negated Hessian in all entries but the scales, by forward differences."""
        steps = DIFFERENCE * np.eye(len(point))[~self._scales]
        gradient = self._density(np.vstack([point, point + steps]))[1][:, ~self._scales]
        hessian = (gradient[0] - gradient[1:]) / DIFFERENCE
        return (hessian + hessian.T) / 2
