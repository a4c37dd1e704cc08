"""Settings that a study accepts, but that cannot do what they seem to, each as a sentence.

Leaving something out on purpose, such as a priced label from `kinds`, is not among them.
"""

import warnings
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import numpy as np

from bayesacq.criteria.information import InformationGain
from bayesacq.criteria.predictive_information import PredictiveInformation
from bayesacq.criteria.risk import RiskCriterion
from bayesacq.data.table import Table
from bayesacq.inference.laplace import Laplace
from bayesacq.models.model import changed
from bayesacq.study.parts import Parts

_PACKAGE = str(Path(__file__).parents[1])
_withheld: ContextVar[list[str] | None] = ContextVar("withheld", default=None)


def unused_settings(table: Table, parts: Parts) -> list[str]:
    return [
        *parts.as_classifier.unused_settings(table),
        *parts.mixture.unused_settings(),
        *_unused_by_model(parts),
        *_unused_by_criterion(table, parts),
        *unused_prices(table, parts.kinds),
        *_unmatched_kinds(table, parts.kinds),
        *_unused_audit(table, parts),
        *_unused_crowd(table, parts),
    ]


def announce(notes: Iterable[str], known: Collection[str] = ()) -> None:
    """Warn, at the user's own line, of each note that is not `known` already."""
    for note in dict.fromkeys(note for note in notes if note not in known):
        if (kept := _withheld.get()) is None:
            warnings.warn(note, skip_file_prefixes=(_PACKAGE,))
        else:
            kept.append(note)


@contextmanager
def withheld() -> Iterator[list[str]]:
    """Collects what would be announced, for studies that the package sets up itself."""
    notes: list[str] = []
    token = _withheld.set(notes)
    try:
        yield notes
    finally:
        _withheld.reset(token)


def unused_answers(table: Table, df: Any) -> Iterator[str]:
    if names := [name for name in table.annotators if name in getattr(df, "columns", ())]:
        yield (
            f"New rows are decided from their features, without the answers of {_some(names)}. "
            "To heed those, use `add_rows` and then `decide()`."
        )


def unused_prices(table: Table, kinds: Collection[str]) -> Iterator[str]:
    """Notes on prices of features that no purchase of these `kinds` would be charged."""
    if {"label"}.issuperset(kinds):
        return
    priced = _priced(table)
    unsold = [
        column
        for view, columns in table.views.items()
        for column in columns
        if column in priced
        and not ("row" in kinds and not _is_priced_throughout(table, view))
        and column != view  # otherwise it is the view's price
    ]
    if unsold and "cell" not in kinds:
        yield (
            f"The prices of the columns {_some(unsold)} have no effect: a column is sold alone "
            'only if `kinds` has "cell". Add that, or price its view.'
        )
    set_up = [view for view in table.views if table.setup_prices.get(view)]
    if set_up and "deployment" not in kinds:
        yield (
            f"The `setup_prices` of {_some(set_up)} are never charged: a view's is a part of its "
            'deployment, and `kinds` lacks "deployment".'
        )


def unused_case_prices(
    table: Table, kinds: Collection[str], prices: Mapping[Any, Any]
) -> Iterator[str]:
    """A note on the `prices` given to a policy that are for something that it does not sell."""
    sold = {*table.fees, *(table.features if "cell" in kinds else ())}
    if "view" in kinds or "cell" not in kinds:
        sold.update(table.views, table.panels)
    if unsold := sorted(_priced(table).intersection(prices) - sold, key=str):
        yield (
            f"The policy makes no use of the `prices` of {_some(unsold)}. It buys no labels, and "
            'columns or views only as the study\'s `kinds` has "cell" or "view".'
        )


def _unmatched_kinds(table: Table, kinds: Collection[str]) -> Iterator[str]:
    priced = _priced(table)
    # By kind: the items of which one must have a price, and how a note names them.
    needs: dict[str, tuple[Iterable[Any], str]] = {
        "label": ([table.label, *table.annotators], "the label"),
        "view": ([*table.views, *table.panels], "a view"),
        "cell": (table.features, "a single column"),
        "row": ([*table.views, *table.panels, *table.features], "a view or a column"),
        "deployment": (table.views, "a view"),
    }
    for kind in kinds:
        items, named = needs[kind]
        # The default kinds suit any table, so one of them may well go unused.
        is_meant = kind not in ("label", "view") or (priced and len(set(kinds)) == 1)
        if is_meant and priced.isdisjoint(items):
            yield f'In `kinds`, "{kind}" matches nothing: it needs a price for {named}.'
    unasked = [name for name in table.annotators if name in priced and table.gaps([name]).all()]
    if unasked and "label" not in kinds:
        yield f'The `annotators` {_some(unasked)} are never asked, since `kinds` lacks "label".'


def _unused_audit(table: Table, parts: Parts) -> Iterator[str]:
    is_sold = ~np.isnan(table.row_prices(table.label)[table.is_target])
    if parts.audit and not ("label" in parts.kinds and is_sold.any()):
        yield (
            "`audit` has no effect: it buys labels of targets, and none is for sale. That takes a "
            f'price for their {table.label!r}, and "label" in `kinds`.'
        )


def _unused_crowd(table: Table, parts: Parts) -> Iterator[str]:
    if changed(parts.crowd, "error", "spread", "bias", "shared") and not table.learned:
        yield "The study's `crowd` has no effect, since no annotator's `error` is learned."


def _unused_by_model(parts: Parts) -> Iterator[str]:
    model = parts.as_classifier
    if model.takes_study_parts:
        return
    if parts.inference != Laplace():
        yield (
            f"The study's `inference`, {type(parts.inference).__name__}, has no effect: "
            f"{model.first_member.name} keeps its own sampler. Set that on the model, as in "
            "JointMixture(inference=NUTS()) or JointMixture(draws=1024)."
        )
    if not parts.mixture.is_default:
        yield (
            f"The study's `mixture` has no effect on predictions: {model.first_member.name} says "
            "itself what the gaps may hold. Set the model's own `components`."
        )


def _unused_by_criterion(table: Table, parts: Parts) -> Iterator[str]:
    match criterion := parts.criterion:
        case InformationGain():
            yield from criterion.unused_settings(parts.as_classifier, parts.kinds, table)
        case PredictiveInformation():
            yield from _small_population(table, criterion.population)
        case RiskCriterion():
            yield from _small_population(table, criterion.population)
            yield from _unknown_rows(table, criterion.row_weights)


def _small_population(table: Table, population: float | None) -> Iterator[str]:
    if population is not None and population < table.is_target.sum():
        yield (
            f"`population` is {population:,g}, which is fewer than the table's targets, so each "
            "counts as less than one decision. It is the number of all decisions, theirs included."
        )


def _unknown_rows(table: Table, weights: Any) -> Iterator[str]:
    """Weights for rows to come are ordinary, unless targets go without, as after a misspelling."""
    if weights is None or table.targets.isin(weights.index).all():
        return
    if unknown := weights.index[~weights.index.isin(table.ids)].tolist():
        yield (
            f"`row_weights` names rows that are not in the table: {_some(unknown)}. The targets "
            "that it does not name have a weight of 1."
        )


def _priced(table: Table) -> set[Any]:
    return {item for item in table.prices if not np.isnan(table.row_prices(item)).all()}


def _is_priced_throughout(table: Table, item: Any) -> bool:
    return not np.isnan(table.row_prices(item)).any()


def _some(names: list[Any]) -> str:
    more = f" and {len(names) - 3:,} more" if len(names) > 3 else ""
    return ", ".join(map(repr, names[:3])) + more
