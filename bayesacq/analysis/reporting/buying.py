"""The list of what to buy, and why the first of them pays."""

from collections.abc import Iterator

from bayesacq.analysis.explanation import explain
from bayesacq.analysis.forecast_result import in_ten
from bayesacq.analysis.reporting.advice import Advice, Deal, Verdict, places
from bayesacq.analysis.reporting.agreement import joint_saving
from bayesacq.analysis.reporting.markup import Html, element, note, paragraph, table
from bayesacq.analysis.reporting.stakes import Stakes
from bayesacq.analysis.reporting.wording import Wording
from bayesacq.data.numerals import numeral
from bayesacq.planning.plan import AUDITION
from bayesacq.study.state import State
from bayesacq.study.study import Study

OUTCOMES = 32  # enough to give a chance in tenths

WHY_NOT = {
    Verdict.CLOSE_CALL: "Nothing, unless the budget is raised.",
    Verdict.WAIT: "Nothing new for now. Ask for a new report when the results are in.",
    Verdict.BUDGET_RAN_OUT: "The budget cannot cover anything that would pay.",
    Verdict.NOTHING_PAYS: "Nothing. Make the decisions on what is known now.",
    Verdict.NOTHING_FOR_SALE: "There is nothing to buy. Make the decisions on what is known now.",
}


def purchases(advice: Advice, stakes: Stakes, state: State, words: Wording) -> Iterator[Html]:
    yield element("h2", "What to buy")
    if advice.verdict is Verdict.BUY and state.pending:
        yield paragraph("These come on top of what is on order, and their savings allow for it.")
    elif advice.verdict not in (Verdict.BUY, Verdict.TOO_CHEAP) and advice.deals:
        yield paragraph("Nothing within the budget is clearly worth its price. This comes nearest.")
    if advice.deals:
        yield from _listing(advice.deals, advice.top, stakes, words)
    else:
        yield paragraph(WHY_NOT[advice.verdict])
    if advice.verdict is Verdict.BUDGET_RAN_OUT and advice.unaffordable:
        yield paragraph("With a larger budget, start with this. More may pay after it.")
        yield from _listing([advice.unaffordable], advice.top, stakes, words)


def audit(advice: Advice, study: Study) -> Iterator[Html]:
    if advice.audit and (share := study.parts.audit):
        yield paragraph(
            "This study also checks its own predictions, in an audit. For that, about",
            f"{numeral(100 * share)}% of the true answers that it buys are for rows drawn at",
            "random. They have their usual price and come out of the same budget, and the sums",
            "for what to buy leave them out.",
            "Whatever the advice, the audit asks for any that it lacks, while the money lasts.",
        )


def _listing(deals: list[Deal], top: int, stakes: Stakes, words: Wording) -> Iterator[Html]:
    if len(deals[0].picks) > 1:
        return _bundle(deals[0], top, stakes, words)
    return _singles(deals, stakes, words)


def _singles(deals: list[Deal], stakes: Stakes, words: Wording) -> Iterator[Html]:
    runs, rows = places(deals), []
    for number, run in enumerate(runs, 1):
        for deal in (deals[at] for at in run):
            purchase = deal.picks[0].purchase
            rows.append(
                (
                    str(number) * (len(runs) > 1),
                    words.good(purchase.kind, purchase.item),
                    words.rows(purchase),
                    words.price(deal.price),
                    words.money.about(joint_saving([deal], stakes)),
                    "; ".join(_remarks(deal, words)),
                )
            )
    yield table(["Priority", "What", "For", "Price", "Should save", "Note"], rows, (3, 4))
    if len(deals) > 1:
        order = "The order" if len(runs) == 1 else "Within a priority, the order"
        yield note(
            "Each saving allows for the purchases above it.",
            f"{order} is rough: neighbours are too close in value for money to tell apart."
            * (len(runs) < len(deals)),
            "A close call saves about what it costs: buy it or leave it."
            * any(deal.is_close_call for deal in deals),
            "Where rows are nearly as good as each other, a new report may name other ones.",
        )


def _remarks(deal: Deal, words: Wording) -> Iterator[str]:
    if deal.is_close_call:
        yield "close call"
    elif not deal.pays:
        yield "pays with what follows" if deal.is_planned else "too cheap to rule out"
    if deal.is_audition:
        yield AUDITION
    if fee := deal.picks[0].purchase.fee:
        yield f"includes {words.money.exact(fee)} that is paid only once"


def _bundle(deal: Deal, top: int, stakes: Stakes, words: Wording) -> Iterator[Html]:
    listed = [pick.purchase for pick in deal.picks[:top]]
    rows = [(words.good(p.kind, p.item), words.rows(p), words.price(p.price)) for p in listed]
    yield table(["What", "For", "Price"], rows, (2,))
    yield note(
        f"This is the start of {len(deal.picks)} purchases." * (len(deal.picks) > top),
        "None clearly pays alone, so they are valued together:",
        f"they cost {words.money.exact(deal.price)}, and should save about",
        f"{words.money.about(joint_saving([deal], stakes))}.",
        "Where rows are nearly as good as each other, a new report may name other ones.",
    )


def why(advice: Advice, study: Study, stakes: Stakes, words: Wording) -> Iterator[Html]:
    if advice.verdict is not Verdict.BUY:
        return
    sentences = ["A purchase saves money only if its result changes a decision."]
    first, *others = (pick.purchase for pick in advice.deals[0].picks)
    if others:
        sentences.append("Here one result is seldom enough for that, but several together are.")
    elif stakes.open_decisions:
        outcomes = explain(study, first, outcomes=OUTCOMES)
        chance = outcomes["chance"] @ (outcomes["flipped"].map(len) > 0)
        sentences.append(
            f"For example, the chance that {words.purchase(first)} makes a real difference to at "
            f"least one open decision is {in_ten(chance)}."
        )
    if advice.deals[0].is_planned:
        sentences.append(
            "The list starts with what teaches the model. Measurements for the open decisions "
            "cost the same later, and a better model knows which of them are needed. So they wait, "
            "even where one would save more today."
        )
    if any(deal.is_audition for deal in advice.deals):
        sentences.append(
            "An answer also shows how reliable its annotator is, so that later money goes to the "
            "better ones. The order allows for that, and the stated savings do not."
        )
    if stakes.has_future_rows:
        sentences.append("What a result teaches the model also improves the future decisions.")
    yield element("h2", "Why")
    yield paragraph(*sentences, "Each saving is an average over the results that may come back.")
