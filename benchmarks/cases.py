"""Advice on single cases, by the protocols of Turney, Covert and others, and AFA-Benchmark."""

import warnings
from itertools import combinations

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import KFold

import bayesacq as ba
from benchmarks.harness import interval, ratio, ratios
from benchmarks.speed import timed

THYROID_PRICES = {"TSH": 22.78, "T3": 11.41, "TT4": 14.51, "T4U": 11.41}
GDFS = {3: 0.9262, 5: 0.9576, 10: 0.9692}  # Covert and others (ICML 2023), from their notebook
BUDGETS = (3, 5, 10)

warnings.filterwarnings("ignore", ".*(far from|history)")


def subsets(names):
    return (list(some) for size in range(len(names) + 1) for some in combinations(names, size))


def thyroid_study(bench, seed):
    known = bench.load("thyroid")
    is_train = known.truth["split"] == known.truth["split"].iloc[0]
    train, test = known.truth[is_train], known.truth[~is_train]
    table = ba.Table(train, label=known.label, views=known.views, prices=THYROID_PRICES)
    return ba.Study(table, criterion=ba.RiskReduction(1000), random_seed=seed), test


def run_thyroid(bench, seed):
    study, test = thyroid_study(bench, seed)
    played = study.policy().replay(test, known=["history"], progressbar=False)
    everything = study.decide(test)
    digit_of = {(): "-"} | {(name,): str(at) for at, name in enumerate(THYROID_PRICES)}
    return {
        "spent": played["spent"].mean(),
        "loss": played["loss"].mean(),
        "stated": played["risk"].mean(),
        "loss, all known": 1000 * (everything["decision"] != test["diagnosis"]).mean(),
        "stated, all known": everything["risk"].mean(),
        "first tests": "".join(digit_of[tuple(items[:1])] for items in played["bought"]),
    }


def best_thyroid_panel(bench):
    study, test = thyroid_study(bench, 0)
    train, history = study.table.frame, list(study.table.views["history"])

    def panel_total(tests):
        model = HistGradientBoostingClassifier(random_state=0).fit(
            train[history + tests], train["diagnosis"]
        )
        wrong = model.predict(test[history + tests]) != test["diagnosis"]
        return sum(map(THYROID_PRICES.get, tests)) + 1000 * wrong.mean()

    return {"total": min(map(panel_total, subsets(THYROID_PRICES)))}


def thyroid(bench):
    if bench.quick or not bench.data:
        return {}
    runs = bench.grid(run_thyroid, seed=bench.seed_range(10))
    [panel], total = bench.grid(best_thyroid_panel)["total"], runs["spent"] + runs["loss"]
    agreed = np.mean([len(set(tests)) == 1 for tests in zip(*runs["first tests"])])
    figures = {
        "spent": interval(runs["spent"], 2),
        "loss": interval(runs["loss"], 2),
        "total": interval(total, 2),
        "total of the best fixed panel, with boosting": f"{panel:.2f}",
        "stated ÷ made": ratio(runs["stated"], runs["loss"]),
        "the same, all known": ratio(runs["stated, all known"], runs["loss, all known"]),
        "patients with one first advice for all seeds": f"{agreed:.1%}",
    }
    return {
        "A patient": pd.Series(figures, name="figure").to_frame(),
        "headline": f"On UCI's thyroid data, tests and wrong diagnoses come to {total.mean():.0f}"
        f" a patient. The best fixed panel needs {panel:.0f}.",
    }


def time_advice(bench, seed):
    study, test = thyroid_study(bench, seed)
    policy, cases = study.policy(), test[list(study.table.views["history"])]

    def through_the_study(at):
        study.add_rows(cases.iloc[[at]])
        study.decline(study.ask())  # or the next `ask` would only repeat it

    policy.advise(cases.iloc[0])
    return {
        "advise, one case": np.median([timed(policy.advise, cases.iloc[at]) for at in range(30)]),
        "add_rows and ask": np.median([timed(through_the_study, at) for at in range(3)]),
        "replay, 340 cases": timed(policy.replay, test[:340], ["history"]),
        "replay, 3,400 cases": timed(policy.replay, test[:3400], ["history"]),
    }


def advice_speed(bench):
    if bench.quick or not bench.data:
        return {}
    runs = bench.timings(time_advice, seed=bench.seed_range(5)).set_index("seed")
    return {"Seconds": runs.apply(interval, digits=3).to_frame("seconds")}


