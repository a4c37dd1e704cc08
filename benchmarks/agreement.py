"""What agreement between views is worth where it is real, and what it costs where it is not."""

import pandas as pd

import bayesacq as ba
from benchmarks import cotraining, honest_money, independent_views
from benchmarks.harness import interval, ratio
from benchmarks.independent_views import HELD_OUT_PAIRS, MADE_UP, OTHER_SHAPES, TUNING_PAIRS
from benchmarks.released import LAST_RELEASE, map_at

MODELS = {
    "default": None,
    "CoTraining": ba.CoTraining(),
    "no agreement": ba.CoTraining(agreement=None),
}
OURS, BEFORE = ("default", "CoTraining"), "released default"
CUT = (*honest_money.TUNING, *honest_money.HELD_OUT)
HELD_OUT = (*HELD_OUT_PAIRS, *cotraining.HELD_OUT, *honest_money.HELD_OUT)
LABELS = 10, 16


def arguments(bench, task, labels, lacking, seed):
    is_dependent = task in cotraining.TASKS or task in CUT
    known = (
        cotraining.load(bench, task) if is_dependent else independent_views.load(bench, task, seed)
    )
    return known, cotraining.lacking_views(known, seed, labels=labels, lacking=lacking)


def ours(bench, task, labels, lacking, seed, model):
    known, settings = arguments(bench, task, labels, lacking, seed)
    table = ba.Table(**settings)
    predicted = ba.Study(table, MODELS[model], random_seed=seed).predict()
    return cotraining.judge(known, predicted.loc[table.targets])


def released(bench, points, seed, models):
    """All points at once, since starting the released package takes longer than a fit."""

    def predict(job):
        table, model = ba.Table(**job[0]), None if job[1] == "default" else ba.CoTraining()
        return ba.Study(table, model, random_seed=seed).predict().loc[table.targets]

    jobs = [(p, *arguments(bench, *p, seed), model) for p in points for model in models]
    found = map_at(LAST_RELEASE, predict, (job[2:] for job in jobs))
    return [
        dict(zip(("task", "labels", "lacking"), point), model=f"released {model}")
        | cotraining.judge(known, predicted)
        for (point, known, _, model), predicted in zip(jobs, found)
    ]


def errors(bench, tasks, seeds, labels=LABELS, lacking=(0,), models=MODELS, before=("default",)):
    """By task, labels, share lacking and seed, with a column for each model."""
    points = [[task, n, share] for task in tasks for n in labels for share in lacking]
    seeds = bench.seed_range(seeds)
    runs = [
        bench.grid(ours, task=tasks, labels=labels, lacking=lacking, seed=seeds, model=models),
        bench.grid(released, points=[points], seed=seeds, models=[before]),
    ]
    keys = ["task", "labels", "lacking", "seed"]
    return pd.concat(runs).pivot_table("error", keys, "model", sort=False)


def by_task(wide, describe, sets=None):
    """`describe` of the seeds' means: for each task, and for each named set of tasks."""
    tasks = wide.index.unique("task")
    sets = {task + " (held out)" * (task in HELD_OUT): [task] for task in tasks} | (sets or {})
    rows = {
        name: describe(wide[wide.index.isin(own, "task")].groupby("seed").mean())
        for name, own in sets.items()
        if tasks.isin(own).any()
    }
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("task")


def as_ratios(seeds):
    row = {name: f"{seeds[name].mean():.3f}" for name in (BEFORE, *OURS)}
    row |= {f"{name} ÷ released": ratio(seeds[name], seeds[BEFORE]) for name in OURS}
    return row | {"without agreement": interval(seeds["no agreement"] - seeds["CoTraining"], 3)}


def as_excess(seeds):
    row = {BEFORE: f"{seeds[BEFORE].mean():.3f}"}
    row |= {f"{name} − that": interval(seeds[name] - seeds[BEFORE], 3) for name in OURS}
    own = seeds["CoTraining"] - seeds["released CoTraining"]
    return row | {"CoTraining − released CoTraining": interval(own, 3)}


def by_labels(wide, describe):
    parts = {f"all, {n} labels": part for n, part in wide.groupby("labels")}
    rows = {name: describe(part.groupby("seed").mean()) for name, part in parts.items()}
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("task")


def made_up(bench):
    tasks = list(MADE_UP)[: 1 if bench.quick else None]
    labels, tables = LABELS[: 1 if bench.quick else None], {}
    for lacking, wide in errors(bench, tasks, 10, labels, (0, 0.5)).groupby("lacking"):
        parts = by_task(wide, as_ratios), by_labels(wide, as_ratios)
        tables[f"{lacking:.0%} of rows lack a view"] = pd.concat(parts)
    if not bench.quick:
        shapes = errors(bench, list(OTHER_SHAPES), 10, LABELS[:1])
        tables["Other shapes, with 10 labels"] = by_task(shapes, as_ratios)
    return tables


def real_pairs(bench):
    if not bench.data or bench.quick:
        return {}
    wide = errors(bench, [*TUNING_PAIRS, *HELD_OUT_PAIRS], 20)
    sets = {"tuning": TUNING_PAIRS, "held out": HELD_OUT_PAIRS}
    return {"Errors": pd.concat([by_task(wide, as_ratios, sets), by_labels(wide, as_ratios)])}


def dependent(bench):
    if not bench.data or bench.quick:
        return {}
    wide = errors(bench, [*cotraining.TASKS, *CUT], 10, models=OURS, before=OURS)
    sets = {
        f"{kind}, {name}": [task for task in tasks if (task in HELD_OUT) == is_held_out]
        for kind, tasks in (("digits", cotraining.TASKS), ("cut tables", CUT))
        for name, is_held_out in (("tuning", False), ("held out", True))
    }
    each_cut = by_task(wide[wide.index.isin(CUT, "task")], as_excess)
    together = by_task(wide, as_excess, sets).loc[list(sets)]
    return {"Errors": pd.concat([each_cut, together, by_labels(wide, as_excess)])}
