"""The top of the page: the advice, what is at stake, and the budget."""

from collections.abc import Iterator
from datetime import date
from functools import partial

from bayesacq.analysis.forecast_result import Forecast, buys_anything, in_ten
from bayesacq.analysis.reporting.advice import Advice, Deal, Verdict
from bayesacq.analysis.reporting.agreement import falls_short, joint_saving
from bayesacq.analysis.reporting.budgeting import best_budget
from bayesacq.analysis.reporting.markup import Html, element, note, paragraph
from bayesacq.analysis.reporting.spending import budget_lacking, budget_left, budget_standing
from bayesacq.analysis.reporting.stakes import Stakes
from bayesacq.analysis.reporting.wording import Wording, counted
from bayesacq.planning.plan import AUDITION
from bayesacq.study.state import State

HEADLINES = {
    Verdict.BUY: "Buy what is listed below.",
    Verdict.CLOSE_CALL: "It is a close call.",
    Verdict.TOO_CHEAP: "Buy what is listed below: it is too cheap to rule out.",
    Verdict.WAIT: "Wait for what is on order.",
    Verdict.BUDGET_RAN_OUT: "The budget ran out before the worthwhile purchases did.",
    Verdict.NOTHING_PAYS: "Stop: nothing is worth its price.",
    Verdict.NOTHING_FOR_SALE: "Nothing is for sale.",
}


def opening(
    advice: Advice, stakes: Stakes, state: State, forecast: Forecast | None, words: Wording
) -> Iterator[Html]:
    today = date.today()
    yield note(f"{today.day} {today:%B %Y}")
    headline = HEADLINES[advice.verdict]
    if advice.verdict is Verdict.BUDGET_RAN_OUT and not state.spent:
        headline = "The budget is too small for what is worth buying."
    reasons = paragraph(*_reasons(advice, stakes, state, words))
    lead = [element("p", element("strong", headline)), reasons]
    if forecast and buys_anything(forecast) and advice.verdict in (Verdict.BUY, Verdict.WAIT):
        lead.append(paragraph(_going_on(forecast, advice, stakes, words)))
        lead.append(best_budget(forecast, state, words))
    yield element("div", *lead, style="lead")
    yield paragraph(*_at_stake(stakes, words))
    yield paragraph(budget_standing(state, words))


def _going_on(forecast: Forecast, advice: Advice, stakes: Stakes, words: Wording) -> str:
    end, budget = forecast.curve.iloc[-1], forecast.curve.index[-1]
    saving = stakes.shown(end["saving"], end["mcse"])
    is_too_low = falls_short(end, advice, stakes)
    amount = "at least as much" if is_too_low else f"about {words.money.about(saving)} in all"
    return (
        f"If the study goes on with up to {words.money.exact(budget)}, it should save {amount}. "
        f"{'What goes to its audit saves nothing. ' * bool(advice.audit)}"
        f"The chance that it saves more than it spends is {in_ten(forecast.chance_it_pays)}."
    )


