"""Whether `evaluate` covers the truth after an active study, beside plain cross-validation."""

import numpy as np
import pandas as pd

import bayesacq as ba
from bayesacq.data.folds import held_out
from benchmarks.harness import SPEND_ALL
from benchmarks.quantities import MODELS, TRIALS

TUNING, HELD_OUT = ("breast cancer", "heart"), ("pima", "wisconsin")
ROWS, LABELS, SHARE, BATCH = 296, 16, 0.25, 25
PRICES = {"label": 0.2, "view": 0.1}
BUDGET = 20  # a hundred labels
MISS = 4  # times a false alarm, so that the loss is not the error rate again


def gappy(known, hidden, seed):
    """This share of the views is hidden, and for sale like the label of every target."""
    rng, truth = np.random.default_rng(seed), known.truth.sample(ROWS, random_state=seed)
    df = truth.copy()
    for columns in known.views.values():
        df[columns] = df[columns].mask(pd.Series(rng.random(ROWS) < hidden, df.index), axis=0)
    df[known.label] = df[known.label].where(np.arange(ROWS) < LABELS)
    prices = dict.fromkeys(known.views, PRICES["view"]) | {known.label: PRICES["label"]}
    classes = list(truth[known.label].value_counts().index)
    return truth, ba.Table(df, label=known.label, views=known.views, classes=classes, prices=prices)


def measures(study, truth, ids, losses):
    """The accuracy and the mean loss of decisions from the features alone."""
    chances = study.predict().loc[ids].to_numpy()
    actual = pd.Index(study.table.classes).get_indexer(truth.loc[ids, study.table.label])
    met = losses[(chances @ losses.T).argmin(1), actual]
    return pd.DataFrame({"loss": met, "accuracy": chances.argmax(1) == actual})


def run(bench, table, model, hidden, seed):
    truth, on = gappy(bench.load(table), hidden, seed)
    losses = SPEND_ALL * np.array([[0, MISS], [1, 0]])
    criterion = ba.RiskReduction(pd.DataFrame(losses, on.classes, on.classes))
    budget = 6 if bench.quick else BUDGET
    study = ba.Study(on, MODELS[model], criterion, budget=budget, random_seed=seed, audit=SHARE)
    while batch := study.ask_batch(BATCH):
        cells = [(p.rows[0], column) for p in batch for column in p.columns]
        study.enter({cell: truth.at[cell] for cell in cells})
    found, actual = ba.evaluate(study), measures(study, truth, on.targets, losses).mean()
    labelled = on.ids[~study.table.gaps([on.label])[:, 0]]
    crossed = pd.concat(
        measures(ba.Study(without, MODELS[model], random_seed=seed), truth, ids, losses)
        for ids, without in held_out(study.table, labelled, 5)
    )
    found = found.assign(actual=actual, crossed=crossed.mean(), crossed_se=crossed.sem())
    found.loc["loss"] /= SPEND_ALL
    return (
        found.assign(audited=found.attrs["labels"]).reset_index(names="measure").to_dict("records")
    )


def coverage(
    bench,
    model="linear",
):
    tables = bench.available(*TUNING, *HELD_OUT)
    runs = bench.grid(
        run, table=tables, model=[model], hidden=[0.0], seed=bench.seed_range(TRIALS[model])
    )
    runs = runs.assign(
        table=runs["table"].map(lambda name: name + " (held out)" * (name in HELD_OUT)),
        covers=runs["actual"].between(runs["low"], runs["high"]),
        width=runs["high"] - runs["low"],
        crossed_covers=(runs["crossed"] - runs["actual"]).abs() <= 1.645 * runs["crossed_se"],
    )
    names = {
        "audited": "audit labels",
        "actual": "truth",
        "estimate": "estimate",
        "width": "width",
        "covers": "covers",
        "stated": "stated",
        "crossed": "cross-validation",
        "crossed_covers": "cross-validation covers",
    }
    return {
        measure.capitalize(): own.groupby("table", sort=False)[list(names)]
        .mean()
        .round(3)
        .rename(columns=names)
        for measure, own in runs.groupby("measure")
    }


def coverage_of_default(bench):
    return {} if bench.quick else coverage(bench, "default")
