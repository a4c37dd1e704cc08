"""Why a purchase is worth what it is: its outcomes, and the decisions that they would flip."""

from typing import Any

import numpy as np
import pandas as pd

from bayesacq.beliefs.belief import Belief
from bayesacq.beliefs.fantasy import fantasize, refits_by_answer
from bayesacq.data.candidates import as_candidates
from bayesacq.data.numerals import numeral
from bayesacq.data.purchases import Purchase, check_purchase
from bayesacq.inference.effort import MAX_REPEATS, check_effort
from bayesacq.progress import collected
from bayesacq.study.study import Study

MIN_MOVE = 0.25  # in deviations of the label


def explain(study: Study, purchase: Purchase, *, outcomes: int = 16) -> pd.DataFrame:
    """What a purchase may show, and what would follow, by refitting to each outcome.

    Returns
    -------
    DataFrame
        A row per answer, or per sampled value of the features (`outcomes` of them): the
        `outcome`, its `chance`, the `risk` after it, the `saving` from the decisions that it
        changes, their ids in `flipped`, and the new `decisions` in that order. The mean saving
        estimates the purchase's gain. An estimate counts as changed if it moves by a quarter of its
        label's deviation. Under a criterion that plans, `worth` and `why` are the purchase's in
        `study.rank()`: they say why it is put off, or put first.

    Examples
    --------
    >>> float(ba.explain(study, study.ask(), outcomes=4)["chance"].sum().round(6))
    1.0
    """
    check_purchase(study.table, purchase)
    check_effort("outcomes", outcomes, 1, MAX_REPEATS)
    fit, table, rng = study.fit, study.table, np.random.default_rng(0)
    candidate = as_candidates(table, [purchase])
    rows, gaps = candidate.extent(0)
    if purchase.kind != "label":
        imagined = fantasize(fit, rows, gaps, outcomes, rng)
        fantasies = collected("Refitting", imagined, outcomes)
        chances = np.full(outcomes, 1 / outcomes)
        shown = [_values(fantasy, rows, purchase) for fantasy in fantasies]
    else:
        answers, chances, fantasies = refits_by_answer(fit, candidate, rng)
        shown = fit.rows.outcome.describe(answers)

    risk = study.criterion.decision_risk(fit)
    risks_after = [study.criterion.decision_risk(fantasy) for fantasy in fantasies]
    now = risk.loss.decide(risk.target_statistics)
    decided = [risk.loss.decide(after.row_statistics(fit.targets)) for after in risks_after]
    # An estimate always moves a little.
    least = MIN_MOVE * fit.summary(fit.cases(fit.targets))[:, 1] if now.dtype.kind == "f" else 0
    moved = [np.abs(new - now) > least for new in decided]
    by_outcome = pd.DataFrame(
        {
            "outcome": shown,
            "chance": chances,
            "risk": [after.risk() for after in risks_after],
            "saving": [risk.regret(fantasy) for fantasy in fantasies],
            "flipped": [table.ids[fit.targets[at]].tolist() for at in moved],
            "decisions": [risk.loss.describe(new[at], table) for new, at in zip(decided, moved)],
        }
    )
    return by_outcome.assign(**_place_in_plan(study, purchase))


def _place_in_plan(study: Study, purchase: Purchase) -> dict[str, Any]:
    if not study.criterion.plans:
        return {}
    listed = (ranked := study.rank())[[each == purchase for each in ranked["purchase"]]]
    return dict(listed[["worth", "why"]].iloc[0]) if len(listed) else {"worth": np.nan, "why": ""}


def _values(fantasy: Belief, rows: np.ndarray, purchase: Purchase) -> str:
    """The imagined result as text, in the user's units. For many rows, its median or mode."""
    encoder = fantasy.rows.encoder
    values = encoder.decode(np.nan_to_num(fantasy.rows.x[rows]))

    def typical(name: Any) -> Any:
        if values[name].dtype != float:
            return values[name].mode()[0]
        middle = values[name].quantile(0.5, "nearest")
        middle = np.round(middle) if encoder.is_whole(name) else middle
        return _measurement(float(middle), fantasy.table.columns[name].values)

    return ", ".join(f"{name} = {typical(name)}" for name in purchase.columns)


def _measurement(value: float, seen: np.ndarray) -> str:
    """`value` to four digits, or to enough to show a hundredth of the range of `seen`."""
    seen = seen[~np.isnan(seen)]
    spread = np.ptp(seen) if len(seen) else 0
    value = value if abs(value) > 1e-9 * spread else 0.0  # decoding leaves a zero just off zero
    digits = np.log10(abs(value) / spread) + 4 if value and spread else 0
    return numeral(value, int(np.clip(digits, 4, 15)))
