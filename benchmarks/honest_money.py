"""Whether promises, stated risks and forecasts come true, on weak tables and on strong ones."""

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import bayesacq as ba
from benchmarks import replay
from benchmarks.harness import CRITERIA, SPEND_ALL, ratios
from benchmarks.tables import Known

TUNING = ("breast cancer", "australian", "heart", "yeast1", "bupa", "haberman")
HELD_OUT = ("wisconsin", "ionosphere", "mammographic", "pima", "german", "saheart")
THIRDS = ("weakest third", "middle third", "strongest third")

FORECASTS = ("lowest third", "middle third", "highest third")


def strength(bench, table):
    """Of the complete table, by another library's model."""
    known = bench.load(table)
    x, y = pd.get_dummies(known.truth[known.features]), known.truth[known.label].astype(str)
    model = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
    folds = StratifiedKFold(10, shuffle=True, random_state=0)
    return {"AUROC": cross_val_score(model, x, y, cv=folds, scoring="roc_auc").mean()}


def in_groups(bench, runs):
    """The runs by table from the weakest, and again by third, by set and all together."""
    tables = list(runs["table"].unique())
    strengths = bench.grid(strength, table=tables).set_index("table")["AUROC"].sort_values()
    thirds = {name: THIRDS[3 * at // len(tables)] for at, name in enumerate(strengths.index)}
    runs = runs.sort_values("table", key=lambda names: names.map(strengths), kind="stable")
    sets = runs["table"].map(lambda name: "tuning" if name in TUNING else "held out")
    names = runs["table"] + np.where(sets == "held out", " (held out)", "")
    groups = names, runs["table"].map(thirds), sets, "all"
    return pd.concat([runs.assign(table=group) for group in groups])


def summary(runs, means, quotients, digits=1):
    table = runs.groupby("table", sort=False)[means].mean().round(digits)
    return table.join(ratios(runs, "table", quotients))


def replays(bench, seeds):
    axes = {"setting": ["standard"], "criterion": ["risk reduction"], "seed": seeds}
    runs = bench.grid(replay.run, table=bench.available(*TUNING, *HELD_OUT), **axes)
    return runs.assign(removed=runs["start"] - runs["errors"])


def promises(bench):
    runs = in_groups(bench, replays(bench, bench.seed_range(10)))
    quotients = {
        "promised ÷ removed": ("promised", "removed"),
        "risk stated ÷ errors left": ("stated", "errors"),
    }
    return {"Errors": summary(runs, ["promised", "removed"], quotients)}


def run_forecast(bench, table, seed):
    on, budget = bench.load(table).replay(seed), 0.3 if bench.quick else 5
    study = ba.Study(on, criterion=CRITERIA["risk reduction"], budget=budget, random_seed=seed)
    end = ba.forecast(study, futures=2 if bench.quick else 16, progressbar=False).curve.iloc[-1]
    return (end[["saving", "low", "high"]] / SPEND_ALL).to_dict()


def forecasts(bench):
    runs = replays(bench, seeds := bench.seed_range(10))
    runs = runs.merge(bench.grid(run_forecast, table=runs["table"].unique(), seed=seeds))
    runs = runs.rename(columns={"saving": "forecast", "removed": "saved"})
    runs["in the 80% interval"] = runs["saved"].between(runs["low"], runs["high"])
    means, quotients = ["forecast", "saved", "in the 80% interval"], ("forecast", "saved")
    frame = summary(in_groups(bench, runs), means, {"forecast ÷ saved": quotients}, 2)
    by_forecast = runs.sort_values("forecast")
    by_forecast["table"] = np.array(FORECASTS)[3 * np.arange(len(runs)) // len(runs)]
    honesty = {"forecast ÷ saved": quotients, "promised ÷ saved": ("promised", "saved")}
    return {
        "Errors": frame,
        "By what was forecast": summary(
            by_forecast, ["forecast", "promised", "saved"], honesty
        ).rename_axis("runs"),
        "headline": f"Over {runs['table'].nunique()} real tables, the forecast is "
        f"{frame.at['all', 'forecast ÷ saved']} times the saving that the study then makes.",
    }


def run_hundred(bench, table, labels, seed):
    """The standard replay from 100 labels, until the study stops."""
    known = bench.load(table)
    if labels == "coin flips":
        flips = np.random.default_rng([seed, *table.encode()]).integers(2, size=len(known.truth))
        known = Known(known.truth.assign(**{known.label: flips}), known.label, known.views)
    study = ba.Study(known.replay(seed, labelled=100, for_sale=46), random_seed=seed)
    no_signal = study.fit.model_weights["NoSignal"]
    path = ba.simulate(study, known.truth, steps=2 if bench.quick else None, progressbar=False)
    first, last = path.iloc[0], path.iloc[-1]
    return {
        "spent": study.spent,
        "NoSignal": no_signal,
        "stated before": first["risk"],
        "made before": first["errors"],
        "stated after": last["risk"],
        "made after": last["errors"],
        "promised": path["gain"].sum(),
    }


def hundred_labels(bench):
    tables, seeds = bench.available(*TUNING, *HELD_OUT), bench.seed_range(10)
    real, flips = (
        bench.grid(run_hundred, table=tables, labels=[labels], seed=seeds)
        for labels in ("real", "coin flips")
    )
    runs = real.assign(
        removed=real["made before"] - real["made after"],
        **{"spent on coin flips": flips["spent"], "NoSignal on coin flips": flips["NoSignal"]},
    )
    runs, spends = in_groups(bench, runs), ("spent on coin flips", "spent")
    quotients = {
        f"stated ÷ made {when}": (f"stated {when}", f"made {when}") for when in ("before", "after")
    } | {"promised ÷ removed": ("promised", "removed")}
    weights = ["NoSignal on coin flips", "NoSignal"]
    return {
        "Coin flips": summary(runs, [*spends, *weights], {"their spend ÷ the real one": spends}, 2),
        "Real labels": summary(runs, ["made before", "made after"], quotients),
    }
