"""The text of matplotlib figures: users' names as written, and ticks without exponents."""

from functools import cache
from typing import Any

from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ft2font import FT2Font
from matplotlib.lines import Line2D
from matplotlib.text import Text
from matplotlib.ticker import Formatter, MaxNLocator, ScalarFormatter

from bayesacq.data.numerals import numeral

LONGEST_NAME = 40  # characters; a longer one would squeeze the axes away
ROOM_ALONG_X = 45  # characters, for all the ticks' labels
NAMED = "named"


def literal(name: Any) -> str:
    """One line, cut in the middle if long. Matplotlib reads text between $ signs as mathematics."""
    text, half = " ".join(str(name).split()), LONGEST_NAME // 2
    short = text if len(text) <= LONGEST_NAME else f"{text[:half]}…{text[1 - half :]}"
    return short.replace("$", r"\$")


def plot_named(ax: Axes, x: Any, y: Any, name: str) -> Line2D:
    """A line that `legend` lists even if its name starts with "_", which matplotlib would hide."""
    [line] = ax.plot(x, y, label=name, gid=f"{NAMED}{len(ax.lines)}")
    return line


def legend(ax: Axes, **placing: Any) -> None:
    """A legend that also lists the lines of `plot_named`."""
    named = [line for line in ax.lines if (line.get_gid() or "").startswith(NAMED)]
    handles = dict(zip(*ax.get_legend_handles_labels()))
    handles = {line: str(line.get_label()) for line in named} | handles
    box = ax.legend(list(handles), [""] * len(handles), frameon=False, **placing)
    for text, label in zip(box.get_texts(), handles.values()):
        text.set_text(label)


def finished(ax: Axes) -> Figure:
    """The figure of `ax`, once its ticks are plain and its texts have fonts for their scripts."""
    if plain_ticks(ax.xaxis):
        width = max(map(len, ax.xaxis.get_major_formatter().format_ticks(list(ax.get_xticks()))))
        if width > 5:
            ax.xaxis.set_major_locator(MaxNLocator(max(ROOM_ALONG_X // (width + 3), 2)))
    plain_ticks(ax.yaxis)
    for text in ax.findobj(Text):
        if not text.get_text().isascii():
            _add_fonts(text)
    figure = ax.get_figure(root=True)
    assert figure is not None
    return figure


def plain_ticks(axis: Axis) -> bool:
    """Write a numeric axis's ticks in full, with no offset. Return whether it is numeric."""
    if is_numeric := type(axis.get_major_formatter()) in (ScalarFormatter, _InFull):
        axis.set_major_formatter(_InFull())
    return is_numeric


class _InFull(Formatter):
    def __call__(self, x: float, pos: int | None = None) -> str:
        return self.fix_minus(numeral(x))

    def format_ticks(self, values: list[float]) -> list[str]:
        span = max(values, default=0) - min(values, default=0)
        return [self(0 if abs(value) < 1e-9 * span else value) for value in values]


def _add_fonts(text: Text) -> None:
    """Matplotlib falls back only on the fonts that are listed, so list those that are needed."""
    own = font_manager.get_font(font_manager.findfont(text.get_fontproperties()))
    lacking = (
        ord(c) for c in text.get_text() if c.isprintable() and not own.get_char_index(ord(c))
    )
    if families := dict.fromkeys(filter(None, map(_family_with, lacking))):
        text.set_fontfamily([*text.get_fontfamily(), *families])


@cache
def _family_with(character: int) -> str | None:
    return next((name for name, held in _installed().items() if character in held), None)


@cache
def _installed() -> dict[str, frozenset[int]]:
    """The characters of each font family, less matplotlib's own family of boxes."""
    files = {
        font.name: font.fname
        for font in font_manager.fontManager.ttflist
        if font.weight == 400 and font.style == "normal" and "Last Resort" not in font.name
    }
    held = {}
    for name in sorted(files, key=lambda name: ("Sans" not in name, name)):
        try:
            held[name] = frozenset(FT2Font(files[name]).get_charmap())
        except (OSError, RuntimeError):  # removed since matplotlib listed it
            continue
    return held
