"""The loop of asking and telling."""

import os
import warnings
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property, partial
from html import escape
from typing import Any

import numpy as np
import pandas as pd

from bayesacq.arguments import check_count, check_type, read_amount
from bayesacq.beliefs.belief import Belief
from bayesacq.criteria.criterion import Criterion
from bayesacq.criteria.precision import Precision
from bayesacq.criteria.risk import RiskReduction
from bayesacq.crowds.crowd import Crowd
from bayesacq.data.candidates import Candidates
from bayesacq.data.purchases import Purchase, cells_of, check_purchase, row_name
from bayesacq.data.table import Cell, Table
from bayesacq.features.gaussian_mixture.mixture import Mixture
from bayesacq.inference.laplace import Laplace
from bayesacq.inference.posterior import Inference
from bayesacq.models.model import Fitter, Model
from bayesacq.planning.plan import Plan, that_teach
from bayesacq.planning.policy.policy import Policy
from bayesacq.planning.ranking import Ranking, rank, resolved
from bayesacq.planning.selection import Pick, Selection, shortage, stop_reason
from bayesacq.progress import progress
from bayesacq.study import answers, records
from bayesacq.study.audit import Audit
from bayesacq.study.charges import amount_due, entries, overpriced_deployments, requoted
from bayesacq.study.journal import Journal, interrupts_deferred
from bayesacq.study.ledger import Event, apply_events
from bayesacq.study.next_wave import NextWave
from bayesacq.study.parts import CHECKED, Parts
from bayesacq.study.promises import promised_and_removed
from bayesacq.study.state import State
from bayesacq.study.unused import (
    announce,
    unused_answers,
    unused_case_prices,
    unused_prices,
    unused_settings,
    withheld,
)

