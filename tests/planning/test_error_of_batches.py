"""The `mcse` of later picks and of bundles, against their spread over seeds."""

import numpy as np
import pytest

import bayesacq as ba
from bayesacq.beliefs.fantasy import Fantasy
from bayesacq.criteria.label_runs import label_run
from bayesacq.data.candidates import as_candidates
from bayesacq.planning.ranking import Ranking
from bayesacq.planning.selection import FANTASIES, Selection
from tests.tables import hide, known, study, table

ON = table(hide(known(120), 20))


def stated_over_spread(measure, seeds=16):
    runs = (study(ON, random_seed=seed) for seed in range(seeds))
    gain, mcse = np.array(
        [measure(run, np.random.default_rng(at)) for at, run in enumerate(runs)]
    ).swapaxes(0, 1)
    return np.median(np.sqrt((mcse**2).mean(0)) / gain.std(0, ddof=1))


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["label", "view"])
def test_of_a_later_pick(kind):
    ranking = study(ON, criterion=ba.RiskReduction(10, plan=False)).rank()
    earlier = ranking.query("kind == 'label'").head(2)
    later = ranking[(ranking["kind"] == kind) & ~ranking["row"].isin(earlier["row"])].head(12)
    pending, candidates = (as_candidates(ON, list(part["purchase"])) for part in (earlier, later))

    def measure(run, rng):
        blank = Ranking(run.criterion, candidates, *np.ones((3, 12)))
        selection = Selection(blank, run.fit, np.inf, 0, rng)
        fantasies = selection._after([Fantasy.of(run.fit)] * FANTASIES, pending, at_once=False)
        scored = selection._rescored(blank, fantasies, 1, stratified=True)
        return scored.gain, scored.mcse

    assert 0.75 < stated_over_spread(measure) < 1.4


@pytest.mark.slow
def test_of_views_together():
    rows = study(ON, kinds=["row"]).rank().head(6)["purchase"]
    candidates = as_candidates(ON, list(rows))

    def measure(run, rng):
        repeats = run.criterion.rescore(run.fit, candidates[np.tile(range(6), 12)], rng)
        return ba.Gains(*np.reshape(repeats, (2, 12, 6))).averaged()

    assert 0.75 < stated_over_spread(measure, 64) < 1.4


@pytest.mark.slow
def test_of_a_run_of_labels():
    def measure(run, rng):
        risk = run.criterion.target_risk(run.fit)
        return label_run(risk, run.fit.targets, np.eye(2), 20, rng)[1]

    assert 0.75 < stated_over_spread(measure, seeds=64) < 1.4
