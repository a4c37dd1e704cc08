"""Checks of annotators: do they err as stated or as learned, and can the data tell?"""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

from bayesacq.analysis.annotator_errors import annotator_accuracy
from bayesacq.analysis.diagnostics.shared import SIGNIFICANCE
from bayesacq.data.candidates import Offer
from bayesacq.data.table import Table
from bayesacq.inference.checks import Verdict
from bayesacq.inference.normal_scores import KNOTS, quantiles
from bayesacq.study.study import Study

MIN_ROWS = 10  # fewer can contradict an annotator, but cannot clear one
# A 90% interval that leaves open whether an annotator is good or poor: as a chance, and in the
# labels' deviation, or in the error itself if that is larger.
WIDEST, WIDEST_NOISE = 0.25, 0.6
RELIED_ON = 0.25  # of all answers
MOST_NAMED = 5


class _Finding(NamedTuple):
    p_value: float
    text: str


def annotators(study: Study) -> Iterator[Verdict]:
    """Merge three checks into one verdict. If any fails, only the failures are told."""
    if verdicts := [
        *_check_stated_errors(study),
        *_check_learned_errors(study),
        *_check_identified(study),
    ]:
        failed = [verdict for verdict in verdicts if verdict.failed]
        yield Verdict(
            "annotators",
            " ".join(verdict.text for verdict in failed or verdicts),
            bool(failed) or (None if any(v.failed is None for v in verdicts) else False),
            " ".join(verdict.advice for verdict in failed),
        )


def _check_stated_errors(study: Study) -> Iterator[Verdict]:
    """Test each `error` that is a number or a prior against the true labels, with Bonferroni."""
    table = study.table
    both = _with_true_labels(table, (n for n, a in table.annotators.items() if a.error is not None))
    if not both:
        return
    test_stated = _test_confusion if table.classes else _test_noise
    tests = {name: _test_prior if name in table.learned else test_stated for name in both}
    found = [tests[name](study, name, rows) for name, rows in both.items() if len(rows)]
    found = sorted(_Finding(min(p_value * len(found), 1), text) for p_value, text in found)
    failed = [finding for finding in found if finding.p_value < SIGNIFICANCE]
    if not failed and max(map(len, both.values())) < MIN_ROWS:
        text = f"Too few rows have both an answer and a true label to judge {_listed(list(both))}."
        yield Verdict("annotators", text, None)
        return
    yield Verdict(
        "annotators",
        " ".join(f"{text} (p = {p_value:.2g})." for p_value, text in failed or found[:1]),
        bool(failed),
        "Answers are weighed and priced by the stated error. Leave `Annotator(error=)` out to have "
        "it learned, which `study.variant(priors={name: None})` does for a running study.",
    )


def _check_learned_errors(study: Study) -> Iterator[Verdict]:
    """Test the learned confusions against the true labels. Unmodelled shared errors fail this."""
    table = study.table
    both = _with_true_labels(table, table.learned)
    tested = {name: rows for name, rows in both.items() if table.classes and len(rows) >= MIN_ROWS}
    found = sorted(_test_confusion(study, name, rows, "learned") for name, rows in tested.items())
    if failed := [text for p_value, text in found if p_value * len(found) < SIGNIFICANCE]:
        yield Verdict(
            "annotators",
            " ".join(f"{text}." for text in failed[:MOST_NAMED]),
            True,
            "Some annotators err together, and pass for right. See that none has the classes "
            "reversed. Of those who copy each other, such "
            "as two runs of one model, keep one. For one who shares the others' errors, give a "
            "prior in place of a stated `error`.",
        )


def _check_identified(study: Study) -> Iterator[Verdict]:
    """Is the interval of each learned accuracy narrow enough to rely on?

    None is until some answered row has a true label, as nothing else shows shared errors.
    """
    if not (table := study.table).learned:
        return
    found = annotator_accuracy(study).loc[list(table.learned)]
    low, high, answers = found["low"], found["high"], found["answers"]
    outcome: Any = study.fit.rows.outcome
    is_vague = high - low > (WIDEST if table.classes else WIDEST_NOISE * low.clip(outcome.scale))
    is_checked = (table.settled & ~table.gaps(table.learned).all(1)).any()
    vague = answers[is_vague | (not is_checked)].sort_values(ascending=False, kind="stable")
    if vague.empty:
        widest = (high - low).idxmax()
        text = f"The least known is {widest!r}, at {low[widest]:.2g} to {high[widest]:.2g}."
        yield Verdict("annotators", f"The data tell each learned accuracy. {text}", False)
        return
    first = vague.index[0]
    text = f"The data cannot yet tell the accuracy of {_listed(list(vague.index))}: " + (
        f"that of {first!r} lies from {low[first]:.2g} to {high[first]:.2g}."
        if is_checked
        else "no row has both an answer and a true label."
    )
    yield Verdict(
        "annotators",
        text,
        True if vague.sum() > RELIED_ON * answers.sum() else None,
        "What rests on their answers then rests on the prior. Put true labels on sale, or get "
        "some for rows that they have answered.",
    )


def _with_true_labels(table: Table, annotators: Iterable[Any]) -> dict[Any, np.ndarray]:
    """For each annotator, the positions of the rows with both their answer and a true label."""
    return {name: np.flatnonzero(~table.gaps([name, table.label]).any(1)) for name in annotators}


def _listed(names: list[Any]) -> str:
    more = f" and {len(names) - MOST_NAMED:,} more" if len(names) > MOST_NAMED else ""
    return ", ".join(map(repr, names[:MOST_NAMED])) + more


