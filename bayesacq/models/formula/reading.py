"""From a formula's text to its terms on one table."""

from collections.abc import Iterator
from contextlib import redirect_stdout
from functools import lru_cache
from math import prod
from typing import Any, NamedTuple

import numpy as np

from bayesacq.arguments import plain, require
from bayesacq.data import limits
from bayesacq.data.encoding import Encoder
from bayesacq.data.formulas import MAX_DEGREE, TRANSFORMS, environment, parse
from bayesacq.data.table import Table
from bayesacq.models.formula.spatial import MATERN, Matern
from bayesacq.models.formula.terms import (
    INTERCEPT,
    Common,
    Grouped,
    Term,
    Variables,
    column_names,
    components_of,
    frame,
)
from bayesacq.models.formula.variables import Points, variable

FUNCTIONS = (*TRANSFORMS, "offset", MATERN)
LOGS = {prefix + name for prefix in ("", "np.") for name in ("log", "log2", "log10")}


class Outline(NamedTuple):
    """What a formula's text says without any table."""

    columns: tuple[str, ...]  # all that it names, the label included
    logged: frozenset[str]  # the columns of which it takes a plain log
    prior_names: tuple[str, ...]


class Terms(NamedTuple):
    common: list[Common]
    offsets: list[Common]
    grouped: list[Grouped]
    spatial: list[Matern]


@lru_cache(maxsize=128)
def outline(text: str) -> Outline:
    description = _described(text)
    components = (each for term in _predictors(description) for each in components_of(term))
    return Outline(
        tuple(sorted(map(str, column_names(description)))),
        frozenset(name for each in components for name in _logged(getattr(each, "call", None))),
        tuple(_prior_names(description)),
    )


def read_terms(text: str, table: Table, encoder: Encoder) -> Terms:
    """Learn the terms' knots, contrasts and groups from a table, or say why they do not fit it."""
    from formulae.matrices import DesignMatrices

    description = _described(text)
    _check_label(description.response.term, table)
    description.response = None
    predictors = _predictors(description)
    variables = _variables(column_names(description), predictors, table, encoder)
    _check_columns(predictors, variables)
    spatial = [term for term in description.common_terms if _calls(term, MATERN)]
    description.common_terms = [t for t in description.common_terms if not _calls(t, MATERN)]
    grouped, description.group_terms = description.group_terms, []
    each = list(variables.values())
    filled, names = frame(each, [v.filled for v in each], len(table.ids)), environment()
    with_intercept = {term.factor.name for term in grouped if term.name.startswith("1|")}
    try:
        with np.errstate(all="ignore"), redirect_stdout(None):  # it prints before it raises
            DesignMatrices(description, filled, names)
            for term in grouped:
                term.expr.set_type(filled, names)
                term.expr.set_data(term.factor.name not in with_intercept)
        common = [Common(term, variables) for term in description.common_terms]
        effects = [Common(term.expr, variables) for term in grouped]
    except Exception as error:
        raise ValueError(f"The formula {text!r} cannot be evaluated: {error}") from None
    terms = Terms(
        [term for term in common if not term.is_offset],
        [term for term in common if term.is_offset],
        [_grouped(term, effect, variables) for term, effect in zip(grouped, effects)],
        [Matern(term, variables) for term in spatial],
    )
    for term in (*common, *effects):
        _check_defined(term, table)
    for term in (*common, *effects, *terms.spatial):
        _check_covariates(term, table)
    _check_size(terms, table)
    return terms


def _described(text: str) -> Any:
    if (description := parse(text, FUNCTIONS)).response is None:
        raise ValueError(f'The formula needs its label before a ~, as in "y ~ age", not {text!r}.')
    return description


def _predictors(description: Any) -> list[Any]:
    """The common terms, and the part of each group term before its `|`."""
    return [*description.common_terms, *(term.expr for term in description.group_terms)]


def _prior_names(description: Any) -> Iterator[str]:
    for term in description.common_terms:
        if _calls(term, MATERN):
            yield from (f"{term.name}_sigma", f"{term.name}_range")
        elif not _calls(term, "offset"):
            yield term.name
    yield from (f"{term.name}_sigma" for term in description.group_terms)


