"""Pointers: tests that say little themselves, but say which other test to run.

With many tests for sale, the search cannot try every pair for every case. So the pairs are tried
once, for a case of which nothing is known, and test a is scored by

    E over its outcomes of max over b of (information of b after a − information of b alone).
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesacq.planning.policy.outlook import Outlook
from bayesacq.planning.policy.states import Menu, States

POINTS = 8  # values that stand for a continuous outcome
WORK = 60_000  # outcomes of pairs; beyond it, only the best tests are tried second
MAX_POINTERS = 3
MAX_PARTNERS = 10
MIN_SHARE = 0.25  # the least score of a pointer, as a share of the best single test's information


@dataclass(frozen=True, eq=False)
class Pointers:
    """Finds the pairs of tests that the search tries when it cannot try them all."""

    outlook: Outlook
    gaps: np.ndarray  # (item, column)

    @cached_property
    def partners(self) -> np.ndarray:
        """`partners[a, b]` is whether some result of item a makes item b the one to run."""
        outlook, items, blank = self.outlook, len(self.gaps), self._blank()
        every = np.ones((1, items), bool)
        first = outlook.order(blank, every, np.zeros(1, int), POINTS).branches
        alone, children = first.information, first.children
        tried = np.clip(WORK * items // len(children) ** 2, 2, items)
        wanted = np.isfinite(children.quotes()) & (alone >= np.sort(alone)[-tried])
        second = outlook.order(children, wanted, np.zeros(len(children), int), POINTS)
        extra = np.zeros(wanted.shape)
        extra[second.state, second.item] = second.branches.information - alone[second.item]
        pointing = np.zeros((items, items))
        links = first.order, extra.argmax(1)[first.child]
        np.add.at(pointing, links, first.chance * extra.max(1)[first.child])
        score = pointing.sum(1)
        pointing[(score < alone) | (score < MIN_SHARE * alone.max())] = 0
        partners = np.zeros((items, items), bool)
        for pointer in np.argsort(-pointing.sum(1), kind="stable")[:MAX_POINTERS]:
            best = np.argsort(-pointing[pointer], kind="stable")[:MAX_PARTNERS]
            partners[pointer, best] = pointing[pointer, best] > 0
        return partners

    def _blank(self) -> States:
        """A case with no features and the first row's covariates, to which every item is free."""
        belief, (items, columns) = self.outlook.belief, self.gaps.shape
        case = belief.cases(np.zeros(1, int))
        case.x[:] = np.nan
        no_fees, free = np.zeros((items, 0), bool), np.zeros((1, items))
        column_of = belief.rows.encoder.column_of
        menu = Menu(self.gaps, column_of, no_fees, free, np.ones(1), np.zeros(1, int))
        return States(menu, case, np.ones((1, columns), bool), np.zeros((1, 0)), np.zeros(1))
