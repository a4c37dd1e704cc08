"""The command line.

A subcommand is a module with a docstring, `add_arguments(parser)` and `run(arguments)`. Heavy
imports wait until it runs, so that `--help` is quick.
"""

import argparse
import sys
import warnings
from collections.abc import Sequence
from contextlib import nullcontext
from importlib import import_module

import bayesacq as ba
from bayesacq.cli.output import lenient_streams, utf8_stdout

COMMANDS = (
    "demo",
    "rank",
    "ask",
    "tell",
    "advise",
    "forecast",
    "estimate",
    "evaluate",
    "report",
)


def main(argv: Sequence[str] | None = None) -> int:
    with lenient_streams(), warnings.catch_warnings():
        arguments = _parser().parse_args(argv)
        warnings.showwarning = lambda message, *_, **__: print(
            f"Warning: {message}", file=sys.stderr
        )
        try:
            with utf8_stdout() if getattr(arguments, "csv", False) else nullcontext():
                arguments.run(arguments)
            sys.stdout.flush()
        except BrokenPipeError:  # as under `| head`
            sys.stderr.close()
        except (ValueError, OSError, ImportError) as error:
            print(f"bayesacq: {error}", file=sys.stderr)
            return 2
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="bayesacq", description=ba.__doc__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name in COMMANDS:
        command = import_module(f"{__name__}.{name}")
        sub = commands.add_parser(name, help=command.__doc__, description=command.__doc__)
        sub.set_defaults(run=command.run)
        command.add_arguments(sub)
    return parser
