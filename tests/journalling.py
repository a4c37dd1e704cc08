"""What the tests of journals share."""

import inspect
from dataclasses import fields, is_dataclass

import numpy as np
import pandas as pd

from bayesacq.inference.distribution import Distribution
from bayesacq.study import object_codec


def snapshot(study):
    """Everything that a study knows, in a form that `==` compares."""
    state = {field.name: getattr(study.state, field.name) for field in fields(study.state)}
    for name in ("table", "reference_table"):
        state[name] = object_codec.encode(state[name].to_dict())
    state["first_targets"] = state["first_targets"].tolist()
    state["waves"] = [_plain(vars(wave)) for wave in state["waves"]]
    return state | {name: repr(state[name]) for name in ("steps", "pending")}  # they hold NaN


def _plain(value):
    if isinstance(value, dict):
        return {key: _plain(vars(own) if is_dataclass(own) else own) for key, own in value.items()}
    return value.tolist() if isinstance(value, np.ndarray) else value


def assert_same(one, other):
    pd.testing.assert_frame_equal(one.table.frame, other.table.frame)
    pd.testing.assert_frame_equal(one.history, other.history)
    assert snapshot(one) == snapshot(other)


def change_defaults(monkeypatch, model):
    """As if a later release had other default priors."""
    later = Distribution("Gamma", alpha=50, beta=1)
    defaults = (later if callable(d) else d for d in model.__init__.__defaults__)
    monkeypatch.setattr(model.__init__, "__defaults__", tuple(defaults))
    monkeypatch.setattr(object_codec, "_signature", inspect.signature)  # past its cache
