"""What the advice rests on: losses, prices, budget, data and model."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import date
from importlib.metadata import version
from typing import Any

import numpy as np

from bayesacq.analysis.reporting.loss_terms import losses
from bayesacq.analysis.reporting.markup import Html, element, note, paragraph, table
from bayesacq.analysis.reporting.spending import budget_standing
from bayesacq.analysis.reporting.wording import Wording, counted, listed
from bayesacq.data.labels import support_of
from bayesacq.data.numerals import numeral
from bayesacq.study.state import State
from bayesacq.study.study import Study

MOST_PRICES = 30  # beyond so many, items of one price and the same terms share a line

KINDS = {
    "label": "answers",
    "view": "measurements for single rows",
    "cell": "single values of a measurement",
    "row": "all of a row's missing measurements together",
    "deployment": "a measurement for many rows at once",
}
MODELS = {
    "MarginalLogistic": "adds up a steady effect of each measurement",
    "JointMixture": "looks for groups of similar rows",
    "GaussianProcess": "lets effects bend and depend on each other",
    "CoTraining": "expects different sets of measurements to agree",
    "Formula": "follows the analyst's formula",
    "NoSignal": "takes the measurements to tell nothing",
}


def assumptions(study: Study, state: State, words: Wording) -> Iterator[Html]:
    yield element("h2", "What this rests on")
    yield element("h3", "Losses")
    yield from losses(study, words)
    yield element("h3", "Prices and budget")
    yield from prices(study, words)
    same_money = "Prices, losses and savings are all in the same money."
    yield paragraph(budget_standing(state, words), same_money * (not words.money.currency))
    yield element("h3", "Data and model")
    yield from _model(study, words)


def prices(study: Study, words: Wording) -> Iterator[Html]:
    on, kinds = study.table, study.parts.kinds
    priced = [item for item in on.prices if not np.isnan(on.row_prices(item)).all()]
    if not priced:
        yield paragraph("Nothing has a price, so nothing is for sale.")
        return
    is_long, alike = len(priced) > MOST_PRICES, defaultdict(list)
    for item in priced:
        columns = _columns(item, words)
        gives = item in on.views and columns != (item,) and not is_long
        terms = f"Gives {words.listed(columns)}. " * gives + _terms(item, words)
        alike[_price(item, words), terms, is_long or repr(item)].append(_item(item, words))
    rows = [(listed(names), price, terms.strip()) for (price, terms, _), names in alike.items()]
    yield table(["What", "Price for a row", "Terms"], rows, (1,))
    sold = {*priced, *(c for item in priced for c in _columns(item, words) if item not in on.fees)}
    unsold = [
        "the true answer" if item == on.label else words.name(item)
        for item, columns in {on.label: (on.label,), **on.views}.items()
        if item not in sold and sold.isdisjoint(columns) and on.gaps(columns).any()
    ]
    remarks = (
        f"Only these are considered: {'; '.join(KINDS[kind] for kind in kinds) or 'none'}."
        * (set(kinds) != {"label", "view"}),
        f"Not for sale: {listed(unsold)}." * bool(unsold),
    )
    if any(remarks):
        yield note(*remarks)


def _columns(item: Any, words: Wording) -> tuple[Any, ...]:
    return {**words.table.views, **words.table.panels, **words.table.fees}.get(item, ())


def _item(item: Any, words: Wording) -> str:
    is_answer = item == words.table.label or item in words.table.annotators
    return words.good("label" if is_answer else "view", item)


def _price(item: Any, words: Wording) -> str:
    prices = words.table.row_prices(item)
    least, most = words.money.exact(np.nanmin(prices)), words.money.exact(np.nanmax(prices))
    return "free" if not np.nanmax(prices) else least if least == most else f"{least} to {most}"


def _terms(item: Any, words: Wording) -> str:
    on, terms = words.table, []
    prices, columns = on.row_prices(item), _columns(item, words)
    if item in on.fees:
        terms.append(f"A fee, paid once for a row with the first of {words.listed(columns)}.")
    elif item in on.panels:
        terms.append(f"A package of {words.listed(columns)}.")
    if item in on.annotators:
        terms.append(_accuracy(item, words))
    if np.nanmin(prices) < np.nanmax(prices):
        terms.append("The price depends on the row.")
    if np.isnan(prices).any():
        terms.append(f"Offered for {np.isfinite(prices).sum():,} of the {len(prices):,} rows.")
    if setup := on.setup_prices.get(item):
        when = "to buy it for many rows at once" if item in on.views else "with the first answer"
        terms.append(f"A one-off set-up price of {words.money.exact(setup)} is due {when}.")
    return " ".join(terms)


def _accuracy(annotator: Any, words: Wording) -> str:
    if annotator in words.table.learned:
        return "How often it errs is learned from the answers."
    error = words.table.confusion(annotator)
    if words.table.classes:
        wrong = 100 * (1 - np.diag(error))
        least, most = (numeral(round(share, 9), 3) for share in (wrong.min(), wrong.max()))
        share = f"{least}%" if least == most else f"{least}% to {most}%"
        depending = ", depending on the true answer" * (least != most)
        return f"Taken to be wrong {share} of the time{depending}."
    if support_of(words.table.outcome) == "continuous":
        return f"Taken to be typically off by {numeral(float(error), 3)}."
    return f"Taken to be typically off by {numeral(100 * float(error), 3)}%."


def _model(study: Study, words: Wording) -> Iterator[Html]:
    on, weights = study.table, study.fit.model_weights
    weights = weights[weights > 0].sort_values(ascending=False, kind="stable")
    ways = [
        MODELS.get(name.split()[0], "follows the analyst's own design") for name in weights.index
    ]
    ways = list(dict.fromkeys(ways))
    model = f"A statistical model predicts {words.label} from them. It {ways[0]}."
    if len(ways) > 1:
        model = (
            f"A blend of statistical models predicts {words.label} from them: "
            f"{listed([f'one that {way}' for way in ways])}. Those that best predict the known "
            "answers count most."
        )
    known = int(study.fit.rows.recorded.sum())
    yield paragraph(
        f"The table has {counted(len(on.ids), 'row')}, and the true answer is known for "
        f"{f'{known:,}' if known else 'none'} of them.",
        f"For {cut:,} of those it is only known to lie beyond a limit. An answer that is bought "
        "may come back so too, and the savings allow for that."
        if (cut := known - int(study.fit.rows.known.sum()))
        else "",
        f"The measurements are {words.listed(on.views)}.",
        model,
    )
    yield paragraph(
        "A saving is the loss that better decisions are expected to avoid. Savings are found by "
        "simulation, so they are rounded to the digits that can be trusted.",
    )
    members = [f"{name} ({weight:.0%})" for name, weight in weights.items()]
    yield note(
        f"For the analyst: {listed(members) if len(members) > 1 else weights.index[0]};",
        f"{type(study.criterion).__name__}; {type(study.parts.inference).__name__};",
        f"seed {study.parts.random_seed}; bayesacq {version('bayesacq')}; {date.today()}.",
    )
