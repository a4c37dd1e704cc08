"""The gains that were promised, beside the falls in stated risk that followed."""

from collections.abc import Collection

import pandas as pd


def promised_and_removed(
    history: pd.DataFrame, mixed_with_news: Collection[int], risk_now: float
) -> pd.DataFrame:
    gain, before = history["gain"].astype(float), history["risk_before"].astype(float)
    known = before.ffill()  # a purchase that was never ranked joins the batch before it
    batch = (known != known.shift()).cumsum()
    risks = before.groupby(batch).first()
    falls = risks - risks.shift(-1, fill_value=risk_now)
    steps = pd.DataFrame({"promised": gain, "removed": batch.map(falls / batch.value_counts())})
    spoiled = batch[gain.isna() | history.index.isin(mixed_with_news)]
    return steps[~batch.isin(spoiled)]
