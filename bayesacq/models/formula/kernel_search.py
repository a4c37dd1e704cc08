"""A spatial term's range and smoothness, by the Laplace approximation of the evidence."""

from collections.abc import Callable, Mapping

import numpy as np
from scipy.optimize import minimize_scalar

from bayesacq.arguments import Prior
from bayesacq.inference.distribution import Distribution
from bayesacq.inference.mode import Gaussian, find_gaussian, log_evidence
from bayesacq.inference.normal_scores import KNOTS, quantiles
from bayesacq.models.fit import DeclaredFitter
from bayesacq.models.formula.design import Design
from bayesacq.models.formula.spatial import POLYNOMIALS, Kernel, Matern

# A range's default prior lies from a fortieth of the map's diagonal to the whole, 19 times in 20.
TYPICAL_RANGE, RANGE_SPREAD = 0.16, 0.95
FARTHEST_SCORE, SCORE_TOLERANCE = 3.5, 0.15  # of the search, in deviations of that prior


def range_quantiles(term: Matern, priors: Mapping[str, Prior]) -> np.ndarray:
    """The quantiles at the `KNOTS` of the prior on the term's range, or else the stated range."""
    if term.range:
        return np.full(len(KNOTS), float(term.range))
    typical, name = np.log(TYPICAL_RANGE * term.extent or 1), f"{term.name}_range"
    default = Distribution("LogNormal", mu=typical, sigma=RANGE_SPREAD)
    return quantiles(priors.get(name, default), repr(name), is_share=False)


def with_best_kernels(
    design: Design, priors: Mapping[str, Prior], fitter_for: Callable[[Design], DeclaredFitter]
) -> Design:
    """The design with each spatial term's most probable kernel, found one term at a time."""
    searches = [
        _Search(term, range_quantiles(term, priors), fitter_for) for term in design.terms.spatial
    ]
    design = design.with_kernels({own.term.name: own.kernel(own.nus[0], 0) for own in searches})
    for search in searches:
        design = design.with_kernels({search.term.name: search.best(design)})
    return design


class _Search:
    """One term's search. It moves over the range's normal score under its prior."""

    def __init__(
        self, term: Matern, ranges: np.ndarray, fitter_for: Callable[[Design], DeclaredFitter]
    ) -> None:
        self.term, self._ranges, self._fitter_for = term, ranges, fitter_for
        self.nus = [term.nu] if term.nu else list(POLYNOMIALS)
        self._latest: Gaussian | None = None

    def kernel(self, nu: float, score: float) -> Kernel:
        return Kernel(nu, float(np.interp(score, KNOTS, self._ranges)))

    def best(self, design: Design) -> Kernel:
        """Try each smoothness from the roughest, and stop at the first that is no more probable."""
        if self.term.nu and self.term.range:
            return self.kernel(self.term.nu, 0)
        least, best = np.inf, self.kernel(self.nus[0], 0)
        for nu in self.nus:
            if self.term.range:
                score, value = 0.0, self._negative_log_posterior(0, nu, design)
            else:
                within = {"bounds": (-FARTHEST_SCORE, FARTHEST_SCORE), "args": (nu, design)}
                found = minimize_scalar(
                    self._negative_log_posterior, **within, options={"xatol": SCORE_TOLERANCE}
                )
                score, value = found.x, found.fun
            if value >= least:
                break
            least, best = value, self.kernel(nu, score)
        return best

    def _negative_log_posterior(self, score: float, nu: float, design: Design) -> float:
        fitter = self._fitter_for(design.with_kernels({self.term.name: self.kernel(nu, score)}))
        with fitter.density(fitter.reference_rows) as density:
            self._latest = find_gaussian(density, self._latest)
            return score**2 / 2 - log_evidence(density, self._latest)
