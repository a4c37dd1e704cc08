"""A study's purchases as frames: what each was paid and promised, and the risk that it removed."""

from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from bayesacq.criteria.precision import Precision
from bayesacq.data.purchases import row_name
from bayesacq.study.parts import Parts
from bayesacq.study.state import Step

HISTORY = ["kind", "row", "item", "price", "spent", "gain", "mcse", "risk_before", "purchase"]


def history_frame(steps: Sequence[Step], parts: Parts) -> pd.DataFrame:
    """A row per step. A study that draws purchases at random also gets the column `chance`."""
    rows, spent = [], 0.0
    for step in steps:
        pick, spent = step.pick, spent + step.paid
        what = pick.purchase.kind, row_name(pick.purchase), pick.purchase.item
        rows.append((*what, step.paid, spent, pick.gain, pick.mcse, pick.risk, pick.purchase))
    history = pd.DataFrame(rows, pd.RangeIndex(1, len(rows) + 1, name="step"), HISTORY)
    chances = np.array([step.pick.chance for step in steps])
    if parts.audit or isinstance(parts.criterion, Precision) or (chances > 0).any():
        history.insert(len(HISTORY) - 1, "chance", chances)
    return history


def promised_and_removed(
    history: pd.DataFrame, mixed_with_news: Collection[int], risk_now: float
) -> pd.DataFrame:
    """For each step that a criterion chose, its gain and its share of its batch's fall in risk.

    A batch is a run of steps with the same `risk_before`. It is left out if one of its steps was
    never ranked, or is `mixed_with_news`.
    """
    if "chance" in history:
        history = history[history["chance"].isna()]
    gain, before = history["gain"].astype(float), history["risk_before"].astype(float)
    known = before.ffill()  # a purchase that was never ranked joins the batch before it
    batch = (known != known.shift()).cumsum()
    risks = before.groupby(batch).first()
    falls = risks - risks.shift(-1, fill_value=risk_now)
    steps = pd.DataFrame({"promised": gain, "removed": batch.map(falls / batch.value_counts())})
    spoiled = batch[gain.isna() | history.index.isin(mixed_with_news)]
    return steps[~batch.isin(spoiled)]
