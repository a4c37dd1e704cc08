"""Crowds: what their answers say, and whom to ask, beside published methods."""

import warnings
from contextlib import redirect_stdout

import numpy as np
import pandas as pd
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import bayesacq as ba
from benchmarks.crowd_tables import ANSWERED
from benchmarks.harness import SPEND_ALL, beside_best, interval, ratio, seed_means

TRUE_LABELS, SEEDS = 20, 20
BUDGETS = {"ducks": 540, "spam": 540}
BATCHES = {"ducks": 1, "spam": 6}
PEERS_BATCH = 6


class Crowd:
    """One table. `labels` and `answers` are positions among the classes."""

    def __init__(self, bench, name, seed):
        self.whole, self.label, self.views, self.answers = ANSWERED[name](bench, name, seed)
        self.classes = range(self.whole[self.label].max() + 1)
        self.labels = self.whole.loc[self.answers.index, self.label]
        self.is_known = np.random.default_rng(seed).permutation(len(self.labels)) < TRUE_LABELS
        self.seed = seed

    def study(self, answers, features=False, **settings):
        df = answers.assign(**{self.label: self.labels.where(self.is_known)})
        views = self.views if features else {}
        table = ba.Table(
            df.join(self.whole[[c for view in views.values() for c in view]]),
            label=self.label,
            views=views,
            classes=self.classes,
            annotators={name: ba.Annotator(price=1) for name in answers},
        )
        return ba.Study(table, random_seed=self.seed, **settings)

    def judged(self, decisions, risks=np.nan):
        """On the rows without a true label."""
        wrong = (np.asarray(decisions) != self.labels.to_numpy())[~self.is_known]
        stated = np.broadcast_to(risks, len(self.labels))[~self.is_known].sum()
        return {"accuracy": 1 - wrong.mean(), "made": wrong.sum(), "stated": stated}

    def dawid_skene(self, answers, rounds=100):
        """By EM from the votes, with the true labels held, and next to no prior."""
        size = len(self.classes)
        votes = 1.0 * (answers.to_numpy()[..., None] == np.arange(size))
        allowed = np.where(self.is_known[:, None], np.eye(size)[self.labels], 1)
        p = (votes.sum(1) + 0.01) * allowed
        for _ in range(rounds):
            p /= p.sum(1, keepdims=True)
            counts = np.tensordot(votes, p, (0, 0)) + 0.01  # (annotator, answer, class)
            logs = np.tensordot(votes, np.log(counts / counts.sum(1, keepdims=True)), 2)
            p = softmax(logs + np.log(p.mean(0)), 1) * allowed
        return p / p.sum(1, keepdims=True)


def from_all(bench, table, features, seed):
    crowd = Crowd(bench, table, seed)
    study, p = crowd.study(crowd.answers, features), crowd.dawid_skene(crowd.answers)
    decided = study.decide()
    ours = {"method": "ours"} | crowd.judged(decided["decision"], decided["risk"])
    theirs = {"method": "Dawid–Skene"} | crowd.judged(p.argmax(1), 1 - p.max(1))
    if features:
        test, columns = crowd.whole.drop(crowd.labels.index), list(study.table.features)
        ours["test"] = (study.decide(test[columns])["decision"] == test[crowd.label]).mean()
        peer = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
        peer.fit(crowd.whole.loc[crowd.labels.index, columns], p.argmax(1))
        theirs["test"] = peer.score(test[columns], test[crowd.label])
    majority = {"method": "most votes"} | crowd.judged(crowd.answers.mode(axis=1)[0])
    return [ours, theirs] + [majority] * (not features)


def accuracy_beside_best(runs):
    seeds = seed_means(runs, "method", "accuracy")
    return beside_best(seeds, "ours", seeds.columns.drop("ours"), 3)


