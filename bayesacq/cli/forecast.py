"""Say what a budget will buy, and what it will save."""

import sys
from argparse import ArgumentParser, Namespace

import bayesacq as ba
from bayesacq.cli.options import FUTURES, add_forecast_options, add_study_source, open_study
from bayesacq.cli.output import say


def add_arguments(parser: ArgumentParser) -> None:
    add_study_source(parser, positional=True)
    add_forecast_options(parser)
    parser.add_argument("--csv", action="store_true", help="print the whole curve alone, as CSV")


def run(arguments: Namespace) -> None:
    from bayesacq.analysis.forecast_result import Forecast
    from bayesacq.data.numerals import estimate

    forecast = ba.forecast(open_study(arguments), arguments.budget, arguments.futures or FUTURES)
    if arguments.csv:
        forecast.curve.to_csv(sys.stdout, lineterminator="\n")
        return
    say(repr(forecast))
    if isinstance(forecast, Forecast):
        say("\nThe most that could be saved, by buying:")
        print(forecast.ceilings.combine(forecast.ceilings_mcse, estimate).to_string())
