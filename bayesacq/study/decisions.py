"""The best decision for each row, and its expected loss."""

import numpy as np
import pandas as pd

from bayesacq.beliefs.belief import Belief
from bayesacq.criteria.criterion import Criterion
from bayesacq.study.state import State
from bayesacq.study.unused import announce, unused_answers


def decision_frame(
    fit: Belief, criterion: Criterion, state: State, df: pd.DataFrame | None
) -> pd.DataFrame:
    """The frame of `Study.decide`: for the rows of `df`, or else for those of the table."""
    risk, table = criterion.decision_risk(fit), state.whole_table
    if df is None:
        ids, mean = table.ids, risk.row_statistics(np.arange(len(table.ids)))
        # The fit is blind to the audit's labels, but a decision is not.
        if len(audited := table.locate(row for row, _ in state.sealed)):
            told = fit.rows.outcome.evidence(table)[audited]
            mean[audited] = (
                fit.mean_statistics(risk.loss, fit.cases(audited), told)
                if table.censoring
                else risk.loss.certain(table.columns[table.label].values[audited], table)
            )
    else:
        cases = fit.read(df)
        announce(unused_answers(table, df))
        ids, mean = cases.ids, fit.mean_statistics(risk.loss, cases)
    decisions = risk.loss.describe(risk.loss.decide(mean), table)
    losses = criterion.weights_of(ids) * risk.loss.risk(mean)
    return pd.DataFrame({"decision": decisions, "risk": losses}, ids)