def all_answers(bench, alone=("ducks", "music"), with_features=("music",)):
    if not bench.data or bench.quick:
        return {}
    seeds = bench.seed_range(SEEDS)
    without = bench.grid(from_all, table=alone, features=[False], seed=seeds)
    runs = bench.grid(from_all, table=with_features, features=[True], seed=seeds)
    runs = pd.concat([without, runs])
    runs["table"] += np.where(runs["features"], " with features", "")

    def summarise(own):
        test = interval(own["test"], 3) if own["test"].notna().all() else ""
        stated = ratio(own["stated"], own["made"]) if own["stated"].notna().all() else ""
        found = interval(own["accuracy"], 3), stated, test
        return pd.Series(found, ["accuracy", "errors stated ÷ made", "accuracy on test rows"])

    accuracies = (
        f"on `{table}`, {accuracy_beside_best(own)}"
        for table, own in without.groupby("table", sort=False)
    )
    return {
        "All answers": runs.groupby(["table", "method"], sort=False).apply(summarise),
        "headline": f"From all of a crowd's answers, the accuracy is: {'; '.join(accuracies)}.",
    }


def by_ours(crowd, budget, batch):
    criterion = ba.RiskReduction(SPEND_ALL)
    study = crowd.study(crowd.answers * np.nan, criterion=criterion, budget=budget)
    truth = crowd.answers.assign(**{crowd.label: crowd.labels})
    ba.simulate(study, truth, batch=batch, progressbar=False)
    return study.table.answers.notna().to_numpy()


def at_random(crowd, asked, is_open, rng):
    return rng.permutation(np.argwhere(is_open))[:PEERS_BATCH]


def as_peers_take(crowd, asked):
    """The answers so far, and the true labels as one more annotator's."""
    said = np.where(asked, crowd.answers, np.nan)
    return np.column_stack([said, crowd.labels.where(crowd.is_known)])


def by_activelab(crowd, asked, is_open, rng, skilled=False):
    """It chooses rows. The annotator is drawn, or is the best by its own ratings."""
    from cleanlab import multiannotator

    said, size = as_peers_take(crowd, asked), len(crowd.classes)
    has, by = (~np.isnan(said)).any(1), (~np.isnan(said)).any(0)
    given = pd.DataFrame(said[has][:, by]), np.full((has.sum(), size), 1 / size)
    scores, rating = np.zeros(len(said)), np.ones(len(by))  # the untried count as the best
    if (~np.isnan(said)).any(1)[is_open.any(1)].all():
        scores[has] = multiannotator.get_active_learning_scores(*given)[0]
        if skilled:
            found = multiannotator.get_label_quality_multiannotator(*given, verbose=False)
            rating[by] = found["annotator_stats"]["annotator_quality"].sort_index()
    else:
        scores[has] = 1
    scores = np.where(is_open.any(1), scores + 1e-9 * rng.random(len(said)), np.inf)
    merit = np.where(is_open, rating[:-1] + 1e-9 * rng.random(is_open.shape), -np.inf)
    rows = scores.argsort()[: min(PEERS_BATCH, is_open.any(1).sum())]
    return np.column_stack([rows, merit[rows].argmax(1)])


