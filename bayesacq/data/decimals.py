"""Numbers written with a decimal comma or with grouped thousands."""

import re
from collections.abc import Iterable
from typing import Any

MARKS = (".", ",")
_SIGN = r"[-+−]?"
_EXPONENT = r"(?:[eE][-+]?\d+)?"
_SPACES = " \u00a0\u202f'’"
_OTHER = {".": ",", ",": "."}
_DOUBTFUL = re.compile(rf"{_SIGN}[1-9]\d{{0,2}}[.,]\d{{3}}")


def _number(mark: str) -> re.Pattern[str]:
    whole = rf"(?:\d*|[1-9]\d{{0,2}}(?:[{_OTHER[mark]}{_SPACES}]\d{{3}})+)"
    return re.compile(rf"{_SIGN}(?=.?\d){whole}(?:[{mark}]\d*)?{_EXPONENT}")


_NUMBER = {mark: _number(mark) for mark in MARKS}
_AS_PYTHON = {mark: str.maketrans(f"{mark}−", ".-", _SPACES + _OTHER[mark]) for mark in MARKS}


def check_mark(decimal: Any) -> None:
    if decimal not in (None, *MARKS):
        raise ValueError(f'`decimal` must be "." or ",", not {decimal!r}.')


def read_decimal(text: str, mark: str) -> float | None:
    """The number that `text` spells with this decimal mark, if any."""
    return float(text.translate(_AS_PYTHON[mark])) if _NUMBER[mark].fullmatch(text) else None


def is_doubtful(cell: Any) -> bool:
    """Whether the cell's mark could stand for decimals or for thousands, as in `1,250`."""
    return isinstance(cell, str) and bool(_DOUBTFUL.fullmatch(cell.strip()))


def shown_marks(cells: Iterable[Any]) -> dict[str, str]:
    """The decimal marks that some cell can only be read with, each mapped to one such cell."""
    shown: dict[str, str] = {}
    for text in {cell.strip() for cell in cells if isinstance(cell, str)}:
        fitting = [mark for mark in MARKS if _NUMBER[mark].fullmatch(text)]
        if len(fitting) == 1:
            shown[fitting[0]] = min(text, shown.get(fitting[0], text))
    return shown
