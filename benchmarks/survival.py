"""Survival on `pbc`, cross-validated beside lifelines' Cox and Weibull models."""

import json
import warnings

import numpy as np
import pandas as pd
from sklearn.model_selection import StratifiedKFold

import bayesacq as ba
from benchmarks.harness import interval

FIVE_YEARS, YEARS = 1826, np.arange(1, 11) * 365.25
LOGGED = "bili", "alk_phos", "ast", "chol", "trig", "protime", "copper"
# With and without a ridge.
PEERS = {"Cox": 0, "Cox, ridge": 0.1, "Weibull": 0, "Weibull, ridge": 0.1}
METHODS = "Formula", "default", *PEERS


def by_ours(method, train, test, views, times, seed):
    table = ba.Table(train, label="days", views=views, outcome=ba.Survival(event="dead"))
    terms = " + ".join(f"log({c})" if c in LOGGED else c for c in table.features)
    model = ba.Formula(f"days ~ {terms}") if method == "Formula" else None
    study = ba.Study(table, model, random_seed=seed)
    return np.column_stack([study.predict(test, above=time)["above"] for time in times])


def by_peer(method, train, test, views, times, seed):
    """On the same terms, with the median in each gap."""
    import lifelines

    def terms(df):
        return df.assign(sex=1.0 * (df["sex"] == "m"), **{c: np.log(df[c]) for c in LOGGED})

    fitter = lifelines.CoxPHFitter if "Cox" in method else lifelines.WeibullAFTFitter
    train, test = (terms(df).fillna(terms(train).median()) for df in (train, test))
    with warnings.catch_warnings(action="ignore"):
        # With full Newton steps, Cox's fit diverges in some folds.
        options = {"step_size": 0.3} if "Cox" in method else None
        fitted = fitter(penalizer=PEERS[method]).fit(train, "days", "dead", fit_options=options)
        return np.column_stack([fitted.predict_survival_function(test, [t]).iloc[0] for t in times])


def cross_validated(bench, method, seed):
    from lifelines import KaplanMeierFitter
    from lifelines.utils import concordance_index

    folder = bench.folder("pbc")
    df = pd.read_csv(folder / "table.csv", index_col="id")
    views, times = json.loads((folder / "views.json").read_text()), [FIVE_YEARS, *YEARS]
    alive, predict = np.empty((len(df), len(times))), by_peer if method in PEERS else by_ours
    for train, test in StratifiedKFold(5, shuffle=True, random_state=seed).split(df, df["dead"]):
        alive[test] = predict(method, df.iloc[train], df.iloc[test], views, times, seed)
    days, dead = df["days"].to_numpy(), df["dead"].to_numpy()
    followed = KaplanMeierFitter().fit(days, 1 - dead).predict(np.minimum(days - 0.5, FIVE_YEARS))
    weights = ((days > FIVE_YEARS) | (dead == 1)) / followed.to_numpy()
    observed = KaplanMeierFitter().fit(days, dead).predict(YEARS).to_numpy()
    return {
        "concordance": concordance_index(days, alive[:, 0], dead),
        "Brier": (weights * (alive[:, 0] - (days > FIVE_YEARS)) ** 2).mean(),
        **{f"to {n} years": np.abs(alive[:, 1:].mean(0) - observed)[:n].max() for n in (5, 9, 10)},
    }


def pbc(bench):
    if not bench.data or bench.quick:
        return {}
    runs = bench.grid(cross_validated, method=METHODS, seed=bench.seed_range(10))
    ours = runs[runs["method"] == METHODS[0]]

    def summarise(own):
        found = {}
        for name in ("concordance", "Brier"):
            found[name] = f"{own[name].mean():.4f}"
            lead = interval(own[name].to_numpy() - ours[name].to_numpy(), 4)
            found[f"{name} − Formula's"] = lead * (own.name != METHODS[0])
        gaps = own.filter(like="years").max().map("{:.3f}".format).add_prefix("gap ")
        return pd.concat([pd.Series(found), gaps])

    return {"Five folds": runs.groupby("method", sort=False).apply(summarise)}