def by_skactiveml(crowd, asked, is_open, rng, threshold=False):
    """Its strategies need features, so they get each row's votes so far."""
    from skactiveml.classifier.multiannotator import AnnotatorLogisticRegression
    from skactiveml.pool import UncertaintySampling, multiannotator

    said, classes = as_peers_take(crowd, asked), np.arange(len(crowd.classes))
    x, seed = 1.0 * (said[..., None] == classes).sum(1), int(rng.integers(2**31))
    model = AnnotatorLogisticRegression(classes=classes, max_iter=10, random_state=seed).fit(
        x, said
    )
    if threshold:  # it asks about rows that nobody has answered, so each gets its share at once
        each = BUDGETS["ducks"] // (len(x) - TRUE_LABELS) + 1
        strategy = multiannotator.IntervalEstimationThreshold(random_state=seed)
        worth = strategy.query(x, said, model, fit_clf=False, batch_size=1, return_utilities=True)[
            1
        ]
        worth = np.where(is_open, np.nan_to_num(worth[0, :, :-1], nan=-np.inf), -np.inf)
        best = np.argsort(-worth - 1e-9 * rng.random(worth.shape), axis=None)[:each]
        return np.column_stack(np.unravel_index(best, worth.shape))
    rating = multiannotator.IntervalEstimationAnnotModel(classes=classes, mode="upper").fit(x, said)
    strategy = multiannotator.SingleAnnotatorWrapper(
        UncertaintySampling(random_state=seed), random_state=seed
    )
    rows = np.flatnonzero(is_open.any(1))
    chosen = strategy.query(
        x,
        said,
        candidates=x[rows],
        annotators=np.pad(is_open[rows], ((0, 0), (0, 1))),
        batch_size=PEERS_BATCH,
        A_perf=rating.A_perf_[:, 2],
        clf=model,
        fit_clf=False,
    )
    return np.column_stack([rows[chosen[:, 0]], chosen[:, 1]])


PEERS = {
    "random": (at_random, {}),
    "ActiveLab": (by_activelab, {}),
    "ActiveLab, best rated": (by_activelab, {"skilled": True}),
    "uncertainty, best rated": (by_skactiveml, {}),
    "IEThresh": (by_skactiveml, {"threshold": True}),
}


def by_peer(crowd, budget, choose, options):
    available = crowd.answers.notna().to_numpy() & ~crowd.is_known[:, None]
    asked, rng = np.zeros_like(available), np.random.default_rng(crowd.seed)
    with warnings.catch_warnings(action="ignore"), redirect_stdout(None):
        while (left := budget - asked.sum()) > 0:
            pairs = choose(crowd, asked, available & ~asked, rng, **options)
            asked[tuple(pairs[:left].T)] = True
    return asked


def choosing(bench, table, method, seed):
    crowd, budget = Crowd(bench, table, seed), BUDGETS[table]
    asked = (
        by_ours(crowd, budget, BATCHES[table])
        if method == "ours"
        else by_peer(crowd, budget, *PEERS[method])
    )
    decided = crowd.study(answers := crowd.answers.where(asked)).decide()
    by_dawid_skene = crowd.judged(crowd.dawid_skene(answers).argmax(1))["accuracy"]
    found = crowd.judged(decided["decision"], decided["risk"])
    return found | {"answers": asked.sum(), "by Dawid–Skene": by_dawid_skene}


def chosen_answers(bench, table="ducks", methods=("ours", *PEERS), seeds=2 * SEEDS):
    """Twice the seeds: one study that goes badly can move the mean of twenty by 0.01."""
    if not bench.data or bench.quick:
        return {}
    runs = bench.grid(choosing, table=[table], method=methods, seed=bench.seed_range(seeds))
    ours = runs[runs["method"] == "ours"]["accuracy"].to_numpy()

    def summarise(own):
        return pd.Series(
            {
                "answers": round(own["answers"].mean()),
                "accuracy": interval(own["accuracy"], 3),
                "behind ours": interval(ours - own["accuracy"], 3) * (own.name != "ours"),
                "by Dawid–Skene": interval(own["by Dawid–Skene"], 3),
                "errors stated ÷ made": ratio(own["stated"], own["made"]),
            }
        )

    named = runs["method"].where(runs["method"] == "ours", "“" + runs["method"] + "”")
    return {
        "Chosen answers": runs.groupby("method", sort=False).apply(summarise),
        "headline": f"Choosing up to {BUDGETS[table]} answers on `{table}`, the accuracy is "
        f"{accuracy_beside_best(runs.assign(method=named))}, the best of {len(methods) - 1} other "
        "ways to choose.",
    }


def held_out(bench):
    methods = "ours", "random", "ActiveLab, best rated", "IEThresh"
    read = all_answers(bench, ("spam", "digits", "politeness"), ("politeness",))
    return read | chosen_answers(bench, "spam", methods, SEEDS)
