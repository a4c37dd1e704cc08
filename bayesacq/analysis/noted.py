"""A frame of results that prints what its reader must know."""

import warnings
from collections.abc import Sequence
from html import escape
from pathlib import Path
from textwrap import fill

import pandas as pd


class Noted(pd.DataFrame):
    """A DataFrame with the sentences of `attrs["notes"]` below it."""

    def __repr__(self) -> str:
        return "\n".join([super().__repr__(), *(fill(note, 96) for note in self.attrs["notes"])])

    def _repr_html_(self) -> str:
        notes = "".join(f"<p>{escape(note)}</p>" for note in self.attrs["notes"])
        return (super()._repr_html_() or self.to_html()) + notes


def noted(frame: pd.DataFrame, notes: Sequence[str], **facts: object) -> pd.DataFrame:
    result = Noted(frame)
    result.attrs.update(facts, notes=list(notes))
    return result


def warned(result: pd.DataFrame) -> pd.DataFrame:
    """With a warning for each note, since a script prints only the figure that it picks."""
    for note in result.attrs["notes"]:
        warnings.warn(note, skip_file_prefixes=(str(Path(__file__).parents[1]),))
    return result
