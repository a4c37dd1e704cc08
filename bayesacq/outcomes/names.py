"""The outcomes that `Table(outcome=)` can name."""

from bayesacq.data.table import Table
from bayesacq.outcomes.censored import censored
from bayesacq.outcomes.classes import Classes
from bayesacq.outcomes.continuous import Continuous, Positive
from bayesacq.outcomes.count import Count
from bayesacq.outcomes.ordinal import Ordinal
from bayesacq.outcomes.outcome import Outcome

OUTCOMES: dict[str, Outcome] = {
    "classes": Classes(),
    "ordinal": Ordinal(),
    "continuous": Continuous(),
    "positive": Positive(),
    "count": Count(),
}


def outcome_of(table: Table) -> Outcome:
    outcome = OUTCOMES.get(table.outcome) if isinstance(table.outcome, str) else table.outcome
    if not isinstance(outcome, Outcome):
        raise ValueError(
            f"`outcome` must be one of {list(OUTCOMES)} or an Outcome, not {table.outcome!r}."
        )
    return censored(outcome, table) if table.censoring else outcome.for_table(table)
