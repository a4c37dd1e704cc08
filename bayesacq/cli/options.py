"""Arguments that several subcommands share, and the study that they name."""

import warnings
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path

import bayesacq as ba

FUTURES = 16  # as in `forecast`, which is slow to import


def count(text: str) -> int:
    if not text.isdigit() or not int(text):
        raise ArgumentTypeError(f"must be a whole number above zero, not {text!r}")
    return int(text)


def add_seed(parser: ArgumentParser) -> None:
    parser.add_argument("--seed", type=int, metavar="N", help="of a new study; default: 0")


def add_study_source(parser: ArgumentParser, positional: bool = False) -> None:
    """Add the arguments that `open_study` reads: a journal, or a table with its settings."""
    parser.set_defaults(source=None)
    if positional:
        parser.add_argument("source", nargs="?", help="a journal, or with --settings a table")
    parser.add_argument("--journal", help="a study's journal")
    parser.add_argument("--table", help="with --settings, in place of a journal")
    parser.add_argument("--settings", help="a TOML file: label, views, prices, loss")
    add_seed(parser)


def add_forecast_options(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--budget", type=float, metavar="X", help="default: what the study has left"
    )
    parser.add_argument("--futures", type=count, metavar="N", help=f"default: {FUTURES}")


def add_result_options(parser: ArgumentParser) -> None:
    add_study_source(parser, positional=True)
    parser.add_argument("--level", type=float, metavar="X", help="of the interval, such as 0.95")
    parser.add_argument("--csv", action="store_true", help="print the figures alone, as CSV")


def open_study(arguments: Namespace) -> "ba.Study":
    if arguments.source and not (arguments.journal or arguments.table):
        setattr(arguments, "table" if arguments.settings else "journal", arguments.source)
    elif arguments.source:
        raise ValueError("Name the journal or the table once.")
    if arguments.journal and not (arguments.table or arguments.settings):
        return load_study(arguments.journal, arguments.seed)
    if arguments.table and arguments.settings and not arguments.journal:
        return new_study(arguments)
    raise ValueError("Give either a journal, or --table and --settings.")


def load_study(journal: str, seed: int | None = None) -> "ba.Study":
    if not Path(journal).exists():
        raise ValueError(
            f"There is no {journal}. `bayesacq ask` with --table and --settings starts it."
        )
    study = ba.Study.load(journal)
    if seed not in (None, own := study.parts.random_seed):
        warnings.warn(
            f"--seed has no effect on a journal, which keeps its own, {own}.", stacklevel=2
        )
    return study


def new_study(arguments: Namespace, path: str | None = None) -> "ba.Study":
    from bayesacq.io.settings import Settings

    settings = Settings.read(arguments.settings)
    given = {key: v for key, v in settings.values.items() if key in ("kinds", "budget", "audit")}
    table = settings.table(arguments.table)
    criterion = settings.criterion(table)
    seed = arguments.seed or 0
    return ba.Study(table, settings.model, criterion, path=path, random_seed=seed, **given)
