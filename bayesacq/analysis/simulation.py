"""A study run against a table whose answers are known."""

import zlib
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from bayesacq.arguments import check_count, check_type, plain
from bayesacq.criteria.criterion import Criterion
from bayesacq.criteria.risk import RiskCriterion
from bayesacq.data.columns import Column
from bayesacq.data.frames import as_frame
from bayesacq.data.new_rows import known_labels, nearest
from bayesacq.data.purchases import Purchase
from bayesacq.data.table import Table
from bayesacq.losses.reading import read_loss
from bayesacq.losses.scoring import Scored
from bayesacq.outcomes.names import outcome_of
from bayesacq.progress import progress
from bayesacq.study.study import Study


def simulate(
    study: Study,
    truth: pd.DataFrame,
    *,
    batch: int = 1,
    steps: int | None = None,
    judge: RiskCriterion | None = None,
    progressbar: bool = True,
) -> pd.DataFrame:
    """Ask and tell until the study stops, taking the answers from `truth`.

    Parameters
    ----------
    study : Study
        It is advanced in place.
    truth : DataFrame
        The table with its gaps filled. What it lacks too is declined. An annotator answers from
        the column of that name, and is never asked where that has a gap. Without such a column,
        they err at the stated rates.
    batch : int
        Purchases asked for at a time.
    steps : int, optional
        The most purchases to make.
    judge : RiskReduction, optional
        Its loss decides about the targets and measures that. By default, the study's own
        criterion, or a count of mistakes if that has no loss.
    progressbar : bool

    Returns
    -------
    DataFrame
        The history, with the `risk` stated and the targets' `errors`, `loss`, `auc` and
        `log_loss` after each purchase. Row 0 is the state before any. Within a batch only the
        last purchase has them. An error is a decision that is not the best for the true class.
        `auc` and `log_loss` judge predictions, so they leave out targets whose label was bought.
        For numbers the `rmse` of the same targets takes their place, and estimates have no
        `errors`. Censored labels give no `rmse`; their `errors` and `loss` are estimated.

    Examples
    --------
    >>> len(ba.simulate(study, truth, steps=2))
    3
    """
    check_count("batch", batch, 1)
    check_type("judge", judge, RiskCriterion, "something like RiskReduction(loss)")
    criterion = judge or study.criterion
    truth = _read_truth(study.table, truth)
    labels = known_labels(study.table, truth)
    _decline_unavailable(study, truth)
    start, spent = len(study.state.steps), study.spent
    measured = {start: _measure(study, criterion, labels)}
    done = 0
    with progress("Buying", study.budget, progressbar) as show:
        while steps is None or done < steps:
            purchases = study.ask_batch(batch if steps is None else min(batch, steps - done))
            if not purchases:
                break
            for purchase in purchases:
                values = _answer(study.table, purchase, truth, labels)
                if _is_blank(study.table, values) or purchase not in study.pending:
                    study.decline(purchase)
                    continue
                study.tell(purchase, values)
                study.decline(purchase)  # whatever the truth lacks
            done = len(study.state.steps) - start
            if done:
                measured[start + done] = _measure(study, criterion, labels)
            show(study.spent)
    outcomes = pd.DataFrame.from_dict(measured, orient="index")
    history = study.history.drop(columns="risk_before").iloc[start:]
    history = history.reindex(pd.RangeIndex(start, start + len(history) + 1, name="step"))
    history.loc[start, ["price", "spent"]] = 0.0, spent
    history = history.astype({"price": float, "spent": float, "gain": float, "mcse": float})
    return history.join(outcomes)


def _decline_unavailable(study: Study, truth: pd.DataFrame) -> None:
    """The answers that annotators never gave, so that no choice is spent on them."""
    table = study.table
    offered = {a: table.gaps([a])[:, 0] & ~np.isnan(table.row_prices(a)) for a in table.annotators}
    for name in table.learned:
        if name not in truth and offered[name].any():
            raise ValueError(
                f"`truth` lacks the column {name!r}. That annotator's error is not stated, so "
                "the answers cannot be made up."
            )
    for name in (name for name in table.annotators if name in truth):
        lacking = table.read_cells(name, truth[name]).map(table.columns[name].reads_as_gap)
        if rows := table.ids[offered[name] & lacking.to_numpy(bool)].tolist():
            study.decline(Purchase("label", name, tuple(rows), (table.label,), 0.0))


def true_labels(table: Table, truth: pd.DataFrame) -> np.ndarray:
    """Each row's number, or position among the classes; NaN where `truth` does not know it."""
    return known_labels(table, _read_truth(table, truth)).values


