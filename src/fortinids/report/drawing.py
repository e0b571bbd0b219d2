"""Panels of plots, as SVG that can stand in the page or in a paper."""

import io
import math
import textwrap
import warnings
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import matplotlib
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike, NDArray

from fortinids.internal.text import percent, printable
from fortinids.report.intervals import INTERVAL_NOTE, Estimate

# Okabe and Ito's colours, which most colour-blind readers can tell apart.
COLOURS = (
    "#0072b2",
    "#d55e00",
    "#009e73",
    "#cc79a7",
    "#e69f00",
    "#56b4e9",
    "#333333",
    "#8c6d31",
    "#7b52ab",
)
_MARKERS = "osD^vPX"
_STYLE = {
    "axes.edgecolor": "#9aa3ad",
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": 10,
    "font.family": "sans-serif",
    "font.size": 9,
    "grid.color": "#e6e9ed",
    "legend.frameon": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "fortinids",
    "text.parse_math": False,
}
_WIDTH_INCHES, _PANEL_INCHES, _LEGEND_LINE_INCHES = 9.6, 2.6, 0.2


@dataclass(frozen=True)
class Plot:
    title: str
    note: str
    svg: bytes


class Palette:
    """The colours and markers of a plot, which give each label one look in all its panels."""

    def __init__(self) -> None:
        self._places: dict[str, int] = {}
        self.drew_intervals = False

    def __call__(self, label: str) -> dict[str, Any]:
        place = self._places.setdefault(label, len(self._places))
        return {"color": COLOURS[place % len(COLOURS)], "label": f" {printable(label)}"}

    def line(self, axes: Axes, label: str, points: Mapping[float, Estimate | None]) -> None:
        """Draw rates in percent as a line, with their intervals as a band."""
        known = {x: rate for x, rate in sorted(points.items()) if rate}
        style, means = self(label), [100 * rate.mean for rate in known.values()]
        axes.plot(list(known), means, marker=self._marker(label), markersize=4, **style)
        axes.fill_between(
            list(known), *self._ends(known.values()), color=style["color"], alpha=0.12, linewidth=0
        )

    def points(self, axes: Axes, label: str, points: Mapping[float, Estimate | None]) -> None:
        """Draw rates in percent as points that no line joins, with their intervals as lines."""
        known = {x: rate for x, rate in points.items() if rate}
        style, means = self(label), [100 * rate.mean for rate in known.values()]
        axes.plot(list(known), means, self._marker(label), markersize=4, **style)
        axes.vlines(list(known), *self._ends(known.values()), color=style["color"], linewidth=0.8)

    def bars(
        self, axes: Axes, label: str, centres: ArrayLike, rates: Sequence[Estimate], width: float
    ) -> None:
        """Draw rates in percent as bars, with their intervals as lines."""
        axes.bar(centres, [100 * rate.mean for rate in rates], width, **self(label))
        axes.vlines(centres, *self._ends(rates), color="black", linewidth=0.8)

    def _marker(self, label: str) -> str:
        return _MARKERS[self._places[label] % len(_MARKERS)]

    def _ends(self, rates: Collection[Estimate]) -> tuple[list[float], list[float]]:
        self.drew_intervals = True
        return [100 * rate.ends[0] for rate in rates], [100 * rate.ends[1] for rate in rates]


def heat_map(
    axes: Axes,
    rates: NDArray[np.float64],
    rows: Sequence[str],
    columns: Sequence[str],
    *,
    is_wanted: bool = True,
) -> None:
    """Draw a matrix of rates, each with its percentage. A cell that is NaN stays blank."""
    colours = "Blues" if is_wanted else "Oranges"
    cells = np.ma.masked_invalid(rates)
    axes.pcolormesh(cells, cmap=colours, vmin=-0.05, vmax=1.1, edgecolors="white", linewidth=1)
    for row, column in np.argwhere(~np.isnan(rates)):
        rate = rates[row, column]
        text = percent(rate).removesuffix("%").replace("under ", "<").replace("over ", ">")
        ink = "white" if rate > 0.6 else "black"
        axes.text(column + 0.5, row + 0.5, text, color=ink, ha="center", va="center", size=8)
    across, down = ([printable(name)[:28] for name in names] for names in (columns, rows))
    slant: dict[str, Any] = {"rotation": 30, "ha": "right"} if len("".join(across)) > 30 else {}
    axes.set_xticks(np.arange(len(columns)) + 0.5, across, **slant)
    axes.set_yticks(np.arange(len(rows)) + 0.5, down)
    axes.invert_yaxis()
    axes.grid(visible=False)
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)


Draw = Callable[[Axes, Palette], None]


def plot(
    title: str, note: str, panels: Sequence[tuple[str, Draw]], per_row: int = 3, height: float = 1
) -> Plot:
    """Draw titled panels over one shared legend."""
    columns = min(len(panels), per_row)
    rows = math.ceil(len(panels) / columns)
    # The browser's fonts draw the text, so a glyph that matplotlib's lack does no harm.
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph")
        figure, palette = Figure(layout="constrained"), Palette()
        handles: dict[str, Artist] = {}
        for place, (heading, draw) in enumerate(panels):
            axes = figure.add_subplot(rows, columns, place + 1)
            axes.set_title(textwrap.fill(printable(heading), 110 // columns), loc="left")
            axes.grid(axis="y")
            axes.set_axisbelow(True)
            draw(axes, palette)
            handles |= {
                label: h for h, label in zip(*axes.get_legend_handles_labels(), strict=True)
            }
        across = max(130 // (max(map(len, handles), default=0) + 8), 1)
        if handles:
            figure.legend(
                list(handles.values()),
                list(handles),
                loc="outside lower center",
                ncols=across,
                title=f"Shown with {INTERVAL_NOTE}" if palette.drew_intervals else None,
                title_fontsize=8,
            )
        legend = _LEGEND_LINE_INCHES * (math.ceil(len(handles) / across) + palette.drew_intervals)
        figure.set_size_inches(_WIDTH_INCHES, height * _PANEL_INCHES * rows + legend)
        svg = io.BytesIO()
        figure.savefig(svg, format="svg", metadata=dict.fromkeys(["Date", "Creator"]))
    return Plot(title, note, svg.getvalue())
