"""A Matérn term on `jura`: its errors beside kriging's, and where a batch falls."""

import warnings

import numpy as np
import pandas as pd
from scipy.spatial.distance import pdist
from scipy.special import ndtr
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import Matern, WhiteKernel

import bayesacq as ba
from benchmarks.harness import SPEND_ALL, interval

PLACE, SOIL = ["Xloc", "Yloc"], ["Landuse", "Rock"]
TERM = "matern(Xloc, Yloc)"
MODELS = {
    "Matérn term": ba.Formula(f"Cd ~ {TERM}"),
    "two Matérn terms": ba.Formula(f"Cd ~ {TERM} + matern(Xloc, Yloc, nu=2.5)"),
    "Matérn term, land use and rock": ba.Formula(f"Cd ~ Landuse + Rock + {TERM}"),
    "default, with land use and rock": None,
}
METALS = "Cd", "Co", "Cr", "Cu", "Ni", "Pb", "Zn"  # only the first was used in development
BATCH, SOLD = 15, {"validation sites": 259, "training sites": 60}


def jura(bench):
    return pd.read_csv(bench.folder("jura") / "table.csv", index_col="id")


def study_of(df, is_known, metal, model, criterion, seed, sold=None):
    table = ba.Table(
        df.assign(**{metal: df[metal].where(is_known)}),
        label=metal,
        views={"map": PLACE + SOIL},
        outcome="positive",
        prices={} if sold is None else {metal: pd.Series(1, df.index[sold])},
        targets=df.index[df["split"] != "train"],
    )
    model = model and ba.Formula(model.formula.replace("Cd", metal))
    return ba.Study(table, model, criterion, random_seed=seed)


def error(bench, metal, method, seed):
    is_train = (df := jura(bench))["split"] == "train"
    if method in MODELS:
        criterion = ba.RiskReduction(ba.AbsoluteError(1))
        guess = study_of(df, is_train, metal, MODELS[method], criterion, seed).decide()["decision"]
    else:
        kernels = [1.0 * Matern(nu=nu) + WhiteKernel() for nu in (0.5, 1.5, 2.5)]
        if method == "nested kriging":
            kernels = [own + 0.5 * Matern(3, nu=2.5) for own in kernels]
        settings = {"normalize_y": True, "n_restarts_optimizer": 2, "random_state": seed}
        known = df.loc[is_train, PLACE], np.log(df.loc[is_train, metal])
        with warnings.catch_warnings(action="ignore"):
            fits = [GaussianProcessRegressor(own, **settings).fit(*known) for own in kernels]
        kriging = max(fits, key=lambda fit: fit.log_marginal_likelihood_value_)
        guess = np.exp(kriging.predict(df[PLACE]))
    return {"error": (guess - df[metal]).abs()[~is_train].mean()}


def loss_removed(df, is_known, draws):
    """By a batch, in expectation: exact for a lognormal process with the fitted scales."""
    nu, reach, sigma, noise = (
        draws[name].mean() for name in (f"{TERM}_nu", f"{TERM}_range", f"{TERM}_sigma", "sigma")
    )
    kernel = sigma**2 * Matern(reach / 2, nu=nu) + 1.0 + WhiteKernel(noise**2)
    process = GaussianProcessRegressor(kernel, optimizer=None)
    process.fit(df.loc[is_known, PLACE], np.log(df.loc[is_known, "Cd"]))
    mean, covariance = process.predict(df[PLACE], return_cov=True)
    variance, is_target = covariance.diagonal(), (df["split"] != "train").to_numpy()

    def removed(rows):
        at = df.index.get_indexer(rows)
        explained = covariance[at] * np.linalg.solve(covariance[np.ix_(at, at)], covariance[at])
        left = (variance - explained.sum(0)).clip(0)
        # A lognormal's median errs by its mean times 2Φ(deviation) − 1.
        falls = 2 * np.exp(mean + variance / 2) * (ndtr(np.sqrt(variance)) - ndtr(np.sqrt(left)))
        return falls[is_target].sum()

    return removed


def greedily(sites, worth):
    chosen = []
    while len(chosen) < BATCH:
        chosen.append(max(sites.drop(chosen), key=lambda site: worth([*chosen, site])))
    return chosen


def batches(bench, sold, seed):
    """The targets are the validation sites. Of the training sites, all or 60 have labels."""
    is_train = (df := jura(bench))["split"] == "train"
    is_known = df.index.isin(df[is_train].sample(SOLD[sold], random_state=seed).index)
    for_sale = is_train & ~is_known if sold == "training sites" else ~is_train
    criterion = ba.RiskReduction(ba.AbsoluteError(SPEND_ALL))
    study = study_of(df, is_known, "Cd", MODELS["Matérn term"], criterion, seed, for_sale)
    draws, sites = study.fit.posterior.draws, df.index[for_sale]
    reach, removed = draws[f"{TERM}_range"][0], loss_removed(df, is_known, draws)
    chosen = {
        "the 15 highest gains": study.rank().nlargest(BATCH, "gain")["row"],
        "the batch": [purchase.rows[0] for purchase in study.ask_batch(BATCH)],
        "exact greedy": greedily(sites, removed),
        "farthest apart": greedily(sites, lambda rows: pdist(df.loc[rows, PLACE]).min(initial=9)),
        "random": df[for_sale].sample(BATCH, random_state=seed).index,
    }
    return [
        {"choice": name, "range": reach, "closest pair": apart.min()}
        | {
            "pairs within the range": (apart < reach).sum(),
            "within half": (apart < reach / 2).sum(),
            "loss removed": removed(rows),
        }
        for name, rows in chosen.items()
        for apart in [pdist(df.loc[rows, PLACE])]
    ]


def kriging(bench):
    if not bench.data or bench.quick:
        return {}
    seeds, methods = bench.seed_range(5), [*MODELS, "kriging", "nested kriging"]
    on_places = [name for name in methods if "rock" not in name]
    cadmium = bench.grid(error, metal=METALS[:1], method=methods, seed=seeds)
    others = bench.grid(error, metal=METALS[1:], method=on_places, seed=seeds[:3])
    errors = others.pivot_table("error", "method", "metal").loc[on_places]
    spread = bench.grid(batches, sold=list(SOLD), seed=seeds).drop(columns="seed")
    return {
        "Mean absolute error of cadmium": cadmium.groupby("method", sort=False)[["error"]].agg(
            lambda own: interval(own, 3)
        ),
        "Of the other metals, with three seeds": errors.round(2),
        "A batch of 15": spread.groupby(["sold", "choice"], sort=False).mean().round(2),
    }
