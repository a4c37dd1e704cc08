"""The parts and the state that `Study.variant` starts from."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from bayesacq.arguments import check_type, require
from bayesacq.data.purchases import cells_of
from bayesacq.data.table import Table
from bayesacq.models.model import Model
from bayesacq.study.ledger import apply_events
from bayesacq.study.parts import Parts
from bayesacq.study.state import State


def swapped(
    parts: Parts, state: State, changes: Mapping[str, Any], priors: Any
) -> tuple[dict[str, Any], State]:
    """The arguments of `Study` with these changes, and the state under the annotators' `priors`.

    The other `priors` go to the classifier.
    """
    for name in changes:
        require(name, list(vars(parts)), "Argument", "a part of a study")
    check_type("priors", priors, Mapping, "a mapping from a name to a prior")
    arguments, priors, table = {**vars(parts), **changes}, dict(priors or {}), state.whole_table
    if errors := {name: priors.pop(name) for name in table.annotators if name in priors}:
        now, then = (own.with_errors(errors) for own in (state.table, state.reference_table))
        state = replace(state, table=now, reference_table=then)
    if priors:
        model = Parts.read(table, **arguments).as_classifier
        arguments["classifier"] = _with_priors(model, priors, table)
    return arguments, state


def branched(state: State, budget: float | None, keeps_audit: bool) -> State:
    """The state under this budget, in which only what is already paid for is pending."""
    paid_for = (pick for pick in state.pending if state.owed & set(cells_of(pick.purchase)))
    state = replace(state, budget=budget, pending=tuple(paid_for))
    if keeps_audit or not state.audited:
        return state
    return apply_events(state, [{"event": "release", "rows": [row for row, _ in state.audited]}])


def keep_the_fit(changes: Mapping[str, Any], before: State, after: State) -> bool:
    """Whether a variant with these changes has the posterior of the study that it comes from."""
    return changes.keys() <= {"criterion", "kinds", "audit"} and after.table is before.table


def _with_priors(model: Model, priors: Mapping[Any, Any], table: Table) -> Model:
    """The model with these priors, each under the name of one of its arguments or of a feature."""
    columns = table.features if model.takes_column_priors else ()
    if not (model.prior_names or columns):
        raise ValueError(f"{model.name} sets its own priors. Change them there.")
    for name in priors:
        if name in columns and name in model.prior_names:
            raise ValueError(
                f"In `priors`, {name!r} is both a feature and a prior of the model. Give the "
                "variant a `classifier` instead, such as MarginalLogistic(priors=...)."
            )
        if name in table.features and not columns and name not in model.prior_names:
            raise ValueError(f"Only MarginalLogistic takes a prior on a feature, as {name!r} is.")
        require(name, (*model.prior_names, *columns), "In `priors`,", "a prior or a feature")
    return model.with_priors(priors, {c: prior for c, prior in priors.items() if c in columns})
