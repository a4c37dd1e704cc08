"""A ranking, drawn where its rows lie."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure

from bayesacq.analysis.lettering import finished, literal, plain_ticks
from bayesacq.arguments import require
from bayesacq.data.plausibility import warn
from bayesacq.data.table import Table
from bayesacq.study.study import Study

MOST_STRETCH = 5  # of one extent over the other, if both may be in one unit


def draw_map(study: Study, x: Any, y: Any, ranking: pd.DataFrame, ax: Axes, label: str) -> Figure:
    """Scatter the rows at the columns `x` and `y`, each in the colour of its best gain."""
    table = study.table
    places = np.column_stack([_coordinate(table, "x", x), _coordinate(table, "y", y)])
    if (is_placed := ~np.isnan(places).any(1)).sum() < len(places):
        warn(f"{(~is_placed).sum():,} rows lack {x!r} or {y!r}, and are not on the map.")
    single = ranking[ranking["kind"] != "deployment"]
    gains = np.full(len(places), np.nan)
    np.fmax.at(gains, table.locate(single["row"]), single["gain"].to_numpy(float))
    is_sold, is_labelled = ~np.isnan(gains), ~table.gaps([table.label])[:, 0]
    size = float(np.clip(15_000 / len(places), 4, 60))
    order = np.flatnonzero(is_sold)[gains[is_sold].argsort()]  # the best on top
    scale = PowerNorm(0.5, vmin=0, vmax=gains[is_sold].max(initial=0) or 1)
    dots = ax.scatter(places[order, 0], places[order, 1], size, gains[order], norm=scale, zorder=2)
    asked = table.locate(p.rows[0] for p in study.pending if p.kind != "deployment")
    marks: dict[str, tuple[Any, dict[str, Any]]] = {
        "not for sale": (~is_sold & ~is_labelled, {"s": size, "color": "0.85"}),
        "labelled": (is_labelled, {"s": size / 2, "marker": "x", "color": "0.2", "lw": 0.8}),
        "pending": (asked, {"s": 4 * size, "facecolor": "none", "edgecolor": "C3", "zorder": 3}),
    }
    shown = [
        ax.scatter(*places[at].T, label=name, **style)
        for name, (at, style) in marks.items()
        if len(places[at])
    ]
    if shown:
        ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=len(shown), frameon=False)
    ax.set(xlabel=literal(x), ylabel=literal(y))
    if is_placed.any() and (sides := np.ptp(places[is_placed], axis=0)).max() < (
        MOST_STRETCH * sides.min()
    ):
        ax.set_aspect("equal", "datalim")
    plain_ticks(ax.figure.colorbar(dots, ax=ax, label=label).ax.yaxis)
    return finished(ax)


def _coordinate(table: Table, axis: str, name: Any) -> np.ndarray:
    if name is None:
        raise ValueError("A map needs both `x` and `y`.")
    require(name, (frame := table.frame).columns, f"`{axis}`:", "a column")
    if not pd.api.types.is_numeric_dtype(frame[name]):
        raise ValueError(f"`{axis}` must be a column of numbers, which {name!r} is not.")
    return frame[name].to_numpy(float, na_value=np.nan)