HISTORY = ["kind", "row", "item", "price", "spent", "gain", "mcse", "risk_before", "purchase"]
FIT_LAYOUT = 9  # raised when a fit pickled earlier would no longer be read right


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

    # A journal or a pickle of an earlier release may hold a part that is refused today.
    _unchecked: frozenset[str] = CHECKED
    _is_resumed = False
    _taught: Belief | None = None  # the fit to the table as it was at `State.taught`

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
        self._state = State(table, table, _read_budget(budget), first_targets=targets)
        self._fitter: Fitter | None = None
        self._fit: Belief | None = None
        self._fit_layout = FIT_LAYOUT
        self._stop_reason: str | None = None
        if not self._is_resumed:
            self._check(self._parts.due(table))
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
            study._state = apply_events(study._state, map(records.read_event, lines))
        study._journal = journal
        for name in sorted(study._parts.due(study.state.table)):
            try:
                study._check({name})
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
        already paid for.

        `priors` keeps the models and swaps priors by name. One such as "ridge" or "amplitude" goes
        to every member that has that argument. A feature's name is for its effect, as in
        `MarginalLogistic(priors=)`, and goes to such members alone. An annotator's name is for
        its `error`, which None leaves to the `crowd`.

        Examples
        --------
        >>> sceptic = study.variant(priors={"ridge": lambda name: pm.LogNormal(name, 3, 1)})
        """
        budget, priors = parts.pop("budget", self.budget), parts.pop("priors", None)
        parts = Parts.known(vars(self._parts) | parts)
        check_type("priors", priors, Mapping, "a mapping from a name to a prior")
        priors, state = dict(priors or {}), self._state
        if errors := {name: priors.pop(name) for name in self.table.annotators if name in priors}:
            tables = (table.with_errors(errors) for table in (state.table, state.reference_table))
            state = replace(state, table=next(tables), reference_table=next(tables))
        if priors:
            parts["classifier"] = Parts.read(self.table, **parts).classifier_under(
                priors, self.table
            )
        with withheld():
            other = Study(state.whole_table, budget=budget, **parts)
        owed = tuple(p for p in self._state.pending if self._state.owed & set(cells_of(p.purchase)))
        other._state = replace(state, budget=other.budget, pending=owed)
        if self._state.audited and not other.parts.audit:
            release = {"event": "release", "rows": [row for row, _ in self._state.audited]}
            other._state = apply_events(other._state, [release])
        other._unchecked = self._unchecked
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
        rows, spent = [], 0.0
        for step in self._state.steps:
            purchase, spent = step.pick.purchase, spent + step.paid
            what = purchase.kind, row_name(purchase), purchase.item
            rows.append(
                (*what, step.paid, spent, step.pick.gain, step.pick.mcse, step.pick.risk, purchase)
            )
        history = pd.DataFrame(rows, pd.RangeIndex(1, len(rows) + 1, name="step"), HISTORY)
        chances = np.array([step.pick.chance for step in self._state.steps])
        if self._parts.audit or isinstance(self.criterion, Precision) or (chances > 0).any():
            history.insert(len(HISTORY) - 1, "chance", chances)
        return history

    @property
    def promises(self) -> pd.DataFrame:
        """By step, the gain `promised` and the stated risk that it `removed`.

        A batch shares its fall in risk evenly. Steps are left out where other news, such as a
        correction or new rows, moved the risk too.
        """
        history = self.history
        chosen = history[history["chance"].isna()] if "chance" in history else history
        return promised_and_removed(chosen, self._state.mixed_with_news, self.risk)

    @property
    def fit(self) -> Belief:
        """The posterior for the table as it stands, fitted on first use."""
        self._check(CHECKED)
        return self._fitted()

    def _fitted(self) -> Belief:
        state, parts = self._state, self._parts
        if self._fitter is None or self._fitter.reference_table is not state.reference_table:
            self._fitter = parts.fitter(state.reference_table)
        if self._fit is None:
            with progress("Fitting"):
                self._fit = self._fit_with(self._fitter)
        return self._fit

    def _fit_with(self, fitter: Fitter) -> Belief:
        """Cells of unlabelled rows teach most models nothing, so their draws stay as they are."""
        state = self._state
        if self._taught is None:
            self._taught = fitter.fit(state.table_at(state.taught), self._rng("fit", state.taught))
        if state.version == state.taught:
            return self._taught
        rows = fitter.reference_rows.updated(state.table)
        carried = self._taught.carried_to(state.table, rows)
        return carried or fitter.fit_rows(state.table, rows, self._rng("fit"))

    @property
    def risk(self) -> float:
        """The expected loss over the targets; expected mistakes if the criterion has no loss.

        It is the model's, to which an audit's labels are gaps.
        """
        return self.criterion.decision_risk(self.fit).risk()

    def rank(self) -> pd.DataFrame:
        """Everything for sale, best first: what is planned, and then by gain per price.

        `gain` is what a purchase would save if it were the last. Under a criterion that plans,
        `worth` is what a label, or a view of a labelled row, would save once the budget has bought
        the targets' views too; for a target's label, beyond buying it later. `why` says what puts a
        purchase before or behind the others.
        """
        if self.criterion.plans:
            ranked = self._plan.to_frame(self._ranking, self.table, self._unspent.money)
        else:
            ranked = self._ranking.to_frame(self.table, self._ranking.order())
        if sealed := self._state.sealed:
            is_told = ranked["purchase"].map(lambda purchase: cells_of(purchase)[0] in sealed)
            return ranked[~is_told].reset_index(drop=True)
        return ranked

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
            if not any(event["event"] == "release" for event in self._ask_for(count)):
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
        cells = answers.purchased_cells(self.table, purchase, values, purchase in self.pending)
        if cells or paid not in (None, self._state.paid_for(purchase)):
            due = amount_due(self._state, purchase, paid)
            self._commit(event="tell", pick=self._as_pick(purchase), cells=cells, paid=due)

    def enter(self, values: Mapping[Cell, Any], declined: Iterable[Cell] = ()) -> list[Purchase]:
        """Record many values, by (row, column), and decline pending cells: all, or none.

        A value is charged to the purchase that asked for it, also a withdrawn one. Any other is
        free. Returns the purchases that got new values.
        """
        events = entries(self._state, answers.new_cells(self.table, values), declined)
        if events:
            self._commit(event="enter", events=events)
        return [event["pick"].purchase for event in events if event["event"] == "tell"]

    def decline(self, purchase: Purchase) -> None:
        """It cannot be had: its gaps are no longer for sale, and nothing is paid."""
        check_purchase(self.table, purchase)
        if self._state.open_cells(purchase):
            self._commit(event="decline", purchase=purchase)

    def record(self, row: Any, values: Mapping[Any, Any]) -> None:
        """Fill gaps of one row with values that arrived unasked. Nothing is paid."""
        if cells := answers.new_cells(self.table, answers.row_cells(row, values)):
            self._commit(event="record", cells=cells)

    def correct(self, row: Any, values: Mapping[Any, Any]) -> None:
        """Replace wrong values of one row. None makes a cell a gap again."""
        new, differing = answers.sort_cells(self.table, answers.row_cells(row, values))
        if new or differing:
            self._commit(event="correct", cells=new | differing)

    def add_rows(self, df: pd.DataFrame, *, targets: Iterable[Any] | None = None) -> None:
        """Add rows. Unlabelled ones become targets, unless the table or this call lists them."""
        df, after = answers.check_rows(self.table, df)
        if "classifier" not in self._unchecked:
            self._parts.as_classifier.check_added(after)
        self._commit(event="add_rows", rows=df, targets=None if targets is None else list(targets))

    def close(self, rows: Any) -> None:
        """These rows, or this one, are decided: they are no longer targets, and never again.

        What is pending for their sake and not yet paid for is withdrawn, as is a deployment that
        would charge for them. Their values still train the model, and with a `population` they
        still stand for future rows.
        """
        ids = self.table.ids
        is_one = not pd.api.types.is_list_like(rows) or (isinstance(rows, tuple) and rows in ids)
        named = ids[self.table.locate([rows] if is_one else rows)].unique().tolist()
        if new := [row for row in named if row not in self._state.closed]:
            stale = overpriced_deployments(self._state, new)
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
        self._check({"classifier"})
        fit = self._fitted()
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
        risk = self.criterion.decision_risk(self.fit)
        if df is None:
            ids, mean = self.table.ids, risk.row_statistics(np.arange(len(self.table.ids)))
            if len(audited := self.table.locate(row for row, _ in self._state.sealed)):
                told = self.fit.rows.outcome.evidence(self.table)[audited]
                labels = self.table.columns[self.table.label].values[audited]
                mean[audited] = (
                    self.fit.mean_statistics(risk.loss, self.fit.cases(audited), told)
                    if self.table.censoring
                    else risk.loss.certain(labels, self.table)
                )
        else:
            cases = self.fit.read(df)
            announce(unused_answers(self.table, df))
            mean, ids = self.fit.mean_statistics(risk.loss, cases), cases.ids
        decisions = risk.loss.describe(risk.loss.decide(mean), self.table)
        losses = self.criterion.weights_of(ids) * risk.loss.risk(mean)
        return pd.DataFrame({"decision": decisions, "risk": losses}, ids)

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
        """Printing never fits."""
        if (model := self._parts.as_classifier).first_member is model:
            return ""
        if self._fit is None:
            return "\nIt averages several models, whose weights `fit` shows."
        return f"\n{self._fit!r}"

    def _repr_html_(self) -> str:
        latest = self.history.drop(columns="purchase").tail(5)
        steps = latest.to_html(float_format="{:,.4g}".format) if len(latest) else ""
        return f"<p><b>{escape(repr(self))}</b></p>{self.table._repr_html_()}{steps}"

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_next_wave"}

    def __setstate__(self, stored: dict[str, Any]) -> None:
        """A pickle of an earlier release keeps all that was told, and is fitted again."""
        vars(self).update(stored)
        if stored.get("_fit_layout") != FIT_LAYOUT:
            self._fitter = self._fit = self._taught = None
            self._fit_layout = FIT_LAYOUT
            for name in ("_ranking", "_plan"):
                vars(self).pop(name, None)

    def _check(self, names: Collection[str]) -> None:
        """Against the table that the models take their units from."""
        if due := self._unchecked.intersection(names):
            self._parts.check(self._state.reference_table, due)
            self._unchecked -= due

    def _unused_settings(self) -> list[str]:
        return unused_settings(self.table, self._parts)

    def _commit(self, **event: Any) -> None:
        """Check, then write, then change. Study and journal both take the event, or neither."""
        state, journal = apply_events(self._state, [event]), copy(self._journal)
        after = vars(self) | {"_state": state, "_journal": journal, "_stop_reason": None}
        if state.version != self._state.version:
            after["_fit"] = None
        if state.taught != self._state.taught:
            after["_taught"] = None
        after.pop("_next_wave", None)
        if event["event"] != "ask":
            for name in ("_for_sale", "_ranking", "_plan"):
                after.pop(name, None)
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

    def _ask_for(self, count: int) -> list[Event]:
        """Records up to so many new purchases, or else why there are none."""
        state, (candidates, price) = self._state, self._for_sale
        least = price - candidates.fee if state.pending else price  # those may hold the fees
        self._stop_reason = shortage(least, state.money)
        if self._stop_reason is None and (events := self._order(min(count, len(price)))):
            self._commit(**events[0] if len(events) == 1 else {"event": "enter", "events": events})
            return events
        if state.pending:
            self._stop_reason = None
        elif self._stop_reason is None and self._next_wave:
            self._stop_reason = self._next_wave.reason_to_stop(state.money)
        elif self._stop_reason is None:
            self._stop_reason = stop_reason(self._ranking, self.fit, state.money)
        return []

    def _order(self, count: int) -> list[Event]:
        """What the criterion wants, less what gives way to the audit's share."""
        state, wave, rng = self._state, self._next_wave, self._rng(f"wave {len(self._state.waves)}")
        order: dict[str, Any] = {"event": "ask", "picks": []}
        order |= wave.drawn(count, state.money, rng) if wave else {"picks": self._select(count)}
        if not (self._parts.audit or state.audited):
            return [] if not order["picks"] else requoted(state, [order]) if wave else [order]
        audit = Audit(state, self._parts, *self._for_sale)
        kept, drawn = audit.share_of(order["picks"], count)
        if wave and kept < len(order["picks"]):  # a part of a wave would not have its chances
            money = state.money - sum(pick.purchase.price for pick in drawn)
            order = {"event": "ask", "picks": []} | wave.drawn(kept, money, rng)
        elif not wave:
            order["picks"] = order["picks"][:kept]
        return requoted(state, audit.events(order, drawn))

    def _as_pick(self, purchase: Purchase) -> Pick:
        """With what `ask` promised, or else `rank`, if that is current: telling never fits."""
        for pick in self._state.pending:
            if pick.purchase == purchase:
                return pick
        ranking = vars(self).get("_ranking")
        if ranking is None or (at := ranking.find(self.table, purchase)) is None:
            return Pick(purchase)
        return Pick(purchase, float(ranking.gain[at]), float(ranking.mcse[at]), self.risk)

    def _rng(self, purpose: str, version: int | None = None) -> np.random.Generator:
        version = self._state.version if version is None else version
        return np.random.default_rng([self._parts.random_seed, version, *purpose.encode()])

    @cached_property
    def _for_sale(self) -> tuple[Candidates, np.ndarray]:
        return self._state.for_sale(self._parts.kinds, blind=True)

    @cached_property
    def _next_wave(self) -> NextWave | None:
        if not isinstance(self.criterion, Precision):
            return None
        self._check(self._parts.due(self._state.table))
        rng = self._rng("predict")
        return NextWave(self.criterion, self._state, *self._for_sale, self._fitted, rng)

    @cached_property
    def _ranking(self) -> Ranking:
        candidates, price = self._for_sale
        if not len(price):
            return Ranking(self.criterion, candidates, price, price, price)
        money = self._unspent.money
        with progress("Ranking"):
            # A plan starts with one of these, and seldom once the model has stopped learning.
            is_learning = self.criterion.plans and self._state.version == self._state.taught
            also, rng = that_teach(self.fit, candidates) & is_learning, self._rng("rank")
            ranking = rank(self.criterion, self.fit, candidates, price, money, rng, also)
            return resolved(ranking, self.fit, money, self._rng("resolve"))

    @cached_property
    def _plan(self) -> Plan:
        if not len(self._ranking.price):
            return Plan.empty(0)
        return self._unspent.plan(self._ranking, self.fit, self._parts.random_seed)

    @property
    def _unspent(self) -> State:
        """As if nothing were pending, so that an `ask` leaves the ranking as it is."""
        return replace(self._state, pending=())

    def _select(self, count: int) -> list[Pick]:
        state = self._state.unaudited
        pending = [pick.purchase for pick in state.pending]
        paid = [(s.pick.purchase, s.paid) for s in state.steps] + [(p, p.price) for p in pending]
        lead = sum(price if p.kind == "label" else -price for p, price in paid)
        selection = Selection(self._ranking, self.fit, state.money, lead, self._rng("select"))
        seed = self._parts.random_seed
        plan = state.plan(self._ranking, self.fit, seed) if state.pending else self._plan
        picks = selection.run(count, pending, plan)
        return [replace(pick, risk=self.risk) for pick in picks]


def _policy_for(parts: Parts, budget: float | None, look_ahead: bool, table: Table) -> Policy:
    with withheld():
        return Study(table, **vars(parts)).policy(budget, look_ahead=look_ahead)


def _read_budget(budget: Any) -> float | None:
    return None if budget is None or budget == np.inf else read_amount(budget, "The budget")
