"""Say which test to obtain next for each new case, or to stop and decide."""

import sys
from argparse import ArgumentParser, Namespace

from bayesacq.cli.options import add_study_source, open_study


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
    from bayesacq.io.sheets import as_text

    study, unavailable = open_study(arguments), arguments.unavailable
    cases = read_cases(arguments.cases, study.table, arguments.settings)
    policy = study.policy(arguments.budget)
    advice = policy.advise(cases, unavailable=unavailable)
    advice = advice.rename_axis(cases.index.name or "case")
    if arguments.csv:
        sheet = advice.reset_index().rename(columns=as_text).map(as_text)
        sheet.to_csv(sys.stdout, index=False, lineterminator="\n")
        return
    stops = advice["item"].isna()
    shown = advice.assign(item=("obtain " + advice["item"].map(str)).mask(stops, "stop"))
    shown.loc[stops, ["gain", "price"]] = None
    headers = ["Next", "Expected gain", "Price", "Decision now", "Its expected loss"]
    shown = shown.set_axis(headers, axis=1).reset_index()
    spacing = {header: len(header) + 2 for header in headers}
    print(f"{policy!r}.\n")
    print(shown.to_string(index=False, na_rep="", float_format="{:,.2f}".format, col_space=spacing))
    print(f"\nTo test: {(~stops).sum():,}. To decide now: {stops.sum():,}.")
    for case in advice.index[~stops] if arguments.tree else ():
        print(f"\nCase {case}\n{policy.tree(cases.loc[[case]], unavailable=unavailable)!r}")
