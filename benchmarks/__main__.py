"""Runs the benchmarks, prints their tables, and writes them to a folder as Markdown."""

import argparse
import os
import time
from importlib import import_module
from pathlib import Path

from benchmarks.harness import Bench

BENCHMARKS = {
    "replay": "replay.standard",
    "training-only": "replay.training_only",
    "own-prior": "own_prior.by_strength",
    "log-loss": "log_loss.by_table",
    "three-features": "log_loss.three_features",
    "thyroid": "cases.thyroid",
    "advice-speed": "cases.advice_speed",
    "spam": "cases.spam",
    "cube": "cases.cube",
    "context": "cases.context",
    "panels": "cases.panels",
    "discrete": "discrete.against_exact",
    "labels-only": "labels_only.against_margin_sampling",
    "numbers": "regression.replay",
    "number-peers": "regression.labels_only",
    "number-speed": "regression.steps",
    "forecast": "budgets.real_tables",
    "forecast-own-model": "budgets.own_model",
    "speed": "speed.steps",
    "retraining": "speed.retraining",
    "loading": "loading.loading",
    "waiting": "waiting.waiting",
    "inference": "inference.against_nuts",
    "stopping": "stopping.stopping",
    "batches": "replay.batches",
    "large-batches": "large_batches.against_released",
    "classes": "classes.classes",
    "williams": "williams.table_one",
    "cotraining": "cotraining.errors",
    "ablation": "cotraining.ablation",
    "krishnapuram": "krishnapuram.experiment",
    "corrupt-rows": "peers.corrupt_rows",
    "peers": "peers.quality",
}


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"default: {' '.join(BENCHMARKS)}")
    parser.add_argument("--data", help="the folder of the public tables; see docs/benchmarks.md")
    parser.add_argument("--quick", action="store_true", help="tiny runs, to see that they work")
    parser.add_argument("--seeds", type=int, help="in place of each benchmark's own number")
    parser.add_argument("--workers", type=int, default=os.cpu_count())
    parser.add_argument("--out", type=Path, default=Path(__file__).parent / "results")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(BENCHMARKS):
        parser.error(f"unknown benchmarks: {sorted(unknown)}")
    arguments.out.mkdir(parents=True, exist_ok=True)
    bench = Bench(
        arguments.data, arguments.quick, arguments.seeds, arguments.workers, arguments.out
    )
    for name in arguments.names or BENCHMARKS:
        module, function = BENCHMARKS[name].split(".")
        start = time.perf_counter()
        tables = getattr(import_module(f"benchmarks.{module}"), function)(bench)
        text = "\n\n".join(
            f"{title}\n\n{frame.reset_index().to_markdown(index=False, disable_numparse=True)}"
            for title, frame in tables.items()
        )
        (arguments.out / f"{name}.md").write_text(text + "\n")
        print(f"## {name} ({time.perf_counter() - start:.0f} s)\n\n{text}\n", flush=True)


if __name__ == "__main__":
    main()
