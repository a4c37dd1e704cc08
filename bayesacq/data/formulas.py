"""Formulas, parsed by `formulae`. A settings file may hold one, so it must not run any code."""

import re
from collections.abc import Collection
from enum import IntEnum
from types import SimpleNamespace
from typing import Any

import numpy as np

from bayesacq.arguments import require
from bayesacq.data import limits

_NUMPY = {
    name: getattr(np, name)
    for name in ("log", "log2", "log10", "log1p", "exp", "sqrt", "abs", "minimum", "maximum")
}
_FUNCTIONS = _NUMPY | {"min": np.minimum, "max": np.maximum}
_BASES = "bs", "poly"
LEARNED = ("center", "scale", "standardize", *_BASES)  # from all of a column's values
_CODINGS = "C", "T", "S", "Treatment", "Sum"
TRANSFORMS = (*_FUNCTIONS, *(f"np.{name}" for name in _NUMPY), "I", *_CODINGS, *LEARNED)
MAX_DEGREE = 50  # or `df`, of a spline or a polynomial


class _Kind(IntEnum):
    """What an expression evaluates to. An operation has the larger kind of its operands."""

    NUMBER, TEXT, COLUMN = range(3)


def parse(text: str, functions: Collection[str] = TRANSFORMS) -> Any:
    """The formula as a `formulae` model. It may call only `functions`, and its size is limited."""
    from formulae.parser import Parser
    from formulae.resolver import Resolver
    from formulae.scanner import Scanner
    from formulae.terms import Model

    try:
        tree = Parser(Scanner(text).scan()).parse()
        advice = "Write out the interactions that are wanted."
        limits.refuse_above(limits.FEATURES, _size(tree, functions), "terms in the formula", advice)
        described = Resolver(tree).resolve()
    except Exception as error:  # the parser's errors have no common base
        advice = " Write numbers in full, as 1000." * bool(re.search(r"\b\d+[eE][-+]?\d", text))
        raise ValueError(
            f"The formula cannot be read at {text.strip()!r}: {error}{advice}"
        ) from None
    return described if type(described) is Model else Model(described)


def environment() -> Any:
    """All that a formula can reach, beside its columns and the transforms of `formulae`."""
    from formulae.environment import Environment

    return Environment([_FUNCTIONS | {"np": SimpleNamespace(**_NUMPY)}])


def spelling(term: str) -> tuple[str, ...]:
    """A key that is equal for all spellings of a term, such as `a:b` and `b : a`."""
    return tuple(sorted("".join(term.replace("`", "").split()).split(":")))


def _size(node: Any, functions: Collection[str]) -> int:
    """An upper bound on the number of terms that `node` expands to. Its calls are checked too."""
    from formulae import expr

    match node:
        case expr.Grouping(expression=inner) | expr.Unary(right=inner):
            return _size(inner, functions)
        case expr.Binary(operator=operator, left=left, right=right):
            a, b = _size(left, functions), _size(right, functions)
            if operator.kind == "STAR_STAR":
                return min(2**a, a ** min(int(right.value), a))
            products = {"COLON": a * b, "STAR": a + b + a * b, "PIPE": (a + 1) * b}
            return products.get(operator.kind, a + b)
    _checked_kind(node, functions)
    return 1


def _checked_kind(node: Any, functions: Collection[str]) -> _Kind:
    """The kind of an expression within a term. Unknown functions are refused.

    So is arithmetic on text and a power of two constants, which Python might never finish.
    """
    from formulae import expr

    match node:
        case expr.Grouping(expression=inner) | expr.Unary(right=inner) | expr.Assign(value=inner):
            return _checked_kind(inner, functions)
        case expr.Literal(value=value):
            return _Kind.TEXT if isinstance(value, str) else _Kind.NUMBER
        case expr.Binary(operator=operator, left=left, right=right):
            sides = _checked_kind(left, functions), _checked_kind(right, functions)
            if _Kind.TEXT in sides and operator.lexeme not in ("==", "!=", "<", "<=", ">", ">="):
                raise ValueError("Text can only be compared.")
            if operator.kind == "STAR_STAR" and _Kind.COLUMN not in sides:
                raise ValueError("Write a power of two numbers as one number.")
            return max(sides)
        case expr.Call(callee=callee, args=arguments):
            require(callee.name.lexeme, functions, "In it,", "a function that it may call")
            for argument in arguments[1:] if callee.name.lexeme in _BASES else ():
                _check_degree(argument)
            return max((_checked_kind(each, functions) for each in arguments), default=_Kind.NUMBER)
    return _Kind.COLUMN


def _check_degree(argument: Any) -> None:
    from formulae import expr

    match argument:
        case expr.Assign(name=name) if name.name.lexeme.endswith("_bound"):
            return
        case expr.Assign(value=value):
            _check_degree(value)
        case expr.Literal(value=int(value)) if value <= MAX_DEGREE:
            return
        case _:
            raise ValueError(f"A degree or `df` must be a whole number up to {MAX_DEGREE}.")
