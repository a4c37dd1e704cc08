"""Tables with their annotators' answers: people's, a language model's, and small classifiers'."""

import json
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.ensemble import ExtraTreesClassifier


class Answered(NamedTuple):
    """Labels and answers are positions among the classes. Rows without answers are test rows."""

    whole: pd.DataFrame
    label: str
    views: dict
    answers: pd.DataFrame


def by_people(bench, name, seed):
    folder = bench.folder(name)
    whole = pd.read_csv(folder / "table.csv", index_col="id")
    codes, classes = pd.factorize(whole[label := whole.columns[-1]], sort=True)
    said = pd.read_csv(folder / "answers.csv")
    said["answer"] = classes.get_indexer(said["answer"])
    answers = said.pivot(index="id", columns="annotator", values="answer").add_prefix("a")
    views = json.loads((folder / "views.json").read_text())
    return Answered(whole.assign(**{label: codes}), label, views, answers)


def by_language_model(bench, name, seed, rows=500):
    known = bench.load(name)
    whole = known.truth.sample(2 * rows, random_state=seed)
    answers = whole[["llm_polite"]][:rows].astype(float)
    return Answered(whole, known.label, {"text": known.views["text"]}, answers)


def by_classifiers(bench, name, seed, rows=108, annotators=39):
    """As many as `ducks` has. Each learns 2 to 20 rows a class, from 2 to 12 of the columns."""
    known, rng = bench.load(name), np.random.default_rng(seed)
    truth = known.truth.sample(frac=1, random_state=seed)
    truth[known.label], classes = pd.factorize(truth[known.label], sort=True)
    whole, others, answers = truth[:rows], truth[rows:], {}
    for at in range(annotators):
        taught = others.sample(len(classes) * rng.integers(2, 21), random_state=rng)
        columns = rng.choice(known.features, rng.integers(2, 13), replace=False)
        forest = ExtraTreesClassifier(10, random_state=seed)
        answers[f"a{at}"] = forest.fit(taught[columns], taught[known.label]).predict(whole[columns])
    return Answered(whole, known.label, {}, pd.DataFrame(answers, whole.index, dtype=float))


ANSWERED = {
    "ducks": by_people,
    "music": by_people,
    "politeness": by_language_model,
    "spam": by_classifiers,
    "digits": by_classifiers,
}
