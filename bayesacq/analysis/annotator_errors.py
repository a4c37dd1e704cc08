"""How good each annotator is."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from bayesacq.beliefs.belief import Belief
from bayesacq.losses.reading import read_loss
from bayesacq.study.study import Study

INTERVAL = 0.05, 0.95
MAX_ROWS = 2000  # that give the classes' shares


def annotator_accuracy(study: Study) -> pd.DataFrame:
    """By annotator, the number of `answers` and the `accuracy`, from `low` to `high` at 90%.

    For classes, that is the chance of a right answer about a random row of the table. For a
    number it is the root mean square error of an answer, on the log scale for "positive" and
    "count". It is made of the `bias`, of a `slope` in the true label other than one, and of the
    `noise`. An error that is stated is shown as stated. "unsure" is no answer.

    Examples
    --------
    >>> asked = df.assign(llm=truth["diagnosis"])
    >>> table = ba.Table(asked, label="diagnosis", annotators={"llm": ba.Annotator(price=0.01)})
    >>> bool(ba.annotator_accuracy(ba.Study(table)).loc["llm", "low"] > 0.8)
    True
    """
    if not isinstance(study, Study):
        raise ValueError(f"`annotator_accuracy` takes a Study, not a {type(study).__name__}.")
    if not (table := study.table).annotators:
        raise ValueError("The table has no annotators. Name them in `Table(annotators=)`.")
    found = (_class_draws if table.classes else _number_draws)(study.fit)
    low, high = np.transpose([np.quantile(draws, INTERVAL) for draws in found["accuracy"]])
    means = {name: [draws.mean() for draws in own] for name, own in found.items()}
    answers = (~table.gaps(table.annotators)).sum(0)
    columns = {"answers": answers, "accuracy": means["accuracy"], "low": low, "high": high} | means
    index = pd.Index(table.annotators, object, name="annotator", tupleize_cols=False)
    return pd.DataFrame(columns, index)


def _class_draws(fit: Belief) -> dict[str, list[np.ndarray]]:
    """Each annotator's draws of Σ P(class) · P(right answer | class); one value if stated."""
    table = fit.table
    rows = np.sort(np.random.default_rng(0).permutation(len(table.ids))[:MAX_ROWS])
    shares = fit.row_statistics(read_loss(1, table), rows).mean(0)
    confusions = dict(zip(table.learned, fit.annotator_errors.get("confusion", ())))
    each = (confusions[n] if n in confusions else table.confusion(n) for n in table.annotators)
    return {"accuracy": [np.diagonal(confusion) @ shares for confusion in each]}


def _number_draws(fit: Belief) -> dict[str, list[np.ndarray]]:
    """By column of the result, each annotator's draws; one value if the error is stated."""
    table, errors = fit.table, fit.annotator_errors

    def column(part: str, of_stated: Callable[[Any], np.ndarray]) -> list[np.ndarray]:
        learned = dict(zip(table.learned, errors.get(part, ())))
        return [learned[n] if n in learned else of_stated(n) for n in table.annotators]

    return {
        "accuracy": column("rms_error", table.confusion),
        "bias": column("mean_error", lambda _: np.zeros(())),
        "slope": column("slope", lambda _: np.ones(())),
        "noise": column("noise", table.confusion),
    }
