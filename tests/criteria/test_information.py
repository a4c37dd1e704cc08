import numpy as np
import pytest
from scipy.special import expit, xlogy

import bayesacq as ba
from benchmarks.cotraining import lacking_views
from benchmarks.independent_views import MadeUp
from tests.chosen import own_logistic
from tests.tables import hide, known, study, table


def information(likelihood):
    """Between an outcome and the draw, from chances (outcome, draw)."""
    mean = likelihood.mean(1)
    return xlogy(likelihood, likelihood).sum(0).mean() - xlogy(mean, mean).sum()


def views_ranked(run):
    ranking = run.rank().query("kind == 'view'")
    ranking["at"] = run.table.locate(list(ranking["row"]))
    return ranking.assign(labelled=run.fit.rows.labelled[ranking["at"]])


@pytest.mark.parametrize(
    "model",
    [ba.MarginalLogistic(), ba.GaussianProcess(), ba.CoTraining(), own_logistic],
    ids=["linear", "process", "co-training", "own"],
)
@pytest.mark.usefixtures("interpreted")
def test_a_labelled_rows_view_scores_its_information_about_the_draws(model):
    on = table(hide(known(300), 200, 0.15))
    run = study(on, classifier=model, criterion=ba.InformationGain(), inference=ba.Laplace(1024))
    fit, rng, ranking = run.fit, np.random.default_rng(0), views_ranked(run)
    assert (ranking.loc[~ranking["labelled"], "gain"] > 0).any() == (model == ba.CoTraining())
    picked, expected = ranking[ranking["labelled"]].iloc[::6], []
    for at, view in zip(picked["at"], picked["item"]):
        cases = fit.cases(np.array([at]))
        wanted = (fit.rows.view_of == "ab".index(view))[None]
        values = fit.mixture.complete(cases.x, wanted, (1, 256), None, rng).x
        said = fit.rows.label_likelihood[[at] * 256]
        likelihood = fit.predict(cases.completed(values)).likelihood(said).astype(float)
        expected.append(information(likelihood / likelihood.sum(0)))
    assert np.corrcoef(picked["gain"], expected)[0, 1] > 0.95
    assert picked["gain"].sum() == pytest.approx(sum(expected), rel=0.25)


def test_an_unlabelled_rows_view_scores_as_an_annotator_of_its_class():
    made_up = MadeUp((6, 6), 1.3).draw(0)
    prices = {"y": 1, "a": 1, "b": 1}
    on = ba.Table(**lacking_views(made_up, 0, labels=100, lacking=0.5), prices=prices)
    run = ba.Study(on, ba.CoTraining(), ba.InformationGain(), random_seed=0)
    fit, rng, ranking = run.fit, np.random.default_rng(0), views_ranked(run)
    labels = run.rank().query("kind == 'label'").set_index("row")["gain"]
    picked = ranking[~ranking["labelled"]].iloc[:60:10]
    views = ba.CoTraining().view_terms(fit.rows)
    weights = views.share * fit.gaussian.point[-len(views.share) :]
    for row, at, gain in zip(picked["row"], picked["at"], picked["gain"]):
        gaps = fit.mixture.condition(fit.rows.x[[at]])
        [x] = gaps.sample(rng.random((1, 20_000)), rng.normal(size=(1, 20_000, 12)))
        p = expit(x @ weights[:12] + weights[12:].sum())
        resolved = p.var() / (p.mean() * (1 - p.mean()))
        assert np.expm1(2 * gain) == pytest.approx(resolved * np.expm1(2 * labels[row]), rel=0.2)


def test_the_default_reads_co_training_where_that_has_most_weight():
    made_up = MadeUp((30, 30), 1.5).draw(0)
    on = ba.Table(**lacking_views(made_up, 0, lacking=0.3), prices={"a": 1, "b": 1})
    ranking = views_ranked(ba.Study(on, criterion=ba.InformationGain(), random_seed=0))
    assert (ranking["gain"] > 0).all()


def test_a_deployment_gains_more_than_any_of_its_rows_and_less_than_their_sum():
    on = table(hide(known(), 60), setup_prices={"a": 1, "b": 1})
    kinds = ("view", "deployment")
    run = study(on, classifier=ba.MarginalLogistic(), criterion=ba.InformationGain(), kinds=kinds)
    ranking = run.rank()
    whole = ranking.query("kind == 'deployment'").iloc[0]
    is_part = (ranking["item"] == whole["item"]) & ranking["row"].isin(whole["purchase"].rows)
    assert ranking.loc[is_part, "gain"].max() < whole["gain"] < ranking.loc[is_part, "gain"].sum()


def test_it_says_so_if_no_feature_can_score():
    df = hide(known(), hidden=0)
    df.loc["r50", ["a1", "a2"]] = np.nan
    with pytest.warns(UserWarning, match="nothing to value"):
        study(table(df), criterion=ba.InformationGain(), kinds=["view"])
