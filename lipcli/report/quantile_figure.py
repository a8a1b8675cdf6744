"""Figure 1: the quantile t̂_N against N, or against another key, on log-log axes."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import NullFormatter, ScalarFormatter

from lipcli.core.arrays import Array
from lipcli.core.errors import InputError
from lipcli.report.canvas import COLOURS, LIP_PHI, LIP_THETA, MARKERS, MAX_LEGEND, Size, panels, plain, styled
from lipcli.study.quantiles import fit_range, log_slope
from lipcli.study.results import Quantile

_STYLES: dict[str, dict[str, Any]] = {
    "limit law": {"linestyle": "--", "linewidth": 1.1},
    "limit law (asymptotic)": {"linestyle": "-.", "linewidth": 1.1},
    "theory: slope only": {"linestyle": ":", "linewidth": 1.4},
    "proved upper end (bracket open)": {"linestyle": "-", "linewidth": 0.7, "marker": "_", "markersize": 7},
    "at or below 0 (size shown)": {
        "linestyle": "",
        "marker": "v",
        "markerfacecolor": "white",
        "markersize": 7,
    },
}


def _position(row: Quantile, x: str) -> float:
    try:
        return float((row.keys | vars(row))[x])  # type: ignore[arg-type]
    except (KeyError, TypeError, ValueError):
        raise InputError(f"the study {row.study} has no number called {x}", "x") from None


def quantile_figure(rows: Sequence[Quantile], x: str = "N", size: Size = None) -> Figure:
    grouped: dict[tuple[str, bool], dict[str, list[Quantile]]] = defaultdict(lambda: defaultdict(list))
    several_levels = len({row.delta for row in rows}) > 1
    for row in rows:
        parts = [part for part in row.curve.split("; ") if part and not part.startswith(f"{x} = ")]
        parts += [f"N = {row.N}"] * (x != "N") + [f"δ = {row.delta:g}"] * (several_levels and x != "delta")
        title = row.panel if x == "N" or f"{x} = " in row.curve else row.kernel
        grouped[title, row.t_hat is None][", ".join(parts)].append(row)
    with styled():
        figure, axes = panels([title for title, _ in grouped], size)
        for each, curves in zip(axes, grouped.values(), strict=False):
            _panel(each, curves, x)
    return figure


def _panel(axes: Axes, curves: dict[str, list[Quantile]], x: str) -> None:
    rows = [row for curve in curves.values() for row in curve]
    sizes = [abs(row.lip_quantile if row.t_hat is None else row.t_hat) for row in rows]
    bottom = min((each for each in sizes if each), default=1.0) / 2
    used: set[str] = set()
    handles: list[Any] = [
        _curve(axes, sorted(curve, key=lambda row: _position(row, x)), x, label, index, bottom, used)
        for index, (label, curve) in enumerate(curves.items())
    ][:MAX_LEGEND]
    guide = COLOURS[0] if len(curves) == 1 else "0.35"
    handles.append(Patch(color=guide, alpha=0.2, linewidth=0, label="95% interval"))
    handles += [Line2D([], [], color=guide, label=name, **style) for name, style in _STYLES.items() if name in used]
    positions = sorted({_position(row, x) for row in rows})
    axes.set(
        yscale="log",
        xscale="log" if positions[0] > 0 else "linear",
        xlabel="features N" if x == "N" else plain(x),
    )
    if x != "N" and len(positions) <= 10:
        axes.set_xticks(positions)
        axes.xaxis.set(major_formatter=ScalarFormatter(), minor_formatter=NullFormatter())
    level = f"{rows[0].delta:g}-quantile" if len({row.delta for row in rows}) == 1 else "quantile"
    if rows[0].t_hat is None:
        axes.set_ylabel(f"{level} of ${LIP_THETA}$")
        axes.set_title(f"{axes.get_title()}: ${LIP_PHI}$ is {'unknown' if rows[0].lip_exact is None else 'infinite'}")
    else:
        axes.set_ylabel(rf"$\hat t_N$: {level} of ${LIP_THETA} - {LIP_PHI}$")
    crowded = len(handles) > 5
    if crowded:  # Room under the curves, so that the legend hides none.
        bottom *= (bottom / max(max(sizes), bottom)) ** (0.05 * len(handles))
    axes.set_ylim(bottom=bottom)
    place = {"loc": "lower center", "ncols": 2, "columnspacing": 0.8} if crowded else {"loc": "best"}
    axes.legend(handles=handles, fontsize=7 if crowded else 8.5, frameon=False, **place)


def _curve(axes: Axes, rows: list[Quantile], x: str, label: str, index: int, bottom: float, used: set[str]) -> Line2D:
    colour, positions = COLOURS[index % len(COLOURS)], np.array([_position(row, x) for row in rows])

    def column(name: str) -> Array:
        return np.array([getattr(row, name) for row in rows], float)

    def extra(style: str, places: Array, heights: Array) -> None:
        used.add(style)
        axes.plot(places, np.maximum(np.abs(heights), bottom * 1.08), color=colour, **_STYLES[style])

    baseline = 0.0 if rows[0].t_hat is None else column("lip_exact")
    heights, low, high = (column(name) - baseline for name in ("lip_quantile", "lip_ci_low", "lip_ci_high"))
    low, high = np.where(heights > 0, low, -high), np.where(heights > 0, high, -low)
    top = np.where(np.isfinite(high), high, 3 * np.abs(heights))
    axes.fill_between(positions, np.maximum(low, bottom / 1e3), np.maximum(top, bottom), color=colour, alpha=0.2, lw=0)
    fitted = fit_range(positions, heights) if x == "N" else None
    if fitted:
        slope = f"slope {log_slope(positions[fitted], heights[fitted]):.3f}".replace("-", "−")
        label = f"{label}: {slope}" if label else f"simulated: {slope}"
    (line,) = axes.plot(
        positions, np.maximum(np.abs(heights), bottom * 1.08), color=colour, marker=MARKERS[index % len(MARKERS)],
        markersize=4, markevery=list(heights > 0), linewidth=1.2, label=plain(label or "simulated"),
    )  # fmt: skip
    if (heights <= 0).any():
        extra("at or below 0 (size shown)", positions[heights <= 0], heights[heights <= 0])
    if np.isfinite(column("t_predicted")).any():
        asymptotic = any(row.prediction == "asymptotic" for row in rows)
        extra("limit law (asymptotic)" if asymptotic else "limit law", positions, column("t_predicted"))
    elif fitted and rows[0].theory_slope is not None:
        places = positions[fitted]
        extra("theory: slope only", places, 0.7 * heights[-1] * (places / places[-1]) ** rows[0].theory_slope)
        line.set_label(f"{line.get_label()} (theory {rows[0].theory_slope + 0:.2f})".replace("theory -", "theory −"))
    upper = column("lip_upper") - baseline
    if (np.isfinite(upper) & (column("open_brackets") > 0) & (upper - heights > 0.01 * np.abs(heights))).any():
        extra("proved upper end (bracket open)", positions, upper)
    return line
