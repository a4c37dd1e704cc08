"""The default inference against a long NUTS run, and `mcse` against the spread over seeds."""

import numpy as np

import bayesacq as ba
from benchmarks.harness import ratios


def long_run(bench, study):
    """Again with smaller steps if `diagnose` warns: a chain can stick in the prior's funnel."""
    draws, tune = (64, 50) if bench.quick else (4000, 500)
    for target_accept in (0.9, 0.99):
        long = study.variant(inference=ba.NUTS(draws, tune, 2, target_accept))
        if (sound := "approximation" not in ba.diagnose(long).warnings) or bench.quick:
            break
    return long, sound


def run(bench, table, seed):
    one_step = ba.RiskReduction(plan=False)  # so that the top pick is the best by gain
    study = ba.Study(bench.load(table).replay(seed), ba.MarginalLogistic(), one_step, random_seed=0)
    others = range(1, 3 if bench.quick else 11)
    rankings = [study.variant(random_seed=other).rank().set_index("purchase") for other in others]
    long, sound = long_run(bench, study)
    reference = long.rank().set_index("purchase")
    merit = reference["gain"] / reference["price"]
    gain, mcse = (
        np.array([r.loc[reference.index[:50], c] for r in rankings]) for c in ("gain", "mcse")
    )
    return {
        "top pick": np.mean([merit[r.index[0]] for r in rankings]),
        "best": merit.max(),
        "mcse": np.sqrt((mcse**2).mean(0)).mean(),
        "spread": gain.std(0, ddof=1).mean(),
        "sound": sound,
    }


def against_nuts(bench):
    tables, seeds = bench.available("australian", "heart", "saheart"), bench.seed_range(5)
    runs = bench.grid(run, table=tables, seed=seeds[:1] if bench.quick else seeds)
    columns = {"top pick ÷ best": ("top pick", "best"), "mcse ÷ spread": ("mcse", "spread")}
    frame = ratios(runs, "table", columns)
    frame["sound references"] = runs.groupby("table")["sound"].mean().round(2)
    return {"Against NUTS": frame}
