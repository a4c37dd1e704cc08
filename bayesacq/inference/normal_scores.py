"""Any prior on one number, as a function of a standard normal."""

from dataclasses import dataclass

import numpy as np
import pymc as pm
from scipy.integrate import cumulative_trapezoid
from scipy.special import expit, ndtr

from bayesacq.arguments import Prior
from bayesacq.inference.compilation import INTERPRETED

KNOTS = np.linspace(-4, 4, 65)
POINTS = 8001
WIDEST_LOG_ODDS, WIDEST_LOG = 36, 230  # as far as a float holds a share, and a table a number


@dataclass(frozen=True, eq=False)
class NormalScores:
    """A piecewise linear function with these `values` at the `KNOTS`, extended beyond them."""

    values: np.ndarray

    def __call__(self, score: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The value at each score, and its slope."""
        at = KNOTS[1:-1].searchsorted(score)
        slope = (self.values[at + 1] - self.values[at]) / (KNOTS[1] - KNOTS[0])
        return self.values[at] + slope * (score - KNOTS[at]), slope


def quantiles(prior: Prior, what: str, is_share: bool) -> np.ndarray:
    """The prior's quantiles at the chances Φ(`KNOTS`), by integrating its density on a grid.

    It must lie in (0, 1) if `is_share`, and else above 0. `what` names it in the error if not.
    """
    with pm.Model(model=None) as model:
        variable = prior("prior")
    if model.free_RVs != [variable] or variable.ndim:
        raise ValueError(f"The prior on {what} must be one distribution, with fixed parameters.")
    inverse = expit if is_share else np.exp
    high = WIDEST_LOG_ODDS if is_share else WIDEST_LOG
    low = -high
    for _ in range(2):  # the first grid only finds where the prior is
        values = inverse(grid := np.linspace(low, high, POINTS))
        with np.errstate(all="ignore"):
            logs = pm.logp(variable, values).eval(mode=INTERPRETED)
        logs = np.nan_to_num(logs, nan=-np.inf) + np.log(values * (1 - is_share * values))
        held = np.flatnonzero(logs >= logs.max() - 20)
        low, high = grid[max(held[0] - 1, 0)], grid[min(held[-1] + 1, POINTS - 1)]
    below = cumulative_trapezoid(np.exp(logs), grid, initial=0)
    if abs(below[-1] - 1) > 0.02:
        allowed = "between 0 and 1, as a Beta does" if is_share else "above 0, as a LogNormal does"
        raise ValueError(f"The prior on {what} must lie {allowed}.")
    return inverse(np.interp(ndtr(KNOTS), below / below[-1], grid))