def on_a_budget(train, test, label, budgets, seed):
    """Every view costs 1, and the budget is spent. Gives a replay for each, then all known."""
    views = {column: [column] for column in train.columns.drop(label)}
    table = ba.Table(train, label=label, views=views, prices=dict.fromkeys(views, 1))
    study = ba.Study(table, criterion=ba.PredictiveInformation(), random_seed=seed)
    for budget in budgets:
        yield budget, study.policy(budget).replay(test, progressbar=False)
    decided = study.decide(test)
    yield (
        "all",
        decided.assign(
            loss=decided["decision"] != test[label], prediction=study.predict(test).iloc[:, -1]
        ),
    )


def judged(budget, played):
    return {"features": budget, "made": played["loss"].mean(), "stated": played["risk"].mean()}


def by_budget(runs, digits):
    means = runs.drop(columns=["seed", "stated"]).groupby("features", sort=False).mean()
    means.insert(0, "accuracy", 1 - means.pop("made"))
    return means.round(digits).join(ratios(runs, "features", {"stated ÷ made": ("stated", "made")}))


def run_spam(bench, seed):
    known = bench.load("spam")
    order = np.arange(len(known.truth))
    np.random.default_rng(0).shuffle(order)
    test, train = known.truth.iloc[order[:920]], known.truth.iloc[order[1840:]]
    return [
        judged(budget, played) | {"AUROC": roc_auc_score(test[known.label], played["prediction"])}
        for budget, played in on_a_budget(train, test, known.label, BUDGETS, seed)
    ]


def listed(values):
    *others, last = map(str, values)
    return f"{', '.join(others)} and {last}"


def spam(bench):
    if bench.quick or not bench.data:
        return {}
    runs = bench.grid(run_spam, seed=bench.seed_range(5))
    frame = by_budget(runs, 4).assign(GDFS=GDFS)
    ours, theirs = (
        listed(f"{frame.at[count, column]:.3f}" for count in BUDGETS)
        for column in ("AUROC", "GDFS")
    )
    return {
        "Spam": frame,
        "headline": f"On spam, with {listed(BUDGETS)} features bought for each "
        f"message, the AUROC is {ours}, against {theirs} for GDFS (Covert and others).",
    }


def cube_rows(count, rng, width=20):
    y, x = rng.integers(8, size=count), rng.normal(0.5, 0.3, (count, width))
    for bit in range(3):
        x[np.arange(count), y + bit] += (y >> bit & 1) - 0.5
    return pd.DataFrame(x).add_prefix("x").assign(y=y)


def run_cube(bench, seed):
    rng = np.random.default_rng(seed)
    train, test = (cube_rows(count, rng) for count in ((100, 20) if bench.quick else (600, 500)))
    return [
        judged(*one)
        for one in on_a_budget(train, test, "y", BUDGETS[: 1 if bench.quick else 3], seed)
    ]


def cube(bench):
    return {"CUBE": by_budget(bench.grid(run_cube, seed=bench.seed_range(5)), 3)}


def run_panels(bench, table, loss):
    """Each view costs 10. The best fixed panel is chosen in hindsight, under the same model."""
    known = bench.load(table)
    truth, prices = known.truth[[*known.features, known.label]], dict.fromkeys(known.views, 10)
    criterion, parts = ba.RiskReduction(loss), []
    for train, test in KFold(3, shuffle=True, random_state=0).split(truth):
        history, cases = truth.iloc[train], truth.iloc[test]
        on = ba.Table(history, label=known.label, views=known.views, prices=prices)
        policy = ba.Study(on, criterion=criterion, random_seed=0).policy()
        played = policy.replay(cases, progressbar=False)
        totals = {"policy": played["spent"] + played["loss"]}
        for panel in subsets(known.views):
            hidden = {c: np.nan for v in known.views if v not in panel for c in known.views[v]}
            wrong = policy.predict(cases.assign(**hidden)).idxmax(axis=1) != cases[known.label]
            totals["+".join(panel)] = 10 * len(panel) + loss * wrong
        parts.append(pd.DataFrame(totals))
    totals = pd.concat(parts)
    ours, best = totals.pop("policy"), totals[totals.mean().idxmin()]
    return {
        "policy": f"{ours.mean():.1f}",
        "best panel": f"{best.mean():.1f}",
        "policy − panel": interval(ours - best),
    }


def panels(bench):
    tables = bench.available("heart", "australian", "pima")
    runs = bench.grid(run_panels, table=tables, loss=[300] if bench.quick else [100, 300, 1000])
    return {"Spend and loss, a case": runs.set_index(["table", "loss"])}
