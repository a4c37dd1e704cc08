"""The command line. Heavy imports wait until a command runs, so that `--help` is quick."""

import argparse
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import bayesacq as ba

if TYPE_CHECKING:
    from bayesacq.study.study import Study


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: print(
            f"Warning: {message}", file=sys.stderr
        )
        try:
            arguments.run(arguments)
        except BrokenPipeError:  # as under `| head`
            sys.stderr.close()
        except (ValueError, OSError, ImportError) as error:
            print(f"bayesacq: {error}", file=sys.stderr)
            return 2
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="bayesacq", description=ba.__doc__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(run: Any) -> argparse.ArgumentParser:
        sub = commands.add_parser(
            run.__name__.lstrip("_"), help=run.__doc__, description=run.__doc__
        )
        sub.set_defaults(run=run)
        return sub

    demo = command(_demo)
    rank = command(_rank)
    rank.add_argument("table", help="a CSV, TSV, Excel or Parquet file")
    rank.add_argument("--settings", required=True, help="a TOML file: label, views, prices, loss")
    rank.add_argument("--top", type=_count, metavar="N", help="default: 15, or all with --csv")
    rank.add_argument("--csv", action="store_true", help="print the ranking alone, as CSV")
    ask = command(_ask)
    tell = command(_tell)
    for sub in (ask, tell):
        sub.add_argument("journal", help="the study's journal")
        sub.add_argument("worklist", type=Path, help="a .csv or .xlsx file")
    ask.add_argument("-n", "--batch", type=_count, default=10, metavar="N", help="default: 10")
    ask.add_argument("--table", help="with --settings, starts a new journal from this table")
    ask.add_argument("--settings")
    tell.add_argument("--decimal", choices=[".", ","], help="if the values leave it open")
    tell.add_argument("--encoding", default="utf-8-sig", help="of a CSV file; default: UTF-8")
    for sub in (demo, rank, ask):
        sub.add_argument(
            "--seed", type=int, default=0, metavar="N", help="of a new study; default: 0"
        )
    return parser


def _count(text: str) -> int:
    if not text.isdigit() or not int(text):
        raise argparse.ArgumentTypeError(f"must be a whole number above zero, not {text!r}")
    return int(text)


def _demo(arguments: argparse.Namespace) -> None:
    """Replay a study on real breast cancer data, beside random buying."""
    from bayesacq.analysis.replay import breast_cancer

    truth, views = breast_cancer()
    prices: dict[str, Any] = {"label_price": 200, "view_price": 50}
    table = ba.make_replay(
        truth, label="diagnosis", views=views, random_seed=arguments.seed, **prices
    )
    print("Wisconsin breast cancer data, with half of the measurements and most diagnoses hidden.")
    print("Prices: 50 a measurement, 200 a diagnosis. A wrong prediction loses 1,000.")
    study = ba.Study(
        table, criterion=ba.RiskReduction(1000), budget=5000, random_seed=arguments.seed
    )
    _print_ranking(study, 5)
    history = ba.simulate(study, truth)
    print(f"\nStopped after {len(study.history)} purchases. {study.stop_reason}")
    random = ba.Study(table, criterion=ba.Random(), budget=study.spent, random_seed=arguments.seed)
    print(
        f"Spending {study.spent:,.0f} took the errors among {len(table.targets)} targets from "
        f"{history['errors'].iloc[0]:.0f} to {history['errors'].iloc[-1]:.0f}. The same money "
        f"spent at random left {ba.simulate(random, truth)['errors'].iloc[-1]:.0f}."
    )


def _rank(arguments: argparse.Namespace) -> None:
    """Rank everything for sale in a table."""
    from bayesacq.io.sheets import as_text

    study = _new_study(arguments)
    if arguments.csv:
        ranking = study.rank().drop(columns="purchase").iloc[: arguments.top]
        ranking.map(as_text).to_csv(sys.stdout, index=False, lineterminator="\n")
    else:
        _print_ranking(study, arguments.top or 15)
        print(
            f"\nBuy next: {_describe(p)}." if (p := study.ask()) else f"\nStop. {study.stop_reason}"
        )


def _ask(arguments: argparse.Namespace) -> None:
    """Write the next purchases as a worklist to fill in."""
    from bayesacq.io.worklist import check_name, check_writable

    check_name(arguments.worklist)
    if bool(arguments.table) != bool(arguments.settings):
        raise ValueError("--table and --settings go together.")
    if arguments.table and Path(arguments.journal).exists():
        raise ValueError(
            f"{arguments.journal} exists. Leave out --table and --settings to resume it."
        )
    if not arguments.table and not Path(arguments.journal).exists():
        raise ValueError(
            f"There is no {arguments.journal}. Add --table and --settings to start it."
        )
    study = _new_study(arguments) if arguments.table else ba.Study.load(arguments.journal)
    check_writable(study, arguments.worklist)
    if arguments.table:  # only now, so that a refusal leaves no journal in the way
        study = _new_study(arguments, arguments.journal)
    if not study.ask_batch(arguments.batch):
        print(f"Stop. {study.stop_reason}")
        return
    ba.write_worklist(study, arguments.worklist)
    price = sum(purchase.price for purchase in study.pending)
    print(f"Wrote {len(study.pending)} purchases, for {price:,.2f}, to {arguments.worklist}.")
    print('Fill in `value`, or write "decline" for what cannot be had. Then run `bayesacq tell`.')


def _tell(arguments: argparse.Namespace) -> None:
    """Read a filled worklist back, whole or in part."""
    study = ba.Study.load(arguments.journal)
    told = ba.read_worklist(
        study, arguments.worklist, decimal=arguments.decimal, encoding=arguments.encoding
    )
    print(
        f"Recorded {len(told)} purchases. Spent {study.spent:,.2f}; {len(study.pending)} pending."
    )


def _new_study(arguments: argparse.Namespace, path: str | None = None) -> "Study":
    from bayesacq.io.settings import Settings

    settings = Settings.read(arguments.settings)
    given = {key: settings.values[key] for key in ("kinds", "budget") if key in settings.values}
    table = settings.table(arguments.table)
    criterion = ba.RiskReduction(settings.loss, settings.values.get("population"))
    return ba.Study(table, criterion=criterion, path=path, random_seed=arguments.seed, **given)


def _print_ranking(study: "Study", top: int) -> None:
    import pandas as pd

    from bayesacq.progress import progress

    with progress("Ranking (the first run compiles the model)", None, show=True):
        ranking = study.rank()
    print(f"{study.table!r}.")
    if ranking.empty:
        return
    print(f"Expected loss from wrong predictions, as things stand: {study.risk:,.0f}.\n")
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
    print(
        pd.DataFrame(columns)
        .set_axis(range(1, len(best) + 1))
        .to_string(col_space={c: len(c) + 2 for c in columns})
    )
    print(
        f"\nBest saving per price first; ± is simulation error. {(ranking['net'] > 0).sum():,} of "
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
