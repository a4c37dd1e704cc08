"""The sections of a settings file that become objects: [loss], [estimate] and [annotators]."""

from typing import Any

import pandas as pd

from bayesacq.arguments import require
from bayesacq.criteria.precision import Precision
from bayesacq.data.annotators import Annotator
from bayesacq.estimation.coefficient import Coefficient
from bayesacq.estimation.mean import Mean
from bayesacq.io.keys import BELONG, NUMBER, check_setting
from bayesacq.losses.absolute import AbsoluteError
from bayesacq.losses.actions import Actions, Threshold

_THRESHOLD = ("limit", "miss", "false_alarm")
_TERMS = ("fixed", "per_unit")
_OF_MEAN, _OF_COEFFICIENT = ("mean", "by"), ("formula", "term", "family")
_OF_STOP = ("loss", "margin", "level")


def read_loss_setting(value: Any) -> Any:
    """The setting `loss` as a number, an `AbsoluteError`, a `Threshold`, `Actions` or a matrix."""
    if not isinstance(value, dict):
        return value
    plain = {key for key, entry in value.items() if not isinstance(entry, dict)}
    if "absolute" in plain:
        _check_keys("loss", value, ("absolute",))
        check_setting("loss.absolute", value["absolute"], NUMBER)
        return AbsoluteError(value["absolute"])
    if plain.intersection(_THRESHOLD):
        _check_keys("loss", value, _THRESHOLD)
        for key in _THRESHOLD[1:]:
            check_setting(f"loss.{key}", value[key], NUMBER)
        check_setting("loss.limit", value["limit"], (*NUMBER, str))
        return Threshold(**value)
    actions = [action for action in value.values() if isinstance(action, dict)]
    has_terms = any(action and set(action) <= set(_TERMS) for action in actions)
    if not plain and (has_terms or any("per_unit" in action for action in actions)):
        for name, action in value.items():
            for key in action:
                require(key, _TERMS, f"In `loss.{name}`, the key", "a term of an action's loss")
        terms = _matrix("loss", {name: dict.fromkeys(_TERMS, 0) | a for name, a in value.items()})
        return Actions({name: (float(a), float(b)) for name, (a, b) in terms.iterrows()})
    return _matrix("loss", value)


def read_precision(section: dict[str, Any]) -> Precision:
    """The criterion that [estimate] states: a `Mean` or a `Coefficient`, and when to stop."""
    if ("mean" in section) == ("formula" in section and "term" in section):
        raise ValueError("The section [estimate] needs either `mean`, or `formula` and `term`.")
    own = _OF_MEAN if "mean" in section else _OF_COEFFICIENT
    for key, value in section.items():
        require(key, (*own, *_OF_STOP), "In [estimate], the key", f"one that goes with `{own[0]}`")
        check_setting(f"estimate.{key}", value, (str,) if key in own else NUMBER)
    quantity = (Mean if "mean" in section else Coefficient)(*map(section.get, own))  # type: ignore[arg-type]
    return Precision(quantity, **{key: section[key] for key in _OF_STOP if key in section})


def read_annotator(name: str, values: Any) -> Annotator:
    check_setting(key := f"annotators.{name}", values, (dict,))
    _check_keys(key, {"price": None, "error": None} | values, ("price", "error"))
    if "price" in values:
        check_setting(f"{key}.price", values["price"], (*NUMBER, str))
    error = _matrix(f"{key}.error", values["error"]) if "error" in values else None
    return Annotator(values.get("price"), error)


def _check_keys(section: str, values: dict[str, Any], wanted: tuple[str, ...]) -> None:
    stray, lacking = [k for k in values if k not in wanted], [k for k in wanted if k not in values]
    if stray or lacking:
        fault = f"has `{stray[0]}`" if stray else f"lacks `{lacking[0]}`"
        hint = f" {BELONG}" if stray else ""
        needed = " and ".join(f"`{key}`" for key in wanted)
        raise ValueError(f"The setting `{section}` needs just {needed}, and {fault}.{hint}")


def _matrix(key: str, value: Any) -> Any:
    """A number as it is, or a section of sections as a frame with a row for each inner one."""
    if not isinstance(value, dict):
        check_setting(key, value, NUMBER)
        return value
    if not value:
        raise ValueError(f"The setting `{key}` is an empty section. Fill it, or give a number.")
    for row, by_column in value.items():
        check_setting(f"{key}.{row}", by_column, (dict,))
        for column, number in by_column.items():
            check_setting(f"{key}.{row}.{column}", number, NUMBER)
    matrix = pd.DataFrame(list(value.values()), list(value))
    for row, by_column in value.items():
        if lacking := [column for column in matrix if column not in by_column]:
            raise ValueError(f"The setting `{key}.{row}` lacks a number for {lacking[0]!r}.")
    return matrix
