"""How large the next wave is, which rows it draws, and when no more are needed."""

from bisect import bisect_left, bisect_right
from collections.abc import Collection, Hashable
from dataclasses import dataclass
from functools import cached_property
from math import ceil
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from bayesacq.criteria.precision import Precision
from bayesacq.data.candidates import Candidates
from bayesacq.data.numerals import Money, estimate, numeral
from bayesacq.data.table import Table
from bayesacq.estimation.design import Sample
from bayesacq.estimation.intervals import Moments
from bayesacq.estimation.sampling import Leverage, chances_for, highest_price

PILOT = 40  # rows before any stop, since fewer often understate their own spread
# A wave that is to reach a margin adds at least this share. Otherwise the study would creep up
# to its margin, and stop at the first lucky dip.
LEAST_GROWTH = 0.1
CENSUS = 1e-9  # of the variance of one purchase: what is left when a wave takes every row
FEW = 0.05  # of the rows: so many may rest on the model, rather than hold back the money


class Pool(NamedTuple):
    """The rows whose gaps in some columns can all be bought, and the cheapest way to."""

    rows: np.ndarray
    members: np.ndarray  # (row, column): a candidate, or -1 if none is needed
    price: np.ndarray  # without what is paid once for the whole study
    set_up: float

    @classmethod
    def of(
        cls,
        table: Table,
        names: Collection[Hashable],
        candidates: Candidates,
        price: np.ndarray,
        is_allowed: np.ndarray,
    ) -> "Pool":
        """Find, for each row, the cheapest allowed candidates that fill its gaps in `names`."""
        count, set_up, fees = len(table.ids), 0.0, candidates.fees
        members, covered = [], np.zeros((count, len(table.features)), bool)
        total, is_met = np.zeros(count), table.gaps(names).any(1)
        for name in names:
            wanted = table.gaps([name])[:, 0]
            if name == table.label:
                fills = candidates.labels_by(name)
                set_up = fees.setups.get(name, 0.0) if fees else 0.0
            else:
                wanted = wanted & ~covered[:, (at := table.features.index(name))]
                fills = candidates.gaps[:, at] & ~(candidates.gaps & covered[candidates.row]).any(1)
            offered = np.flatnonzero(
                fills & is_allowed & (candidates.row >= 0) & wanted[candidates.row]
            )
            offered = offered[np.argsort(price[offered], kind="stable")]
            rows, first = np.unique(candidates.row[offered], return_index=True)
            members.append(own := np.full(count, -1))
            own[rows] = offered[first]
            total[rows] += price[own[rows]] - set_up * (name == table.label)
            covered[rows] |= candidates.gaps[own[rows]]
            is_met &= ~wanted | (own >= 0)
        rows = np.flatnonzero(is_met)
        return cls(rows, np.column_stack(members)[rows], total[rows], set_up)

    def within(self, money: float) -> "Pool":
        """Drop the rows that cost more than `money`, unless their share is above `FEW`."""
        if (is_dear := self.price + self.set_up > money).mean() > FEW:
            return self
        return Pool(self.rows[~is_dear], self.members[~is_dear], self.price[~is_dear], self.set_up)


