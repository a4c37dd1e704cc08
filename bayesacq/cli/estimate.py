"""Estimate the study's quantity, with an interval."""

from argparse import ArgumentParser, Namespace

import bayesacq as ba
from bayesacq.cli.options import add_result_options, open_study
from bayesacq.cli.output import print_result


def add_arguments(parser: ArgumentParser) -> None:
    add_result_options(parser)
    parser.add_argument(
        "--population", action="store_true", help="for the population that the table samples"
    )


def run(arguments: Namespace) -> None:
    study = open_study(arguments)
    if not isinstance(study.criterion, ba.Precision):
        raise ValueError("This study has no quantity. Its settings name one under [estimate].")
    level = study.criterion.level if arguments.level is None else arguments.level
    print_result(ba.estimate(study, None, level, arguments.population), arguments.csv)
