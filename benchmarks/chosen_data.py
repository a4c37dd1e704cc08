"""Whether the posterior stays right when the labels had a say in what was measured."""

import numpy as np
import pandas as pd
import pymc as pm
from scipy.optimize import minimize
from scipy.special import expit, ndtri

import bayesacq as ba
from benchmarks.harness import SPEND_ALL, interval, ratio

ROWS, TARGETS, AT_FIRST, PICKS, BATCH = 800, 60, 30, 150, 50
CASES, CONTROLS = 0.13, 0.12  # the share of a number's rows that are cases; of controls measured
EFFECTS = {"smooth": {"marker": 1.2, "age": 0.3}, "flag": {"marker": 2.0, "age": 0.3}}
MODELS = {"linear": ba.MarginalLogistic()}
MISTAKES = np.array([[0, 6], [1, 0]])  # a missed case costs as much as six false alarms
DRAWS = ba.Laplace(256)


def cohort(label, column, seed):
    """A marker that rises with age, and a label that rises with both."""
    rng, count = np.random.default_rng(seed), ROWS + TARGETS
    age = rng.normal(size=count)
    if column == "smooth":
        marker = age / 2 + rng.normal(size=count)
    else:
        marker = 1.0 * (rng.random(count) < expit(0.7 * age - 1.7))
    truth = pd.DataFrame({"marker": marker, "age": age})
    output = truth @ pd.Series(EFFECTS[column])
    if label == "class":
        return truth.assign(y=1.0 * (rng.random(count) < expit(output - 2.5)))
    return truth.assign(y=output + rng.normal(size=count))


def study_of(df, label, model, seed, **parts):
    table = ba.Table(
        df,
        label="y",
        outcome="classes" if label == "class" else "continuous",
        transforms={"marker": "linear", "age": "linear"},
        prices={"marker": 1},
    )
    criterion = ba.RiskReduction(SPEND_ALL**2 * (MISTAKES if label == "class" else 1))
    return ba.Study(table, MODELS[model], criterion, inference=DRAWS, random_seed=seed, **parts)


def by_case_control(truth, label, model, seed):
    """Every case is measured, and some controls."""
    df = truth[:ROWS]
    is_case = df["y"] == 1 if label == "class" else df["y"] > df["y"].quantile(1 - CASES)
    measured = is_case | (np.random.default_rng([seed, 1]).random(ROWS) < CONTROLS)
    return study_of(df.assign(marker=df["marker"].where(measured)), label, model, seed)


def by_own_buying(truth, label, model, seed):
    """A few rows and the targets are measured, and the study buys the marker of others."""
    is_target = truth.index >= ROWS
    measured = (truth.index < AT_FIRST) | is_target
    df = truth.assign(marker=truth["marker"].where(measured), y=truth["y"].mask(is_target))
    study = study_of(df, label, model, seed, budget=PICKS)
    # The risk stops once its gains are lost in their noise; information then spends the rest.
    for criterion in (study.criterion, ba.PredictiveInformation()):
        if study.spent < PICKS:
            study = study.variant(criterion=criterion)
        while batch := study.ask_batch(BATCH):
            study.enter({(p.rows[0], "marker"): truth.loc[p.rows[0], "marker"] for p in batch})
    return study


DESIGNS = {"case-control": by_case_control, "own buying": by_own_buying}


def by_maximum_likelihood(df):
    """The effects and their deviations, from the exact likelihood of a normal marker and label."""
    age, marker, y = (df[name].to_numpy(float) for name in ("age", "marker", "y"))
    seen = ~np.isnan(marker)

    def loss(theta):
        of_marker, of_age, level, marker_level, marker_slope = theta[:5]
        noise, spread = np.exp(theta[5:])
        expected = marker_level + marker_slope * age
        residual = y - level - of_marker * np.where(seen, marker, expected) - of_age * age
        variance = noise + ~seen * of_marker**2 * spread
        of_cells = ((marker - expected)[seen] ** 2 / spread + np.log(spread)).sum()
        return 0.5 * (of_cells + (residual**2 / variance + np.log(variance))[~np.isnan(y)].sum())

    best, steps = minimize(loss, np.eye(7)[0]).x, 1e-3 * np.eye(7)
    hessian = [
        [sum(s * t * loss(best + s * a + t * b) for s in (1, -1) for t in (1, -1)) for a in steps]
        for b in steps
    ]
    return best[:2], np.sqrt(np.diag(np.linalg.inv(np.divide(hessian, 4e-6))))[:2]


