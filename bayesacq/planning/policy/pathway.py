"""A pathway as text, as a table and as a figure."""

import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from html import escape
from typing import Any, Literal

import pandas as pd

type Kind = Literal["start", "test", "decision", "open"]

COLOURS = {"start": "#ffffff", "test": "#d9e8f5", "decision": "#dff0dc", "open": "#f0f0f0"}
FONT_SIZE = 9
LINE, LETTER = 0.17, 0.072  # inches
WRAP = 28  # letters


@dataclass(frozen=True)
class Branch:
    """Cases that meet a condition, and what is done for them."""

    condition: str
    action: str
    kind: Kind
    share: float  # of all cases
    spend: float  # their mean, from the start of the pathway to its end
    risk: float  # their mean expected loss at its end
    branches: tuple["Branch", ...] = ()

    @property
    def figures(self) -> str:
        share = f"{self.share:.0%}" if self.share >= 0.095 else f"{self.share:.1%}"
        return f"{share} of cases, spend {_money(self.spend)}"

    def walk(self, depth: int = 0) -> Iterator[tuple[int, "Branch"]]:
        yield depth, self
        for branch in self.branches:
            yield from branch.walk(depth + 1)


@dataclass(frozen=True, repr=False)
class Pathway:
    """A policy, simplified to a tree. Print it, or `plot` it.

    Attributes
    ----------
    root : Branch
        With its `share`, `spend`, `risk` and `branches`.
    policy_spend, policy_risk : float
        The means for the same cases if each is advised by the policy itself.

    Examples
    --------
    >>> pathway = study.policy().tree(n_cases=20)
    >>> pathway.root.share
    1.0
    """

    root: Branch
    policy_spend: float
    policy_risk: float

    def __repr__(self) -> str:
        return "\n".join([*_lines(self.root, "", ""), "", *self._summary()])

    def _repr_html_(self) -> str:
        return f"<pre>{escape(repr(self))}</pre>"

    def to_frame(self) -> pd.DataFrame:
        """A row for each branch, in the order of the text."""
        names = ["condition", "action", "kind", "share", "spend", "risk"]
        rows = [(depth, *(getattr(b, name) for name in names)) for depth, b in self.root.walk()]
        return pd.DataFrame(rows, columns=["depth", *names])

    def plot(self, ax: Any = None) -> Any:
        """Draw the tree from left to right, and return the axes. A new figure fits its size."""
        import matplotlib.pyplot as plt  # slow to import

        columns = _columns(self.root)
        width, height = max(columns[-1][0], 6.0), _height(self.root)
        if ax is None:
            ax = plt.figure(figsize=(width + 0.2, height + 0.8)).add_axes((0, 0, 1, 1))
        ax.set(xlim=(-0.1, width + 0.1), ylim=(height + 0.7, -0.1))
        ax.set_axis_off()
        _draw(ax, self.root, columns, 0.0)
        _write(ax, 0, height + 0.35, "\n".join(self._summary()), va="center", color="0.3")
        return ax

    def _summary(self) -> list[str]:
        means = {
            "By this tree": (self.root.spend, self.root.risk),
            "By the policy, case by case": (self.policy_spend, self.policy_risk),
        }
        return [
            f"{how}: mean spend {_money(spend)}, expected loss {_money(risk)}."
            for how, (spend, risk) in means.items()
        ]


def _money(amount: float) -> str:
    return f"{amount:,.0f}" if abs(amount) >= 100 else f"{amount:.3g}"


def _lines(branch: Branch, own: str, below: str) -> Iterator[str]:
    condition = f"{branch.condition}: " if branch.condition else ""
    yield f"{own}{condition}{branch.action}  [{branch.figures}]"
    for child in branch.branches:
        joint, rail = ("└─ ", "   ") if child is branch.branches[-1] else ("├─ ", "│  ")
        yield from _lines(child, below + joint, below + rail)


def _wrapped(text: str) -> list[str]:
    """Each clause of a condition on lines of its own."""
    clauses = text.replace(" and ", "\nand ").replace("; or ", "\nor ").split("\n")
    return [line for clause in clauses for line in textwrap.wrap(clause, WRAP)]


def _columns(root: Branch) -> list[tuple[float, float, float]]:
    """By depth, in inches: where the condition starts, and the box's two sides; then the end."""
    widths: dict[int, tuple[int, int]] = {}
    for depth, branch in root.walk():
        condition, box = widths.get(depth, (0, 0))
        widths[depth] = (
            max([condition, *map(len, _wrapped(branch.condition))]),
            max(box, len(branch.figures) - 2, *map(len, _wrapped(branch.action))),
        )
    columns, x = [], 0.0
    for depth, (condition, box) in widths.items():
        left = x + (condition * LETTER + 0.3) * (depth > 0)
        columns.append((x, left, left + box * LETTER + 0.25))
        x = columns[-1][2] + 0.2
    return [*columns, (x - 0.2, x, x)]


def _height(branch: Branch) -> float:
    lines = max(len(_wrapped(branch.condition)), len(_wrapped(branch.action)) + 1)
    return max(LINE * lines + 0.3, sum(map(_height, branch.branches)))


def _draw(ax: Any, branch: Branch, columns: list[tuple[float, float, float]], top: float) -> float:
    """Draw a branch and all below it, from `top` down. Return the y of its box."""
    from matplotlib.patches import FancyBboxPatch

    start, left, right = columns[0]
    levels, free = [], top + (_height(branch) - sum(map(_height, branch.branches))) / 2
    for child in branch.branches:
        levels.append(_draw(ax, child, columns[1:], free))
        free += _height(child)
    y = (levels[0] + levels[-1]) / 2 if levels else top + _height(branch) / 2
    line = {"color": "0.55", "linewidth": 1, "zorder": 0}
    ax.plot([start, left], [y, y], **line)
    if levels:
        fork = columns[1][0]
        ax.plot([right, fork, fork, fork], [y, y, levels[0], levels[-1]], **line)
    if branch.condition:
        blank = {"facecolor": "white", "edgecolor": "none", "pad": 2}
        text = "\n".join(_wrapped(branch.condition))
        _write(ax, (start + left) / 2, y, text, ha="center", va="center", bbox=blank)
    action = _wrapped(branch.action)
    half = LINE * (len(action) + 1) / 2 + 0.05
    style: dict[str, Any] = {
        "facecolor": COLOURS[branch.kind],
        "edgecolor": "0.45",
        "linewidth": 0.8,
    }
    corners = "round,pad=0,rounding_size=0.06"
    ax.add_patch(FancyBboxPatch((left, y - half), right - left, 2 * half, corners, **style))
    middle, split = (left + right) / 2, y + half - LINE - 0.04
    _write(ax, middle, split, "\n".join(action), ha="center", va="bottom", weight="bold")
    _write(ax, middle, split + 0.02, branch.figures, ha="center", va="top", size=FONT_SIZE - 1)
    return y


def _write(ax: Any, x: float, y: float, text: str, **style: Any) -> None:
    ax.text(x, y, text, parse_math=False, **{"size": FONT_SIZE, **style})
