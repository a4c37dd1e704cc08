"""Estimates of quantities: their errors and intervals, beside published designs and peers."""

import time
import warnings
from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

import numpy as np
import pandas as pd
import pymc as pm
from sklearn.ensemble import RandomForestClassifier

import bayesacq as ba
from benchmarks.harness import interval, ratio
from benchmarks.tables import Known

WAVES, LEVEL = 6, 0.9
ABOUT = "About the full table's value"
MODELS = {"linear": ba.MarginalLogistic(), "default": None}
TRIALS = {"linear": 200, "default": 30}
PUBLISHED_SIZES = {"hedge": 650, "first person plural": 2097}  # Gligorić and others
# The cheap prediction of each label, and a coefficient for it that has the wrong sign.
PROXIES = {"polite": ("llm_polite", -3)} | dict.fromkeys(
    ("disordered", "spam", "mine"), ("predicted", -3)
)


class Task(NamedTuple):
    load: Callable  # of the bench
    sold: str  # the column
    quantity: object
    count: int
    margin: float  # about what two thirds of the purchases give


def folder(name):
    return lambda bench: bench.load(name)


def rare(bench):
    """`alphafold`, with its disordered residues thinned to one in fifty."""
    known = bench.load("alphafold")
    others, disordered = (rows for _, rows in known.truth.groupby(known.label))
    truth = pd.concat([others, disordered.sample(len(others) // 49, random_state=0)]).sort_index()
    return Known(truth, known.label, known.views)


@cache
def scored(known, trained_on):
    """Up to 5,000 rows with the chance that a forest gives them, which has learned from others."""
    rows = known.truth.sample(frac=1, random_state=0)
    old, new = rows[:trained_on], rows[trained_on:][:5000].sort_index()
    forest = RandomForestClassifier(random_state=0).fit(old[known.features], old[known.label])
    kept = {"predicted": forest.predict_proba(new[known.features])[:, 1].clip(0.005, 0.995)}
    if known.label == "spam":
        kept["free"] = 1 * (new["Cont 16"] > 0)  # whether the word occurs
    return Known(new[[known.label]].assign(**kept), known.label, {"cheap": list(kept)})


def slope(label, feature):
    return ba.Coefficient(f"{label} ~ {feature}", feature)


RELAPSE = "relapse ~ central_histology + min(age, 1) + max(age, 1) + I(stage >= 3) * diameter"
TASKS = {
    "hedge": Task(folder("politeness"), "polite", slope("polite", "hedge"), 500, 0.3),
    "first person plural": Task(
        folder("politeness"), "polite", slope("polite", "first_person_plural"), 500, 0.3
    ),
    "alphafold": Task(
        folder("alphafold"), "disordered", slope("disordered", "phosphorylated"), 540, 0.27
    ),
    "wilms": Task(
        folder("wilms"),
        "central_histology",
        ba.Coefficient(RELAPSE, "central_histology"),
        720,
        0.27,
    ),
}
MEANS = {
    "share polite": Task(folder("politeness"), "polite", ba.Mean("polite"), 500, 0.04),
    "share disordered": Task(folder("alphafold"), "disordered", ba.Mean("disordered"), 540, 0.02),
    "a share of 2%": Task(rare, "disordered", ba.Mean("disordered"), 540, 0.012),
}
HELD_OUT = {
    "free": Task(
        lambda bench: scored(bench.load("spam"), 100), "spam", slope("spam", "free"), 500, 0.27
    ),
    "share of mines": Task(
        lambda bench: scored(bench.load("landmine"), 1000), "mine", ba.Mean("mine"), 500, 0.02
    ),
}
DEVELOPED = TASKS | MEANS
EVERY = DEVELOPED | HELD_OUT
STRAINED = [*TASKS, "a share of 2%"]


def gappy(known, task):
    """The table in which nothing of the column is known, and each value has a price of one."""
    classes = sorted(known.truth[known.label].unique())
    item = next((v for v, columns in known.views.items() if task.sold in columns), task.sold)
    df = known.truth.assign(**{task.sold: np.nan})
    return ba.Table(df, label=known.label, views=known.views, classes=classes, prices={item: 1})


def buy_wave(study, truth, task):
    """Whether there was one."""
    cells = [(p.rows[0], task.sold) for p in study.ask_batch(-(-task.count // WAVES))]
    return bool(study.enter({cell: truth.at[cell] for cell in cells}))


def wrong_model(label):
    """Sure that the cheap prediction says the opposite of what it does."""
    proxy, effect = PROXIES[label]
    return ba.MarginalLogistic(priors={proxy: partial(pm.Normal, mu=effect, sigma=0.01)})


def of_full_table(known, task):
    """The quantity, and the variance that one plain random row would leave in a population."""
    study = ba.Study(ba.Table(known.truth, label=known.label, views=known.views), MODELS["linear"])
    found = study.state.sample(task.quantity).interval(LEVEL, population=True)
    return found.estimate[0], len(known.truth) * found.se[0] ** 2


def judged(found, value):
    estimate, _, low, high = np.ravel(found)
    return {"error": estimate - value, "covers": low <= value <= high, "width": high - low}


def begun(known, task, seed, model, margin=None):
    criterion, budget = ba.Precision(task.quantity, margin=margin), None if margin else task.count
    return ba.Study(gappy(known, task), model, criterion, budget=budget, random_seed=seed)


def finished(study, known, task):
    while buy_wave(study, known.truth, task):
        pass
    return study


def run(bench, task, model, seed):
    known = (own := EVERY[task]).load(bench)
    study = finished(begun(known, own, seed, MODELS[model]), known, own)
    value, variance = of_full_table(known, own)
    wider = study.state.sample(own.quantity).interval(LEVEL, population=True)
    shared = {
        "variance": variance,
        "rows": len(known.truth),
        "population": judged(wider, 0)["width"],
    }
    return [
        {"method": method} | judged(row, value) | shared
        for method, row in ba.estimate(study, level=LEVEL).iterrows()
    ]


def outcome(study, known, task):
    found = finished(study, known, task).state.sample(task.quantity).interval(LEVEL)
    return judged(found, of_full_table(known, task)[0]) | {"purchases": study.spent}


def under_wrong_model(bench, task, seed):
    known = (own := EVERY[task]).load(bench)
    return outcome(begun(known, own, seed, wrong_model(own.sold)), known, own)


def to_margin(bench, task, model, seed):
    """With the purchases in all that were forecast after two waves."""
    known = (own := EVERY[task]).load(bench)
    study = begun(known, own, seed, MODELS[model], own.margin)
    for _ in range(2):
        buy_wave(study, known.truth, own)
    return {"forecast": study.spent + ba.forecast(study).purchases} | outcome(study, known, own)


def by_peers(bench, task, seed):
    """glide's active sampler gets the proxy's own deviation, a tenth of it spread evenly."""
    from glide.estimators import ASIMeanEstimator, PPIMeanEstimator
    from glide.samplers import ActiveSampler
    from ppi_py import ppi_mean_ci

    own = EVERY[task]
    truth = own.load(bench).truth
    y, proxy = (truth[name].to_numpy(float) for name in (own.sold, PROXIES[own.sold][0]))
    drawn = np.random.default_rng(seed).permutation(len(y)) < own.count
    sure = truth["llm_confidence"].to_numpy() if "llm_confidence" in truth else proxy
    doubt = np.sqrt(sure * (1 - sure))
    chances, chosen = ActiveSampler().sample(0.9 * doubt + 0.1 * doubt.mean(), own.count, seed)
    with warnings.catch_warnings(action="ignore"):  # of rows that its budget cut off
        of_glide = {
            "glide, random": PPIMeanEstimator().estimate(
                np.where(drawn, y, np.nan), proxy, confidence_level=LEVEL
            ),
            "glide, active": ASIMeanEstimator().estimate(
                np.where(chosen == 1, y, np.nan), proxy, chances, confidence_level=LEVEL
            ),
        }
    ends = {"ppi-python": np.ravel(ppi_mean_ci(y[drawn], proxy[drawn], proxy[~drawn], 1 - LEVEL))}
    for name, found in of_glide.items():
        ends[name] = found.confidence_interval.lower_bound, found.confidence_interval.upper_bound
    return [
        {"peer": name} | {"width": high - low, "covers": low <= y.mean() <= high}
        for name, (low, high) in ends.items()
    ]


def timed(bench, seed):
    """CPU seconds of a study that tells each label singly, and of fits to its six tables."""
    task = TASKS["hedge"]
    known, tables, start = task.load(bench), [], time.process_time()
    study = begun(known, task, seed, MODELS["linear"])
    while wave := study.ask_batch(-(-task.count // WAVES)):
        for purchase in wave:
            study.tell(purchase, known.truth.at[purchase.rows[0], task.sold])
        tables.append(study.table)
    ba.estimate(study)
    middle = time.process_time()
    for table in tables:
        _ = ba.Study(table, MODELS["linear"], random_seed=seed).fit
    return {"study": middle - start, "fits": time.process_time() - middle}


def root_mean_square(errors):
    """With the half-width of its 95% interval, by the delta method."""
    size = np.sqrt((errors**2).mean())
    return f"{size:.3g} ± {0.98 * (errors**2).sem() / size:.2g}"


def summarise(runs):
    design, unaided, posterior = (runs[runs["method"] == m] for m in runs["method"].unique())
    variance, rows = design["variance"].iloc[0], design["rows"].iloc[0]
    return pd.Series(
        {
            "error": root_mean_square(design["error"]),
            "covers": f"{design['covers'].mean():.3f}",
            "effective size": round(variance / ((design["error"] ** 2).mean() + variance / rows)),
            "unaided error": root_mean_square(unaided["error"]),
            "unaided covers": f"{unaided['covers'].mean():.3f}",
            "posterior covers": f"{posterior['covers'].mean():.3f}",
        }
    )


def _errors(bench, model, tasks, means):
    seeds = bench.seed_range(max(TRIALS[model], 100))  # 30 cannot tell 80% coverage from 90%
    runs = bench.grid(run, task=tasks, model=[model], seed=seeds)
    peers = bench.grid(by_peers, task=means, seed=seeds)
    design = runs[runs["method"] == "design"]
    both = pd.concat([design.assign(peer="ours", width=design["population"]), peers])
    both = both.assign(width=100 * both["width"])[both["task"].isin(means)]
    widths = both.groupby(["task", "peer"], sort=False)["width"].agg(interval, 2)
    covered = peers.pivot_table("covers", "task", "peer", sort=False).round(3)
    return {
        ABOUT: runs.groupby("task", sort=False).apply(summarise),
        "Width of the interval for the population, in points": widths.unstack(sort=False),
        "How often the peers' intervals hold the full table's value": covered,
    }


def errors(bench, model="linear", tasks=DEVELOPED):
    if not bench.data or bench.quick:
        return {}
    by_task = (tables := _errors(bench, model, tasks, MEANS))[ABOUT]
    by_task.insert(3, "published size", [PUBLISHED_SIZES.get(task, "") for task in by_task.index])
    sizes, covers = by_task["effective size"], by_task["covers"].filter(TASKS).astype(float)
    return {
        "headline": f"For two coefficients in a table of texts, 500 labels are worth "
        f"{sizes['hedge']:,} and {sizes['first person plural']:,} plain random ones, against "
        f"{PUBLISHED_SIZES['hedge']:,} and {PUBLISHED_SIZES['first person plural']:,} for Gligorić "
        f"and others. On {len(covers)} real coefficients, 90% intervals cover {covers.min():.0%} "
        f"to {covers.max():.0%} of the time.",
        **tables,
    }


def errors_of_default(bench):
    """The default has no part in `wilms`, where a feature is for sale."""
    return errors(bench, "default", [task for task in DEVELOPED if task != "wilms"])


def _of_strain(runs):
    groups, counts = runs.groupby("task", sort=False), ["purchases", "forecast"]
    found = groups.agg(error=("error", root_mean_square), covers=("covers", "mean")).round(3)
    return found.join(groups[runs.columns.intersection(counts)].mean().round().astype(int))


def wrong_models(bench, tasks=STRAINED):
    if not bench.data or bench.quick:
        return {}
    tasks = [task for task in tasks if EVERY[task].sold in PROXIES]
    runs = bench.grid(under_wrong_model, task=tasks, seed=bench.seed_range(TRIALS["linear"]))
    return {"Intervals": _of_strain(runs).drop(columns="purchases")}


def margins(bench, model="linear", tasks=STRAINED):
    if not bench.data or bench.quick:
        return {}
    seeds = bench.seed_range(TRIALS[model])
    return {"Intervals": _of_strain(bench.grid(to_margin, task=tasks, model=[model], seed=seeds))}


def margins_of_default(bench):
    return margins(bench, "default", [task for task in TASKS if task != "wilms"])


def held_out(bench):
    if not bench.data or bench.quick:
        return {}
    return _errors(bench, "linear", HELD_OUT, ["share of mines"]) | {
        "Under a wrong model": wrong_models(bench, HELD_OUT)["Intervals"],
        "Stopped by a margin": margins(bench, "linear", HELD_OUT)["Intervals"],
    }


def speed(bench):
    if not bench.data or bench.quick:
        return {}
    runs = bench.timings(timed, seed=bench.seed_range(10))
    row = runs[["study", "fits"]].mean().round(2).to_dict()
    return {
        "CPU seconds": pd.DataFrame(
            [row | {"ratio": ratio(runs["study"], runs["fits"])}], ["hedge"]
        )
    }
