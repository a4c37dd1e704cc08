"""Many classes, and a rare class with a lopsided loss."""

import numpy as np

import bayesacq as ba
from benchmarks.harness import BASELINES, SPEND_ALL, paired, play_to_the_end
from benchmarks.tables import Known

MINE_LOSS = np.array([[0, 20], [1, 0]])
SETTINGS = {
    "wine": ({"labelled": 9, "for_sale": 79, "targets": 90}, 2),
    "digits": ({"labelled": 30, "label_price": 0.2, "view_price": 0.1}, 4),
    "landmine": ({"labelled": 60, "for_sale": 300, "targets": 400}, 6),
}


def run(bench, table, criterion, seed):
    known, (sizes, budget) = bench.load(table), SETTINGS[table]
    if table == "digits":  # the leading columns of four true views
        views = {name: known.views[name][:6] for name in ("fou", "kar", "zer", "mor")}
        known = Known(known.truth, known.label, views)
    on = known.replay(seed, **sizes)
    loss = MINE_LOSS if table == "landmine" else 1 - np.eye(len(on.classes))
    chosen = BASELINES.get(criterion) or ba.RiskReduction(SPEND_ALL * loss)
    budget, judge = 0.3 if bench.quick else budget, ba.RiskReduction(loss)
    history = play_to_the_end(on, known.truth, chosen, seed, budget=budget, judge=judge)
    return {"start": history["loss"].iloc[0], "loss": history["loss"].iloc[-1]}


def classes(bench):
    criteria = [*BASELINES, "risk reduction"]
    runs = bench.grid(
        run, table=bench.available(*SETTINGS), criterion=criteria, seed=bench.seed_range(20)
    )
    left = paired(runs, "table", "criterion", "loss", "risk reduction")
    left.insert(0, "no purchase", runs.groupby("table")["start"].mean().round(1))
    return {"RiskCriterion left": left}