def _read_truth(table: Table, given: Any) -> pd.DataFrame:
    """The table's rows, in its order."""
    truth = as_frame(given, "`truth`", table.ids.name)
    if truth.index.has_duplicates or truth.columns.has_duplicates:
        raise ValueError("`truth` must have each of the table's ids and columns once.")
    if len(lacking := table.ids[~table.ids.isin(truth.index)]):
        raise ValueError(f"`truth` lacks the row {plain(lacking[0])!r}.")
    for name in (table.label, *table.features):
        if name not in truth:
            near = nearest(name, (column for column in truth if column not in table.columns))
            hint = "" if near is None else f" Is it {near!r}?"
            raise ValueError(f"`truth` lacks the column {name!r}.{hint}")
    return truth.reindex(table.ids)


def predicted_targets(study: Study, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Predictions and true labels, of the targets whose label nobody has told.

    The predictions are probabilities (target, class), or for a number its mean (target,).
    """
    fit = study.fit
    judged = ~fit.rows.labelled[fit.targets] & ~np.isnan(labels[fit.targets])
    truth = labels[fit.targets[judged]]
    if study.table.classes:
        return study.criterion.decision_risk(fit).target_statistics[judged], truth.astype(int)
    squared = read_loss(1, study.table)
    return squared.decide(fit.target_statistics(squared)[judged]), truth


def _measure(study: Study, judge: Criterion, labels: Column) -> dict[str, float]:
    if study.parts.awaits_labels(study.state.table):
        return {"risk": np.nan}
    table, risk = study.table, judge.decision_risk(study.fit)
    rows = np.flatnonzero(table.is_target & ~np.isnan(labels.values))
    statistics, scored = risk.row_statistics(rows), Scored.of(labels, rows, risk.loss, table)
    measures = {"risk": risk.risk()}
    if risk.loss.decide(statistics).dtype.kind != "f":
        mistakes = risk.loss.mistakes(statistics, scored.labels, table)
        measures["errors"] = round(scored.weights @ mistakes)
    losses = scored.losses(risk.loss, statistics, table)
    measures["loss"] = judge.weights_of(table.ids[rows]) @ losses
    if table.censoring:
        return measures
    predicted, truth = predicted_targets(study, labels.values)
    if not table.classes:
        return measures | {"rmse": np.sqrt(pd.Series((predicted - truth) ** 2).mean())}
    chance = predicted[np.arange(len(truth)), truth].clip(1e-12)
    return measures | {"auc": _auc(predicted, truth), "log_loss": pd.Series(-np.log(chance)).mean()}


def _auc(belief: np.ndarray, truth: np.ndarray) -> float:
    """Each class against the rest, averaged over the classes that occur."""
    if len(present := np.unique(truth)) < 2:
        return np.nan
    judged = present[1:] if belief.shape[1] == 2 else present
    return float(np.mean([roc_auc_score(truth == k, belief[:, k]) for k in judged]))


def _is_blank(table: Table, values: pd.DataFrame) -> bool:
    read = table.read_rows(values)
    return all(table.columns[name].reads_as_gap(cell) for name in read for cell in read[name])


def _answer(table: Table, purchase: Purchase, truth: pd.DataFrame, labels: Column) -> pd.DataFrame:
    rows = list(purchase.rows)
    if purchase.kind == "label" and purchase.item in table.annotators:
        said = _opinion(table, purchase, truth, labels.values)
        return pd.DataFrame({purchase.item: [said]}, pd.Index(rows))
    if purchase.kind == "label" and table.censoring:
        [at] = table.locate(rows)
        told = labels.values[at], table.censoring.statuses(labels)[at]
        return pd.DataFrame([told], pd.Index(rows), table.label_columns)
    values = truth.loc[rows, list(purchase.columns)]
    if purchase.kind == "deployment":  # some of its rows may have a part of the view already
        values = values.where(table.gaps(values.columns)[table.locate(rows)])
    return values


def _opinion(table: Table, purchase: Purchase, truth: pd.DataFrame, labels: np.ndarray) -> Any:
    if purchase.item in truth:
        return truth[purchase.item].loc[list(purchase.rows)].iloc[0]
    [label] = labels[table.locate(purchase.rows)]
    if np.isnan(label):
        return None
    # The same in every study, so that criteria are compared on the same mistakes.
    rng = np.random.default_rng(zlib.crc32(f"{purchase.item} {purchase.rows[0]}".encode()))
    confusion = table.confusion(purchase.item)
    if not table.classes:
        return outcome_of(table).measured(np.array([label]), confusion, rng)[0]
    chances = confusion[int(label)]
    return table.classes[rng.choice(len(chances), p=chances)]
