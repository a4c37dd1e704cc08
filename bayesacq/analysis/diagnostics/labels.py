"""Checks against the labels: calibration, signal, the promised savings, and censoring bounds."""

from collections.abc import Iterator

import numpy as np
from scipy import stats

from bayesacq.analysis.diagnostics.bayes_factors import log_bayes_factor, times_as_likely
from bayesacq.analysis.diagnostics.prequential import LabelBlock, ReplicatedSum, label_blocks
from bayesacq.analysis.diagnostics.shared import SIGNIFICANCE
from bayesacq.data.censoring import sides_of
from bayesacq.inference.checks import Verdict
from bayesacq.losses.entropy import Entropy
from bayesacq.losses.loss import Loss
from bayesacq.losses.scoring import BEYOND, UNSEEN, by_side
from bayesacq.models.no_signal import NoSignal
from bayesacq.study.study import Study

MIN_LABELS, MIN_PROMISES = 10, 5
# Jeffreys's least Bayes factor worth a mention. Fewer labels often miss it on a good table.
LEAST_FACTOR, LABELS_FOR_SIGNAL = 3, 40


def against_labels(study: Study) -> Iterator[Verdict]:
    """The verdicts on calibration, signal and promises. The first and last share their refits."""
    rng, labels = np.random.default_rng(study.parts.random_seed), len(study.fit.rows.training)
    blocks = list(label_blocks(study, rng)) if labels >= MIN_LABELS else []
    too_few = f"{labels} labels are too few to judge."
    yield _calibration(study, blocks, rng) if blocks else Verdict("calibration", too_few, None)
    yield _signal(study, labels) if labels >= MIN_LABELS else Verdict("signal", too_few, None)
    yield _promises(study, blocks, rng)


def bounds(study: Study) -> Iterator[Verdict]:
    """Does the loss turn on labels beyond all bounds, of which only the model's shape speaks?"""
    table = study.table
    column, loss = table.columns[table.label], study.criterion.decision_loss(table)
    labels, sides = (part[~np.isnan(column.values)] for part in (column.values, sides_of(column)))
    if found := [(unseen, side) for side, _, unseen in by_side(labels, sides, loss, table)]:
        unseen, side = max(found)
        yield Verdict(
            "bounds",
            f"{unseen:.0%} of the labels lie {BEYOND[side]} {side * max(side * labels):.4g}, the "
            "farthest that was seen, where the loss still changes."
            if unseen
            else "The labels reach as far as the loss changes.",
            unseen > UNSEEN,
            "There, risks and gains rest on the outcome's shape and priors alone. Use a Threshold "
            "within the bounds, or state the outcome's `centre` and `scale`.",
        )


def _losses(study: Study) -> list[tuple[Loss, np.ndarray]]:
    """The user's loss and, for classes, the log loss, which sees a fault sooner."""
    table, criterion = study.table, study.criterion
    own = criterion.decision_loss(table), criterion.weights_of(table.ids)
    return [own, (Entropy(), np.ones(len(table.ids)))] if table.classes else [own]


def _observed_and_expected(sums: list[ReplicatedSum]) -> str:
    own, *logs = sums
    in_log_loss = "".join(f" (log loss: {t.observed:.3g} and {t.expected:.3g})" for t in logs)
    return f"{own.observed:,.4g}, and the model expected {own.expected:,.4g}{in_log_loss}"


def _calibration(study: Study, blocks: list[LabelBlock], rng: np.random.Generator) -> Verdict:
    """Did the labels lose what the predictions expected?"""
    sums = [
        ReplicatedSum.total([block.losses(*loss) for block in blocks], rng)
        for loss in _losses(study)
    ]
    tail, side = min((each.tail(side), side) for each in sums for side in (-1, 1))
    p_value, too_sure = min(2 * tail * len(sums), 1), side > 0
    return Verdict(
        "calibration",
        f"Predicted before they arrived, {sum(len(block.rows) for block in blocks)} labels lose "
        f"{_observed_and_expected(sums)}; p = {p_value:.2g}.",
        p_value < SIGNIFICANCE,
        f"The model is too {'sure' if too_sure else 'unsure'}, so risk and gains are off. Try a "
        f"{'tighter' if too_sure else 'wider'} prior or another model.",
    )


