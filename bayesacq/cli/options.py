"""Arguments that several subcommands share, and the study that they name."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path

import bayesacq as ba


def count(text: str) -> int:
    if not text.isdigit() or not int(text):
        raise ArgumentTypeError(f"must be a whole number above zero, not {text!r}")
    return int(text)


def add_seed(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--seed", type=int, default=0, metavar="N", help="of a new study; default: 0"
    )


def add_study_source(parser: ArgumentParser) -> None:
    """For `open_study`: a journal, or a table with its settings."""
    parser.add_argument("--journal", help="a study's journal")
    parser.add_argument("--table", help="with --settings, in place of a journal")
    parser.add_argument("--settings", help="a TOML file: label, views, prices, loss")
    add_seed(parser)


def open_study(arguments: Namespace) -> "ba.Study":
    if arguments.journal and not (arguments.table or arguments.settings):
        return load_study(arguments.journal)
    if arguments.table and arguments.settings and not arguments.journal:
        return new_study(arguments)
    raise ValueError("Give either a journal, or --table and --settings.")


def load_study(journal: str) -> "ba.Study":
    if not Path(journal).exists():
        raise ValueError(
            f"There is no {journal}. `bayesacq ask` with --table and --settings starts it."
        )
    return ba.Study.load(journal)


def new_study(arguments: Namespace, path: str | None = None) -> "ba.Study":
    from bayesacq.io.settings import Settings

    settings = Settings.read(arguments.settings)
    given = {key: settings.values[key] for key in ("kinds", "budget") if key in settings.values}
    table = settings.table(arguments.table)
    criterion = settings.criterion(table)
    return ba.Study(table, criterion=criterion, path=path, random_seed=arguments.seed, **given)
