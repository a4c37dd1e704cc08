"""The time to an event, normal on the scale of a power of it (Box and Cox, 1964).

With u the time over the events' typical one, that scale has the slope u^power in the log of the
time. So near a typical event it is the log, and a power of zero gives a lognormal.
"""

from dataclasses import dataclass, field
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from bayesacq.data.censoring import sides_of
from bayesacq.data.encoding import Encoder
from bayesacq.data.table import Table
from bayesacq.outcomes.censored import Censored, CensoredPositive, censored, log_chances, normal_fit
from bayesacq.outcomes.continuous import Positive

POWERS = np.linspace(0.05, 0.6, 12)  # a Weibull of shape k is nearly normal at 0.28 k
LEAST_GAIN = 1  # in log likelihood: what Akaike's criterion charges for a power
KNEE = 0.05  # of u. Below it the slope stays, so that every η is a time above zero
FEWEST_EVENTS, MOST_ROWS, EM_ROUNDS = 10, 5000, 40


@dataclass(frozen=True)
class Survival(Positive):
    """The time to an event, which in some rows had not yet happened when follow-up ended.

    It is a model of accelerated failure time: near the typical time of an event, an effect
    multiplies the time by its exponential.

    Parameters
    ----------
    event : str
        The column that is 1 where the event happened at that time, and 0 where it had not.
    power : float, optional
        From 0 to 1: the power of the time that is normal. 0 is the log. A higher one lets the
        hazard go on rising, as a Weibull's can. By default it is 0, unless the labels show more.
    noise, tails, centre, scale
        As for `Positive`.

    Examples
    --------
    >>> followed = pd.DataFrame(
    ...     {"age": [50, 60, 70, 80], "days": [900, 700, 200, None], "dead": [0, 1, 1, None]}
    ... )
    >>> cohort = ba.Table(followed, label="days", outcome=ba.Survival(event="dead"))
    >>> alive = ba.Study(cohort).predict(above=365)["above"]
    >>> bool(alive[0] > alive[3])
    True
    """

    event: Any = field(kw_only=True)
    power: float | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.event is None:
            raise ValueError("Survival needs its `event` column. Without one, use Positive().")
        if self.power is not None and not (isinstance(self.power, Real) and 0 <= self.power <= 1):
            raise ValueError(f"`power` must be a number from 0 to 1, not {self.power!r}.")


@dataclass(frozen=True)
class PowerOfTime(CensoredPositive):
    """A censored time whose Box–Cox transform, relative to the `typical` time, is normal."""

    power: float = field(kw_only=True)  # above zero
    typical: float = field(kw_only=True)

    def link(self, labels: np.ndarray) -> np.ndarray:
        return np.log(self.typical) + _box_cox(np.log(labels / self.typical), self.power)

    def inverse_link(self, eta: np.ndarray) -> np.ndarray:
        bent = eta - np.log(self.typical)
        upper = np.maximum(bent, _box_cox(np.log(KNEE), self.power))
        logs = np.log1p(self.power * upper) / self.power + (bent - upper) / KNEE**self.power
        return self.typical * np.exp(logs.clip(-600))

    def log_likelihood(
        self, labels: np.ndarray, mean: np.ndarray, variance: np.ndarray, *own: np.ndarray
    ) -> np.ndarray:
        slope = self.power * np.log(np.maximum(labels / self.typical, KNEE))
        return super().log_likelihood(labels, mean, variance, *own) + slope.astype("f4")

    def moments(self, mean: np.ndarray, variance: np.ndarray, *own: np.ndarray) -> Any:
        return None

    def label_data(self, evidence: np.ndarray) -> dict[str, np.ndarray]:
        """The graph's likelihood is lognormal, so it observes exp(link(time))."""
        data = super().label_data(evidence)
        return data | {"measured": np.exp(self.link(data["measured"]))}


def survival(outcome: Survival, table: Table) -> Censored:
    """Bind `outcome` to the table, choosing its power unless that is stated."""
    column = table.columns[table.label]
    rows = np.flatnonzero(~np.isnan(column.values))
    rows = rows[:: len(rows) // MOST_ROWS + 1]
    logs, sides = np.log(column.values[rows]), sides_of(column)[rows]
    typical = np.median(logs[sides == 0]) if (sides == 0).any() else outcome.centre or 0.0
    power = outcome.power
    if power is None and len(np.unique(logs[sides == 0])) >= FEWEST_EVENTS:
        x = np.nan_to_num(Encoder(table).encode(table.columns)[rows])
        power = _best_power(logs - typical, sides, x)
    own = partial(PowerOfTime, power=power or 0, typical=float(np.exp(typical)))
    return censored(outcome, table, own if power else CensoredPositive)


def _best_power(logs: np.ndarray, sides: np.ndarray, x: np.ndarray) -> float:
    """The power with the best profile likelihood, or 0 unless it beats the log by `LEAST_GAIN`."""
    slope = np.maximum(logs[sides == 0], np.log(KNEE)).sum()
    found = [_profile_log_likelihood(_box_cox(logs, p), sides, x) + p * slope for p in POWERS]
    is_better = max(found) > _profile_log_likelihood(logs, sides, x) + LEAST_GAIN
    return float(POWERS[np.argmax(found)].round(2)) if is_better else 0.0


def _profile_log_likelihood(values: np.ndarray, sides: np.ndarray, x: np.ndarray) -> float:
    """The penalised log likelihood of a censored ridge regression, maximised by EM.

    The ridge expects the features to explain half of the variance.
    """
    x, ridge, is_cut = x - x.mean(0), x.shape[1], sides != 0
    to_weights = np.linalg.solve(x.T @ x + ridge * np.eye(ridge), x.T)
    mean, deviation = normal_fit(values, sides)
    for _ in range(EM_ROUNDS):
        score = (values - mean) / deviation
        hazard = np.exp(log_chances(score, 0 * sides) - log_chances(score, sides))
        expected = np.where(is_cut, mean + deviation * hazard, values)
        left = is_cut * deviation**2 * (1 + score * hazard - hazard**2)
        mean = expected.mean() + x @ (weights := to_weights @ expected)
        penalty = ridge * weights @ weights
        deviation = np.sqrt(((expected - mean) ** 2 + left).mean() + penalty / len(values))
    logs = log_chances((values - mean) / deviation, sides) - ~is_cut * np.log(deviation)
    return logs.sum() - penalty / (2 * deviation**2)


def _box_cox(logs: Any, power: float) -> np.ndarray:
    """(u^power − 1) / power from log u, continued linearly in log u below `KNEE`."""
    upper = np.maximum(logs, np.log(KNEE))
    return np.expm1(power * upper) / power + KNEE**power * (logs - upper)
