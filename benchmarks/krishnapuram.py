"""The experiment of Krishnapuram and others, on a wide and a narrow view of the digits."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score, roc_curve

import bayesacq as ba
from benchmarks.cotraining import digits_task, lacking_views
from benchmarks.harness import SPEND_ALL, interval

CRITERIA = {
    "random": ba.Random(),
    "information": ba.InformationGain(),
    "risk reduction": ba.RiskReduction(SPEND_ALL),
}
# The paper's counts. The fit is renewed after every 4 labels, and each third of the views.
STAGES = {"100 labels": 100, "27 views of labelled rows": 27, "129 views of unlabelled rows": 129}
RATES = np.linspace(0, 1, 201)


def buy(study, truth, count, refits, wanted):
    """The leaders among the `wanted` purchases."""
    for size in np.diff(np.linspace(0, count, refits + 1).astype(int)):
        ranking = study.rank()
        for purchase in ranking.loc[wanted(ranking), "purchase"].head(size):
            study.tell(purchase, truth.loc[list(purchase.rows), list(purchase.columns)])


def run(bench, seed):
    known = digits_task(bench, ("pix", "mor"), (3, 8), (0, 1, 2, 4, 5, 6, 7, 9))
    prices = {"y": 1, "pix": 1, "mor": 1}
    results = []
    for stage, count in STAGES.items():
        labels = 16 if stage == "100 labels" else 100
        table = ba.Table(**lacking_views(known, seed, 700, labels, 0.6), prices=prices)
        labelled = table.ids[:labels]

        def wanted(ranking, stage=stage, labelled=labelled):
            if stage == "100 labels":
                return ranking["kind"] == "label"
            return ranking["row"].isin(labelled) == (stage == "27 views of labelled rows")

        kinds = ["label"] if stage == "100 labels" else ["view"]
        start = ba.Study(
            table,
            ba.CoTraining(),
            kinds=kinds,
            inference=ba.Laplace(256),
            random_seed=seed,
        )
        for name, criterion in CRITERIA.items():
            study = start.variant(criterion=criterion)
            refits = 1 if name == "random" else 25 if stage == "100 labels" else 3
            buy(study, known.truth, count, refits, wanted)
            y = study.table.frame["y"]
            truth, p = known.truth.loc[y.index[y.isna()], "y"], study.predict()[1][y.isna()]
            false, true, _ = roc_curve(truth, p)
            found = (y.iloc[labels:] == 1).sum()
            results.append(
                {
                    "stage": stage,
                    "criterion": name,
                    "auc": roc_auc_score(truth, p),
                    "found": found,
                    "roc": np.interp(RATES, false, true),
                }
            )
    return results


def experiment(bench):
    if not bench.data or bench.quick:
        return {}
    runs = bench.grid(run, seed=bench.seed_range(5))
    figure, axes = plt.subplots(
        1, len(STAGES), figsize=(11, 3.6), sharey=True, layout="constrained"
    )
    for ax, (stage, group) in zip(axes, runs.groupby("stage", sort=False)):
        for name, curves in group.groupby("criterion", sort=False)["roc"]:
            ax.plot(RATES, np.mean(list(curves), 0), label=name)
        ax.set(title=stage, xlabel="false positive rate", xlim=(0, 0.4), ylim=(0.6, 1))
    axes[0].set_ylabel("true positive rate")
    axes[0].legend(frameon=False)
    figure.savefig(bench.out / "krishnapuram.png", dpi=90)

    auc = runs.pivot(index=["stage", "seed"], columns="criterion", values="auc")[list(CRITERIA)]
    summary = {
        stage: {"random": f"{auc.loc[stage, 'random'].mean():.3f}"}
        | {
            name: interval(auc.loc[stage, name] - auc.loc[stage, "random"], 3)
            for name in list(CRITERIA)[1:]
        }
        for stage in STAGES
    }
    found = runs[runs["stage"] == "100 labels"].groupby("criterion", sort=False)["found"].mean()
    summary = pd.DataFrame(summary).assign(**{"positives found": found.round(1)})
    return {"AUC of random, and each criterion's lead over it": summary.rename_axis("criterion")}
