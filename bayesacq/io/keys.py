"""The keys of a settings file, and what each may hold. docs/files.md says what they mean."""

import os
import tomllib
from pathlib import Path
from typing import Any

from bayesacq.arguments import require
from bayesacq.data.plausibility import warn

NUMBER = int, float
_KEYS: dict[str, tuple[type, ...]] = {
    "label": (str,), "id": (str,), "outcome": (str,), "classes": (list,), "targets": (list,),
    "views": (dict,), "prices": (dict,), "setup_prices": (dict,), "annotators": (dict,),
    "panels": (dict,), "fees": (dict,),
    "categorical": (list,), "missing": (list, dict), "substitutes": (dict,),
    "transforms": (dict,), "auxiliary": (list,),
    "separator": (str,), "decimal": (str, dict), "encoding": (str,), "sheet": (str,),
    "loss": (*NUMBER, dict), "population": NUMBER, "budget": NUMBER, "kinds": (list,),
    "row_weights": (str,), "audit": NUMBER, "estimate": (dict,),
    "formula": (str,), "event": (str,), "censored": (str,),
}  # fmt: skip
_WORDS = {str: "text in quotes", list: "a list in brackets", dict: "a [section]", int: "a number"}
BELONG = "Settings that follow a [section] belong to it."


def read_keys(path: str | os.PathLike[str]) -> dict[str, Any]:
    """Parse a TOML settings file, and check the names and types of its keys."""
    values = _parsed(Path(path))
    for key, value in values.items():
        require(key, _KEYS, "The key", "a setting")
        check_setting(key, value, _KEYS[key])
    for view, columns in values.get("views", {}).items():
        check_setting(f"views.{view}", columns, (list,))
        for column in columns:
            check_setting(f"a column of views.{view}", column, (str,))
    for section, types in {"prices": (*NUMBER, str), "setup_prices": NUMBER}.items():
        for item, price in values.get(section, {}).items():
            check_setting(f"{section}.{item}", price, types)
    for key in ("classes", "targets", "categorical", "kinds"):
        if any(isinstance(entry, list | dict) for entry in values.get(key, ())):
            raise ValueError(f"The setting `{key}` must be one plain list, not {values[key]!r}.")
    if "label" not in values:
        raise ValueError(
            f"The settings lack `label`, the column to predict.{where(values, 'label')}"
        )
    if len(values.get("separator", ",")) != 1:
        raise ValueError('The setting `separator` must be one character, such as ";" or "\\t".')
    # These sections take any key, so nothing else would notice.
    for key in _KEYS:
        holder = _section_with({n: values.get(n) for n in ("views", "substitutes")}, key)
        if holder and key not in values and key not in values.get("prices", ()):
            warn(f"`{key}` is read as an entry of [{holder}], and not as a setting. {BELONG}")
    return values


def where(values: dict[str, Any], key: str) -> str:
    """A hint for a missing setting that stands in a section by mistake, or else ""."""
    section = _section_with(values, key)
    return f" It stands in [{section}]. {BELONG}" if section else ""


def check_setting(key: str, value: Any, types: tuple[type, ...]) -> None:
    if isinstance(value, bool) or not isinstance(value, types):
        hint = f" {BELONG}" if "." in key and key.rpartition(".")[2] in _KEYS else ""
        raise ValueError(f"The setting `{key}` must be {_WORDS[types[0]]}, not {value!r}.{hint}")


def _section_with(values: dict[str, Any], key: str) -> str | None:
    """The dotted name of a section that has `key`, with a value of that setting's type."""
    for name, section in values.items():
        if isinstance(section, dict):
            if isinstance(section.get(key), _KEYS[key]):
                return name
            if inner := _section_with(section, key):
                return f"{name}.{inner}"
    return None


def _parsed(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise ValueError(f"The settings in {path} cannot be read: {error.strerror}.") from None
    except UnicodeError:
        raise ValueError(
            f"The settings in {path} are not text in UTF-8, as TOML must be. Save them so."
        ) from None
    except tomllib.TOMLDecodeError as error:
        raise ValueError(
            f"The settings in {path} cannot be read as TOML: {error}. Each line is `key = value` "
            'or a [section]. Text, and a key with spaces or accents, goes in straight "quotes"; '
            "numbers have a decimal point."
        ) from None
