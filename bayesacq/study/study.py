"""The loop of asking and telling.

`Study` checks each call, turns it into an event, and commits that to its `State` and its journal.
`Fits` fits the model to a state, and `Buyer` chooses what to ask for.
"""

import os
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import copy
from functools import partial
from html import escape
from typing import Any

import numpy as np
import pandas as pd

from bayesacq.arguments import check_count, check_type, read_amount
from bayesacq.beliefs.belief import Belief
from bayesacq.criteria.criterion import Criterion
from bayesacq.criteria.risk import RiskReduction
from bayesacq.crowds.crowd import Crowd
from bayesacq.data.purchases import Purchase, check_purchase
from bayesacq.data.table import Cell, Table
from bayesacq.features.gaussian_mixture.mixture import Mixture
from bayesacq.inference.laplace import Laplace
from bayesacq.inference.posterior import Inference
from bayesacq.models.model import Model
from bayesacq.planning.policy.policy import Policy
from bayesacq.study import charges, intake, records, variants
from bayesacq.study.buyer import Buyer
from bayesacq.study.decisions import decision_frame
from bayesacq.study.fits import Fits
from bayesacq.study.history import history_frame, promised_and_removed
from bayesacq.study.journal import Journal, interrupts_deferred
from bayesacq.study.ledger import apply_events
from bayesacq.study.parts import Parts
from bayesacq.study.state import State
from bayesacq.study.unused import (
    announce,
    unused_case_prices,
    unused_prices,
    unused_settings,
    withheld,
)

FIT_LAYOUT = 10  # raised when a fit pickled earlier would no longer be read right
# The attributes in which earlier releases pickled their fit and ranking.
_FORMER_CACHES = ("_learner", "_fitter", "_fit", "_for_sale", "_ranking")


