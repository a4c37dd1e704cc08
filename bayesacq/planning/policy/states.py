"""Where cases stand: what is known of them, what they can still obtain, and at what price."""

from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from bayesacq.beliefs.belief import Cases

PRICE_TOLERANCE = 1e-9  # relative: keeps a sum such as 3 × 0.1 within a budget of 0.3


@dataclass(frozen=True, eq=False)
class Menu:
    """The items for sale to some cases. A case is found by its `Cases.positions`."""

    gaps: np.ndarray  # (item, column)
    column_of: np.ndarray  # (feature,)
    brings_fee: np.ndarray  # (item, fee)
    prices: np.ndarray  # (case, item); infinite where it is not for sale
    weights: np.ndarray  # (case,): factors on the loss
    group: np.ndarray  # (case,): equal for cases with the same prices, weight and covariates

    @property
    def holds(self) -> np.ndarray:
        """`holds[a, b]` is whether item a has all the columns of item b."""
        return ~(~self.gaps @ self.gaps.T)


@dataclass(frozen=True, eq=False)
class States:
    """Cases, each at some point of its pathway."""

    menu: Menu
    cases: Cases
    open: np.ndarray  # (state, column): gaps that can still be filled
    fees: np.ndarray  # (state, fee): what is still due
    money: np.ndarray  # (state,)

    def __len__(self) -> int:
        return len(self.money)

    def __getitem__(self, at: Any) -> "States":
        return States(self.menu, self.cases[at], self.open[at], self.fees[at], self.money[at])

    @property
    def weights(self) -> np.ndarray:
        """The factor on each state's loss."""
        return self.menu.weights[self.cases.positions]

    def quotes(self) -> np.ndarray:
        """Prices with their fees (state, item); infinite for what cannot be had or afforded."""
        menu = self.menu
        price = menu.prices[self.cases.positions] + self.fees @ menu.brings_fee.T
        adds = self.open.astype("f4") @ menu.gaps.T.astype("f4") > 0
        fits = price * (1 - PRICE_TOLERANCE) <= self.money[:, None]
        return np.where(adds & fits, price, np.inf)

    def paying(self, item: np.ndarray, price: np.ndarray) -> "States":
        """The states after each orders its `item`, before the result. An infinite price skips."""
        buys = np.isfinite(price)[:, None]
        return replace(
            self,
            open=self.open & ~(self.menu.gaps[item] & buys),
            fees=self.fees * ~(self.menu.brings_fee[item] & buys),
            money=(self.money - np.where(buys[:, 0], price, 0)).clip(0),
        )

    def showing(self, x: np.ndarray) -> "States":
        return replace(self, cases=replace(self.cases, x=x))

    def obtaining(self, item: np.ndarray, price: np.ndarray, truth: np.ndarray) -> "States":
        """The states after each orders its `item`, with the results in `truth` (state, feature)."""
        after = self.paying(item, price)
        new = (self.open & ~after.open)[:, self.menu.column_of]
        return after.showing(np.where(new, truth, self.cases.x))

    def distinct(self, within: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """One position for each set of equal states, and each state's set.

        States that differ in `within` are kept apart.
        """
        owner = self.menu.group[self.cases.positions] if within is None else within
        rest = np.column_stack([owner, self.money.astype("f4"), self.fees])
        key = _hashed(self.cases.x, 0) + _hashed(rest, 1) + _hashed(np.packbits(self.open, 1), 2)
        which, keys = pd.factorize(key)
        first = np.empty(len(keys), int)
        first[which[::-1]] = np.arange(len(which))[::-1]
        return first, which


def _hashed(values: np.ndarray, seed: int) -> np.ndarray:
    """A 64-bit hash of each row. The shift lets a number's sign reach the low bits."""
    bits = np.ascontiguousarray(values, float).view(np.uint64)
    return (bits ^ (bits >> 29)) @ _salt(values.shape[1], seed)


@cache
def _salt(width: int, seed: int) -> np.ndarray:
    return np.random.default_rng(seed).integers(2**64, size=width, dtype=np.uint64) | 1