def run_effects(bench, model, design, label, column, seed):
    truth = cohort(label, column, seed)
    study = DESIGNS[design](truth, label, model, seed)
    measured = int(study.table.frame["marker"][:ROWS].count())
    studies = {
        "joint": study,
        "two steps": study.variant(mixture=ba.Mixture(joint=False)),
        "full table": study_of(truth[:ROWS], label, model, seed),
    }
    found = {fit: ba.effects(each) for fit, each in studies.items()}
    if (label, column) == ("number", "smooth"):
        effect, deviation = by_maximum_likelihood(study.table.frame)
        half = ndtri(0.95) * deviation
        ends = {"effect": effect, "low": effect - half, "high": effect + half}
        found["exact"] = pd.DataFrame(ends, ["marker", "age"])
    return [
        {"fit": fit, "of": name, "measured": measured, "effect": own["effect"]}
        | {"width": own["high"] - own["low"]}
        | {"covers": bool(own["low"] < EFFECTS[column][name] < own["high"])}
        for fit, each in found.items()
        for name, own in each.iterrows()
    ]


def effects(bench):
    tables = {"Effects": effects_table(bench, 100)}
    return tables | {"Own buying of a smooth marker, for a number": against_exact(bench, 100)}


def against_exact(bench, seeds):
    """The set-up whose likelihood has a closed form, on its seeds and on as many again."""
    count = len(bench.seed_range(seeds))
    setup = {"design": ["own buying"], "label": ["number"], "column": ["smooth"]}
    runs = bench.grid(run_effects, model=["linear"], **setup, seed=range(2 * count))
    wide = runs[runs["of"] == "marker"].pivot(index="seed", columns="fit")

    def summarise(part):
        covers, effect, width = part["covers"].mean(), part["effect"], part["width"]
        shift = (effect["joint"] - effect["exact"]) / width["exact"] * 2 * ndtri(0.95)
        return {
            "marker covered": f"{covers['joint']:.1%}",
            "by the exact likelihood": f"{covers['exact']:.1%}",
            "on the full table": f"{covers['full table']:.1%}",
            "width ÷ exact": ratio(width["joint"], width["exact"]),
            "effect − exact, in its deviations": interval(shift, 2),
        }

    parts = wide[:count], wide[count:], wide
    rows = {f"{part.index[0]} to {part.index[-1]}": summarise(part) for part in parts}
    return pd.DataFrame(rows).T.rename_axis("seeds")


def effects_table(bench, seeds):
    few = slice(1 if bench.quick else None)
    runs = bench.grid(
        run_effects,
        model=["linear"],
        design=list(DESIGNS),
        label=["class", "number"][few],
        column=list(EFFECTS)[few],
        seed=bench.seed_range(seeds),
    )

    def summarise(group):
        wide = group.pivot(index="seed", columns=["of", "fit"])
        effect, covers = wide["effect"]["marker"], wide["covers"].mean().map("{:.0%}".format)
        return pd.Series(
            {
                "measured": f"{group['measured'].mean():.0f}",
                "marker ÷ full table's": ratio(effect["joint"], effect["full table"]),
                "marker covered": covers["marker", "joint"],
                "age covered": covers["age", "joint"],
                "two steps: marker ÷ full table's": ratio(
                    effect["two steps"], effect["full table"]
                ),
                "two steps: marker covered": covers["marker", "two steps"],
                "full table: marker covered": covers["marker", "full table"],
            }
        )

    return runs.groupby(["design", "label", "column"], sort=False).apply(summarise)


def run_against_nuts(bench, label, column, seed):
    study = by_case_control(cohort(label, column, seed), label, "linear", seed).variant(
        inference=ba.Laplace(4096)
    )
    effort = 20 if bench.quick else 1000
    sampled = pm.sample(
        effort, tune=effort, chains=2, cores=1, model=study.fit.joint_model, var_names=["weights"],
        random_seed=0, quiet=True, compute_convergence_checks=False,
    )  # fmt: skip
    exact, fast = (
        np.concatenate(sampled.posterior["weights"].values),
        study.fit.posterior.draws["weights"],
    )
    return [
        {
            "weight": name,
            "shift": (own.mean() - other.mean()) / other.std(),
            "ratio": own.std() / other.std(),
            "divergences": int(sampled.sample_stats["diverging"].sum()),
        }
        for name, own, other in zip(study.fit.rows.coords["feature"], fast.T, exact.T)
    ]


def against_nuts(bench):
    few = slice(1 if bench.quick else None)
    kinds = {"label": ["class", "number"][few], "column": list(EFFECTS)[few]}
    runs = bench.grid(run_against_nuts, **kinds, seed=bench.seed_range(5)[few])
    frame = runs.groupby([*kinds, "weight"], sort=False).agg(
        **{
            "mean − NUTS's, in its deviations": ("shift", "mean"),
            "largest": ("shift", lambda shifts: max(shifts, key=abs)),
            "deviation ÷ NUTS's": ("ratio", "mean"),
            "least": ("ratio", "min"),
            "divergences": ("divergences", "sum"),
        }
    )
    return {"The fast path against NUTS on `joint_model`": frame.round(2)}
