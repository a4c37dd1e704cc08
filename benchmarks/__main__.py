"""Makes the runs that the store lacks, and fills the manual's tables from the store."""

import argparse
import difflib
import os
import signal
import sys
import traceback
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from pathlib import Path

from benchmarks import manual
from benchmarks.measuring import Evidence, rehearse
from benchmarks.workers import Workers

BENCHMARKS = {
    "replay": "spending.standard",
    "other-prices": "spending.other_settings",
    "own-stop": "spending.own_stop",
    "promises": "honest_money.promises",
    "hundred-labels": "honest_money.hundred_labels",
    "log-loss": "log_loss.by_table",
    "thyroid": "cases.thyroid",
    "advice-speed": "cases.advice_speed",
    "spam": "cases.spam",
    "cube": "cases.cube",
    "panels": "cases.panels",
    "discrete": "discrete.against_exact",
    "labels-only": "labels_only.against_margin_sampling",
    "numbers": "regression.replay",
    "number-peers": "regression.labels_only",
    "forecast": "honest_money.forecasts",
    "best-budget": "budgets.real_tables",
    "against-release": "against_release.all_four",
    "speed": "speed.steps",
    "plan-speed": "spending.plan_speed",
    "waiting": "waiting.waiting",
    "inference": "inference.against_nuts",
    "chosen-effects": "chosen_data.effects",
    "joint-nuts": "chosen_data.against_nuts",
    "case-control": "case_control.real_tables",
    "hierarchy": "hierarchy.against_nuts",
    "stopping": "stopping.stopping",
    "batches": "replay.batches",
    "large-batches": "large_batches.against_released",
    "williams": "williams.table_one",
    "cotraining": "cotraining.errors",
    "made-up-views": "agreement.made_up",
    "paired-tables": "agreement.real_pairs",
    "dependent-views": "agreement.dependent",
    "krishnapuram": "krishnapuram.on_independent_views",
    "quantities": "quantities.errors",
    "quantities-default": "quantities.errors_of_default",
    "wrong-model": "quantities.wrong_models",
    "margins": "quantities.margins",
    "margins-default": "quantities.margins_of_default",
    "quantities-held-out": "quantities.held_out",
    "wave-speed": "quantities.speed",
    "audits": "audits.coverage",
    "audits-default": "audits.coverage_of_default",
    "all-answers": "crowds.all_answers",
    "chosen-answers": "crowds.chosen_answers",
    "held-out-crowds": "crowds.held_out",
    "cheap-annotator": "cheap_annotator.against_told",
    "formula-posterior": "formulas.posterior",
    "formula-fields": "formulas.fields",
    "survival": "survival.pbc",
    "held-out-survival": "survival.held_out",
    "spatial": "spatial.kriging",
    "hundred-annotators": "cheap_annotator.hundred_annotators",
    "peers": "peers.quality",
}


def benchmark(name):
    module, function = BENCHMARKS[name].split(".")
    return getattr(import_module(f"benchmarks.{module}"), function)


def show(name, summary):
    print(f"## {manual.tables_text(name, summary)}\n", flush=True)


def measure(evidence, names, seeds, count):
    """Gives the names that failed. Several are under way, so that no core waits for a last run."""
    # What has finished is stored already, so an interrupt need wait for nothing.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    workers, functions = Workers(count), {name: benchmark(name) for name in names}

    def failed(name):
        try:
            summary, whole = evidence.measure(name, functions[name], seeds, workers)
        except Exception:
            print(f"{name} failed:\n{traceback.format_exc()}", file=sys.stderr)
            return True
        show(name, summary)
        if not whole:
            print(f"{name} needs --data to be complete, so the manual omits this.", file=sys.stderr)
        return False

    with ThreadPoolExecutor(count) as threads:
        failures = [name for name, bad in zip(functions, threads.map(failed, functions)) if bad]
    workers.close()
    return failures


def read(evidence, names):
    """The stored summaries; why each stale benchmark is so; and complaints about unfit runs."""
    summaries, stale, complaints = {}, {}, []
    for name in names:
        function = benchmark(name)
        try:
            summary = evidence.stored(name, function)
        except Exception as error:
            stale[name] = f"its stored runs do not give its tables ({error!r})"
            complaints.append(
                f"{name}: {stale[name]}. Run it, or delete benchmarks/runs/{name}.jsonl to keep"
                " its block as it is, marked as measured on earlier code."
            )
            continue
        if summary is None:
            stale[name] = "no complete measurement is stored"
            continue
        summaries[name] = summary
        if not all(map(evidence.is_current, summary.runs)):
            stale[name] = "measured on other code" + " or data" * bool(evidence.data)
    return summaries, stale, complaints


def update_pages(write):
    """Writes the blocks, or says where they differ. Gives the complaints."""
    summaries, stale, complaints = read(Evidence(), BENCHMARKS)
    for page in manual.PAGES:
        old = page.read_text("utf-8")
        if (new := manual.filled(old, summaries, stale)) == old:
            continue
        if write:
            page.write_text(new, "utf-8")
        else:
            changes = difflib.unified_diff(old.splitlines(), new.splitlines(), n=1, lineterm="")
            path = page.relative_to(manual.ROOT).as_posix()
            advice = f"{path} differs from the stored runs: python -m benchmarks --write"
            complaints.append("\n".join([*list(changes)[2:], advice]))
    if write:
        for name, summary in summaries.items():
            manual.save_figure(name, summary)
    return complaints + manual.misplaced(BENCHMARKS, summaries)


def parse():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"default: {' '.join(BENCHMARKS)}")
    parser.add_argument("--data", help="the folder of the tables; see docs/benchmarks/running.md")
    parser.add_argument("--seeds", type=int, help="in place of each benchmark's own number")
    parser.add_argument("--workers", type=int, default=os.cpu_count())
    instead = parser.add_mutually_exclusive_group()
    for flag, text in {
        "--quick": "tiny runs, to see that they work; nothing is stored",
        "--write": "only fill the manual from the store, and mark what is stale",
        "--check": "fail if --write would change the manual",
        "--stale": "list what was not measured on today's code, and fail if there is any",
    }.items():
        instead.add_argument(flag, action="store_true", help=text)
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(BENCHMARKS):
        parser.error(f"unknown benchmarks: {sorted(unknown)}")
    if arguments.data and not Path(arguments.data).is_dir():
        parser.error(f"no such folder: {arguments.data}")
    if arguments.workers < 1 or (arguments.seeds is not None and arguments.seeds < 1):
        parser.error("--seeds and --workers must be at least 1")
    return arguments


def main():
    arguments = parse()
    names, complaints = arguments.names or BENCHMARKS, []
    if arguments.quick:
        for name in names:
            show(name, rehearse(benchmark(name), arguments.data))
    elif arguments.stale:
        _, stale, _ = read(Evidence(arguments.data), names)
        for name, reason in stale.items():
            print(f"{name}: {reason}")
        sys.exit(1 if stale else 0)
    elif arguments.write or arguments.check:
        complaints = update_pages(arguments.write)
    else:
        failures = measure(Evidence(arguments.data), names, arguments.seeds, arguments.workers)
        complaints = [f"{name} failed" for name in failures] + update_pages(write=True)
    sys.exit("\n".join(complaints) or 0)


if __name__ == "__main__":
    main()
