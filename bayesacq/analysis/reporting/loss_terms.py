"""The losses, as the user gave them, in words or a small table."""

from collections import defaultdict
from collections.abc import Iterator
from functools import singledispatch
from numbers import Real
from typing import Any

import numpy as np

from bayesacq.analysis.reporting.markup import Html, paragraph, table
from bayesacq.analysis.reporting.wording import Wording, counted, listed
from bayesacq.data.numerals import numeral
from bayesacq.losses.absolute import AbsoluteError
from bayesacq.losses.actions import Actions, Threshold
from bayesacq.losses.loss import seen_labels
from bayesacq.losses.matrix import LossMatrix
from bayesacq.losses.squared import SquaredError
from bayesacq.study.study import Study

MOST_COLUMNS = 5  # of classes, that fit across a page


def losses(study: Study, words: Wording) -> Iterator[Html]:
    table, criterion = study.table, study.criterion
    read = criterion.decision_loss(table)
    given = getattr(criterion, "loss", read)
    # For classes, all but these two are clearest as the matrix that they amount to.
    as_given = not table.classes or isinstance(given, AbsoluteError | Threshold)
    yield from _stated(given if as_given else read, words)
    risk = criterion.decision_risk(study.fit)
    counts = table.is_target | (risk.population_weights > 0)
    if ((weights := criterion.weights_of(table.ids)[counts]) != 1).any():
        least, most = numeral(weights.min(), 3), numeral(weights.max(), 3)
        yield paragraph(
            f"Every row's loss is multiplied by {least}."
            if least == most
            else "Some rows matter more than others: each row's loss is multiplied by its own "
            f"weight, from {least} to {most}, and {numeral(weights.mean(), 3)} on average."
        )
    if risk.population is not None:
        yield paragraph(
            f"Losses are counted over {counted(risk.population, 'decision')} in all. A future "
            "case gains only from what the model learns: nothing is bought for it."
        )


@singledispatch
def _stated(loss: Any, words: Wording) -> Iterator[Html]:
    yield paragraph(
        f"What a decision about {words.label} loses is set by a rule that the analyst wrote, named "
        f"{type(loss).__name__}. Ask the analyst for its terms."
    )


@_stated.register
def _squared_error(loss: Real, words: Wording) -> Iterator[Html]:
    spread = np.std(seen) if len(seen := seen_labels(words.table)) else 0
    miss, per_unit = 10.0 ** np.floor(np.log10(spread or 1)), float(loss)
    one, two = (words.money.exact(per_unit * (times * miss) ** 2) for times in (1, 2))
    yield paragraph(
        f"Each decision is an estimate of {words.label}. It loses {words.money.exact(per_unit)} "
        f"times the square of its error: a miss by {numeral(miss)} loses {one}, and a miss by "
        f"{numeral(2 * miss)} loses {two}."
    )


@_stated.register
def _(loss: SquaredError, words: Wording) -> Iterator[Html]:
    return _stated(loss.per_unit, words)


@_stated.register
def _(loss: AbsoluteError, words: Wording) -> Iterator[Html]:
    classes = words.table.classes
    yield paragraph(
        f"Each decision is an estimate of {words.label}. It loses "
        f"{words.money.exact(loss.per_unit)} for each {'grade' if classes else 'unit'} by which it "
        "is too high or too low.",
        f"The grades are, in order, {words.listed(classes)}." * bool(classes),
    )


@_stated.register
def _(loss: Threshold, words: Wording) -> Iterator[Html]:
    classes, exact = words.table.classes, words.money.exact
    limit = words.quoted(loss.limit) if classes else numeral(loss.limit)
    yield paragraph(
        f"Each decision says whether {words.label} is above {limit}. Saying "
        f"{words.quoted('below')} when it is above loses {exact(loss.miss)}. Saying "
        f"{words.quoted('above')} when it is not loses {exact(loss.false_alarm)}. A right "
        "decision loses nothing.",
        f"The grades are, in order, {words.listed(classes)}." * bool(classes),
    )


@_stated.register
def _(loss: Actions, words: Wording) -> Iterator[Html]:
    rows = [(words.name(name), _terms(terms, words)) for name, terms in loss.actions.items()]
    yield paragraph(
        f"Each decision is one of these actions. Its loss may depend on {words.label}.",
        "A negative loss is a gain." * any("-" in terms for _, terms in rows),
    )
    yield table(["Action", "Loses"], rows, ())


def _terms(terms: Any, words: Wording) -> str:
    exact = words.money.exact
    if not callable(terms) and np.size(terms) <= 2:
        fixed, per_unit, *_ = *np.ravel(terms).astype(float), 0.0
        if not per_unit:
            return f"{exact(fixed)} in every case"
        start = f"{exact(fixed)}, {'plus' if per_unit > 0 else 'less'} " * bool(fixed)
        return (
            f"{start}{exact(abs(per_unit) if fixed else per_unit)} for each unit of {words.label}"
        )
    if not len(seen := seen_labels(words.table)):
        return "By the analyst's formula"
    typical = np.quantile(seen, [0.1, 0.5, 0.9], method="nearest")
    labels = np.unique([float(f"{label:.3g}") for label in typical])
    labels = labels if len(labels) == len(set(typical)) else np.unique(typical)
    amounts = [_at(terms, label) for label in labels]
    examples = [f"{exact(amount)} at {numeral(label)}" for label, amount in zip(labels, amounts)]
    return f"By the analyst's formula of {words.label}: for example {listed(examples)}"


def _at(terms: Any, label: float) -> float:
    """An action's loss at `label`. `terms` are coefficients, or a function of arrays or floats."""
    if not callable(terms):
        return float(np.polynomial.polynomial.polyval(label, np.ravel(terms)))
    try:
        return float(np.ravel(terms(np.array([label])))[0])
    except (TypeError, ValueError):
        return float(terms(label))


@_stated.register
def _(loss: LossMatrix, words: Wording) -> Iterator[Html]:
    classes, values, exact = words.table.classes, loss.loss, words.money.exact
    if loss.actions is None and (values == values.max() * (1 - np.eye(len(classes)))).all():
        yield paragraph(
            f"Each decision says whether {words.label} is "
            f"{listed([words.quoted(name) for name in classes], 'or')}. A wrong one loses "
            f"{exact(values.max())}, and a right one nothing."
        )
        return
    actions = [words.name(name) for name in loss.actions or ()] or [
        f"Say {words.quoted(name)}" for name in classes
    ]
    yield paragraph(
        f"What each decision loses depends on the true answer for {words.label}.",
        "A negative loss is a gain." * bool((values < 0).any()),
    )
    if len(classes) <= MOST_COLUMNS:
        heads = ["Decision", *(f"If {words.quoted(name)}" for name in classes)]
        rows = [(action, *map(exact, row)) for action, row in zip(actions, values)]
        yield table(heads, rows, range(1, len(heads)))
    else:
        rows = [(action, _by_amount(row, words)) for action, row in zip(actions, values)]
        yield table(["Decision", "Loses"], rows, ())


def _by_amount(row: np.ndarray, words: Wording) -> str:
    alike = defaultdict(list)
    for name, amount in zip(words.table.classes, row):
        alike[words.money.exact(amount)].append(words.quoted(name))
    usual = [amount for amount in alike if len(alike[amount]) > len(row) / 2]
    cases = [f"{amount} if {' or '.join(alike[amount])}" for amount in alike if amount not in usual]
    rest = "otherwise" if cases else "in every case"
    return "; ".join([*cases, *(f"{amount} {rest}" for amount in usual)])