class Study:
    """Says what to buy next and when to stop, and keeps what was bought.

    Parameters
    ----------
    table : Table
    classifier : Model, or a function that builds a `pm.Model`, optional
        By default an `Average` that suits the table, of which `MarginalLogistic` is the first.
    criterion : Criterion
        RiskReduction, Precision, Refit, PredictiveInformation, InformationGain, Uncertainty or
        Random.
    mixture : Mixture
    inference : Laplace, ADVI, NUTS or MAP
    kinds : sequence of {"label", "view", "cell", "row", "deployment"}
        The kinds of purchase to consider.
    budget : float, optional
    path : path, optional
        A new journal, which records every change before the call returns.
    random_seed : int or Generator, optional
    audit : float, optional
        This share of the labels is drawn at random among the targets, and kept from the model, so
        that `evaluate` can judge it. `variant(audit=None)` learns from them too.
    crowd : Crowd
        The priors of the annotators whose errors are learned.

    Warns
    -----
    UserWarning
        For each setting that can have no effect beside the others, such as a price that none of
        the `kinds` uses.

    Examples
    --------
    >>> purchase = study.ask()
    >>> study.tell(purchase, truth.loc[list(purchase.rows), list(purchase.columns)])
    >>> study.spent == purchase.price
    True
    """

    _is_resumed = False  # `load` itself checks the parts, and only warns

    def __init__(
        self,
        table: Table,
        classifier: Model | Callable[..., Any] | None = None,
        criterion: Criterion = RiskReduction(),
        *,
        mixture: Mixture = Mixture(),
        inference: Inference = Laplace(),
        kinds: Sequence[str] = ("label", "view"),
        budget: float | None = None,
        path: str | os.PathLike[str] | None = None,
        random_seed: int | np.random.Generator | None = None,
        audit: float | None = None,
        crowd: Crowd = Crowd(),
    ) -> None:
        self._parts = Parts.read(
            table, classifier, criterion, mixture, inference, kinds, random_seed, audit, crowd
        )
        targets = np.flatnonzero(table.is_target)
        state = State(table, table, _read_budget(budget), first_targets=targets)
        self._start_from(Fits(self._parts, state))
        self._fit_layout = FIT_LAYOUT
        self._stop_reason: str | None = None
        if not self._is_resumed:
            self._fits.check(self._parts.due(table))
            announce(self._unused_settings())
        self._journal = None if path is None else Journal(path)
        if self._journal:
            self._journal.create(records.start_record(table, self.budget, self._parts))

    @classmethod
    def load(cls, path: str | os.PathLike[str], **parts: Any) -> "Study":
        """Resume a journal.

        Code is not stored, so a part that holds a function of your own is passed again, as in
        `Study.load(path, classifier=my_model)`. A class of your own, such as a criterion or an
        `outcome`, is rebuilt if it is defined by now. Any other part may be replaced the same way,
        for this object only: the journal keeps the original.

        A model or criterion that cannot work with the table gets a warning here, and is refused
        when it is first used. So what the journal holds can always be read, and added to.
        """
        journal = Journal(path)
        study = super().__new__(cls)
        study._is_resumed = True
        with journal.reading() as lines:
            cls.__init__(study, **records.read_start(next(lines), parts))
            state = apply_events(study.state, map(records.read_event, lines))
        study._start_from(Fits(study.parts, state))
        study._journal = journal
        for name in sorted(study.parts.due(state.table)):
            try:
                study._fits.check({name})
            except ValueError as error:
                warnings.warn(
                    f"This study's {name} cannot be used as it is: {error} The study is open, and "
                    f"nothing is lost. To replace the part, use Study.load(path, {name}=...).",
                    stacklevel=2,
                )
        if parts:  # the journal's own were announced when it was started
            announce(study._unused_settings())
        return study

    def variant(self, **parts: Any) -> "Study":
        """A copy of the study as it stands, with these parts swapped, and no journal.

        For example `study.variant(inference=NUTS()).rank()`. Nothing is pending in it but what is
        already paid for. A new `criterion`, `kinds`, `audit` or `budget` alone needs no new fit.

        `priors` keeps the models and swaps priors by name. One such as "ridge" or "amplitude" goes
        to every member that has that argument. A feature's name is for its effect, as in
        `MarginalLogistic(priors=)`, and goes to such members alone. An annotator's name is for
        its `error`, which None leaves to the `crowd`.

        Examples
        --------
        >>> sceptic = study.variant(priors={"ridge": lambda name: pm.LogNormal(name, 3, 1)})
        """
        budget, priors = parts.pop("budget", self.budget), parts.pop("priors", None)
        arguments, state = variants.swapped(self._parts, self._state, parts, priors)
        with withheld():
            other = Study(state.whole_table, budget=budget, **arguments)
        state = variants.branched(state, other.budget, keeps_audit=bool(other.parts.audit))
        fits = Fits(other.parts, state, self._fits.unchecked)
        if not priors and variants.keep_the_fit(parts, self._state, state):
            fits = self._fits.for_variant(other.parts, state)
        other._start_from(fits)
        announce(other._unused_settings(), known=self._unused_settings())
        return other

    @property
    def parts(self) -> Parts:
        """The `classifier`, `criterion`, `mixture`, `inference` and the other arguments."""
        return self._parts

    @property
    def state(self) -> State:
        """A frozen record of where the study stands, such as the `money` that is still free."""
        return self._state

    @property
    def table(self) -> Table:
        """The table with everything told so far."""
        return self._state.whole_table

    @property
    def criterion(self) -> Criterion:
        return self._parts.criterion

    @property
    def budget(self) -> float | None:
        return self._state.budget

    @property
    def spent(self) -> float:
        return self._state.spent

    @property
    def pending(self) -> list[Purchase]:
        """Purchases that were asked for and are not yet told or declined."""
        return [pick.purchase for pick in self._state.pending]

    @property
    def stop_reason(self) -> str | None:
        """Why the last `ask` found nothing to buy, in plain words."""
        return self._stop_reason

    @property
    def history(self) -> pd.DataFrame:
        """A row per purchase: the `price` paid, the `gain` promised, and the risk before it.

        A study that draws waves or an audit also has the `chance` of each purchase in its own wave.
        Each label of an audit is a wave of one.
        """
        return history_frame(self._state.steps, self._parts)

    @property
    def promises(self) -> pd.DataFrame:
        """By step, the gain `promised` and the stated risk that it `removed`.

        A batch shares its fall in risk evenly. Steps are left out where other news, such as a
        correction or new rows, moved the risk too.
        """
        return promised_and_removed(self.history, self._state.mixed_with_news, self.risk)

    @property
    def fit(self) -> Belief:
        """The posterior for the table as it stands, fitted on first use."""
        return self._fits.fit()

    @property
    def risk(self) -> float:
        """The expected loss over the targets; expected mistakes if the criterion has no loss.

        The model is blind to an audit's labels, so their rows count as unlabelled.
        """
        return self._fits.risk()

    def rank(self) -> pd.DataFrame:
        """Everything for sale, best first: what is planned, and then by gain per price.

        `gain` is what a purchase would save if it were the last. Under a criterion that plans,
        `worth` is what a label, or a view of a labelled row, would save once the budget has bought
        the targets' views too; for a target's label, beyond buying it later. `why` says what puts a
        purchase before or behind the others. In the order, a learned annotator's answer also
        counts for what it shows about that annotator.
        """
        return self._buyer.ranked()

    def ask(self) -> Purchase | None:
        """The best affordable purchase, or None with `stop_reason` set.

        Until it is told or declined, asking again gives the same one.
        """
        return next(iter(self.ask_batch(1)), None)

    def ask_batch(self, n: int) -> list[Purchase]:
        """Up to `n` purchases: those still pending, then new ones, each chosen given the others.

        Under `Precision`, the new ones are a wave, drawn at random.
        """
        check_count("n", n, 1)
        while (count := n - len(self._state.pending)) > 0:
            if not (events := self._buyer.order(count)):
                self._stop_reason = self._buyer.stop_reason()
                break
            self._commit(**events[0] if len(events) == 1 else {"event": "enter", "events": events})
            # A pick that the audit holds already is released, not bought, so ask for another.
            if not any(event["event"] == "release" for event in events):
                break
        return self.pending[:n]

    def tell(self, purchase: Purchase, values: Any, *, paid: float | None = None) -> None:
        """Record what a purchase showed. Telling the same again changes nothing.

        Parameters
        ----------
        purchase : Purchase
            From `ask`, `ask_batch` or `rank`.
        values : a label, a mapping or Series by column, or a DataFrame by row
            If some are missing, the price is charged now and the rest stays pending, free. A
            censored label comes with its status column, or as text such as ">4500".
        paid : float, optional
            The whole price really paid, if not the quoted one. It is recorded even past the
            budget.
        """
        check_purchase(self.table, purchase)
        paid = None if paid is None else read_amount(paid, "`paid`")
        cells = intake.purchased_cells(self.table, purchase, values, purchase in self.pending)
        if cells or paid not in (None, self._state.paid_for(purchase)):
            due = charges.amount_due(self._state, purchase, paid)
            self._commit(event="tell", pick=self._buyer.pick_of(purchase), cells=cells, paid=due)

    def enter(self, values: Mapping[Cell, Any], declined: Iterable[Cell] = ()) -> list[Purchase]:
        """Record many values, by (row, column), and decline pending cells: all, or none.

        A value is charged to the purchase that asked for it, also a withdrawn one. Any other is
        free. Returns the purchases that got new values.
        """
        events = charges.entries(self._state, intake.new_cells(self.table, values), declined)
        if events:
            self._commit(event="enter", events=events)
        return [event["pick"].purchase for event in events if event["event"] == "tell"]

    def decline(self, purchase: Purchase) -> None:
        """Record that a purchase cannot be had. Its gaps go off sale, and nothing is paid."""
        check_purchase(self.table, purchase)
        if self._state.open_cells(purchase):
            self._commit(event="decline", purchase=purchase)

    def record(self, row: Any, values: Mapping[Any, Any]) -> None:
        """Fill gaps of one row with values that arrived unasked. Nothing is paid."""
        if cells := intake.new_cells(self.table, intake.row_cells(row, values)):
            self._commit(event="record", cells=cells)

    def correct(self, row: Any, values: Mapping[Any, Any]) -> None:
        """Replace wrong values of one row. None makes a cell a gap again."""
        new, differing = intake.sort_cells(self.table, intake.row_cells(row, values))
        if new or differing:
            self._commit(event="correct", cells=new | differing)

    def add_rows(self, df: pd.DataFrame, *, targets: Iterable[Any] | None = None) -> None:
        """Add rows. Unlabelled ones become targets, unless the table or this call lists them."""
        df, after = intake.check_rows(self.table, df)
        if "classifier" not in self._fits.unchecked:
            self._parts.as_classifier.check_added(after)
        self._commit(event="add_rows", rows=df, targets=None if targets is None else list(targets))

    def close(self, rows: Any) -> None:
        """These rows, or this one, are decided: they are no longer targets, and never again.

        What is pending for their sake and not yet paid for is withdrawn, as is a deployment that
        would charge for them. Their values still train the model, and with a `population` they
        still stand for future rows.
        """
        named = intake.named_rows(self.table, rows)
        if new := [row for row in named if row not in self._state.closed]:
            stale = charges.overpriced_deployments(self._state, new)
            self._commit(event="close", rows=new, **({"withdrawn": stale} if stale else {}))

    def set_prices(
        self, prices: Mapping[Any, Any], setup_prices: Mapping[Any, float] | None = None
    ) -> None:
        """Change these prices; None takes an item off sale. Pending purchases keep their quote."""
        known = list(unused_prices(self.table, self._parts.kinds))
        self._commit(event="set_prices", prices=dict(prices), setup_prices=dict(setup_prices or {}))
        announce(unused_prices(self.table, self._parts.kinds), known)

    def set_budget(self, budget: float | None) -> None:
        """Change the whole budget. Pending purchases that no longer fit are withdrawn."""
        self._commit(event="set_budget", budget=_read_budget(budget))

    def predict(
        self, df: pd.DataFrame | None = None, *, above: float | None = None
    ) -> pd.DataFrame:
        """The label's distribution from the features, for the table's rows or new ones.

        Gaps are allowed. The columns are the classes' probabilities; for a number its `mean`,
        `sd`, and the 90% interval from `low` to `high`. With `above`, a column of that name has the
        chance that the number exceeds it.
        """
        fit = self._fits.fit(checking={"classifier"})
        cases = fit.cases(np.arange(len(self.table.ids))) if df is None else fit.read(df)
        return fit.prediction(cases, above)

    def decide(self, df: pd.DataFrame | None = None) -> pd.DataFrame:
        """By row, the `decision` with the least expected loss, and that loss as `risk`.

        For the table's rows it heeds what was told of their labels. New rows are decided from
        their features. `row_weights` apply by id.

        Examples
        --------
        >>> study.decide().loc[study.table.targets, "decision"].isin(["ill", "well"]).all()
        np.True_
        """
        return decision_frame(self.fit, self.criterion, self._state, df)

    def policy(
        self,
        budget: float | None = None,
        *,
        prices: Mapping[Any, Any] | None = None,
        look_ahead: bool = True,
    ) -> Policy:
        """A frozen rule for new cases, by this study's posterior, criterion and prices.

        Parameters
        ----------
        budget : float, optional
            The most to spend on each case. The study's own budget plays no part.
        prices : mapping, optional
            Prices for cases, where they differ from the table's. None takes an item off sale.
        look_ahead : bool
            Whether a test is valued with those that it may lead to. Without, advice is quicker.

        Examples
        --------
        >>> study.policy(budget=10).advise({"age": 60})["item"].tolist()
        ['blood']
        """
        check_type("prices", prices, Mapping, "a mapping by name")
        table, budget = self.table.with_prices(prices or {}), _read_budget(budget)
        announce(unused_case_prices(table, self._parts.kinds, prices or {}))
        anew = partial(_policy_for, self._parts, budget, look_ahead)
        return Policy.of(
            self.fit, self.criterion, table, self._parts.kinds, budget, look_ahead, anew
        )

    def __repr__(self) -> str:
        limit = "" if self.budget is None else f" of {self.budget:,.6g}"
        return (
            f"Study by {type(self.criterion).__name__}: {len(self._state.steps)} purchases, "
            f"{self.spent:,.6g}{limit} spent, {len(self.pending)} pending. {self.stop_reason or ''}"
        ).strip() + self._weights_text()

    def _weights_text(self) -> str:
        """The weights of an average's members, if it is fitted already: printing never fits."""
        if (model := self._parts.as_classifier).first_member is model:
            return ""
        if self._fits.latest is None:
            return "\nIt averages several models, whose weights `fit` shows."
        return f"\n{self._fits.latest!r}"

    def _repr_html_(self) -> str:
        latest = self.history.drop(columns="purchase").tail(5)
        steps = latest.to_html(float_format="{:,.4g}".format) if len(latest) else ""
        return f"<p><b>{escape(repr(self))}</b></p>{self.table._repr_html_()}{steps}"

    def __setstate__(self, stored: dict[str, Any]) -> None:
        """A pickle of an earlier release keeps all that was told, and is fitted again."""
        vars(self).update({k: v for k, v in stored.items() if k not in _FORMER_CACHES})
        if stored.get("_fit_layout") != FIT_LAYOUT:
            self._fit_layout = FIT_LAYOUT
            self._start_from(Fits(self._parts, self._state))

    def _start_from(self, fits: Fits) -> None:
        self._state: State = fits.state
        self._fits, self._buyer = fits, Buyer(fits)

    def _unused_settings(self) -> list[str]:
        return unused_settings(self.table, self._parts)

    def _commit(self, **event: Any) -> None:
        """Check, then write, then change. Study and journal both take the event, or neither."""
        state, journal = apply_events(self._state, [event]), copy(self._journal)
        fits = self._fits.after(state)
        after = vars(self) | {
            "_state": state,
            "_fits": fits,
            "_buyer": self._buyer.after(event, fits),
            "_journal": journal,
            "_stop_reason": None,
        }
        if journal is None:
            self.__dict__ = after  # one step, which no interrupt can split
            return
        record = records.event_record(event)
        with interrupts_deferred():
            try:
                journal.append(record)
                self.__dict__ = after
            except BaseException:
                if journal != self._journal and journal.is_on_disk():
                    self.__dict__ = after
                raise


def _policy_for(parts: Parts, budget: float | None, look_ahead: bool, table: Table) -> Policy:
    with withheld():
        return Study(table, **vars(parts)).policy(budget, look_ahead=look_ahead)


def _read_budget(budget: Any) -> float | None:
    return None if budget is None or budget == np.inf else read_amount(budget, "The budget")