def _reasons(advice: Advice, stakes: Stakes, state: State, words: Wording) -> Iterator[str]:
    money, deals, wanted = words.money, advice.deals, advice.unaffordable
    price = sum(deal.price for deal in deals)
    match advice.verdict:
        case Verdict.BUY if len(deals) == 1:
            yield f"{_valued(deals[0], stakes, words)}."
        case Verdict.BUY:
            saving = money.about(joint_saving(deals, stakes))
            cost = f"cost {money.exact(price)} in all" if price else "are free"
            yield f"These {len(deals):,} purchases {cost}, and should save about {saving}."
            if auditions := sum(deal.is_audition for deal in deals):
                which = "They" if auditions == len(deals) else f"Of these, {auditions:,}"
                verb = "shows" if auditions == 1 else "show"
                yield f"{which} also {verb} whom to ask later. That benefit is not in the saving."
        case Verdict.CLOSE_CALL:
            best = deals[0] if deals else wanted
            assert best is not None
            margin = money.about(2 * best.error, best.error)
            yield (
                f"{_valued(best, stakes, words, f', give or take {margin}')}. "
                "That leaves it unclear whether it pays, and nothing else does clearly "
                "better. Buying it and stopping are both reasonable."
            )
        case Verdict.TOO_CHEAP:
            cost = f"costs only {money.exact(price)}" if price else "is free"
            yield (
                f"No clear saving shows in the simulations. But the list {cost}, so even a change "
                "of decision that is too rare to show there would repay it."
            )
        case Verdict.WAIT:
            yield "Nothing else can be recommended until those results are in."
        case Verdict.NOTHING_PAYS if (best := advice.best_refused) and best.gain > best.error:
            yield f"Even the best purchase does not pay. {_valued(best, stakes, words)}."
        case Verdict.NOTHING_PAYS:
            yield "No purchase is expected to change a decision."
        case Verdict.NOTHING_FOR_SALE if not (stakes.open_decisions or stakes.has_future_rows):
            yield "No decision is in doubt, so nothing more is needed."
        case Verdict.NOTHING_FOR_SALE:
            yield "Nothing that is still unknown can be ordered. More might pay if it could be."
    if advice.verdict is Verdict.NOTHING_PAYS and state.budget is not None:
        yield "A larger budget would not change that."
    kept = advice.audit.kept if advice.audit else len(advice.picks)
    if kept < len(advice.picks) and advice.verdict is not Verdict.BUDGET_RAN_OUT:
        covered = f"only {kept:,} of these purchases" if kept else "none of that"
        yield f"But once the study's audit is paid for, the budget covers {covered}."
    elif advice.verdict is Verdict.BUY and advice.is_cut_short:
        yield "More may be worth buying afterwards."
    if wanted and (wanted.pays or (advice.verdict is Verdict.CLOSE_CALL and not deals)):
        planned = price * (advice.verdict is Verdict.BUY)
        left, lacking = budget_left(state, planned), budget_lacking(state, planned + wanted.price)
        if advice.verdict in (Verdict.BUY, Verdict.WAIT):
            yield "After that the budget runs out, though more would pay."
        if wanted.pays:
            yield f"{_valued(wanted, stakes, words)}."
        has = f"only {money.exact(left)}" if left else "nothing"
        besides = ", besides what the audit takes" * bool(advice.audit)
        yield f"With {has} left, the budget needs {money.exact(lacking)} more for that{besides}."


def _valued(deal: Deal, stakes: Stakes, words: Wording, margin: str = "") -> str:
    what = words.purchase(deal.picks[0].purchase)
    if others := len(deal.picks) - 1:
        what += f", together with {counted(others, 'other purchase')},"
    cost = f"costs {words.money.exact(deal.price)}" if deal.price else "is free"
    saving = words.money.about(joint_saving([deal], stakes))
    besides = f". It {AUDITION}" if deal.is_audition else ""
    return f"{what[0].upper()}{what[1:]} {cost} and should save about {saving}{margin}{besides}"


def _at_stake(stakes: Stakes, words: Wording) -> Iterator[str]:
    lose = partial(stakes.loss_in_words, money=words.money)
    count, settled = stakes.open_decisions, stakes.settled_decisions
    total, decision = count + settled, f"decision about {words.label}"
    if stakes.population is not None and (stakes.has_future_rows or stakes.population < total):
        yield (
            f"The advice is for {counted(stakes.population, 'decision')} about {words.label} in "
            "all, on cases like the rows of the table. On what is known today, those still to be "
            f"made would {lose(stakes.risk)}."
        )
    elif total:
        rows = f"open for {counted(count, 'row')}" * bool(count)
        if settled:
            more = f"{settled:,} more" if count else counted(settled, "row")
            rows += f"{', and ' * bool(count)}settled by the true answer for {more}"
        which = f"all {total:,}{' open' * (not settled)} decisions were" if total > 1 else "it were"
        yield f"A {decision} is {rows}."
        yield f"If {which} made today, {'they' if total > 1 else 'it'} would {lose(stakes.risk)}."
    else:
        yield f"No {decision} is open, so there is nothing to save."
    if abs(stakes.risk - stakes.avoidable) > 2 * stakes.error and (count or stakes.has_future_rows):
        amount = words.money.about(stakes.avoidable, stakes.error_of(stakes.avoidable))
        better = f"about {amount}" if stakes.avoidable > 1e-3 * stakes.error else "nothing"
        yield f"Knowing every true answer would improve that by {better}."
    if total and stakes.has_future_rows:
        share = "Most" if (stakes.population or 0) > 2 * total else "Some"
        own = counted(count, "open decision") if count else counted(settled, "decision")
        if settled:
            own += f", with {settled:,} more" * bool(count) + " that the true answer settles"
        yield (
            f"{share} of the decisions are about future cases: the table's own "
            f"{own}{',' * bool(count and settled)} would {lose(stakes.own_risk)}."
        )
