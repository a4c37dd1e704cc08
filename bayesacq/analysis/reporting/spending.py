"""The money so far: what is on order, what was bought, and what came of it."""

import warnings
from collections import defaultdict
from collections.abc import Iterator
from functools import partial

import numpy as np

from bayesacq.analysis.reporting.advice import ERRORS, Deal
from bayesacq.analysis.reporting.markup import Html, element, note, paragraph, table
from bayesacq.analysis.reporting.stakes import Stakes
from bayesacq.analysis.reporting.wording import Wording, counted
from bayesacq.data.numerals import remainder
from bayesacq.data.purchases import cells_of
from bayesacq.study.state import State, Step
from bayesacq.study.study import Study

MOST_SINGLES = 40  # about a printed page
SAME_RISK = 0.1  # relative: more than two seeds differ by


def budget_left(state: State, planned: float = 0) -> float:
    """The budget less what is spent, on order and `planned`."""
    assert state.budget is not None
    return remainder(state.budget - state.spent - reserved(state) - planned, state.budget)


def budget_lacking(state: State, price: float) -> float:
    """What the budget must rise by for this further price, after any overspending."""
    assert state.budget is not None
    return remainder(state.spent + reserved(state) + price - state.budget, state.budget or price)


def budget_standing(state: State, words: Wording) -> str:
    exact, aside = words.money.exact, reserved(state)
    used = f"So far {exact(state.spent)} is spent" if state.spent else "Nothing is spent yet"
    used += f", and {exact(aside)} is set aside for what is on order" * bool(aside)
    if state.budget is None:
        return f"No limit is set on the budget. {used}."
    if over := budget_lacking(state, 0):
        used += f", which is {exact(over)} over it"
    elif state.spent or aside:
        used += f", which leaves {exact(left) if (left := budget_left(state)) else 'nothing'}"
    return f"The budget is {exact(state.budget)}. {used}."


def reserved(state: State) -> float:
    """The price of what is on order."""
    return sum(state.prices([pick.purchase for pick in state.pending]))


def on_order(state: State, words: Wording) -> Iterator[Html]:
    if not state.pending:
        return
    purchases = [pick.purchase for pick in state.pending]
    rows = [
        (
            words.good(p.kind, p.item),
            words.rows(p),
            "paid for" if state.owed.intersection(cells_of(p)) else words.price(price),
        )
        for p, price in zip(purchases[:MOST_SINGLES], state.prices(purchases))
    ]
    yield element("h2", "What is on order")
    yield paragraph(
        f"Results are awaited for {counted(len(purchases), 'purchase')}.",
        f"These are the first {MOST_SINGLES}." * (len(purchases) > MOST_SINGLES),
    )
    yield table(["What", "For", "Price"], rows, (2,))


def bought(study: Study, stakes: Stakes, words: Wording) -> Iterator[Html]:
    if not (steps := list(study.state.steps)):
        return
    before, recorded = _risk_without_purchases(study), steps[0].pick.risk
    has_news = any(study.state.mixed_with_news)
    # Promises that were made under another loss or criterion are not in this money.
    is_comparable = not abs(recorded - before) > SAME_RISK * abs(before)
    # A deployment does not say which of its cells were known already, so too many were taken out.
    has_deployed = any(step.pick.purchase.kind == "deployment" for step in steps)
    if has_deployed and is_comparable and np.isfinite(recorded) and not has_news:
        before = recorded

    def promised(steps: list[Step]) -> str:
        deals = [Deal.single(step.pick) for step in steps if np.isfinite(step.pick.gain)]
        if not deals or not (is_comparable or has_news):
            return ""
        error = float(np.linalg.norm([deal.error for deal in deals]))
        return words.money.about(sum(deal.gain for deal in deals), error)

    def paid(steps: list[Step]) -> str:
        return words.money.exact(sum(step.paid for step in steps))

    yield element("h2", "What was bought")
    yield paragraph(
        f"The study has made {counted(len(steps), 'purchase')}, for {paid(steps)}.",
        f"The saving promised at the time was about {total}." if (total := promised(steps)) else "",
        _change(before, stakes, words),
    )
    by_good = defaultdict(list)
    for step in steps:
        by_good[step.pick.purchase.kind, step.pick.purchase.item].append(step)
    rows = [(words.good(*good), f"{len(s):,}", paid(s), promised(s)) for good, s in by_good.items()]
    if len(steps) > 1:
        yield table(["What", "How many", "Paid", "Saving promised"], rows, (1, 2, 3))
    yield note(
        "A promise is an average: single results bring more or less, and can even show that a "
        "decision is less safe than it seemed.",
        "Purchases that were made without advice carry no promise."
        * any(np.isnan(step.pick.gain) for step in steps),
        "Those that pay only together are each promised less than their price."
        * (bool(total) and any(s.pick.gain < s.pick.purchase.price for s in steps)),
    )
    if len(steps) > 1:
        is_cut = len(steps) > MOST_SINGLES
        yield element("h3", f"The latest {MOST_SINGLES} purchases" if is_cut else "Each purchase")
    singles = [
        (words.good(p.kind, p.item), words.rows(p), paid([step]), promised([step]))
        for step in steps[-MOST_SINGLES:]
        for p in [step.pick.purchase]
    ]
    yield table(["What", "For", "Paid", "Saving promised"], singles, (2, 3))


def _risk_without_purchases(study: Study) -> float:
    """The risk with all bought cells blanked, so that it differs from today's by them alone."""
    cells = [cell for step in study.state.steps for cell in cells_of(step.pick.purchase)]
    try:
        with warnings.catch_warnings(action="ignore"):  # the user has had them from the study
            return Study(study.table.with_cells(dict.fromkeys(cells)), **vars(study.parts)).risk
    except ValueError:  # today's loss or model needs what was bought
        return study.state.steps[0].pick.risk


def _change(before: float, stakes: Stakes, words: Wording) -> str:
    """How the risk has changed since it was `before`, in words."""
    stand = partial(stakes.loss_in_words, money=words.money)
    if not (stakes.open_decisions or stakes.settled_decisions or stakes.has_future_rows):
        return "All the decisions have since been made."
    if np.isnan(before):
        return f"The decisions now stand to {stand(stakes.risk)}."
    error = np.hypot(stakes.error_of(before), stakes.error)
    if abs(stakes.risk - before) <= ERRORS * error:
        return (
            f"The decisions now stand to {stand(stakes.risk)}. Beside that, the change that those "
            "results made is too small to measure."
        )
    change = stakes.rounded(stakes.risk) - stakes.rounded(before)  # so that the reader's sum agrees
    return (
        f"Before those results, the decisions stood to {stand(before)}. Now they stand to "
        f"{stand(stakes.risk)}, which is about {words.money.about(abs(change), error)} "
        f"{'worse' if change > 0 else 'better'}. That change depends on what the results happened "
        "to be, so it is not what the purchases saved."
    )
