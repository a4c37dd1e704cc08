"""What the money would save, by how much of it goes on teaching the model first."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bayesacq.planning.prospects import Targets
from bayesacq.planning.teaching import Teaching
from bayesacq.planning.waiting import Waiting

FUTURES = 16  # in antithetic pairs
LENGTHS = np.array([0, 1, 2, 3, 4, 6, 8, 11, 16, 23, 32, 45, 64])  # of the runs that are compared
HALVINGS = 8  # in the search for the money from which on a run is made


@dataclass(frozen=True, eq=False)
class Outlook:
    """The saving of each prefix of a run of teaching purchases, and of what is bought after it.

    A future is one simulated set of the run's answers. It moves the posterior by a linear update.
    """

    lengths: np.ndarray  # of the prefixes, from 0
    spent: np.ndarray  # (length,): their prices
    saved: np.ndarray  # (length, future): by the run alone
    waiting: Waiting
    gains: np.ndarray  # (option, length, future): of the waiting purchases, after each prefix

    @classmethod
    def of(
        cls,
        teaching: Teaching,
        run: np.ndarray,
        targets: Targets,
        waiting: Waiting,
        rng: np.random.Generator,
    ) -> Self:
        """Simulate `FUTURES` sets of answers to `run`, which holds positions in `teaching`."""
        lengths = np.unique(LENGTHS.clip(max=len(run)))
        moves, known = teaching.innovations(run)
        # In pairs of opposite sign, and of variance 1 exactly, since short runs differ by little.
        surprises = rng.normal(size=(len(moves), FUTURES // 2))
        surprises /= np.sqrt((surprises**2).mean(1, keepdims=True))
        surprises = np.hstack([surprises, -surprises]).astype("f4")
        shifts = np.hstack([moves[:end].T @ surprises[:end] for end in known[lengths]])

        # A row whose label is bought has its `credit`, and gains no more from what is taught.
        rows, earlier = teaching.ranking.candidates.row, np.arange(teaching.earlier)
        in_doubt = [~np.isin(targets.rows, rows[np.append(earlier, run[:n])]) for n in lengths]
        regret = targets.prospects.regret(shifts).reshape(-1, len(lengths), FUTURES)
        credit = np.append(0, teaching.credit[run].cumsum())[lengths]
        return cls(
            lengths,
            np.append(0, teaching.ranking.running_price(run))[lengths],
            credit[:, None] + np.einsum("r,lr,rlf->lf", targets.weights, in_doubt, regret),
            waiting,
            waiting.gains(shifts).reshape(-1, len(lengths), FUTURES),
        )

    def net(self, money: float) -> np.ndarray:
        """The saving less all prices, if `money` buys a prefix and then the waiting purchases.

        The shape is (affordable length, future).
        """
        spent = self.spent[self.spent <= money]
        gains = self.gains[:, : len(spent)].reshape(len(self.gains), -1)
        later = self.waiting.spend(gains, (money - spent).repeat(FUTURES))[0]
        return self.saved[: len(spent)] - spent[:, None] + later.reshape(-1, FUTURES)

    def best(self, money: float) -> tuple[int, float, float]:
        """The best length, its mean `net` beyond that of length 0, and the error of that mean."""
        net = self.net(money)
        added = net - net[0]
        at = added.mean(1).argmax()
        pairs = added[at].reshape(2, -1).mean(0)
        return int(self.lengths[at]), pairs.mean(), pairs.std(ddof=1) / np.sqrt(len(pairs))

    def too_little_for(self, length: int, money: float) -> float:
        """The largest budget below `money` at which no run of `length` or more beats none.

        It is found by bisection.
        """
        low, high = 0.0, min(money, self.spent[-1] + self.waiting.price_of_all)
        for _ in range(HALVINGS):
            net = self.net(middle := (low + high) / 2).mean(1)
            pays = (net[self.lengths.searchsorted(length) :] > net[0]).any()
            low, high = (low, middle) if pays else (middle, high)
        return low
