"""Write one HTML page for whoever holds the budget."""

import warnings
from argparse import ArgumentParser, Namespace
from collections.abc import Collection
from dataclasses import replace

import bayesacq as ba
from bayesacq.arguments import read_amount
from bayesacq.cli.options import FUTURES, add_forecast_options, add_study_source, open_study
from bayesacq.cli.output import say


def add_arguments(parser: ArgumentParser) -> None:
    add_study_source(parser, positional=True)
    parser.add_argument("-o", "--out", default="report.html", help="default: report.html")
    add_forecast_options(parser)
    parser.add_argument("--title", metavar="TEXT", help="the page's heading")
    parser.add_argument("--currency", metavar="SIGN", help="written before each sum, such as CHF")
    parser.add_argument(
        "--name",
        action="append",
        default=[],
        metavar="OLD=NEW",
        help="what to call the label, or a view, column, class or action; may be repeated",
    )


def run(arguments: Namespace) -> None:
    from bayesacq.analysis.on_offer import for_sale
    from bayesacq.analysis.reporting.page import TOP, check_report_path, write_report
    from bayesacq.analysis.reporting.wording import Wording, nameable
    from bayesacq.data.numerals import remainder

    path, study = check_report_path(arguments.out), open_study(arguments)
    known = [name for names in nameable(study) for name in names]
    names = dict(_read_name(text, known) for text in arguments.name)
    words, state = Wording.checked(study, arguments.title, arguments.currency, names), study.state
    if arguments.budget is not None:
        state = replace(state, budget=state.spent + read_amount(arguments.budget, "--budget"))
    money = remainder(state.budget - state.spent, state.budget) if state.budget else 0
    can_buy = money and len(for_sale(study)[0])
    if arguments.futures and not can_buy:
        cause = "nothing is for sale" if money else "there is no money to spend (see --budget)"
        warnings.warn(f"--futures has no effect: {cause}, so nothing is forecast.", stacklevel=1)
    can_save = can_buy and study.criterion.unit == "money"
    forecast = ba.forecast(study, money, arguments.futures or FUTURES) if can_save else None
    write_report(study, state, path, forecast, words, TOP)
    say(f"Wrote {path}.")


def _read_name(text: str, known: Collection[str]) -> tuple[str, str]:
    """Split OLD=NEW where OLD is a known name. Either side may hold "=", as "<=50K" does."""
    splits = [(text[:at], text[at + 1 :]) for at, mark in enumerate(text) if mark == "="]
    if not splits:
        raise ValueError(f"--name takes OLD=NEW, not {text!r}.")
    return next((split for split in reversed(splits) if split[0] in known), splits[0])
