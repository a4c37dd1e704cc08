"""What agreement and the graph add to separate classifiers, and co-training's peer."""

import numpy as np

import bayesacq as ba
from benchmarks.harness import play
from benchmarks.tables import Known

TASKS = {
    "fou+kar, 0-4 : 5-9": (("fou", "kar"), range(5), range(5, 10)),
    "fou+kar, 3 5 : 8 9": (("fou", "kar"), (3, 5), (8, 9)),
    "zer+kar, 2 3 : 5 8": (("zer", "kar"), (2, 3), (5, 8)),
}
MODELS = {
    "separate": ba.CoTraining(agreement=None, graph=None),
    "agreement": ba.CoTraining(graph=None),
    "agreement + graph": ba.CoTraining(),
}
ROWS, LABELS = 500, 16


def digits_task(bench, views, ones, others):
    known = bench.load("digits")
    truth = known.truth[known.truth["digit"].isin([*ones, *others])]
    views = {view: known.views[view] for view in views}
    columns = [column for view in views.values() for column in view]
    return Known(
        truth[columns].astype(float).copy().assign(y=truth["digit"].isin(ones) * 1), "y", views
    )


def lacking_views(known, seed, rows, labels, lacking, **settings):
    """A table in which this share of the rows lacks one view."""
    rng = np.random.default_rng(seed)
    df = known.truth.sample(rows, random_state=seed)
    lacks = np.where(rng.random(rows) < lacking, rng.integers(len(known.views), size=rows), -1)
    for at, columns in enumerate(known.views.values()):
        df.loc[lacks == at, columns] = np.nan
    df[known.label] = df[known.label].where(np.arange(rows) < labels)
    classes = sorted(known.truth[known.label].unique())
    return ba.Table(df, label=known.label, views=known.views, classes=classes, **settings)


def mvlearn_error(known, table, seed):
    from mvlearn.semi_supervised import CTClassifier
    from sklearn.linear_model import LogisticRegression
    from sklearn.preprocessing import scale

    views = [scale(table.frame[columns]) for columns in known.views.values()]
    y = table.frame["y"].astype(float).to_numpy()
    truth, errors = known.truth.loc[table.targets, "y"], []
    for base in (lambda: None, LogisticRegression):  # its default is naive Bayes
        peer = CTClassifier(base(), base(), p=1, n=1, random_state=seed).fit(views, y.copy())
        errors.append((peer.predict([view[LABELS:] for view in views]) != truth).mean())
    return dict(zip(("mvlearn, naive Bayes", "mvlearn, logistic"), errors))


def run(bench, task, seed):
    if task in TASKS:
        known = digits_task(bench, *TASKS[task])
    else:
        known = bench.load(task)
        columns = list(known.truth.columns)
        views = {
            name: columns[10 * at : 10 * at + 10]
            for at, name in enumerate(("mean", "error", "worst"))
        }
        known = Known(known.truth, known.label, views)

    def measure(table, classifier):
        return play(table, known.truth, ba.Random(), seed, classifier=classifier).iloc[0]

    result, table = {}, lacking_views(known, seed, ROWS, LABELS, 0.3)
    for name in list(MODELS)[-1:] if bench.quick else MODELS:
        measured = measure(table, MODELS[name])
        result |= {
            name: measured["errors"] / len(table.targets),
            f"log loss, {name}": measured["log_loss"],
        }
    if task in TASKS:
        complete = lacking_views(known, seed, ROWS, LABELS, 0)
        result["complete views"] = measure(complete, ba.CoTraining())["errors"] / len(
            complete.targets
        )
        result |= mvlearn_error(known, complete, seed)
    return result


def errors(bench):
    tasks = [*(TASKS if bench.data and not bench.quick else ()), "breast cancer"]
    means = bench.grid(run, task=tasks, seed=bench.seed_range(10)).drop(columns="seed")
    means = means.groupby("task", sort=False).mean().round(3)
    log_loss = means.filter(like="log loss")
    return {"Error rate": means.drop(columns=log_loss.columns), "Log loss": log_loss}
