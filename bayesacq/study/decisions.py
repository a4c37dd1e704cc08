"""The best decision for each row, and its expected loss."""

import numpy as np
import pandas as pd

from bayesacq.beliefs.belief import Belief
from bayesacq.criteria.criterion import Criterion
from bayesacq.data.table import Table
from bayesacq.losses.loss import Loss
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
            mean[audited] = _given_labels(fit, risk.loss, table, audited)
    else:
        cases = fit.read(df)
        announce(unused_answers(table, df))
        ids, mean = cases.ids, fit.mean_statistics(risk.loss, cases)
    decisions = risk.loss.describe(risk.loss.decide(mean), table)
    losses = criterion.weights_of(ids) * risk.loss.risk(mean)
    return pd.DataFrame({"decision": decisions, "risk": losses}, ids)


def _given_labels(fit: Belief, loss: Loss, table: Table, rows: np.ndarray) -> np.ndarray:
    """The loss's statistics (row, statistic), given labels that `table` has and the fit lacks."""
    if table.censoring:  # a label may be a bound, beyond which the model has a say
        return fit.mean_statistics(loss, fit.cases(rows), fit.rows.outcome.evidence(table)[rows])
    return loss.certain(table.columns[table.label].values[rows], table)
