"""The experiment of Krishnapuram and others, on independent views."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.metrics import roc_auc_score, roc_curve

import bayesacq as ba
from benchmarks import independent_views
from benchmarks.cotraining import lacking_views
from benchmarks.harness import interval
from benchmarks.tables import Known

CRITERIA = {"random": ba.Random(), "information": ba.InformationGain()}
# The first is like the paper's mines: a wide view, a narrow one, and a rare class.
INDEPENDENT = ("60 + 9, 1.5, one in five", "30 + 30, 1.3", "spam + australian")
ROWS, LACKING = 700, 0.6
RATES = np.linspace(0, 0.4, 41)  # of false positives, as far as they are drawn


class Stage(NamedTuple):
    labels: int  # at the start
    kind: str
    of_labelled: bool
    count: int  # the paper's
    refits: int


LABELS = "100 labels"
STAGES = {
    LABELS: Stage(16, "label", False, 100, 25),
    "27 views of labelled rows": Stage(100, "view", True, 27, 3),
    "129 views of unlabelled rows": Stage(100, "view", False, 129, 3),
}


def leaders(study, stage, size):
    ranking, y = study.rank(), study.table.frame["y"]
    wanted = ranking["row"].map(y.notna()) == stage.of_labelled
    return ranking.loc[wanted, "purchase"].head(size)


def play(study, truth, stage):
    """Buys the stage's purchases, and judges the rows that are left without a label."""
    for size in np.diff(np.linspace(0, stage.count, stage.refits + 1).astype(int)).tolist():
        cells = [(p.rows[0], column) for p in leaders(study, stage, size) for column in p.columns]
        study.enter({cell: truth.at[cell] for cell in cells})
    y = study.table.frame["y"]
    actual, p = truth.loc[y.index[y.isna()], "y"], study.predict()[1][y.isna()]
    false, true, _ = roc_curve(actual, p)
    return {
        "AUC": roc_auc_score(actual, p),
        "errors": ((p > 0.5) != actual).sum(),
        "found": (y.iloc[stage.labels :] == 1).sum(),
        "roc": np.interp(RATES, false, true).round(3),
    }


def ways_to_buy(title):
    """By name: a criterion, and the stage as it plays it."""
    stage = STAGES[title]
    ways = {name: (criterion, stage) for name, criterion in CRITERIA.items()}
    ways["random"] = CRITERIA["random"], stage._replace(refits=1)
    if stage.of_labelled:  # what there is to gain
        ways["every such view"] = CRITERIA["random"], stage._replace(count=ROWS, refits=1)
    return ways


def run(bench, task, seed):
    known = independent_views.load(bench, task, seed, ROWS)
    prices, results = dict.fromkeys(["y", *known.views], 1), []
    for title, stage in STAGES.items():
        table = ba.Table(**lacking_views(known, seed, ROWS, stage.labels, LACKING), prices=prices)
        settings = {"kinds": [stage.kind], "inference": ba.Laplace(256), "random_seed": seed}
        for name, (criterion, played) in ways_to_buy(title).items():
            study = ba.Study(table, ba.CoTraining(), criterion, **settings)
            results.append({"stage": title, "criterion": name} | play(study, known.truth, played))
    return results


def on_new_rows(bench, task, seed):
    """Labels again, judged on rows that were never for sale, so that none can be taken out."""
    known, stage = independent_views.load(bench, task, seed, 3 * ROWS), STAGES[LABELS]
    table = ba.Table(**lacking_views(known, seed, ROWS, stage.labels, LACKING), prices={"y": 1})
    others = Known(known.truth.drop(table.ids), known.label, known.views)
    new = lacking_views(others, seed, 2 * ROWS, 0, LACKING)["df"].drop(columns="y")
    settings = {"kinds": ["label"], "inference": ba.Laplace(256), "random_seed": seed}
    results = []
    for name, (criterion, played) in ways_to_buy(LABELS).items():
        study = ba.Study(table, ba.CoTraining(), criterion, **settings)
        play(study, known.truth, played)
        auc = roc_auc_score(known.truth.loc[new.index, "y"], study.predict(new)[1])
        results.append({"stage": task, "criterion": name, "AUC": auc})
    return results


def roc_curves(runs):
    figure = Figure(figsize=(11, 3.6), layout="constrained")
    axes = figure.subplots(1, len(STAGES), sharey=True)
    for ax, (stage, group) in zip(axes, runs.groupby("stage", sort=False)):
        for name, curves in group.groupby("criterion", sort=False)["roc"]:
            ax.plot(RATES, np.mean(list(curves), 0), label=name)
        ax.set(title=stage, xlabel="false positive rate", xlim=(0, 0.4), ylim=(0.6, 1))
    axes[0].set_ylabel("true positive rate")
    axes[1].legend(frameon=False)  # it has every curve
    return figure


def against_random(runs, value, digits):
    """By stage, the mean for random buying, and each other's difference from it."""

    def summarise(group):
        wide = group.pivot(index="seed", columns="criterion", values=value)
        leads = {name: interval(wide[name] - wide["random"], digits) for name in wide}
        return leads | {"random": f"{wide['random'].mean():.{digits}f}"}

    summary = {stage: summarise(group) for stage, group in runs.groupby("stage", sort=False)}
    return pd.DataFrame(summary).loc[runs["criterion"].unique()].fillna("").rename_axis("criterion")


def on_independent_views(bench):
    if not bench.data or bench.quick:
        return {}
    runs = bench.grid(run, task=INDEPENDENT, seed=bench.seed_range(40))
    new = bench.grid(on_new_rows, task=INDEPENDENT[:2], seed=bench.seed_range(20))
    together = runs.groupby(["stage", "criterion", "seed"], sort=False)[["AUC", "errors"]].mean()
    runs = pd.concat([runs, together.reset_index().assign(task="together")])
    by_task = runs.groupby("task", sort=False)
    return {
        "AUC of random, and the lead over it": by_task.apply(against_random, "AUC", 4),
        "Errors of random, and the excess over it": by_task.apply(against_random, "errors", 1),
        "AUC after the labels, on 1,400 new rows": against_random(new, "AUC", 4),
        "ROC curves after each stage, on the first task": roc_curves(
            by_task.get_group(INDEPENDENT[0])
        ),
    }
