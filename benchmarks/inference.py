"""The default inference against a long NUTS run, and `mcse` against the spread over seeds."""

import numpy as np

import bayesacq as ba


def long_run(bench, study):
    """Again with smaller steps if `diagnose` warns: a chain can stick in the prior's funnel."""
    draws, tune = (64, 50) if bench.quick else (4000, 500)
    for target_accept in (0.9, 0.99):
        long = study.variant(inference=ba.NUTS(draws, tune, 2, target_accept))
        if (sound := "approximation" not in ba.diagnose(long).warnings) or bench.quick:
            break
    return long, sound


def run(bench, table, replay):
    study = ba.Study(bench.load(table).replay(replay), ba.MarginalLogistic(), random_seed=0)
    seeds = {seed: {"random_seed": seed} for seed in range(1, 3 if bench.quick else 11)}
    rankings = [study.variant(**parts).rank().set_index("purchase") for parts in seeds.values()]
    long, sound = long_run(bench, study)
    reference = long.rank().set_index("purchase")
    merit = reference["gain"] / reference["price"]
    gain, mcse = (
        np.array([r.loc[reference.index[:50], c] for r in rankings]) for c in ("gain", "mcse")
    )
    return {
        "top pick ÷ best": np.mean([merit[r.index[0]] for r in rankings]) / merit.max(),
        "mcse ÷ spread": np.median(np.sqrt((mcse**2).mean(0)) / gain.std(0, ddof=1)),
        "sound references": sound,
    }


def against_nuts(bench):
    tables = bench.available("australian", "heart", "saheart")
    runs = bench.grid(run, table=tables, replay=range(1 if bench.quick else bench.seeds or 3))
    return {
        "Against NUTS": runs.drop(columns="replay").groupby("table", sort=False).mean().round(2)
    }
