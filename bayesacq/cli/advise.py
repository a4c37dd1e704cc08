"""Say which test to obtain next for each new case, or to stop and decide."""

import warnings
from argparse import ArgumentParser, Namespace
from typing import Any

import bayesacq as ba
from bayesacq.cli.options import add_study_source, open_study
from bayesacq.cli.output import print_csv, print_table, say


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("cases", help="a CSV, TSV, Excel or Parquet file; an empty cell is unknown")
    add_study_source(parser)
    parser.add_argument("--budget", type=float, metavar="X", help="the most for each case")
    parser.add_argument(
        "--unavailable",
        action="append",
        metavar="VIEW",
        help="a test that cannot be had; may be repeated",
    )
    output = parser.add_mutually_exclusive_group()
    output.add_argument("--csv", action="store_true", help="print the advice alone, as CSV")
    output.add_argument("--tree", action="store_true", help="also print each case's pathway")


def run(arguments: Namespace) -> None:
    from bayesacq.io.settings import read_cases
    from bayesacq.planning.policy.weights import weight_column

    study, unavailable = open_study(arguments), arguments.unavailable
    column = weight_column(study.criterion)
    cases = read_cases(arguments.cases, study.table, arguments.settings, column)
    weights = _weights(study, cases, column)
    if study.budget is not None and arguments.budget is None and arguments.settings:
        warnings.warn(
            "The setting `budget` is a study's, and limits no case. --budget does.", stacklevel=1
        )
    policy = study.policy(arguments.budget)
    advice = policy.advise(cases, unavailable=unavailable, weights=weights)
    advice = advice.rename_axis(cases.index.name or "case")
    if arguments.csv:
        print_csv(advice.reset_index())
        return
    stops = advice["item"].isna()
    shown = advice.assign(item=("obtain " + advice["item"].map(str)).mask(stops, "stop"))
    shown.loc[stops, ["gain", "price"]] = None
    headers = ["Next", "Expected gain", "Price", "Decision now", "Its expected loss"]
    shown = shown.set_axis(headers, axis=1).reset_index()
    say(f"{policy!r}.\n")
    print_table(shown.map(_cell, na_action="ignore").fillna(""), index=False)
    say(f"\nTo test: {(~stops).sum():,}. To decide now: {stops.sum():,}.")
    for case in advice.index[~stops] if arguments.tree else ():
        pathway = policy.tree(cases.loc[[case]], unavailable=unavailable, weights=weights)
        print(f"\nCase {case}\n{pathway!r}")


def _cell(value: Any) -> str:
    return f"{value:,.2f}" if isinstance(value, float) else str(value)


def _weights(study: "ba.Study", cases: Any, column: Any) -> Any:
    """The policy's `weights`: the cases' own column, or else None to look them up by id, or 1."""
    if getattr(study.criterion, "row_weights", None) is None:
        return None
    if isinstance(column, str) and column in cases:
        return column
    have_ids = cases.index.name is not None
    cause = "they name no column" if column is None else f"the cases lack the column {column!r}"
    otherwise = "the weight of its id in the history, or else 1" if have_ids else "the weight 1"
    warnings.warn(
        f"The study has `row_weights`, but {cause}. Each case has {otherwise}.",
        stacklevel=1,
    )
    return None if have_ids else 1.0
