"""A frame of results that prints what its reader must know."""

from collections.abc import Sequence
from html import escape
from textwrap import fill

import pandas as pd

from bayesacq.data.plausibility import warn


class Noted(pd.DataFrame):
    """A DataFrame with the sentences of `attrs["notes"]` below it."""

    def __repr__(self) -> str:
        return "\n".join([super().__repr__(), *(fill(note, 96) for note in self.attrs["notes"])])

    def _repr_html_(self) -> str:
        notes = "".join(f"<p>{escape(note)}</p>" for note in self.attrs["notes"])
        return (super()._repr_html_() or self.to_html()) + notes


def noted(frame: pd.DataFrame, notes: Sequence[str], **facts: object) -> pd.DataFrame:
    """`frame` as a `Noted`, with the `notes` and `facts` in its `attrs`."""
    result = Noted(frame)
    result.attrs.update(facts, notes=list(notes))
    return result


def warned(result: pd.DataFrame) -> pd.DataFrame:
    """Warn of each note and return `result`. A script that picks one figure prints no notes."""
    for note in result.attrs["notes"]:
        warn(note)
    return result