def _logged(node: Any) -> Iterator[str]:
    """The columns that are a log's whole argument, anywhere in an expression of `formulae`."""
    for argument in (*getattr(node, "args", ()), *getattr(node, "kwargs", {}).values()):
        if getattr(node, "callee", None) in LOGS and hasattr(argument, "name"):
            yield argument.name
        yield from _logged(argument)


def _calls(term: Any, function: str) -> bool:
    return any(each.name.startswith(f"{function}(") for each in components_of(term))


def _check_label(response: Any, table: Table) -> None:
    if response.name != str(table.label):
        remedy = ' For its logarithm, use outcome="positive".' * response.name.count("log(")
        raise ValueError(
            f"The formula predicts {response.name!r}, but the table's label is {table.label!r}."
            f"{remedy}"
        )
    favoured = getattr(response.components[0], "reference", None)
    if favoured is not None and [str(c) for c in table.classes[1:]] != [favoured]:
        raise ValueError(
            f"The formula's effects favour the later of two classes. To make that {favoured!r}, "
            "list it last in the table's `classes`."
        )


def _variables(names: set[Any], predictors: list[Any], table: Table, encoder: Encoder) -> Variables:
    columns = {str(name): name for name in (*table.features, *table.covariates)}
    for name in sorted(names, key=str):
        if name in map(str, (*table.label_columns, *table.annotators)):
            raise ValueError(f"The formula cannot predict from {name!r}, which tells the label.")
        require(name, columns, "In the formula,", "a column of the table")
        if name == INTERCEPT:
            raise ValueError(f"The name {name!r} is the formula's own. Rename that column.")
        if columns[name] in table.auxiliary:
            raise ValueError(f"The formula reads {name!r}, which the table calls auxiliary.")
    groups = names.difference(*(term.var_names for term in predictors))
    variables = {n: variable(columns[n], table, encoder, n in groups) for n in sorted(names)}
    for name, each in variables.items():
        if len(each.known) < (2 if each.is_in_view else 1):
            raise ValueError(
                f"The formula reads {name!r}, which does not yet show two different values. Give "
                "some, or leave it out for now."
            )
    return variables


def _grouped(term: Any, effect: Common, variables: Variables) -> Grouped:
    by = []
    for component in term.factor.components:
        name = component.name.removeprefix("C(").removesuffix(")" * component.name.startswith("C("))
        if name not in variables or effect.is_offset:
            raise ValueError(f"The term ({term.name}) must be like (1|site) or (dose|site:ward).")
        by.append(variables[name])
    return Grouped(term.name, effect, term.factor.name, by)


def _check_defined(term: Common, table: Table) -> None:
    if (is_undefined := ~np.isfinite(term.at_filled).all(1)).any():
        row = plain(table.ids[is_undefined.argmax()])
        raise ValueError(
            f"The term {term.name} is not a finite number in row {row!r}. Mend the cell, or "
            "change the term."
        )


def _check_covariates(term: Term, table: Table) -> None:
    """Refuse dates and gaps in the term's columns that are in no view."""
    for each in term.variables:
        if each.is_in_view:
            continue
        if table.covariates[each.name].dtype.kind in "mM":
            raise ValueError(f"Column {each.name!r} holds dates or times. Make it a number.")
        each.values(Points(np.empty((len(table.ids), 1, 0)), table.covariates))  # raises at a gap


def _check_columns(terms: list[Any], variables: Variables) -> None:
    """Refuse too many columns before they are built: a large interaction would take all memory."""

    def most(component: Any) -> int:
        if component.name.startswith(("bs(", "poly(")):
            arguments = *component.call.args, *component.call.kwargs.values()
            values = (getattr(argument, "value", None) for argument in arguments)
            return max((v for v in values if type(v) is int and v <= MAX_DEGREE), default=1)
        is_coded = component.name.startswith(("C(", "T(", "S("))
        read = (variables[name] for name in column_names(component))
        return prod(len(each.known) - 1 or 1 for each in read if each.levels or is_coded)

    count = sum(prod(map(most, components_of(term))) for term in terms)
    limits.refuse_above(limits.FEATURES, count, "coefficients in the formula", "Leave out terms.")


def _check_size(terms: Terms, table: Table) -> None:
    width = sum(term.width for term in (*terms.common, *terms.grouped, *terms.spatial))
    if not width:
        raise ValueError("The formula has no coefficient to learn.")
    advice = "Merge rare groups, or leave out terms."
    limits.refuse_above(limits.FEATURES, width, "coefficients in the formula", advice)
