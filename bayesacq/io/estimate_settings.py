"""The [estimate] section of a settings file."""

from typing import Any

from bayesacq.arguments import require
from bayesacq.criteria.precision import Precision
from bayesacq.estimation.coefficient import Coefficient
from bayesacq.estimation.mean import Mean
from bayesacq.io.keys import NUMBER, check_setting

_OF_MEAN, _OF_COEFFICIENT = ("mean", "by"), ("formula", "term", "family")
_OF_STOP = ("loss", "margin", "level")


def read_precision(section: dict[str, Any]) -> Precision:
    if ("mean" in section) == ("formula" in section and "term" in section):
        raise ValueError("The section [estimate] needs either `mean`, or `formula` and `term`.")
    own = _OF_MEAN if "mean" in section else _OF_COEFFICIENT
    for key, value in section.items():
        require(key, (*own, *_OF_STOP), "In [estimate], the key", f"one that goes with `{own[0]}`")
        check_setting(f"estimate.{key}", value, (str,) if key in own else NUMBER)
    quantity = (Mean if "mean" in section else Coefficient)(*map(section.get, own))  # type: ignore[arg-type]
    return Precision(quantity, **{key: section[key] for key in _OF_STOP if key in section})
