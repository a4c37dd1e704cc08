"""Formulas: their posterior beside Bambi's, and what an intercept for each group is worth."""

import logging
import time
import warnings
from functools import cache, partial

import numpy as np
import pandas as pd
import pymc as pm

import bayesacq as ba
from benchmarks.harness import interval, paired, play, ratio

ROWS, GROUPS = 400, 12
# The formula, Bambi's family, and our outcome with the prior that Bambi gets on its own parameter.
CASES = {
    "logistic, varying intercepts": ("y ~ age + sex + (1|site)", "bernoulli", "classes"),
    "Gaussian, varying slopes": (
        "y ~ age + dose + (1 + dose|site)",
        "gaussian",
        ba.Continuous(noise=partial(pm.HalfNormal, sigma=1), tails=None, scale=3),
    ),
    "counts, offset": ("y ~ age + sex + offset(log(years))", "negativebinomial", ba.Count()),
}
DEVIATIONS = {"Intercept": 5, "age": 0.2, "sex": 2, "dose": 2, "1|site": 2, "dose|site": 1}
OWN = {"gaussian": ("sigma", "HalfNormal", {"sigma": 3})}
OWN["negativebinomial"] = "alpha", "LogNormal", {"mu": 1.2, "sigma": 1.2}
LOSS = ba.RiskReduction([[0, 1000], [100, 0]])
TERMS = {"with fields": " + (1|field)", "without": ""}
LABELLED, FOR_SALE, TARGETS, BOUGHT, BATCH = 20, 1000, 2000, 100, 10


def cohort(family, seed):
    """Sites differ in size, from a few rows to a quarter of all."""
    rng = np.random.default_rng(seed)
    site = rng.choice(GROUPS, ROWS, p=np.arange(1, GROUPS + 1) ** 2 / 650)
    df = pd.DataFrame(
        {
            "age": rng.normal(60, 10, ROWS).round(),
            "sex": rng.choice(["f", "m"], ROWS),
            "dose": rng.gamma(2, 1, ROWS),
            "years": rng.lognormal(0, 1, ROWS),
            "site": [f"site {at:02}" for at in site],
        }
    )
    common, (level, slope) = 0.04 * (df["age"] - 60), rng.normal(0, [[1], [0.4]], (2, GROUPS))
    of_sex = 0.5 * (df["sex"] == "m")
    labels = {
        "bernoulli": 1 * (common + of_sex + level[site] + rng.logistic(size=ROWS) > 0),
        "gaussian": rng.normal(common + level[site] + (0.7 + slope[site]) * df["dose"], 1.5),
        "negativebinomial": rng.poisson(
            np.exp(common + of_sex) * df["years"] * rng.gamma(4, 0.25, ROWS)
        ),
    }
    return df.assign(y=labels[family])


def by_bambi(formula, family, df, seed, **effort):
    import bambi

    logging.getLogger("bambi").setLevel(logging.ERROR)
    priors = {
        name: bambi.Prior(
            "Normal", mu=0, sigma=bambi.Prior("HalfNormal", sigma=sd) if "|" in name else sd
        )
        for name, sd in DEVIATIONS.items()
    }
    if own := OWN.get(family):
        priors[own[0]] = bambi.Prior(own[1], **own[2])
    with warnings.catch_warnings(action="ignore"):
        model = bambi.Model(formula, df, family=family, priors=priors)
        settings = {"chains": 4, "cores": 1, "quiet": True, "target_accept": 0.9}
        return model.fit(random_seed=seed, **settings | effort)["posterior"]


@cache
def warm_up(case):
    """So that what is timed is a refit, with all that PyTensor can keep compiled."""
    formula, family, _ = CASES[case]
    by_bambi(formula, family, cohort(family, 1000), 0, draws=10, tune=10, chains=1)


