"""What a study has found: the estimate of its quantity, and how well its model predicts."""

from collections.abc import Iterator
from contextlib import suppress

import pandas as pd

from bayesacq.analysis.estimates import estimates
from bayesacq.analysis.evaluation import evaluation
from bayesacq.analysis.margin_forecast import forecast_margin
from bayesacq.analysis.reporting.markup import Html, bullets, element, note, paragraph, table
from bayesacq.analysis.reporting.wording import Wording, counted
from bayesacq.criteria.precision import Precision
from bayesacq.data.numerals import with_interval
from bayesacq.study.study import Study

LEVEL = 0.9
METHODS = {
    "design": "From the random draws, helped by the model",
    "unaided": "From the random draws alone",
    "posterior": "If the model is right",
}
MEASURES = {
    "loss": "Loss for one decision",
    "accuracy": "Share of right predictions",
    "rmse": "Typical error of a prediction",
}


def quantity(study: Study, words: Wording) -> Iterator[Html]:
    if not isinstance(criterion := study.criterion, Precision):
        return
    found, level = estimates(study, None, criterion.level), f"{100 * criterion.level:g}%"
    rows = []
    for key, row in found.dropna().iterrows():
        method, *group = key if found.index.nlevels > 1 else (key,)
        rows.append((METHODS[method], " / ".join(map(words.name, group)), *_figures(row)))
    yield element("h2", "The estimate")
    yield paragraph(
        f"The study estimates {criterion.quantity.title}, as the table would give it with every "
        "value known.",
        "The figure from the random draws holds however wrong the model is. That is the one to "
        "quote." * bool(found.loc[["design"], "estimate"].notna().any()),
    )
    if rows:
        heading = f"Estimate: {found.columns.name}"
        yield table(["How", "Group", heading, f"{level} interval"], rows, (2, 3))
    yield from _caveats(found)
    yield element("h2", "What to buy")
    if not study.state.pending and not (trial := study.variant()).ask_batch(1):
        yield paragraph(_plain(trial.stop_reason or ""))
        return
    with suppress(ValueError):  # before the first values, or with all that is left on order
        yield paragraph(forecast_margin(study, criterion, None).headline(words.money))
    yield note("Rows are drawn at random, in waves. To pick them by hand would spoil the interval.")


def accuracy(study: Study, words: Wording) -> Iterator[Html]:
    if not study.state.audited:
        return
    found = evaluation(study, LEVEL)
    rows = [
        (MEASURES[name], *_figures(row), with_interval(row["stated"], row["low"], row["high"])[0])
        for name, row in found.dropna().iterrows()
    ]
    yield element("h2", "How good the predictions are")
    if not rows:
        yield paragraph("Too few of the audit's answers have come to judge the predictions.")
        return
    yield paragraph(
        f"This is judged on {counted(found.attrs['labels'], 'true answer')} that were drawn at "
        "random, and that the model has not seen."
    )
    yield table(["What", "Found", f"{LEVEL:.0%} interval", "The model expects"], rows, (1, 2, 3))
    yield from _caveats(found)


def _figures(row: pd.Series) -> tuple[str, str]:
    value, low, high = with_interval(*row[["estimate", "low", "high"]])
    return value, f"{low} to {high}"


def _caveats(found: pd.DataFrame) -> Iterator[Html]:
    if notes := found.attrs["notes"]:
        yield bullets(map(_plain, notes))


def _plain(sentence: str) -> str:
    for name, meant in (
        ("`design` and `unaided` are", "The figures from random draws are"),
        ("`design`", "The figure from random draws"),
        ("`posterior`", "The model's own figure"),
    ):
        sentence = sentence.replace(name, meant)
    return sentence.replace("`", "")
