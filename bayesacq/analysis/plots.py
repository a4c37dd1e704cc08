"""Figures. Each function draws on `ax`, or on a new figure, and returns the figure."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure
from scipy import stats
from sklearn.metrics import auc, roc_curve

from bayesacq.analysis.annotator_errors import annotator_accuracy
from bayesacq.analysis.ceilings import EVERYTHING
from bayesacq.analysis.column_effects import effects
from bayesacq.analysis.comparison import Comparison
from bayesacq.analysis.forecast_result import Forecast, best_budgets, most_spent
from bayesacq.analysis.lettering import finished, legend, literal, plain_ticks, plot_named
from bayesacq.analysis.maps import draw_map
from bayesacq.analysis.margin_forecast import MarginForecast
from bayesacq.analysis.on_offer import is_audition, is_planned
from bayesacq.analysis.simulation import predicted_targets, true_labels
from bayesacq.arguments import check_count
from bayesacq.data.purchases import KINDS
from bayesacq.study.study import Study

GUIDE: dict[str, Any] = {"color": "0.3", "linestyle": "--", "linewidth": 1}


def plot_ranking(study: Study, *, top: int = 15, ax: Axes | None = None) -> Figure:
    """The leading purchases' gain per price, with two Monte Carlo errors and the break-even line.

    If one of them is free, plain gains are shown, each with a mark at its price. What the plan
    puts first has its `worth` beside its gain.

    Examples
    --------
    >>> figure = ba.plot_ranking(study, top=8)
    """
    best = _ranking(study).head(top)
    ax = _axes(ax, height=1.4 + 0.26 * len(best))
    unit = study.criterion.unit
    per_price = unit is not None and (best["price"] > 0).all()
    divisor = best["price"] if per_price else 1
    best = best.assign(gain=best["gain"] / divisor, mcse=best["mcse"].fillna(0) / divisor)
    for kind, rows in best.groupby("kind", sort=False):
        colour = f"C{KINDS.index(kind)}"
        ax.errorbar(
            rows["gain"], rows.index, xerr=2 * rows["mcse"], fmt="o", color=colour, label=kind
        )
    for marked, name in (is_planned(best), "planned"), (is_audition(best), "shows whom to ask"):
        if marked.any():
            worth, label = (best["worth"] / divisor)[marked], f"{name}, at this worth"
            ax.plot(worth, worth.index, "D", color="0.3", fillstyle="none", label=label)
    if unit == "money" and per_price:
        ax.axvline(1, label="break-even", **GUIDE)
    elif unit == "money":
        ax.plot(best["price"], best.index, "|", color="0.3", markersize=14, label="break-even")
    names = [f"{literal(item)}, {literal(row)}" for item, row in zip(best["item"], best["row"])]
    ax.set_yticks(best.index, names)
    ax.set(
        ylim=(len(best) - 0.4, -0.6),
        xlabel=_gain_label(study) + " per unit of price" * bool(per_price),
    )
    ax.set_xlim(left=0)
    _legend_above(ax)
    return finished(ax)


def plot_value_map(
    study: Study, *, rows: int = 25, x: Any = None, y: Any = None, ax: Axes | None = None
) -> Figure:
    """Each label's and view's gain, in the rows with the best purchases. Grey is not for sale.

    With the columns `x` and `y`, it is a map: each row stands at its place, in the colour of its
    best gain. Labelled rows are crosses, and pending purchases are ringed.

    Examples
    --------
    >>> figure = ba.plot_value_map(study)
    >>> figure = ba.plot_value_map(study, x="age", y="crp")
    """
    if x is not None or y is not None:
        return draw_map(study, x, y, _ranking(study), _axes(ax, height=5.5), _gain_label(study))
    ranking = _ranking(study).query("kind in ['label', 'view', 'cell']")
    ranking = ranking.drop_duplicates(["row", "item"])
    if ranking.empty:
        raise ValueError("No label, view or cell is for sale, so there is nothing to map.")
    row_at, row_names = pd.factorize(ranking["row"])
    item_at, items = pd.factorize(ranking["item"])
    grid = np.full((len(row_names), len(items)), np.nan)
    grid[row_at, item_at] = ranking["gain"]
    ax = _axes(ax, height=1.8 + 0.2 * len(grid[:rows]))
    colours = plt.get_cmap("viridis").with_extremes(bad="0.93")
    # A few gains dwarf the rest, so the colours follow their square roots.
    scale = PowerNorm(0.5, vmin=0, vmax=np.nanmax(grid[:rows]) or 1)
    image = ax.imshow(grid[:rows], aspect="auto", cmap=colours, norm=scale)
    ax.set_xticks(range(len(items)), map(literal, items), rotation=40, ha="right")
    ax.set_yticks(range(len(grid[:rows])), map(literal, row_names[:rows]))
    plain_ticks(ax.figure.colorbar(image, ax=ax, label=_gain_label(study)).ax.yaxis)
    return finished(ax)


def plot_annotator_accuracy(study: Study, *, top: int = 40, ax: Axes | None = None) -> Figure:
    """`annotator_accuracy` with its intervals, best first, of those with the most answers.

    Examples
    --------
    >>> table = ba.Table(df, label="diagnosis", annotators={"llm": ba.Annotator(price=0.01)})
    >>> figure = ba.plot_annotator_accuracy(ba.Study(table))
    """
    check_count("top", top, 1)
    has_classes, found = bool(study.table.classes), annotator_accuracy(study)
    found = found.nlargest(top, "answers").sort_values("accuracy", ascending=not has_classes)
    ax, places = _axes(ax, height=1.4 + 0.26 * len(found)), np.arange(len(found))
    ax.hlines(places, found["low"], found["high"])
    ax.plot(found["accuracy"], places, "o")
    names = [f"{literal(name)} ({count:,})" for name, count in found["answers"].items()]
    ax.set_yticks(places, names)
    ax.set(
        ylim=(len(found) - 0.4, -0.6),
        ylabel="annotator (answers)",
        xlabel="chance of a right answer" if has_classes else "root mean square error",
    )
    ax.set_xlim(0, 1 if has_classes else None)
    return finished(ax)


def plot_risk(study: Study, *, ax: Axes | None = None) -> Figure:
    """The stated risk against the money spent, with the stop marked.

    Examples
    --------
    >>> history = ba.simulate(study, truth, steps=2)
    >>> figure = ba.plot_risk(study)
    """
    ax = _axes(ax)
    history = study.history
    spent = np.append((history["spent"] - history["price"]).to_numpy(float), study.spent)
    risk = np.append(history["risk_before"].to_numpy(float), study.risk)
    fresh = ~np.isnan(risk) & (np.diff(risk, prepend=np.nan) != 0)  # a batch shares one risk
    spent, risk = spent[fresh], risk[fresh]
    ax.plot(spent, risk, marker=".", label="risk")
    if study.criterion.unit == "money":
        ax.plot(spent, risk + spent, label="risk + spent")
    if study.stop_reason:
        ax.axvline(study.spent, label="stop", **GUIDE)
    ax.set(
        xlabel="spent",
        ylabel="expected loss" if study.criterion.unit == "money" else "expected mistakes",
    )
    _legend_above(ax)
    return finished(ax)


def plot_promises(study: Study, *, ax: Axes | None = None) -> Figure:
    """The gain promised against the fall in stated risk, summed over the purchases so far.

    Examples
    --------
    >>> history = ba.simulate(study, truth, steps=2)
    >>> figure = ba.plot_promises(study)
    """
    if study.criterion.unit != "money":
        raise ValueError("Only a gain in money, as RiskReduction's, promises a fall in risk.")
    ax = _axes(ax)
    promised, removed = np.vstack([[0, 0], study.promises]).cumsum(0).T
    ax.plot(promised, removed, marker=".", label="purchases")
    ax.axline((0, 0), slope=1, label="as promised", **GUIDE)
    ax.set(xlabel="gain promised", ylabel="risk removed")
    _legend_above(ax)
    return finished(ax)


def plot_roc(
    study: Study, truth: pd.DataFrame, *, name: str = "", ax: Axes | None = None
) -> Figure:
    """The ROC curve of the unlabelled targets; with many classes, each against the rest.

    Examples
    --------
    >>> figure = ba.plot_roc(study, truth)
    """
    if not study.table.classes:
        raise ValueError("A ROC curve is for classes. For numbers, see `simulate`'s `rmse`.")
    belief, true_class = predicted_targets(study, true_labels(study.table, truth))
    present = np.unique(true_class)
    if len(present) < 2:
        raise ValueError("A ROC curve needs targets of two classes in `truth`.")
    ax = _axes(ax)
    for k in present if belief.shape[1] > 2 else [1]:
        false, true, _ = roc_curve(true_class == k, belief[:, k])
        which = f"{name} {study.table.classes[k]}" if belief.shape[1] > 2 else name
        plot_named(ax, false, true, f"{literal(which)} (AUC {auc(false, true):.3f})".strip())
    ax.plot([0, 1], [0, 1], **GUIDE)
    ax.set(xlabel="false positive rate", ylabel="true positive rate")
    legend(ax, loc="lower right")
    return finished(ax)


def plot_comparison(
    comparison: Comparison, *, measure: str | None = None, ax: Axes | None = None
) -> Figure:
    """The mean `measure` against the money spent, with 95% intervals over seeds.

    Examples
    --------
    >>> figure = ba.plot_comparison(ba.compare(table, truth, [ba.Random()], seeds=1, steps=1))
    """
    measure = comparison.checked(measure)
    ax = _axes(ax)
    histories = comparison.histories.dropna(subset=measure)
    grid = np.linspace(0, histories["spent"].max(), 101)
    for (variant, criterion), runs in histories.groupby(["variant", "criterion"], sort=False):
        curves = np.array(
            [
                run[measure].to_numpy()[
                    np.searchsorted(run["spent"], grid * (1 + 1e-9), "right") - 1
                ]
                for _, run in runs.groupby("seed")
            ]
        )
        name = f"{criterion}, {variant}" if histories["variant"].nunique() > 1 else criterion
        line = plot_named(ax, grid, mean := curves.mean(0), literal(name))
        if len(curves) > 1:
            half = stats.t.ppf(0.975, len(curves) - 1) * stats.sem(curves)
            ax.fill_between(
                grid, mean - half, mean + half, color=line.get_color(), alpha=0.15, linewidth=0
            )
    ax.set(xlabel="spent", ylabel=measure.replace("_", " "))
    _legend_above(ax)
    return finished(ax)


def plot_forecast(forecast: Forecast | MarginForecast, *, ax: Axes | None = None) -> Figure:
    """The saving against the budget, with its 80% interval, what is paid, and the best budgets.

    It ends a little past the most that any future spends. Under `Precision`, it is the margin
    against the number of purchases.

    Examples
    --------
    >>> figure = ba.plot_forecast(ba.forecast(study, budget=10, futures=2))
    """
    ax = _axes(ax)
    if isinstance(forecast, MarginForecast):
        ax.plot(forecast.curve["margin"], label="margin")
        ax.axvline(forecast.purchases, label="expected stop", **GUIDE)
        ax.set(xlabel="further purchases", ylabel="margin", ylim=(0, None))
        _legend_above(ax)
        return finished(ax)
    curve, ceiling = forecast.curve, forecast.ceilings[EVERYTHING]
    ax.plot(curve["saving"], drawstyle="steps-post", label="saving")
    ax.fill_between(
        curve.index, curve["low"], curve["high"], step="post", alpha=0.2, linewidth=0, label="80%"
    )
    ax.plot(curve["paid"], drawstyle="steps-post", label="paid")
    least, most = best_budgets(forecast)
    ax.axvspan(least, most, facecolor="0.93", edgecolor="0.6", zorder=0, label="best budget")
    if 0 < (end := 1.25 * most_spent(forecast)) < curve.index[-1]:
        ax.set_xlim(-0.02 * end, end)
    if ceiling < 2 * curve["high"].max():
        ax.axhline(ceiling, color="0.6", linestyle=":", label="ceiling")
    ax.set(xlabel="budget", ylabel="money")
    _legend_above(ax)
    return finished(ax)


def plot_effects(study: Study, *, top: int = 12, ax: Axes | None = None) -> Figure:
    """The strongest `effects`, each for its column's typical change, with 90% intervals.

    Examples
    --------
    >>> figure = ba.plot_effects(study)
    """
    strongest = effects(study).head(top)
    ax = _axes(ax, height=1.2 + 0.28 * len(strongest))
    effect, low, high = (
        strongest[["effect", "low", "high"]].to_numpy().T * strongest["units"].to_numpy()
    )
    at = np.arange(len(strongest))
    ax.hlines(at, low, high)
    ax.plot(effect, at, "o")
    ax.axvline(0, **GUIDE)
    names = [f"{literal(name)}: {literal(to)}" for name, to in strongest["typical_change"].items()]
    ax.set_yticks(at, names)
    table = study.table
    what = literal(table.label)
    if table.classes:
        of = f" of {literal(table.classes[-1])}" * (len(table.classes) == 2)
        what = f"log odds{of}\n(0.7 doubles the odds, and −0.7 halves them)"
    ax.set(ylim=(len(at) - 0.4, -0.6), xlabel=f"change in {what}")
    return finished(ax)


def _legend_above(ax: Axes) -> None:
    """Put the legend above the axes, where it covers no data."""
    legend(ax, loc="lower left", bbox_to_anchor=(0, 1), ncols=5, columnspacing=1)


def _axes(ax: Axes | None, height: float = 4) -> Axes:
    if ax is None:
        _, ax = plt.subplots(figsize=(6.5, height), layout="constrained")
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def _ranking(study: Study) -> pd.DataFrame:
    if (ranking := study.rank()).empty:
        raise ValueError("Nothing is for sale, so there is no ranking to plot.")
    return ranking


def _gain_label(study: Study) -> str:
    return {"money": "expected saving", "nats": "nats", None: "score"}[study.criterion.unit]
