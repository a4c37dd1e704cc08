"""The report's figures. Shapes are SVG and all text is HTML, which the browser sets and wraps."""

import numpy as np

from bayesacq.analysis.forecast_result import Forecast, best_budgets, most_spent, round_numbers
from bayesacq.analysis.reporting.markup import Html, element
from bayesacq.data.numerals import Money

ROOM_ALONG_X = 36  # characters that fit under the chart on a phone


def savings_chart(forecast: Forecast, money: Money) -> Html:
    """The saving, its interval and the money spent, against the budget."""
    budgets = best_budgets(forecast)
    right = min(1.15 * max(most_spent(forecast), *budgets), forecast.curve.index[-1])
    curve = forecast.curve.loc[:right]
    top = max(curve["high"].max(), curve["paid"].max())
    up = round_numbers(min(curve["low"].min(), 0), top, 5)
    along = round_numbers(0, right, min(5, max(ROOM_ALONG_X // (len(money.exact(right)) + 3), 2)))

    def x(amount: float) -> float:
        return 100 * amount / right

    def y(amount: float) -> float:
        return 100 * (up[-1] - amount) / (up[-1] - up[0])

    def steps(column: str) -> list[str]:
        edges = np.append(curve.index, right).repeat(2)[1:-1]
        return [f"{x(a):.2f},{y(b):.2f}" for a, b in zip(edges, curve[column].repeat(2))]

    def line(points: list[str], style: str, tag: str = "polyline") -> Html:
        return element(tag, style=style, points=" ".join(points))

    least, most = map(x, budgets)
    best = [
        f"{at:.2f},{height}" for at, height in [(least, 0), (most, 0), (most, 100), (least, 100)]
    ]
    shapes = _svg(
        "The saving and the money spent, against the budget",
        line(best, "best", "polygon"),
        *(line([f"0,{y(t):.2f}", f"100,{y(t):.2f}"], "grid" if t else "axis") for t in up),
        line(steps("high") + steps("low")[::-1], "likely", "polygon"),
        line(steps("paid"), "spent"),
        line(steps("saving"), "saving"),
    )
    ups = [element("span", money.exact(t), css=f"top:{y(t):.2f}%") for t in up]
    alongs = [
        element("span", money.exact(t), css=f"left:{x(t):.2f}%") for t in along if x(t) <= 100
    ]
    flat, box = ["0,50", "100,50"], ["0,0", "100,0", "100,100", "0,100"]
    keys = {
        "average saving": line(flat, "saving"),
        "saving, eight times in ten": line(box, "likely", "polygon"),
        "spent": line(flat, "spent"),
        "best budget": line(box, "best", "polygon"),
    }
    return element(
        "figure",
        element("figcaption", *(element("span", _svg("", k), name) for name, k in keys.items())),
        element("div", element("i", max(map(money.exact, up), key=len)), *ups, style="up"),
        element("div", shapes, style="plot"),
        element("div", *alongs, element("b", "Budget"), style="along"),
    )


def interval(low: float, middle: float, high: float, reach: float) -> Html:
    """A dot on a line, on a scale from `-reach` to `reach`."""
    start, at, end = (f"{50 + 47 * value / reach:.1f}%" for value in (low, middle, high))
    return element(
        "svg",
        element("line", style="axis", x1="50%", x2="50%", y1="0", y2="100%"),
        element("line", style="saving", x1=start, x2=end, y1="50%", y2="50%"),
        element("circle", cx=at, cy="50%", r="4"),
        style="interval",
        aria_hidden="true",
    )


def _svg(description: str, *shapes: Html) -> Html:
    frame = {"viewBox": "0 0 100 100", "preserveAspectRatio": "none"}
    return element("svg", *shapes, role="img" * bool(description), aria_label=description, **frame)
