"""Numbers written with a decimal comma or with grouped thousands. Ambiguity is refused."""

import re
from typing import Any

import pandas as pd

_SIGN = r"[-+−]?"
_EXPONENT = r"(?:[eE][-+]?\d+)?"
_SPACES = " \u00a0\u202f'’"


def _number(decimal: str) -> re.Pattern[str]:
    group = f"[{',' if decimal == '.' else '.'}{_SPACES}]"
    whole = rf"(?:\d*|[1-9]\d{{0,2}}(?:{group}\d{{3}})+)"
    return re.compile(rf"{_SIGN}(?=.?\d){whole}(?:[{decimal}]\d*)?{_EXPONENT}")


_NUMBER = {decimal: _number(decimal) for decimal in ".,"}


def with_decimal_points(
    cells: pd.DataFrame, decimal: str | None, *, typed_by_hand: bool = False
) -> pd.DataFrame:
    """The same cells, with numbers respelled as Python reads them.

    Among numbers `typed_by_hand`, one's decimal mark does not show that another's groups thousands.
    """
    texts = {
        cell: name
        for name in cells
        for cell in cells[name].unique()
        if isinstance(cell, str) and not cell.isdigit()
    }
    decimal = decimal or _find_decimal(texts, typed_by_hand)
    dropped = str.maketrans(decimal, ".", _SPACES + ("," if decimal == "." else "."))
    respelled = {
        text: text.translate(dropped) for text in texts if _NUMBER[decimal].fullmatch(text)
    }
    for text, name in texts.items():
        if text not in respelled and any(number.fullmatch(text) for number in _NUMBER.values()):
            raise ValueError(
                f"Column {name!r} holds {text!r}, though the decimal mark is {decimal!r}. Mend "
                "the cell, or set `decimal`."
            )
    if all(old == new for old, new in respelled.items()):
        return cells
    return cells.map(lambda cell: respelled.get(cell, cell)).astype(object)


def _find_decimal(texts: dict[str, Any], typed_by_hand: bool) -> str:
    fitting = {mark: {t for t in texts if number.fullmatch(t)} for mark, number in _NUMBER.items()}
    only_point, only_comma = fitting["."] - fitting[","], fitting[","] - fitting["."]
    decimal, other = ".," if len(only_point) >= len(only_comma) else ",."
    doubtful = sorted(text for text in fitting["."] & fitting[","] if other in text)
    if doubtful and (typed_by_hand or not (only_point or only_comma)):
        raise ValueError(
            f"Column {texts[doubtful[0]]!r} holds {doubtful[0]!r}, where {other!r} may mark "
            'decimals or thousands. Set `decimal` to "," or ".".'
        )
    return decimal
