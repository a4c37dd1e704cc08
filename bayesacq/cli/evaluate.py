"""Say how good the model's predictions are, by the audit's labels."""

from argparse import ArgumentParser, Namespace

import bayesacq as ba
from bayesacq.cli.options import add_result_options, open_study
from bayesacq.cli.output import print_result


def add_arguments(parser: ArgumentParser) -> None:
    add_result_options(parser)


def run(arguments: Namespace) -> None:
    level = {} if arguments.level is None else {"level": arguments.level}
    print_result(ba.evaluate(open_study(arguments), **level), arguments.csv)
