"""Survival, cross-validated beside lifelines' Cox and Weibull models."""

import json
import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.model_selection import StratifiedKFold

import bayesacq as ba
from benchmarks.harness import beside_best, interval, seed_means

LOGGED = "bili", "alk_phos", "ast", "chol", "trig", "protime", "copper"  # of `pbc`
# With and without a ridge.
PEERS = {"Cox": 0, "Cox, ridge": 0.1, "Weibull": 0, "Weibull, ridge": 0.1}
OURS = "Formula", "default"
METHODS = *OURS, *PEERS
# Kept out of development. They ship with lifelines, under these names of the time and the event.
HELD_OUT = {"gbsg2": ("time", "cens"), "lung": ("time", "status"), "rossi": ("week", "arrest")}
STEPS = np.arange(1, 11)


class Cohort(NamedTuple):
    df: pd.DataFrame
    views: dict | None
    times: np.ndarray  # the ten steps, of which the fifth is the Brier score's horizon


def cohort(bench, name):
    """The last step is about where a tenth of the rows are still followed."""
    from lifelines import datasets

    if name == "pbc":
        folder = bench.folder(name)
        views = json.loads((folder / "views.json").read_text())
        df = pd.read_csv(folder / "table.csv", index_col="id")
        return Cohort(df, views, np.floor(STEPS * 365.25))
    df = getattr(datasets, f"load_{name}")().drop(columns="inst", errors="ignore")
    df = df.rename(columns=dict(zip(HELD_OUT[name], ("days", "dead"))))
    df = df.rename(columns=lambda column: column.replace(".", "_"))
    return Cohort(df, None, np.floor(STEPS / 10 * (df["days"].quantile(0.9) - 1)))


def by_ours(method, train, test, views, times, seed):
    table = ba.Table(train, label="days", views=views, outcome=ba.Survival(event="dead"))
    terms = " + ".join(f"log({c})" if c in LOGGED else c for c in table.features)
    model = ba.Formula(f"days ~ {terms}") if method == "Formula" else None
    study = ba.Study(table, model, random_seed=seed)
    return np.column_stack([study.predict(test, above=time)["above"] for time in times])


def by_peer(method, train, test, views, times, seed):
    """On the same terms, with the median in each gap."""
    import lifelines

    terms = pd.get_dummies(pd.concat([train, test]), drop_first=True, dtype=float)
    terms = terms.assign(**{c: np.log(terms[c]) for c in LOGGED if c in terms})
    terms = terms.fillna(terms.loc[train.index].median())
    train, test = terms.loc[train.index], terms.loc[test.index]
    fitter = lifelines.CoxPHFitter if "Cox" in method else lifelines.WeibullAFTFitter
    with warnings.catch_warnings(action="ignore"):
        # With full Newton steps, Cox's fit diverges in some folds.
        options = {"step_size": 0.3} if "Cox" in method else None
        fitted = fitter(penalizer=PEERS[method]).fit(train, "days", "dead", fit_options=options)
        return np.column_stack([fitted.predict_survival_function(test, [t]).iloc[0] for t in times])


def cross_validated(bench, table, method, seed):
    from lifelines import KaplanMeierFitter
    from lifelines.utils import concordance_index

    df, views, times = cohort(bench, table)
    alive, predict = np.empty((len(df), len(times))), by_peer if method in PEERS else by_ours
    for train, test in StratifiedKFold(5, shuffle=True, random_state=seed).split(df, df["dead"]):
        alive[test] = predict(method, df.iloc[train], df.iloc[test], views, times, seed)
    days, dead, horizon = df["days"].to_numpy(), df["dead"].to_numpy(), times[4]
    followed = KaplanMeierFitter().fit(days, 1 - dead).predict(np.minimum(days - 0.5, horizon))
    weights = ((days > horizon) | (dead == 1)) / followed.to_numpy()
    observed = KaplanMeierFitter().fit(days, dead).predict(times).to_numpy()
    return {
        "concordance": concordance_index(days, alive[:, 4], dead),
        "Brier": (weights * (alive[:, 4] - (days > horizon)) ** 2).mean(),
        **{f"gap to step {n}": np.abs(alive.mean(0) - observed)[:n].max() for n in (5, 9, 10)},
    }


def summary(runs):
    ours = runs[runs["method"] == METHODS[0]]

    def summarise(own):
        found = {}
        for name in ("concordance", "Brier"):
            found[name] = f"{own[name].mean():.4f}"
            lead = interval(own[name].to_numpy() - ours[name].to_numpy(), 4)
            found[f"{name} − Formula's"] = lead * (own.name != METHODS[0])
        return pd.concat([pd.Series(found), own.filter(like="gap").max().map("{:.3f}".format)])

    return runs.groupby("method", sort=False).apply(summarise)


def pbc(bench):
    if not bench.data or bench.quick:
        return {}
    runs = bench.grid(cross_validated, table=["pbc"], method=METHODS, seed=bench.seed_range(10))
    seeds = seed_means(runs, "method", "concordance")
    names = {name: f"lifelines' {name.replace(', ', ' with a ')}" for name in PEERS}
    found = (beside_best(seeds.rename(columns=names), own, names.values(), 4) for own in OURS)
    return {
        "Five folds": summary(runs),
        "headline": "For survival on `pbc`, a formula's concordance is {}. The default model's is "
        "{}.".format(*found),
    }


def held_out(bench):
    if bench.quick:
        return {}
    seeds = bench.seed_range(5)
    runs = bench.grid(cross_validated, table=list(HELD_OUT), method=METHODS, seed=seeds)
    return {
        "Five folds": pd.concat(
            {name: summary(own) for name, own in runs.groupby("table")}, names=["table"]
        )
    }
