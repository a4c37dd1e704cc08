"""What a journal's lines hold: first the study as it started, then its events."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from bayesacq.arguments import require
from bayesacq.data.table import Table
from bayesacq.outcomes.names import OUTCOMES
from bayesacq.study.codec import Stored
from bayesacq.study.ledger import Event
from bayesacq.study.migration import UNSTATED
from bayesacq.study.object_codec import NotStoredError, decode, encode, with_recorded_defaults
from bayesacq.study.parts import Parts


def start_record(table: Table, budget: float | None, parts: Parts) -> Stored:
    """The first line. An outcome that was given by name is stored with its priors too."""
    stored_table = {"$": "Table", **encode(table.to_dict())}
    decode(stored_table["frame"])  # what could not be read back is refused now
    record = {"event": "start", "table": stored_table, **encode({"budget": budget, **vars(parts)})}
    if isinstance(table.outcome, str) and table.outcome != "classes":  # which has no priors
        record["named_outcome"] = encode(OUTCOMES[table.outcome])
    return record


def read_start(record: Stored, given: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments of `Study`. `given` replaces parts, and supplies what is not stored."""
    of_table = {name: item for name, item in record["table"].items() if name != "$"}
    of_parts = {field.name: (UNSTATED["Study"] | record)[field.name] for field in fields(Parts)}
    values, missing = {}, {}
    replaceable = {*of_parts, *of_table.keys() & {"outcome"}}
    for name, stored in (of_table | of_parts).items():
        try:
            values[name] = given.get(name, decode(stored))
        except NotStoredError as code:
            replaceable.add(name)
            if name in given:
                values[name] = with_recorded_defaults(given[name], stored)
            else:
                missing[name] = code
        except Exception as error:  # a constructor of the user's may raise anything
            if name not in replaceable:
                raise
            if name not in given:
                raise ValueError(
                    f"This study's {name} cannot be rebuilt: {error} To open it with another, "
                    f"use Study.load(path, {name}=...)."
                ) from error
            values[name] = given[name]
    if "budget" in given:
        raise ValueError("The journal keeps the `budget`. Load it, then use `set_budget`.")
    for name in given:
        require(name, sorted(replaceable), "Argument", "a part of a study")
    if missing:
        held = ", and ".join(f"{name} holds your own code ({c})" for name, c in missing.items())
        raise ValueError(
            f"This study's {held}. A journal stores no code, so pass it again: "
            f"Study.load(path, {', '.join(f'{name}=...' for name in missing)})."
        )
    if "named_outcome" in record and "outcome" not in given:
        meant = decode(record["named_outcome"])
        values["outcome"] = values["outcome"] if meant == OUTCOMES[values["outcome"]] else meant
    table = Table.from_dict(UNSTATED["Table"] | {name: values.pop(name) for name in of_table})
    # A subclass that was written for an earlier release may not take the later arguments.
    for name in UNSTATED["Study"]:
        if values[name] in (None, getattr(Parts, name)):
            del values[name]
    return {"table": table, "budget": record["budget"], **values}


def event_record(event: Event) -> Stored:
    record = encode(event)
    try:
        decode(record)
    except NotStoredError as code:
        raise ValueError(
            f"A journal cannot hold {code}, so nothing was recorded. Give text or a number."
        ) from None
    return record


def read_event(record: Stored) -> Event:
    return decode({name: item for name, item in record.items() if name != "time"})
