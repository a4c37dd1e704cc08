"""The posterior for one state of a study, and how much of it the next state can keep."""

from collections.abc import Collection
from copy import copy
from dataclasses import dataclass, replace

import numpy as np

from bayesacq.beliefs.belief import Belief
from bayesacq.models.model import Fitter
from bayesacq.progress import progress
from bayesacq.study.parts import CHECKED, Parts
from bayesacq.study.state import State


@dataclass(eq=False)
class Fits:
    """Fits the model to a state's table on first use, and caches the result.

    The parts are checked against the table on first use too, because a journal or a pickle of an
    earlier release may hold one that is refused today, and must open all the same.
    """

    parts: Parts
    state: State
    unchecked: frozenset[str] = CHECKED  # names of parts
    fitter: Fitter | None = None  # for `State.reference_table`
    taught: Belief | None = None  # the fit to the table as it was at version `State.taught`
    latest: Belief | None = None  # the fit to the table as it stands

    def after(self, state: State) -> "Fits":
        """The cache for a later state, with the fits that still hold there."""
        return replace(
            self,
            state=state,
            taught=self.taught if state.taught == self.state.taught else None,
            latest=self.latest if state.version == self.state.version else None,
        )

    def for_variant(self, parts: Parts, state: State) -> "Fits":
        """The same draws for a study under another criterion, without their cached risks."""
        taught, latest = copy(self.taught), copy(self.latest)  # see `own_fields`
        return Fits(parts, state, self.unchecked, self.fitter, taught, latest)

    def check(self, names: Collection[str]) -> None:
        """Raise a `ValueError` if one of these parts cannot work with the reference table."""
        if due := self.unchecked.intersection(names):
            self.parts.check(self.state.reference_table, due)
            self.unchecked -= due

    def fit(self, checking: Collection[str] = CHECKED) -> Belief:
        """The posterior for the table as it stands, once these parts have passed their check."""
        self.check(checking)
        if self.fitter is None or self.fitter.reference_table is not self.state.reference_table:
            self.fitter = self.parts.fitter(self.state.reference_table)
        if self.latest is None:
            with progress("Fitting"):
                self.latest = self._fit_with(self.fitter)
        return self.latest

    def risk(self) -> float:
        """The expected loss over the targets."""
        return self.parts.criterion.decision_risk(self.fit()).risk()

    def rng(self, purpose: str, version: int | None = None) -> np.random.Generator:
        return self.state.rng(self.parts.random_seed, purpose, version)

    def _fit_with(self, fitter: Fitter) -> Belief:
        """Cells of unlabelled rows teach most models nothing, so their draws stay as they are."""
        state = self.state
        if self.taught is None:
            self.taught = fitter.fit(state.table_at(state.taught), self.rng("fit", state.taught))
        if state.version == state.taught:
            return self.taught
        rows = fitter.reference_rows.updated(state.table)
        carried = self.taught.carried_to(state.table, rows)
        return carried or fitter.fit_rows(state.table, rows, self.rng("fit"))
