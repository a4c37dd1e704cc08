"""What the report calls things, and how it counts them."""

import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import singledispatch
from typing import Any, Self

import numpy as np
import pandas as pd

from bayesacq.arguments import check_type, require
from bayesacq.criteria.precision import Precision
from bayesacq.data.numerals import Money, numeral
from bayesacq.data.purchases import Purchase
from bayesacq.data.table import Table
from bayesacq.losses.actions import Actions, Threshold
from bayesacq.losses.matrix import LossMatrix
from bayesacq.study.study import Study

MOST_LISTED = 12


@dataclass(frozen=True, eq=False)
class Wording:
    """The reader's names and currency, applied to the study's things."""

    table: Table
    title: str
    money: Money
    names: Mapping[str, str]  # by `as_text` of what is named
    categories: Mapping[str, str]

    @classmethod
    def checked(
        cls, study: Study, title: str | None, currency: str | None, names: Mapping[Any, str] | None
    ) -> Self:
        is_advice = study.criterion.unit == "money"
        if not (is_advice or isinstance(study.criterion, Precision) or study.state.audited):
            raise ValueError(
                "A report is in money. Use `study.variant(criterion=ba.RiskReduction(loss))`."
            )
        check_type("title", title, str, "text")
        check_type("currency", currency, str, 'text, such as "$" or "CHF"')
        check_type("names", names, Mapping | pd.Series, "a mapping from a name to what to show")
        own, categories = nameable(study)
        given = {}
        for old, new in dict({} if names is None else names).items():
            require(as_text(old), [*own, *categories], "In `names`,", "a name in the study")
            if not isinstance(new, str) or not new.strip():
                raise ValueError(f"In `names`, {as_text(old)!r} needs text to show, not {new!r}.")
            given[as_text(old)] = new
        # A name for the class 1 is not meant for the category 1 of some column.
        of_categories = {old: new for old, new in given.items() if old not in own}
        words = cls(study.table, "", Money((currency or "").strip()), given, of_categories)
        usual = f"What to buy to learn about {words.label}" if is_advice else "What the study found"
        return replace(words, title=title or usual)

    @property
    def label(self) -> str:
        return self.name(self.table.label)

    def name(self, thing: Any) -> str:
        return _isolated(self.names.get(as_text(thing), as_text(thing)))

    def quoted(self, thing: Any) -> str:
        return f"“{self.name(thing)}”"

    def price(self, amount: float) -> str:
        return self.money.exact(amount) if amount else "free"

    def category(self, level: Any) -> str:
        return _isolated(self.categories.get(as_text(level), as_text(level)))

    def listed(self, things: Iterable[Any]) -> str:
        return listed([self.name(thing) for thing in things])

    def good(self, kind: str, item: Any) -> str:
        """What is bought, as a table's cell."""
        if kind == "label":
            is_true = item == self.table.label
            return f"True answer: {self.label}" if is_true else f"Answer from {self.name(item)}"
        if kind == "row":
            return "All missing measurements"
        return self.name(item) + ", for many rows at once" * (kind == "deployment")

    def rows(self, purchase: Purchase) -> str:
        if len(purchase.rows) > 1:
            return counted(len(purchase.rows), "row")
        return f"row {_isolated(as_text(purchase.rows[0]))}"

    def purchase(self, purchase: Purchase) -> str:
        """A purchase as a noun phrase, such as "the true answer for row 7"."""
        what = self.quoted(purchase.item)
        if purchase.kind == "label":
            is_true = purchase.item == self.table.label
            what = "the true answer" if is_true else f"an answer from {self.name(purchase.item)}"
        elif purchase.kind == "row":
            what = "the set of all missing measurements"
        return f"{what} for {self.rows(purchase)}"


def nameable(study: Study) -> tuple[list[str], list[str]]:
    """What `names` may name, as text: the study's own names, and the columns' categories."""
    table, loss = study.table, study.criterion.decision_loss(study.table)
    given = getattr(study.criterion, "loss", loss)
    actions = _actions(loss if table.classes else given)
    own = (*table.columns, *table.views, *table.panels, *table.fees, *table.covariates)
    levels = (level for name in table.features for level in table.columns[name].levels or ())
    return [*map(as_text, (*own, *table.classes, *actions))], [*map(as_text, levels)]


@singledispatch
def _actions(loss: Any) -> Iterable[Any]:
    return ()


@_actions.register
def _(loss: LossMatrix | Actions) -> Iterable[Any]:
    return loss.actions or ()


@_actions.register
def _(loss: Threshold) -> Iterable[Any]:
    return "below", "above"


@singledispatch
def as_text(thing: Any) -> str:
    """A name or an id as a reader would write it."""
    return unicodedata.normalize("NFC", str(thing))


@as_text.register
def _(thing: float | np.floating) -> str:
    return numeral(float(str(thing)), 17 if thing % 1 == 0 else 15).replace(",", "")


@as_text.register
def _(thing: tuple) -> str:
    return " / ".join(map(as_text, thing))


@as_text.register
def _(thing: pd.Timestamp) -> str:
    return str(thing).removesuffix(" 00:00:00")


def _isolated(text: str) -> str:
    """Isolate right-to-left text, which would otherwise reorder the numbers beside it."""
    is_right_to_left = any(unicodedata.bidirectional(c) in ("R", "AL", "RLO") for c in text)
    return (
        f"\N{FIRST STRONG ISOLATE}{text}\N{POP DIRECTIONAL ISOLATE}" if is_right_to_left else text
    )


def counted(count: float, noun: str) -> str:
    return f"{numeral(count)} {noun}{'s' * bool(count != 1)}"


def listed(texts: list[str], joint: str = "and") -> str:
    if len(texts) > MOST_LISTED:
        texts = [*texts[: MOST_LISTED - 1], f"{len(texts) - MOST_LISTED + 1:,} more"]
    return f"{', '.join(texts[:-1])} {joint} {texts[-1]}" if len(texts) > 1 else "".join(texts)
