"""The outcomes that `Table(outcome=)` can name."""

from collections.abc import Callable
from functools import partial

from bayesacq.data.table import Table
from bayesacq.outcomes.censored import Censored, CensoredPositive, censored
from bayesacq.outcomes.classes import Classes
from bayesacq.outcomes.continuous import Continuous, Positive
from bayesacq.outcomes.count import Count
from bayesacq.outcomes.ordinal import Ordinal
from bayesacq.outcomes.outcome import Outcome
from bayesacq.outcomes.survival import Survival, survival

OUTCOMES: dict[str, Outcome] = {
    "classes": Classes(),
    "ordinal": Ordinal(),
    "continuous": Continuous(),
    "positive": Positive(),
    "count": Count(),
}
# For each outcome that allows censoring, the function that binds it to a censored table.
_CENSORED: dict[type, Callable[..., Outcome]] = {
    Continuous: partial(censored, kind=Censored),
    Positive: partial(censored, kind=CensoredPositive),
    Survival: survival,
}


def outcome_of(table: Table) -> Outcome:
    """The table's outcome, bound to its classes or to its labels' units."""
    outcome = OUTCOMES.get(table.outcome) if isinstance(table.outcome, str) else table.outcome
    if not isinstance(outcome, Outcome):
        raise ValueError(
            f"`outcome` must be one of {list(OUTCOMES)} or an Outcome, not {table.outcome!r}."
        )
    if not table.censoring:
        return outcome.for_table(table)
    if type(outcome) not in _CENSORED:
        raise ValueError(
            f"Censored labels need Continuous, Positive or Survival, not {type(outcome).__name__}."
        )
    return _CENSORED[type(outcome)](outcome, table)
