"""The small clinic that the docstrings' examples use."""


def names():
    import numpy as np
    import pandas as pd
    import pymc as pm

    import bayesacq as ba

    rng = np.random.default_rng(0)
    ill = np.arange(60) % 2
    truth = pd.DataFrame(
        {
            "age": rng.normal(55 + 8 * ill, 10).round(),
            "crp": rng.lognormal(1 + ill, 0.6).round(1),
            "xray": rng.normal(1.5 * ill).round(2),
            "diagnosis": np.where(ill, "ill", "well"),
        }
    )
    df = truth.copy()
    df.loc[30:, "diagnosis"] = None
    df.loc[40:, ["crp", "xray"]] = np.nan
    table = ba.Table(
        df,
        label="diagnosis",
        views={"history": ["age"], "blood": ["crp"], "imaging": ["xray"]},
        prices={"diagnosis": 50, "blood": 5, "imaging": 20},
    )
    study = ba.Study(table, criterion=ba.RiskReduction(200), budget=100, random_seed=0)
    # End of the set-up.
    return {
        "np": np,
        "pd": pd,
        "pm": pm,
        "ba": ba,
        "truth": truth,
        "df": df,
        "table": table,
        "study": study,
    }
