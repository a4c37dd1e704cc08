"""Write one HTML page for whoever holds the budget."""

from argparse import ArgumentParser, Namespace

import bayesacq as ba
from bayesacq.cli.options import add_forecast_options, add_study_source, open_study


def add_arguments(parser: ArgumentParser) -> None:
    add_study_source(parser, positional=True)
    parser.add_argument("-o", "--out", default="report.html", help="default: report.html")
    add_forecast_options(parser)


def run(arguments: Namespace) -> None:
    from bayesacq.analysis.reporting import check_report_path

    check_report_path(arguments.out)
    study, budget = open_study(arguments), arguments.budget
    has_money = budget is not None or (study.budget or 0) > study.spent
    forecast = ba.forecast(study, budget, arguments.futures) if has_money else None
    if budget is not None:
        study = study.variant(budget=study.spent + budget)
    print(f"Wrote {ba.report(study, arguments.out, forecast)}.")