def beside_bambi(bench, case, seed):
    (formula, family, outcome), names = CASES[case], ba.Formula(CASES[case][0]).prior_names
    df, priors = cohort(family, seed), {}
    for name in names:
        sigma = DEVIATIONS[name.removesuffix("_sigma")]
        priors[name] = partial(pm.HalfNormal if "|" in name else pm.Normal, sigma=sigma)
    table = ba.Table(df.assign(y=df["y"][1:]), label="y", outcome=outcome)
    study = ba.Study(table, ba.Formula(formula, priors), random_seed=seed)
    _ = study.fit, warm_up(case)
    start = time.process_time()
    study.record(0, {"y": df.at[0, "y"]})
    fit, middle = study.fit, time.process_time()
    theirs, end = by_bambi(formula, family, df, seed), time.process_time()
    ours, draws = fit.idata["posterior"], ("chain", "draw")
    shared = [name for name in theirs if name in ours and not name.endswith("_offset")]
    means, ours_sd, sd = (
        np.concatenate([np.ravel(summary(name)) for name in shared])
        for summary in (
            lambda name: ours[name].mean(draws).values - theirs[name].mean(draws).values,
            lambda name: ours[name].std(draws),
            lambda name: theirs[name].std(draws),
        )
    )
    return {
        "entries": len(sd),
        "mean": np.abs(means / sd).max(),
        "narrowest": (ours_sd / sd).min(),
        "widest": (ours_sd / sd).max(),
        "ours": middle - start,
        "Bambi": end - middle,
    }


def posterior(bench):
    if bench.quick:
        return {}
    runs = bench.timings(beside_bambi, case=list(CASES), seed=bench.seed_range(5))

    def summarise(own):
        least, most = own["narrowest"].min(), own["widest"].max()
        return pd.Series(
            {
                "coefficients and scales": own["entries"].max(),
                "largest gap in means": f"{own['mean'].max():.2f}",
                "deviations ÷ Bambi's": f"{least:.2f} to {most:.2f}",
                "refit, seconds": f"{own['ours'].mean():.2f}",
                "Bambi's": f"{own['Bambi'].mean():.1f}",
                "times faster": ratio(own["Bambi"], own["ours"], 0),
            }
        )

    return {
        "Beside Bambi": runs.groupby("case", sort=False).apply(summarise),
        "headline": f"A formula refits in {runs['ours'].mean():.2f} s, against "
        f"{runs['Bambi'].mean():.0f} s for Bambi's NUTS. Its posterior means lie within "
        f"{runs['mean'].max():.2f} standard deviations of Bambi's.",
    }


def buying_labels(bench, model, seed):
    known = bench.load("landmine")
    truth = pd.read_csv(bench.folder("landmine") / "table.csv", index_col="id")
    formula = f"mine ~ {' + '.join(known.features)}{TERMS.get(model, '')}"
    classifier = ba.Formula(formula) if model in TERMS else ba.MarginalLogistic()
    sizes = {"labelled": LABELLED, "for_sale": FOR_SALE, "targets": TARGETS, "hidden": 0}
    table = ba.make_replay(
        truth, label="mine", views=known.views, label_price=1e-3, random_seed=seed, **sizes
    )
    history = play(table, truth, LOSS, seed, batch=BATCH, steps=BOUGHT, classifier=classifier)
    return {"labels": len(history) - 1, **history.iloc[-1][["loss", "risk", "auc"]]}


def with_many_labels(bench, terms, seed):
    """What each formula can reach: half of the table has labels, and the rest are the targets."""
    truth = pd.read_csv(bench.folder("landmine") / "table.csv", index_col="id")
    truth, features = truth.sample(frac=1, random_state=seed), bench.load("landmine").features
    known = truth["mine"][: len(truth) // 2]
    table = ba.Table(truth.assign(mine=known), label="mine", views={"radar": features})
    model = ba.Formula(f"mine ~ {' + '.join(features)}{TERMS[terms]}")
    return {"loss": play(table, truth, LOSS, seed, classifier=model)["loss"].iloc[0] / len(known)}


def fields(bench):
    if not bench.data or bench.quick:
        return {}
    models = "with fields", "without", "MarginalLogistic"
    runs = bench.grid(buying_labels, model=models, seed=bench.seed_range(10))
    runs = runs.assign(loss=runs["loss"] / TARGETS, table="landmine")
    each = runs.groupby("model", sort=False)
    many = bench.grid(with_many_labels, terms=list(TERMS), seed=bench.seed_range(10)[:5])
    return {
        "Loss for one target": paired(runs, "table", "model", "loss", models[0]),
        "With 7,410 labels": paired(
            many.assign(table="landmine"), "table", "terms", "loss", models[0]
        ),
        "At the end": each["auc"]
        .agg(partial(interval, digits=3))
        .to_frame()
        .join(each["labels"].min()),
    }