def _test_prior(study: Study, name: Any, rows: np.ndarray) -> _Finding:
    """A two-sided prior predictive test of the number of mistakes, or of the noise.

    Rows whose label was bought are left out, since a study buys those whose answers it doubts.
    """
    table, rows = study.table, rows[~_were_bought(study, rows)]
    truth, said = (table.columns[c].values[rows] for c in (table.label, name))
    errors = quantiles(table.annotators[name].error, repr(name), bool(table.classes))
    if len(rows) < 3:
        return _Finding(1, f"Too few rows were labelled regardless of {name!r} to judge its prior")
    if table.classes:
        law, seen = stats.binom(len(rows), errors), (said != truth).sum()
        tails, text = (law.cdf(seen), law.sf(seen - 1)), f"is wrong in {seen:,} of"
    else:
        outcome: Any = study.fit.rows.outcome
        line, said = np.vander(outcome.link(truth), 2), outcome.link(said)
        noise = np.std(said - line @ np.linalg.lstsq(line, said)[0])
        law, seen = stats.chi2(len(rows) - 2, scale=errors**2), len(rows) * noise**2
        tails, text = (law.cdf(seen), law.sf(seen)), f"has a noise of {noise:.3g} in"
    return _Finding(
        2 * np.average(tails, 1, stats.norm.pdf(KNOTS)).min(),
        f"{name!r} {text} {len(rows):,} rows with a true label, where the prior expects an error "
        f"of {np.median(errors):.2g}",
    )


def _were_bought(study: Study, rows: np.ndarray) -> np.ndarray:
    table, steps = study.table, (step.pick.purchase for step in study.state.steps)
    return np.isin(rows, table.locate(p.rows[0] for p in steps if p.item == table.label))


def _test_confusion(study: Study, name: Any, rows: np.ndarray, how: str = "stated") -> _Finding:
    """Binomial tests of the number of mistakes, and of each kind of mistake.

    Rows differ in their chances, for which the binomial with their mean is a cautious bound.
    """
    table = study.table
    truth, said = (table.columns[c].values[rows].astype(int) for c in (table.label, name))
    confusion, size = study.fit.confusion(Offer.of_label(table, name)), len(table.classes)
    # By (true class, answer): how often it occurred, in how many rows it could, and its mean.
    seen, trials, expected = np.zeros((3, size, size))
    np.add.at(seen, (truth, said), 1)
    # A study buys the labels whose answers it doubts, so those are wrong more often than stated.
    # There the answer is taken as given, and the true class as what was left to chance.
    bought = _were_bought(study, rows)
    np.add.at(trials, truth[~bought], 1)
    np.add.at(expected, truth[~bought], confusion[truth[~bought]])
    if bought.any():
        np.add.at(trials.T, said[bought], 1)
        np.add.at(expected.T, said[bought], _chances_before_label(study, rows[bought]))

    wrong = ~np.eye(size, dtype=bool)
    mistakes, foreseen = seen[wrong].sum(), expected[wrong].sum()
    overall = _binomial(mistakes, len(rows), foreseen)
    by_kind = _binomial(seen[wrong], trials[wrong], expected[wrong]) * wrong.sum()
    text = (
        f"{name!r} is wrong in {mistakes:,.0f} of {len(rows):,} rows with a true label, where "
        f"{foreseen:,.1f} would fit the {how} error"
    )
    if by_kind.min() < min(overall, SIGNIFICANCE):
        true, answer = np.argwhere(wrong)[by_kind.argmin()]
        text += (
            f", and takes {table.classes[true]!r} for {table.classes[answer]!r} in "
            f"{seen[true, answer]:,.0f}, where {expected[true, answer]:,.1f} would"
        )
    return _Finding(2 * min(overall, by_kind.min()), text)


def _chances_before_label(study: Study, rows: np.ndarray) -> np.ndarray:
    """P(class | features, all annotators' answers), shaped (row, class)."""
    table, fit = study.table, study.fit
    chances = np.array(fit.summary(fit.cases(rows)), float)
    for name in table.annotators:
        said = table.columns[name].values[rows]
        known = ~np.isnan(said)
        confusion = fit.confusion(Offer.of_label(table, name))
        chances[known] *= confusion.T[said[known].astype(int)].clip(1e-12)
    return chances / chances.sum(1, keepdims=True)


def _binomial(count: Any, trials: Any, mean: Any) -> np.ndarray:
    """Two-sided p-values of `count` under Binomial(trials, mean / trials)."""
    law = stats.binom(trials, np.minimum(mean / np.maximum(trials, 1), 1))
    return 2 * np.minimum(law.cdf(count), law.sf(count - 1))


def _test_noise(study: Study, name: Any, rows: np.ndarray) -> _Finding:
    """A chi-square test of the errors' size and a z test of their mean, on the link's scale."""
    table, count = study.table, len(rows)
    outcome: Any = study.fit.rows.outcome
    truth, said = (table.columns[c].values[rows] for c in (table.label, name))
    stated, errors = float(table.confusion(name)), outcome.link(said) - outcome.link(truth)
    text = (
        f"{name!r} misses the true label by {np.sqrt((errors**2).mean()):.3g} in {count:,} rows, "
        f"with a bias of {errors.mean():+.2g}, where the stated error is {stated:.3g}"
    )
    if not stated:
        return _Finding(float(np.allclose(said, truth, atol=0)), text)
    z = errors / stated
    if outcome.support == "count":  # it was rounded: Dunn and Smyth's randomised residuals
        with np.errstate(divide="ignore"):
            ends = [(outcome.link(said + h) - outcome.link(truth)) / stated for h in (-0.5, 0.5)]
        z = stats.truncnorm.rvs(*ends, size=count, random_state=np.random.default_rng(0))
    size, bias = stats.chi2(count), stats.norm.sf(abs(z.sum()) / np.sqrt(count))
    return _Finding(4 * min(size.sf(z @ z), size.cdf(z @ z), bias), text)  # two tests, two tails
