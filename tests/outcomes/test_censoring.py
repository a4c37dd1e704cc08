"""Censored labels: how they are read, their likelihood, and what buying one is worth."""

from functools import partial

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytest
from scipy import stats
from scipy.integrate import trapezoid
from scipy.special import softmax

import bayesacq as ba
from bayesacq.data.candidates import as_candidates
from bayesacq.inference import compilation
from bayesacq.inference.density import Density
from bayesacq.losses.scoring import Scored
from tests.cohorts import followed, survival_table

ALIVE = ba.Threshold(1500, miss=100, false_alarm=100)
MODEL = ba.Formula("days ~ x + z")


def study(table=None, model=MODEL, loss=ALIVE, **settings):
    table = survival_table() if table is None else table
    return ba.Study(table, model, ba.RiskReduction(loss), random_seed=0, **settings)


def assays(outcome="continuous", rows=200):
    """Read from 9 to 13 only. The label rises by 2 with `x`."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=rows)
    y = 10 + 2 * x + rng.normal(size=rows)
    limit = np.select([y < 9, y > 13], ["left", "right"], "none")
    df = pd.DataFrame({"x": x, "y": y.clip(9, 13), "limit": limit})
    df.loc[rows - 20 :, ["x", "y"]] = [0, np.nan]
    return ba.Table(df, label="y", outcome=outcome, censored="limit", prices={"y": 1})


TABLES = {
    "lognormal": partial(survival_table, power=0),
    "a power": partial(survival_table, power=0.3),
    "both sides, with tails": assays,
}


@pytest.mark.slow
@pytest.mark.parametrize("name", TABLES)
@pytensor.config.change_flags(mode=compilation.INTERPRETED)
def test_the_closed_form_and_the_predictive_equal_the_declared_model(name):
    fit = study(TABLES[name](), ba.MarginalLogistic(), 1, mixture=ba.Mixture(1)).fit
    ours, truth = fit.fitter.classifier.closed_form(fit.rows)(fit.rows), Density(fit.model)
    points = fit.posterior.points[:3]
    np.testing.assert_allclose(np.diff(ours(points)[0]), np.diff(truth(points)[0]), atol=1e-5)
    np.testing.assert_allclose(ours(points)[1], truth(points)[1], atol=1e-5)
    pointwise = fit.idata["log_likelihood"]["label"].values[0, :3].sum(1)
    declared = [
        pm.do(fit.model, {rv.name: fit.posterior.draws[rv.name][at] for rv in fit.model.free_RVs})
        for at in range(3)
    ]
    logs = [(own.observedlogp + own.potentiallogp).eval() for own in declared]
    np.testing.assert_allclose(np.diff(pointwise), np.diff(logs), atol=2e-3)


def test_the_posterior_against_a_grid():
    df, _ = followed(40)
    noise, flat = partial(pm.LogNormal, mu=0, sigma=1), partial(pm.Normal, mu=7, sigma=5)
    outcome = ba.Survival(noise, event="dead", power=0, scale=1)
    run = study(
        ba.Table(df, label="days", outcome=outcome), ba.Formula("days ~ 1", {"Intercept": flat})
    )
    mean, sigma = np.meshgrid(np.linspace(5.5, 9, 120), np.linspace(0.3, 3, 120))
    law, logs = stats.norm(mean[..., None], sigma[..., None]), np.log(df["days"])
    grid = np.where(df["dead"], law.logpdf(logs), law.logsf(logs)).sum(-1)
    weights = softmax(grid + stats.norm.logpdf(mean, 7, 5) + stats.lognorm.logpdf(sigma, 1))
    for name, values in {"Intercept": mean, "sigma": sigma}.items():
        centre, draws = (weights * values).sum(), run.fit.posterior.draws[name]
        deviation = np.sqrt((weights * (values - centre) ** 2).sum())
        assert draws.mean() == pytest.approx(centre, abs=0.15 * deviation)
        assert draws.std() == pytest.approx(deviation, rel=0.15)
    alive = (weights * stats.norm.sf(np.log(1500), mean, sigma)).sum()
    assert run.predict(above=1500)["above"].iloc[0] == pytest.approx(alive, abs=0.01)


def test_limits_on_both_sides_do_not_flatten_a_slope():
    draws = study(assays(), ba.Formula("y ~ x"), 1).fit.posterior.draws
    np.testing.assert_allclose([draws["x"].mean(), draws["sigma"].mean()], [2, 1], atol=0.2)


@pytest.mark.parametrize(("noise", "has_power"), [("normal", False), ("gumbel", True)])
def test_a_power_is_taken_only_where_the_times_show_one(noise, has_power):
    df, days = followed(600, noise=noise)
    run = study(ba.Table(df, label="days", outcome=ba.Survival(event="dead")))
    assert hasattr(run.fit.rows.outcome, "power") == has_power
    assert run.fit.posterior.draws["x"].mean() == pytest.approx(-0.5, abs=0.12)
    for time in (100, 800, 2500):
        assert run.predict(above=time)["above"].mean() == pytest.approx(
            (days > time).mean(), abs=0.03
        )


@pytest.mark.parametrize("name", TABLES)
@pytest.mark.parametrize(("score", "side"), [(-1, 1), (1, 1), (5, 1), (0, -1), (-3, -1)])
def test_a_label_beyond_a_bound_against_a_fine_grid(name, score, side):
    fit = study(TABLES[name](), ba.MarginalLogistic(), 1).fit
    outcome, predictive = fit.rows.outcome, fit.predict(fit.cases(np.array([0])), [0])
    middle = outcome.link(predictive.histogram().quantiles(np.array([0.16, 0.5]))[0])
    linked = middle[1] + np.ptp(middle) * (score + side * np.linspace(0, 14, 3000))
    labels, each = outcome.inverse_link(linked), np.zeros(3000, int)
    density = predictive[each].likelihood(np.column_stack([labels, each, each]))[:, 0] - 1e-30
    told, chance = np.array([[labels[0], 0, side]]), abs(trapezoid(density, labels))
    assert predictive.likelihood(told).item() == pytest.approx(chance, rel=2e-3)
    mean = abs(trapezoid(density * labels, labels)) / chance
    assert predictive.given(told).moments()[0].item() == pytest.approx(mean, rel=5e-3)


def own_gain(table, loss):
    run = study(table, loss=loss)
    tree = ba.to_arviz(run, top=200)["acquisition"].to_dataset().to_dataframe()
    return run, tree.query("item == 'days'").sort_values("row")


def test_a_label_that_may_come_back_censored_is_worth_less():
    """Against a simulation: draw a time and a follow-up, and decide from what was recorded."""
    run, gains = own_gain(survival_table(followed(200, longest=1800)[0], 160), ALIVE)
    best, rng = gains.loc[gains["own"].idxmax()], np.random.default_rng(0)
    predictive = run.fit.predict(run.fit.cases(np.full(60, best["row"])))
    days = predictive.sample(rng).ravel()
    seen = rng.choice(np.linspace(180, 1800, 28), len(days))
    recorded = pd.Series(days > 1500).groupby(np.where(days < seen, -1 - (days > 1500), seen))
    wrong_now = min((days > 1500).mean(), (days <= 1500).mean())
    wrong_then = np.minimum(recorded.sum(), recorded.size() - recorded.sum()).sum() / len(days)
    assert best["own"] == pytest.approx(100 * (wrong_now - wrong_then), rel=0.15)
    assert best["own"] < 0.8 * 100 * wrong_now


@pytest.mark.parametrize("name", TABLES)
def test_over_the_answers_what_will_be_believed_averages_to_today(name):
    run = study(TABLES[name](), ba.MarginalLogistic(), 1)
    label = run.rank().query("kind == 'label'")["purchase"].iloc[0]
    fit, asked = run.fit, as_candidates(run.table, [label])
    trial = fit.trial(asked, [0], (1, 1), None)
    told = [trial.apply(fit.rows, np.array([at])) for at in range(trial.n_outcomes)]
    means = [fit.with_rows(rows).predictive(asked.row, [0]).moments()[0].item() for rows in told]
    assert trial.likelihood[0, :, 0] @ means == pytest.approx(
        trial.predictive.moments()[0].item(), rel=0.02
    )
    is_cut = np.array([not rows.known[asked.row[0]] for rows in told])
    answers = fit.rows.outcome.measured(
        trial.predictive[[0] * 4000].sample(rng := np.random.default_rng(0))[:, 0], 0, rng
    )
    assert trial.likelihood[0, is_cut, 0].sum() == pytest.approx(
        (answers[:, 1] != 0).mean(), abs=0.03
    )


def test_losses_by_censored_labels_stand_for_those_by_the_true_ones():
    df, days = followed(4000)
    table = ba.Table(df, label="days", outcome=ba.Survival(event="dead"))
    loss = ba.RiskReduction(ALIVE).decision_loss(table)
    guess = loss.certain(np.exp(7 - df["x"].to_numpy()), table)
    scored = Scored.of(table.columns["days"], np.arange(4000), loss, table)
    true = loss.incurred(guess, days, table).mean()
    assert scored.losses(loss, guess, table).mean() == pytest.approx(true, rel=0.05)
    assert loss.incurred(guess, df["days"].to_numpy(), table).mean() > 1.1 * true


def test_a_censored_target_is_decided_given_its_bound():
    df = pd.concat(
        [followed()[0], pd.DataFrame({"x": 1.5, "z": 0, "days": [1, 1450, 1500], "dead": 0})],
        ignore_index=True,
    )
    decided = study(ba.Table(df, label="days", outcome=ba.Survival(event="dead"))).decide().tail(3)
    assert decided["decision"].iloc[0] != decided["decision"].iloc[1] == decided["decision"].iloc[2]
    assert decided["risk"].iloc[1] > 1 > 1e3 * decided["risk"].iloc[2]


@pytest.mark.parametrize(
    ("told", "held"),
    [
        ({"days": 400, "dead": 1}, [400, 1]),
        ({"days": "400", "dead": False}, [400, 0]),
        (">4500", [4500, 0]),
        ({"days": "≥ 4500.5", "dead": "0"}, [4500.5, 0]),
    ],
)
def test_a_label_is_told_with_its_status_and_journalled(told, held, tmp_path):
    run = study(path=tmp_path / "j", kinds=["label"])
    purchase = run.ask()
    assert purchase.columns == ("days", "dead")
    for _ in range(2):
        run.tell(purchase, told)
    for each in (run, ba.Study.load(tmp_path / "j")):
        assert each.table.frame.loc[purchase.rows[0], ["days", "dead"]].tolist() == held
        assert (each.spent, each.pending) == (1, [])


@pytest.mark.parametrize(
    ("told", "words"),
    [
        (400, "without 'dead'"),
        ({"dead": 1}, "without 'days'"),
        ({"days": 400, "dead": 2}, "must be 1 for an event or 0"),
        ({"days": ">400", "dead": 1}, "contradicts"),
        ("<400", "contradicts"),
        (">0", "above zero"),
        (">soon", "holds numbers"),
    ],
)
def test_a_label_that_cannot_be_read_is_refused(told, words):
    with pytest.raises(ValueError, match=words):
        study().record(100, told if isinstance(told, dict) else {"days": told})


def test_a_status_is_corrected_and_rows_are_added(tmp_path):
    run, df = study(path=tmp_path / "j"), followed(seed=1)[0][:5].set_axis(range(500, 505))
    run.correct(0, {"dead": (was := run.table.frame.loc[0, "dead"]) == 0})
    run.correct(1, {"days": None})
    run.add_rows(df)
    frame = ba.Study.load(tmp_path / "j").table.frame
    assert frame.loc[0, "dead"] == 1 - was
    assert frame.loc[1, ["days", "dead"]].isna().all()
    pd.testing.assert_frame_equal(frame.tail(5), df, check_dtype=False)


def test_bounds_may_be_written_in_the_labels_column():
    df = pd.DataFrame({"x": [1, 2, 3, 4], "cd": ["<0,5", "1,5", "> 9", None]})
    table = ba.Table(df, label="cd", outcome="positive", censored="limit", decimal=",")
    assert table.features == ("x",)
    assert table.frame[:3][["cd", "limit"]].values.tolist() == [
        [0.5, "left"],
        [1.5, "none"],
        [9, "right"],
    ]
    with pytest.raises(ValueError, match="declare that by `censored` or `Survival`"):
        ba.Table(df, label="cd", outcome="positive", decimal=",")


@pytest.mark.parametrize(
    ("changes", "settings", "words"),
    [
        ({"dead": 2}, {}, "'dead' is 2 in row 0, but it must be 1"),
        ({"dead": "yes"}, {}, "'dead' is 'yes'"),
        ({"dead": np.nan}, {}, "without 'dead'"),
        ({}, {"outcome": ba.Survival(event="died")}, "'died' is not a column"),
        ({}, {"views": {"all": ["x", "dead"]}}, "a part of the label"),
        ({}, {"censored": "dead"}, "Omit `censored`"),
        ({}, {"outcome": "positive", "censored": "dead"}, '"left", "right" or "none"'),
        ({}, {"outcome": "count", "censored": "dead"}, '"continuous" or "positive"'),
        ({}, {"annotators": {"nurse": ba.Annotator(1, 0.1)}}, "cannot have annotators"),
    ],
)
def test_a_table_that_cannot_be_read_is_refused(changes, settings, words):
    with pytest.raises(ValueError, match=words):
        survival_table(followed()[0].assign(**changes), **settings)


@pytest.mark.slow
@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
def test_a_worklist_asks_for_the_status_too(suffix, tmp_path):
    run, path, truth = study(kinds=["label"]), tmp_path / f"list{suffix}", followed()[0]
    rows = [purchase.rows[0] for purchase in run.ask_batch(3)]
    ba.write_worklist(run, path)
    sheet = (pd.read_csv if suffix == ".csv" else pd.read_excel)(path)
    save = partial(pd.DataFrame.to_csv if suffix == ".csv" else pd.DataFrame.to_excel, index=False)
    assert sheet["column"].tolist() == ["days", "dead"] * 3
    save(sheet.assign(value=[300, *[None] * 5]), path)
    with pytest.raises(ValueError, match="without 'dead'"):
        ba.read_worklist(run, path)
    save(
        sheet.assign(value=[*truth.loc[rows[0], ["days", "dead"]], ">700", None, None, "decline"]),
        path,
    )
    assert len(ba.read_worklist(run, path)) == 2
    assert run.table.frame.loc[rows[:2], "dead"].tolist() == [truth.loc[rows[0], "dead"], 0]
    assert not run.pending


def test_it_comes_from_files(tmp_path):
    (table := survival_table()).frame.rename(columns=str.title).to_csv(
        tmp_path / "t.csv", sep=";", index=False, decimal=","
    )
    (tmp_path / "s.toml").write_text('label = "days"\noutcome = "survival"\nevent = "dead"')
    read = ba.read_table(tmp_path / "t.csv", tmp_path / "s.toml")
    assert read.outcome == table.outcome
    np.testing.assert_allclose(read.frame, table.frame)


@pytest.mark.slow
def test_a_replay_is_bought_audited_and_diagnosed():
    truth, _ = followed(260)
    sizes = {"labelled": 40, "for_sale": 100, "targets": 100, "hidden": 0.2}
    table = ba.make_replay(
        truth, label="days", outcome=ba.Survival(event="dead"), random_seed=0, **sizes
    )
    run = study(table.with_prices({"days": 0.2}), kinds=["label"], audit=0.5, budget=12)
    history = ba.simulate(run, truth, batch=30, progressbar=False)
    told = run.table.frame.dropna(subset="days")[["days", "dead"]]
    pd.testing.assert_frame_equal(told, truth.loc[told.index, ["days", "dead"]], check_dtype=False)
    assert history["loss"].iloc[0] == pytest.approx(history["risk"].iloc[0], rel=0.4)
    loss = ba.evaluate(run).loc["loss"]
    assert loss["low"] < history["loss"].iloc[0] / 100 < loss["high"]
    assert ba.diagnose(run).frame.loc["calibration", "status"] == "ok"
    assert run.decide()["risk"].notna().all()


def test_a_quantity_of_a_censored_label_is_refused():
    with pytest.raises(ValueError, match="censored labels would leave it unknown"):
        ba.Study(survival_table(), criterion=ba.Precision(ba.Mean("days")), budget=5)


def test_above_is_for_any_number():
    df = followed()[0].drop(columns="dead")
    for outcome, limit in (("continuous", 900), ("positive", 900), ("count", 9)):
        table = ba.Table(
            df.assign(days=(df["days"] * limit / 900).round()), label="days", outcome=outcome
        )
        run = ba.Study(table, MODEL, random_seed=0)
        drawn = run.fit.predict(run.fit.cases(np.arange(20))).sample(np.random.default_rng(0))
        np.testing.assert_allclose(
            run.predict(above=limit)["above"][:20], (drawn > limit).mean(1), atol=0.06
        )
    with pytest.raises(ValueError, match="`above` must be a finite number"):
        run.predict(above="soon")
    with pytest.raises(ValueError, match="holds classes"):
        ba.Study(ba.Table(followed()[0], label="dead"), ba.MarginalLogistic()).predict(above=0)


def of_three_times(df, days):
    return survival_table(df, labelled=3)


def with_two_above_a_limit(df, days):
    limit = np.sort(days)[-3]
    df = df[["x", "z"]].assign(days=days.clip(limit), limit=np.where(days > limit, "none", "left"))
    return ba.Table(df, label="days", outcome="positive", censored="limit")


@pytest.mark.parametrize("table_of", [of_three_times, with_two_above_a_limit])
def test_a_few_exact_labels_give_no_false_certainty(table_of):
    covered = []
    for df, days in (followed(seed=seed) for seed in range(12)):
        found = study(table_of(df, days), inference=ba.Laplace(256)).predict()
        covered.append(((found["low"] < days) & (days < found["high"])).mean())
    assert np.mean(covered) > 0.65


def test_a_bound_among_the_times_does_not_excuse_a_misspelt_event():
    df = followed()[0].astype({"days": object})
    df.loc[df["dead"].idxmin(), "days"] = ">4500"
    with pytest.raises(ValueError, match="'Dead' is not a column"):
        ba.Table(df, label="days", outcome=ba.Survival(event="Dead"))
    written = ba.Table(df.assign(dead=None), label="days", outcome=ba.Survival(event="dead"))
    assert (written.frame["dead"] == 0).sum() == 1


def test_a_censored_label_is_not_corrected_without_its_status():
    run = study(assays(), ba.Formula("y ~ x"), 1)
    with pytest.raises(ValueError, match="without 'limit'"):
        run.correct(run.table.frame["limit"].eq("left").idxmax(), {"y": 8})


def test_a_loss_beyond_the_follow_up_is_not_measured_in_silence():
    truth = followed(longest=1200)[0]
    with pytest.warns(UserWarning, match="above the farthest bound"):
        ba.simulate(study(survival_table(truth)), truth, steps=0, progressbar=False)


def test_a_bounds_decimal_mark_is_read_once(tmp_path):
    (settings := tmp_path / "s.toml").write_text(
        'label = "cd"\noutcome = "positive"\ncensored = "limit"\n[prices]\ncd = 1'
    )
    (path := tmp_path / "t.csv").write_text("x;cd\n1,5;<0,125\n2,5;9\n3;3\n4;\n5;")
    run = ba.Study(ba.read_table(path, settings), criterion=ba.Random(), path=tmp_path / "j")
    row = run.ask().rows[0]
    ba.write_worklist(run, sheet := tmp_path / "w.csv")
    pd.read_csv(sheet).assign(value=["<1,375", None]).to_csv(sheet, sep=";", index=False)
    ba.read_worklist(run, sheet, decimal=",")
    assert ba.Study.load(tmp_path / "j").table.frame.loc[[0, row], "cd"].tolist() == [0.125, 1.375]
    path.write_text("x;cd\n1,5;>4.500\n2,5;900\n3;300")
    with pytest.raises(ValueError, match="decimal"):
        ba.read_table(path, settings)


def test_added_rows_give_their_statuses_as_the_table_did():
    times = pd.DataFrame({"x": 0, "days": [">500", 700], "dead": None}, [900, 901])
    with pytest.raises(ValueError, match="700 without 'dead'"):
        study().add_rows(times)
    written = study(
        ba.Table(times.assign(x=[0, 1]), label="days", outcome=ba.Survival(event="dead")), None
    )
    written.add_rows(pd.DataFrame({"x": [2], "days": [800]}, [902]))
    assert written.table.frame["dead"].tolist() == [0, 1, 1]

    run = study(assays(), ba.Formula("y ~ x"), 1)
    with pytest.raises(ValueError, match="without 'limit'"):
        run.add_rows(pd.DataFrame({"x": [0], "y": [8]}, [900]))
    with pytest.raises(ValueError, match="without 'limit'"):
        ba.simulate(run, run.table.frame.drop(columns="limit").fillna(8), steps=0)
    run.add_rows(pd.DataFrame({"x": [0], "y": [8], "limit": None}, [900]))
    assert run.table.frame.loc[900, "limit"] == "none"


@pytest.mark.slow
@pytest.mark.parametrize(("longest", "status"), [(1200, "warning"), (3000, "ok")])
def test_diagnose_says_when_the_loss_lies_beyond_the_follow_up(longest, status):
    report = ba.diagnose(study(survival_table(followed(longest=longest)[0])))
    assert report.frame.loc["bounds", "status"] == status


def test_without_an_event_the_typical_time_lies_far_beyond_the_follow_up():
    df = followed()[0].assign(days=np.linspace(70, 100, 150), dead=0)
    assert study(survival_table(df)).predict(above=365)["above"].mean() > 0.8


def test_times_that_are_no_positive_numbers_get_advice_that_keeps_the_censoring():
    df = followed()[0]
    with pytest.raises(ValueError, match="half of its unit"):
        survival_table(df.assign(days=df["days"].mask(df.index == 0, 0)))
    with pytest.raises(ValueError, match="dates or durations"):
        survival_table(df.assign(days=pd.to_timedelta(df["days"], "D")))
