"""A frozen rule for new cases."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import cloudpickle
import numpy as np
import pandas as pd

from bayesacq.arguments import check_count
from bayesacq.beliefs.belief import Belief, Cases
from bayesacq.criteria.criterion import Criterion
from bayesacq.criteria.risk import RiskReduction
from bayesacq.data.folds import held_out
from bayesacq.data.new_rows import NewRows, known_labels
from bayesacq.data.table import Table
from bayesacq.losses.entropy import Entropy
from bayesacq.losses.loss import Loss
from bayesacq.losses.scoring import Scored
from bayesacq.parallel import serial_blas
from bayesacq.planning.policy.novelty import Novelty
from bayesacq.planning.policy.outlook import Outlook
from bayesacq.planning.policy.pathway import Pathway
from bayesacq.planning.policy.pointers import Pointers
from bayesacq.planning.policy.price_list import PriceList, named_columns, unavailable_by_case
from bayesacq.planning.policy.search import STOP, Search
from bayesacq.planning.policy.simplifying import Simplifier, imagined_results
from bayesacq.planning.policy.states import States
from bayesacq.planning.policy.weights import amounts_by_case, case_weights
from bayesacq.progress import progress

MANY_ITEMS = 16  # with more for sale, an average's dominant member searches alone
MOST_IMAGINED = 20_000  # results for one case; its shares are then good to half a percent

type CaseInput = pd.DataFrame | pd.Series | Mapping[Any, Any]


class _Weighted(NamedTuple):
    cases: Cases
    known: np.ndarray  # (case, column)
    weights: np.ndarray  # (case,)


@dataclass(frozen=True, eq=False, repr=False)
class Policy:
    """Says, for one case at a time, which test to obtain next, or to stop and decide.

    `Study.policy` makes it. It holds the posterior and the prices of that moment: nothing changes
    it, and it can be pickled. A case is a row of a DataFrame, a Series or a mapping, in your
    units. A feature that it lacks is a gap. A case's loss, and so its risk and the tests that pay,
    follow its weight: by default the criterion's `row_weights` for its id, or else 1.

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
    _criterion: Criterion = RiskReduction()  # the defaults serve older pickles
    _anew: Callable[[Table], "Policy"] | None = None  # the same study's policy, for another table

    @classmethod
    def of(
        cls,
        fit: Belief,
        criterion: Criterion,
        priced: Table,
        kinds: Collection[str],
        budget: float | None,
        look_ahead: bool,
        anew: Callable[[Table], "Policy"] | None = None,
    ) -> Self:
        """Freeze `fit` into a policy. `priced` is the fit's table, with the prices for cases."""
        if criterion.unit is None:
            raise ValueError(
                f"{type(criterion).__name__} does not say what a test is worth. Use "
                "`study.variant(criterion=ba.RiskReduction(loss)).policy()`, or "
                "PredictiveInformation."
            )
        prices = PriceList.of(priced, kinds, fit.rows.encoder.column_of)
        loss, in_money = criterion.decision_loss(fit.table), criterion.unit == "money"
        with serial_blas():
            searched = fit.for_cases()  # the study's own fit predicts and decides
            searched = _dominant_member(searched) if len(prices.items) > MANY_ITEMS else searched
            outlook = Outlook.of(searched, loss if in_money or loss.numeric else Entropy())
        threshold = None if in_money else criterion.threshold
        search = Search(outlook, threshold, Pointers(outlook, prices.gaps), look_ahead)
        return cls(budget, fit, loss, prices, search, Novelty.of(fit), criterion, anew)

    @property
    def items(self) -> tuple[Any, ...]:
        return self._prices.items

    def advise(
        self, cases: CaseInput, *, spent: Any = 0, unavailable: Any = None, weights: Any = None
    ) -> pd.DataFrame:
        """What to do next for each case. Nothing changes.

        Parameters
        ----------
        cases : DataFrame, or one case as a mapping or Series
        spent : float or Series
            What each case has used of the `budget`.
        unavailable : list or mapping, optional
            Views, panels or columns that cannot be had: for all cases, or by case id.
        weights : float, Series or str, optional
            The factor on each case's loss, or the column of the cases that holds it.

        Returns
        -------
        DataFrame
            By case: the `item` to obtain next, missing for "stop"; its `gain`, which counts the
            tests that it leads to, less their prices; its `price`, with any fee; and the
            `decision` that is best as things stand, with its expected loss, `risk`.
        """
        read = self._weigh(self._read(cases), weights)
        states = self._states(read, read.known, spent, unavailable)
        with serial_blas():
            choice = self._search.choose(states)
            mean = self._fit.mean_statistics(self._loss, read.cases)
        items = _object_array([None if at == STOP else self.items[at] for at in choice.item])
        advice = {"item": items, "gain": choice.gain, "price": choice.price}
        return pd.DataFrame(advice | self._decisions(mean, read.weights), read.cases.ids)

    def predict(self, cases: CaseInput, *, above: float | None = None) -> pd.DataFrame:
        """As `Study.predict`: class probabilities, or a number's mean, sd and interval."""
        return self._fit.prediction(self._encode(self._read(cases)), above)

    def replay(
        self,
        truth: CaseInput,
        known: Collection[Any] | None = None,
        *,
        unavailable: Any = None,
        weights: Any = None,
        cv: int | None = None,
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
        unavailable, weights : optional
            As for `advise`.
        cv : int, optional
            For cases that are rows of the history, by their ids. They are split into so many
            folds, and each follows a policy that was learned without its labels.
        progressbar : bool

        Returns
        -------
        DataFrame
            By case: the items `bought`, in order; what was `spent`; the final `decision` and its
            stated `risk`; its `loss`, where `truth` has the label; and the `prediction`, which is
            the chance of the last class, or the mean. With censored labels, each `loss` is weighted
            so that their mean is right.
        """
        new, fit = self._read(truth), self._fit
        if cv is not None:
            return self._replay_by_folds(new, known, unavailable, weights, cv, progressbar)
        df, read = new.frame, self._weigh(new, weights)
        given, labels = read.known & self._known_columns(known), known_labels(fit.table, df)
        start = self._states(read, given, 0, unavailable, lacking=~read.known)
        with serial_blas(), progress("Replaying", len(df), progressbar) as update:
            paths = self._search.follow(start, read.cases.x, update)
        bought, final = [tuple(self.items[at] for at in path) for path in paths.bought], paths.end
        mean = fit.mean_statistics(self._loss, final)
        told = np.flatnonzero(~np.isnan(labels.values))
        loss, scored = np.full(len(df), np.nan), Scored.of(labels, told, self._loss, fit.table)
        loss[told] = read.weights[told] * scored.losses(self._loss, mean[told], fit.table)
        prediction = mean[:, -1] if fit.table.classes else fit.summary(final)[:, 0]
        columns = {"bought": _object_array(bought), "spent": paths.spent}
        columns |= self._decisions(mean, read.weights)
        return pd.DataFrame(columns | {"loss": loss, "prediction": prediction}, df.index)

    def tree(
        self,
        case: CaseInput | None = None,
        *,
        known: Collection[Any] | None = None,
        unavailable: Any = None,
        weights: Any = None,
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
        weights : optional
            With a `case`: as for `advise`. Rows of the history have their `row_weights`.
        max_branches : int
            The most ends that the tree may have.
        n_cases : int
            How many cases to follow. Shares and spends are theirs. No more are followed than the
            history has rows, or for one `case` than 20,000.
        """
        check_count("max_branches", max_branches, 1)
        check_count("n_cases", n_cases, 1)
        if case is None:
            if weights is not None:
                raise ValueError("`weights` is for a `case`. The history has its `row_weights`.")
            read, copies = self._history(n_cases), 1
            given = read.known & self._known_columns(known)
        else:
            read, copies = self._weigh(self._read(case), weights), min(n_cases, MOST_IMAGINED)
            if len(read.cases) != 1 or known is not None:
                raise ValueError("`case` is one case, and what it holds is what is `known`.")
            given = read.known
        start, outlook = self._states(read, given, 0, unavailable), self._search.outlook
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

    def _replay_by_folds(
        self,
        new: NewRows,
        known: Collection[Any] | None,
        unavailable: Any,
        weights: Any,
        count: int,
        progressbar: bool,
    ) -> pd.DataFrame:
        """`replay(cv=count)`. Arguments by case are read once, and each fold gets its own part."""
        df = new.frame
        factors = pd.Series(case_weights(self._criterion, new, weights), df.index)
        barred = unavailable_by_case(unavailable, df.index)
        return pd.concat(
            policy.replay(
                df.loc[ids],
                known,
                unavailable={case: barred[case] for case in ids},
                weights=factors[ids] if self._criterion.unit == "money" else None,
                progressbar=progressbar,
            )
            for ids, policy in self._folds(df.index, count)
        ).loc[df.index]

    def _folds(self, ids: pd.Index, count: int) -> Iterator[tuple[pd.Index, "Policy"]]:
        """Each fold's ids, with a policy that was learned without their labels."""
        if self._anew is None:
            raise ValueError("This policy is too old for `cv`. Make it again from its study.")
        seen = ids[ids.isin(self._prices.table.ids)]
        if ids.has_duplicates or seen.empty:
            raise ValueError(
                "`cv` is for rows of the policy's own history, each once and under its id. Other "
                "cases are new to the model already, so leave it out."
            )
        for fold, table in held_out(self._prices.table, seen, count):
            yield fold, self._anew(table)
        if len(seen) < len(ids):
            yield ids[~ids.isin(seen)], self

    def _read(self, cases: CaseInput) -> NewRows:
        return NewRows.read(self._fit.table, cases, self._fit.groups, partial=True)

    def _encode(self, new: NewRows) -> Cases:
        """Encode the cases, and warn of any that are unlike the history."""
        cases = self._fit.encode(new)
        self._novelty.warn(cases.ids, new.features, cases.x)
        return cases

    def _weigh(self, new: NewRows, weights: Any) -> _Weighted:
        return _Weighted(self._encode(new), new.known, case_weights(self._criterion, new, weights))

    def _history(self, count: int) -> _Weighted:
        """At most `count` random rows of the table, as cases."""
        table = self._fit.table
        rows = np.random.default_rng(0).permutation(len(table.ids))[:count]
        cases = Cases(self._fit.rows.x[rows], table.covariates.iloc[rows], np.arange(len(rows)))
        return _Weighted(
            cases, ~table.gaps(table.features)[rows], self._criterion.weights_of(cases.ids)
        )

    def _known_columns(self, known: Collection[Any] | None) -> np.ndarray:
        if known is None:
            return self._prices.given_columns
        return named_columns(self._prices.table, "known", known)

    def _states(
        self,
        read: _Weighted,
        given: np.ndarray,
        spent: Any,
        unavailable: Any,
        lacking: np.ndarray | None = None,
    ) -> States:
        """The search's starting states, in which cases show only `given` (case, column)."""
        cases = read.cases
        shown = replace(cases, x=np.where(given[:, self._prices.column_of], cases.x, np.nan))
        budget = np.inf if self.budget is None else self.budget
        money = (budget - amounts_by_case("`spent`", spent, cases.ids)).clip(0)
        return self._prices.states(shown, given, money, read.weights, unavailable, lacking)

    def _decisions(self, mean: np.ndarray, weights: np.ndarray) -> dict[str, Any]:
        loss = self._loss
        return {
            "decision": loss.describe(loss.decide(mean), self._fit.table),
            "risk": weights * loss.risk(mean),
        }


def _dominant_member(fit: Belief) -> Belief:
    """The member with over half the weight, or else `fit`. One searches several times faster."""
    weights = fit.model_weights
    return fit.weighted_members[weights.idxmax()] if weights.max() > 0.5 else fit


def _object_array(values: list[Any]) -> np.ndarray:
    """A 1-D array in which whole numbers stay whole beside None, and tuples stay tuples."""
    return np.fromiter(values, object, len(values))
