"""Objects, such as a criterion or a purchase, stored as their class's name and their arguments.

An object keeps each argument of its constructor as an attribute of the same name, as a dataclass
does. Reading imports nothing of the user's and calls no function that a journal names. It builds
only the classes that bayesacq exports, and subclasses of its abstract classes that are defined
already. Anything else is stored by name alone, and must be passed again.
"""

import inspect
import json
import sys
from collections import ChainMap
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from functools import cache, partial
from typing import Any

import bayesacq
from bayesacq.arguments import plain
from bayesacq.inference.distribution import PYMC_FAMILIES, ByOutcome, Distribution
from bayesacq.planning.selection import Pick
from bayesacq.study import codec
from bayesacq.study.codec import Stored
from bayesacq.study.migration import UNSTATED

_UNEXPORTED = {"Pick": Pick, "Distribution": Distribution, "ByOutcome": ByOutcome}
_NOT_STORED = {"executor"}  # it belongs to one process, and changes no result


class NotStoredError(ValueError):
    """The journal names code of the user's, which it does not hold."""


def encode(value: Any) -> Any:
    return codec.encode(value, _encode_object)


def decode(stored: Any) -> Any:
    return codec.decode(stored, _decode_object)


def with_recorded_defaults(given: Any, stored: Any) -> Any:
    """A part that is passed again, with the defaults that it had when it was recorded.

    Only arguments that were left at their default both times are taken from the journal.
    """
    kind = stored.get("$") if isinstance(stored, dict) else None
    if kind == "tuple" and type(given) is tuple and len(given) == len(stored["items"]):
        items = tuple(map(with_recorded_defaults, given, stored["items"]))
        return given if all(new is old for new, old in zip(items, given)) else items
    if kind is None or _package_class(kind) is not type(given):
        return given
    recorded = encode(UNSTATED.get(kind, {})) | stored
    were_default = {*stored.get("$defaults", ()), *(recorded.keys() - stored.keys())}
    arguments, changes = _arguments(given), {}
    for name in arguments.keys() & recorded.keys():
        passed = arguments[name]
        if name in were_default and name in _defaults(given):
            if encode(passed) != recorded[name]:
                changes[name] = decode(recorded[name])
        elif (restored := with_recorded_defaults(passed, recorded[name])) is not passed:
            changes[name] = restored
    return _build(type(given), arguments | changes) if changes else given


def _encode_object(value: Any) -> Stored:
    cls = type(value)
    if cls is partial and not value.args:
        for name, family in PYMC_FAMILIES.items():
            if value.func is family:
                return {"$": "partial", "family": name, "parameters": encode(value.keywords)}
    if _package_class(cls.__name__) is cls:
        stored = {"$": cls.__name__, **_stored_arguments(value)}
        defaults = cls is not Pick and _defaults(value)
        return stored | {"$defaults": defaults} if defaults else stored
    if _users_class(cls.__module__, cls.__qualname__) is cls and _can_be_rebuilt(value):
        where = {"module": cls.__module__, "name": cls.__qualname__}
        return {"$": "subclass", **where, "arguments": _stored_arguments(value)}
    return {"$": "code", "name": getattr(value, "__name__", cls.__name__)}


def _decode_object(stored: Stored) -> Any:
    match kind := stored["$"]:
        case "code":
            raise NotStoredError(stored["name"])
        case "partial":
            prior = Distribution(stored["family"], **decode(stored["parameters"]))
            return partial(PYMC_FAMILIES[prior.family], **prior.parameters)
        case "subclass":
            cls = _users_class(stored["module"], stored["name"])
            name = f"{stored['module']}.{stored['name']}"
            if cls is None:
                raise NotStoredError(f"{name}, which is not defined or imported yet")
            wanted = _signature(cls).parameters.keys() - _NOT_STORED
            inherited = ChainMap(*(UNSTATED.get(base.__name__, {}) for base in cls.__mro__[1:]))
            own = {key: inherited[key] for key in wanted & inherited.keys()}
            if (own := own | decode(stored["arguments"])).keys() != wanted:
                raise NotStoredError(f"{name}, whose arguments have changed")
            return _build(cls, own)
    arguments = {name: decode(item) for name, item in stored.items() if not name.startswith("$")}
    cls = _package_class(kind)
    if cls is None or arguments.keys() - _signature(cls).parameters.keys():
        raise ValueError(
            f"The journal holds a {kind} with {list(arguments)}, which this bayesacq does not "
            "know. Upgrade bayesacq."
        )
    return _build(cls, UNSTATED.get(kind, {}) | arguments)


def _package_class(name: str) -> Any:
    found = getattr(bayesacq, name) if name in vars(bayesacq)["__all__"] else _UNEXPORTED.get(name)
    return found if isinstance(found, type) and (is_dataclass(found) or _is_part(found)) else None


def _users_class(module: str, name: str) -> Any:
    # Through `vars`, because a module's `__getattr__` may import.
    found = vars(sys.modules[module]).get(name) if sys.modules.get(module) else None
    return found if isinstance(found, type) and _is_part(found) else None


def _is_part(cls: type) -> bool:
    """Whether it derives from one of the package's abstract classes."""
    return any(
        base.__module__.startswith("bayesacq.") and inspect.isabstract(base) for base in cls.__mro__
    )


def _can_be_rebuilt(value: Any) -> bool:
    """Whether its stored arguments give its constructor an equal object."""
    try:
        rebuilt = _build(type(value), decode(json.loads(json.dumps(_stored_arguments(value)))))
        return _fingerprint(_attributes(rebuilt)) == _fingerprint(_attributes(value))
    except Exception:  # a user's constructor may raise anything; the object is then passed again
        return False


def _attributes(value: Any) -> dict[str, Any]:
    declared = (
        {f.name: getattr(value, f.name) for f in fields(value)} if is_dataclass(value) else {}
    )
    return {k: v for k, v in (vars(value) | declared).items() if k not in _NOT_STORED}


def _fingerprint(value: Any) -> Any:
    """The value as stored, with its types, since a named tuple or an enum comes back plain."""
    if isinstance(value, Mapping):
        return type(value), {key: _fingerprint(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value), [_fingerprint(item) for item in value]
    decode(stored := encode(value))  # raises for code, which cannot be compared
    return type(plain(value)), stored


_signature: Any = cache(inspect.signature)


def _arguments(value: Any) -> dict[str, Any]:
    return {name: getattr(value, name) for name in _signature(type(value)).parameters}


def _stored_arguments(value: Any) -> Stored:
    return {k: encode(v) for k, v in _arguments(value).items() if k not in _NOT_STORED}


def _defaults(value: Any) -> list[str]:
    """The names of the arguments that were left at their default."""
    parameters = _signature(type(value)).parameters
    return [name for name, given in _arguments(value).items() if given is parameters[name].default]


def _build(cls: type, arguments: dict[str, Any]) -> Any:
    """`arguments` are by name, also those for `*args` and `**kwargs`."""
    bound = _signature(cls).bind_partial()
    bound.arguments.update(arguments)
    return cls(*bound.args, **bound.kwargs)
