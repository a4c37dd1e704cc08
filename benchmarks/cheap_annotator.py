"""A cheap annotator of unknown error beside an expert, and the time that a hundred take."""

import time

import numpy as np
import pandas as pd

import bayesacq as ba
from benchmarks.harness import play, ratio, ratios

TABLES = "breast cancer", "heart", "pima", "wisconsin"  # each seed takes the next
HELD_OUT = "pima", "wisconsin"
LABELLED, TARGETS = 10, 150
CHEAP, EXPERT, LOSS = 1, 20, 100
RATES, DIRECTIONS = (0.05, 0.2, 0.35, 0.5), ("both ways", "one way")
MODELS = {"linear": ba.MarginalLogistic(), "default": None}
SEEDS = 20


def confusion(rate, direction):
    """One way, only the second class is ever mistaken."""
    first = rate if direction == "both ways" else 0
    return np.array([[1 - first, first], [rate, 1 - rate]])


def total(bench, arm, rate, direction, seed):
    """Price plus loss, of a study that stops by itself."""
    known = bench.load(TABLES[seed % len(TABLES)])
    truth = known.truth.sample(LABELLED + TARGETS, random_state=seed)
    codes = pd.Index(sorted(known.truth[known.label].unique())).get_indexer(truth[known.label])
    errors = confusion(rate, direction)
    said = np.random.default_rng(seed).random(len(codes)) < errors[codes, 1]
    truth = truth.assign(**{known.label: codes, "cheap": 1 * said})
    cheap = {"cheap": ba.Annotator(CHEAP, errors if arm == "told" else None)}
    table = ba.Table(
        truth[known.features].assign(**{known.label: truth[known.label][:LABELLED]}),
        label=known.label,
        views=known.views,
        classes=[0, 1],
        prices={known.label: EXPERT},
        annotators={} if arm == "expert alone" else cheap,
    )
    steps = 3 if bench.quick else None
    history = play(
        table, truth, ba.RiskReduction(LOSS), seed, steps=steps, classifier=MODELS["linear"]
    )
    last, items = history.iloc[-1], history["item"]
    counts = {"answers": (items == "cheap").sum(), "labels": (items == known.label).sum()}
    return {"total": last["spent"] + last["loss"], **last[["loss", "risk"]], **counts}


def against_told(bench):
    if not bench.data:
        return {}
    seeds, rates = bench.seed_range(SEEDS), RATES[:1] if bench.quick else RATES
    runs = bench.grid(total, arm=["learned", "told"], rate=rates, direction=DIRECTIONS, seed=seeds)
    alone = bench.grid(total, arm=["expert alone"], rate=[0], direction=DIRECTIONS[:1], seed=seeds)
    learned, told = (runs[runs["arm"] == arm].reset_index() for arm in ("learned", "told"))
    runs = learned.assign(
        told=told["total"], alone=learned["seed"].map(alone.set_index("seed")["total"])
    )
    columns = {
        "÷ told the rates": ("total", "told"),
        "÷ expert alone": ("total", "alone"),
        "risk ÷ loss": ("risk", "loss"),
    }
    by = ["direction", "rate"]
    means = runs.groupby(by, sort=False)[["total", "answers", "labels"]].mean().round().astype(int)
    is_held_out = runs["seed"].map(lambda seed: TABLES[seed % len(TABLES)] in HELD_OUT)
    runs["tables"] = np.where(is_held_out, "held out", "used in development")
    return {
        "Price plus loss": means.join(ratios(runs, by, columns)).sort_index(),
        "All rates together": ratios(runs, "tables", columns),
    }


def step_seconds(bench, model, annotators, seed):
    """Of 1,000 rows with ten features, 50 true labels and about 500 answers, over ten steps."""
    rng, rows = np.random.default_rng(seed), 1000
    truth = pd.DataFrame(rng.normal(size=(rows, 10))).add_prefix("x")
    y = 1 * (truth["x0"] + truth["x1"] + rng.logistic(size=rows) > 0)
    rates = rng.uniform(0.05, 0.45, annotators) if annotators > 1 else [0.25]
    said = pd.DataFrame({f"a{at}": y ^ (rng.random(rows) < e) for at, e in enumerate(rates)})
    asked = rng.integers(annotators, size=rows)[:, None] == np.arange(annotators)
    asked &= (rng.random(rows) < 0.5)[:, None]
    error = None if annotators > 1 else rates[0]
    table = ba.Table(
        truth.assign(y=y[:50]).join(said.where(asked)),
        label="y",
        prices={"y": EXPERT},
        annotators={name: ba.Annotator(CHEAP, error) for name in said},
    )
    study = ba.Study(table, MODELS[model], ba.RiskReduction(1000), random_seed=seed)
    purchase, start, steps = study.ask(), time.process_time(), 2 if bench.quick else 10
    for _ in range(steps):
        study.tell(purchase, said.assign(y=y).at[purchase.rows[0], purchase.item])
        purchase = study.ask()
    return {"seconds": (time.process_time() - start) / steps}


def hundred_annotators(bench):
    models, seeds = list(MODELS)[: 1 if bench.quick else None], bench.seed_range(SEEDS)
    runs = bench.timings(step_seconds, model=models, seed=seeds, annotators=[1, 100])

    def summarise(own):
        one, many = (own[own["annotators"] == count]["seconds"] for count in (1, 100))
        seconds = {"one, stated": one.mean().round(3), "a hundred, learned": many.mean().round(3)}
        return pd.Series(seconds | {"ratio": ratio(many, one)})

    return {"CPU seconds for a step": runs.groupby("model", sort=False).apply(summarise)}
