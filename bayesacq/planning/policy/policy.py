"""A frozen rule for new cases."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from difflib import get_close_matches
from typing import Any, NamedTuple, Self

import cloudpickle
import numpy as np
import pandas as pd

from bayesacq.arguments import check_count, check_type, read_amount
from bayesacq.beliefs.belief import Belief, Cases
from bayesacq.criteria.criterion import Criterion
from bayesacq.data.columns import Column, fold
from bayesacq.data.labels import read_labels
from bayesacq.data.table import Table
from bayesacq.losses.entropy import Entropy
from bayesacq.losses.loss import Loss
from bayesacq.parallel import serial_blas
from bayesacq.planning.policy.novelty import Novelty
from bayesacq.planning.policy.outlook import Outlook
from bayesacq.planning.policy.pathway import Pathway
from bayesacq.planning.policy.pointers import Pointers
from bayesacq.planning.policy.price_list import PriceList
from bayesacq.planning.policy.search import STOP, Search
from bayesacq.planning.policy.simplifying import Simplifier, imagined_results
from bayesacq.planning.policy.states import States
from bayesacq.progress import progress

MANY_ITEMS = 16

type CaseInput = pd.DataFrame | pd.Series | Mapping[Any, Any]


class _Read(NamedTuple):
    cases: Cases
    known: np.ndarray  # (case, column)
    columns: dict[Any, Column]


@dataclass(frozen=True, eq=False, repr=False)
class Policy:
    """Says, for one case at a time, which test to obtain next, or to stop and decide.

    `Study.policy` makes it. It holds the posterior and the prices of that moment: nothing changes
    it, and it can be pickled. A case is a row of a DataFrame, a Series or a mapping, in your
    units. A feature that it lacks is a gap.

    Attributes
    ----------
    budget : float or None
        The most to spend on each case.
    items : tuple
        What is for sale.

    Examples
    --------
    >>> policy = study.policy()
    >>> list(policy.advise({}).columns)
    ['item', 'gain', 'price', 'decision', 'risk']
    """

    budget: float | None
    _fit: Belief
    _loss: Loss  # of decisions
    _prices: PriceList
    _search: Search
    _novelty: Novelty

    @classmethod
    def of(
        cls,
        fit: Belief,
        criterion: Criterion,
        priced: Table,
        kinds: Collection[str],
        budget: float | None,
        look_ahead: bool,
    ) -> Self:
        """`priced` is the fit's table, with the prices for cases."""
        if criterion.unit is None:
            raise ValueError(
                f"{type(criterion).__name__} does not say what a test is worth. Use "
                "`study.variant(criterion=ba.RiskReduction(loss)).policy()`, or "
                "PredictiveInformation."
            )
        prices, fit = PriceList.of(priced, kinds, fit.rows.encoder.column_of), fit.for_cases()
        loss, in_money = criterion.decision_loss(fit.table), criterion.unit == "money"
        with serial_blas():
            searched = _leader(fit) if len(prices.items) > MANY_ITEMS else fit
            outlook = Outlook.of(searched, loss if in_money or loss.numeric else Entropy())
        threshold = None if in_money else criterion.threshold
        search = Search(outlook, threshold, Pointers(outlook, prices.gaps), look_ahead)
        return cls(budget, fit, loss, prices, search, Novelty.of(fit))

    @property
    def items(self) -> tuple[Any, ...]:
        return self._prices.items

    def advise(self, cases: CaseInput, *, spent: Any = 0, unavailable: Any = None) -> pd.DataFrame:
        """What to do next for each case. Nothing changes.

        Parameters
        ----------
        cases : DataFrame, or one case as a mapping or Series
        spent : float or Series
            What each case has used of the `budget`.
        unavailable : list or mapping, optional
            Views, panels or columns that cannot be had: for all cases, or by case id.

        Returns
        -------
        DataFrame
            By case: the `item` to obtain next, missing for "stop"; its `gain`, which counts the
            tests that it leads to, less their prices; its `price`, with any fee; and the
            `decision` that is best as things stand, with its expected loss, `risk`.
        """
        df = self._as_frame(cases)
        read = self._read(df)
        states = self._states(read.cases, read.known, spent, unavailable)
        self._novelty.warn(df.index, read.columns, read.cases.x)
        with serial_blas():
            choice = self._search.choose(states)
            mean = self._fit.mean_statistics(self._loss, read.cases)
        items = _objects([None if at == STOP else self.items[at] for at in choice.item])
        advice = {"item": items, "gain": choice.gain, "price": choice.price}
        return pd.DataFrame(advice | self._decisions(mean), df.index)

    def predict(self, cases: CaseInput) -> pd.DataFrame:
        """As `Study.predict`: class probabilities, or a number's mean, sd and interval."""
        df = self._as_frame(cases)
        read, fit = self._read(df), self._fit
        self._novelty.warn(df.index, read.columns, read.cases.x)
        columns = fit.rows.outcome.summary_columns(fit.table.label)
        return pd.DataFrame(fit.summary(read.cases), df.index, columns)

    def replay(
        self,
        truth: CaseInput,
        known: Collection[Any] | None = None,
        *,
        unavailable: Any = None,
        progressbar: bool = True,
    ) -> pd.DataFrame:
        """Follow the policy for cases whose results are known, until it stops.

        Parameters
        ----------
        truth : DataFrame
            The cases, with the results of their tests. What it lacks cannot be had.
        known : list, optional
            The views or columns that each case starts from, free. By default, those that are
            not for sale.
        unavailable : list or mapping, optional
            As for `advise`.
        progressbar : bool

        Returns
        -------
        DataFrame
            By case: the items `bought`, in order; what was `spent`; the final `decision` and its
            stated `risk`; its `loss`, where `truth` has the label; and the `prediction`, which is
            the chance of the last class, or the mean.
        """
        df, fit = self._as_frame(truth), self._fit
        read, labels = self._read(df), self._labels(df)
        given = read.known & self._known_columns(known)
        start = self._states(read.cases, given, 0, unavailable, lacking=~read.known)
        self._novelty.warn(df.index, read.columns, read.cases.x)
        with serial_blas(), progress("Replaying", len(df), progressbar) as update:
            paths = self._search.follow(start, read.cases.x, update)
        bought, final = [tuple(self.items[at] for at in path) for path in paths.bought], paths.end
        mean, told = fit.mean_statistics(self._loss, final), ~np.isnan(labels)
        loss = np.full(len(df), np.nan)
        loss[told] = self._loss.incurred(mean[told], labels[told], fit.table)
        prediction = mean[:, -1] if fit.table.classes else fit.summary(final)[:, 0]
        columns = {"bought": _objects(bought), "spent": paths.spent, **self._decisions(mean)}
        return pd.DataFrame(columns | {"loss": loss, "prediction": prediction}, df.index)

    def tree(
        self,
        case: CaseInput | None = None,
        *,
        known: Collection[Any] | None = None,
        unavailable: Any = None,
        max_branches: int = 16,
        n_cases: int = 500,
    ) -> Pathway:
        """The pathway as a few simple rules, to print or to `plot`.

        Parameters
        ----------
        case : mapping or Series, optional
            The pathway of this one case, over results that the model thinks it may have. By
            default, the pathway of all cases, over rows of the history.
        known : list, optional
            Without a `case`: what all start from, as for `replay`.
        unavailable : list, optional
            Views, panels or columns that cannot be had.
        max_branches : int
            The most ends that the tree may have.
        n_cases : int
            How many cases to follow. Shares and spends are theirs.
        """
        check_count("max_branches", max_branches, 1)
        check_count("n_cases", n_cases, 1)
        fit = self._fit
        if case is None:
            rows = np.random.default_rng(0).permutation(len(fit.table.ids))[:n_cases]
            read = self._read(fit.table.frame.iloc[rows])
            given = read.known & self._known_columns(known)
        elif len(df := self._as_frame(case)) != 1 or known is not None:
            raise ValueError("`case` is one case, and what it holds is what is `known`.")
        else:
            read = self._read(df)
            self._novelty.warn(df.index, read.columns, read.cases.x)
            given = read.known
        start, outlook = self._states(read.cases, given, 0, unavailable), self._search.outlook
        copies = 1 if case is None else n_cases
        wanted = (start.open & ~read.known & self._prices.gaps.any(0))[:, start.menu.column_of]
        with serial_blas(), progress("Following cases"):
            truth = imagined_results(outlook.belief, read.cases, wanted, copies)
            truth = outlook.on_levels(truth, wanted.repeat(copies, 0))
            simplifier = Simplifier(self._search, self._loss, self.items, truth)
            return simplifier.pathway(start[np.arange(len(start)).repeat(copies)], max_branches)

    def __repr__(self) -> str:
        limit = "" if self.budget is None else f", with a budget of {self.budget:,.6g} a case"
        label, rows = self._fit.table.label, self._fit.rows.labelled.sum()
        return f"Policy for {label!r} from {rows:,} labels: {len(self.items)} tests for sale{limit}"

    def __getstate__(self) -> bytes:
        return cloudpickle.dumps(vars(self))  # so that a user's model function travels too

    def __setstate__(self, stored: bytes) -> None:
        vars(self).update(cloudpickle.loads(stored))

    def _as_frame(self, cases: CaseInput) -> pd.DataFrame:
        if not isinstance(cases, pd.DataFrame):
            kinds = "a DataFrame, or one case as a mapping or a Series"
            check_type("cases", () if cases is None else cases, Mapping | pd.Series, kinds)
            name = getattr(cases, "name", None)
            cases = pd.DataFrame([dict(cases)], [0 if name is None else name])
        if cases.columns.has_duplicates:
            raise ValueError("The cases have a column twice.")
        table = self._fit.table
        strangers = set(cases.columns) - {*table.columns, *table.covariates}
        absent = {fold(name): name for name in table.features if name not in cases}
        # A misspelt result would be taken for a gap, and its test advised again.
        for name in sorted(strangers, key=str) if absent else ():
            near = get_close_matches(fold(name), absent, n=1, cutoff=0.8)
            if near or len(absent) == len(table.features):
                hint = f"Did you mean {absent[near[0]]!r}?" if near else "They hold no feature."
                raise ValueError(f"The cases have {name!r}, which is not in the history. {hint}")
        return cases

    def _read(self, df: pd.DataFrame) -> _Read:
        table = self._fit.table
        columns = table.read_features(df.reindex(columns=list(table.features)))
        known = ~np.isnan([column.values for column in columns.values()]).T
        x, covariates = self._fit.rows.encoder.encode(columns), table.read_covariates(df)
        cases = Cases(x, covariates, np.arange(len(df)))
        return _Read(cases, known, columns)

    def _labels(self, df: pd.DataFrame) -> np.ndarray:
        table = self._fit.table
        if table.label not in df:
            return np.full(len(df), np.nan)
        told = table.as_meant(table.label, df[table.label])
        return read_labels(table.label, told, table.classes, table.outcome, True).values

    def _money(self, df: pd.DataFrame, spent: Any) -> np.ndarray:
        if isinstance(spent, pd.Series | Mapping):
            by_case = pd.Series(spent)
            by_case = by_case if by_case.index.equals(df.index) else by_case.reindex(df.index)
            used = np.array([read_amount(amount, "`spent`, for each case,") for amount in by_case])
        else:
            used = np.full(len(df), read_amount(spent, "`spent`"))
        return ((np.inf if self.budget is None else self.budget) - used).clip(0)

    def _known_columns(self, known: Collection[Any] | None) -> np.ndarray:
        if known is None:
            return self._prices.given_columns
        return self._prices.columns_of("known", known)

    def _states(
        self,
        cases: Cases,
        given: np.ndarray,
        spent: Any,
        unavailable: Any,
        lacking: np.ndarray | None = None,
    ) -> States:
        """The cases with only their `given` columns (case, column)."""
        shown = replace(cases, x=np.where(given[:, self._prices.column_of], cases.x, np.nan))
        money = self._money(cases.covariates, spent)
        return self._prices.states(shown, given, money, unavailable, lacking)

    def _decisions(self, mean: np.ndarray) -> dict[str, Any]:
        loss = self._loss
        return {
            "decision": loss.describe(loss.decide(mean), self._fit.table),
            "risk": loss.risk(mean),
        }


def _leader(fit: Belief) -> Belief:
    """A member with most of the weight, which searches a long menu several times faster."""
    weights = fit.model_weights
    return fit.weighted_members[weights.idxmax()] if weights.max() > 0.5 else fit


def _objects(values: list[Any]) -> np.ndarray:
    """As they are: whole numbers stay whole beside None, and tuples stay tuples."""
    return np.fromiter(values, object, len(values))