@dataclass(frozen=True, eq=False)
class WavePlan:
    """What a next wave of any size would cost, and what precision it would leave."""

    criterion: Precision
    sample: Sample
    leverage: Leverage
    pool: Pool
    awaited: np.ndarray  # for each row, whether it is pending

    def chances(self, size: int) -> np.ndarray:
        """Each pool row's chance of being drawn, in a wave of this size."""
        return chances_for(self._priority, size)

    def price(self, size: int) -> float:
        """The expected price of a wave of this size."""
        return float(self.chances(size) @ self.pool.price + self.pool.set_up) if size else 0.0

    def weight(self, size: int) -> float:
        """A wave's precision, (Σ σ)² / Σ σ² (1/π − 1), for rows with deviation σ and chance π.

        That is the number of ideal purchases from an endless table that would be as precise.
        """
        if not size:
            return 0.0
        deviations = self.leverage.deviations
        variance = deviations[self.pool.rows] ** 2 @ (1 / self.chances(size) - 1)
        return 1 / max(variance / deviations.sum() ** 2, CENSUS)

    def margin(self, size: int) -> float:
        """The widest expected half-width, once this wave and all that is pending have come."""
        if size == len(self.pool.rows) == (~self.sample.is_known).sum():
            return 0.0
        return float(self._z * np.sqrt(self._variances(size).max()))

    def affordable(self, most: int, money: float) -> int:
        """The largest size up to `most` that stays within the money, whatever is drawn."""

        def price(size: int) -> float:
            return highest_price(self.chances(size), self.pool.price) + self.pool.set_up

        sizes = range(1, min(most, len(self.pool.rows)) + 1)
        if not sizes or price(sizes[-1]) <= money:
            return len(sizes)
        return bisect_right(sizes, money, key=price)

    def needed(self, most: int) -> int:
        """The size of wave, up to `most`, after which the criterion would stop; 0 to stop now."""
        loss, margin = self.criterion.loss, self.criterion.margin
        drawn = self.sample.count * self.sample.is_covered + self._pending_rows
        least = max(PILOT, 2 * self.sample.count * bool(self.sample.without_spread))
        size, pilot = most, min(max(least - drawn, 0), most)
        if not self.has_scale:
            return most if loss is None and margin is None else pilot
        if margin is not None:
            enough = bisect_left(range(most), True, key=lambda size: self.margin(size) <= margin)
            size = min(enough and max(enough, ceil(LEAST_GROWTH * drawn)), most)
        if loss is not None and np.isfinite(self._risk(most)):
            if not (drawn or self.sample.waves) and self._risk(1) <= self.price(pilot):
                return 0
            tried = np.unique(np.geomspace(1, size + 1, 48).round().astype(int)) - 1
            size = min(tried.tolist(), key=lambda size: self._risk(size) + self.price(size))
        return max(size, pilot)

    @property
    def is_measured(self) -> bool:
        """Whether enough drawn rows have come to show how large the quantity's error is."""
        return self.sample.count >= PILOT / 2 and self.sample.is_covered

    @property
    def has_scale(self) -> bool:
        """Whether the drawn rows or the model say anything of the size of that error."""
        return not self.sample.without_spread and (self.is_measured or self.leverage.has_scale)

    def reason_to_stop(self) -> str:
        """The message for a stop, when `needed` is zero."""
        margin, level = self.criterion.margin, f"{100 * self.criterion.level:g}%"
        if margin is not None and (reached := self.margin(0)) <= margin:
            return (
                f"The margin of {numeral(margin)} is reached: the {level} interval extends at "
                f"most {numeral(reached, 3)} from the estimate."
            )
        size = min(max(ceil(LEAST_GROWTH * self.sample.count), PILOT), len(self.pool.rows))
        saving = self._risk(0 if self.sample.count else 1) - self._risk(size)
        return (
            f"No wave is worth its price. {size:,} more rows would save {estimate(saving)} for a "
            f"price of {Money().exact(self.price(size))}."
        )

    def _risk(self, size: int) -> float:
        """The loss of the squared error that is expected after a wave of this size."""
        return float((self.criterion.loss or 0) * self._variances(size).sum())

    def _variances(self, size: int) -> np.ndarray:
        """The expected variance of each part of the quantity, after a wave of this size.

        Once `is_measured`, it is read from the interval's longer arm, which allows for rare events.
        Until then it is the model's prediction.
        """
        have = self.sample.weights.sum()
        total = have + self._pending_weight + self.weight(size)
        if self.is_measured:
            estimate, moments, _ = self._solved
            expected = moments.with_more(total / have).interval(estimate, self.criterion.level)
            margins = expected.within(*self.sample.equation.bounds).margin
            return np.where(np.isnan(margins), np.inf, (margins / self._z) ** 2)
        by_part = self.leverage.variances.sum(0)
        unit = self.leverage.deviations.sum() ** 2 * by_part / by_part.sum()
        return unit / total if total else np.full(len(unit), np.inf)

    @cached_property
    def _solved(self) -> tuple[np.ndarray, Moments, np.ndarray]:
        return self.sample.solved()

    @property
    def _z(self) -> float:
        return float(ndtri((1 + self.criterion.level) / 2))

    @cached_property
    def _pending_rows(self) -> int:
        return sum(int(self.awaited[wave.rows].sum()) for wave in self.sample.all_waves)

    @cached_property
    def _pending_weight(self) -> float:
        return sum(wave.weight * self.awaited[wave.rows].mean() for wave in self.sample.all_waves)

    @cached_property
    def _priority(self) -> np.ndarray:
        """Each pool row's deviation over the root of its price, to which its chance is scaled."""
        # Next to any price, what is free is all but certain.
        price = self.pool.price.clip(1e-12 * self.pool.price.max() or 1)
        return self.leverage.deviations[self.pool.rows] / np.sqrt(price)
