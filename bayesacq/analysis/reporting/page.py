"""The report's arguments, and the order of its sections."""

import os
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

from bayesacq.analysis.forecast_result import Forecast
from bayesacq.analysis.margin_forecast import MarginForecast
from bayesacq.analysis.reporting import (
    basis,
    budgeting,
    buying,
    evidence,
    results,
    spending,
    summary,
)
from bayesacq.analysis.reporting.advice import advise
from bayesacq.analysis.reporting.agreement import with_budgets_that_cover
from bayesacq.analysis.reporting.markup import Html, element, page, paragraph
from bayesacq.analysis.reporting.stakes import Stakes
from bayesacq.analysis.reporting.wording import Wording
from bayesacq.arguments import check_count, check_type
from bayesacq.progress import progress
from bayesacq.saving import save
from bayesacq.study.state import State
from bayesacq.study.study import Study

TOP = 10


def report(
    study: Study,
    path: str | os.PathLike[str],
    forecast: Forecast | MarginForecast | None = None,
    *,
    top: int = TOP,
    title: str | None = None,
    currency: str | None = None,
    names: Mapping[Any, str] | None = None,
) -> Path:
    """Write one self-contained HTML page, for a reader who does not use Python.

    It says what to buy or why not, what that should save, what was bought, what to distrust, and
    the losses, prices, budget and model that it rests on. Under `Precision` it gives the estimate
    and what more would buy, and with an audit the evaluation. The study does not change.

    Parameters
    ----------
    study : Study
        Its criterion must state gains in money or be `Precision`, unless it has an audit.
    path : path
        Of an .html file, which is replaced. If writing fails, the earlier file is kept.
    forecast : Forecast, optional
        From `forecast`. Without one, the page values only the purchases that it lists. One that
        was made for other data, prices or losses is left out, with a warning.
    top : int
        The most purchases to list.
    title : str, optional
    currency : str, optional
        Written before each sum, such as "$", "€" or "CHF".
    names : mapping, optional
        What to call the label, views, panels, fees, annotators, columns, classes, actions and
        categories.

    Examples
    --------
    >>> page = ba.report(study, "report.html", currency="€", names={"blood": "Blood test"})
    >>> "What to buy" in page.read_text("utf-8")
    True
    """
    check_count("top", top, 1)
    check_type("forecast", forecast, Forecast | MarginForecast, "the result of `forecast`")
    path, words = check_report_path(path), Wording.checked(study, title, currency, names)
    write_report(study, study.state, path, forecast, words, top)
    return path


def write_report(
    study: Study,
    state: State,
    path: Path,
    forecast: Forecast | MarginForecast | None,
    words: Wording,
    top: int,
) -> None:
    """`report` with checked arguments. `state` is the study's, perhaps with another budget."""
    is_advice = study.criterion.unit == "money"
    of_savings = forecast if is_advice and isinstance(forecast, Forecast) else None
    vetted = budgeting.vetted(of_savings, study)
    with progress("Writing the report"):
        trial = study.variant(budget=state.budget)  # so that the study keeps no ranking of ours
        parts = (
            _advice(trial, state, *vetted, words, top)
            if is_advice
            else _results(trial, state, words)
        )
    save(path, page(words.title, parts).encode("utf-8", "replace"))


def _advice(
    study: Study, state: State, forecast: Forecast | None, caveat: str, words: Wording, top: int
) -> list[Html]:
    advice, stakes = advise(study, state, top), Stakes.of(study)
    forecast = forecast and with_budgets_that_cover(advice, forecast, state)
    return [
        *summary.opening(advice, stakes, state, forecast, words),
        *buying.purchases(advice, stakes, state, words),
        *buying.audit(advice, study),
        *buying.why(advice, study, stakes, words),
        *spending.on_order(state, words),
        *spending.bought(study, stakes, words),
        *results.accuracy(study, words),
        *budgeting.savings(forecast, caveat, advice, stakes, state, words),
        *budgeting.stopping(advice),
        *evidence.drivers(study, words),
        *evidence.doubts(study, words),
        *basis.assumptions(study, state, words),
    ]


def _results(study: Study, state: State, words: Wording) -> list[Html]:
    return [
        *results.quantity(study, words),
        *results.accuracy(study, words),
        *spending.on_order(state, words),
        element("h2", "Prices and budget"),
        *basis.prices(study, words),
        paragraph(spending.budget_standing(state, words)),
    ]


def check_report_path(path: str | os.PathLike[str]) -> Path:
    """Require a writable .html path, so that a slip cannot overwrite a table or fail late."""
    path = Path(path)
    try:
        if path.is_dir():
            raise ValueError(f"{str(path)!r} is a folder. Give the name of an .html file.")
        if path.suffix.lower() not in (".html", ".htm"):
            raise ValueError(f"A report's name ends in .html, which {path.name!r} does not.")
        if not (folder := path.resolve().parent).is_dir():
            raise ValueError(f"There is no folder {str(folder)!r} for the report.")
        (path.open("r+b") if path.exists() else TemporaryFile(dir=folder)).close()  # noqa: SIM115
    except OSError as error:
        raise ValueError(
            f"The report cannot be written to {str(path)!r}: {error.strerror}."
        ) from None
    return path
