"""Users' hierarchies, centred and not, under the default inference and under a long NUTS run.

Each model reports its groups' deviations as "deviation".
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt
from scipy.special import expit

import bayesacq as ba
from bayesacq.inference.checks import check_posterior
from benchmarks.harness import ratios

FORMS = {"centred": True, "non-centred": False}
MINE_LOSS = np.array([[0, 20], [1, 0]])
# For graphs that are used once, where compiling would take several times as long as the fit.
UNCOMPILED = pytensor.compile.Mode("py", "fast_run").excluding("fusion")


def normal(name, sd, centred, **shape):
    return pm.Normal(name, 0, sd, **shape) if centred else pm.Normal(name, **shape) * sd


def intercepts(x, index, centred):
    sd = pm.HalfNormal("sd", 1)
    return sd, normal("u", sd, centred, dims="site")[index("site")]


def crossed(x, index, centred):
    sd = pm.HalfNormal("sd", 1), pm.HalfNormal("sd_rater", 1)
    u, v = normal("u", sd[0], centred, dims="site"), normal("v", sd[1], centred, dims="rater")
    return pt.stack(sd), u[index("site")] + v[index("rater")]


def correlated(x, index, centred):
    root, _, sd = pm.LKJCholeskyCov("root", n=2, eta=2, sd_dist=pm.HalfNormal.dist(1, shape=2))
    shape = len(pm.modelcontext(None).coords["site"]), 2
    if centred:
        u = pm.MvNormal("u", np.zeros(2), chol=root, shape=shape)[index("site")]
    else:
        u = (pm.Normal("u", shape=shape) @ root.T)[index("site")]
    return sd, u[:, 0] + u[:, 1] * x[:, 0]


def horseshoe(x, index, centred):
    sd = pm.HalfCauchy("sd", 0.3)
    local = pm.HalfCauchy("local", 1, dims="site")
    return sd, normal("u", sd * local, centred, dims="site")[index("site")]


def random_walk(x, index, centred):
    sd = pm.HalfNormal("sd", 1)
    if centred:
        u = pm.GaussianRandomWalk("u", 0, sd, init_dist=pm.Normal.dist(0, sd), dims="site")
    else:
        u = sd * pm.Normal("u", dims="site").cumsum()
    return sd, u[index("site")]


def declare(effects, centred, numeric, inputs):
    with pm.Model(coords=inputs.coords) as model:
        x = pm.Data("x", inputs.x)
        sd, by_group = effects(x, lambda name: pm.Data(f"{name}_idx", inputs[name]), centred)
        pm.Deterministic("deviation", sd)
        total = pm.Normal("level", 0, 1.5) + by_group + x @ pm.Normal("slope", dims="feature")
        pm.Deterministic(*(("mu", total) if numeric else ("p", pm.math.sigmoid(total))))
    return model


@dataclass(frozen=True)
class Setting:
    effects: object
    sites: int
    labels: int
    sd: float
    numeric: bool = False

    def table(self, seed):
        rng, rows = np.random.default_rng(seed), self.labels + 50
        site, rater = rng.permutation(np.arange(rows) % self.sites), rng.integers(6, size=rows)
        a, u = rng.normal(size=rows), rng.normal(0, self.sd, (2, self.sites))
        total = a - 0.5 + u[0, site] * (site < 3 if self.effects is horseshoe else 1)
        if self.effects is correlated:
            total += (0.4 * u[0] + 0.4 * u[1])[site] * a
        if self.effects is crossed:
            total += rng.normal(0, 0.3, 6)[rater]
        y = total + rng.normal(0, 0.5, rows) if self.numeric else rng.random(rows) < expit(total)
        frame = pd.DataFrame({"a": a, "y": np.where(np.arange(rows) < self.labels, y, np.nan)})
        frame["site"], frame["rater"] = [f"s{s:03}" for s in site], [f"r{r}" for r in rater]
        outcome = {"outcome": ba.Continuous()} if self.numeric else {}
        return ba.Table(frame, label="y", views={"a": ["a"]}, **outcome)

    def study(self, seed, centred, **settings):
        model = partial(declare, self.effects, centred, self.numeric)
        return ba.Study(self.table(seed), model, random_seed=seed, **settings)

    @property
    def is_well_measured(self):
        """Whether the labels say more of a group than the prior: NUTS then needs it centred."""
        information = self.labels / self.sites * (4 if self.numeric else 0.2)
        return information * self.sd**2 > 10 and self.effects is intercepts


SETTINGS = {
    "3 sites": Setting(intercepts, 3, 150, 1),
    "150 sites": Setting(intercepts, 150, 300, 1),
    "numbers": Setting(intercepts, 12, 240, 2, numeric=True),
    "sites and raters": Setting(crossed, 20, 200, 1),
    "correlated slopes": Setting(correlated, 15, 200, 1),
    "horseshoe": Setting(horseshoe, 15, 200, 2.5),
    "random walk": Setting(random_walk, 30, 100, 0.1),
}


def long_run(bench, draws):
    return ba.NUTS(64, 50, 2) if bench.quick else ba.NUTS(draws // 2, 700, 2, 0.95)


def warns(study):
    return any(verdict.failed for verdict in check_posterior(study.fit.posterior))


def deviations(study):
    """The mean, and the 5% and 95% quantiles: (statistic, deviation)."""
    draws = study.fit.posterior.draws["deviation"].reshape(study.fit.n_draws, -1)
    return np.vstack([draws.mean(0), np.quantile(draws, [0.05, 0.95], axis=0)])


def made_up(bench, setting, seed):
    """Errors are the largest over the model's deviations, as shares of the long run's mean."""
    chosen = SETTINGS[setting]
    long = chosen.study(seed, chosen.is_well_measured, inference=long_run(bench, 4000))
    reference, rows = deviations(long), []
    for form, centred in FORMS.items():
        with pytensor.config.change_flags(mode=UNCOMPILED):
            study = chosen.study(seed, centred)
            errors = (np.abs(deviations(study) - reference) / reference[0]).max(1)
        rows.append(
            {
                "form": form,
                **dict(zip(("error of mean", "of 5%", "of 95%"), map(float, errors))),
                "warnings": warns(study),
                "sound references": not warns(long),
            }
        )
    return rows


def landmine(bench, seed):
    """An intercept for each field; 600 rows, of which 100 have a label."""
    known = bench.load("landmine")
    rows = known.truth.sample(120 if bench.quick else 600, random_state=seed)
    rows = rows.assign(site=rows.pop("field").map("field {}".format))
    rows["mine"] = rows["mine"].where(np.arange(len(rows)) < 100)
    table = ba.Table(rows, label="mine", views=known.views, prices={"mine": 1})
    studies = {
        form: ba.Study(
            table,
            partial(declare, intercepts, centred, False),
            ba.RiskReduction(MINE_LOSS),
            random_seed=seed,
        )
        for form, centred in FORMS.items()
    }
    long = studies["non-centred"].variant(inference=long_run(bench, 8000))
    reference = long.rank().set_index("purchase")["gain"]
    return [
        {
            "form": form,
            "deviation": float(deviations(study)[0, 0]),
            "by NUTS": float(deviations(long)[0, 0]),
            "top pick": float(reference[study.rank()["purchase"].iloc[0]]),
            "best": float(reference.max()),
            "warnings": warns(study),
            "sound references": not warns(long),
        }
        for form, study in studies.items()
    ]


def fields_table(runs):
    columns = {
        "deviation ÷ NUTS's": ("deviation", "by NUTS"),
        "top pick ÷ best": ("top pick", "best"),
    }
    by_seed = runs.assign(
        error=(runs["deviation"] / runs["by NUTS"] - 1).abs(), kept=runs["top pick"] / runs["best"]
    ).groupby("form")
    frame = ratios(runs, "form", columns)
    frame.insert(1, "largest error", by_seed["error"].max().round(2))
    frame["worst pick"] = by_seed["kept"].min().round(2)
    return frame.join(by_seed[["warnings", "sound references"]].mean().round(2))


def against_nuts(bench):
    parts, seeds = {}, bench.seed_range(8)
    if bench.available("landmine"):
        runs = bench.grid(landmine, seed=seeds[:1] if bench.quick else seeds)
        parts["Landmine's fields"] = fields_table(runs)
    # Each run compiles a graph for NUTS, so a setting has three tables at most.
    count = 1 if bench.quick else None
    runs = bench.grid(made_up, setting=list(SETTINGS)[:count], seed=seeds[:3][:count])
    errors = runs.drop(columns="seed").groupby(["setting", "form"], sort=False).mean()
    return parts | {"Made-up hierarchies, the mean of three tables each": errors.round(2)}
