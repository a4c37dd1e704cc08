"""Pieces of an HTML page. All text is escaped here, so nothing of the user's becomes markup."""

from base64 import b64encode
from collections.abc import Collection, Iterable
from html import escape
from importlib.resources import files
from io import BytesIO
from typing import Any

import matplotlib.pyplot as plt
import pandas as pd
from matplotlib.figure import Figure


def element(tag: str, text: Any, style: str = "") -> str:
    return f"<{tag}{f' class={style}' if style else ''}>{escape(str(text))}</{tag}>"


def bullets(texts: Iterable[str]) -> str:
    return f"<ul>{''.join(element('li', text) for text in texts)}</ul>"


def table(frame: pd.DataFrame, numbers: Collection[str]) -> str:
    """The columns named in `numbers` are set flush right."""
    styles = ["number" * (name in numbers) for name in frame]

    def row(tag: str, cells: Iterable[Any]) -> str:
        return f"<tr>{''.join(element(tag, *cell) for cell in zip(cells, styles))}</tr>"

    body = "".join(row("td", cells) for cells in frame.itertuples(index=False))
    return f"<table><thead>{row('th', frame.columns)}</thead><tbody>{body}</tbody></table>"


def image(figure: Figure, description: str) -> str:
    figure.savefig(svg := BytesIO(), format="svg")
    plt.close(figure)
    source = f"data:image/svg+xml;base64,{b64encode(svg.getvalue()).decode()}"
    return f'<img src="{source}" alt="{escape(description)}">'


def page(title: str, parts: Iterable[str]) -> str:
    style = files(__package__).joinpath("report.css").read_text("utf-8")
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"{element('title', title)}<style>{style}</style></head>\n"
        f"<body>{element('h1', title)}\n{chr(10).join(parts)}\n</body></html>\n"
    )
