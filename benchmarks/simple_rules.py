"""What a sensible person would do: a fixed share of the budget on labels, and the rest on views."""

from copy import copy

import numpy as np
import pandas as pd

import bayesacq as ba
from bayesacq.analysis.on_offer import for_sale
from bayesacq.data.candidates import as_purchases
from benchmarks.harness import SPEND_ALL
from benchmarks.replay import SETTINGS, VIEW_PRICE, errors, tell

SHARES = (0.2, 0.4, 0.6, 0.8)
CHOICES = {
    "random": ba.Random(),
    "doubtful": ba.Uncertainty(),
    "our": ba.RiskReduction(SPEND_ALL, plan=False),
}


def splits(bench, settings):
    """For each of these settings and each share, the counts of labels and of views that it buys."""
    for setting in settings:
        price, budget = SETTINGS[setting]
        budget /= 10 if bench.quick else 1
        for share in SHARES:
            labels = int(share * budget / price + 1e-9)
            yield setting, share, labels, int((budget - labels * price) / VIEW_PRICE + 1e-9)


def errors_by_views(study, truth, criterion, rng):
    """The errors after none of the targets' views, after one, and so on, each the best of the rest.

    Such a view changes only its own row. So all rows take their next view in one pass, and the
    passes are merged into the order in which single purchases would have come.
    """
    study, (candidates, price) = copy(study), for_sale(study.variant(kinds=["view"]))
    is_open, targets = study.table.is_target[candidates.row], study.table.targets
    ceiling, steps = np.full(len(study.table.ids), np.inf), []

    def is_wrong():
        return study.decide()["decision"] != truth.loc[study.table.ids, study.table.label]

    wrong = is_wrong()
    start = wrong[targets].sum()
    while len(at := np.flatnonzero(is_open)):
        scored = study.fit, candidates[at], rng
        gain = (criterion.rescore(*scored) or criterion.score(*scored)).gain
        order = np.argsort(-gain, kind="stable")
        best = order[np.unique(candidates.row[at[order]], return_index=True)[1]]
        bought, rows = at[best], candidates.row[at[best]]
        purchases = as_purchases(study.table, candidates[bought], price[bought])
        study.enter({(p.rows[0], c): truth.at[p.rows[0], c] for p in purchases for c in p.columns})
        # A row's next view comes at once if it beats the last, which had beaten all the others.
        ceiling[rows], is_open[bought] = np.minimum(ceiling[rows], gain[best]), False
        wrong, before = is_wrong(), wrong
        steps += zip(ceiling[rows], (1 * wrong - before).iloc[rows])
    steps = pd.DataFrame(steps, columns=["gain", "errors"])
    in_turn = steps.sort_values("gain", ascending=False, kind="stable")["errors"]
    return start + np.append(0, in_turn.cumsum())


def run(bench, table, settings, labels, seed):
    """Labels have one price, so one order of them serves every share and setting."""
    known, rng, rows = bench.load(table), np.random.default_rng(seed), []
    criterion, wanted = CHOICES[labels], list(splits(bench, settings))
    study = ba.Study(known.replay(seed), criterion=criterion, kinds=["label"], random_seed=seed)
    for count in sorted({count for _, _, count, _ in wanted}):
        while lacking := count - len(study.history):
            # From the ranking, since a fixed share does not stop.
            tell(
                study, known.truth, study.rank()["purchase"][: lacking if labels == "random" else 1]
            )
        for views, choice in CHOICES.items():
            left = errors_by_views(study, known.truth, choice, rng)
            rows += [
                {
                    "setting": setting,
                    "share": share,
                    "views": views,
                    "errors": left[min(bought, len(left) - 1)],
                }
                for setting, share, own, bought in wanted
                if own == count
            ]
    return rows


def run_in_two_studies(bench, table, seed):
    """Our labels for 60%, and then our views, among which are those of labelled rows."""
    known, budget = bench.load(table), 0.5 if bench.quick else SETTINGS["standard"][1]
    parts = {"criterion": CHOICES["our"], "kinds": ["label"], "budget": 0.6 * budget}
    study = ba.Study(known.replay(seed), **parts, random_seed=seed)
    ba.simulate(study, known.truth, progressbar=False)
    study = study.variant(kinds=["view"], budget=budget)
    ba.simulate(study, known.truth, progressbar=False)
    return {"errors": errors(study, known.truth)}
