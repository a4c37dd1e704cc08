"""Rank everything for sale in a table."""

from argparse import ArgumentParser, Namespace
from typing import Any

import bayesacq as ba
from bayesacq.cli.options import add_seed, count, new_study
from bayesacq.cli.output import print_csv, print_table, say


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("table", help="a CSV, TSV, Excel or Parquet file")
    parser.add_argument("--settings", required=True, help="a TOML file: label, views, prices, loss")
    parser.add_argument("--top", type=count, metavar="N", help="default: 15, or all with --csv")
    parser.add_argument("--csv", action="store_true", help="print the ranking alone, as CSV")
    add_seed(parser)


def run(arguments: Namespace) -> None:
    study = new_study(arguments)
    if isinstance(study.criterion, ba.Precision):
        raise ValueError(
            "Rows for an [estimate] are drawn at random, and not ranked. Use `bayesacq ask`."
        )
    if arguments.csv:
        print_csv(study.rank().drop(columns="purchase").iloc[: arguments.top])
    else:
        print_ranking(study, arguments.top or 15)
        purchase = study.ask()
        say(f"\nBuy next: {_describe(purchase)}." if purchase else f"\nStop. {study.stop_reason}")


def print_ranking(study: "ba.Study", top: int) -> None:
    import pandas as pd

    from bayesacq.analysis.on_offer import is_audition, is_planned
    from bayesacq.progress import progress

    with progress("Ranking"):
        ranking = study.rank()
    say(f"{study.table.headline()}.")
    if ranking.empty:
        return
    say(f"Expected loss of the decisions, as things stand: {study.risk:,.0f}.\n")
    best = ranking.head(top)
    digits = 0 if best["gain"].abs().max() >= 100 else 2
    columns = {
        "Row": best["row"].map(str),
        "What to obtain": best["purchase"].map(_what),
        "Price": best["price"].map("{:,.2f}".format),
        "Expected saving": [
            f"{g:,.{digits}f} ± {e:,.{digits}f}" for g, e in zip(best["gain"], best["mcse"])
        ],
        "Net of price": best["net"].map(f"{{:+,.{digits}f}}".format),
    }
    order = "Best saving per price first"
    if (has_worth := is_planned(best) | is_audition(best)).any():
        columns["Worth"] = best["worth"].map(f"{{:,.{digits}f}}".format).where(has_worth, "")
        order = "Best worth per price first. That counts what a purchase shows of whom to ask later"
    if planned := int(is_planned(ranking).sum()):
        order = (
            f"The first {planned} teach the model, and the targets' tests wait for them. "
            "Worth is the saving once those tests are bought too. After those, best saving per "
            "price first"
        )
    print_table(pd.DataFrame(columns).set_axis(range(1, len(best) + 1)))
    say(
        f"\n{order}; ± is simulation error. {(ranking['net'] > 0).sum():,} of "
        f"{len(ranking):,} purchases would save more than their price."
    )


def _what(purchase: Any) -> str:
    if purchase.kind == "label":
        opinion = purchase.item != purchase.columns[0]
        return f"opinion of {purchase.item}" if opinion else f"true {purchase.item}"
    columns = ", ".join(map(str, purchase.columns))
    brief = columns if len(columns) <= 28 else f"{len(purchase.columns)} columns"
    return str(purchase.item) if columns == str(purchase.item) else f"{purchase.item} ({brief})"


def _describe(purchase: Any) -> str:
    rows = f"row {purchase.rows[0]}" if len(purchase.rows) == 1 else f"{len(purchase.rows)} rows"
    return f"{_what(purchase)} for {rows}, at {purchase.price:,.2f}"