def _signal(study: Study, labels: int) -> Verdict:
    """The Bayes factor of the heaviest model that reads the features, against `NoSignal`."""
    models = study.parts.as_classifier.members
    if not (reading := [name for name, model in models.items() if model.reads_features]):
        return Verdict("signal", "The model does not read the features.", None)
    own = models[study.fit.model_weights.reindex(reading, fill_value=0).idxmax()]
    log_factor = log_bayes_factor(study, own, NoSignal())
    text = f"The features make the labels {times_as_likely(log_factor)} as no signal does."
    if log_factor >= np.log(LEAST_FACTOR):
        return Verdict("signal", text, False)
    if labels < LABELS_FOR_SIGNAL:
        return Verdict("signal", f"{text} So few cannot yet tell a signal from none.", None)
    return Verdict(
        "signal",
        f"{text} They are as well explained by no signal.",
        True,
        "What a measurement gains then rests on the prior. Buy labels first, or none; and check "
        "that the labels belong to these rows.",
    )


def _promises(study: Study, blocks: list[LabelBlock], rng: np.random.Generator) -> Verdict:
    """Did what the study buys save as much as it expected, where the label then arrived?

    Answers that move the stated risk far less than promised fail it too, but cannot pass it.
    """
    if study.criterion.unit != "money":
        return Verdict("promises", "This criterion promises no money.", None)
    if len(steps := study.promises) < MIN_PROMISES:
        return Verdict("promises", "Fewer than five purchases have promised money so far.", None)
    # A batch was asked for at one risk, and its fall is one observation.
    batches = steps.groupby(study.history["risk_before"]).sum()
    promised, removed = batches.sum()
    text = f"Purchases promised {promised:,.4g}; the stated risk fell by {removed:,.4g}"
    if (count := len(batches)) >= MIN_PROMISES:
        error = np.sqrt(count) * (batches["promised"] - batches["removed"]).std()
        text += f" ± {error:,.2g}"
        if promised - removed > max(stats.t.isf(SIGNIFICANCE, count - 1) * error, promised / 2):
            return Verdict(
                "promises",
                f"{text}.",
                True,
                "Answers tell less than expected. Check the prior, the mixture and the annotators' "
                "errors.",
            )
    sums = _savings(study, blocks, rng)
    if not any(each.replicates.any() for each in sums):
        return Verdict("promises", f"{text}. No label has yet put that to the test.", None)
    p_value = min(min(each.tail(-1) for each in sums) * len(sums), 1)
    return Verdict(
        "promises",
        f"{text}. By the labels, such purchases save {_observed_and_expected(sums)}; "
        f"p = {p_value:.2g}.",
        p_value < SIGNIFICANCE and any(each.observed < each.expected / 2 for each in sums),
        "The model overrates what it buys. Compare with a prior that expects less signal.",
    )


def _savings(
    study: Study, blocks: list[LabelBlock], rng: np.random.Generator
) -> list[ReplicatedSum]:
    """For each of `_losses`: the loss without what the study buys, less the loss with it.

    Without means that the bought columns are hidden and, if labels are bought, that the earliest
    fit predicts.
    """
    bought = {column for step in study.state.steps for column in step.pick.purchase.columns}
    hidden = np.array([column in bought for column in study.table.features], bool)
    earlier = [blocks[0] if study.table.label in bought else block for block in blocks]
    without = [block.predictive(then.fit, hidden) for block, then in zip(blocks, earlier)]

    def saving(loss: Loss, weights: np.ndarray) -> ReplicatedSum:
        parts = []
        for block, predictive in zip(blocks, without):
            before, after = block.losses(loss, weights, predictive), block.losses(loss, weights)
            saved = before.observed - after.observed
            parts.append(ReplicatedSum(saved, before.replicates - after.replicates))
        return ReplicatedSum.total(parts, rng)

    return [saving(*loss) for loss in _losses(study)] if blocks else []
