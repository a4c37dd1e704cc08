"""What a sensible person would do: a fixed share of the budget on labels, and the rest on views."""

import numpy as np
import pandas as pd

import bayesacq as ba
from bayesacq.analysis.simulation import true_labels
from bayesacq.planning.futures import Future
from benchmarks.harness import SPEND_ALL
from benchmarks.replay import SETTINGS, VIEW_PRICE, errors, tell

SHARES = (0, 0.2, 0.4, 0.6, 0.8, 1)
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
        for share in SHARES[3:4] if bench.quick else SHARES:
            labels = int(share * budget / price + 1e-9)
            yield setting, share, labels, int((budget - labels * price) / VIEW_PRICE + 1e-9)


def errors_by_views(study, truth, criterion, most, rng):
    """The errors after none of the targets' views, after one, and so on up to `most`, best first.

    Such a view changes only its own row. So all rows take their next view in one pass, and the
    passes are merged into the order in which single purchases would have come.
    """
    fit, table, (candidates, _) = study.fit, study.table, study.state.for_sale(["view"])
    x, labels = fit.read(truth.loc[table.ids, list(table.features)]).x, true_labels(table, truth)
    real = Future(criterion.decision_risk(fit), 0, x, labels)
    is_open, ceiling, steps = table.is_target[candidates.row], np.full(len(x), np.inf), []

    def mistakes(belief):
        risk = criterion.decision_risk(belief)
        return 1 * risk.loss.mistakes(risk.row_statistics(np.arange(len(x))), labels, table)

    wrong = mistakes(fit)
    start = wrong[table.is_target].sum()
    while most and len(at := np.flatnonzero(is_open)):
        scored = fit, candidates[at], rng
        gain = (criterion.rescore(*scored) or criterion.score(*scored)).gain
        order = np.argsort(-gain, kind="stable")
        best = order[np.unique(candidates.row[at[order]], return_index=True)[1]]
        fit, rows = real.answered(fit, candidates[at[best]], rng), candidates.row[at[best]]
        # A row's next view comes at once if it beats the last, which had beaten all the others.
        ceiling[rows], is_open[at[best]] = np.minimum(ceiling[rows], gain[best]), False
        wrong, before = mistakes(fit), wrong
        steps += zip(ceiling[rows], (wrong - before)[rows])
        is_open &= ceiling[candidates.row] >= min(sorted(gain for gain, _ in steps)[-most:])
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
        here = [(setting, share, bought) for setting, share, own, bought in wanted if own == count]
        for views, choice in CHOICES.items():
            left = errors_by_views(study, known.truth, choice, max(n for *_, n in here), rng)
            rows += [
                {
                    "setting": setting,
                    "share": share,
                    "views": views,
                    "errors": left[min(bought, len(left) - 1)],
                }
                for setting, share, bought in here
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
